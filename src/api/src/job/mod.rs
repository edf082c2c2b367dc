//! The HpcJob kind: its fields in `spec`, their rules for the API server in `rules`, and their reading in `validate`.

mod action_patch;
mod actions;
mod admin;
pub(crate) mod changes;
mod container;
mod files;
mod node_rules;
mod request;
pub(crate) mod rules;
mod shape;
mod spec;
mod task_changes;
mod validate;

pub use self::actions::{Action, ActionType, Actions, SignalAction, SignalTarget};
pub use self::admin::{Admin, SuspendedTasks};
pub use self::files::{JobMount, OpenMode, Submitter};
pub use self::shape::{Component, ComponentGpus, Gpus, Hint, Locality, Strictness};
pub use self::spec::{HpcJob, HpcJobSpec};
pub use self::task_changes::{TaskChanges, TaskTime};
pub use self::validate::ValidJob;
