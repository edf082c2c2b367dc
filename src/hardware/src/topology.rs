//! What a node is made of. Offline CPUs appear nowhere.

use std::fmt;

use crate::{GpuLink, IdSet, Link, LinkSource};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Topology {
    /// The NUMA nodes with CPUs, by id. Each core is in exactly one.
    pub numa_nodes: Vec<NumaNode>,
    /// NUMA nodes without CPUs, such as an AC922's GPU memory. Jobs are not given their memory.
    pub cpuless_numa_nodes: Vec<NumaNode>,
    /// In order of PCI address, as `nvidia-smi` has them.
    pub gpus: Vec<Gpu>,
    /// Each pair once, in order. A pair whose link is unknown is left out.
    pub gpu_links: Vec<GpuLink>,
    pub gpu_link_source: LinkSource,
    /// What could not be found out, or looked wrong.
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NumaNode {
    pub id: u32,
    pub memory_bytes: Option<u64>,
    /// In order of their lowest CPU.
    pub cores: Vec<Core>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Core {
    pub socket: u32,
    /// Its hardware threads.
    pub cpus: IdSet,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Gpu {
    /// `None` for a GPU that is known only from the output of `nvidia-smi topo -m`.
    pub pci_address: Option<String>,
    pub vendor: Option<Vendor>,
    /// The NUMA node with CPUs that it hangs from, if there is just one.
    pub numa_node: Option<u32>,
    /// Empty if unknown.
    pub nearby_cpus: IdSet,
}

/// A PCI vendor id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Vendor(pub u16);

impl Vendor {
    pub const NVIDIA: Self = Self(0x10de);
    pub const AMD: Self = Self(0x1002);
    pub const INTEL: Self = Self(0x8086);

    /// Reads what `Display` writes.
    pub fn from_name(name: &str) -> Option<Self> {
        let named = [Self::NVIDIA, Self::AMD, Self::INTEL].into_iter().find(|vendor| vendor.to_string() == name);
        named.or_else(|| u16::from_str_radix(name.strip_prefix("0x")?, 16).ok().map(Self))
    }
}

impl fmt::Display for Vendor {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::NVIDIA => formatter.write_str("NVIDIA"),
            Self::AMD => formatter.write_str("AMD"),
            Self::INTEL => formatter.write_str("Intel"),
            Self(id) => write!(formatter, "{id:#06x}"),
        }
    }
}

impl NumaNode {
    pub fn cpus(&self) -> IdSet {
        self.cores.iter().flat_map(|core| core.cpus.iter()).collect()
    }

    /// More than one where the firmware interleaves memory, or the kernel has no NUMA.
    pub fn sockets(&self) -> IdSet {
        self.cores.iter().map(|core| core.socket).collect()
    }
}

impl Topology {
    pub fn cores(&self) -> impl Iterator<Item = &Core> {
        self.numa_nodes.iter().flat_map(|node| &node.cores)
    }

    pub fn sockets(&self) -> IdSet {
        self.cores().map(|core| core.socket).collect()
    }

    pub fn cpus(&self) -> IdSet {
        self.cores().flat_map(|core| core.cpus.iter()).collect()
    }

    /// The memory of the NUMA nodes with CPUs. `None` if that of any is unknown.
    pub fn memory_bytes(&self) -> Option<u64> {
        self.numa_nodes.iter().try_fold(0, |sum: u64, node| sum.checked_add(node.memory_bytes?))
    }

    pub fn link(&self, one: usize, other: usize) -> Option<Link> {
        let pair = [one.min(other), one.max(other)];
        let position = self.gpu_links.binary_search_by_key(&pair, |link| link.gpus).ok()?;
        Some(self.gpu_links[position].link)
    }

    /// The NUMA node and online CPUs of a device that is said to be near these. None if no CPU fits both.
    pub(crate) fn locate(&self, numa_nodes: &IdSet, cpus: &IdSet) -> Option<(Option<u32>, IdSet)> {
        let named = self.numa_nodes.iter().filter(|node| numa_nodes.is_empty() || numa_nodes.contains(node.id));
        let near: Vec<(u32, IdSet)> = named
            .map(|node| (node.id, if cpus.is_empty() { node.cpus() } else { node.cpus().intersection(cpus) }))
            .filter(|(_, cpus)| !cpus.is_empty())
            .collect();
        match near.as_slice() {
            [] => None,
            [(node, cpus)] => Some((Some(*node), cpus.clone())),
            _ if numa_nodes.is_empty() && cpus.is_empty() => Some((None, IdSet::default())),
            _ => Some((None, near.iter().flat_map(|(_, cpus)| cpus.iter()).collect())),
        }
    }
}
