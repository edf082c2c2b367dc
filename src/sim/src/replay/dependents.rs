//! Which finished jobs must stay in the snapshot because a dependency names them.

use std::collections::BTreeMap;

use hpcq_types::dependency::{Target, Term};
use hpcq_types::{Job, JobId};

#[derive(Default)]
pub(super) struct Dependents {
    /// For each unsettled job with a dependency, arrived or not, the jobs that it may mean.
    targets: BTreeMap<JobId, Vec<JobId>>,
    /// How often each job occurs in `targets`.
    counts: BTreeMap<JobId, usize>,
}

impl Dependents {
    pub(super) fn among(jobs: &[Job]) -> Self {
        let ids: BTreeMap<_, _> = jobs.iter().map(|job| (job.id, job)).collect();
        let names: BTreeMap<_, _> = jobs.iter().map(|job| ((&job.user, &*job.name), job.id)).collect();
        let mut dependents = Self::default();
        for job in jobs {
            let Some(dependency) = &job.dependency else { continue };
            let target = |term: &Term| match term {
                Term::Singleton => None,
                // An id may be that of a task, which lies above its array's own.
                Term::On { target: Target::Id { job, .. }, .. } => {
                    ids.range(..=JobId(*job)).next_back().map(|it| *it.0)
                }
                Term::On { target: Target::Name(name), .. } => names.get(&(&job.user, name.as_str())).copied(),
            };
            let targets: Vec<_> = dependency.terms.iter().filter_map(target).collect();
            for &target in &targets {
                *dependents.counts.entry(target).or_default() += 1;
            }
            dependents.targets.insert(job.id, targets);
        }
        dependents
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
