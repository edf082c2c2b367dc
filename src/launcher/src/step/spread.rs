//! Chooses a step's nodes, and how many tasks each gets.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::request::{Gpus, Memory, Refusal, StepRequest, TaskCount};

/// Slurm's default `MaxTasksPerNode`, which also bounds an overcommitted step.
const MAX_TASKS_PER_NODE: u32 = 512;

/// What a node has free for one request.
pub struct Free {
    pub planned_tasks: u32,
    /// The step's tasks are of the job's own size.
    pub is_as_planned: bool,
    /// How many tasks its free CPUs allow.
    pub tasks: u32,
    /// It has the CPUs for one task, if not free.
    pub fits_a_task: bool,
    pub cpus: u32,
    /// How many CPUs a task takes.
    pub cost: u32,
    pub gpus: u32,
    pub mebibytes: u64,
}

/// Each node with its tasks, in the job's order, or why the step does not fit.
pub fn spread(request: &StepRequest, free: &[Free]) -> Result<Vec<(usize, u32)>, Refusal> {
    let mut mentions = BTreeMap::<usize, u32>::new();
    request.required.iter().for_each(|node| *mentions.entry(*node).or_default() += 1);
    let (required, candidates) = (mentions.len() as u32, request.candidates.len() as u32);
    let (fewest, most) = if request.arbitrary { (required, required) } else { request.nodes };
    let total = if let TaskCount::Total(tasks) = request.tasks { Some(tasks) } else { None };
    let (fewest, most) = (fewest.max(required), most.max(required).min(candidates).min(total.unwrap_or(u32::MAX)));
    // A total of GPUs is divided among a known number of nodes, each of which gets some.
    let (fewest, most) = match request.gpus {
        Gpus::Total(gpus @ 1..) => (most.min(gpus.max(fewest)).max(fewest), most.min(gpus.max(fewest))),
        _ => (fewest, most),
    };
    if most < required {
        return Err(Refusal::Nodes(format!("the {required} listed nodes need a task each")));
    }
    if fewest > candidates || most == 0 {
        return Err(Refusal::Nodes(format!(
            "it asks for {fewest} nodes, and only {candidates} of the job's are open to it"
        )));
    }
    let most_tasks =
        |node: usize| free.get(node).map_or(0, |free| limits(request, free, most).into_iter().min().unwrap_or(0));
    let too_large = || refusal(request, free, most);
    if request.arbitrary {
        let fits = mentions.iter().all(|(node, tasks)| *tasks <= most_tasks(*node));
        return if fits { Ok(mentions.into_iter().collect()) } else { Err(too_large()) };
    }

    let mut open: Vec<_> = request.candidates.iter().copied().filter(|node| most_tasks(*node) > 0).collect();
    open.sort_by_key(|node| !mentions.contains_key(node));
    let room = |nodes: &[usize]| nodes.iter().take(most as usize).map(|node| most_tasks(*node)).sum::<u32>();
    if total.is_some_and(|tasks| room(&open) < tasks) {
        open.sort_by_key(|node| (!mentions.contains_key(node), Reverse(most_tasks(*node))));
    }
    open.truncate(most as usize);
    // A step that packs its tasks, or names its nodes, takes no more nodes than it needs.
    if let Some(total) = total.filter(|_| request.pack || required > 0) {
        let is_enough =
            |nodes: &[usize]| nodes.iter().map(|node| free[*node].tasks.min(most_tasks(*node))).sum::<u32>() >= total;
        open.truncate((fewest as usize..open.len()).find(|count| is_enough(&open[..*count])).unwrap_or(open.len()));
    }
    open.sort_unstable();
    let usual = |node: &usize| match request.tasks {
        TaskCount::Filling => free[*node].tasks.min(most_tasks(*node)).max(1),
        _ => free[*node].planned_tasks.min(most_tasks(*node)).max(1),
    };
    let tasks = total.unwrap_or_else(|| open.iter().map(usual).sum());
    if open.len() < fewest.min(most) as usize
        || room(&open) < tasks
        || mentions.keys().any(|node| most_tasks(*node) == 0)
    {
        return Err(too_large());
    }

    // A step of the job's own size is laid out as the job was.
    let is_whole_job =
        tasks == open.iter().map(usual).sum::<u32>() && open.iter().all(|node| free[*node].is_as_planned);
    if total.is_none() || is_whole_job && !request.pack && request.plane.is_none() {
        return Ok(open.iter().map(|node| (*node, usual(node))).collect());
    }
    let mut layout: Vec<_> = open.into_iter().map(|node| (node, 1)).collect();
    let mut left = tasks - layout.len() as u32;
    // An overcommitted step shares CPUs only once all are taken.
    let ceilings: [&dyn Fn(usize) -> u32; 2] = [&|node| free[node].tasks.min(most_tasks(node)), &most_tasks];
    for (ceiling, turn) in
        ceilings.into_iter().zip([if request.pack { u32::MAX } else { request.plane.unwrap_or(1).max(1) }, 1])
    {
        while left > 0 && layout.iter().any(|(node, tasks)| *tasks < ceiling(*node)) {
            for (node, tasks) in &mut layout {
                let more = ceiling(*node).saturating_sub(*tasks).min(left).min(turn - *tasks % turn);
                (*tasks, left) = (*tasks + more, left - more);
            }
        }
    }
    Ok(layout)
}

/// How many tasks a node's CPUs, GPUs and memory each allow, in a step of so many nodes.
fn limits(request: &StepRequest, free: &Free, nodes: u32) -> [u32; 3] {
    let needing = |is_there: bool| if is_there { u32::MAX } else { 0 };
    let each = |mebibytes: u64| {
        free.mebibytes.checked_div(mebibytes).map_or(u32::MAX, |tasks| tasks.min(u32::MAX.into()) as u32)
    };
    let (by_gpus, gpus) = match request.gpus {
        Gpus::Shared => (u32::MAX, free.gpus),
        Gpus::PerNode(gpus) => (needing(free.gpus >= gpus), gpus),
        Gpus::PerTask(gpus) => (free.gpus.checked_div(gpus).unwrap_or(u32::MAX), gpus),
        Gpus::Total(gpus) => (needing(free.gpus >= gpus.div_ceil(nodes)), gpus.div_ceil(nodes)),
    };
    let by_memory = match request.memory {
        Memory::Shared => u32::MAX,
        Memory::PerNode(mebibytes) => needing(free.mebibytes >= mebibytes),
        Memory::PerCpu(mebibytes) if request.overcommit && each(mebibytes) >= free.cpus => u32::MAX,
        Memory::PerCpu(mebibytes) => each(mebibytes.saturating_mul(free.cost.into())),
        Memory::PerGpu(mebibytes) if matches!(request.gpus, Gpus::PerTask(_)) => {
            each(mebibytes.saturating_mul(gpus.into()))
        }
        Memory::PerGpu(mebibytes) => needing(each(mebibytes) >= gpus),
    };
    let most = MAX_TASKS_PER_NODE.max(free.planned_tasks).max(free.cpus);
    [if request.overcommit && free.fits_a_task { most } else { free.tasks.min(most) }, by_gpus, by_memory]
}

/// Blames whichever of the three allows the fewest tasks.
fn refusal(request: &StepRequest, free: &[Free], nodes: u32) -> Refusal {
    let all =
        Vec::from_iter(request.candidates.iter().filter_map(|node| Some(limits(request, free.get(*node)?, nodes))));
    let room = |kind: usize| all.iter().map(|limits| limits[kind].min(limits[0])).sum::<u32>();
    match (0..3).min_by_key(|kind| room(*kind)) {
        Some(1) if room(1) == 0 => Refusal::Gpus,
        Some(2) => Refusal::Memory,
        _ => {
            let tasks =
                if let TaskCount::Total(tasks) = request.tasks { format!("{tasks} tasks") } else { "tasks".into() };
            Refusal::Processors(format!("{tasks} of {} CPUs on {nodes} of its nodes", request.cpus_per_task))
        }
    }
}
