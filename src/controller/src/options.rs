//! What the controller is started with.

use std::net::SocketAddr;
use std::path::PathBuf;

pub struct Options {
    pub settings: Option<PathBuf>,
    /// Holds the launcher that is brought into every job pod.
    pub launcher_image: String,
    /// Each is served on the first of its addresses that can be bound, and not at all if it has none.
    pub metrics_address: Vec<SocketAddr>,
    pub queue_address: Vec<SocketAddr>,
    /// The pod that this replica runs in, if any.
    pub pod_name: Option<String>,
    pub chart: Chart,
}

/// What the chart has installed for the controller to use. Without the chart there is none of it.
#[derive(Clone, Debug, Default)]
pub struct Chart {
    /// For the pods of jobs that may not be preempted.
    pub priority_class: Option<String>,
    /// The ClusterRoleBindings that let users read policy are there, to be filled.
    pub has_viewer_bindings: bool,
    /// The history server's Service. Without one, nothing is kept for a history.
    pub history_service: Option<String>,
}
