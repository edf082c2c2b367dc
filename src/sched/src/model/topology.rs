//! A node's cores and GPUs.

pub use hpcq_kubelet::Core;
use hpcq_types::Name;

/// The hardware, cores reserved for the system included.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Topology {
    pub cores: Vec<Core>,
    pub gpus: Vec<Gpu>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Gpu {
    pub resource: Name,
    /// Such as `v100` or `Tesla-V100-SXM2-16GB`.
    pub model: Option<Name>,
    pub numa_node: Option<u32>,
}

impl Topology {
    /// Equal sockets with a NUMA node each. A node that nothing describes is `uniform(1, cpus, 1)`.
    pub fn uniform(sockets: u32, cores_per_socket: u32, threads_per_core: u32) -> Self {
        let core = |index: u32| {
            let socket = index / cores_per_socket;
            Core {
                socket,
                numa_node: socket,
                cpus: (index * threads_per_core..(index + 1) * threads_per_core).collect(),
            }
        };
        Self { cores: (0..sockets * cores_per_socket).map(core).collect(), gpus: Vec::new() }
    }
}

impl Gpu {
    /// Whether `model` is its whole model or one of its words, in any letter case.
    pub fn is_model(&self, model: &str) -> bool {
        self.model.as_deref().is_some_and(|own| {
            let mut words = own.split(|letter: char| !letter.is_alphanumeric());
            own.eq_ignore_ascii_case(model) || words.any(|word| word.eq_ignore_ascii_case(model))
        })
    }
}
