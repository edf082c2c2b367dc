//! Which of the job's CPUs and GPUs its running steps hold. It does no I/O.

use std::borrow::Cow;
use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::request::{Gpus, Grant, Memory, NodeGrant, Refusal, StepRequest, TaskCount};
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
    pub mebibytes: u64,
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
    /// The steps that hold memory, with their mebibytes.
    memory: Vec<(u32, u64)>,
}

pub struct Resources {
    nodes: Vec<Node>,
    /// The same with no step on them.
    idle: Vec<Node>,
    /// The nodes that have left the job.
    removed: BTreeSet<usize>,
}

impl Capacity {
    pub fn new(job: &Job, machine: &Machine) -> Self {
        let (gpus, mebibytes) = (machine.gpus.clone(), job.launch.node.memory_mebibytes);
        if !machine.owns_cpus {
            let count = job.own_cpus().min(hpcq_types::binding::MAX_IDS);
            return Self { cpus: vec![0; count as usize], threads_per_core: 1, gpus, mebibytes };
        }
        let threads_per_core = binding::threads_per_core(&machine.cpus) as u32;
        Self { cpus: machine.cpus.iter().map(|cpu| cpu.numa_node).collect(), threads_per_core, gpus, mebibytes }
    }
}

impl Resources {
    pub fn new(job: &Job, capacities: impl IntoIterator<Item = Capacity>) -> Self {
        let sizes = job.parts.iter().flat_map(|part| part.nodes.clone().map(|_| part.asked.cpus_per_task.unwrap_or(1)));
        let node = |((capacity, tasks), cpus_per_task): ((Capacity, &u32), u32)| Node {
            cpus: vec![None; capacity.cpus.len()],
            gpus: vec![None; capacity.gpus.len()],
            memory: Vec::new(),
            capacity,
            tasks: *tasks,
            cpus_per_task,
        };
        let nodes: Vec<_> = capacities.into_iter().zip(&job.tasks).zip(sizes).map(node).collect();
        Self { idle: nodes.clone(), nodes, removed: BTreeSet::new() }
    }

    pub fn remove_node(&mut self, node: usize) {
        self.removed.insert(node);
    }

    /// Whether they would fit if no other step ran.
    pub fn could_fit(&self, requests: &[StepRequest]) -> bool {
        requests.iter().all(|request| {
            let free: Vec<_> = self.idle.iter().map(|node| node.free_for(request)).collect();
            self.on_nodes_left(request).is_ok_and(|request| spread::spread(&request, &free).is_ok())
        })
    }

    fn on_nodes_left<'a>(&self, request: &'a StepRequest) -> Result<Cow<'a, StepRequest>, Refusal> {
        if self.removed.is_empty() {
            return Ok(Cow::Borrowed(request));
        } else if request.required.iter().any(|node| self.removed.contains(node)) {
            return Err(Refusal::Nodes("it names a node that the job no longer has".into()));
        }
        let candidates = request.candidates.iter().copied().filter(|node| !self.removed.contains(node)).collect();
        Ok(Cow::Owned(StepRequest { candidates, ..request.clone() }))
    }

    /// Grants a step its requests, which must be for different nodes.
    ///
    /// Returns none while other steps are in the way, and an error if the job is too small even without them.
    pub fn take(&mut self, step: u32, requests: &[StepRequest]) -> Result<Option<Grant>, Refusal> {
        let mut layouts = Vec::new();
        for request in requests {
            let request = &*self.on_nodes_left(request)?;
            let free = |nodes: &[Node]| nodes.iter().map(|node| node.free_for(request)).collect::<Vec<_>>();
            let alone = spread::spread(request, &free(&self.idle))?;
            // A step is as large as it would be alone, whatever else happens to run.
            let (nodes, tasks) = (alone.len() as u32, alone.iter().map(|(_, tasks)| tasks).sum());
            let sized = StepRequest {
                nodes: (request.nodes.0.min(nodes), nodes),
                tasks: TaskCount::Total(tasks),
                ..request.clone()
            };
            let is_free = |(node, _): &(usize, u32)| self.nodes[*node].is_idle();
            layouts.push(if request.overlap || alone.iter().all(is_free) {
                Some(alone)
            } else {
                spread::spread(&sized, &free(&self.nodes)).ok()
            });
        }
        let Some(layouts) = layouts.into_iter().collect::<Option<Vec<_>>>() else { return Ok(None) };
        let grant = |(request, layout): (&StepRequest, Vec<(usize, u32)>)| {
            let count = layout.len() as u32;
            let on_node = |(index, (node, tasks)): (u32, (usize, u32))| {
                let gpus = match request.gpus {
                    Gpus::Shared => None,
                    Gpus::PerNode(gpus) => Some(gpus),
                    Gpus::PerTask(gpus) => Some(gpus.saturating_mul(tasks)),
                    Gpus::Total(gpus) => Some(gpus / count + u32::from(index < gpus % count)),
                };
                let holder = if request.overlap { &mut self.idle[node].clone() } else { &mut self.nodes[node] };
                let gpus = gpus.map(|gpus| hold(&mut holder.gpus, step, gpus, |_| true));
                let cpus = holder.hold_cpus(request, step, tasks, gpus.as_deref());
                let mebibytes = holder.hold_memory(request, step, tasks, cpus.len(), gpus.as_ref().map(Vec::len));
                NodeGrant { node, tasks, cpus, gpus, mebibytes }
            };
            (0..).zip(layout).map(on_node).collect()
        };
        Ok(Some(Grant { step, parts: requests.iter().zip(layouts).map(grant).collect() }))
    }

    /// A quick look, for when many different steps wait. If it is false, [`Self::take`] would grant nothing.
    pub fn may_fit(&self, requests: &[StepRequest]) -> bool {
        let has_cpu = |node: &usize| self.nodes.get(*node).is_some_and(|node| node.cpus.contains(&None));
        requests.iter().all(|request| {
            request.overlap
                || request.overcommit
                || request.candidates.iter().any(has_cpu) && request.required.iter().all(has_cpu)
        })
    }

    pub fn release(&mut self, step: u32, nodes: &[usize]) {
        for node in nodes {
            let Node { cpus, gpus, memory, .. } = &mut self.nodes[*node];
            cpus.iter_mut().chain(gpus).filter(|owner| **owner == Some(step)).for_each(|owner| *owner = None);
            memory.retain(|(owner, _)| *owner != step);
        }
    }
}

impl Node {
    fn is_idle(&self) -> bool {
        self.cpus.iter().chain(&self.gpus).all(Option::is_none) && self.memory.is_empty()
    }

    fn free_mebibytes(&self) -> u64 {
        self.capacity.mebibytes.saturating_sub(self.memory.iter().map(|(_, mebibytes)| mebibytes).sum())
    }

    /// Returns the step's limit. That counts every CPU that it may run on, though it holds memory only for its own.
    fn hold_memory(
        &mut self,
        request: &StepRequest,
        step: u32,
        tasks: u32,
        cpus: usize,
        gpus: Option<usize>,
    ) -> Option<u64> {
        let times = |each: u64, count: usize| each.saturating_mul(count as u64);
        let (held, limit) = match request.memory {
            Memory::Shared => return None,
            Memory::PerNode(mebibytes) => (mebibytes, mebibytes),
            Memory::PerCpu(each) => {
                (times(each, cpus.min(tasks as usize * self.cost(request) as usize)), times(each, cpus))
            }
            Memory::PerGpu(each) => [times(each, gpus.unwrap_or(self.gpus.len())); 2].into(),
        };
        self.memory.push((step, held));
        Some(limit).filter(|limit| (1..self.capacity.mebibytes).contains(limit))
    }

    /// How many CPUs a task takes, with the threads that it leaves idle.
    fn cost(&self, request: &StepRequest) -> u32 {
        let of_core = request.tasks_per_core.map_or(1, |tasks| self.capacity.threads_per_core.div_ceil(tasks.max(1)));
        match request.threads_per_core.filter(|threads| (1..self.capacity.threads_per_core).contains(threads)) {
            Some(threads) => request.cpus_per_task.div_ceil(threads).saturating_mul(self.capacity.threads_per_core),
            None => request.cpus_per_task.max(of_core).max(1),
        }
    }

    fn free_for(&self, request: &StepRequest) -> Free {
        let (cpus, gpus) = (count_free(&self.cpus), count_free(&self.gpus));
        let cost = self.cost(request);
        // A job's tasks may have been planned to share CPUs.
        let is_planned_size = cpus as usize == self.cpus.len() && cost <= self.cpus_per_task;
        let tasks =
            (cpus / cost).max(if is_planned_size && request.tasks != TaskCount::Filling { self.tasks } else { 0 });
        let (is_as_planned, fits_a_task) =
            (cost == self.cpus_per_task, is_planned_size || cost as usize <= self.cpus.len());
        Free {
            planned_tasks: self.tasks,
            is_as_planned,
            tasks,
            fits_a_task,
            cpus,
            cost,
            gpus,
            mebibytes: self.free_mebibytes(),
        }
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
