//! How two GPUs reach each other.

use std::fmt;

/// How two GPUs are joined. As text it has the name that `nvidia-smi topo -m` uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    /// So many bonded NVLinks.
    NvLink(u8),
    PcieSwitch,
    PcieSwitches,
    HostBridge,
    WithinNumaNode,
    AcrossNumaNodes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GpuLink {
    /// Positions in the list of GPUs, the lower first.
    pub gpus: [usize; 2],
    pub link: Link,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub enum LinkSource {
    /// PCIe alone: the GPUs may have NVLink as well.
    Sysfs,
    Matrix,
    Nvml,
}

/// The paths over PCIe, the nearest first, each with its name and its meaning.
pub const PCIE_LINKS: [(Link, &str, &str); 5] = [
    (Link::PcieSwitch, "PIX", "through one PCIe switch"),
    (Link::PcieSwitches, "PXB", "through several PCIe switches"),
    (Link::HostBridge, "PHB", "through a PCIe host bridge"),
    (Link::WithinNumaNode, "NODE", "between host bridges of one NUMA node"),
    (Link::AcrossNumaNodes, "SYS", "between NUMA nodes"),
];

impl Link {
    pub fn from_name(name: &str) -> Option<Self> {
        // Old drivers print SOC.
        let name = if name == "SOC" { "SYS" } else { name };
        match name.strip_prefix("NV") {
            Some(count) => count.parse().ok().filter(|count| *count > 0).map(Self::NvLink),
            None => PCIE_LINKS.iter().find(|(_, known, _)| *known == name).map(|(link, ..)| *link),
        }
    }

    pub fn nvlinks(self) -> u8 {
        if let Self::NvLink(count) = self { count } else { 0 }
    }
}

impl fmt::Display for Link {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match PCIE_LINKS.iter().find(|(link, ..)| link == self) {
            Some((_, name, _)) => formatter.write_str(name),
            None => write!(formatter, "NV{}", self.nvlinks()),
        }
    }
}
