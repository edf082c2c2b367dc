//! Finding the arrival that would close a cycle of dependencies.

use foldhash::{HashMap, HashSet};
use hpcq_types::dependency::Term;
use hpcq_types::{Job, JobId};

use super::Dependencies;

/// Which accepted jobs wait for which.
#[derive(Default)]
pub struct Graph {
    awaits: HashMap<JobId, Vec<JobId>>,
    awaited: HashSet<JobId>,
}

impl Graph {
    pub fn add(&mut self, dependencies: &Dependencies, job: &Job) {
        if job.dependency.is_some() {
            let targets = dependencies.open_targets(job);
            self.awaited.extend(&targets);
            self.awaits.insert(job.id, targets);
        }
    }

    /// The target through which an arrival would wait for itself.
    pub fn cycle(&self, dependencies: &Dependencies, arrival: &Job) -> Option<JobId> {
        let targets = dependencies.open_targets(arrival);
        // Nothing waits for most arrivals, so a long chain of them costs no search.
        if !self.awaited.contains(&arrival.id) {
            return targets.contains(&arrival.id).then_some(arrival.id);
        }
        let mut seen = HashSet::default();
        targets.into_iter().find(|target| {
            let mut next = vec![*target];
            while let Some(job) = next.pop() {
                if job == arrival.id {
                    return true;
                }
                if seen.insert(job) {
                    next.extend(self.awaits.get(&job).into_iter().flatten());
                }
            }
            false
        })
    }
}

impl Dependencies<'_> {
    /// The jobs whose fate this one has yet to learn.
    fn open_targets(&self, job: &Job) -> Vec<JobId> {
        let targets = self.terms(job).filter_map(|(term, outcome)| match term {
            Term::Singleton => self.earlier_of_same_name(job),
            Term::On { .. } => outcome.target.filter(|_| outcome.met.len() + outcome.never.len() < job.tasks.all.len()),
        });
        targets.collect()
    }
}
