//! The holds and time limits of single tasks of an array.

use hpcq_types::array::{format_indexes, parse_indexes};
use hpcq_types::{IndexSet, Seconds};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::admin::Admin;
use crate::validation::{at_most, text, time};
use crate::{IntOrString, Invalid};

pub(super) const MOST_TASK_TIMES: usize = 16;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TaskTime {
    /// The indexes that it is for, such as `3` or `3-7,9`.
    #[schemars(transform = &text::MANY_TASKS)]
    pub tasks: String,
    /// Their time limit, written as `spec.time` is.
    #[schemars(transform = &time::LIMIT)]
    pub time: IntOrString,
}

/// Where some tasks differ from the rest of their job.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TaskChanges {
    pub held: IndexSet,
    pub held_by_administrator: IndexSet,
    /// No task is in two.
    pub times: Vec<(Seconds, IndexSet)>,
}

impl TaskChanges {
    pub(super) fn read(entries: &[TaskTime], held: &Option<String>, admin: Option<&Admin>) -> Result<Self, Invalid> {
        let list = |field, text: &Option<String>| {
            text::MANY_TASKS.read(field, text, parse_indexes).map(Option::unwrap_or_default)
        };
        at_most(MOST_TASK_TIMES, "taskTimes", entries.len())?;
        let mut times = Vec::<(Seconds, IndexSet)>::new();
        for entry in entries {
            let tasks = list("taskTimes.tasks", &Some(entry.tasks.clone()))?;
            times.iter_mut().for_each(|(_, earlier)| *earlier = &*earlier - &tasks);
            times.extend(time::request("taskTimes.time", &Some(entry.time.clone()))?.map(|limit| (limit, tasks)));
        }
        let by_administrator = admin.and_then(|admin| admin.held_tasks.clone());
        Ok(Self {
            held: list("heldTasks", held)?,
            held_by_administrator: list("admin.heldTasks", &by_administrator)?,
            times,
        })
    }

    /// The task's own limit, if it has one.
    pub fn time_of(&self, index: u32) -> Option<Seconds> {
        self.times.iter().find(|(_, tasks)| tasks.contains(index)).map(|(limit, _)| *limit)
    }

    /// These tasks, in groups that have the same limit of their own or none.
    pub fn by_time(&self, tasks: &IndexSet) -> Vec<(Option<Seconds>, IndexSet)> {
        let plain = self.times.iter().fold(tasks.clone(), |left, (_, group)| left - group);
        let own = self.times.iter().map(|(limit, group)| (Some(*limit), group & tasks));
        own.chain([(None, plain)]).filter(|(_, group)| !group.is_empty()).collect()
    }
}

impl TaskTime {
    /// What `spec.taskTimes` becomes once `tasks` have this limit. Tasks outside `kept` are dropped, to make room.
    pub fn laid_over(earlier: &[Self], tasks: &IndexSet, time: &IntOrString, kept: &IndexSet) -> Vec<Self> {
        let (mut entries, mut named) = (Vec::new(), tasks.clone());
        let mut taken = tasks.clone();
        for entry in earlier.iter().rev() {
            let left = (parse_indexes(&entry.tasks).unwrap_or_default() & kept) - &taken;
            taken |= &left;
            if entry.time == *time {
                named |= left;
            } else if !left.is_empty() {
                entries.insert(0, Self { tasks: format_indexes(&left), time: entry.time.clone() });
            }
        }
        entries.push(Self { tasks: format_indexes(&named), time: time.clone() });
        entries
    }
}
