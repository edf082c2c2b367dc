//! hpcq's custom resources, their validation, and their meaning in the planner's terms. It does no I/O.
//!
//! Start with `job`, then `partition`, `qos` and `account`. [`validation`] declares each kind of value once, for both
//! the API server's rule and the same check in Rust. [`status`] is what the controller reports.
//!
//! Fields keep the text that their author wrote, so that one bad object never breaks a watch. [`Validate`] reads it.

mod account;
mod account_status;
mod adjustment;
mod billing;
mod budget;
pub mod crd;
pub mod cron;
pub mod deadline;
mod environment;
pub mod generated;
mod grants;
pub mod heartbeat;
pub mod history;
mod history_settings;
mod hooks;
pub mod identity;
pub mod invalid;
mod job;
mod limits;
pub mod mail;
pub mod node_report;
pub mod nodes;
mod partition;
pub mod payload;
pub mod pods;
pub mod provision;
mod qos;
pub mod queue;
mod reservation;
mod resources;
mod settings;
pub mod status;
pub mod submission_rule;
pub mod trial;
mod user_partition;
pub mod users;
pub mod validation;

pub use account::{Account, AccountSpec, AccountUser};
pub use adjustment::{Adjustment, AdjustmentSpec, AdjustmentStatus};
pub use billing::{Billing, BillingMode, BillingWeights, GpuWeight};
pub use budget::{Budget, Renewal, UserBudget};
pub use environment::{AccessMode, Environment, Nfs, Placeholders, Provision, SiteMount, Temporary};
pub use history_settings::{HistorySettings, OutputSettings};
pub use hooks::{NodeHook, TaskProlog};
pub use identity::Identity;
pub use invalid::Invalid;
pub use job::{
    Action, ActionType, Actions, Admin, Component, ComponentGpus, Gpus, Hint, HpcJob, HpcJobSpec, JobMount, Locality,
    OpenMode, SignalAction, SignalTarget, Strictness, Submitter, SuspendedTasks, TaskChanges, TaskTime, ValidJob,
};
pub use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
pub use limits::{GroupLimits, JobSize};
pub use nodes::{GPU_TYPE_LABELS, LabelOperator, LabelRequirement, NodeSelector};
pub use partition::{DEFAULT_GPU_RESOURCE, JobDefaults, Partition, PartitionSpec};
pub use qos::{Qos, QosSpec};
pub use reservation::{Reservation, ReservationSpec, ReservationStatus};
pub use resources::{GenericResource, PodExtras};
pub use settings::{QueueLimits, Settings};
pub use submission_rule::SubmissionRule;
pub use user_partition::UserPartition;
pub use validation::memory::amount as size_bytes;

/// Checks an object, and reads it into the planner's terms.
pub trait Validate {
    type Output;

    /// An error names its field from within the spec.
    fn read_spec(&self) -> Result<Self::Output, Invalid>;

    fn validate(&self) -> Result<Self::Output, Invalid> {
        self.read_spec().map_err(|error| error.within("spec"))
    }
}
