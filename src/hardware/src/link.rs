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

impl Link {
    pub fn from_name(name: &str) -> Option<Self> {
        Some(match name {
            "PIX" => Self::PcieSwitch,
            "PXB" => Self::PcieSwitches,
            "PHB" => Self::HostBridge,
            "NODE" => Self::WithinNumaNode,
            // Old drivers print SOC.
            "SYS" | "SOC" => Self::AcrossNumaNodes,
            _ => Self::NvLink(name.strip_prefix("NV")?.parse().ok().filter(|count| *count > 0)?),
        })
    }

    pub fn nvlinks(self) -> u8 {
        if let Self::NvLink(count) = self { count } else { 0 }
    }
}

impl fmt::Display for Link {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::NvLink(count) => return write!(formatter, "NV{count}"),
            Self::PcieSwitch => "PIX",
            Self::PcieSwitches => "PXB",
            Self::HostBridge => "PHB",
            Self::WithinNumaNode => "NODE",
            Self::AcrossNumaNodes => "SYS",
        })
    }
}
