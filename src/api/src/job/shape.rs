//! The parts of an HpcJob's spec for GPUs, for locality and for the components of a heterogeneous job.

use hpcq_types::{self as types, GpuCount};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::rules;
use crate::validation::number::{COUNT, GPU_COUNT};
use crate::validation::{Rule, memory, text, time};
use crate::{IntOrString, Invalid};

pub(super) const MOST_COMPONENTS: usize = 15;
const ONE_MEMORY: &str = "set only one of memory and memoryPerCpu, such as memory: 4Gi";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Hint {
    ComputeBound,
    MemoryBound,
    Multithread,
    Nomultithread,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Strictness {
    Required,
    Preferred,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Locality {
    /// Linked GPUs, with cores and memory beside them, on as few sockets as will do. `Required` waits for that, and
    /// `Preferred` for up to the cluster's `localityWait`. Left out, `Preferred` for a job with GPUs.
    pub node: Option<Strictness>,
    /// Nodes in few racks or switches, `Required` or `Preferred`. Left out, the job takes the best that is free.
    pub network: Option<Strictness>,
    /// The node label that `network` counts, one of the cluster's `topologyLabels`. Left out, the narrowest.
    #[schemars(transform = &text::LABEL_KEY)]
    pub level: Option<String>,
    /// The most values of that label that its nodes may have. Left out, the fewest that an idle cluster would need.
    #[schemars(transform = &COUNT)]
    pub domains: Option<u32>,
    /// How long it waits for what it prefers, such as `30m`, if that is less than the cluster's `localityWait`.
    #[schemars(transform = &time::SPAN_WITH_UNIT)]
    pub wait: Option<IntOrString>,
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
        self.into()
    }
}

impl Locality {
    pub(crate) fn read(&self) -> Result<types::Locality, Invalid> {
        let strictness = |given| match given {
            Strictness::Required => types::Strictness::Required,
            Strictness::Preferred => types::Strictness::Preferred,
        };
        Ok(types::Locality {
            node: self.node.map(strictness),
            network: self.network.map(strictness),
            level: text::LABEL_KEY.name("level", &self.level)?,
            domains: COUNT.read("domains", self.domains)?,
            wait: time::span_with_unit("wait", &self.wait)?,
        })
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = rules::one_gpu_count())]
pub struct Gpus {
    /// GPUs for the whole job, and no fewer than its nodes.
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
    /// The model, or one word of it, in any letter case, such as `v100`. Left out, any.
    #[serde(rename = "type")]
    #[schemars(transform = &text::GPU_TYPE)]
    pub model: Option<IntOrString>,
}

impl Gpus {
    pub fn read(&self) -> Result<Option<types::GpuRequest>, Invalid> {
        let (field, form, number): (_, fn(u32) -> GpuCount, _) =
            match (self.total, self.per_node, self.per_socket, self.per_task) {
                (Some(number), None, None, None) => ("total", GpuCount::Total, number),
                (None, Some(number), None, None) => ("perNode", GpuCount::PerNode, number),
                (None, None, Some(number), None) => ("perSocket", GpuCount::PerSocket, number),
                (None, None, None, Some(number)) => ("perTask", GpuCount::PerTask, number),
                _ => return Err(Invalid::new("perNode", rules::ONE_GPU_COUNT)),
            };
        GPU_COUNT.read(field, Some(number))?;
        let model = text::GPU_TYPE.name("type", &self.model)?;
        Ok((number > 0).then(|| types::GpuRequest { count: form(number), model }))
    }
}
