//! Licences, which are counted across the cluster and planned in time.

use crate::*;

fn licensed(mut site: Site) -> Site {
    site.settings().licenses = hpcq_types::licenses::parse("matlab:4,ansys:1").unwrap();
    site
}

/// The starts are those that Slurm 26.05.5 gave with `Licenses=matlab:4,ansys:1` and `bf_licenses`.
#[test]
fn backfill_on_licences_starts_the_jobs_that_slurm_starts() {
    let mut site = licensed(Site::with(2, node().cores(16)));
    site.settings().order = Order::Arrival;
    let asked = [
        ("matlab:3", 30),
        ("matlab:4", 10),
        ("matlab", 60),
        ("matlab", 5),
        ("", 60),
        ("ansys,matlab", 5),
        ("ansys", 60),
    ];
    let [a, b, c, d, e, f, g] = asked.map(|(list, limit)| site.submit(job().licenses(list).minutes(limit)));

    let plan = site.step();

    assert_eq!(plan.started_jobs(), [a, d, e]);
    assert_eq!([b, c, f, g].map(|id| plan.waits_for(id)), [Some("Licenses"); 4]);
    // Slurm's estimates are these, rounded up to whole minutes of its clock.
    assert_eq!([b, c, f, g].map(|id| plan.reserved_start(id)), [30, 40, 5, 10].map(|wait| Some(minutes(wait))));
    for (ended, started) in [(d, f), (f, g), (a, b), (b, c)] {
        site.cancel(ended);
        assert_eq!(site.step().started_jobs(), [started]);
    }
}

/// Slurm 26.05.5, with `PreemptParameters=reclaim_licenses`, also ended one holder on the other node and no more.
#[test]
fn a_preemptor_takes_licences_from_a_job_on_other_nodes_and_keeps_them_until_it_starts() {
    let mut site = licensed(tiered(2, node().cores(16)));
    site.run(job().licenses("matlab:2").on(&["n1"]).hours(2));
    site.advance(minutes(1));
    let newer = site.run(job().licenses("matlab:1").on(&["n1"]).hours(2));
    site.run(job().on(&["n1"]).hours(2));
    let preemptor = site.submit(job().partition("high").licenses("matlab:2").not_on(&["n1"]));
    let later = site.submit(job().licenses("matlab").time(Seconds(1)));

    let plan = site.step();
    assert_eq!((plan.victims(), plan.reserved_start(preemptor)), (vec![newer], Some(Seconds(30))));
    assert_eq!(plan.waits_for(later), Some("Licenses"));

    site.advance(Seconds(10));
    let plan = site.step();
    assert!(plan.starts.is_empty() && plan.preemptions.is_empty());
    assert_eq!(plan.reserved_start(preemptor), Some(Seconds(20)));

    site.finish(newer);
    assert_eq!(site.step().started_jobs(), [preemptor]);
}

#[test]
fn nothing_is_preempted_for_room_while_a_protected_job_holds_the_licence() {
    let mut site = licensed(tiered(2, node()));
    site.run(job().partition("high").licenses("ansys").hours(1));
    site.run(job().hours(9));

    let (id, plan) = site.trial(job().partition("high").licenses("ansys"));

    assert_eq!((plan.victims(), plan.waits_for(id)), (vec![], Some("Licenses")));
}

#[test]
fn a_licence_that_the_cluster_lacks_is_refused_and_an_accepted_job_waits_for_it() {
    let mut site = licensed(Site::with_nodes(1));
    for list in ["MATLAB", "matlab:5", "matlab:3,matlab:2", "nastran:0"] {
        assert_eq!(site.fate(job().licenses(list)), "refused: InvalidLicense", "{list}");
    }
    told(&site, job().licenses("ansys:2"), "needs 2 of licence ansys, but the cluster has 1");
    site.run(job().licenses("ansys"));
    let waiting = site.submit(job().licenses("ansys"));
    site.step();

    site.settings().licenses.clear();

    assert_eq!(site.plan().waits_for(waiting), Some("InvalidLicense"));
}

#[test]
fn each_task_of_an_array_holds_its_own_and_a_job_on_several_nodes_holds_one_set() {
    let mut site = licensed(Site::with_nodes(9));
    site.run(job().nodes(3).licenses("matlab"));

    let (array, plan) = site.trial(job().array("0-9").licenses("matlab"));

    assert_eq!((plan.started_tasks(array), plan.waits_for(array)), (vec![0, 1, 2], Some("Licenses")));
}

#[test]
fn a_stopping_job_keeps_its_licences_and_one_that_has_ended_does_not() {
    let mut site = licensed(Site::with_nodes(2));
    let holder = site.run(job().licenses("ansys"));

    site.attempt(holder).phase = Phase::Stopping { gone_by: site.now() + minutes(1), preemptor: None };
    assert_eq!(site.fate(job().licenses("ansys")), "waits: Licenses");
    assert_eq!(site.fate(job().licenses("ansys:0")), "starts");

    site.attempt(holder).phase = Phase::Ended;
    assert_eq!(site.fate(job().licenses("ansys")), "starts");
}

#[test]
fn a_job_takes_a_shorter_limit_to_use_a_licence_before_its_booking() {
    let mut site = licensed(Site::with_nodes(3));
    site.run(job().licenses("matlab:3").minutes(30));
    site.submit(job().licenses("matlab:4"));

    let (id, plan) = site.trial(job().licenses("matlab").hours(2).time_min(minutes(5)));

    assert_eq!(plan.start(id).terms.time_limit, minutes(30));
}

#[test]
fn under_the_default_order_the_first_job_for_a_licence_and_the_first_for_nodes_are_both_protected() {
    let mut site = licensed(Site::with_nodes(4));
    (site.settings().order, site.settings().weights) = (Order::ShortFirst, Weights::default());
    site.run(job().licenses("matlab:3").nodes(2).minutes(30));
    site.submit(job().licenses("matlab:4").minutes(1));
    let wide = site.submit(job().nodes(4).minutes(1));

    assert_eq!(site.plan().reserved_start(wide), Some(minutes(31)));
    assert_eq!(site.fate(job().licenses("matlab").hours(1)), "waits: Licenses");
    assert_eq!(site.fate(job().hours(1)), "waits: Priority");
}

#[test]
fn the_checker_finds_a_licence_given_out_twice_and_a_victim_whose_licences_are_not_needed() {
    let mut site = licensed(tiered(3, node()));
    site.run(job().licenses("matlab:3").hours(1));
    let mut starting = site.clone();
    starting.submit(job().licenses("matlab"));
    let count = |total| move |site: &mut Site| site.settings().licenses.extend([("matlab".into(), total)]);
    assert_eq!(faults_after(starting, count(3)), [check::Rule::Space]);

    site.submit(job().partition("high").licenses("matlab:2").not_on(&["n1"]));
    assert_eq!(faults_after(site, count(5)), [check::Rule::Preemption]);
}
