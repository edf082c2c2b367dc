//! Chooses a step's nodes, and how many tasks each gets.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::ledger::{Gpus, Want};

/// Slurm's own default, which also bounds an overcommitted step.
const MAX_TASKS_PER_NODE: u32 = 512;

/// What a node has free for one want.
pub struct Room {
    pub planned_tasks: u32,
    /// As far as CPUs go.
    pub tasks: u32,
    pub cpus: u32,
    pub gpus: u32,
}

/// Each node with its tasks, in the job's order, or why the step does not fit.
pub fn spread(want: &Want, rooms: &[Room]) -> Result<Vec<(usize, u32)>, String> {
    let mut mentions = BTreeMap::<usize, u32>::new();
    want.required.iter().for_each(|node| *mentions.entry(*node).or_default() += 1);
    let (required, candidates) = (mentions.len() as u32, want.candidates.len() as u32);
    let (fewest, most) = match want.nodes {
        _ if want.arbitrary => (required, required),
        Some((fewest, most)) => (fewest.max(required), most.max(required)),
        None if required > 0 => (required, required),
        None => (1, candidates),
    };
    let most = most.min(candidates).min(want.tasks.unwrap_or(u32::MAX));
    // A total of GPUs is divided among a known number of nodes, each of which gets some.
    let (fewest, most) = match want.gpus {
        Gpus::Total(gpus @ 1..) => (most.min(gpus.max(fewest)).max(fewest), most.min(gpus.max(fewest))),
        _ => (fewest, most),
    };
    if most < required {
        return Err(format!("the {required} listed nodes need a task each"));
    }
    if fewest > candidates || most == 0 {
        return Err(format!("it asks for {fewest} nodes, and only {candidates} of the job's are open to it"));
    }
    let room = |node: usize| rooms.get(node).map_or(0, |room| limit(want, room, most));
    let too_large = || "More processors or GPUs requested than the job has on those nodes".to_owned();
    if want.arbitrary {
        let fits = mentions.iter().all(|(node, tasks)| *tasks <= room(*node));
        return if fits { Ok(mentions.into_iter().collect()) } else { Err(too_large()) };
    }

    let mut open: Vec<_> = want.candidates.iter().copied().filter(|node| room(*node) > 0).collect();
    open.sort_by_key(|node| !mentions.contains_key(node));
    let total = |nodes: &[usize]| nodes.iter().take(most as usize).map(|node| room(*node)).sum::<u32>();
    if want.tasks.is_some_and(|tasks| total(&open) < tasks) {
        open.sort_by_key(|node| (!mentions.contains_key(node), Reverse(room(*node))));
    }
    open.truncate(most as usize);
    if let Some(tasks) = want.tasks.filter(|_| want.pack) {
        open.truncate(
            (fewest as usize..open.len()).find(|count| total(&open[..*count]) >= tasks).unwrap_or(open.len()),
        );
    }
    open.sort_unstable();
    let usual = |node: usize| want.tasks_per_node.unwrap_or(rooms[node].planned_tasks.min(room(node))).max(1);
    let tasks = want.tasks.unwrap_or_else(|| open.iter().map(|node| usual(*node)).fold(0, u32::saturating_add));
    if open.len() < fewest.min(most) as usize || total(&open) < tasks || mentions.keys().any(|node| room(*node) == 0) {
        return Err(too_large());
    }

    let mut layout: Vec<_> = open.into_iter().map(|node| (node, 1)).collect();
    let mut left = tasks - layout.len() as u32;
    // First up to the job's own plan, so that a step of the job's size is laid out as the job was.
    let ceilings: [&dyn Fn(usize) -> u32; 2] = [&|node| usual(node).min(room(node)), &room];
    for ceiling in &ceilings[usize::from(want.pack)..] {
        while left > 0 && layout.iter().any(|(node, tasks)| *tasks < ceiling(*node)) {
            for (node, tasks) in &mut layout {
                let more = ceiling(*node).saturating_sub(*tasks).min(left).min(if want.pack { u32::MAX } else { 1 });
                (*tasks, left) = (*tasks + more, left - more);
            }
        }
    }
    Ok(layout)
}

fn limit(want: &Want, room: &Room, nodes: u32) -> u32 {
    let needing = |gpus| if room.gpus >= gpus { u32::MAX } else { 0 };
    let by_gpus = match want.gpus {
        Gpus::Shared => u32::MAX,
        Gpus::PerNode(gpus) => needing(gpus),
        Gpus::PerTask(gpus) => room.gpus.checked_div(gpus).unwrap_or(u32::MAX),
        Gpus::Total(gpus) => needing(gpus.div_ceil(nodes)),
    };
    let most = MAX_TASKS_PER_NODE.max(room.planned_tasks).max(room.cpus);
    room.tasks.min(by_gpus).min(want.tasks_per_node.unwrap_or(most)).min(most)
}
