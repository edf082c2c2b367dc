//! The course of a preemption.

use crate::*;

#[test]
fn a_preemptor_holds_its_idle_node_while_its_victim_stops_and_then_starts_on_both() {
    let mut site = tiered(2, node());
    site.settings().reservation_depth = 0;
    site.partition("main").preemption.grace = minutes(5);
    site.partition("top").priority_tier = 9;
    let victim = site.run(job());
    let preemptor = site.submit(job().partition("high").nodes(2));
    site.submit(job().minutes(1));

    let plan = site.step();
    assert_eq!((plan.victims(), plan.preemptions[0].grace), (vec![victim], minutes(5)));
    assert_eq!(plan.reserved_start(preemptor), Some(minutes(5) + Seconds(30)));
    assert!(plan.starts.is_empty() && plan.message(preemptor).contains("job 1 is being preempted"));

    site.advance(minutes(1));
    let (_, later) = site.trial(job().partition("top").minutes(1));
    assert!(later.starts.is_empty() && later.preemptions.is_empty());
    assert_eq!(later.waiting(preemptor).reason, plan.waiting(preemptor).reason);

    site.finish(victim);
    assert_eq!(site.step().nodes(preemptor), ["n1", "n2"]);
}

#[test]
fn a_preemptor_keeps_its_room_when_all_its_victims_have_gone_and_another_job_is_still_stopping() {
    let mut site = tiered(2, node());
    site.settings().reservation_depth = 0;
    let (victim, cancelled) = (site.run(job()), site.run(job().partition("high")));
    site.attempt(cancelled).phase = Phase::Stopping { gone_by: site.now() + minutes(5), preemptor: None };
    let preemptor = site.submit(job().partition("high").nodes(2));
    assert_eq!(site.step().victims(), [victim]);

    site.finish(victim);
    for _ in 0..2 {
        let plan = site.step();
        assert_eq!((plan.started_jobs(), plan.reserved_start(preemptor)), (vec![], Some(minutes(5))));
    }

    site.finish(cancelled);
    assert_eq!(site.step().started_jobs(), [preemptor]);
}

fn by_qos() -> Site {
    let mut site = tiered(1, node());
    site.qos("normal").priority = 100;
    site.qos("urgent").preempts = names(&["normal"]);
    site
}

#[test]
fn the_room_goes_to_the_preemptor_though_the_requeued_victim_has_the_higher_priority() {
    let mut site = by_qos();
    let victim = site.run(job().qos("normal"));
    site.submit(job().qos("normal"));
    site.advance(minutes(10));
    let preemptor = site.submit(job().qos("urgent"));

    assert_eq!(site.step().victims(), [victim]);
    assert!(site.step().preemptions.is_empty());
    site.finish(victim);
    assert_eq!(site.step().started_jobs(), [preemptor]);
    assert!(site.step().preemptions.is_empty());
    site.finish(preemptor);
    assert_eq!(site.step().started_jobs(), [victim]);
}

#[test]
fn a_victim_that_has_left_its_nodes_still_holds_them_for_its_preemptor() {
    let mut site = tiered(1, node());
    site.partition("top").priority_tier = 9;
    let victim = site.run(job());
    let preemptor = site.submit(job().partition("high"));
    site.step();
    site.attempt(victim).shares.clear();

    assert_eq!(site.trial(job().partition("top")).1.started_jobs(), [preemptor]);
}

#[test]
fn qoses_that_list_each_other_preempt_neither_way() {
    for (running, arriving) in [("normal", "urgent"), ("urgent", "third"), ("third", "normal")] {
        let mut site = by_qos();
        site.qos("normal").preempts = names(&["third"]);
        site.qos("third").preempts = names(&["urgent"]);
        site.run(job().qos(running));

        assert_eq!(site.trial(job().qos(arriving)).1.victims(), []);
    }
}

#[test]
fn a_qos_does_not_preempt_a_higher_tier_or_a_qos_that_it_does_not_list() {
    for running in [job().qos("normal").partition("high"), job().qos("other"), job()] {
        let mut site = by_qos();
        site.qos("other");
        site.partition("high").preemption.mode = PreemptMode::Requeue;
        site.run(running);

        assert_eq!(site.trial(job().qos("urgent")).1.victims(), []);
    }
}

#[test]
fn a_victim_is_requeued_only_if_both_its_mode_and_the_job_allow_it() {
    let requeues = |mode, requeue| {
        let mut site = tiered(1, node());
        site.partition("main").preemption.mode = mode;
        site.run(job().requeue(requeue));
        site.trial(job().partition("high")).1.preemptions.first().map(|preemption| preemption.requeue)
    };

    assert_eq!(requeues(PreemptMode::Requeue, true), Some(true));
    assert_eq!(requeues(PreemptMode::Requeue, false), Some(false));
    assert_eq!(requeues(PreemptMode::Cancel, true), Some(false));
    assert_eq!(requeues(PreemptMode::Never, true), None);
}

#[test]
fn a_qos_decides_how_its_jobs_fare_in_place_of_their_partition() {
    let mut site = tiered(1, node());
    site.qos("safe").preemption = Some(Preemptibility::default());
    site.run(job().qos("safe"));

    assert_eq!(site.trial(job().partition("high")).1.victims(), []);
}

#[test]
fn a_job_is_safe_for_its_minimum_run_time_and_the_plan_is_reviewed_then() {
    let mut site = tiered(1, node());
    site.partition("main").preemption.minimum_run_time = minutes(10);
    let victim = site.run(job());
    site.submit(job().partition("high"));

    let plan = site.step();
    assert_eq!((plan.victims(), plan.review_at), (vec![], Some(site.now() + minutes(10))));
    site.advance(minutes(10));
    assert_eq!(site.step().victims(), [victim]);
}

#[test]
fn when_a_victim_never_exits_other_jobs_go_on_and_the_preemptor_is_planned_elsewhere() {
    let mut site = tiered(2, node());
    site.add_nodes("z", 1, node().label("pool", "z"));
    site.partition("high").selector = Selector(vec![Requirement::NotIn("pool".into(), vec!["z".into()])]);
    let second = site.run(job().on(&["n1"]));
    site.advance(minutes(1));
    let stuck = site.run(job().on(&["n2"]));
    let preemptor = site.submit(job().partition("high"));
    assert_eq!(site.step().victims(), [stuck]);

    site.advance(Seconds(149));
    let bystander = site.submit(job());
    let plan = site.step();
    assert_eq!((plan.started_jobs(), plan.victims()), (vec![bystander], vec![]));
    assert_eq!(plan.review_at, Some(site.now() + Seconds(1)));

    site.advance(Seconds(1));
    assert_eq!(site.step().victims(), [second]);
    site.finish(second);
    assert_eq!(site.step().nodes(preemptor), ["n1"]);
}

#[test]
fn a_preemptor_takes_one_more_victim_when_its_idle_node_goes_down() {
    let mut site = tiered(3, node());
    site.run(job().array("0-1"));
    site.submit(job().partition("high").nodes(2));
    assert_eq!(site.step().preemptions.len(), 1);

    site.node("n3").state = NodeState::Down;

    assert_eq!(site.step().preemptions.len(), 1);
    assert!(site.step().preemptions.is_empty());
}

#[test]
fn a_requeued_task_waits_until_its_last_attempt_has_gone() {
    let mut site = tiered(2, node());
    let requeued = site.run(job());
    site.attempt(requeued).phase = Phase::Stopping { gone_by: site.now() + Seconds(30), preemptor: None };
    site.job(requeued).tasks.pending.insert(0);
    assert_eq!(site.plan().waits_for(requeued), Some("Cleaning"));

    site.advance(minutes(10));
    assert_eq!(site.plan().nodes(requeued), ["n2"]);
}

#[test]
fn a_victim_that_has_gone_does_not_start_again_while_its_preemptor_waits_for_another_job_to_stop() {
    let mut site = tiered(3, node());
    site.settings().reservation_depth = 0;
    let [slow, victim] = ["n1", "n2"].map(|name| site.run(job().on(&[name]).hours(1)));
    site.run(job().hours(1));
    site.attempt(slow).phase = Phase::Stopping { gone_by: site.now() + minutes(5), preemptor: None };
    let preemptor = site.submit(job().partition("high").nodes(2).not_on(&["n3"]));
    assert_eq!(site.step().victims(), [victim]);

    site.finish(victim);

    let plan = site.plan();
    assert!(!plan.starts(victim) && plan.reserved_start(preemptor) == Some(minutes(5)));
}
