//! Reads `nodes.toml`: groups of equal nodes.

use std::collections::BTreeMap;
use std::error::Error;
use std::num::NonZeroUsize;
use std::sync::Arc;

use hpcq_api::invalid::require;
use hpcq_api::validation::{at_most, memory, text};
use hpcq_api::{DEFAULT_GPU_RESOURCE, GPU_TYPE_LABELS, Invalid, nodes};
use hpcq_sched::{Capacity, Gpu, Node, Topology};
use hpcq_types::Name;
use serde::Deserialize;

use super::report::Agent;

const MOST_NODES: usize = 100_000;
const MOST_CPUS: u64 = 8192;
const MOST_GPUS: u32 = 1024;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    nodes: Vec<Group>,
    /// Labels that number runs of so many nodes, in order of name.
    #[serde(default)]
    network: BTreeMap<String, NonZeroUsize>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Group {
    /// A Slurm host list.
    names: String,
    sockets: u32,
    cores_per_socket: u32,
    threads_per_core: Option<u32>,
    /// What jobs may use.
    memory: String,
    /// Their scratch space.
    tmp: Option<String>,
    #[serde(default)]
    gpus: u32,
    gpu_type: Option<String>,
    gpu_resource: Option<String>,
    #[serde(default)]
    labels: BTreeMap<String, String>,
    agent: Option<Agent>,
}

pub(super) fn parse(text: &str) -> Result<BTreeMap<Name, Node>, Box<dyn Error>> {
    let mut nodes = BTreeMap::new();
    let file = toml::from_str::<File>(text)?;
    for (index, group) in file.nodes.into_iter().enumerate() {
        group.add(&mut nodes).map_err(|error| error.within(&format!("nodes[{index}]")))?;
    }
    for (label, size) in file.network {
        text::LABEL_KEY.check("network", &label)?;
        for (position, node) in nodes.values_mut().enumerate() {
            node.labels.entry(label.clone()).or_insert_with(|| (position / size + 1).to_string());
        }
    }
    Ok(nodes)
}

impl Group {
    fn add(self, nodes: &mut BTreeMap<Name, Node>) -> Result<(), Invalid> {
        let names = nodes::host_list("names", &Some(self.names.clone()))?.unwrap_or_default();
        at_most(MOST_NODES, "names", nodes.len() + names.len())?;
        let model = self.node()?;
        for name in names {
            let mut node = Node { name: name.clone(), ..model.clone() };
            node.labels.insert("kubernetes.io/hostname".to_owned(), name.to_string());
            let repeated = nodes.insert(name.clone(), node).is_some();
            require(!repeated, "names", &format!("{name} is listed twice; put each node in one group"))?;
        }
        Ok(())
    }

    fn node(self) -> Result<Node, Invalid> {
        let (sockets, threads) = (self.sockets, self.threads_per_core.unwrap_or(1));
        let cpus = u64::from(sockets.saturating_mul(self.cores_per_socket)) * u64::from(threads);
        let shape =
            format!("times coresPerSocket and threadsPerCore must be from 1 to {MOST_CPUS}, such as 2, 16 and 4");
        require((1..=MOST_CPUS).contains(&cpus), "sockets", &shape)?;
        require(self.gpus <= MOST_GPUS, "gpus", &format!("must be at most {MOST_GPUS}, such as 4"))?;

        let mut labels = self.labels;
        labels.extend(self.gpu_type.map(|model| (GPU_TYPE_LABELS[0].to_owned(), model)));
        for (key, value) in &labels {
            text::LABEL_KEY.check("labels", key).and(text::LABEL_VALUE.check("labels", value))?;
        }
        let model = GPU_TYPE_LABELS.iter().find_map(|label| labels.get(*label)).map(|model| Name::from(model.as_str()));
        let resource = text::RESOURCE.name("gpuResource", &self.gpu_resource)?.unwrap_or(DEFAULT_GPU_RESOURCE.into());
        let gpu = |index| Gpu {
            resource: resource.clone(),
            model: model.clone(),
            numa_node: Some(index * sockets / self.gpus),
        };
        let topology = Topology {
            gpus: (0..self.gpus).map(gpu).collect(),
            ..Topology::uniform(sockets, self.cores_per_socket, threads)
        };
        let allocatable = Capacity {
            millicpus: cpus * 1000,
            memory_bytes: memory::amount("memory", &Some(self.memory))?.unwrap_or_default(),
            tmp_bytes: memory::amount("tmp", &self.tmp)?.unwrap_or_default(),
            pods: sockets * self.cores_per_socket * threads,
            devices: (self.gpus > 0).then_some((resource, self.gpus)).into_iter().collect(),
        };
        let mut node = Node { labels, topology: Arc::new(topology), allocatable, ..Node::default() };
        if let Some(agent) = self.agent {
            agent.describe(&mut node).map_err(|error| error.within("agent"))?;
        }
        Ok(node)
    }
}
