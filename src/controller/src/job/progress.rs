//! Where each task of a job stands, as sets of indexes. A job that is no array is the one task 0.

use std::collections::BTreeMap;

use hpcq_api::status::{AttemptGroup, HpcJobStatus, JobState};
use hpcq_types::array::{format_indexes, parse_indexes};
use hpcq_types::{IndexSet, Instant, Tasks};
use itertools::Itertools;

/// The most ranges of indexes that all exit codes together may list, so that they add little to a status.
const MOST_EXIT_CODE_RANGES: usize = 5000;

/// How many attempts a task has had, and how many of those ran and were requeued.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct History {
    pub attempts: u32,
    pub restarts: u32,
}

impl History {
    pub fn restarted(self) -> Self {
        Self { restarts: self.restarts.saturating_add(1), ..self }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Progress {
    states: BTreeMap<JobState, IndexSet>,
    /// Tasks that have had no attempt are left out.
    histories: BTreeMap<History, IndexSet>,
    /// An array's finished tasks by their exit code, unless that is 0.
    exit_codes: BTreeMap<i32, IndexSet>,
}

impl Progress {
    pub fn pending(tasks: IndexSet) -> Self {
        Self { states: BTreeMap::from([(JobState::Pending, tasks)]), ..Self::default() }
    }

    /// The inverse of [`Self::write`].
    pub fn read(status: &HpcJobStatus) -> Option<Self> {
        let Some(array) = &status.array else {
            let mut progress = Self::default();
            progress.set_state(0, status.state?);
            let (attempts, restarts) = (status.attempt.unwrap_or(0), status.restart_count.unwrap_or(0));
            progress.set_history(0, History { attempts, restarts });
            return Some(progress);
        };
        let state = |(name, tasks): (&String, &String)| {
            Some((serde_json::from_value(name.as_str().into()).ok()?, parse_indexes(tasks).ok()?))
        };
        let history = |group: &AttemptGroup| {
            let history = History { attempts: group.attempt, restarts: group.restart_count };
            Some((history, parse_indexes(&group.tasks).ok()?))
        };
        let exit_code = |(code, tasks): (&String, &String)| Some((code.parse().ok()?, parse_indexes(tasks).ok()?));
        Some(Self {
            exit_codes: array.exit_codes.iter().filter_map(exit_code).collect(),
            states: array.states.iter().map(state).collect::<Option<_>>()?,
            histories: array.attempts.iter().map(history).collect::<Option<_>>()?,
        })
    }

    pub fn write(&self, status: &mut HpcJobStatus) {
        status.state = Some(self.overall());
        let Some(array) = &mut status.array else {
            let History { attempts, restarts } = self.history(0);
            status.attempt = (attempts > 0).then_some(attempts);
            status.restart_count = (restarts > 0).then_some(restarts);
            return;
        };
        array.summary = self.summary();
        array.states = self.states.iter().map(|(state, tasks)| (state.to_string(), format_indexes(tasks))).collect();
        let group = |(history, tasks): (&History, &IndexSet)| AttemptGroup {
            tasks: format_indexes(tasks),
            attempt: history.attempts,
            restart_count: history.restarts,
        };
        array.exit_codes =
            self.exit_codes.iter().map(|(code, tasks)| (code.to_string(), format_indexes(tasks))).collect();
        array.attempts = self.histories.iter().map(group).collect();
    }

    pub fn summary(&self) -> String {
        self.states.iter().map(|(state, tasks)| format!("{} {state}", tasks.len())).join(", ")
    }

    /// The state of the job as a whole.
    pub fn overall(&self) -> JobState {
        use JobState::{Cancelled, Completing, Failed, Pending, Running, Starting, Suspended};
        let has = |state: &JobState| self.states.contains_key(state);
        match self.states.first_key_value() {
            Some((only, _)) if self.states.len() == 1 => *only,
            _ => [Running, Starting, Suspended, Completing, Pending, Cancelled].into_iter().find(has).unwrap_or(Failed),
        }
    }

    pub fn state(&self, index: u32) -> Option<JobState> {
        find(&self.states, index)
    }

    pub fn set_state(&mut self, index: u32, state: JobState) {
        remove(&mut self.states, index);
        self.states.entry(state).or_default().insert(index);
    }

    /// `tasks` must not be empty.
    pub fn set_states(&mut self, tasks: &IndexSet, state: JobState) {
        remove_all(&mut self.states, tasks);
        *self.states.entry(state).or_default() |= tasks;
    }

    /// Of the tasks listed under each number of attempts, those that have had exactly so many.
    pub fn with_attempts(&self, listed: &BTreeMap<u32, IndexSet>) -> IndexSet {
        let found = self.histories.iter().filter_map(|(history, group)| Some(group & listed.get(&history.attempts)?));
        found.fold(IndexSet::new(), |all, tasks| all | tasks)
    }

    /// Sends finished tasks, which have all had an attempt, back to the queue, and counts a restart for each.
    pub fn requeue(&mut self, tasks: &IndexSet) {
        self.set_states(tasks, JobState::Pending);
        remove_all(&mut self.exit_codes, tasks);
        for (history, group) in std::mem::take(&mut self.histories) {
            *self.histories.entry(history).or_default() |= &group - tasks;
            *self.histories.entry(history.restarted()).or_default() |= &group & tasks;
        }
        self.histories.retain(|_, group| !group.is_empty());
    }

    pub fn exit_codes(&self) -> &BTreeMap<i32, IndexSet> {
        &self.exit_codes
    }

    pub fn set_exit_code(&mut self, index: u32, code: i32) {
        if self.exit_codes.values().map(IndexSet::items).sum::<usize>() < MOST_EXIT_CODE_RANGES {
            self.exit_codes.entry(code).or_default().insert(index);
        }
    }

    /// No task has had an attempt.
    pub fn is_untried(&self) -> bool {
        self.histories.is_empty()
    }

    pub fn history(&self, index: u32) -> History {
        find(&self.histories, index).unwrap_or_default()
    }

    /// These tasks, in groups that have had the same attempts.
    pub fn by_history(&self, tasks: &IndexSet) -> Vec<(History, IndexSet)> {
        let untried = self.histories.values().fold(tasks.clone(), |left, group| left - group);
        let tried = self.histories.iter().map(|(history, group)| (*history, group & tasks));
        tried.chain([(History::default(), untried)]).filter(|(_, group)| !group.is_empty()).collect()
    }

    pub fn set_history(&mut self, index: u32, history: History) {
        remove(&mut self.histories, index);
        if history != History::default() {
            self.histories.entry(history).or_default().insert(index);
        }
    }

    pub fn pending_tasks(&self) -> IndexSet {
        self.tasks_where(|state| state == JobState::Pending)
    }

    pub fn tasks_where(&self, wanted: impl Fn(JobState) -> bool) -> IndexSet {
        self.states.iter().filter(|(state, _)| wanted(**state)).fold(IndexSet::new(), |all, (_, tasks)| all | tasks)
    }

    pub fn tasks(&self, last_start: Option<Instant>) -> Tasks {
        Tasks {
            all: self.tasks_where(|_| true),
            pending: self.pending_tasks(),
            succeeded: self.tasks_where(|state| state == JobState::Completed),
            failed: self.tasks_where(|state| state.is_finished() && state != JobState::Completed),
            last_start,
        }
    }
}

fn find<Key: Copy>(groups: &BTreeMap<Key, IndexSet>, index: u32) -> Option<Key> {
    groups.iter().find(|(_, tasks)| tasks.contains(index)).map(|(key, _)| *key)
}

fn remove<Key: Ord>(groups: &mut BTreeMap<Key, IndexSet>, index: u32) {
    groups.retain(|_, tasks| !(tasks.remove(index) && tasks.is_empty()));
}

fn remove_all<Key: Ord>(groups: &mut BTreeMap<Key, IndexSet>, tasks: &IndexSet) {
    groups.values_mut().for_each(|group| *group = &*group - tasks);
    groups.retain(|_, group| !group.is_empty());
}

#[cfg(test)]
mod tests {
    use hpcq_api::status::ArrayStatus;

    use super::*;

    fn stored(progress: &Progress) -> HpcJobStatus {
        let mut status = HpcJobStatus { array: Some(ArrayStatus::default()), ..HpcJobStatus::default() };
        progress.write(&mut status);
        status
    }

    #[test]
    fn an_array_is_completed_only_if_every_task_is() {
        let mut progress = Progress::pending(IndexSet::from([1, 2]));
        progress.set_state(1, JobState::Completed);
        assert_eq!(progress.overall(), JobState::Pending);
        progress.set_state(2, JobState::Timeout);
        assert_eq!(progress.overall(), JobState::Failed);
        progress.set_state(2, JobState::Completed);
        assert_eq!(progress.overall(), JobState::Completed);
    }

    #[test]
    fn a_large_array_that_runs_in_order_has_a_small_status() {
        let mut progress = Progress::pending(IndexSet::from_iter([0..=99_999]));
        for index in 0..60_000 {
            progress.set_state(index, if index < 59_000 { JobState::Completed } else { JobState::Running });
            progress.set_history(index, History { attempts: 1, restarts: 0 });
        }

        assert!(serde_json::to_string(&stored(&progress)).unwrap().len() < 300);
        assert_eq!(Progress::read(&stored(&progress)), Some(progress));
    }

    #[test]
    fn the_most_scattered_array_still_fits_one_object() {
        let tasks = hpcq_types::array::parse("0-99999").unwrap().indexes;
        let mut progress = Progress::pending(tasks.clone());
        let mut random = 1u64;
        for index in tasks.iter() {
            random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
            let states = [JobState::Completed, JobState::Failed, JobState::Timeout, JobState::OutOfMemory];
            progress.set_state(index, states[(random >> 62) as usize]);
            progress.set_history(index, History { attempts: 1 + (random >> 40 & 3) as u32, restarts: 0 });
        }

        assert!(serde_json::to_string(&stored(&progress)).unwrap().len() < 1_200_000);
        assert_eq!(Progress::read(&stored(&progress)), Some(progress));
    }
}
