//! Replays a workload through the production planner.
//!
//! The simulator plays the controller and the cluster: it keeps a [`Snapshot`] up to date, applies each [`Plan`], and
//! jumps to the next event. True run times stay here, so the planner knows only what it would know in production.

mod attempts;
mod dependents;
mod hopeless;
pub mod placement;
mod record;
mod summary;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use hpcq_types::{AttemptId, Instant, Job, JobId, Seconds};
pub use record::{Ending, Fate, Record, Replay, Run};
pub use summary::{Spread, Summary};

use self::dependents::Dependents;
use crate::model::{Plan, Snapshot};

/// A job as it arrives, and what will really become of each of its tasks.
#[derive(Clone, Debug, Default)]
pub struct Submission {
    pub job: Job,
    /// How long a task runs unless it is stopped.
    pub run_time: Seconds,
    /// Its tasks exit with an error.
    pub fails: bool,
}

/// One planning cycle, before its plan is applied.
pub struct Cycle<'a> {
    pub snapshot: &'a Snapshot,
    pub plan: &'a Plan,
    /// How many submissions have met their fate.
    pub settled: usize,
}

/// Runs `workload` on `site`, which starts idle, until nothing more can happen. Each job takes its key as its id.
pub fn simulate(site: Snapshot, workload: BTreeMap<JobId, Submission>, observe: impl FnMut(Cycle)) -> Replay {
    simulate_with(crate::plan, site, workload, observe)
}

/// The same, for a caller that can tell some plans without making them.
pub fn simulate_with(
    planner: impl Fn(&Snapshot) -> Plan,
    site: Snapshot,
    workload: BTreeMap<JobId, Submission>,
    mut observe: impl FnMut(Cycle),
) -> Replay {
    let mut simulation = Simulation::new(site, workload);
    let mut next = simulation.arrivals.front().map(|job| job.submitted);
    while let Some(now) = next {
        simulation.advance_to(now);
        let plan = planner(&simulation.snapshot);
        observe(Cycle { snapshot: &simulation.snapshot, plan: &plan, settled: simulation.settled });
        simulation.apply(&plan);
        simulation.snapshot.remember_bookings(&plan);
        simulation.withdraw_hopeless(&plan);
        next = simulation.next_event(&plan);
        if next.is_none() {
            for waiting in plan.waiting {
                simulation.settle(waiting.job, Fate::Stranded(waiting.reason));
            }
        }
    }
    Replay { jobs: simulation.records, usage: simulation.snapshot.usage }
}

struct Simulation {
    snapshot: Snapshot,
    /// In order of submission.
    arrivals: VecDeque<Job>,
    truths: BTreeMap<JobId, Truth>,
    /// When each attempt will end, and the same in order of time.
    endings: BTreeMap<AttemptId, attempts::Finish>,
    agenda: BTreeSet<(Instant, AttemptId)>,
    /// Victims that have gone since the last cycle.
    vacated: Vec<AttemptId>,
    dependents: Dependents,
    records: BTreeMap<JobId, Record>,
    settled: usize,
    /// The length of queue at which it is next searched for jobs that can never start.
    search_at: usize,
}

/// What the planner must not know about a job that is still to be settled.
struct Truth {
    run_time: Seconds,
    fails: bool,
    /// How often each task has been started.
    attempts: BTreeMap<u32, u32>,
}

impl Simulation {
    fn new(site: Snapshot, workload: BTreeMap<JobId, Submission>) -> Self {
        let (mut arrivals, mut truths) = (Vec::new(), BTreeMap::new());
        for (id, Submission { job, run_time, fails }) in workload {
            arrivals.push(Job { id, ..job });
            truths.insert(id, Truth { run_time, fails, attempts: BTreeMap::new() });
        }
        arrivals.sort_by_key(|job| job.submitted);
        Self {
            snapshot: Snapshot { jobs: BTreeMap::new(), attempts: BTreeMap::new(), ..site },
            dependents: Dependents::among(&arrivals),
            arrivals: arrivals.into(),
            truths,
            endings: BTreeMap::new(),
            agenda: BTreeSet::new(),
            vacated: Vec::new(),
            records: BTreeMap::new(),
            settled: 0,
            search_at: 0,
        }
    }

    fn advance_to(&mut self, now: Instant) {
        self.snapshot.now = now;
        for victim in self.vacated.drain(..) {
            self.snapshot.attempts.remove(&victim);
        }
        while let Some(&(_, attempt)) = self.agenda.first().filter(|(end, _)| *end <= now) {
            self.agenda.pop_first();
            self.end(attempt);
        }
        while let Some(job) = self.arrivals.pop_front_if(|job| job.submitted <= now) {
            let record = Record { user: job.user.clone(), submitted: job.submitted, runs: Vec::new(), fate: Fate::Ran };
            self.records.insert(job.id, record);
            self.snapshot.jobs.insert(job.id, Arc::new(job));
        }
    }

    fn apply(&mut self, plan: &Plan) {
        for &id in &plan.accepted {
            self.update(id, |job| job.accepted = true);
        }
        for (&id, outcomes) in &plan.outcomes {
            self.update(id, |job| job.outcomes = outcomes.clone());
        }
        for &(id, eligibility) in &plan.eligibility {
            self.update(id, |job| job.eligibility = eligibility);
        }
        for (&id, reason) in &plan.rejected {
            self.update(id, |job| {
                job.tasks.failed = std::mem::take(&mut job.tasks.pending);
                job.accepted = true;
            });
            self.settle(id, Fate::Rejected(reason.clone()));
        }
        plan.starts.iter().for_each(|start| self.start(start));
        plan.preemptions.iter().for_each(|preemption| self.preempt(preemption));
    }

    fn next_event(&self, plan: &Plan) -> Option<Instant> {
        let now = self.snapshot.now;
        // A start or a refusal may be just what a dependent job waits for.
        let news = self.dependents.any() && !(plan.starts.is_empty() && plan.rejected.is_empty());
        if news || !self.vacated.is_empty() {
            return Some(now);
        }
        let events = [self.agenda.first().map(|(end, _)| *end), self.arrivals.front().map(|job| job.submitted)];
        let event = events.into_iter().flatten().min();
        // Priorities go on changing for ever, but on an idle site only a date can let a job start.
        let review = plan.review_at.filter(|at| *at > now && (event.is_some() || hopeless::date_ahead(&self.snapshot)));
        event.into_iter().chain(review).min()
    }

    fn update(&mut self, id: JobId, change: impl FnOnce(&mut Job)) {
        if let Some(job) = self.snapshot.jobs.get_mut(&id) {
            change(Arc::make_mut(job));
        }
    }

    /// Records a job's fate, and forgets the jobs that nothing needs any more.
    fn settle(&mut self, id: JobId, fate: Fate) {
        let (Some(_), Some(record)) = (self.truths.remove(&id), self.records.get_mut(&id)) else { return };
        record.fate = fate;
        self.settled += 1;
        for job in self.dependents.release(id).into_iter().chain([id]) {
            if !self.truths.contains_key(&job) && !self.dependents.need(job) {
                self.snapshot.jobs.remove(&job);
            }
        }
    }
}
