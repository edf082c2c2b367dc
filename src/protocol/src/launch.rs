//! What the controller and a pod's launcher tell each other, and where.
//!
//! A pod is created with its [`Launch`] order, gets later news in a [`Control`], and leaves a [`Report`].
//!
//! Pods outlive an upgrade of the controller, so both sides ignore unknown fields and new ones need a default.

mod control;
mod order;
mod report;
mod settings;
mod unsent_steps;

pub use hpcq_types::signal::Warning;

pub use self::control::{Control, Recipients, SentSignal, SuspensionStage, Suspensions};
pub use self::order::{Launch, OnNode};
pub use self::report::{Ending, Failure, Report};
pub use self::settings::{
    ArrayTask, Asked, Binding, Component, Confinement, GpuDevice, Group, Neighbour, Payload, RequiredVolume, Streams,
    Submitter, TaskProlog, User, interpreter,
};
pub use self::unsent_steps::ReportWithSteps;

/// The launcher inside hpcq's image. The init container runs it with `install`.
pub const IMAGE_BINARY: &str = "/hpcq-launcher";
/// An `emptyDir` in both containers, which `install` fills.
pub const SHARED_DIRECTORY: &str = "/.hpcq/shared";
/// The launcher inside the job's container, which runs it with `run`.
pub const INSTALLED_BINARY: &str = "/.hpcq/shared/launcher";
/// The `hpcq` command for jobs, inside hpcq's image.
pub const IMAGE_COMMAND: &str = "/hpcq-client";
/// Its copy in the job's container, if the job has [`Launch::slurm_commands`].
pub const INSTALLED_COMMAND: &str = "/.hpcq/shared/hpcq";
/// Files that `install` writes in [`SHARED_DIRECTORY`], each mounted over its namesake in `/etc`.
pub const ETC_FILES: [&str; 3] = ["hosts", "passwd", "group"];
/// In the init container's variables, [packed](crate::packing): [`Launch`] as JSON, the same for all of an attempt's
/// pods.
pub const LAUNCH_VARIABLE: &str = "HPCQ_LAUNCH";
/// In the init container's variables, packed: this pod's [`OnNode`] as JSON.
pub const NODE_VARIABLE: &str = "HPCQ_NODE";
/// In the init container's variables, packed: a script that the HpcJob itself holds. Only the first node gets it.
pub const SCRIPT_VARIABLE: &str = "HPCQ_SCRIPT";
/// This pod's [`Launch`] as JSON, which `install` writes in [`SHARED_DIRECTORY`].
pub const LAUNCH_FILE: &str = "launch";
/// Beside it, what [`SCRIPT_VARIABLE`] held.
pub const SCRIPT_FILE: &str = "script";
/// A volume in the job's container that the kubelet keeps up to date, with [`CONTROL_FILE`] and the pod's token.
pub const INPUT_DIRECTORY: &str = "/.hpcq/input";
/// [`Control`] as JSON. It is empty until there is something to say, and changes while the pod runs.
pub const CONTROL_FILE: &str = "control";
/// In the job's container, a file for each Secret of the [`Payload`] that this pod needs, under the Secret's name.
pub const PAYLOAD_DIRECTORY: &str = "/.hpcq/payload";
/// The variable that holds the pod's own address.
pub const POD_ADDRESS_VARIABLE: &str = "HPCQ_POD_ADDRESS";
/// Where the launcher leaves its [`Report`].
pub const REPORT_PATH: &str = "/dev/termination-log";
/// Where each launcher listens: the first node's for the others, and all for `srun`.
pub const HEAD_PORT: u16 = 6818;
/// How long a launcher waits for its [`Confinement`], unless that says otherwise.
pub const CONFINEMENT_TIMEOUT_SECONDS: u64 = 30;
