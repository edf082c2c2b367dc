//! The job as one pod sees it: a checked [`Launch`], with its lists expanded, and where the pod's files are.

use std::net::{IpAddr, Ipv4Addr};
use std::ops::Range;
use std::{env, fs};

use anyhow::{anyhow, ensure};
use hpcq_protocol::launch::{Asked, Component, LAUNCH_FILE, Launch, POD_ADDRESS_VARIABLE};
use hpcq_types::{counts, hostlist};

use crate::error::{self, Result, invalid_order};
use crate::paths::Paths;

/// A bound is needed because every rank is held in memory.
const MAX_TASKS: u64 = 1 << 24;

#[derive(Clone, Debug)]
pub struct Job {
    pub launch: Launch,
    pub paths: Paths,
    /// In rank order, and never empty.
    pub nodes: Vec<String>,
    /// How many tasks each node has.
    pub tasks: Vec<u32>,
    /// How many CPUs each node has.
    pub cpus: Vec<u32>,
    /// How many of those tasks may use, which is what Slurm counts.
    pub usable_cpus: Vec<u32>,
    /// One, unless the job is heterogeneous.
    pub parts: Vec<Part>,
    pub own_node: String,
}

/// One component of a heterogeneous job, or the whole of any other job.
#[derive(Clone, Debug)]
pub struct Part {
    /// Indexes into [`Job::nodes`]. Never empty.
    pub nodes: Range<usize>,
    pub memory_mebibytes: u64,
    pub asked: Asked,
}

impl Job {
    pub fn read(paths: &Paths) -> Result<Self> {
        let path = paths.shared(LAUNCH_FILE);
        let json = fs::read(&path).map_err(error::file("read", &path))?;
        let launch = serde_json::from_slice(&json).map_err(invalid_order)?;
        Self::new(launch, paths.clone()).map_err(invalid_order)
    }

    pub fn new(launch: Launch, paths: Paths) -> Result<Self> {
        let nodes = hostlist::expand(&launch.node_list)?;
        let tasks = counts::expand(&launch.tasks_per_node)?;
        let cpus = counts::expand(&launch.cpus_per_node)?;
        let usable = &launch.usable_cpus_per_node;
        let usable_cpus = if usable.is_empty() { cpus.clone() } else { counts::expand(usable)? };
        let rank = launch.node.rank as usize;
        ensure!(rank < nodes.len(), "nodeRank is {rank}, but nodeList has {} nodes", nodes.len());
        let are_complete = [&tasks, &cpus, &usable_cpus].iter().all(|counts| counts.len() == nodes.len());
        ensure!(are_complete, "tasksPerNode and cpusPerNode need one count for each node of nodeList");
        ensure!(nodes.len() == 1 || !launch.token.is_empty(), "a job of several nodes needs a token");
        ensure!(
            tasks.iter().copied().map(u64::from).sum::<u64>() <= MAX_TASKS,
            "tasksPerNode adds up to too many tasks"
        );
        let parts = parts(&launch, nodes.len())?;
        Ok(Self { own_node: nodes[rank].clone(), tasks, cpus, usable_cpus, parts, nodes, launch, paths })
    }

    pub fn has_script(&self) -> bool {
        self.launch.command.is_empty()
    }

    /// Whether an id such as `41` or `41_3` is this job's.
    pub fn is_named(&self, id: &str) -> bool {
        let of_array = self.launch.array.as_ref().map(|array| format!("{}_{}", array.job_id, array.index));
        id == self.launch.job_id.to_string() || Some(id) == of_array.as_deref()
    }

    pub fn is_head(&self) -> bool {
        self.launch.node.rank == 0
    }

    pub fn own_rank(&self) -> usize {
        self.launch.node.rank as usize
    }

    pub fn own_cpus(&self) -> u32 {
        self.cpus[self.own_rank()]
    }

    pub fn own_part(&self) -> &Part {
        &self.parts[self.parts.partition_point(|part| part.nodes.end <= self.own_rank())]
    }

    /// A job of one node can do without a pod address.
    pub fn own_address(&self) -> Result<IpAddr> {
        let text = env::var(POD_ADDRESS_VARIABLE).unwrap_or_default();
        if text.is_empty() && self.nodes.len() == 1 {
            return Ok(Ipv4Addr::LOCALHOST.into());
        }
        let expected = "the pod's IP address, such as 10.0.0.5";
        text.parse().map_err(|_| anyhow!("{POD_ADDRESS_VARIABLE} must hold {expected}, but holds {text:?}"))
    }
}

fn parts(launch: &Launch, nodes: usize) -> Result<Vec<Part>> {
    if launch.components.is_empty() {
        let (memory_mebibytes, asked) = (launch.node.memory_mebibytes, launch.asked.clone());
        return Ok(vec![Part { nodes: 0..nodes, memory_mebibytes, asked }]);
    }
    let mut end = 0;
    let part = |Component { nodes, memory_mebibytes, asked }| {
        end += nodes as usize;
        Part { nodes: end - nodes as usize..end, memory_mebibytes, asked }
    };
    let parts: Vec<_> = launch.components.iter().cloned().map(part).collect();
    let are_complete = end == nodes && parts.iter().all(|part| !part.nodes.is_empty());
    ensure!(are_complete, "each component needs a node, and together they need those of nodeList");
    Ok(parts)
}
