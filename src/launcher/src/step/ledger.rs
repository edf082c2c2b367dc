//! Which of the job's CPUs and GPUs its running steps hold. It does no I/O.

use serde::{Deserialize, Serialize};

use super::spread::{self, Room};
use crate::binding;
use crate::job::Job;
use crate::machine::Machine;

/// What a node has for steps.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Capacity {
    /// The NUMA node of each, in the order of [`Machine::cpus`].
    pub cpus: Vec<u32>,
    pub threads_per_core: u32,
    pub gpus: Vec<Option<u32>>,
}

/// What a step asks of one part of the job. Nodes are places in [`Job::nodes`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Want {
    /// Those that it may use.
    pub candidates: Vec<usize>,
    /// Those that it must use.
    pub required: Vec<usize>,
    /// Each mention in `required` is one task.
    pub arbitrary: bool,
    /// The fewest and the most.
    pub nodes: Option<(u32, u32)>,
    pub tasks: Option<u32>,
    pub tasks_per_node: Option<u32>,
    pub cpus_per_task: u32,
    pub threads_per_core: Option<u32>,
    pub gpus: Gpus,
    /// Fill each node before the next.
    pub pack: bool,
    /// Run only on the CPUs that it holds, not on the idle ones too.
    pub exact: bool,
    /// Hold nothing, and mind no other step.
    pub overlap: bool,
    pub overcommit: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Gpus {
    /// It sees all, and holds none.
    #[default]
    Shared,
    PerNode(u32),
    PerTask(u32),
    Total(u32),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Grant {
    pub step: u32,
    /// For each want.
    pub parts: Vec<Vec<NodeGrant>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeGrant {
    pub node: usize,
    pub tasks: u32,
    pub cpus: Vec<u32>,
    pub gpus: Option<Vec<u32>>,
}

#[derive(Clone)]
struct Node {
    capacity: Capacity,
    /// As the job was planned.
    tasks: u32,
    cpus_per_task: u32,
    /// The step that holds each.
    cpus: Vec<Option<u32>>,
    gpus: Vec<Option<u32>>,
}

#[derive(Clone)]
pub struct Ledger {
    nodes: Vec<Node>,
    next_step: u32,
}

impl Capacity {
    pub fn new(job: &Job, machine: &Machine) -> Self {
        let gpus = machine.gpus.clone();
        if !machine.owns_cpus {
            let count = job.own_cpus().min(hpcq_types::binding::MAX_IDS);
            return Self { cpus: vec![0; count as usize], threads_per_core: 1, gpus };
        }
        let threads_per_core = binding::threads_per_core(&machine.cpus) as u32;
        Self { cpus: machine.cpus.iter().map(|cpu| cpu.numa_node).collect(), threads_per_core, gpus }
    }
}

impl Ledger {
    pub fn new(job: &Job, capacities: impl IntoIterator<Item = Capacity>) -> Self {
        let sizes = job.parts.iter().flat_map(|part| part.nodes.clone().map(|_| part.asked.cpus_per_task.unwrap_or(1)));
        let node = |((capacity, tasks), cpus_per_task): ((Capacity, &u32), u32)| Node {
            cpus: vec![None; capacity.cpus.len()],
            gpus: vec![None; capacity.gpus.len()],
            capacity,
            tasks: *tasks,
            cpus_per_task,
        };
        // A job's command is step 0.
        let next_step = u32::from(!job.has_script());
        Self { nodes: capacities.into_iter().zip(&job.tasks).zip(sizes).map(node).collect(), next_step }
    }

    /// Gives none while other steps are in the way, and an error if the job is too small even without them.
    /// The wants must be for different nodes.
    pub fn take(&mut self, wants: &[Want]) -> Result<Option<Grant>, String> {
        let mut idle = self.nodes.clone();
        idle.iter_mut().for_each(|node| node.release(|_| true));
        let mut layouts = Vec::new();
        for want in wants {
            let rooms = |nodes: &[Node]| nodes.iter().map(|node| node.room(want)).collect::<Vec<_>>();
            let alone = spread::spread(want, &rooms(&idle))?;
            // A step is as large as it would be alone, whatever else happens to run.
            let (nodes, tasks) = (alone.len() as u32, alone.iter().map(|(_, tasks)| tasks).sum());
            let fewest = want.nodes.map_or(if want.tasks.is_some() { 1 } else { nodes }, |(fewest, _)| fewest);
            let sized = Want { nodes: Some((fewest.min(nodes), nodes)), tasks: Some(tasks), ..want.clone() };
            layouts.push(if want.overlap { Some(alone) } else { spread::spread(&sized, &rooms(&self.nodes)).ok() });
        }
        let Some(layouts) = layouts.into_iter().collect::<Option<Vec<_>>>() else { return Ok(None) };
        let step = self.next_step;
        self.next_step = step.wrapping_add(1);
        let grant = |(want, layout): (&Want, Vec<(usize, u32)>)| {
            let (nodes, count) = (if want.overlap { &mut idle } else { &mut self.nodes }, layout.len() as u32);
            let share = |(place, (node, tasks)): (u32, (usize, u32))| {
                let gpus = match want.gpus {
                    Gpus::Shared => None,
                    Gpus::PerNode(gpus) => Some(gpus),
                    Gpus::PerTask(gpus) => Some(gpus.saturating_mul(tasks)),
                    Gpus::Total(gpus) => Some(gpus / count + u32::from(place < gpus % count)),
                };
                let gpus = gpus.map(|gpus| hold(&mut nodes[node].gpus, step, gpus, |_| true));
                NodeGrant { node, tasks, cpus: nodes[node].hold_cpus(want, step, tasks, gpus.as_deref()), gpus }
            };
            (0..).zip(layout).map(share).collect()
        };
        Ok(Some(Grant { step, parts: wants.iter().zip(layouts).map(grant).collect() }))
    }

    pub fn release(&mut self, step: u32) {
        self.nodes.iter_mut().for_each(|node| node.release(|holder| holder == step));
    }
}

impl Node {
    fn release(&mut self, is_over: impl Fn(u32) -> bool) {
        for holder in self.cpus.iter_mut().chain(&mut self.gpus) {
            holder.take_if(|step| is_over(*step));
        }
    }

    /// A task's CPUs, with the threads that it leaves idle.
    fn cost(&self, want: &Want) -> u32 {
        match want.threads_per_core.filter(|threads| (1..self.capacity.threads_per_core).contains(threads)) {
            Some(threads) => want.cpus_per_task.div_ceil(threads).saturating_mul(self.capacity.threads_per_core),
            None => want.cpus_per_task.max(1),
        }
    }

    fn room(&self, want: &Want) -> Room {
        let (cpus, gpus) = (free(&self.cpus), free(&self.gpus));
        let is_as_planned = cpus as usize == self.cpus.len() && self.cost(want) <= self.cpus_per_task;
        let tasks = match (want.overcommit, is_as_planned) {
            (true, _) => u32::MAX,
            (false, true) => self.tasks.max(cpus / self.cost(want)),
            (false, false) => cpus / self.cost(want),
        };
        Room { planned_tasks: self.tasks, tasks, cpus, gpus }
    }

    /// Returns the CPUs that the step may run on.
    fn hold_cpus(&mut self, want: &Want, step: u32, tasks: u32, gpus: Option<&[u32]>) -> Vec<u32> {
        let whole_cores = |cpus: u32| cpus.checked_next_multiple_of(self.capacity.threads_per_core).unwrap_or(cpus);
        let fits = |tasks: u32, cpus, room| tasks.saturating_mul(whole_cores(cpus)) <= room;
        // Tasks get cores to themselves, unless the job or the step has too many for that.
        let apart = fits(self.tasks, self.cpus_per_task, self.cpus.len() as u32)
            && fits(tasks, self.cost(want), free(&self.cpus));
        let each = if apart { whole_cores(self.cost(want)) } else { self.cost(want) };
        let gpus = gpus.map_or_else(|| Vec::from_iter(0..self.gpus.len() as u32), <[u32]>::to_vec);
        for task in 0..tasks as usize {
            let near = gpus.get(task * gpus.len() / tasks as usize).and_then(|gpu| self.capacity.gpus[*gpu as usize]);
            let beside = hold(&mut self.cpus, step, each, |cpu| Some(self.capacity.cpus[cpu]) == near);
            hold(&mut self.cpus, step, each - beside.len() as u32, |_| true);
        }
        let may_use = |holder: Option<u32>| holder.map_or(!want.exact, |holder| holder == step);
        let usable: Vec<_> =
            (0..).zip(&self.cpus).filter(|(_, holder)| may_use(**holder)).map(|(cpu, _)| cpu).collect();
        // Only an overcommitted step can find none.
        if usable.is_empty() { (0..self.cpus.len() as u32).collect() } else { usable }
    }
}

fn free(holders: &[Option<u32>]) -> u32 {
    holders.iter().filter(|holder| holder.is_none()).count() as u32
}

/// Takes up to `count` of the free places that suit.
fn hold(holders: &mut [Option<u32>], step: u32, count: u32, suits: impl Fn(usize) -> bool) -> Vec<u32> {
    let open = holders.iter_mut().enumerate().filter(|(place, holder)| holder.is_none() && suits(*place));
    let take = |(place, holder): (usize, &mut Option<u32>)| {
        *holder = Some(step);
        place as u32
    };
    open.take(count as usize).map(take).collect()
}
