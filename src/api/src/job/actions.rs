//! What a job's owner asks to be done to it. Each action names what it is for, so reading it twice does no harm.

use std::collections::BTreeMap;

use hpcq_types::{HostList, IndexSet, array, signal};
use schemars::transform::Transform;
use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::Invalid;
use crate::validation::number::ATTEMPT;
use crate::validation::{Rule, text};

/// The most actions in a spec. Every running task of a large array may ask for its own requeue at once.
pub(super) const MOST_ACTIONS: usize = 2048;
const NEEDS_ATTEMPT: &str = "must be set for Requeue, Signal and Shrink, and not for Cancel; give status.attempt, such as {type: Requeue, attempt: 1}";
const NEEDS_SIGNAL: &str = "must be set for Signal only, such as {type: Signal, signal: USR1, attempt: 1}";
const NEEDS_NODES: &str = "must be set for Shrink only, such as {type: Shrink, nodes: 'node[3-4]', attempt: 1}";
/// Each is looked through in every cycle.
const MOST_SHRINKS: usize = 16;
const LONGEST_NODES: usize = 4096;
const ONLY_SIGNALS: &str = "goes with a signal, such as {type: Signal, signal: USR1, target: Script, attempt: 1}";

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(transform = rules)]
pub struct Action {
    /// `Cancel` ends tasks for good. `Requeue` stops an attempt and queues its task again, however it ends or has ended.
    /// `Signal` sends a signal, once. `Shrink` has a running attempt give up some nodes.
    #[serde(rename = "type")]
    pub kind: ActionType,
    /// The indexes of an array that it is for, such as `3` or `3-7,9`. Left out, all.
    #[schemars(transform = &text::TASKS)]
    pub tasks: Option<String>,
    /// The attempt to requeue, signal or shrink, as in `status.attempt` or `status.array.attempts`. Others are left alone.
    #[schemars(transform = &ATTEMPT)]
    pub attempt: Option<u32>,
    /// The signal's name or number, such as `USR1`.
    #[schemars(transform = &text::SIGNAL_NAME)]
    pub signal: Option<String>,
    /// Who gets the signal: the `Tasks` of the command or of steps (the default), the `Script` itself, or `All`, which
    /// adds all that the script has started.
    pub target: Option<SignalTarget>,
    /// The nodes to give up, as a Slurm host list. The attempt's first node is never given up.
    #[schemars(length(max = LONGEST_NODES))]
    pub nodes: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ActionType {
    Cancel,
    Requeue,
    Signal,
    Shrink,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum SignalTarget {
    #[default]
    Tasks,
    Script,
    All,
}

fn rules(schema: &mut Schema) {
    Rule::new("has(self.attempt) == (self.type != 'Cancel')", NEEDS_ATTEMPT).at("attempt").transform(schema);
    Rule::new("has(self.signal) == (self.type == 'Signal')", NEEDS_SIGNAL).at("signal").transform(schema);
    Rule::new("!has(self.target) || has(self.signal)", ONLY_SIGNALS).at("target").transform(schema);
    Rule::new("has(self.nodes) == (self.type == 'Shrink')", NEEDS_NODES).at("nodes").transform(schema);
}

/// All of a job's actions, read and grouped by kind.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Actions {
    pub cancelled: IndexSet,
    /// Tasks by the attempt that is to be requeued.
    pub requeued: BTreeMap<u32, IndexSet>,
    /// In order of name.
    pub signals: Vec<SignalAction>,
    /// An attempt, its tasks, and the nodes that they give up.
    pub shrinks: Vec<(u32, IndexSet, HostList)>,
    /// What is wrong with the invalid actions. They are skipped, and the job and its other actions go on.
    pub faults: Vec<Invalid>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SignalAction {
    pub name: String,
    pub tasks: IndexSet,
    pub attempt: u32,
    pub signal: i32,
    pub target: SignalTarget,
}

impl Action {
    pub fn new(kind: ActionType) -> Self {
        Self { kind, tasks: None, attempt: None, signal: None, target: None, nodes: None }
    }

    pub(super) fn indexes(&self) -> Result<IndexSet, Invalid> {
        let named = text::TASKS.read("tasks", &self.tasks, array::parse_indexes)?;
        Ok(named.unwrap_or_else(|| IndexSet::from_iter([0..=array::MAX_INDEX])))
    }
}

impl Actions {
    pub(super) fn add(&mut self, name: &str, action: &Action) -> Result<(), Invalid> {
        text::ACTION_NAME.check("", name)?;
        let tasks = action.indexes()?;
        let signal = text::SIGNAL_NAME.read("signal", &action.signal, signal::parse)?;
        match (action.kind, action.attempt, signal) {
            (ActionType::Cancel, None, None) => self.cancelled |= tasks,
            (ActionType::Requeue, Some(attempt), None) => *self.requeued.entry(attempt).or_default() |= tasks,
            (ActionType::Signal, Some(attempt), Some(signal)) => {
                let (name, target) = (name.to_owned(), action.target.unwrap_or_default());
                self.signals.push(SignalAction { name, tasks, attempt, signal, target });
            }
            (ActionType::Shrink, Some(_), None) if self.shrinks.len() >= MOST_SHRINKS => {
                return Err(Invalid::new(
                    "nodes",
                    format!("at most {MOST_SHRINKS} actions shrink a job; remove earlier ones"),
                ));
            }
            (ActionType::Shrink, Some(attempt), None) => {
                let list = action.nodes.as_deref().ok_or_else(|| Invalid::new("nodes", NEEDS_NODES))?;
                let nodes = HostList::parse(list).map_err(|error| Invalid::new("nodes", error))?;
                self.shrinks.push((attempt, tasks, nodes));
            }
            (kind, _, signal) if signal.is_some() != (kind == ActionType::Signal) => {
                return Err(Invalid::new("signal", NEEDS_SIGNAL));
            }
            _ => return Err(Invalid::new("attempt", NEEDS_ATTEMPT)),
        }
        Ok(())
    }

    pub fn gives_up(&self, index: u32, attempt: u32, node: &str) -> bool {
        let mut own = self.shrinks.iter().filter(|(number, tasks, _)| *number == attempt && tasks.contains(index));
        own.any(|(_, _, nodes)| nodes.contains(node) || nodes.contains(hpcq_types::short_name(node)))
    }

    pub fn requeues(&self, index: u32, attempt: u32) -> bool {
        self.requeued.get(&attempt).is_some_and(|tasks| tasks.contains(index))
    }
}
