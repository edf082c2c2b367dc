//! All that the simulator knows between two cycles.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use hpcq_sched::Snapshot;
use hpcq_types::{AttemptId, Instant, Job, JobId, Name, Request, Seconds, Tasks};

use super::dependents::Dependents;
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

pub struct Simulation {
    pub snapshot: Snapshot,
    /// In order of submission.
    pub arrivals: VecDeque<Job>,
    /// For each job whose fate is still open.
    pub true_runs: BTreeMap<JobId, TrueRun>,
    /// When and how each attempt will end.
    pub endings: BTreeMap<AttemptId, Finish>,
    /// The same ends, in order of time.
    pub ends_by_time: BTreeSet<(Instant, AttemptId)>,
    /// Victims that have gone since the last cycle.
    pub gone_victims: Vec<AttemptId>,
    pub dependents: Dependents,
    pub records: BTreeMap<JobId, Record>,
    /// How many jobs have a final [`Fate`].
    pub settled: usize,
    /// The length of queue at which it is next searched for jobs that can never start.
    pub search_at: usize,
}

/// How a job's tasks will really run, which the planner must not know.
pub struct TrueRun {
    pub run_time: Seconds,
    pub fails: bool,
    /// How often each task has been started.
    pub attempts: BTreeMap<u32, u32>,
}

/// The end that an attempt is heading for.
#[derive(Clone, Copy)]
pub struct Finish {
    pub at: Instant,
    pub ending: Ending,
}

impl Simulation {
    pub fn new(site: Snapshot, workload: BTreeMap<JobId, Submission>) -> Self {
        let (mut arrivals, mut true_runs) = (Vec::new(), BTreeMap::new());
        for (id, Submission { job, run_time, fails }) in workload {
            arrivals.push(Job { id, ..job });
            true_runs.insert(id, TrueRun { run_time, fails, attempts: BTreeMap::new() });
        }
        arrivals.sort_by_key(|job| job.submitted);
        Self {
            snapshot: Snapshot { jobs: BTreeMap::new(), attempts: BTreeMap::new(), ..site },
            dependents: Dependents::among(&arrivals),
            arrivals: arrivals.into(),
            true_runs,
            endings: BTreeMap::new(),
            ends_by_time: BTreeSet::new(),
            gone_victims: Vec::new(),
            records: BTreeMap::new(),
            settled: 0,
            search_at: 0,
        }
    }

    pub fn update(&mut self, id: JobId, change: impl FnOnce(&mut Job)) {
        if let Some(job) = self.snapshot.jobs.get_mut(&id) {
            change(Arc::make_mut(job));
        }
    }

    /// Records a job's fate, and forgets the jobs that nothing needs any more.
    pub fn settle(&mut self, id: JobId, fate: Fate) {
        let (Some(_), Some(record)) = (self.true_runs.remove(&id), self.records.get_mut(&id)) else { return };
        record.fate = fate;
        self.settled += 1;
        for job in self.dependents.release(id).into_iter().chain([id]) {
            if !self.true_runs.contains_key(&job) && !self.dependents.need(job) {
                self.snapshot.jobs.remove(&job);
            }
        }
    }
}
