//! Which of the job's CPUs and GPUs its running steps hold. It does no I/O.

use serde::{Deserialize, Serialize};

use super::request::{Gpus, Grant, NodeGrant, StepRequest};
use super::spread::{self, Free};
use crate::binding;
use crate::job::Job;
use crate::pod::machine::Machine;

/// What a node has for steps.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Capacity {
    /// The NUMA node of each CPU, in the order of [`Machine::cpus`].
    pub cpus: Vec<u32>,
    pub threads_per_core: u32,
    /// The NUMA node of each GPU.
    pub gpus: Vec<Option<u32>>,
}

#[derive(Clone)]
struct Node {
    capacity: Capacity,
    /// How many tasks the job was planned with here.
    tasks: u32,
    cpus_per_task: u32,
    /// The step that holds each CPU and GPU.
    cpus: Vec<Option<u32>>,
    gpus: Vec<Option<u32>>,
}

#[derive(Clone)]
pub struct Resources {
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

impl Resources {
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

    /// Grants a new step its requests, which must be for different nodes.
    ///
    /// Returns none while other steps are in the way, and an error if the job is too small even without them.
    pub fn take(&mut self, requests: &[StepRequest]) -> Result<Option<Grant>, String> {
        let mut idle = self.nodes.clone();
        idle.iter_mut().for_each(|node| node.release(|_| true));
        let mut layouts = Vec::new();
        for request in requests {
            let free = |nodes: &[Node]| nodes.iter().map(|node| node.free_for(request)).collect::<Vec<_>>();
            let alone = spread::spread(request, &free(&idle))?;
            // A step is as large as it would be alone, whatever else happens to run.
            let (nodes, tasks) = (alone.len() as u32, alone.iter().map(|(_, tasks)| tasks).sum());
            let fewest = request.nodes.map_or(if request.tasks.is_some() { 1 } else { nodes }, |(fewest, _)| fewest);
            let sized = StepRequest { nodes: Some((fewest.min(nodes), nodes)), tasks: Some(tasks), ..request.clone() };
            layouts.push(if request.overlap { Some(alone) } else { spread::spread(&sized, &free(&self.nodes)).ok() });
        }
        let Some(layouts) = layouts.into_iter().collect::<Option<Vec<_>>>() else { return Ok(None) };
        let step = self.next_step;
        self.next_step = step.wrapping_add(1);
        let grant = |(request, layout): (&StepRequest, Vec<(usize, u32)>)| {
            let (nodes, count) = (if request.overlap { &mut idle } else { &mut self.nodes }, layout.len() as u32);
            let on_node = |(index, (node, tasks)): (u32, (usize, u32))| {
                let gpus = match request.gpus {
                    Gpus::Shared => None,
                    Gpus::PerNode(gpus) => Some(gpus),
                    Gpus::PerTask(gpus) => Some(gpus.saturating_mul(tasks)),
                    Gpus::Total(gpus) => Some(gpus / count + u32::from(index < gpus % count)),
                };
                let gpus = gpus.map(|gpus| hold(&mut nodes[node].gpus, step, gpus, |_| true));
                NodeGrant { node, tasks, cpus: nodes[node].hold_cpus(request, step, tasks, gpus.as_deref()), gpus }
            };
            (0..).zip(layout).map(on_node).collect()
        };
        Ok(Some(Grant { step, parts: requests.iter().zip(layouts).map(grant).collect() }))
    }

    pub fn release(&mut self, step: u32) {
        self.nodes.iter_mut().for_each(|node| node.release(|owner| owner == step));
    }
}

impl Node {
    fn release(&mut self, is_over: impl Fn(u32) -> bool) {
        for owner in self.cpus.iter_mut().chain(&mut self.gpus) {
            owner.take_if(|step| is_over(*step));
        }
    }

    /// How many CPUs a task takes, with the threads that it leaves idle.
    fn cost(&self, request: &StepRequest) -> u32 {
        match request.threads_per_core.filter(|threads| (1..self.capacity.threads_per_core).contains(threads)) {
            Some(threads) => request.cpus_per_task.div_ceil(threads).saturating_mul(self.capacity.threads_per_core),
            None => request.cpus_per_task.max(1),
        }
    }

    fn free_for(&self, request: &StepRequest) -> Free {
        let (cpus, gpus) = (count_free(&self.cpus), count_free(&self.gpus));
        let is_as_planned = cpus as usize == self.cpus.len() && self.cost(request) <= self.cpus_per_task;
        let tasks = match (request.overcommit, is_as_planned) {
            (true, _) => u32::MAX,
            (false, true) => self.tasks.max(cpus / self.cost(request)),
            (false, false) => cpus / self.cost(request),
        };
        Free { planned_tasks: self.tasks, tasks, cpus, gpus }
    }

    /// Holds CPUs for a step's tasks, near their GPUs. Returns the CPUs that the step may run on.
    fn hold_cpus(&mut self, request: &StepRequest, step: u32, tasks: u32, gpus: Option<&[u32]>) -> Vec<u32> {
        let whole_cores = |cpus: u32| cpus.checked_next_multiple_of(self.capacity.threads_per_core).unwrap_or(cpus);
        let fits = |tasks: u32, cpus, free| tasks.saturating_mul(whole_cores(cpus)) <= free;
        // Tasks get cores to themselves, unless the job or the step has too many for that.
        let apart = fits(self.tasks, self.cpus_per_task, self.cpus.len() as u32)
            && fits(tasks, self.cost(request), count_free(&self.cpus));
        let each = if apart { whole_cores(self.cost(request)) } else { self.cost(request) };
        let gpus = gpus.map_or_else(|| Vec::from_iter(0..self.gpus.len() as u32), <[u32]>::to_vec);
        for task in 0..tasks as usize {
            let near = gpus.get(task * gpus.len() / tasks as usize).and_then(|gpu| self.capacity.gpus[*gpu as usize]);
            let beside = hold(&mut self.cpus, step, each, |cpu| Some(self.capacity.cpus[cpu]) == near);
            hold(&mut self.cpus, step, each - beside.len() as u32, |_| true);
        }
        let may_use = |owner: Option<u32>| owner.map_or(!request.exact, |owner| owner == step);
        let usable: Vec<_> = (0..).zip(&self.cpus).filter(|(_, owner)| may_use(**owner)).map(|(cpu, _)| cpu).collect();
        // Only an overcommitted step can find none.
        if usable.is_empty() { (0..self.cpus.len() as u32).collect() } else { usable }
    }
}

fn count_free(owners: &[Option<u32>]) -> u32 {
    owners.iter().filter(|owner| owner.is_none()).count() as u32
}

/// Gives a step up to `count` of the free CPUs or GPUs that suit. Returns their indexes.
fn hold(owners: &mut [Option<u32>], step: u32, count: u32, suits: impl Fn(usize) -> bool) -> Vec<u32> {
    let open = owners.iter_mut().enumerate().filter(|(index, owner)| owner.is_none() && suits(*index));
    let take = |(index, owner): (usize, &mut Option<u32>)| {
        *owner = Some(step);
        index as u32
    };
    open.take(count as usize).map(take).collect()
}
