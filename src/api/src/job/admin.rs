//! What only an administrator may set on a job. The admission policy `hpcq-job-admin` sees to that.

use std::collections::BTreeMap;

use hpcq_types::{IndexSet, array};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::Invalid;
use crate::validation::number::{ATTEMPT, PRIORITY, SIGNED_RANK};
use crate::validation::{at_most, text};

const MOST_SUSPENSIONS: usize = 64;

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Admin {
    /// Keeps it from starting, whatever `spec.hold` says.
    pub hold: Option<bool>,
    /// Keeps these tasks of an array from starting, such as `3` or `3-7,9`, whatever `spec.heldTasks` says.
    #[schemars(transform = &text::MANY_TASKS)]
    pub held_tasks: Option<String>,
    /// Replaces its weighted priority. If that is the highest in its tier, it also goes before jobs that have waited
    /// long.
    #[schemars(transform = &PRIORITY)]
    pub priority: Option<u32>,
    /// Replaces `spec.nice`. A negative one raises its priority.
    #[schemars(transform = &SIGNED_RANK)]
    pub nice: Option<i32>,
    /// The attempts to keep suspended, such as `[{attempt: 1}]`. Remove an entry to resume them.
    #[schemars(length(max = MOST_SUSPENSIONS))]
    pub suspend: Option<Vec<SuspendedTasks>>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SuspendedTasks {
    /// As in `status.attempt` or `status.array.attempts`. Other attempts are left alone.
    #[schemars(transform = &ATTEMPT)]
    pub attempt: u32,
    /// The indexes of an array that it is for, such as `3` or `3-7,9`. Left out, all.
    #[schemars(transform = &text::TASKS)]
    pub tasks: Option<String>,
}

impl Admin {
    pub(super) fn check(&self) -> Result<(), Invalid> {
        PRIORITY.read("priority", self.priority)?;
        SIGNED_RANK.read("nice", self.nice)?;
        at_most(MOST_SUSPENSIONS, "suspend", self.suspend.iter().flatten().count())?;
        self.suspend.iter().flatten().try_for_each(|entry| entry.indexes().map(drop))
    }

    /// The tasks to keep suspended, by attempt.
    pub fn suspended(&self) -> BTreeMap<u32, IndexSet> {
        let mut suspended = BTreeMap::<_, IndexSet>::new();
        for entry in self.suspend.iter().flatten() {
            *suspended.entry(entry.attempt).or_default() |= entry.indexes().unwrap_or_default();
        }
        suspended
    }
}

impl SuspendedTasks {
    fn indexes(&self) -> Result<IndexSet, Invalid> {
        let named = text::TASKS.read("suspend.tasks", &self.tasks, array::parse_indexes)?;
        Ok(named.unwrap_or_else(|| IndexSet::from_iter([0..=array::MAX_INDEX])))
    }
}
