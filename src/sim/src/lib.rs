//! The simulator behind `hpcq simulate`: it replays workloads through the production planner, and reports the waits.
//!
//! Read it in this order:
//!
//! 1. [`replay`] is the engine. It plays the controller and the cluster, and records each run of each job.
//! 2. `swf` reads a trace, `machine` turns it into jobs on a site, and `trace` replays those. `history` does
//!    the first two for jobs that a cluster really ran, and `arrival` applies the site's submission rules.
//! 3. `report` prints a replay's figures and draws its plots.
//! 4. [`placement`] generates GPU jobs, and compares the planner's placement of them with first fit.
//!
//! It reads and writes the files that it is given, and prints. It uses no Kubernetes and no async runtime, so its
//! caller reads a site's manifests. The planner's property tests are in this crate, since they run on replays.

mod arrival;
mod history;
mod machine;
pub mod placement;
mod processors;
pub mod replay;
mod report;
mod swf;
mod trace;

pub use arrival::SubmissionRules;
pub use history::{History, PastJob};
pub use machine::{JobOptions, Machine};
pub use trace::{Files, replay_history, replay_trace};
