//! Which attempts are preempted.

use crate::*;

fn high() -> JobBuilder {
    job().partition("high")
}

fn victims(site: &Site, job: JobBuilder) -> Vec<JobId> {
    site.trial(job).1.victims()
}

#[test]
fn a_one_core_job_takes_the_one_victim_that_has_run_least() {
    let mut site = tiered(1, node().cores(11));
    let mut youngest = JobId(0);
    for _ in 0..11 {
        youngest = site.run(job());
        site.advance(minutes(1));
    }

    assert_eq!(victims(&site, high()), [youngest]);
}

#[test]
fn nothing_is_preempted_unless_the_preemptor_then_fits() {
    let mut site = tiered(2, node().cores(4).gpus(8));
    for name in ["n1", "n2"] {
        site.run(high().gpus(6).on(&[name]));
        site.run(job().gpus(2).on(&[name]));
    }

    let (whole, plan) = site.trial(high().gpus(8));

    assert_eq!((plan.victims(), plan.waits_for(whole)), (vec![], Some("Resources")));
}

#[test]
fn an_idle_node_is_taken_before_anything_is_preempted() {
    let mut site = tiered(2, node());
    site.run(job());

    let (id, plan) = site.trial(high());

    assert!(plan.starts(id) && plan.preemptions.is_empty());
}

#[test]
fn idle_room_in_another_listed_partition_is_taken_before_anything_is_preempted() {
    let mut site = tiered(1, node().label("pool", "owned"));
    site.partition("high").selector = pool("owned");
    site.run(job());
    site.add_nodes("spare", 1, node());
    site.partition("safe");

    let (id, plan) = site.trial(job().partition("high,safe"));

    assert_eq!((plan.nodes(id), plan.victims()), (vec!["spare1"], vec![]));
}

#[test]
fn a_requeued_victim_does_not_take_its_room_back_at_its_turn_in_a_higher_tier() {
    let mut site = tiered(1, node().label("pool", "first"));
    site.add_nodes("z", 1, node().label("pool", "second"));
    site.partition("high").selector = pool("first");
    (site.partition("top").selector, site.partition("top").priority_tier) = (pool("second"), 3);
    site.partition("main").preemption.minimum_run_time = minutes(1);
    site.run(job().on(&["z1"]));
    let victim = site.run(job().partition("top,main"));
    site.advance(minutes(1));
    let preemptor = site.submit(high());
    assert_eq!(site.step().victims(), [victim]);

    site.finish(victim);

    assert_eq!(site.step().started_jobs(), [preemptor]);
}

#[test]
fn one_large_victim_is_better_than_several_small_ones() {
    let mut site = tiered(2, node().cores(4));
    let large = site.run(job().cpus(4));
    site.advance(minutes(30));
    site.run(job().array("0-3"));

    assert_eq!(victims(&site, high().cpus(2)), [large]);
}

#[test]
fn one_victim_on_many_nodes_is_better_than_one_on_each() {
    let mut site = tiered(120, node());
    let wide = site.run(job().nodes(20));
    site.advance(minutes(30));
    site.run(job().array("1-100"));

    assert_eq!(victims(&site, high().nodes(20)), [wide]);
}

#[test]
fn work_lost_is_cores_times_run_time() {
    let mut site = tiered(1, node().cores(5));
    let small = site.run(job());
    site.advance(minutes(10));
    site.run(job().cpus(4));
    site.advance(minutes(10));

    assert_eq!(victims(&site, high()), [small]);
}

#[test]
fn only_the_victims_that_hold_what_is_lacking_are_taken() {
    let mut site = tiered(1, node().cores(8).gpus(1));
    let with_gpu = site.run(job().gpus(1));
    let with_memory = site.run(job().memory(40 * GIB));
    site.advance(minutes(5));
    let plain = site.run(job());

    assert_eq!(victims(&site, high().gpus(1)), [with_gpu]);
    assert_eq!(victims(&site, high().gpus(1).memory(30 * GIB)), [with_gpu, with_memory]);
    assert_eq!(victims(&site, high().exclusive()), [with_gpu, with_memory, plain]);
}

#[test]
fn a_node_range_preempts_only_for_its_minimum() {
    let mut site = tiered(4, node());
    site.run(job().array("0-3"));

    assert_eq!(victims(&site, high().node_range(2, 4)).len(), 2);
}

#[test]
fn the_top_tier_preempts_both_lower_ones_at_once_and_equal_tiers_never() {
    let mut site = tiered(2, node());
    site.partition("peer");
    site.partition("medium").priority_tier = 1;
    site.partition("medium").preemption.mode = PreemptMode::Requeue;
    let [low, medium] = ["main", "medium"].map(|partition| site.run(job().partition(partition)));

    assert_eq!(victims(&site, high().nodes(2)), [low, medium]);
    assert_eq!(victims(&site, job().partition("medium")), [low]);
    assert_eq!(victims(&site, job().partition("medium").nodes(2)), []);
    assert_eq!(site.fate(job().partition("peer")), "waits: Resources");
    assert_eq!(victims(&site, job().partition("peer")), []);
}

#[test]
fn a_job_is_not_preempted_when_room_is_coming_as_soon_anyway() {
    let mut site = tiered(2, node());
    site.partition("main").preemption.grace = minutes(10);
    site.run(job().hours(5));
    site.run(high().minutes(5));

    let (id, plan) = site.trial(high());

    assert_eq!((plan.victims(), plan.reserved_start(id)), (vec![], Some(minutes(5) + Seconds(30))));
}

#[test]
fn each_task_of_an_array_takes_its_own_victim_up_to_the_throttle() {
    let mut site = tiered(4, node());
    site.run(job().array("0-3"));
    site.submit(high().array("0-9%3"));

    assert_eq!(site.step().preemptions.len(), 3);
    let again = site.step();
    assert_eq!((again.preemptions.len(), again.bookings.len()), (0, 3));
}

#[test]
fn a_job_that_a_limit_or_its_budget_stops_preempts_nothing() {
    let mut site = tiered(2, node());
    site.run(job().array("0-1"));
    site.qos("one").total.running_jobs = Some(1);
    site.account("poor").budget = budget(1);

    assert_eq!(victims(&site, high().account("poor").hours(2)), []);
    assert_eq!(victims(&site, high().account("poor").array("0-1")).len(), 1);
    assert_eq!(victims(&site, high().qos("one").array("0-1")).len(), 1);
}

#[test]
fn a_second_preemptor_waits_a_cycle_if_its_victim_would_make_the_first_needless() {
    let mut site = tiered(1, node().cores(3));
    let large = site.run(job().cpus(2));
    site.advance(minutes(1));
    let small = site.run(job());
    site.submit(high().array("0-1"));

    assert_eq!(site.step().victims(), [small]);
    assert_eq!(site.step().victims(), [large]);
}
