//! The JSON of `hpcq topology`. Scripts read these keys, so they are apart from the types that may change.

use itertools::Itertools;
use serde::Serialize;

use crate::{IdSet, LinkSource, NumaNode, Topology};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    sockets: usize,
    cores: usize,
    cpus: usize,
    numa_nodes: usize,
    memory_bytes: Option<u64>,
    cpu_list: IdSet,
    numa: Vec<Numa>,
    cpuless_numa: Vec<CpulessNuma>,
    gpus: Vec<Gpu>,
    gpu_links: Vec<Link>,
    gpu_link_source: LinkSource,
    warnings: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Numa {
    id: u32,
    socket: Option<u32>,
    memory_bytes: Option<u64>,
    cpu_list: IdSet,
    cores: Vec<Core>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct CpulessNuma {
    id: u32,
    memory_bytes: Option<u64>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Core {
    socket: u32,
    cpu_list: IdSet,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Gpu {
    index: usize,
    pci_address: Option<String>,
    vendor: Option<String>,
    numa_node: Option<u32>,
    cpu_list: Option<IdSet>,
}

#[derive(Serialize)]
struct Link {
    gpus: [usize; 2],
    link: String,
    nvlinks: Option<u8>,
}

/// What `hpcq topology --json` prints.
pub fn report(topology: &Topology) -> impl Serialize + use<> {
    let numa = |node: &NumaNode| Numa {
        id: node.id,
        socket: node.sockets().iter().exactly_one().ok(),
        memory_bytes: node.memory_bytes,
        cpu_list: node.cpus(),
        cores: node.cores.iter().map(|core| Core { socket: core.socket, cpu_list: core.cpus.clone() }).collect(),
    };
    let cpuless = |node: &NumaNode| CpulessNuma { id: node.id, memory_bytes: node.memory_bytes };
    let gpus = topology.gpus.iter().enumerate().map(|(index, gpu)| Gpu {
        index,
        pci_address: gpu.pci_address.clone(),
        vendor: gpu.vendor.map(|vendor| vendor.to_string()),
        numa_node: gpu.numa_node,
        cpu_list: Some(gpu.nearby_cpus.clone()).filter(|cpus| !cpus.is_empty()),
    });
    let links = topology.gpu_links.iter().map(|pair| Link {
        gpus: pair.gpus,
        link: pair.link.to_string(),
        nvlinks: (topology.gpu_link_source != LinkSource::Sysfs).then_some(pair.link.nvlinks()),
    });
    Report {
        sockets: topology.sockets().len(),
        cores: topology.cores().count(),
        cpus: topology.cpus().len(),
        numa_nodes: topology.numa_nodes.len(),
        memory_bytes: topology.memory_bytes(),
        cpu_list: topology.cpus(),
        numa: topology.numa_nodes.iter().map(numa).collect(),
        cpuless_numa: topology.cpuless_numa_nodes.iter().map(cpuless).collect(),
        gpus: gpus.collect(),
        gpu_links: links.collect(),
        gpu_link_source: topology.gpu_link_source,
        warnings: topology.warnings.clone(),
    }
}
