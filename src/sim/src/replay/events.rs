//! The loop of a replay: advance to the next event, plan, and apply the plan.

use std::collections::BTreeMap;
use std::sync::Arc;

use hpcq_sched::{Plan, Snapshot};
use hpcq_types::{Instant, Job, JobId, Seconds};

use super::never_starts;
use super::record::{Fate, Record, Replay};
use super::state::{Simulation, Submission};

/// Repeating reservations never end. A job that three weeks of them on an idle site have not let start, never starts.
const REPEATS_MATTER: Seconds = Seconds(21 * 86_400);

/// One planning cycle, before its plan is applied.
pub struct Cycle<'a> {
    pub snapshot: &'a Snapshot,
    pub plan: &'a Plan,
    /// How many jobs have finished, been rejected, or been found never to start.
    pub settled: usize,
}

/// Runs `workload` on `site`, which starts idle, until nothing more can happen. Each job takes its key as its id.
pub fn simulate(site: Snapshot, workload: BTreeMap<JobId, Submission>, observe: impl FnMut(Cycle)) -> Replay {
    simulate_with(hpcq_sched::plan, site, workload, observe)
}

/// As [`simulate`], with `planner` in place of [`hpcq_sched::plan`].
pub fn simulate_with(
    planner: impl Fn(&Snapshot) -> Plan,
    site: Snapshot,
    workload: BTreeMap<JobId, Submission>,
    mut observe: impl FnMut(Cycle),
) -> Replay {
    let mut simulation = Simulation::new(site, workload);
    let mut next = simulation.arrivals.first().map(|(at, _)| *at);
    while let Some(now) = next {
        simulation.advance_to(now);
        hpcq_sched::choose_reserved_nodes(&mut simulation.snapshot);
        let plan = planner(&simulation.snapshot);
        observe(Cycle { snapshot: &simulation.snapshot, plan: &plan, settled: simulation.settled });
        simulation.apply(&plan);
        simulation.snapshot.remember_bookings(&plan);
        never_starts::withdraw(&mut simulation, &plan);
        next = simulation.next_event(&plan);
        if next.is_none() {
            for waiting in plan.waiting {
                simulation.settle(waiting.job, Fate::NeverStarted(waiting.reason));
            }
        }
    }
    Replay { jobs: simulation.records, usage: simulation.snapshot.usage }
}

impl Simulation {
    fn advance_to(&mut self, now: Instant) {
        self.snapshot.now = now;
        self.hooks.advance(&mut self.snapshot);
        while let Some(first) = self.endings.first_entry().filter(|first| first.key().0 <= now) {
            let ((at, attempt), ending) = first.remove_entry();
            self.end(attempt, at, ending);
        }
        for (_, id) in self.arrivals.extract_if(..=(now, JobId(u64::MAX)), |_| true) {
            let job = Job { id, ..self.unsettled[&id].job.clone() };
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
        plan.resumed(self.snapshot.now).for_each(|id| self.resume(id));
    }

    fn next_event(&mut self, plan: &Plan) -> Option<Instant> {
        let now = self.snapshot.now;
        // A start or a refusal may be just what a dependent job waits for.
        let news = self.dependents.any() && !(plan.starts.is_empty() && plan.rejected.is_empty());
        if news || plan.preemptions.iter().any(|it| it.suspend) {
            return Some(now);
        }
        let end = self.endings.keys().next().map(|(at, _)| *at);
        let (hook, arrival) = (self.hooks.next_event(now), self.arrivals.first().map(|(at, _)| *at));
        let event = [end, hook, arrival].into_iter().flatten().min();
        // Priorities go on changing for ever, but on an idle site only a date can let a job start.
        let is_live = event.is_some() || never_starts::date_ahead(&self.snapshot, plan);
        if is_live {
            self.live_at = now;
        }
        let repeats = self.snapshot.reservations.values().any(|reservation| reservation.repeat.is_some());
        let review =
            plan.review_at.filter(|at| *at > now && (is_live || repeats && *at <= self.live_at + REPEATS_MATTER));
        event.into_iter().chain(review).min()
    }
}
