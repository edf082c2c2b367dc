//! What the planner reads and what it returns.

mod attempt;
mod job;
mod node;
mod plan;
mod policy;
mod settings;
mod snapshot;
mod units;
mod usage;

pub use attempt::*;
pub use hpcq_slurm::IndexSet;
pub use job::*;
pub use node::*;
pub use plan::*;
pub use policy::*;
pub use settings::*;
pub use snapshot::*;
pub use units::*;
pub use usage::*;
