//! The kubelet's settings that bear on admission.

use strum::{Display, EnumString};

use crate::BitSet;

/// By default, the static CPU manager with no option and no topology policy.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Config {
    pub cpu_policy: CpuPolicy,
    /// Kept for the system, and never given to a pod for its own.
    pub reserved: BitSet,
    /// The option `full-pcpus-only`.
    pub whole_cores_only: bool,
    pub topology_policy: TopologyPolicy,
    /// Options that are on and that the model lacks. With any, the real CPUs may differ from those predicted.
    pub unmodelled: Vec<String>,
}

/// Parsed as in the kubelet's configuration, where nothing means `none`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum CpuPolicy {
    #[strum(serialize = "", serialize = "none")]
    None,
    #[default]
    Static,
}

/// Spelled as in the kubelet's configuration, where nothing means `none`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Display, EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum TopologyPolicy {
    #[default]
    #[strum(serialize = "", to_string = "none")]
    None,
    BestEffort,
    Restricted,
    SingleNumaNode,
}

impl Config {
    /// Takes one entry of `cpuManagerPolicyOptions` or `topologyManagerPolicyOptions`.
    pub fn set_option(&mut self, name: &str, value: &str) {
        // The kubelet reads these as Go does.
        let on = !matches!(value, "false" | "False" | "FALSE" | "f" | "F" | "0");
        match name {
            "full-pcpus-only" => self.whole_cores_only = on,
            // The first only shrinks the pool of pods without CPUs of their own; the second only lets a kubelet start.
            "strict-cpu-reservation" | "max-allowable-numa-nodes" => {}
            _ if on => self.unmodelled.push(name.to_owned()),
            _ => {}
        }
    }
}

impl TopologyPolicy {
    pub const ALL: [Self; 4] = [Self::None, Self::BestEffort, Self::Restricted, Self::SingleNumaNode];
}
