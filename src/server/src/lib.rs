//! Keeps the history of jobs, and their output.
//!
//! - `database` connects to SQLite or PostgreSQL, and [`store`] is all that is kept there.
//! - `intake` stores what the controller leaves in Secrets.
//! - `http` has the three ports: for readers, for launchers and agents, and for monitoring.
//! - `pod_logs` ends the outputs that their launchers did not, and `upkeep` watches the database and applies retention.
//!
//! Replicas share nothing but the database, and any of them may do any of this.

mod database;
mod error;
mod http;
mod intake;
mod job_pods;
mod metrics;
mod pod_logs;
mod server;
mod state;
pub mod store;
mod upkeep;

pub use self::database::{Database, FILE_NAME};
pub use self::error::Error;
pub use self::server::{Options, run};
