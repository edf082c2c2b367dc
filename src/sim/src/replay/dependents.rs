//! Which finished jobs must stay in the snapshot because a dependency names them.

use std::collections::{BTreeMap, HashMap};

use hpcq_types::dependency::{Target, Term};
use hpcq_types::{Job, JobId};
use itertools::Itertools;

#[derive(Default)]
pub(super) struct Dependents {
    /// For each unsettled job with a dependency, arrived or not, the jobs that it may mean.
    targets: BTreeMap<JobId, Vec<JobId>>,
    /// How often each job occurs in `targets`.
    counts: HashMap<JobId, usize>,
}

impl Dependents {
    pub(super) fn among(jobs: &BTreeMap<JobId, &Job>) -> Self {
        let by_arrival = jobs.iter().sorted_by_key(|(_, job)| job.submitted);
        let names: BTreeMap<_, _> = by_arrival.map(|(id, job)| ((&job.user, &*job.name), *id)).collect();
        let targets_of = |job: &Job| {
            let target = |term: &Term| match term {
                Term::Singleton => None,
                // An id may be that of a task, which lies above its array's own.
                Term::On { target: Target::Id { job, .. }, .. } => Some(*jobs.range(..=JobId(*job)).next_back()?.0),
                Term::On { target: Target::Name(name), .. } => names.get(&(&job.user, name.as_str())).copied(),
            };
            Some(job.dependency.as_ref()?.terms.iter().filter_map(target).collect::<Vec<_>>())
        };
        let targets: BTreeMap<_, _> = jobs.iter().filter_map(|(id, job)| Some((*id, targets_of(job)?))).collect();
        Self { counts: targets.values().flatten().copied().counts(), targets }
    }

    pub(super) fn any(&self) -> bool {
        !self.targets.is_empty()
    }

    pub(super) fn need(&self, job: JobId) -> bool {
        self.counts.get(&job).is_some_and(|count| *count > 0)
    }

    /// Returns the jobs that `dependent` needed.
    pub(super) fn release(&mut self, dependent: JobId) -> Vec<JobId> {
        let targets = self.targets.remove(&dependent).unwrap_or_default();
        for &target in &targets {
            self.counts.entry(target).and_modify(|count| *count -= 1);
        }
        targets
    }
}
