//! A large job under a limit that it shares with a stream of small ones.

use crate::*;

/// Eight nodes, of which the QOS may hold four. Small jobs hold two, and end at different times.
fn site() -> Site {
    let mut site = Site::with(8, node().cores(1).gpus(1));
    site.settings().starvation_age = hours(1);
    site.qos("capped").total.amounts.nodes = Some(4);
    site.run(small().minutes(10));
    site.run(small().minutes(15));
    site
}

fn small() -> JobBuilder {
    job().qos("capped").minutes(10)
}

/// Replaces each small job that ends, and returns how long the large one waits.
fn wait_of_large_job(mut site: Site) -> Seconds {
    let (submitted, large) = (site.now(), site.submit(job().qos("capped").nodes(4).minutes(10)));
    for _ in 0..100 {
        if site.step().starts(large) {
            return site.now() - submitted;
        }
        site.advance_to_next_end();
        site.submit(small());
    }
    panic!("the large job starved");
}

#[test]
fn small_jobs_use_a_shared_limit_only_until_a_large_one_has_waited_very_long() {
    let wait = wait_of_large_job(site());

    assert!(hours(1) <= wait && wait <= minutes(70), "{wait:?}");
}

#[test]
fn a_starving_job_keeps_its_part_of_the_limit_while_it_waits_for_nodes() {
    let mut site = site();
    site.run(job().nodes(5).hours(2));

    assert_eq!(wait_of_large_job(site), hours(2));
}

#[test]
fn a_starving_job_holds_up_only_jobs_that_need_what_it_waits_for() {
    let mut site = site();
    site.qos("capped").total.amounts = Amounts { gpus: Some(2), ..Amounts::default() };
    site.run(small().gpus(1).hours(5));
    let large = site.submit(small().nodes(2).gpus(1));
    site.advance(hours(1));

    let (behind, plan) = site.trial(small().gpus(1));

    assert_eq!(plan.waits_for(behind), Some("Priority"));
    assert!(plan.message(behind).contains(&format!("job {large},")));
    assert_eq!(site.fate(small()), "starts");
}
