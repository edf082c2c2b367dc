//! The kubelet's settings that bear on admission.

use std::str::FromStr;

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

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum CpuPolicy {
    None,
    #[default]
    Static,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum TopologyPolicy {
    #[default]
    None,
    BestEffort,
    Restricted,
    SingleNumaNode,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the kubelet's policy {0:?} is unknown")]
pub struct UnknownPolicy(pub String);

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

/// As in the kubelet's configuration, where nothing means `none`.
impl FromStr for CpuPolicy {
    type Err = UnknownPolicy;

    fn from_str(name: &str) -> Result<Self, UnknownPolicy> {
        match name {
            "" | "none" => Ok(Self::None),
            "static" => Ok(Self::Static),
            _ => Err(UnknownPolicy(name.to_owned())),
        }
    }
}

impl TopologyPolicy {
    pub const ALL: [Self; 4] = [Self::None, Self::BestEffort, Self::Restricted, Self::SingleNumaNode];

    /// As in the kubelet's configuration.
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::BestEffort => "best-effort",
            Self::Restricted => "restricted",
            Self::SingleNumaNode => "single-numa-node",
        }
    }
}

/// As in the kubelet's configuration, where nothing means `none`.
impl FromStr for TopologyPolicy {
    type Err = UnknownPolicy;

    fn from_str(name: &str) -> Result<Self, UnknownPolicy> {
        let known = Self::ALL.into_iter().find(|policy| policy.name() == name || name.is_empty());
        known.ok_or_else(|| UnknownPolicy(name.to_owned()))
    }
}
