//! `scontrol update` of a running job's nodes, and the scripts that bring its variables up to date.

use hpcq_types::{counts, hostlist};
use itertools::Itertools;
use serde_json::{Map, Value};

use super::Caller;
use crate::options::Error;

/// Both in the job's order.
#[derive(Debug, PartialEq)]
pub struct Shrink {
    pub kept: Vec<String>,
    pub given_up: Vec<String>,
}

/// Whether these fields say only which nodes a job has.
pub(super) fn is_asked(fields: &Map<String, Value>) -> bool {
    !fields.is_empty() && fields.keys().all(|field| ["nodes", "nodeCounts", "nodeList"].contains(&field.as_str()))
}

impl Shrink {
    /// `node_list` is what job `id` has now.
    pub(super) fn new(fields: &Map<String, Value>, node_list: &str, id: u64) -> Result<Self, Error> {
        let refuse = |cause: &str, advice: String| Error::new(format!("{cause} for job {id}"), advice);
        let all = hostlist::expand(node_list).unwrap_or_default();
        let mut kept = all.clone();
        if let Some(list) = fields.get("nodeList") {
            let named = hostlist::expand(list.as_str().unwrap_or_default()).unwrap_or_default();
            kept.retain(|node| named.contains(node));
            if kept.len() < named.len() || kept.first() != all.first() {
                let advice = format!("list some of its nodes, {node_list}, with the first, which runs its script");
                return Err(refuse("Invalid node name specified", advice));
            }
        }
        if let Some(count) = fields.get("nodes") {
            let advice = || format!("a running job can only give up nodes; give one count, of at most {}", kept.len());
            let count = count.as_u64().filter(|count| *count <= kept.len() as u64);
            let count = count.ok_or_else(|| refuse("Requested operation is presently disabled", advice()))?;
            kept.truncate(count as usize);
        }
        Ok(Self { given_up: all.into_iter().filter(|node| !kept.contains(node)).collect(), kept })
    }

    /// Each file's name and text. As in Slurm, there are none outside a job.
    pub fn scripts(&self, id: u64, caller: &Caller) -> Option<[(String, String); 2]> {
        caller.variable("SLURM_JOB_ID")?;
        let (nodes, count) = (hostlist::compress(&self.kept), self.kept.len().to_string());
        let mut set = vec![
            ("SLURM_NODELIST", nodes.clone()),
            ("SLURM_JOB_NODELIST", nodes),
            ("SLURM_NNODES", count.clone()),
            ("SLURM_JOB_NUM_NODES", count),
        ];
        set.extend(self.cpus_per_node(caller).map(|cpus| ("SLURM_JOB_CPUS_PER_NODE", cpus)));
        let script = |ending: &str, assign: fn(&str, &str) -> String, unset: &str| {
            let unset = ["SLURM_NPROCS", "SLURM_NTASKS", "SLURM_TASKS_PER_NODE"].map(|name| format!("{unset} {name}"));
            let mut lines = set.iter().map(|(name, value)| assign(name, value)).chain(unset);
            (format!("slurm_job_{id}_resize.{ending}"), lines.join("\n") + "\n")
        };
        Some([
            script("sh", |name, value| format!("export {name}=\"{value}\""), "unset"),
            script("csh", |name, value| format!("setenv {name} \"{value}\""), "unsetenv"),
        ])
    }

    /// From the caller's variables, if those are this job's.
    fn cpus_per_node(&self, caller: &Caller) -> Option<String> {
        let nodes = hostlist::expand(caller.variable("SLURM_JOB_NODELIST")?).ok()?;
        let cpus = counts::expand(caller.variable("SLURM_JOB_CPUS_PER_NODE")?).ok()?;
        let kept = nodes.iter().zip(cpus).filter(|(node, _)| self.kept.contains(node)).map(|(_, cpus)| cpus);
        Some(kept.collect_vec()).filter(|cpus| cpus.len() == self.kept.len()).map(|cpus| counts::compress(&cpus))
    }
}
