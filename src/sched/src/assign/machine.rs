//! A reported node as bit sets, made once in a cycle for all nodes that are alike.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use hpcq_kubelet::{BitSet, Kubelet, indexes};
use hpcq_types::scale;
use itertools::Itertools;
use smallvec::SmallVec;

use super::{AssignResult, FreeIds, GpuSet, NumaMemory, Want, gpu_set};
use crate::model::{AgentReport, Core, Node, Pinning, ReportedGpu, Topology};
use crate::number::to_u32;

/// The cores that share a socket and a NUMA node.
#[derive(Default)]
pub struct Zone {
    /// An index into [`Machine::sockets`].
    pub socket: usize,
    pub numa_node: u32,
    /// The CPUs of each core that has a thread that jobs may have.
    pub cores: Vec<BitSet>,
    pub usable: BitSet,
    pub all: BitSet,
}

/// A reported node's CPUs, memory and GPUs as bit sets, whatever runs on it.
pub struct Machine {
    pub report: Arc<AgentReport>,
    topology: Arc<Topology>,
    /// Threads in a core. Where cores differ, it is the fewest if the agent pins and otherwise the most.
    pub threads: u32,
    pub zones: Vec<Zone>,
    /// For each socket, the CPUs that jobs may have.
    pub sockets: Vec<BitSet>,
    pub usable: BitSet,
    pub usable_cores: u32,
    /// The fewest and the most usable cores of a socket.
    pub socket_cores: (u32, u32),
    pub(super) all_cpus: BitSet,
    /// What jobs may have of each NUMA node. Empty unless the agent pins and knows them all.
    pub memory: NumaMemory,
    /// Its device plugin is hpcq's, which gives a pod exactly the GPUs that it names.
    pub names_gpus: bool,
    /// GPUs that are joined by NVLink, or where there is none, that share a NUMA node.
    pub(super) groups: Vec<GpuSet>,
    kubelet: OnceCell<Kubelet>,
    /// The answers of [`Machine::assign`] so far.
    pub(super) assignments: RefCell<HashMap<(Want, FreeIds), AssignResult>>,
}

impl Machine {
    pub fn of(node: &Node) -> Option<Self> {
        let report = node.report.clone()?;
        let cores = &node.topology.cores;
        let threads = cores.iter().map(|core| to_u32(core.cpus.len()));
        let threads = if report.pinning == Pinning::Agent { threads.min() } else { threads.max() };
        let kept = system_cpus(node, &report);

        let socket_ids: Vec<_> = cores.iter().map(|core| core.socket).sorted_unstable().dedup().collect();
        let mut zones = BTreeMap::<_, Zone>::new();
        let mut sockets = vec![BitSet::new(); socket_ids.len()];
        for core in cores {
            let socket = socket_ids.partition_point(|id| *id < core.socket);
            let zone = zones.entry((socket, core.numa_node)).or_default();
            (zone.socket, zone.numa_node) = (socket, core.numa_node);
            let cpus: BitSet = core.cpus.iter().copied().collect();
            let usable = cpus.difference(&kept);
            zone.all.insert_all(&cpus);
            zone.usable.insert_all(&usable);
            sockets[socket].insert_all(&usable);
            zone.cores.extend((!usable.is_empty()).then_some(cpus));
        }
        let zones: Vec<_> = zones.into_values().collect();
        let mut machine = Self {
            topology: node.topology.clone(),
            threads: threads.unwrap_or(1).max(1),
            usable: sockets.iter().flat_map(BitSet::iter).collect(),
            usable_cores: 0,
            socket_cores: (0, 0),
            all_cpus: zones.iter().flat_map(|zone| zone.all.iter()).collect(),
            memory: memory(node, &report, &zones).unwrap_or_default(),
            names_gpus: report.gpus.iter().any(|gpu| gpu.exact_resource.is_some()),
            groups: Vec::new(),
            kubelet: OnceCell::new(),
            assignments: RefCell::default(),
            report,
            zones,
            sockets,
        };
        machine.groups = machine.find_groups();
        machine.usable_cores = machine.whole_cores(&machine.usable);
        let sizes = machine.sockets.iter().map(|cpus| machine.whole_cores(cpus)).filter(|cores| *cores > 0);
        machine.socket_cores = sizes.minmax().into_option().unwrap_or((1, 1));
        Some(machine)
    }

    /// Whether the kubelet or a vendor's plugin picks some ids. Those depend on the order in which pods arrive.
    pub fn is_predicted(&self) -> bool {
        self.report.pinning == Pinning::Kubelet || !self.names_gpus && !self.report.gpus.is_empty()
    }

    /// Whether a job can have only some threads of a core.
    pub fn splits_cores(&self) -> bool {
        let pinning = self.report.pinning;
        pinning == Pinning::Agent || pinning == Pinning::Kubelet && !self.report.kubelet.whole_cores_only
    }

    pub fn whole_cores(&self, cpus: &BitSet) -> u32 {
        self.zones.iter().map(|zone| zone.whole_cores(cpus)).sum()
    }

    /// How many CPUs these count as: no core counts for more than [`Machine::threads`].
    pub fn nominal(&self, cpus: &BitSet) -> u32 {
        self.zones.iter().flat_map(|zone| &zone.cores).map(|core| core.overlap(cpus).min(self.threads)).sum()
    }

    pub fn numa_nodes(&self, cpus: &BitSet) -> impl Iterator<Item = u32> {
        self.zones.iter().filter(|zone| zone.all.overlap(cpus) > 0).map(|zone| zone.numa_node)
    }

    pub fn free_sockets(&self, free: &BitSet) -> impl Iterator<Item = &BitSet> {
        self.sockets.iter().filter(|socket| !socket.is_empty() && socket.is_subset(free))
    }

    pub fn gpus_where(&self, test: impl Fn(&ReportedGpu) -> bool) -> GpuSet {
        gpu_set((0..).zip(&self.report.gpus).filter(|(_, gpu)| test(gpu)).map(|(index, _)| index))
    }

    /// How many NVLinks join two GPUs. Either of the two may list them.
    pub(super) fn links(&self, one: u32, other: u32) -> u32 {
        let listed = |from: u32, to| self.report.gpus.get(from as usize)?.links.get(&to).copied();
        listed(one, other).or_else(|| listed(other, one)).unwrap_or(0)
    }

    pub(super) fn links_to(&self, gpu: u32, set: GpuSet) -> u64 {
        indexes(set).map(|other| u64::from(self.links(gpu, other))).sum()
    }

    pub(super) fn links_within(&self, set: GpuSet) -> u64 {
        indexes(set).map(|gpu| self.links_to(gpu, set)).sum()
    }

    /// A GPU's socket and NUMA node. `None` unless it is attached to a NUMA node that has CPUs.
    pub(super) fn place_of(&self, gpu: u32) -> Option<(usize, u32)> {
        let numa_node = self.report.gpus.get(gpu as usize)?.gpu.numa_node?;
        self.zones.iter().find(|zone| zone.numa_node == numa_node).map(|zone| (zone.socket, numa_node))
    }

    /// Splits a set into its NVLink-connected parts, counting only links between its own members.
    pub(super) fn connected_parts(&self, set: GpuSet) -> SmallVec<[GpuSet; 8]> {
        split(set, |gpu, part| self.links_to(gpu, part) > 0)
    }

    fn find_groups(&self) -> Vec<GpuSet> {
        let all = self.gpus_where(|_| true);
        if self.links_within(all) > 0 {
            return self.connected_parts(all).into_vec();
        }
        split(all, |gpu, part| self.place_of(gpu) == self.place_of(part.trailing_zeros())).into_vec()
    }

    /// All GPUs of the groups that these belong to.
    pub(super) fn neighbours(&self, set: GpuSet) -> GpuSet {
        self.groups.iter().filter(|group| *group & set != 0).fold(0, |all, group| all | group)
    }

    pub(super) fn kubelet(&self) -> &Kubelet {
        self.kubelet.get_or_init(|| {
            let cores = self.topology.cores.iter().cloned();
            Kubelet::new(cores, self.report.cpuless_numa_nodes.iter().copied(), self.report.kubelet.clone())
        })
    }
}

impl Zone {
    pub fn whole_cores(&self, cpus: &BitSet) -> u32 {
        to_u32(self.cores.iter().filter(|core| core.is_subset(cpus)).count())
    }
}

/// The CPUs that are kept for the system.
fn system_cpus(node: &Node, report: &AgentReport) -> BitSet {
    let (cores, reserved) = (&node.topology.cores, &report.kubelet.reserved);
    let is_reserved = |core: &Core| core.cpus.iter().any(|cpu| reserved.contains(*cpu));
    match report.pinning {
        Pinning::None => BitSet::new(),
        Pinning::Kubelet if !report.kubelet.whole_cores_only => reserved.clone(),
        Pinning::Kubelet => cores.iter().filter(|core| is_reserved(core)).flat_map(|core| core.cpus.clone()).collect(),
        // The kubelet's reserved cores first, and then the lowest core of each socket in turn.
        Pinning::Agent => {
            let mut seen = BTreeMap::<u32, u32>::new();
            let mut turn = |core: &Core| *seen.entry(core.socket).and_modify(|turn| *turn += 1).or_default();
            let ranked = cores.iter().map(|core| ((!is_reserved(core), turn(core), core.socket), &core.cpus));
            let count = cores.len().min(node.system_cores as usize);
            ranked.k_smallest(count).flat_map(|(_, cpus)| cpus.clone()).collect()
        }
    }
}

fn memory(node: &Node, report: &AgentReport, zones: &[Zone]) -> Option<NumaMemory> {
    let ids = zones.iter().map(|zone| zone.numa_node).sorted_unstable().dedup();
    let installed: NumaMemory = ids.map(|id| Some((id, *report.numa_memory.get(&id)?))).collect::<Option<_>>()?;
    let total = installed.iter().fold(0, |sum: u64, (_, bytes)| sum.saturating_add(*bytes));
    // Equal NUMA nodes differ a little in size. 1/32 of slack lets half of the node's memory fit on either of two.
    let for_jobs = |bytes: u64| scale(scale(node.allocatable.memory_bytes, bytes, total), 33, 32).min(bytes);
    (report.pinning == Pinning::Agent).then(|| installed.iter().map(|&(id, bytes)| (id, for_jobs(bytes))).collect())
}

/// Splits a set into parts, growing each for as long as a GPU `joins` it.
fn split(mut left: GpuSet, joins: impl Fn(u32, GpuSet) -> bool) -> SmallVec<[GpuSet; 8]> {
    let mut parts = SmallVec::new();
    while left != 0 {
        let mut part = 1 << left.trailing_zeros();
        while let Some(next) = indexes(left & !part).find(|gpu| joins(*gpu, part)) {
            part |= 1 << next;
        }
        left &= !part;
        parts.push(part);
    }
    parts
}

/// Shares one [`Machine`] among equal nodes. Only the last few are compared, since equal nodes have neighbouring names.
#[derive(Default)]
pub struct Machines<'a>(Vec<(&'a Node, Rc<Machine>)>);

impl<'a> Machines<'a> {
    const COMPARED: usize = 8;

    pub fn get(&mut self, node: &'a Node) -> Option<Rc<Machine>> {
        node.report.as_ref()?;
        let kind = |it: &'a Node| (it.system_cores, it.allocatable.memory_bytes, &it.report, &it.topology);
        if let Some((_, known)) = self.0.iter().rev().take(Self::COMPARED).find(|(it, _)| kind(it) == kind(node)) {
            return Some(known.clone());
        }
        let machine = Rc::new(Machine::of(node)?);
        self.0.push((node, machine.clone()));
        Some(machine)
    }
}
