//! A claim has all its job's tasks, and all that they asked for.

use std::collections::BTreeSet;

use super::space::{threads_per_core, usable_memory};
use super::{Claim, Verdict, require};
use crate::model::{GpuCount, Memory, Node, Share, Snapshot};

pub(super) fn check(snapshot: &Snapshot, claim: &Claim) -> Verdict {
    let (request, shares) = (&claim.job.request, claim.shares);
    require(!shares.is_empty(), || "has no node".into())?;
    require(shares.is_sorted_by(|left, right| left.node < right.node), || "has nodes twice or out of order".into())?;

    let total = |amount: fn(&Share) -> u32| shares.iter().map(|share| u64::from(amount(share))).sum::<u64>();
    let (tasks, gpus, nodes) = (total(|share| share.tasks), total(|share| share.gpus), shares.len());
    if let Some(asked) = request.tasks {
        require(tasks == u64::from(asked), || format!("has {tasks} of its {asked} tasks placed"))?;
    }
    if let Some(range) = request.nodes {
        // As in Slurm, a job gets no more nodes than it has tasks.
        let least = range.min.min(request.tasks.unwrap_or(u32::MAX)) as usize;
        let most = (range.max as usize).max(request.required_nodes.len());
        require((least..=most).contains(&nodes), || format!("asked for {least} to {most} nodes and got {nodes}"))?;
    }
    if let Some(GpuCount::Total(asked)) = request.gpus.as_ref().map(|gpus| gpus.count) {
        require(gpus >= u64::from(asked), || format!("asked for {asked} GPUs and got {gpus}"))?;
    }
    // A node that does not exist is reported with the other rules for nodes.
    shares
        .iter()
        .try_for_each(|share| snapshot.nodes.get(&share.node).map_or(Ok(()), |node| enough(claim, share, node)))
}

fn enough(claim: &Claim, share: &Share, node: &Node) -> Verdict {
    let request = &claim.job.request;
    let at_least = |what: &str, given: u64, needed: u64| {
        require(given >= needed, || format!("needs {needed} {what} on {} and got {given}", node.name))
    };
    let tasks = u64::from(share.tasks);
    at_least("tasks", tasks, 1)?;
    match (request.tasks_per_node, request.tasks) {
        (Some(each), None) => at_least("tasks", tasks, each.into())?,
        (Some(most), Some(_)) => require(share.tasks <= most, || format!("has over {most} tasks on {}", node.name))?,
        (None, _) => {}
    }

    let (threads, cpus_per_task) = (threads_per_core(node), u64::from(request.cpus_per_task.unwrap_or(1)));
    let cores = tasks * cpus_per_task.div_ceil(threads);
    at_least("cores", share.cores.into(), cores)?;
    at_least("CPUs", share.cpus.into(), u64::from(share.cores) * threads)?;
    at_least("CPUs counted against limits", share.cpus_asked.into(), tasks * cpus_per_task)?;

    let gpus = match request.gpus.as_ref().map(|gpus| gpus.count) {
        None => 0,
        Some(GpuCount::PerNode(count)) => count.into(),
        Some(GpuCount::PerTask(count)) => u64::from(count) * tasks,
        Some(GpuCount::PerSocket(count)) => {
            let sockets: BTreeSet<u32> = node.topology.cores.iter().map(|core| core.socket).collect();
            u64::from(count) * sockets.len() as u64
        }
        // An exclusive job holds GPUs that it did not ask for, and needs no memory for those.
        Some(GpuCount::Total(_)) if claim.terms.exclusive => 0,
        Some(GpuCount::Total(_)) => share.gpus.into(),
    };
    at_least("GPUs", share.gpus.into(), gpus)?;

    let bytes = |memory: Memory| match memory {
        Memory::PerNode(bytes) => bytes,
        Memory::PerCpu(bytes) => bytes.saturating_mul(cores).saturating_mul(threads),
        Memory::PerGpu(bytes) => bytes.saturating_mul(gpus),
        Memory::WholeNode => usable_memory(node),
    };
    let default =
        || bytes(claim.partition.defaults.memory.unwrap_or(Memory::PerNode(1 << 30))).min(usable_memory(node));
    at_least("bytes", share.memory_bytes, request.memory.map_or_else(default, bytes))
}
