//! The controller: it observes the cluster, asks the planner what to do, and applies the answer.
//!
//! Read it in this order:
//!
//! 1. `scheduler`: the leader's loop. What `observe` watches goes in, and `dispatcher` sends the writes that come out.
//! 2. `state`: the leader's model of the cluster. `state/cycle.rs` lists the steps of a cycle.
//! 3. `owners`: the parts of that model. Jobs, attempts, nodes, users, policies, accounting and the history each have one.
//! 4. `job`, `attempt`, `pod` and `tenancy`: the rules for one job, one attempt, its pods, and its user's mounts.
//!    `submission` applies the site's own rules to a job's spec.
//! 5. `view`, `metrics` and `mail`: what readers are told. `http` serves the first two. `describe` words
//!    jobs and nodes for both the view and the history.
//!
//! `state`, and all that it uses, does no I/O: a write is a value (`writes`) that waits in the `outbox`. The crate talks
//! to the API server and to a mail server. It knows nothing of Slurm's text formats, and leaves every decision on who
//! runs where to `hpcq-sched`.

mod attempt;
mod clock;
mod describe;
mod dispatcher;
mod error;
mod events;
mod footprint;
mod health;
mod http;
mod job;
mod leader_label;
mod lease;
mod mail;
mod metrics;
mod node_clock;
mod observe;
mod options;
mod outbox;
mod owners;
mod pod;
mod replica;
mod scheduler;
mod settings_file;
pub mod site;
mod state;
pub mod store;
mod submission;
mod tenancy;
mod text;
mod view;
mod volume;
mod writes;

pub use crate::error::Error;
pub use crate::options::{Chart, Options};
pub use crate::pod::{FINALIZER, RECORD_ANNOTATION};
pub use crate::replica::run;
pub use crate::volume::prepare_volume;
