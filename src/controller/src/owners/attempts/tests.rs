//! Stops and releases of pods, when writes fail, and when news comes late or twice.

use hpcq_sched::Capacity;
use hpcq_types::{Seconds, Share};

use super::*;
use crate::observe::{OwnPod, PodProgress};
use crate::outbox::Effect;
use crate::owners::Context;
use crate::owners::testing::*;
use crate::pod::Record;
use crate::writes::Failure;

impl Attempts {
    /// Of the attempts, and of their pods.
    pub fn sizes(&self) -> [usize; 2] {
        [self.attempts.len(), self.own_pods.len()]
    }
}

struct Leader {
    attempts: Attempts,
    jobs: Jobs,
    nodes: Nodes,
    context: Context,
}

/// The one pod of job 7, on `n1`.
fn pod(finished: bool, has_finalizer: bool) -> PodView {
    let record = Record { attempt: attempt_record(7), rank: 0, share: Share { node: "n1".into(), ..Share::default() } };
    let progress = PodProgress { started: Some(NOW), ended: finished.then_some(NOW), ..PodProgress::default() };
    let (claims, orders) = Default::default();
    PodView {
        uid: "pod".into(),
        name: "pod".into(),
        node: Some("n1".into()),
        requests: Capacity { pods: 1, ..Capacity::default() },
        finished,
        own: Some(Box::new(OwnPod { record, created: NOW, has_finalizer, confined: false, claims, orders, progress })),
        ..PodView::default()
    }
}

impl Leader {
    fn finding(pod: PodView) -> Self {
        let (attempts, jobs, nodes) = Default::default();
        let mut leader = Self { attempts, jobs, nodes, context: context() };
        leader.nodes.see(ready_node("n1"), &mut leader.context);
        leader.see(pod);
        leader
    }

    /// Also does what a cycle would, for an attempt that is charged as soon as it ends.
    fn see(&mut self, pod: PodView) {
        self.attempts.see_pod(pod, &mut self.jobs.ids, &mut self.nodes, &mut self.context.planner);
        self.attempts.convert_times(&self.nodes, NOW);
        self.attempts.retain(|attempt| {
            attempt.note_progress(NOW, |_| None);
            attempt.ended = attempt.end();
            !attempt.is_released()
        });
    }

    fn post(&mut self, is_charged: bool) -> &mut Context {
        self.attempts.post_pod_writes(&self.jobs, |_| is_charged, &mut self.context.outbox, NOW);
        &mut self.context
    }

    fn answer(&mut self, effect: Effect, failure: Option<Failure>) -> bool {
        self.attempts.get_mut(attempt_record(7).id).is_none_or(|attempt| attempt.written(0, effect, failure, NOW))
    }

    fn foreign_pods(&self) -> u32 {
        self.context.snapshot().nodes["n1"].foreign.pods
    }
}

#[test]
fn a_release_is_written_until_it_succeeds_or_the_pod_is_gone() {
    for last_answer in [None, Some(Failure::NotFound)] {
        let mut leader = Leader::finding(pod(true, true));
        assert_no_write(leader.post(false));

        for failure in [timeout(), Failure::Conflict] {
            let effect = only_write(leader.post(true)).effect;
            assert!(matches!(effect, Effect::Released) && !leader.answer(effect, Some(failure)));
        }
        let effect = only_write(leader.post(true)).effect;

        assert!(leader.answer(effect, last_answer));
        assert_no_write(leader.post(true));
    }
}

#[test]
fn a_requeued_pod_gets_its_deadline_only_after_its_launcher_could_read_the_cause() {
    for (waited, is_halted) in [(0, false), (9, false), (10, true)] {
        let mut leader = Leader::finding(pod(false, true));
        let stop = Stop::at_once(Cause::Requeued, String::new(), Instant(NOW.0 - waited));
        leader.attempts.get_mut(attempt_record(7).id).unwrap().stop_as_asked(stop);

        let effect = only_write(leader.post(false)).effect;

        assert!(matches!(&effect, Effect::Ordered(orders) if orders.control.requeued && orders.halted == is_halted));
    }
}

#[test]
fn a_stop_that_failed_is_sent_again_and_an_older_sight_of_the_pod_does_not_repeat_it() {
    let mut leader = Leader::finding(pod(false, true));
    let (victim, preemptor) = (attempt_record(7).id, attempt_record(8).id.task);
    let preemption = Preemption { victim, preemptor, grace: Seconds(0), requeue: true, suspend: false };
    leader.attempts.preempt(&preemption, &mut leader.context.planner, NOW);

    for failure in [Some(timeout()), None] {
        let effect = only_write(leader.post(false)).effect;
        assert!(matches!(&effect, Effect::Ordered(orders) if orders.halted));
        leader.answer(effect, failure);
    }
    leader.see(pod(false, true));

    assert_no_write(leader.post(false));
}

#[test]
fn a_pod_that_is_seen_twice_is_one_attempt_and_is_not_counted_as_foreign() {
    let mut leader = Leader::finding(pod(false, true));

    leader.see(pod(false, true));

    assert_eq!((leader.attempts.sizes(), leader.foreign_pods()), ([1, 1], 0));
}

#[test]
fn neither_a_released_pod_nor_a_late_answer_brings_an_attempt_back() {
    let mut leader = Leader::finding(pod(true, true));
    let slow = only_write(leader.post(true));

    leader.see(pod(true, false));
    leader.see(pod(true, false));

    assert!(leader.answer(slow.effect, Some(timeout())));
    assert_eq!(leader.attempts.sizes(), [0, 0]);
    assert_no_write(leader.post(true));
}

#[test]
fn a_released_pod_that_still_runs_keeps_its_room_until_it_is_gone() {
    let mut leader = Leader::finding(pod(false, false));
    leader.see(pod(false, false));
    assert_eq!((leader.attempts.sizes(), leader.foreign_pods()), ([0, 0], 1));

    for _twice in 0..2 {
        leader.attempts.forget_pod("pod", &mut leader.nodes, &mut leader.context.planner);
    }

    assert_eq!(leader.foreign_pods(), 0);
}
