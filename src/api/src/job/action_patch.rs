//! How a command adds to `spec.actions`. Its entries have names of their own, so many commands can write at once.

use std::collections::BTreeMap;

use hpcq_types::array::{format_indexes, parse_indexes};
use hpcq_types::{HostList, IndexSet};
use jiff::Timestamp;

use super::{Action, ActionType, Admin, HpcJob, SuspendedTasks};
use crate::status::{HpcJobStatus, JobState};
use crate::validation::text::LONGEST_TASKS;

/// How long a signal's action stays in the spec, since nothing tells that it has arrived.
const SIGNAL_KEPT_MICROSECONDS: i64 = 600_000_000;

impl HpcJob {
    /// The tasks that an action of this kind would still affect.
    pub fn open_to(&self, kind: ActionType) -> IndexSet {
        let status = self.status.clone().unwrap_or_default();
        let is_final = |state| matches!(state, JobState::Cancelled | JobState::Rejected);
        match kind {
            ActionType::Cancel => status.tasks_where(|state| !state.is_finished()),
            ActionType::Signal | ActionType::Shrink => status.tasks_where(JobState::is_active),
            ActionType::Requeue if self.spec.cancel == Some(true) => IndexSet::new(),
            ActionType::Requeue => status.tasks_where(|state| state != JobState::Pending && !is_final(state)),
        }
    }

    /// A merge patch of `spec.actions` that asks `action` of these tasks' newest attempts, and removes the entries that
    /// have done their work. `salt` tells it from another command's at the same moment.
    pub fn ask(
        &self,
        action: &Action,
        tasks: &IndexSet,
        now: Timestamp,
        salt: u32,
    ) -> BTreeMap<String, Option<Action>> {
        let attempts = self.status.as_ref().map(HpcJobStatus::attempts).unwrap_or_default();
        let groups: Vec<_> = match action.kind {
            ActionType::Cancel => vec![(None, tasks.clone())],
            _ => attempts.iter().map(|(attempt, group)| (Some(*attempt), group & tasks)).collect(),
        };
        let pieces = groups.iter().flat_map(|(attempt, tasks)| pieces(tasks).into_iter().map(|text| (*attempt, text)));
        let added = pieces.enumerate().map(|(place, (attempt, text))| {
            let tasks = self.spec.array.as_ref().map(|_| text);
            (format!("{}-{salt:x}-{place}", now.as_microsecond()), Some(Action { tasks, attempt, ..action.clone() }))
        });
        self.finished_actions(&attempts, now).map(|name| (name, None)).chain(added).collect()
    }

    /// What `spec.admin.suspend` becomes if these tasks are suspended, or resumed. Attempts that are over are dropped.
    pub fn suspensions(&self, tasks: &IndexSet, suspend: bool) -> Vec<SuspendedTasks> {
        let status = self.status.clone().unwrap_or_default();
        let (active, before) =
            (status.tasks_where(JobState::is_active), self.spec.admin.as_ref().map(Admin::suspended));
        let mut entries = Vec::new();
        for (attempt, group) in status.attempts() {
            let before = before.as_ref().and_then(|before| before.get(&attempt)).cloned().unwrap_or_default();
            let after = (if suspend { before | tasks } else { before - tasks }) & &group & &active;
            let entry = |text| SuspendedTasks { attempt, tasks: self.spec.array.as_ref().map(|_| text) };
            entries.extend(pieces(&after).into_iter().map(entry));
        }
        entries
    }

    /// An array's status shows only its newest task's nodes, so its actions go when they are old.
    fn has_given_up(&self, action: &Action) -> bool {
        let read = |list: &Option<String>| HostList::parse(list.as_deref()?).ok();
        let own = self.status.as_ref().filter(|status| status.array.is_none()).and_then(|it| read(&it.node_list));
        own.zip(read(&action.nodes)).is_some_and(|(own, listed)| !own.names().any(|node| listed.contains(&node)))
    }

    /// The names of the actions that can no longer affect any task.
    fn finished_actions(&self, attempts: &BTreeMap<u32, IndexSet>, now: Timestamp) -> impl Iterator<Item = String> {
        let [to_cancel, to_requeue, to_signal] =
            [ActionType::Cancel, ActionType::Requeue, ActionType::Signal].map(|kind| self.open_to(kind));
        let waiting = &to_cancel - &to_signal;
        let is_live = move |name: &str, action: &Action| {
            let tasks = action.indexes().unwrap_or_default();
            let written = name.split_once('-').and_then(|(stamp, _)| stamp.parse::<i64>().ok());
            let is_old = written.is_some_and(|at| now.as_microsecond().saturating_sub(at) > SIGNAL_KEPT_MICROSECONDS);
            let (open, attempt) = match (action.kind, action.attempt) {
                (ActionType::Requeue, Some(attempt)) => (&to_requeue, attempt),
                (ActionType::Signal, Some(attempt)) if !is_old => (&to_signal, attempt),
                (ActionType::Shrink, Some(attempt)) if !self.has_given_up(action) && !is_old => (&to_signal, attempt),
                (ActionType::Cancel, _) => return !tasks.is_disjoint(&to_cancel),
                _ => return false,
            };
            let reached = attempts.range(attempt..).fold(IndexSet::new(), |all, (_, group)| all | group);
            let is_current = attempts.get(&attempt).is_some_and(|group| !(&tasks & group).is_disjoint(open));
            is_current || !(&tasks - &reached).is_disjoint(&(open | &waiting))
        };
        let entries = self.spec.actions.iter().flatten();
        entries.filter(move |(name, action)| !is_live(name, action)).map(|(name, _)| name.clone())
    }
}

/// The indexes as texts that each fit one action.
fn pieces(tasks: &IndexSet) -> Vec<String> {
    let mut pieces: Vec<String> = Vec::new();
    for item in format_indexes(tasks).split_terminator(',') {
        match pieces.last_mut() {
            Some(last) if last.len() + item.len() < LONGEST_TASKS => *last += &format!(",{item}"),
            _ => pieces.push(item.into()),
        }
    }
    pieces
}

/// A job that is not an array counts as one task, with index 0.
impl HpcJobStatus {
    pub fn tasks_where(&self, wanted: impl Fn(JobState) -> bool) -> IndexSet {
        let Some(array) = &self.array else {
            return self.state.filter(|state| wanted(*state)).map(|_| 0).into_iter().collect();
        };
        let is_wanted = |name: &str| serde_json::from_value(name.into()).is_ok_and(&wanted);
        let groups = array.states.iter().filter(|(name, _)| is_wanted(name));
        groups.fold(IndexSet::new(), |all, (_, tasks)| all | parse_indexes(tasks).unwrap_or_default())
    }

    /// Tasks by their newest attempt.
    fn attempts(&self) -> BTreeMap<u32, IndexSet> {
        let mut attempts: BTreeMap<_, _> =
            self.attempt.map(|attempt| (attempt, IndexSet::from([0]))).into_iter().collect();
        for group in self.array.iter().flat_map(|array| &array.attempts) {
            *attempts.entry(group.attempt).or_default() |= parse_indexes(&group.tasks).unwrap_or_default();
        }
        attempts
    }
}
