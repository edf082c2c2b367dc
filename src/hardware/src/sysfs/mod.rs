//! Reads a node from sysfs. A file that the counts rest on must be there; a missing detail is a warning.

mod cpus;
mod file;
mod numa;
mod pci;

use std::path::Path;

use anyhow::Result;

use crate::{LinkSource, Topology};

impl Topology {
    /// Reads `root/sys`.
    pub fn read(root: &Path) -> Result<Self> {
        let system = root.join("sys/devices/system");
        let mut warnings = Vec::new();
        let cores = cpus::read(&system.join("cpu"), &mut warnings)?;
        let nodes = numa::read(&system.join("node"), cores, &mut warnings)?;
        let (cpuless_numa_nodes, numa_nodes) = nodes.into_iter().partition(|node| node.cores.is_empty());
        let mut topology = Self {
            numa_nodes,
            cpuless_numa_nodes,
            gpus: Vec::new(),
            gpu_links: Vec::new(),
            gpu_link_source: LinkSource::Sysfs,
            warnings,
        };
        pci::add_gpus(&root.join("sys/bus/pci/devices"), &mut topology)?;
        Ok(topology)
    }
}
