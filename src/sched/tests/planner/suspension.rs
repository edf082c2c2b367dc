//! Suspended jobs, and preemption by suspension.

use crate::*;

/// One node of 4 cores, 64 GiB and a GPU, where the agent pins. `high` suspends the jobs of `main`.
fn suspending() -> Site {
    let mut site = tiered(1, node().cores(4).agent_pins().exact_gpus(&["V100"]));
    site.partition("main").preemption.mode = PreemptMode::Suspend;
    site
}

fn whole() -> JobBuilder {
    job().cpus(4).minutes(60)
}

fn resumes(site: &Site, plan: &Plan) -> Vec<(JobId, Seconds)> {
    plan.resumptions.iter().map(|(id, at)| (id.task.job, *at - site.now())).collect()
}

/// Submits a job to `high`, and starts it by suspending others.
fn preempt(site: &mut Site, job: JobBuilder) -> JobId {
    let id = site.submit(job.partition("high"));
    assert!(site.step().preemptions.iter().all(|preemption| preemption.suspend));
    site.freeze();
    site.step().start(id);
    id
}

#[test]
fn a_preemptor_starts_once_its_victim_is_frozen_and_the_victim_resumes_before_any_job_of_its_own_tier() {
    let mut site = suspending();
    let victim = site.run(whole());
    site.advance(minutes(20));
    let other = site.submit(job().minutes(1));
    let preemptor = site.submit(whole().partition("high").minutes(10));

    assert_eq!(site.step().victims(), [victim]);
    let freezing = site.step();
    assert!(freezing.starts.is_empty() && freezing.preemptions.is_empty());
    site.freeze();
    let plan = site.step();
    assert_eq!(plan.started_jobs(), [preemptor]);
    assert_eq!(plan.share(preemptor).cpu_request(), 0, "the kubelet still counts the victim's request");
    assert_eq!(resumes(&site, &plan), [(victim, minutes(10) + Seconds(30))]);
    assert_eq!(plan.reserved_start(other), Some(minutes(50) + Seconds(60)));

    site.advance(minutes(5));
    site.finish(preemptor);
    let plan = site.step();
    assert_eq!((resumes(&site, &plan), plan.starts.len()), (vec![(victim, Seconds(0))], 0));
    assert_eq!(site.plan().reserved_start(other), Some(minutes(40) + Seconds(30)));
}

#[test]
fn nothing_is_suspended_for_its_memory_or_its_gpus_or_where_its_cores_would_not_be_free() {
    let mut site = suspending();
    site.run(whole().memory(40 * GIB).gpus(1));
    let victims = |site: &Site, job: JobBuilder| site.trial(job.partition("high")).1.victims().len();
    assert_eq!(
        [whole().memory(24 * GIB), whole().memory(25 * GIB), whole().gpus(1)].map(|it| victims(&site, it)),
        [1, 0, 0]
    );
    site.attempt(JobId(1)).can_suspend = false;
    assert_eq!(victims(&site, whole()), 0);

    for node in [node().cores(4), node().cores(5).kubelet_pins(hpcq_sched::kubelet::TopologyPolicy::None)] {
        let mut site = tiered(1, node);
        site.partition("main").preemption.mode = PreemptMode::Suspend;
        let id = site.run(whole());
        assert_eq!(victims(&site, whole()), 0);
        site.suspend(id);
        assert!(site.fate(whole()).starts_with("waits"));
    }
}

#[test]
fn only_the_jobs_that_are_in_the_way_are_suspended_and_asking_for_a_whole_node_is_no_protection() {
    let mut site = suspending();
    let halves = [(); 2].map(|()| site.run(whole().cpus(2)));
    assert_eq!(site.trial(job().cpus(2).partition("high")).1.victims().len(), 1);
    assert_eq!(site.trial(job().exclusive().memory(GIB).partition("high")).1.victims(), halves);

    let mut site = suspending();
    let exclusive = site.run(job().exclusive().memory(GIB));
    let preemptor = preempt(&mut site, job());
    assert!(site.step().resumed(site.now()).next().is_none());
    site.finish(preemptor);
    assert_eq!(resumes(&site, &site.plan()), [(exclusive, Seconds(0))]);
}

#[test]
fn a_victims_other_cores_serve_any_preemptor_but_only_backfill_of_its_own_tier() {
    let mut site = suspending();
    site.run(whole());
    preempt(&mut site, job().cpus(2).minutes(10));

    assert_eq!([10, 11].map(|limit| site.fate(job().cpus(2).minutes(limit)) == "starts"), [true, false]);
    preempt(&mut site, job().cpus(2).minutes(30));
}

#[test]
fn a_job_that_was_suspended_in_its_turn_resumes_before_its_own_victim() {
    let mut site = suspending();
    (site.partition("high").preemption.mode, site.partition("top").priority_tier) = (PreemptMode::Suspend, 3);
    let lowest = site.run(whole());
    let middle = preempt(&mut site, whole());
    let top = site.submit(whole().partition("top"));
    site.step();
    site.freeze();
    site.step().start(top);

    site.finish(top);

    assert_eq!(resumes(&site, &site.plan()), [(lowest, minutes(60) + Seconds(30)), (middle, Seconds(0))]);
}

#[test]
fn no_job_is_suspended_if_that_could_delay_a_booking_or_run_into_a_reservation() {
    let mut site = suspending();
    site.run(whole().memory(40 * GIB));
    let mut reserved = site.clone();
    site.submit(whole().partition("high").memory(60 * GIB));
    reserved.reserve("repair", minutes(65), hours(1));

    for site in [site, reserved] {
        assert!(site.trial(whole().partition("high").minutes(10)).1.preemptions.is_empty());
    }
}

#[test]
fn a_job_that_an_administrator_suspended_lends_its_cores_and_gets_them_back_first_when_resumed() {
    let mut site = suspending();
    let suspended = site.run(whole().memory(40 * GIB).gpus(1));
    site.advance(minutes(59));
    site.suspend(suspended);
    site.advance(days(1));
    assert!([job().gpus(1), job().memory(25 * GIB)].into_iter().all(|job| site.fate(job).starts_with("waits")));
    let borrower = site.run(whole());
    let next = site.submit(whole());
    assert!(site.plan().resumptions.is_empty());

    site.attempt(suspended).suspension.as_mut().unwrap().is_kept = false;
    assert_eq!(resumes(&site, &site.plan()), [(suspended, minutes(60) + Seconds(30))]);
    site.finish(borrower);

    assert!(!site.step().starts(next));
    assert_eq!(site.plan().reserved_start(next), Some(minutes(1) + Seconds(30)));
}

#[test]
fn a_victim_resumes_only_after_a_preemptor_that_oversubscribes() {
    let mut site = suspending();
    site.partition("high").oversubscribe = Some(2);
    let victim = site.run(job().minutes(60));

    preempt(&mut site, job().minutes(10));

    assert_eq!(resumes(&site, &site.plan()), [(victim, minutes(10) + Seconds(30))]);
}

#[test]
fn the_checker_faults_a_resumption_on_cores_in_use_and_a_start_on_those_of_a_job_that_is_not_frozen() {
    let mut site = suspending();
    let victim = site.run(whole());
    let id = site.attempt(victim).id;
    site.submit(whole().partition("high"));
    site.step();
    let unfrozen = site.snapshot.clone();
    site.freeze();
    let mut plan = Plan::clone(&site.plan());
    let breaks = |snapshot, plan: &Plan, rule| check(snapshot, plan).iter().any(|violation| violation.rule == rule);

    assert!(breaks(&unfrozen, &plan, hpcq_sched::check::Rule::Space));
    plan.resumptions.insert(id, site.now());
    assert!(breaks(&site.snapshot, &plan, hpcq_sched::check::Rule::Resumption));
}
