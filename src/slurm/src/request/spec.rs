//! The spec that options build. It serializes as an HpcJob's, whose own type needs Kubernetes' crates.

use std::collections::BTreeMap;

use hpcq_protocol::container::Container;
use hpcq_types::array;
use serde::Serialize;
use serde_with::skip_serializing_none;

use crate::options::{Nodes, Setting, Value};

/// The command that makes a job.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Command {
    /// `sbatch` or `salloc`.
    Allocating,
    Srun,
}

/// It holds only what was asked for.
#[derive(Clone, Debug, Default, Serialize)]
pub struct JobSpec {
    /// That of the job, or of its first component.
    #[serde(flatten)]
    pub size: Size,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub components: Vec<Size>,
    /// The fields that all components share, by the names in the table of options. A test holds those to the CRD.
    #[serde(flatten)]
    pub shared: BTreeMap<&'static str, Value>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub arguments: Vec<String>,
    #[serde(skip_serializing_if = "Container::is_default")]
    pub container: Container,
    pub submitter: Submitter,
    /// The option that each field comes from, to blame for a bad value.
    #[serde(skip)]
    pub sources: BTreeMap<&'static str, Setting>,
}

/// What each component of a heterogeneous job has of its own.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Size {
    pub nodes: Option<Nodes>,
    pub tasks: Option<u64>,
    pub tasks_per_node: Option<u64>,
    pub cpus_per_task: Option<u64>,
    /// A quantity, or the number 0 for all of it.
    pub memory: Option<Value>,
    pub memory_per_cpu: Option<String>,
    pub gpus: Option<Gpus>,
    pub gres: Option<String>,
    pub constraint: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Gpus {
    #[serde(flatten)]
    pub count: GpuCount,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum GpuCount {
    Total(u64),
    PerNode(u64),
    PerSocket(u64),
    PerTask(u64),
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize)]
pub struct Submitter {
    pub directory: String,
    pub script: Option<std::path::PathBuf>,
}

impl JobSpec {
    /// Sets the field that has this name in an HpcJob.
    pub(super) fn set(&mut self, field: &'static str, value: impl Into<Value>, source: &Setting) {
        self.sources.insert(field, source.clone());
        match (field, value.into()) {
            ("nodes", Value::Nodes(nodes)) => {
                self.shared.remove("nodeCounts");
                self.size.nodes = Some(nodes);
            }
            ("nodes", Value::Text(list)) => {
                let counts = array::parse_indexes(&list).unwrap_or_default();
                let ends = counts.first().zip(counts.last());
                self.size.nodes = ends.map(|(least, most)| Nodes { least: least.into(), most: most.into() });
                self.set("nodeCounts", list, source);
            }
            ("tasks", Value::Number(tasks)) => self.size.tasks = Some(tasks),
            ("tasksPerNode", Value::Number(tasks)) => self.size.tasks_per_node = Some(tasks),
            ("cpusPerTask", Value::Number(cpus)) => self.size.cpus_per_task = Some(cpus),
            ("memory", memory) => self.size.memory = Some(memory),
            ("memoryPerCpu", Value::Text(memory)) => self.size.memory_per_cpu = Some(memory),
            ("gres", Value::Text(gres)) => self.size.gres = Some(gres),
            ("constraint", Value::Text(constraint)) => self.size.constraint = Some(constraint),
            (_, value) => drop(self.shared.insert(field, value)),
        }
    }

    pub(super) fn set_default(&mut self, field: &'static str, value: impl Into<Value>, source: &Setting) {
        if !self.sources.contains_key(field) {
            self.set(field, value, source);
        }
    }

    /// Whether its `--nodes` allows this many.
    pub(super) fn allows_nodes(&self, count: u64) -> bool {
        let is_listed =
            |list: &str| array::parse_indexes(list).is_ok_and(|all| all.iter().any(|it| u64::from(it) == count));
        self.size.nodes.is_none_or(|asked| (asked.least..=asked.most).contains(&count))
            && self.text("nodeCounts").is_none_or(is_listed)
    }

    pub(super) fn text(&self, field: &str) -> Option<&str> {
        if let Some(Value::Text(text)) = self.shared.get(field) { Some(text) } else { None }
    }

    pub(super) fn number(&self, field: &str) -> Option<u64> {
        self.shared.get(field)?.as_u64()
    }

    pub(super) fn set_node_count(&mut self, count: u64, source: &Setting) {
        self.set("nodes", Value::Nodes(Nodes { least: count, most: count }), source);
    }
}

impl Size {
    pub(super) fn least_nodes(&self) -> u64 {
        self.nodes.map_or(1, |nodes| nodes.least)
    }

    /// Its number of nodes, if it gives just one.
    pub(super) fn exact_nodes(&self) -> Option<u64> {
        self.nodes.filter(|nodes| nodes.least == nodes.most).map(|nodes| nodes.least)
    }

    /// Its number of tasks, if that does not depend on the nodes that it gets.
    pub(super) fn exact_tasks(&self) -> Option<u64> {
        self.tasks.or_else(|| Some(self.tasks_per_node?.saturating_mul(self.exact_nodes()?)))
    }

    /// The number of tasks on every one of its nodes, if that is certain.
    pub(super) fn exact_tasks_per_node(&self) -> Option<u64> {
        match (self.tasks, self.tasks_per_node, self.exact_nodes()) {
            (None, each, _) => Some(each.unwrap_or(1)),
            (Some(tasks), _, Some(1)) | (Some(tasks @ 1), ..) => Some(tasks),
            (Some(tasks), _, Some(nodes)) if tasks == nodes => Some(1),
            (Some(tasks), Some(each), nodes) if nodes.unwrap_or(tasks / each) * each == tasks => {
                Some(each).filter(|_| nodes.is_some() || self.nodes.is_none())
            }
            _ => None,
        }
    }

    pub(super) fn least_tasks(&self) -> Option<u64> {
        self.tasks.or_else(|| Some(self.tasks_per_node?.saturating_mul(self.least_nodes())))
    }
}
