//! Reservations that repeat, and magnetic ones.

use hpcq_sched::check::Rule;

use crate::*;

/// For `user-b`, on `n2`, from 15:00 to 17:00 each day. It is 14:00 on a Tuesday.
fn daily() -> Site {
    let mut site = Site::with_nodes(2);
    let class = site.reserve("class", hours(1), hours(2));
    (class.repeat, class.nodes, class.users) = (repeat(RepeatDays::Daily), Some(names(&["n2"])), names(&["user-b"]));
    site
}

fn class(site: &mut Site) -> &mut Reservation {
    site.snapshot.reservations.get_mut("class").unwrap()
}

fn broken_rules(site: &Site, plan: &Plan) -> Vec<Rule> {
    check(&site.snapshot, plan).iter().map(|violation| violation.rule).collect()
}

/// The starts are those of Slurm 26.05.5 with `Flags=DAILY,MAGNETIC`, in seconds from the reservation's start.
#[test]
fn jobs_start_as_in_slurm() {
    let mut site = daily();
    let begin = site.now() + Seconds(18);
    let held = class(&mut site);
    (held.start, held.end, held.magnetic) = (begin, begin + minutes(2), true);
    let inside = || job().user("user-b").reservation("class");
    let arrivals = [
        (-18, job().hours(48)),
        (-18, job().hours(48)),
        (-18, job().hours(23)),
        (-18, inside().minutes(1)),
        (15, job().user("user-b").minutes(1)),
        (26, inside().minutes(5)),
        (170, inside().minutes(1)),
    ];
    let (mut ids, mut starts) = (Vec::new(), [const { None }; 7]);
    for second in -18..186 {
        ids.extend(arrivals.iter().filter(|(at, _)| *at == second).map(|(_, job)| site.submit(job.clone())));
        // All but the first run for five seconds.
        for (id, _) in
            ids.iter().zip(&starts).skip(1).filter(|(_, start)| matches!(start, Some((at, _)) if at + 5 == second))
        {
            site.finish(*id);
        }
        let plan = site.step();
        for (id, start) in ids.iter().zip(&mut starts).filter(|(id, _)| plan.starts(**id)) {
            *start = Some((second, plan.nodes(*id)[0].to_owned()));
        }
        site.advance(Seconds(1));
    }

    let starts = starts.each_ref().map(|start| start.as_ref().map(|(at, node)| (*at, node.as_str())));
    // Slurm also starts the sixth, at 26, although its limit reaches past the reservation's end.
    assert_eq!(starts, [Some((-18, "n1")), None, Some((120, "n2")), Some((0, "n2")), Some((15, "n2")), None, None]);
    let plan = site.plan();
    assert_eq!(
        (plan.waits_for(ids[6]), plan.waiting(ids[6]).estimated_start),
        (Some("Reservation"), Some(begin + days(1)))
    );
}

#[test]
fn a_booking_keeps_clear_of_later_occurrences() {
    let mut site = daily();
    site.advance(hours(3));
    site.run(job().on(&["n1"]).hours(24 * 5 - 4));
    let wide = site.submit(job().nodes(2).hours(10));

    let plan = site.plan();

    // The other node comes free at 13:00 on Sunday.
    assert_eq!((plan.waits_for(wide), plan.reserved_start(wide)), (Some("ReqNodeNotAvail"), Some(days(5))));
    assert!(plan.message(wide).contains("class holds some until 2027-03-07 17:00 UTC"), "{}", plan.message(wide));
    assert_eq!(plan.review_at, Some(site.now() + hours(22)));
}

#[test]
fn a_job_too_long_for_any_gap_is_told_so_and_one_that_fits_a_weekend_waits_for_it() {
    let mut site = daily();
    let long = || job().nodes(2).hours(60);
    told(&site, long(), "between the occurrences of reservation class, which repeats; lower its time limit");
    assert_eq!(site.fate(job().hours(60)), "starts");

    class(&mut site).repeat = repeat(RepeatDays::Weekdays);

    let (id, plan) = site.trial(long());
    assert_eq!(plan.reserved_start(id), Some(days(3) + hours(3)));
}

#[test]
fn its_own_jobs_fill_one_occurrence_after_another() {
    let mut site = daily();
    let inside = || job().user("user-b").reservation("class");
    let jobs = [(); 3].map(|()| site.submit(inside().minutes(90)));

    let plan = site.plan();

    assert_eq!(jobs.map(|id| plan.reserved_start(id)), [1, 25, 49].map(|hour| Some(hours(hour))));
    assert!(plan.message(jobs[1]).contains("class to begin at 2027-03-03 15:00 UTC"));
    told(&site, inside().hours(3), "cannot finish inside reservation class");
}

#[test]
fn a_magnetic_reservation_takes_its_users_jobs_first_and_they_go_elsewhere_when_it_is_full() {
    let mut site = daily();
    class(&mut site).magnetic = true;
    site.advance(hours(1));
    let reservation = |site: &Site, job| {
        let (id, plan) = site.trial(job);
        plan.start(id).terms.reservation.clone()
    };
    assert_eq!(reservation(&site, job().user("user-a").hours(1)), None);
    assert_eq!(reservation(&site, job().user("user-b").hours(3)), None);
    assert_eq!(reservation(&site, job().user("user-b").hours(1)), Some("class".into()));

    let array = site.submit(job().user("user-b").hours(1).array("1-3"));

    let plan = site.plan();
    assert_eq!((plan.started_tasks(array), plan.waits_for(array).is_some()), (vec![1, 2], true));
}

#[test]
fn the_checker_knows_later_occurrences_and_which_reservations_are_magnetic() {
    let mut site = daily();
    class(&mut site).magnetic = true;
    site.advance(hours(25));
    let drawn = site.submit(job().user("user-b").hours(1));
    let mut plan = (*site.plan()).clone();
    assert_eq!((plan.starts[0].task.job, broken_rules(&site, &plan)), (drawn, vec![]));

    class(&mut site).magnetic = false;
    assert_eq!(broken_rules(&site, &plan), [Rule::Reservation]);
    plan.starts[0].terms.reservation = None;
    assert_eq!(broken_rules(&site, &plan), [Rule::Reservation]);
}
