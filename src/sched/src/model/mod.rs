//! What the planner reads and what it returns. Jobs and policy, which others share, are in `hpcq_types`.

mod node;
mod plan;
mod snapshot;
mod topology;

pub use node::*;
pub use plan::*;
pub use snapshot::*;
pub use topology::*;
