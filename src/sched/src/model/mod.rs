//! What the planner reads and what it returns.

mod attempt;
mod job;
mod node;
mod plan;
mod policy;
mod resources;
mod settings;
mod snapshot;
mod survey;
mod units;
mod usage;

pub use attempt::*;
pub use hpcq_slurm::IndexSet;
pub use hpcq_slurm::hostlist::HostList;
pub use job::*;
pub use node::*;
pub use plan::*;
pub use policy::*;
pub use resources::*;
pub use settings::*;
pub use snapshot::*;
pub use survey::*;
pub use units::*;
pub use usage::*;
