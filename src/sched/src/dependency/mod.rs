//! Which of a job's tasks its dependency lets run.

mod cycles;
mod outcome;

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::BTreeMap;

pub use cycles::Graph;
use foldhash::HashMap;
use hpcq_types::dependency::{Condition, Target, Term};
use hpcq_types::{IndexSet, Job, JobId, Outcome};

use crate::model::Snapshot;
use crate::number::to_u32;
use crate::reason::{Awaited, Reason, Unmet};

pub struct Dependencies<'a> {
    snapshot: &'a Snapshot,
    /// The new outcomes of each job for which this cycle learned something.
    pub changed: BTreeMap<JobId, Vec<Outcome>>,
    /// By user and object name; the latest, where a name was used again.
    by_name: OnceCell<HashMap<(&'a str, &'a str), &'a Job>>,
    /// By user and job name.
    first_unfinished: OnceCell<HashMap<(&'a str, &'a str), JobId>>,
}

/// A job's pending tasks that may run, and why the others may not.
pub struct Readiness<'a> {
    pub ready: Cow<'a, IndexSet>,
    pub others: Option<Reason>,
}

impl<'a> Dependencies<'a> {
    /// Brings the outcomes of these jobs up to date.
    pub fn settle(snapshot: &'a Snapshot, pending: &[&'a Job]) -> Self {
        let mut this =
            Self { snapshot, changed: BTreeMap::new(), by_name: OnceCell::new(), first_unfinished: OnceCell::new() };
        for job in pending {
            let Some(dependency) = &job.dependency else { continue };
            let mut outcomes = job.outcomes.clone();
            outcomes.resize_with(dependency.terms.len(), Outcome::default);
            for (term, outcome) in dependency.terms.iter().zip(&mut outcomes) {
                if let Term::On { condition, target } = term {
                    this.learn(job, *condition, target, outcome);
                }
            }
            if outcomes != job.outcomes {
                this.changed.insert(job.id, outcomes);
            }
        }
        this
    }

    pub fn outcomes<'s>(&'s self, job: &'s Job) -> &'s [Outcome] {
        self.changed.get(&job.id).unwrap_or(&job.outcomes)
    }

    fn terms<'s>(&'s self, job: &'s Job) -> impl Iterator<Item = (&'s Term, &'s Outcome)> {
        job.dependency.iter().flat_map(|dependency| dependency.terms.iter().zip(self.outcomes(job)))
    }

    /// A term that needs the result of a job that does not exist.
    pub fn unknown_target(&self, job: &Job) -> Option<Reason> {
        let (term, _) = self.terms(job).find(|(_, outcome)| outcome.target.is_none() && !outcome.never.is_empty())?;
        Some(Reason::DependencyUnknown { term: term.to_string().into() })
    }

    fn named(&self, user: &str, name: &str) -> Option<&'a Job> {
        let index = || self.snapshot.jobs.values().map(|job| ((&*job.user, &*job.name), &**job)).collect();
        self.by_name.get_or_init(index).get(&(user, name)).copied()
    }

    /// The user's earlier unfinished job of the same name, which keeps a `singleton` waiting.
    fn earlier_of_same_name(&self, job: &Job) -> Option<JobId> {
        let first = self.first_unfinished.get_or_init(|| {
            let unfinished = self.snapshot.jobs.values().rev().filter(|job| job.tasks.unfinished() > 0);
            unfinished.map(|job| ((&*job.user, &*job.job_name), job.id)).collect()
        });
        first.get(&(&*job.user, &*job.job_name)).copied().filter(|first| *first < job.id)
    }

    pub fn readiness(&self, job: &'a Job) -> Readiness<'a> {
        let pending = &job.tasks.pending;
        let Some(dependency) = job.dependency.as_ref().filter(|dependency| !dependency.terms.is_empty()) else {
            return Readiness { ready: Cow::Borrowed(pending), others: None };
        };
        let states: Vec<_> = self.terms(job).map(|(term, outcome)| self.state(job, term, outcome)).collect();
        let in_all = |part: fn(&State) -> &IndexSet| states.iter().fold(pending.clone(), |set, it| &set & part(it));
        let in_any = |part: fn(&State) -> &IndexSet| states.iter().fold(IndexSet::new(), |set, it| &set | part(it));
        let (ready, never) = match dependency.any {
            true => (&in_any(|state| &state.met) & pending, in_all(|state| &state.never)),
            false => (in_all(|state| &state.met), in_any(|state| &state.never)),
        };

        let blocked = pending - &ready;
        let stuck = (&blocked & &never).first();
        let unmet = |task: u32, is_cause: &dyn Fn(&State) -> bool| {
            let mut causes = states.iter().filter(|state| is_cause(state));
            let awaited = self.for_task(causes.next()?.awaited.clone(), task);
            let alternatives = if dependency.any { to_u32(causes.count()) } else { 0 };
            Some(Unmet { stuck: stuck.filter(|_| matches!(awaited, Awaited::Counterpart(_))), awaited, alternatives })
        };
        let others = if let Some(task) = (&blocked - &never).first() {
            unmet(task, &|state| !state.met.contains(task) && !state.never.contains(task)).map(Reason::Dependency)
        } else {
            let unmet = stuck.and_then(|task| unmet(task, &|state| state.never.contains(task)));
            unmet.map(Reason::DependencyNeverSatisfied)
        };
        Readiness { ready: Cow::Owned(ready), others }
    }

    /// What one task waits for. Under `aftercorr`, a task whose index the target lacks waits for the whole target.
    fn for_task(&self, awaited: Awaited, task: u32) -> Awaited {
        let lacks = |target: &Job| target.array.is_none() || !target.tasks.all.contains(task);
        match awaited {
            Awaited::Counterpart(id) if self.snapshot.jobs.get(&id).is_some_and(|it| lacks(it)) => Awaited::Success(id),
            _ => awaited,
        }
    }

    fn state(&self, job: &Job, term: &Term, outcome: &Outcome) -> State {
        let unmet = |awaited| State { met: IndexSet::new(), never: IndexSet::new(), awaited };
        let Term::On { condition, target } = term else {
            // It is not recorded, since a namesake may be requeued.
            return match self.earlier_of_same_name(job) {
                Some(earlier) => unmet(Awaited::SameName(earlier)),
                None => State { met: job.tasks.all.clone(), ..unmet(Awaited::SameName(job.id)) },
            };
        };
        let id = match (target, outcome.target) {
            (Target::Id { job, .. }, _) => JobId(*job),
            (Target::Name(_), Some(id)) => id,
            (Target::Name(name), None) => return unmet(Awaited::Submission(name.as_str().into())),
        };
        if let Some(until) = outcome.not_before.filter(|until| *until > self.snapshot.now) {
            return unmet(Awaited::Delay(id, until));
        }
        let awaited = match condition {
            Condition::Started { .. } => Awaited::Start(id),
            Condition::Ended => Awaited::End(id),
            Condition::CounterpartSucceeded if job.array.is_some() => Awaited::Counterpart(id),
            Condition::Succeeded | Condition::CounterpartSucceeded => Awaited::Success(id),
            Condition::Failed => Awaited::Failure(id),
        };
        State { met: outcome.met.clone(), never: outcome.never.clone(), awaited }
    }
}

/// One term as it stands now.
struct State {
    met: IndexSet,
    never: IndexSet,
    awaited: Awaited,
}
