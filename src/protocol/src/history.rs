//! What goes to and comes from the history server.
//!
//! - `batch`: what the controller hands over. A backup is made of the same [`Item`]s.
//! - `entry`: one line of the history.
//! - `measured`: what launchers and agents report.
//! - `query`: the readers' questions, and their answers.
//! - `privacy`: what each reader may see.
//! - `efficiency`: what an entry says of how well its job was sized.
//!
//! The server stores these forms, so a new field needs a default and no name may change.

mod batch;
mod efficiency;
mod entry;
mod measured;
mod privacy;
mod query;

pub use self::batch::{Change, Item, NodeEvent, NodeStanding, Submission, pack, unpack};
pub use self::efficiency::Efficiency;
pub use self::entry::{Actor, Departure, Entry, FromSlurm, Key, Wait};
pub use self::measured::{
    Extreme, GpuReport, GpuUse, Measure, NodeReport, OutputEnd, Point, Series, Step, StepId, Used,
};
pub use self::privacy::{PrivateData, Site, Viewer};
pub use self::query::{Dimension, Line, Measured, Output, Query, Request, UsageQuery, UsageRow};

/// Where a launcher or an agent posts, with its token in [`TOKEN_HEADER`]. The token says which pod is speaking.
pub mod paths {
    /// `POST`, with a [`NodeReport`](super::NodeReport) as JSON. A step or a series replaces its earlier report.
    pub const REPORT: &str = "/v1/report";
    /// `POST`, with `?offset=N&hasFile=BOOL` and at most [`OUTPUT_CHUNK_BYTES`](super::OUTPUT_CHUNK_BYTES) of the pod's
    /// log. Bytes that the server has already are ignored, and an offset past its end leaves a gap.
    pub const OUTPUT: &str = "/v1/output";
    /// `POST`, by an agent, with a list of [`GpuReport`](super::GpuReport)s as JSON.
    pub const GPUS: &str = "/v1/gpus";
}

/// Holds the caller's token. The API server's proxy drops `Authorization`.
pub const TOKEN_HEADER: &str = "X-Hpcq-Token";
/// A pod's own token, which the kubelet keeps fresh.
pub const TOKEN_PATH: &str = "/.hpcq/input/token";
pub const OUTPUT_CHUNK_BYTES: usize = 1 << 20;
/// The most of one [`NodeReport`] as JSON.
pub const REPORT_BYTES: usize = 1 << 20;
/// The most steps that are kept of one attempt. Slurm's `MaxStepCount` is the same.
pub const MOST_STEPS: u32 = 40_000;
