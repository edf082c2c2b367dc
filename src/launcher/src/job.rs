//! A checked [`Launch`], with its lists expanded.

use std::net::{IpAddr, Ipv4Addr};
use std::ops::Range;
use std::{env, fs};

use hpcq_launcher::protocol::{LAUNCH_FILE, Launch, POD_ADDRESS_VARIABLE};
use hpcq_slurm::{counts, hostlist};

use crate::error::Error;
use crate::places::Places;

#[derive(Clone, Debug)]
pub struct Job {
    pub launch: Launch,
    /// In rank order, and never empty.
    pub nodes: Vec<String>,
    pub own_node: String,
    pub own_cpus: u32,
    /// Ranks of this node's tasks.
    pub own_tasks: Range<u32>,
    pub task_count: u32,
}

impl Job {
    pub fn read(places: &Places) -> Result<Self, Error> {
        let path = places.input(LAUNCH_FILE);
        let json = fs::read(&path).map_err(Error::file("read", &path))?;
        Self::new(serde_json::from_slice(&json).map_err(invalid)?)
    }

    pub fn new(launch: Launch) -> Result<Self, Error> {
        let nodes = hostlist::expand(&launch.node_list).map_err(invalid)?;
        let tasks = counts::expand(&launch.tasks_per_node).map_err(invalid)?;
        let cpus = counts::expand(&launch.cpus_per_node).map_err(invalid)?;
        let rank = launch.node_rank as usize;
        if rank >= nodes.len() {
            return Err(invalid(format!("nodeRank is {rank}, but nodeList has {} nodes", nodes.len())));
        }
        if tasks.len() != nodes.len() || cpus.len() != nodes.len() {
            return Err(invalid("tasksPerNode and cpusPerNode need one count for each node of nodeList"));
        }
        if nodes.len() > 1 && launch.token.is_empty() {
            return Err(invalid("a job of several nodes needs a token"));
        }
        let task_count = tasks.iter().try_fold(0_u32, |total, count| total.checked_add(*count));
        let task_count = task_count.ok_or_else(|| invalid("tasksPerNode adds up to too many tasks"))?;
        let first_task: u32 = tasks[..rank].iter().sum();
        let own_tasks = first_task..first_task + tasks[rank];
        Ok(Self { own_node: nodes[rank].clone(), own_cpus: cpus[rank], own_tasks, task_count, nodes, launch })
    }

    pub fn has_script(&self) -> bool {
        self.launch.command.is_empty()
    }

    pub fn is_head(&self) -> bool {
        self.launch.node_rank == 0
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

fn invalid(cause: impl ToString) -> Error {
    Error::Launch(cause.to_string())
}
