//! The jobs, tasks, components and steps that `--jobs` names.

use std::collections::BTreeMap;

use hpcq_protocol::history::{Entry, StepId};
use hpcq_types::IndexSet;
use hpcq_types::text::{excerpt, number};

use crate::options::Error;
use crate::query::JobName;
use crate::query::filter::indexes;

/// A component and a step. `None` stands for all.
type Within = (Option<u32>, Option<StepId>);

/// The tasks that are named under each id. An id alone names every index that there can be.
#[derive(Default)]
pub struct Names {
    by_id: BTreeMap<u64, BTreeMap<Within, IndexSet>>,
    /// The id of a heterogeneous job stands for its first component only.
    pub first_component_only: bool,
}

impl Names {
    /// Reads a list such as `41,42_3.batch,43+1.0`.
    pub fn parse(list: &str) -> Result<Self, Error> {
        let mut names = Self::default();
        for item in JobName::split_list(list) {
            let headline = format!("fatal: Bad job/step specified: {}", excerpt(item));
            let bad = || Error::new(&headline, "write 41, 41_3, 41.batch or 41.0");
            let small = |text: &str| number(text).and_then(|it| u32::try_from(it).ok()).ok_or_else(bad);
            let (job, step) = item.split_once('.').unwrap_or((item, ""));
            let step = match step {
                "" => None,
                "batch" => Some(StepId::Batch),
                "extern" => Some(StepId::Extern),
                "interactive" => Some(StepId::Interactive),
                digits => Some(StepId::Number(small(digits)?)),
            };
            let (job, component) = match job.split_once('+') {
                Some((job, component)) => (job, Some(small(component)?)),
                None => (job, None),
            };
            let job = JobName::parse(job).map_err(|error| Error { headline: headline.clone(), ..error })?;
            names.add(job, (component, step));
        }
        Ok(names)
    }

    pub fn add(&mut self, job: JobName, within: Within) {
        let tasks = self.by_id.entry(job.id).or_default().entry(within).or_default();
        *tasks = tasks.clone() | job.indexes.unwrap_or_else(|| IndexSet::from_iter([0..=u32::MAX]));
    }

    pub fn is_empty(&self) -> bool {
        self.by_id.is_empty()
    }

    pub fn jobs(&self) -> Vec<JobName> {
        self.by_id.keys().map(|&id| JobName { id, indexes: None }).collect()
    }

    /// Those of an entry's `tasks` that are named, by the step that they are named with. `own_id` is the task's, if
    /// there is just one. If nothing is named, all are.
    pub fn of(&self, entry: &Entry, own_id: u64, tasks: &IndexSet) -> Vec<(Option<StepId>, IndexSet)> {
        if self.is_empty() {
            return vec![(None, tasks.clone())];
        }
        let (job, is_whole) = (&entry.job, |named: &IndexSet| named.contains(u32::MAX));
        let component = entry.from_slurm.as_ref().and_then(|slurm| slurm.component);
        let mut found = Vec::new();
        for ((wanted, step), named) in self.by_id.get(&job.id).into_iter().flatten() {
            // hpcq's own heterogeneous jobs have one line for all their components.
            let wanted = wanted.or(self.first_component_only.then_some(0));
            if wanted.zip(component).is_none_or(|(wanted, own)| wanted == own)
                && (job.array.is_some() || is_whole(named))
            {
                found.push((*step, named & tasks));
            }
        }
        let mut add_by_own_id = |id: u64, task: IndexSet| {
            let named = self.by_id.get(&id).into_iter().flatten().filter(|(_, named)| is_whole(named));
            found.extend(named.map(|((_, step), _)| (*step, task.clone())));
        };
        if tasks.len() == 1 && own_id != job.id {
            add_by_own_id(own_id, tasks.clone());
        } else if tasks.len() > 1 && !entry.imported {
            // An array's tasks have the ids that follow its own.
            let all = indexes(&job.array);
            for (&id, _) in self.by_id.range(job.id..job.id.saturating_add(all.len())).filter(|it| *it.0 != job.id) {
                add_by_own_id(
                    id,
                    all.iter().nth((id - job.id) as usize).filter(|it| tasks.contains(*it)).into_iter().collect(),
                );
            }
        }
        found.retain(|(_, tasks)| !tasks.is_empty());
        found
    }
}
