//! A checked [`Launch`], with its lists expanded.

use std::net::{IpAddr, Ipv4Addr};
use std::ops::Range;
use std::{env, fs};

use hpcq_protocol::launch::{Asked, Component, LAUNCH_FILE, Launch, POD_ADDRESS_VARIABLE};
use hpcq_types::{counts, hostlist};

use crate::error::Error;
use crate::paths::Paths;

/// A bound is needed because every rank is held in memory.
const MAX_TASKS: u32 = 1 << 24;

#[derive(Clone, Debug)]
pub struct Job {
    pub launch: Launch,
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
    pub fn read(paths: &Paths) -> Result<Self, Error> {
        let path = paths.shared(LAUNCH_FILE);
        let json = fs::read(&path).map_err(Error::file("read", &path))?;
        Self::new(serde_json::from_slice(&json).map_err(invalid)?)
    }

    pub fn new(launch: Launch) -> Result<Self, Error> {
        let nodes = hostlist::expand(&launch.node_list).map_err(invalid)?;
        let tasks = counts::expand(&launch.tasks_per_node).map_err(invalid)?;
        let cpus = counts::expand(&launch.cpus_per_node).map_err(invalid)?;
        let usable =
            Some(&launch.usable_cpus_per_node).filter(|text| !text.is_empty()).unwrap_or(&launch.cpus_per_node);
        let usable_cpus = counts::expand(usable).map_err(invalid)?;
        let rank = launch.node_rank as usize;
        if rank >= nodes.len() {
            return Err(invalid(format!("nodeRank is {rank}, but nodeList has {} nodes", nodes.len())));
        }
        if [&tasks, &cpus, &usable_cpus].iter().any(|counts| counts.len() != nodes.len()) {
            return Err(invalid("tasksPerNode and cpusPerNode need one count for each node of nodeList"));
        }
        if nodes.len() > 1 && launch.token.is_empty() {
            return Err(invalid("a job of several nodes needs a token"));
        }
        if tasks.iter().map(|count| u64::from(*count)).sum::<u64>() > MAX_TASKS.into() {
            return Err(invalid("tasksPerNode adds up to too many tasks"));
        }
        let parts = parts(&launch, nodes.len())?;
        Ok(Self { own_node: nodes[rank].clone(), tasks, cpus, usable_cpus, parts, nodes, launch })
    }

    pub fn has_script(&self) -> bool {
        self.launch.command.is_empty()
    }

    pub fn is_head(&self) -> bool {
        self.launch.node_rank == 0
    }

    pub fn own_rank(&self) -> usize {
        self.launch.node_rank as usize
    }

    pub fn own_cpus(&self) -> u32 {
        self.cpus[self.own_rank()]
    }

    pub fn own_part(&self) -> &Part {
        &self.parts[self.parts.partition_point(|part| part.nodes.end <= self.own_rank())]
    }

    /// A job of one node can do without a pod address.
    pub fn own_address(&self) -> Result<IpAddr, Error> {
        let text = env::var(POD_ADDRESS_VARIABLE).unwrap_or_default();
        if text.is_empty() && self.nodes.len() == 1 {
            return Ok(Ipv4Addr::LOCALHOST.into());
        }
        text.parse().map_err(|_| Error::PodAddress(text))
    }
}

fn parts(launch: &Launch, nodes: usize) -> Result<Vec<Part>, Error> {
    if launch.components.is_empty() {
        let (memory_mebibytes, asked) = (launch.memory_mebibytes, launch.asked.clone());
        return Ok(vec![Part { nodes: 0..nodes, memory_mebibytes, asked }]);
    }
    let mut end = 0;
    let part = |Component { nodes, memory_mebibytes, asked }| {
        end += nodes as usize;
        Part { nodes: end - nodes as usize..end, memory_mebibytes, asked }
    };
    let parts: Vec<_> = launch.components.iter().cloned().map(part).collect();
    if end != nodes || parts.iter().any(|part| part.nodes.is_empty()) {
        return Err(invalid("each component needs a node, and together they need those of nodeList"));
    }
    Ok(parts)
}

fn invalid(cause: impl ToString) -> Error {
    Error::Launch(cause.to_string())
}
