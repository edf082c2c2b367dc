//! Checks that a start or a booking has all its job's tasks, and all that they asked for.

use std::collections::BTreeSet;

use hpcq_types::{AllocationUnit, GRES_LABEL_PREFIX, GpuCount, Hint, Memory, Request, Share, Specialized, gres_count};

use super::resource::{Resource, pinning, threads_per_core, usable_memory};
use super::{Claim, Verdict, require};
use crate::model::{Node, Pinning, Snapshot};

pub(super) fn check(snapshot: &Snapshot, claim: &Claim) -> Verdict {
    let shares = claim.shares;
    // The node for the script may have been moved to the front.
    let moved = usize::from(claim.is_start && claim.job.request.rules.batch.is_some() && !shares.is_empty());
    let in_order = shares[moved..].is_sorted_by_key(|share| (share.component, &share.node));
    let nodes: BTreeSet<_> = shares.iter().map(|share| &share.node).collect();
    require!(in_order && nodes.len() == shares.len(), "has nodes twice or out of order")?;
    let asked_for: usize = claim.parts().map(|(_, shares)| shares.len()).sum();
    require!(asked_for == shares.len(), "has a part that it did not ask for")?;
    claim.parts().try_for_each(|(request, shares)| part(snapshot, claim, request, shares))
}

fn part(snapshot: &Snapshot, claim: &Claim, request: &Request, shares: &[Share]) -> Verdict {
    require!(!shares.is_empty(), "has no node")?;

    let total = |amount: fn(&Share) -> u32| shares.iter().map(|share| u64::from(amount(share))).sum::<u64>();
    let (tasks, gpus, nodes) = (total(|share| share.tasks), total(|share| share.gpus), shares.len());
    if let Some(asked) = request.tasks {
        require!(tasks == u64::from(asked), "has {tasks} of its {asked} tasks placed")?;
    }
    if let Some(range) = request.nodes {
        // As in Slurm, a job gets no more nodes than it has tasks.
        let least = range.min.min(request.tasks.unwrap_or(u32::MAX)) as usize;
        let most = range.max as usize;
        require!((least..=most).contains(&nodes), "asked for {least} to {most} nodes and got {nodes}")?;
    }
    if let Some(GpuCount::Total(asked)) = request.gpus.as_ref().map(|gpus| gpus.count) {
        require!(gpus >= u64::from(asked), "asked for {asked} GPUs and got {gpus}")?;
    }
    // A node that does not exist is reported with the other rules for nodes.
    let mut placed = shares.iter().filter_map(|share| Some((share, snapshot.nodes.get(&share.node)?)));
    placed.try_for_each(|(share, node)| enough(claim, request, share, node).and(extras(claim, request, share, node)))
}

fn enough(claim: &Claim, request: &Request, share: &Share, node: &Node) -> Verdict {
    let at_least = |what: &str, given: u64, needed: u64| {
        require!(given >= needed, "needs {needed} {what} on {} and got {given}", node.name)
    };
    let tasks = u64::from(share.tasks);
    at_least("tasks", tasks, 1)?;
    match (request.tasks_per_node, request.tasks) {
        (Some(each), None) => at_least("tasks", tasks, each.into())?,
        (Some(most), Some(_)) => require!(share.tasks <= most, "has over {most} tasks on {}", node.name)?,
        (None, _) => {}
    }

    if !request.rules.task_nodes.is_empty() {
        let listed = request.rules.task_nodes.names().filter(|name| node.is_called(name)).count() as u64;
        require!(tasks == listed, "lists {listed} tasks on {} and has {tasks}", node.name)?;
    }
    at_least("bytes of scratch space", share.tmp_bytes, claim.job.request.tmp.unwrap_or(0))?;
    let gpu_tasks = tasks;
    // An overcommitted job's tasks share the CPUs of one.
    let tasks = if request.overcommit { 1 } else { tasks };

    let (threads, cpus_per_task) = (threads_per_core(node), u64::from(request.cpus_per_task.unwrap_or(1)));
    let (shape, unit) = (request.shape, claim.partition.unit);
    let single = shape.hint.filter(|hint| *hint != Hint::Multithread).map(|_| 1);
    let used = shape.threads_per_core.or(single).map_or(threads, |most| threads.min(most.max(1).into()));
    let is_packed =
        shape.hint == Some(Hint::Multithread) || matches!(unit, AllocationUnit::Thread | AllocationUnit::Memory);
    let cores = match shape.tasks_per_core.or((!is_packed).then_some(1)) {
        None => (tasks * cpus_per_task).div_ceil(used),
        Some(_) if cpus_per_task >= used => tasks * cpus_per_task.div_ceil(used),
        Some(most) => tasks.div_ceil((used / cpus_per_task.max(1)).min(most.max(1).into())),
    };
    let splits_cores = unit == AllocationUnit::Thread && pinning(node) != Pinning::None;
    if unit != AllocationUnit::Memory || claim.terms.exclusive {
        at_least("cores", share.cores.into(), cores)?;
        let cpus = if splits_cores { tasks * cpus_per_task } else { u64::from(share.cores) * threads };
        at_least("CPUs", share.cpus_given().into(), cpus)?;
    }
    if let Some(shared) = share.oversubscribed {
        let is_declared = claim.partition.oversubscribe == Some(shared.jobs_per_cpu)
            && !claim.terms.exclusive
            && (claim.job.request.oversubscribe || !claim.partition.oversubscribes_on_request);
        require!(is_declared && share.cpus == 0, "shares CPUs on {} against its partition's terms", node.name)?;
        require!(u64::from(shared.cpus) <= Resource::Cpus.usable(node), "has more CPUs than {} has", node.name)?;
    }
    let sockets = node.topology.cores.iter().map(|core| core.socket).collect::<BTreeSet<_>>().len() as u64;
    at_least("sockets", sockets, shape.sockets_per_node.unwrap_or(0).into())?;
    at_least("sockets", sockets, shape.tasks_per_socket.map_or(0, |most| tasks.div_ceil(most.max(1).into())))?;
    let cores_per_socket = node.topology.cores.len() as u64 / sockets.max(1);
    at_least("cores in a socket", cores_per_socket, shape.cores_per_socket.unwrap_or(0).into())?;
    at_least("threads in a core", threads, shape.threads_per_core.unwrap_or(0).into())?;
    at_least("CPUs counted against limits", share.cpus_asked.into(), tasks * cpus_per_task)?;

    let gpus = match request.gpus.as_ref().map(|gpus| gpus.count) {
        None => 0,
        Some(GpuCount::PerNode(count)) => count.into(),
        Some(GpuCount::PerTask(count)) => u64::from(count) * gpu_tasks,
        Some(GpuCount::PerSocket(count)) => u64::from(count) * sockets,
        // An exclusive job holds GPUs that it did not ask for, and needs no memory for those.
        Some(GpuCount::Total(_)) if claim.terms.exclusive => 0,
        Some(GpuCount::Total(_)) => share.gpus.into(),
    };
    at_least("GPUs", share.gpus.into(), gpus)?;
    if let Some(each) = request.tasks_per_gpu {
        at_least("GPUs for its tasks", share.gpus.into(), gpu_tasks.div_ceil(each.max(1).into()))?;
    }
    let floor = u64::from(request.min_cpus.unwrap_or(0)).max(gpus * u64::from(request.cpus_per_gpu.unwrap_or(0)));
    if unit != AllocationUnit::Memory || claim.terms.exclusive {
        let usable = u64::from(share.cpus_given()).min(u64::from(share.cores) * used);
        at_least("CPUs that its tasks may use", usable, floor)?;
    }
    at_least("CPUs counted against limits", share.cpus_asked.into(), floor)?;
    if let Some(specialized) = claim.job.request.specialized {
        let kept = match specialized {
            Specialized::Cores(cores) => u64::from(cores) * threads,
            Specialized::Threads(count) => count.into(),
        };
        let left = Resource::Cpus.usable(node).saturating_sub(share.cpus.into());
        require!(left >= kept && claim.terms.exclusive, "leaves the system {left} of {kept} CPUs on {}", node.name)?;
    }

    if claim.partition.shares_memory && pinning(node) != Pinning::Kubelet && share.memory_bytes == 0 {
        return Ok(());
    }
    let all_memory = usable_memory(node).saturating_sub(share.overhead.memory_bytes);
    let bytes = |memory: Memory| match memory {
        Memory::PerNode(bytes) => bytes,
        Memory::PerCpu(bytes) => {
            bytes.saturating_mul(floor.max(if splits_cores { tasks * cpus_per_task } else { cores * used }))
        }
        Memory::PerGpu(bytes) => bytes.saturating_mul(gpus),
        Memory::WholeNode => all_memory,
    };
    let default = || bytes(claim.partition.defaults.memory.unwrap_or(Memory::PerNode(1 << 30))).min(all_memory);
    at_least("bytes", share.memory_bytes, request.memory.map_or_else(default, bytes))
}

/// Generic resources, and those that the partition gives every pod.
fn extras(claim: &Claim, request: &Request, share: &Share, node: &Node) -> Verdict {
    let has = |name: &str, given: u64, needed: u64| {
        require!(given >= needed, "needs {needed} of {name} on {} and got {given}", node.name)
    };
    require!(share.overhead == claim.partition.overhead, "leaves out its pods' overhead")?;
    let requested = |resource| u64::from(share.resources.get(resource).copied().unwrap_or(0));
    for (resource, count) in &claim.partition.pod_resources {
        has(resource, requested(resource), (*count).into())?;
    }
    request.gres.iter().filter(|gres| gres.count > 0).try_for_each(|gres| {
        let known = claim.partition.generic_resources.iter().find(|known| known.name == gres.name);
        let known = known.ok_or_else(|| format!("asks for {}, which its partition lacks", gres.name))?;
        let serves = |key: &str| match &gres.kind {
            Some(kind) => key.eq_ignore_ascii_case(&format!("{}.{kind}", gres.name)),
            None => key == &*gres.name || key.starts_with(&format!("{}.", gres.name)),
        };
        let given = match (&known.resource, known.consumed) {
            _ if known.shares_gpu && share.gpus > 0 => return Ok(()),
            _ if known.shares_gpu => share.gpu_shares.into(),
            (Some(resource), true) => requested(resource),
            (Some(resource), false) => node.allocatable.devices.get(resource).copied().unwrap_or(0).into(),
            (None, true) => share.counts.iter().filter(|(key, _)| serves(key)).map(|it| *it.1).max().unwrap_or(0),
            (None, false) => {
                let labels =
                    node.labels.iter().filter(|(key, _)| key.strip_prefix(GRES_LABEL_PREFIX).is_some_and(serves));
                labels.filter_map(|(_, value)| gres_count(value)).max().unwrap_or(0)
            }
        };
        has(&gres.name, given, gres.count)
    })
}
