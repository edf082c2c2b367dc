//! What goes into a pod besides its job.

use std::collections::HashMap;
use std::net::SocketAddr;

use hpcq_api::{PartitionSpec, Settings};
use hpcq_protocol::launch::Neighbour;
use hpcq_sched::Snapshot;
use hpcq_types::{Name, Partition};

use crate::Chart;
use crate::observe::{NodeView, ReportView};

/// The cluster as it is when a start is decided.
pub struct StartContext<'a> {
    pub snapshot: &'a Snapshot,
    pub settings: &'a Settings,
    pub partition: &'a Partition,
    pub extras: &'a PartitionSpec,
    pub nodes: &'a HashMap<Name, NodeView>,
    pub reports: &'a HashMap<Name, ReportView>,
    pub installation: &'a Installation,
    pub neighbours: &'a [Neighbour],
}

/// How hpcq itself is installed.
#[derive(Clone, Default)]
pub struct Installation {
    pub namespace: String,
    pub launcher_image: String,
    pub chart: Chart,
    /// The size of the `hpcq` command, which a job may get a copy of.
    pub command_bytes: u64,
    /// Where launchers send steps and output.
    pub report_address: Option<SocketAddr>,
}

impl Installation {
    /// The controller is that same program.
    pub fn own(namespace: &str, launcher_image: String, chart: Chart) -> Self {
        let program = std::env::current_exe().and_then(std::fs::metadata);
        let command_bytes = program.map_or(0, |program| program.len());
        Self { namespace: namespace.into(), launcher_image, chart, command_bytes, report_address: None }
    }
}
