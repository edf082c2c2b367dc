//! Chooses a step's nodes, and how many tasks each gets.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::request::{Gpus, StepRequest};

/// Slurm's default `MaxTasksPerNode`, which also bounds an overcommitted step.
const MAX_TASKS_PER_NODE: u32 = 512;

/// What a node has free for one request.
pub struct Free {
    pub planned_tasks: u32,
    /// How many tasks its free CPUs allow.
    pub tasks: u32,
    pub cpus: u32,
    pub gpus: u32,
}

/// Each node with its tasks, in the job's order, or why the step does not fit.
pub fn spread(request: &StepRequest, free: &[Free]) -> Result<Vec<(usize, u32)>, String> {
    let mut mentions = BTreeMap::<usize, u32>::new();
    request.required.iter().for_each(|node| *mentions.entry(*node).or_default() += 1);
    let (required, candidates) = (mentions.len() as u32, request.candidates.len() as u32);
    let (fewest, most) = match request.nodes {
        _ if request.arbitrary => (required, required),
        Some((fewest, most)) => (fewest.max(required), most.max(required)),
        None if required > 0 => (required, required),
        None => (1, candidates),
    };
    let most = most.min(candidates).min(request.tasks.unwrap_or(u32::MAX));
    // A total of GPUs is divided among a known number of nodes, each of which gets some.
    let (fewest, most) = match request.gpus {
        Gpus::Total(gpus @ 1..) => (most.min(gpus.max(fewest)).max(fewest), most.min(gpus.max(fewest))),
        _ => (fewest, most),
    };
    if most < required {
        return Err(format!("the {required} listed nodes need a task each"));
    }
    if fewest > candidates || most == 0 {
        return Err(format!("it asks for {fewest} nodes, and only {candidates} of the job's are open to it"));
    }
    let most_tasks = |node: usize| free.get(node).map_or(0, |free| task_limit(request, free, most));
    let too_large = || "More processors or GPUs requested than the job has on those nodes".to_owned();
    if request.arbitrary {
        let fits = mentions.iter().all(|(node, tasks)| *tasks <= most_tasks(*node));
        return if fits { Ok(mentions.into_iter().collect()) } else { Err(too_large()) };
    }

    let mut open: Vec<_> = request.candidates.iter().copied().filter(|node| most_tasks(*node) > 0).collect();
    open.sort_by_key(|node| !mentions.contains_key(node));
    let total = |nodes: &[usize]| nodes.iter().take(most as usize).map(|node| most_tasks(*node)).sum::<u32>();
    if request.tasks.is_some_and(|tasks| total(&open) < tasks) {
        open.sort_by_key(|node| (!mentions.contains_key(node), Reverse(most_tasks(*node))));
    }
    open.truncate(most as usize);
    if let Some(tasks) = request.tasks.filter(|_| request.pack) {
        open.truncate(
            (fewest as usize..open.len()).find(|count| total(&open[..*count]) >= tasks).unwrap_or(open.len()),
        );
    }
    open.sort_unstable();
    let usual = |node: usize| request.tasks_per_node.unwrap_or(free[node].planned_tasks.min(most_tasks(node))).max(1);
    let tasks = request.tasks.unwrap_or_else(|| open.iter().map(|node| usual(*node)).fold(0, u32::saturating_add));
    if open.len() < fewest.min(most) as usize
        || total(&open) < tasks
        || mentions.keys().any(|node| most_tasks(*node) == 0)
    {
        return Err(too_large());
    }

    let mut layout: Vec<_> = open.into_iter().map(|node| (node, 1)).collect();
    let mut left = tasks - layout.len() as u32;
    // First up to the job's own plan, so that a step of the job's size is laid out as the job was.
    let ceilings: [&dyn Fn(usize) -> u32; 2] = [&|node| usual(node).min(most_tasks(node)), &most_tasks];
    for ceiling in &ceilings[usize::from(request.pack)..] {
        while left > 0 && layout.iter().any(|(node, tasks)| *tasks < ceiling(*node)) {
            for (node, tasks) in &mut layout {
                let more = ceiling(*node).saturating_sub(*tasks).min(left).min(if request.pack { u32::MAX } else { 1 });
                (*tasks, left) = (*tasks + more, left - more);
            }
        }
    }
    Ok(layout)
}

/// How many tasks fit on a node, in a step of so many nodes.
fn task_limit(request: &StepRequest, free: &Free, nodes: u32) -> u32 {
    let needing = |gpus| if free.gpus >= gpus { u32::MAX } else { 0 };
    let by_gpus = match request.gpus {
        Gpus::Shared => u32::MAX,
        Gpus::PerNode(gpus) => needing(gpus),
        Gpus::PerTask(gpus) => free.gpus.checked_div(gpus).unwrap_or(u32::MAX),
        Gpus::Total(gpus) => needing(gpus.div_ceil(nodes)),
    };
    let most = MAX_TASKS_PER_NODE.max(free.planned_tasks).max(free.cpus);
    free.tasks.min(by_gpus).min(request.tasks_per_node.unwrap_or(most)).min(most)
}
