//! Where in a node, and in the network, a job's tasks go.

use hpcq_types as types;
use hpcq_types::binding::{CpuBind, GpuBind};
use hpcq_types::distribution::{Distribution, OverNodes};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{Gpus, HpcJobSpec, rules};
use crate::form::number::{COUNT, GPU_COUNT};
use crate::form::{Rule, at_most, memory, text};
use crate::invalid::{require, section};
use crate::{IntOrString, Invalid};

pub(super) const MOST_COMPONENTS: usize = 15;
const ONE_MEMORY: &str = "set only one of memory and memoryPerCpu, such as memory: 4Gi";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Hint {
    #[serde(rename = "compute_bound")]
    ComputeBound,
    #[serde(rename = "memory_bound")]
    MemoryBound,
    #[serde(rename = "multithread")]
    Multithread,
    #[serde(rename = "nomultithread")]
    NoMultithread,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Insistence {
    Required,
    Preferred,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Locality {
    /// Linked GPUs, with cores and memory beside them, on as few sockets as will do. `Required` waits for that, and
    /// `Preferred` for up to the cluster's `localityWait`. Left out, `Preferred` for a job with GPUs.
    pub node: Option<Insistence>,
    /// Nodes in few racks or switches, `Required` or `Preferred`. Left out, the job takes the best that is free.
    pub network: Option<Insistence>,
    /// The node label that `network` counts, one of the cluster's `topologyLabels`. Left out, the narrowest.
    #[schemars(transform = &text::LABEL_KEY)]
    pub level: Option<String>,
    /// The most values of that label that its nodes may have. Left out, the fewest that an idle cluster would need.
    #[schemars(transform = &COUNT)]
    pub domains: Option<u32>,
}

/// A further part of a heterogeneous job. What it leaves out has the usual default, not the job's own value.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = Rule::new("!has(self.memory) || !has(self.memoryPerCpu)", ONE_MEMORY))]
#[schemars(transform = rules::component)]
pub struct Component {
    /// How many nodes.
    #[schemars(transform = &COUNT)]
    pub nodes: Option<u32>,
    /// How many tasks in all.
    #[schemars(transform = &COUNT)]
    pub tasks: Option<u32>,
    /// How many tasks on each node.
    #[schemars(transform = &COUNT)]
    pub tasks_per_node: Option<u32>,
    /// Hardware threads for each task.
    #[schemars(transform = &COUNT)]
    pub cpus_per_task: Option<u32>,
    /// Memory on each node, with a unit, or `all`.
    #[schemars(transform = &memory::PER_NODE)]
    pub memory: Option<String>,
    /// Memory for each hardware thread held, in place of `memory`.
    #[schemars(transform = &memory::AMOUNT)]
    pub memory_per_cpu: Option<String>,
    /// GPUs, by exactly one count.
    pub gpus: Option<ComponentGpus>,
    /// Generic resources on each node.
    #[schemars(transform = &text::GENERIC_RESOURCES)]
    pub gres: Option<String>,
    /// Features that its nodes must have.
    #[schemars(transform = &text::CONSTRAINT)]
    pub constraint: Option<String>,
}

// Not `Gpus`, whose type may be a number: the API server prices such a field too high for a list.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = rules::one_gpu_count())]
pub struct ComponentGpus {
    /// GPUs for the whole part.
    #[schemars(transform = &GPU_COUNT)]
    pub total: Option<u32>,
    /// GPUs on each node.
    #[schemars(transform = &GPU_COUNT)]
    pub per_node: Option<u32>,
    /// GPUs for each socket that a node has.
    #[schemars(transform = &GPU_COUNT)]
    pub per_socket: Option<u32>,
    /// GPUs for each task.
    #[schemars(transform = &GPU_COUNT)]
    pub per_task: Option<u32>,
    /// The model, or one word of it, as a string.
    #[serde(rename = "type")]
    #[schemars(transform = &text::GPU_TYPE)]
    pub model: Option<String>,
}

impl From<ComponentGpus> for Gpus {
    fn from(ComponentGpus { total, per_node, per_socket, per_task, model }: ComponentGpus) -> Self {
        Self { total, per_node, per_socket, per_task, model: model.map(IntOrString::String) }
    }
}

impl Hint {
    /// As Slurm spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::ComputeBound => "compute_bound",
            Self::MemoryBound => "memory_bound",
            Self::Multithread => "multithread",
            Self::NoMultithread => "nomultithread",
        }
    }
}

impl Locality {
    pub(crate) fn read(&self) -> Result<types::Locality, Invalid> {
        let insistence = |given| match given {
            Insistence::Required => types::Insistence::Required,
            Insistence::Preferred => types::Insistence::Preferred,
        };
        Ok(types::Locality {
            node: self.node.map(insistence),
            network: self.network.map(insistence),
            level: text::LABEL_KEY.name("level", &self.level)?,
            domains: COUNT.read("domains", self.domains)?,
        })
    }
}

impl Component {
    fn read(&self) -> Result<types::Request, Invalid> {
        let nodes = COUNT.read("nodes", self.nodes)?.map(|count| IntOrString::String(count.to_string()));
        let spec = HpcJobSpec {
            nodes,
            tasks: self.tasks,
            tasks_per_node: self.tasks_per_node,
            cpus_per_task: self.cpus_per_task,
            memory: self.memory.clone().map(IntOrString::String),
            memory_per_cpu: self.memory_per_cpu.clone().map(IntOrString::String),
            gpus: self.gpus.clone().map(Gpus::from),
            gres: self.gres.clone(),
            constraint: self.constraint.clone(),
            ..HpcJobSpec::default()
        };
        spec.request()
    }
}

impl HpcJobSpec {
    pub(super) fn node_shape(&self) -> Result<types::NodeShape, Invalid> {
        for (field, tasks) in [("tasksPerNode", self.tasks_per_node), ("tasksPerCore", self.tasks_per_core)] {
            require(tasks.is_none_or(|tasks| tasks <= rules::MOST_TASKS_ON_A_NODE), field, rules::FEW_TASKS)?;
        }
        Ok(types::NodeShape {
            sockets_per_node: COUNT.read("socketsPerNode", self.sockets_per_node)?,
            cores_per_socket: COUNT.read("coresPerSocket", self.cores_per_socket)?,
            threads_per_core: COUNT.read("threadsPerCore", self.threads_per_core)?,
            tasks_per_core: COUNT.read("tasksPerCore", self.tasks_per_core)?,
            tasks_per_socket: COUNT.read("tasksPerSocket", self.tasks_per_socket)?,
            hint: self.hint.map(|hint| match hint {
                Hint::ComputeBound => types::Hint::ComputeBound,
                Hint::MemoryBound => types::Hint::MemoryBound,
                Hint::Multithread => types::Hint::Multithread,
                Hint::NoMultithread => types::Hint::NoMultithread,
            }),
        })
    }

    /// Of binding and distribution, only this bears on a plan. The rest is checked here and left to the launcher.
    pub(super) fn spread(&self) -> Result<Option<types::Spread>, Invalid> {
        text::CPU_BIND.read("cpuBind", &self.cpu_bind, str::parse::<CpuBind>)?;
        text::GPU_BIND.read("gpuBind", &self.gpu_bind, str::parse::<GpuBind>)?;
        let distribution = text::DISTRIBUTION.read("distribution", &self.distribution, str::parse::<Distribution>)?;
        Ok(match distribution.and_then(|distribution| distribution.nodes) {
            None => None,
            Some(OverNodes::Block) => Some(types::Spread::Block),
            Some(OverNodes::Cyclic) => Some(types::Spread::Cyclic),
            Some(OverNodes::Plane(size)) => Some(types::Spread::Plane(size)),
            Some(OverNodes::Arbitrary) => return Err(Invalid::new("distribution", "only srun takes arbitrary")),
        })
    }

    pub(super) fn generic_resources(&self) -> Result<Vec<types::Gres>, Invalid> {
        let read = |list: &str| list.split(',').map(generic_resource).collect::<Result<Vec<_>, _>>();
        let mut all = text::GENERIC_RESOURCES.read("gres", &self.gres, read)?.unwrap_or_default();
        all.retain(|resource| resource.count > 0);
        Ok(all)
    }

    pub(super) fn further_parts(&self) -> Result<Vec<types::Request>, Invalid> {
        let components = self.components.as_deref().unwrap_or_default();
        at_most(MOST_COMPONENTS, "components", components.len())?;
        let read = |(index, part): (usize, &Component)| {
            part.read().map_err(|error| error.within(&format!("components[{index}]")))
        };
        components.iter().enumerate().map(read).collect()
    }

    pub(super) fn wanted_locality(&self) -> Result<types::Locality, Invalid> {
        section("locality", &self.locality, Locality::read)
    }
}

/// Reads `NAME[:TYPE][:COUNT]`.
fn generic_resource(text: &str) -> Result<types::Gres, String> {
    let words: Vec<_> = text.split(':').collect();
    let (name, kind, amount) = match words[..] {
        [name] => (name, None, Some(1)),
        [name, last] => count(last).map_or((name, Some(last), Some(1)), |amount| (name, None, Some(amount))),
        [name, kind, last] => (name, Some(kind), count(last)),
        _ => (text, None, None),
    };
    if ["gpu", "gpus"].contains(&name) {
        return Err("GPUs have a field of their own, such as gpus: {perNode: 1}".into());
    }
    let count = amount.ok_or_else(|| format!("{text} must end in a count, such as bandwidth:lustre:4G"))?;
    Ok(types::Gres { name: name.into(), kind: kind.map(Into::into), count })
}

/// K, M, G, T and P are powers of 1024, as in Slurm.
fn count(text: &str) -> Option<u64> {
    let digits = text.trim_end_matches(char::is_alphabetic);
    let power =
        ["", "k", "m", "g", "t", "p"].iter().position(|unit| unit.eq_ignore_ascii_case(&text[digits.len()..]))?;
    digits.parse::<u64>().ok()?.checked_mul(1 << (10 * power))
}
