//! All that the simulator knows between two cycles.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use hpcq_sched::Snapshot;
use hpcq_types::{AttemptId, Instant, Job, JobId, Name, Request, Seconds, TaskId, Tasks};

use super::dependents::Dependents;
use super::hooks::Hooks;
use super::record::{Ending, Fate, Record};

/// A job as it arrives, and what will really become of each of its tasks.
#[derive(Clone, Debug, Default)]
pub struct Submission {
    pub job: Job,
    /// How long a task runs unless it is stopped.
    pub run_time: Seconds,
    /// Its tasks exit with an error.
    pub fails: bool,
}

/// A job that is not an array.
pub fn one_task(user: Name, request: Arc<Request>) -> Job {
    let tasks = Tasks { all: [0].into(), pending: [0].into(), ..Tasks::default() };
    Job { user, request, tasks, ..Job::default() }
}

#[derive(Default)]
pub struct Simulation {
    pub snapshot: Snapshot,
    /// The jobs that are still to come, in order of submission.
    pub arrivals: BTreeSet<(Instant, JobId)>,
    /// The jobs whose fate is still open. The planner must not know how they will really run.
    pub unsettled: BTreeMap<JobId, Submission>,
    /// How often each task has been started.
    pub starts: BTreeMap<TaskId, u32>,
    /// When and how each attempt will end.
    pub endings: BTreeMap<(Instant, AttemptId), Ending>,
    pub hooks: Hooks,
    /// How long each suspended attempt has yet to run, and how it will then end.
    pub frozen: BTreeMap<AttemptId, (Seconds, Ending)>,
    pub dependents: Dependents,
    pub records: BTreeMap<JobId, Record>,
    /// How many jobs have a final [`Fate`].
    pub settled: usize,
    /// The length of queue at which it is next searched for jobs that can never start.
    pub search_at: usize,
    /// The last time at which something other than a repeating reservation was still to come.
    pub live_at: Instant,
}

impl Simulation {
    pub fn new(site: Snapshot, workload: BTreeMap<JobId, Submission>) -> Self {
        Self {
            snapshot: Snapshot { jobs: BTreeMap::new(), attempts: BTreeMap::new(), ..site },
            arrivals: workload.iter().map(|(id, submission)| (submission.job.submitted, *id)).collect(),
            dependents: Dependents::among(&workload.iter().map(|(id, it)| (*id, &it.job)).collect()),
            unsettled: workload,
            ..Self::default()
        }
    }

    pub fn update(&mut self, id: JobId, change: impl FnOnce(&mut Job)) {
        if let Some(job) = self.snapshot.jobs.get_mut(&id) {
            change(Arc::make_mut(job));
        }
    }

    /// Records a job's fate, and forgets the jobs that nothing needs any more.
    pub fn settle(&mut self, id: JobId, fate: Fate) {
        let (Some(_), Some(record)) = (self.unsettled.remove(&id), self.records.get_mut(&id)) else { return };
        record.fate = fate;
        self.settled += 1;
        for job in self.dependents.release(id).into_iter().chain([id]) {
            if !self.unsettled.contains_key(&job) && !self.dependents.need(job) {
                self.snapshot.jobs.remove(&job);
            }
        }
    }
}
