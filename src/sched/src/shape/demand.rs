//! A request's size with its defaults filled in, and what that comes to on one node.

use hpcq_types::{AllocationUnit, GpuCount, Memory, Oversubscribed, Request, Spread};

use super::packing::Packing;
use crate::cluster::{Hardware, Pool, Room};
use crate::model::Pinning;
use crate::number::to_u32;
use crate::reason::Need;

/// More than any node has. It bounds a search in room that is taken to be endless.
const MOST_GPUS: u32 = 1024;

/// A job's size, with its defaults filled in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Demand {
    pub min_nodes: u32,
    pub max_nodes: u32,
    /// It takes as many nodes as it can get, rather than as few as will do.
    pub widest: bool,
    /// In total. `None` is the same number on every node.
    pub tasks: Option<u32>,
    pub min_tasks_per_node: u32,
    pub max_tasks_per_node: u32,
    pub packing: Packing,
    /// The fewest threads for each GPU that it asks for, or zero.
    pub cpus_per_gpu: u32,
    /// If not zero, a node's tasks follow from its part of a total of GPUs.
    pub tasks_per_gpu: u32,
    /// How many tasks a node is dealt at a time.
    pub dealt_by: u32,
    pub memory: Memory,
    pub gpus: Option<GpuCount>,
    /// Parts of one GPU, on each node.
    pub gpu_shares: u32,
    pub exclusive: bool,
    pub shares_memory: bool,
    /// How many jobs may share each of its CPUs, if more than one.
    pub oversubscribe: Option<u32>,
    /// On a reported node, its CPUs, memory and GPUs must be aligned.
    pub aligned: bool,
    pub span_limit: Option<SpanLimit>,
}

/// How far a job may spread through the network.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SpanLimit {
    /// An index into the topology labels.
    pub level: usize,
    /// How many racks or switches of that level. `None` is the fewest that it would need on idle nodes.
    pub domains: Option<u32>,
}

/// What policy says of a job's number of nodes.
#[derive(Clone, Copy)]
pub struct NodeBounds {
    /// For a job that gives no number.
    pub default: u32,
    pub min: u32,
    pub max: u32,
}

impl NodeBounds {
    pub const NONE: Self = Self { default: 1, min: 1, max: u32::MAX };
}

/// The part of a job that one node could take, or is dealt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Portion {
    pub tasks: u32,
    /// Towards a total that is spread over the nodes; zero for other requests.
    pub gpus: u32,
}

impl Demand {
    pub fn new(request: &Request, exclusive: bool, pool: &Pool, bounds: NodeBounds) -> Self {
        let (gpus, unit) = (request.gpu_count(), pool.partition.unit);
        // An exclusive job has the whole GPUs, if a plugin offers them whole.
        let shares = pool.extras.gpu_shares.as_ref().filter(|shares| !exclusive || shares.resource.is_some());
        let dealt_by = match request.spread {
            Some(Spread::Cyclic) => 1,
            Some(Spread::Plane(tasks)) => tasks.max(1),
            // As in Slurm, these load their nodes evenly.
            _ if request.rules.spread_job || request.overcommit || request.tasks_per_node.is_some() => 1,
            // Every node has CPUs for several tasks anyway.
            None if exclusive || request.min_cpus.is_some() || request.cpus_per_gpu.is_some() => 1,
            None | Some(Spread::Block) => u32::MAX,
        };
        let tasks = request.tasks.map(|tasks| tasks.max(1));
        let per_node = request.tasks_per_node.map(|tasks| tasks.max(1));
        let mut demand = Self {
            min_nodes: 1,
            max_nodes: 1,
            widest: request.rules.spread_job || request.nodes.is_some() && !request.rules.use_min_nodes,
            tasks,
            min_tasks_per_node: if tasks.is_some() { 1 } else { per_node.unwrap_or(1) },
            max_tasks_per_node: per_node.or(tasks).unwrap_or(1),
            packing: Packing::new(unit, request),
            cpus_per_gpu: request.cpus_per_gpu.filter(|_| gpus.is_some()).unwrap_or(0),
            tasks_per_gpu: request.tasks_per_gpu.filter(|_| tasks.is_some()).unwrap_or(0),
            dealt_by,
            memory: request.memory_with(&pool.partition.defaults, exclusive),
            gpus,
            gpu_shares: shares.map_or(0, |shares| shares.count),
            exclusive,
            shares_memory: pool.partition.shares_memory && !exclusive && unit != AllocationUnit::Memory,
            oversubscribe: (pool.partition.oversubscribe)
                .filter(|_| !exclusive && matches!(unit, AllocationUnit::Core | AllocationUnit::Thread)),
            aligned: false,
            span_limit: None,
        };
        let required = to_u32(pool.required.len());
        demand.count_nodes(request, required.max(pool.rules.as_ref().map_or(0, |rules| rules.counted_nodes())), bounds);
        if !request.rules.task_nodes.is_empty() {
            demand.max_nodes = demand.max_nodes.min(required.max(1));
        }
        if let Some(GpuCount::Total(gpus)) = gpus.filter(|_| !request.gpu_types.is_empty()) {
            // Every node has the same GPUs. If they do not divide, the counts disagree.
            let nodes = demand.min_nodes;
            let divides = request.gpu_types.iter().all(|(_, count)| count % nodes == 0);
            demand.max_nodes = demand.max_nodes.min(if divides { nodes } else { nodes - 1 });
            let each = gpus.div_ceil(nodes);
            if demand.tasks_per_gpu > 0 {
                demand.max_tasks_per_node = each.saturating_mul(std::mem::take(&mut demand.tasks_per_gpu));
            }
            demand.gpus = Some(GpuCount::PerNode(each));
        }
        // A limit that the job cannot keep to is left for the limit to report.
        if demand.min_nodes < demand.max_nodes && demand.fewest_nodes(&pool.kinds) <= bounds.max {
            demand.max_nodes = demand.max_nodes.min(bounds.max);
        }
        demand
    }

    /// What every node of a heterogeneous job has, whichever part it serves.
    pub fn of_parts<'d>(parts: impl Iterator<Item = &'d Self> + Clone, pool: &Pool) -> Self {
        let nodes = |count: fn(&Self) -> u32| parts.clone().map(count).fold(0, u32::saturating_add);
        let least = Request { memory: Some(Memory::PerNode(1)), ..Request::default() };
        let exclusive = parts.clone().any(|part| part.exclusive);
        Self {
            min_nodes: nodes(|part| part.min_nodes),
            max_nodes: nodes(|part| part.max_nodes),
            ..Self::new(&least, exclusive, pool, NodeBounds::NONE)
        }
    }

    fn count_nodes(&mut self, request: &Request, required: u32, bounds: NodeBounds) {
        let (mut min, mut max) = match (request.nodes, self.tasks) {
            (Some(range), _) => (range.min.max(1), range.max.max(range.min).max(1)),
            (None, Some(tasks)) => {
                let min = tasks.div_ceil(self.max_tasks_per_node).max(required).max(bounds.default.min(tasks));
                (min, if request.tasks_per_node.is_some() && !self.widest { min } else { tasks })
            }
            (None, None) => {
                let min = bounds.default.max(required).max(1);
                (min, min.max(self.total_gpus()))
            }
        };
        if let Some(tasks) = self.tasks {
            // As in Slurm, a node without a task is dropped.
            (min, max) = (min.min(tasks).max(tasks.div_ceil(self.max_tasks_per_node)), max.min(tasks));
        }
        min = min.max(required);
        if request.nodes.is_some() && bounds.min <= max {
            min = min.max(bounds.min);
        }
        if self.total_gpus() >= min {
            max = max.min(self.total_gpus());
        }
        (self.min_nodes, self.max_nodes) = (min, max);
        if let Some(tasks) = self.tasks {
            self.max_tasks_per_node = self.max_tasks_per_node.min(tasks.saturating_sub(min - 1)).max(1);
        }
    }

    /// Raises the fewest tasks on a node, to pass over nodes that are too full to help even beside the largest others.
    pub fn tightened(mut self, kinds: &[Hardware]) -> Self {
        if let (Some(tasks), Some(largest)) = (self.tasks, self.largest_portion(kinds)) {
            let elsewhere = self.max_nodes.saturating_sub(1).saturating_mul(largest.tasks);
            self.min_tasks_per_node = tasks.saturating_sub(elsewhere).max(1);
        }
        self
    }

    /// The most tasks and the most GPUs that any idle node could take.
    fn largest_portion(&self, kinds: &[Hardware]) -> Option<Portion> {
        let portions = kinds.iter().filter_map(|kind| self.portion(kind, kind.usable));
        portions.reduce(|most, other| Portion { tasks: most.tasks.max(other.tasks), gpus: most.gpus.max(other.gpus) })
    }

    /// Whether it asks for a number of nodes, rather than for as few as its tasks and GPUs need.
    pub fn counts_nodes(&self) -> bool {
        self.widest || self.min_nodes >= self.max_nodes
    }

    /// How many nodes it needs if each takes this much.
    pub fn nodes_for(&self, each: Portion) -> u32 {
        let for_tasks = self.tasks.unwrap_or(0).div_ceil(each.tasks);
        self.min_nodes.max(for_tasks).max(self.total_gpus().div_ceil(each.gpus.max(1)))
    }

    pub fn fewest_nodes(&self, kinds: &[Hardware]) -> u32 {
        self.largest_portion(kinds).map_or(self.min_nodes, |largest| self.nodes_for(largest))
    }

    /// The least that any of its nodes takes.
    pub fn smallest_portion(&self) -> Portion {
        match self.tasks_per_gpu {
            0 => Portion { tasks: self.min_tasks_per_node, gpus: self.min_gpus_per_node() },
            each => Portion { tasks: each, gpus: 1 },
        }
    }

    /// How its tasks lie on a node where it asks for so many GPUs.
    pub fn packing_beside(&self, gpus: u32) -> Packing {
        self.packing.with_at_least(gpus.saturating_mul(self.cpus_per_gpu))
    }

    /// The threads that it asks for on so many nodes, before any rounding.
    pub fn cpus_on(&self, nodes: u32) -> u64 {
        let on_each = self.packing.asked_for(1).saturating_mul(nodes.into());
        let for_gpus = self.gpus_on(nodes).saturating_mul(self.cpus_per_gpu.into());
        self.packing.asked_for(self.tasks_on(nodes)).max(on_each).max(for_gpus)
    }

    pub fn tasks_on(&self, nodes: u32) -> u64 {
        self.tasks.map_or(u64::from(nodes) * u64::from(self.max_tasks_per_node), u64::from)
    }

    /// The GPUs that are asked for as a total; zero for other requests.
    pub fn total_gpus(&self) -> u32 {
        if let Some(GpuCount::Total(gpus)) = self.gpus { gpus } else { 0 }
    }

    /// Of a total number of GPUs each node has at least one, unless there are fewer GPUs than nodes.
    fn min_gpus_per_node(&self) -> u32 {
        (self.total_gpus() >= self.min_nodes).into()
    }

    /// A node with fewer free GPUs than this is of no use to the job.
    pub fn fewest_gpus_on_a_node(&self) -> u32 {
        self.gpus_asked(0, self.smallest_portion())
    }

    /// The GPUs that the request itself comes to, on nodes of one socket.
    pub fn gpus_on(&self, nodes: u32) -> u64 {
        match self.gpus {
            None => 0,
            Some(GpuCount::Total(gpus)) => gpus.into(),
            Some(GpuCount::PerNode(gpus) | GpuCount::PerSocket(gpus)) => u64::from(gpus) * u64::from(nodes),
            Some(GpuCount::PerTask(gpus)) => self.tasks_on(nodes).saturating_mul(gpus.into()),
        }
    }

    /// The most of the job that fits in this room. `None` if not even the smallest portion does.
    pub fn portion(&self, hardware: &Hardware, room: Room) -> Option<Portion> {
        if room.pods == 0 || room.gpus < self.fewest_gpus_on_a_node() || self.exclusive && room.occupied {
            return None;
        }
        let room = self.oversubscribe.map_or(room, |jobs_per_cpu| {
            // Its own tasks never share a CPU.
            let cpus =
                hardware.usable.cpus.min(room.cpu_parts / Oversubscribed { cpus: 1, jobs_per_cpu }.parts().max(1));
            Room { cpus, cores: hardware.usable.cores.min(cpus / hardware.threads_per_core), ..room }
        });
        // An exclusive job gets whole cores, whatever the unit.
        let whole_cores = room.cores.saturating_mul(hardware.threads_per_core);
        let room = if self.exclusive { Room { cpus: room.cpus.min(whole_cores), ..room } } else { room };
        let mut tasks = self.max_tasks_per_node.min(self.packing.tasks_in(hardware, room));
        if tasks < self.min_tasks_per_node {
            return None;
        }
        let mut gpus = room.gpus;
        // Memory that is not allocated need only be there.
        let memory_bytes =
            room.memory_bytes.max(if self.holds_memory(hardware) { 0 } else { hardware.usable.memory_bytes });
        let within_memory = |each: u64| memory_bytes.checked_div(each).map_or(u32::MAX, to_u32);
        let all_cpus = u64::from(room.cores) * u64::from(self.packing.threads(hardware));
        let mut cpus_in_memory = u32::MAX;
        match self.memory {
            Memory::PerCpu(bytes) if !self.exclusive => {
                cpus_in_memory = within_memory(bytes);
                tasks = tasks.min(self.packing.tasks_on(hardware, cpus_in_memory));
            }
            Memory::PerGpu(bytes) if !self.exclusive => gpus = gpus.min(within_memory(bytes)),
            _ if self.memory_bytes(hardware, all_cpus, room.gpus).max(1) > memory_bytes => return None,
            _ => {}
        }
        if self.cpus_per_gpu > 0 {
            let has_cpus = |gpus: &u32| {
                let packing = self.packing_beside(*gpus);
                packing.tasks_in(hardware, room) > 0 && packing.tasks_on(hardware, cpus_in_memory) > 0
            };
            gpus = (1..=gpus.min(MOST_GPUS)).rev().find(has_cpus)?;
        }
        if let Some(served) = tasks.checked_div(self.tasks_per_gpu) {
            gpus = gpus.min(served).min(self.total_gpus());
            tasks = gpus * self.tasks_per_gpu;
        }
        match self.gpus {
            Some(GpuCount::PerTask(each)) => tasks = tasks.min(gpus / each),
            _ if self.gpus_asked(hardware.sockets, Portion { tasks, ..self.smallest_portion() }) > gpus => return None,
            _ => {}
        }
        (tasks >= self.min_tasks_per_node).then_some(Portion { tasks, gpus: gpus.min(self.total_gpus()) })
    }

    /// Whether memory is allocated to it there. It always is where the kubelet pins, since that needs a memory limit.
    pub fn holds_memory(&self, hardware: &Hardware) -> bool {
        !self.shares_memory || hardware.pinning == Pinning::Kubelet
    }

    pub fn gpus_asked(&self, sockets: u32, portion: Portion) -> u32 {
        match self.gpus {
            None => 0,
            Some(GpuCount::Total(_)) => portion.gpus,
            Some(GpuCount::PerNode(gpus)) => gpus,
            Some(GpuCount::PerSocket(gpus)) => gpus.saturating_mul(sockets),
            Some(GpuCount::PerTask(gpus)) => gpus.saturating_mul(portion.tasks),
        }
    }

    pub(super) fn memory_bytes(&self, hardware: &Hardware, cpus: u64, gpus: u32) -> u64 {
        match self.memory {
            Memory::PerNode(bytes) => bytes,
            Memory::PerCpu(bytes) => bytes.saturating_mul(cpus),
            Memory::PerGpu(bytes) => bytes.saturating_mul(gpus.into()),
            Memory::WholeNode => hardware.usable.memory_bytes,
        }
    }

    pub fn need(&self) -> Need {
        Need {
            nodes: self.counts_nodes().then_some(self.min_nodes),
            exclusive: self.exclusive,
            cpus: self.cpus_on(self.min_nodes),
            gpus: self.gpus_on(self.min_nodes),
            memory: self.memory,
            parts: 1,
        }
    }
}
