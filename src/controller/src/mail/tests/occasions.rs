//! Which mails a job's life brings.

use std::collections::BTreeMap;

use hpcq_api::status::JobState;
use hpcq_sched::testing::{Site, job};
use hpcq_types::{AttemptId, Instant, JobId, Seconds, TaskId};
use serde_json::{Value, json};

use crate::attempt::{Attempt, Next, Verdict};
use crate::job::JobRecord;
use crate::mail::{JobWatch, Notice};
use crate::pod::{Cause, Stop};

const ID: JobId = JobId(7);

/// One job, with the calls that the model makes as it goes.
#[derive(Default)]
struct Life {
    jobs: BTreeMap<JobId, Box<JobRecord>>,
    attempts: BTreeMap<AttemptId, Attempt>,
    watch: JobWatch,
    notices: Vec<Notice>,
}

fn record(id: JobId, mut spec: Value) -> JobRecord {
    spec["script"] = "true".into();
    let metadata = json!({"name": "md", "namespace": "user-a", "creationTimestamp": "1970-01-01T00:00:00Z"});
    let object = json!({"apiVersion": "hpcq.io/v1alpha1", "kind": "HpcJob", "metadata": metadata, "spec": spec});
    JobRecord::new(id, serde_json::from_value(object).unwrap(), Instant(0))
}

impl Life {
    fn of(spec: Value) -> Self {
        Self { jobs: [(ID, record(ID, spec).into())].into(), ..Self::default() }
    }

    /// It starts at second 60, with a limit of 100 seconds.
    fn start(&mut self, index: u32) -> AttemptId {
        let (job, task) = (self.jobs.get_mut(&ID).unwrap(), TaskId { job: ID, index });
        let mut site = Site::with_nodes(1);
        let model = site.submit(hpcq_sched::testing::job());
        let start = hpcq_sched::Start { task, ..site.plan().start(model).clone() };
        let id = AttemptId { task, number: job.start(&start, "n1".into()).attempts };
        let mut attempt = Attempt { started: Some(Instant(60)), time_limit: Seconds(100), ..Attempt::default() };
        attempt.record.id = id;
        self.notices.extend(self.watch.began(job, &attempt));
        job.follow(index, JobState::Running, attempt.started, None);
        self.attempts.insert(id, attempt);
        id
    }

    fn end(&mut self, id: AttemptId, state: JobState, next: Next) {
        let (job, attempt) = (self.jobs.get_mut(&ID).unwrap(), self.attempts.remove(&id).unwrap());
        let stop = Stop::at_once(Cause::PeerEnded, "the headline\nprivate output".into(), Instant(150));
        let (started, ended, exit_code) =
            (attempt.started, Some(stop.due), Some((state != JobState::Completed).into()));
        let verdict = Verdict { state, next, started, ended, exit_code, ..Verdict::of_stop(&stop, true, false) };
        job.conclude(id.task.index, &verdict, stop.due);
        self.notices.extend(self.watch.attempt_ended(job, &attempt, &verdict));
        self.notices.extend(job.status.end_time.as_ref().and_then(|_| JobWatch::job_ended(job)));
    }

    fn run(&mut self, index: u32, state: JobState, next: Next) {
        let id = self.start(index);
        self.end(id, state, next);
    }

    fn look_at(&mut self, second: i64) {
        let notices = self.watch.look_at_clocks(&self.jobs, &self.attempts, Instant(second));
        self.notices.extend(notices.into_iter().map(|(_, notice)| notice));
    }

    fn subjects(&self) -> Vec<&str> {
        self.notices.iter().map(|notice| &*notice.subject).collect()
    }
}

#[test]
fn all_tells_of_each_start_a_requeue_and_the_end_but_never_of_output() {
    let mut life = Life::of(json!({"mailType": "ALL"}));

    life.run(0, JobState::Preempted, Next::Restart);
    life.run(0, JobState::OutOfMemory, Next::Nothing);

    let expected = [
        "Job_id=7 Name=md Began, Queued time 00:01:00",
        "Job_id=7 Name=md Requeued, Run time 00:01:30, PREEMPTED",
        "Job_id=7 Name=md Began, Queued time 00:01:00",
        "Job_id=7 Name=md Failed, Run time 00:01:30, OUT_OF_MEMORY, ExitCode 1",
    ];
    assert_eq!(life.subjects(), expected);
    assert!(life.notices[3].body.contains("the headline") && !life.notices[3].body.contains("private"));
}

#[test]
fn end_is_any_ending_and_fail_is_neither_success_nor_cancellation() {
    for (types, state, count) in [
        ("END", JobState::Failed, 1),
        ("FAIL", JobState::Timeout, 1),
        ("FAIL", JobState::Completed, 0),
        ("FAIL", JobState::Cancelled, 0),
        ("END,FAIL", JobState::Failed, 1),
        ("TIME_LIMIT", JobState::Timeout, 1),
        ("TIME_LIMIT", JobState::Failed, 0),
        ("ALL,NONE", JobState::Failed, 0),
    ] {
        let mut life = Life::of(json!({"mailType": types}));
        life.run(0, state, Next::Nothing);
        assert_eq!(life.notices.len(), count, "{types}, {state}: {:?}", life.subjects());
    }
}

#[test]
fn an_array_is_told_as_one_unless_it_asks_for_each_task() {
    let subjects = |types| {
        let mut life = Life::of(json!({"mailType": types, "array": "3-4"}));
        life.run(3, JobState::NodeFail, Next::Restart);
        life.run(4, JobState::NodeFail, Next::Restart);
        life.run(3, JobState::Completed, Next::Nothing);
        life.run(4, JobState::Failed, Next::Nothing);
        life.subjects().join("\n")
    };

    assert_eq!(
        subjects("ALL"),
        "Array Summary Job_id=7_* (7) Name=md Began, Queued time 00:01:00\n\
         Array Summary Job_id=7_* (7) Name=md Requeued, Run time 00:01:30, NODE_FAIL\n\
         Array Summary Job_id=7_* (7) Name=md Failed, FAILED, ExitCode 1"
    );
    assert_eq!(
        subjects("END,FAIL,ARRAY_TASKS"),
        "Array Task Job_id=7_3 (7) Name=md Ended, Run time 00:01:30, COMPLETED, ExitCode 0\n\
         Array Task Job_id=7_4 (8) Name=md Failed, Run time 00:01:30, FAILED, ExitCode 1"
    );
}

#[test]
fn each_warning_of_the_time_limit_comes_once_across_leaders_and_again_after_an_extension() {
    let mut life = Life::of(json!({"mailType": "TIME_LIMIT_50,TIME_LIMIT_90"}));
    let id = life.start(0);

    [109, 110, 111].into_iter().for_each(|second| life.look_at(second));
    life.watch = JobWatch::default();
    [112, 140, 150, 151].into_iter().for_each(|second| life.look_at(second));
    life.attempts.get_mut(&id).unwrap().time_limit = Seconds(1000);
    [152, 560].into_iter().for_each(|second| life.look_at(second));

    let expected = [
        "Job_id=7 Name=md Reached 50% of time limit, Run time 00:00:50",
        "Job_id=7 Name=md Reached 90% of time limit, Run time 00:01:30",
        "Job_id=7 Name=md Reached 50% of time limit, Run time 00:08:20",
    ];
    assert_eq!(life.subjects(), expected);
}

#[test]
fn a_dependency_that_can_never_be_met_is_told_by_the_leader_that_finds_it() {
    let mut site = Site::with_nodes(1);
    let first = site.run(job());
    let second = site.submit(job().dependency(format!("afterok:{first}")));
    site.fail(first);
    let plan = hpcq_sched::plan(&site.snapshot);
    let mut jobs = BTreeMap::from([(second, Box::new(record(second, json!({"mailType": "INVALID_DEPEND"}))))]);
    jobs.get_mut(&second).unwrap().wait(&plan.waiting[0], true, Instant(0));
    let mut leader = JobWatch::default();

    assert_eq!(leader.look_at_queue(&jobs, &plan)[0].1.subject, "Job_id=2 Name=md Invalid dependency");
    assert!(leader.look_at_queue(&jobs, &plan).is_empty());
    jobs.get_mut(&second).unwrap().revision = 0;
    assert!(JobWatch::default().look_at_queue(&jobs, &plan).is_empty());
}

#[test]
fn a_name_stays_on_its_line() {
    let mut life = Life::of(json!({"mailType": "BEGIN", "jobName": "a\u{85}Bcc: b@example.com\u{2028}c"}));

    life.start(0);

    assert_eq!(life.subjects(), ["Job_id=7 Name=a Bcc: b@example.com c Began, Queued time 00:01:00"]);
}
