//! The nodes as one cycle sees them: who holds what, and until when.
//!
//! [`Cluster`] has a `host` for each node, with a `timeline` of its load. A `pool` is the nodes that one request may
//! use, each with its `hardware`. A search for room looks through a `view`, and `ids` says which CPUs and GPUs are free
//! there, once there are enough by count.

mod extras;
mod hardware;
mod host;
mod ids;
mod licenses;
mod network;
mod node_filter;
mod pool;
mod reserved;
mod set_rules;
mod state;
mod suspension;
mod tenant;
mod timeline;
mod view;

pub use hardware::{Hardware, Member, PartitionSize, Room, outage, partition_size, untolerated};
pub use host::{Holder, Host, HostId, Part, due, hook_time_left, planned_end, preemptibility, time_left};
pub use ids::IdView;
pub use licenses::compete;
pub use node_filter::{NodeCriteria, of_type};
pub use pool::{Pool, Pools};
pub use reserved::{OVER_A_WEEK, Reserved, covers, matches};
pub use set_rules::SetRules;
pub use state::Cluster;
pub use suspension::{could_delay_later_work, hold_for_resumption};
pub use tenant::Tenant;
pub use timeline::{HolderId, Load, ResourceId, Timeline, Window};
pub use view::View;
