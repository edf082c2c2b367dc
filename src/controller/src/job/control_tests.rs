//! An owner's actions take effect once, whenever the leader changes, and gain the job nothing.

use hpcq_api::HpcJob;
use hpcq_api::status::JobState;
use hpcq_sched::Start;
use hpcq_types::{AttemptId, IndexSet, Instant, JobId, Outcome, Seconds, TaskId};
use serde_json::{Value, json};

use super::JobRecord;
use crate::attempt::{Next, Verdict};
use crate::pod::{Cause, Stop};

const NOW: Instant = Instant(5000);
const CREATED: Instant = Instant(1000);

/// The object as the API server has it, and a leader's record of it.
struct Case {
    object: Value,
    job: JobRecord,
}

fn read(object: &Value) -> HpcJob {
    serde_json::from_value(object.clone()).unwrap()
}

fn attempt(index: u32, number: u32) -> AttemptId {
    AttemptId { task: TaskId { job: JobId(7), index }, number }
}

impl Case {
    fn arriving(mut spec: Value) -> Self {
        spec["script"] = "true".into();
        let metadata =
            json!({"name": "a", "generation": 1, "resourceVersion": "1", "creationTimestamp": "1970-01-01T00:16:40Z"});
        let object = json!({"metadata": metadata, "spec": spec});
        Self { job: JobRecord::new(JobId(7), read(&object), CREATED), object }
    }

    fn accepted(spec: Value) -> Self {
        let mut case = Self::arriving(spec);
        case.job.accept();
        case
    }

    fn edit(&mut self, field: &str, value: Value) {
        self.object["spec"][field] = value;
        self.object["metadata"]["generation"] = (self.object["metadata"]["generation"].as_i64().unwrap() + 1).into();
        self.job.update(&read(&self.object), NOW);
        self.job.apply_actions(NOW);
    }

    fn store(&mut self) {
        self.object["status"] = json!(self.job.status_to_store());
    }

    fn change_leader(&mut self) {
        self.job = JobRecord::new(JobId(7), read(&self.object), NOW);
        self.job.apply_actions(NOW);
    }

    fn start(&mut self, index: u32) -> AttemptId {
        let start = Start { task: attempt(index, 0).task, terms: Default::default(), shares: Vec::new() };
        attempt(index, self.job.start(&start, "n1".into()).attempts)
    }

    fn end(&mut self, id: AttemptId, cause: Cause) {
        let verdict = Verdict::of_stop(&Stop::at_once(cause, String::new(), NOW), true, true);
        let verdict = self.job.overrule(id, Verdict { started: Some(CREATED), ..verdict });
        self.job.conclude(id.task.index, &verdict, NOW);
        self.job.apply_actions(NOW);
    }

    fn standing(&self, index: u32) -> (JobState, u32) {
        (self.job.progress.state(index).unwrap(), self.job.progress.history(index).restarts)
    }
}

fn requeue(number: u32) -> Value {
    json!({"again": {"type": "Requeue", "attempt": number}})
}

#[test]
fn a_requeue_holds_however_the_attempt_ends_and_spares_the_next() {
    for cause in [Cause::Requeued, Cause::TimeLimit, Cause::PeerEnded] {
        let mut case = Case::accepted(json!({}));
        let first = case.start(0);
        case.edit("actions", requeue(1));
        assert_eq!(case.job.asked_stop(first, NOW).unwrap().cause, Cause::Requeued);

        case.end(first, cause);
        case.store();
        case.change_leader();

        assert_eq!((case.standing(0), case.job.for_planner().submitted), ((JobState::Pending, 1), NOW));
        let second = case.start(0);
        assert_eq!(case.job.asked_stop(second, NOW), None);
        case.end(second, Cause::TimeLimit);
        assert_eq!(case.standing(0), (JobState::Timeout, 1));
    }
}

#[test]
fn a_victim_that_requeues_itself_keeps_its_age() {
    let mut case = Case::accepted(json!({"actions": requeue(1)}));
    let first = case.start(0);

    case.end(first, Cause::Preempted { by: TaskId::default(), requeue: true });

    assert_eq!((case.standing(0), case.job.for_planner().submitted), ((JobState::Pending, 1), CREATED));
}

#[test]
fn a_cancellation_beats_a_requeue() {
    let mut case = Case::accepted(json!({"actions": requeue(1)}));
    let first = case.start(0);
    case.edit("cancel", true.into());

    case.end(first, Cause::Requeued);

    assert_eq!(case.standing(0), (JobState::Cancelled, 0));
}

#[test]
fn an_extension_does_not_outlive_a_requeue() {
    let mut case = Case::accepted(json!({}));
    let first = case.start(0);
    case.store();
    case.object["status"]["extendedTime"] = "9:00:00".into();
    case.edit("actions", requeue(1));
    assert_eq!(case.job.extended_time(), Some(Seconds(9 * 3600)));

    case.end(first, Cause::Requeued);
    // The stored status has not caught up.
    case.edit("nice", 1.into());

    assert_eq!((case.job.extended_time(), case.job.status_to_store().extended_time), (None, None));
}

#[test]
fn finished_tasks_are_requeued_once_when_all_have_ended_and_are_judged_again() {
    let mut case = Case::accepted(json!({"array": "0-1"}));
    let (first, second) = (case.start(0), case.start(1));
    case.end(first, Cause::TimeLimit);
    case.edit("actions", json!({"again": {"type": "Requeue", "attempt": 1, "tasks": "0"}}));
    assert_eq!(case.standing(0), (JobState::Timeout, 0));

    case.end(second, Cause::PeerEnded);
    case.store();
    case.change_leader();

    assert_eq!([case.standing(0), case.standing(1)], [(JobState::Pending, 1), (JobState::Failed, 0)]);
    let status = case.job.status_to_store();
    assert!(status.end_time.is_none() && status.conditions.is_empty() && status.array.unwrap().failures.len() == 1);
    assert!(!case.job.for_planner().accepted);
}

#[test]
fn cancelling_some_tasks_leaves_the_others_and_gets_no_job_past_policy() {
    let mut case = Case::arriving(json!({"array": "0-3"}));
    case.edit("actions", json!({"drop": {"type": "Cancel", "tasks": "3"}}));
    assert_eq!((case.job.revision, case.job.for_planner().accepted), (0, false));
    case.job.accept();
    let (first, second) = (case.start(0), case.start(1));

    case.edit("actions", json!({"drop": {"type": "Cancel", "tasks": "1"}}));

    assert_eq!(case.job.asked_stop(first, NOW), None);
    assert_eq!(case.job.asked_stop(second, NOW).unwrap().cause, Cause::Cancelled);
    let tasks = case.job.for_planner().tasks;
    assert_eq!((tasks.pending, tasks.failed), (IndexSet::from([2]), IndexSet::from([3])));
}

#[test]
fn a_moved_job_is_a_new_arrival_also_if_no_leader_saw_the_move() {
    let mut case = Case::accepted(json!({"qos": "a"}));
    case.store();
    case.edit("nice", 1.into());
    assert!(case.job.for_planner().accepted);

    case.object["spec"]["qos"] = "b".into();
    case.change_leader();
    case.store();
    case.change_leader();

    assert_eq!((case.job.for_planner().accepted, case.job.for_planner().submitted), (false, NOW));
    case.job.accept();
    case.store();
    case.change_leader();
    assert!(case.job.for_planner().accepted);
}

#[test]
fn a_move_is_judged_even_if_it_came_with_a_fault_or_raced_a_start() {
    let mut case = Case::accepted(json!({}));
    case.edit("qos", "a".into());
    case.edit("mailType", "NONSENSE".into());
    case.edit("qos", "b".into());
    case.job.accept();
    case.edit("mailType", Value::Null);
    assert!(!case.job.for_planner().accepted);

    case.job.accept();
    let first = case.start(0);
    case.edit("qos", "c".into());
    let stop = case.job.asked_stop(first, NOW).unwrap();
    assert_eq!(Verdict::of_stop(&stop, false, false).next, Next::Retry);
}

#[test]
fn what_was_learned_of_a_dependency_stays_with_its_term() {
    let mut case = Case::accepted(json!({"dependency": "afterok:1,afterok:2"}));
    let met = Outcome { target: Some(JobId(2)), met: IndexSet::from([0]), ..Outcome::default() };
    case.job.set_outcomes(vec![Outcome { never: IndexSet::from([0]), ..Outcome::default() }, met.clone()]);
    case.store();

    case.edit("dependency", "afterok:2,afterok:3".into());

    assert_eq!(case.job.for_planner().outcomes, [met.clone(), Outcome::default()]);
    case.change_leader();
    assert_eq!(case.job.for_planner().outcomes, [met, Outcome::default()]);
}

#[test]
fn a_signal_reaches_only_the_attempt_that_it_names() {
    let signal = json!({"type": "Signal", "signal": "USR1", "attempt": 2, "tasks": "1"});
    let case = Case::accepted(json!({"array": "0-1", "actions": {"save": signal}}));

    let counts =
        [(1, 2), (1, 1), (1, 3), (0, 2)].map(|(index, number)| case.job.signals_for(attempt(index, number)).len());

    assert_eq!(counts, [1, 0, 0, 0]);
}

#[test]
fn an_arrays_charge_is_the_exact_sum_of_its_tasks_across_leaders() {
    let mut case = Case::accepted(json!({"array": "0-999"}));
    for index in 0..1000 {
        case.start(index);
        let verdict = Verdict::of_stop(&Stop::at_once(Cause::TimeLimit, String::new(), NOW), true, true);
        case.job.conclude(index, &Verdict { charge: hpcq_types::Charge(1000), ..verdict }, NOW);
        if index == 500 {
            case.store();
            case.change_leader();
        }
    }

    let status = case.job.status_to_store();
    assert_eq!((status.charged_milli_core_seconds, status.charged_core_hours), (Some(1_000_000), Some(0.277_778)));
}
