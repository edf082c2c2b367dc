//! A surveyed node as bit sets, made once in a cycle for all nodes that are alike.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use hpcq_kubelet::{BitSet, Kubelet};
use hpcq_types::scale;
use itertools::Itertools;

use super::{Free, GpuSet, NumaMemory, Seating, Want};
use crate::cluster::narrow;
use crate::model::{Core, Node, Pinning, Survey, Topology};

/// The cores that share a socket and a NUMA node.
#[derive(Default)]
pub struct Zone {
    /// A place in [`Machine::sockets`].
    pub socket: usize,
    pub numa_node: u32,
    /// Those with a thread that jobs may have.
    pub cores: Vec<BitSet>,
    pub usable: BitSet,
    pub all: BitSet,
}

pub struct Machine {
    pub survey: Arc<Survey>,
    topology: Arc<Topology>,
    system_cores: u32,
    memory_bytes: u64,
    /// What a core counts for. Where cores differ the agent promises the fewest, and the kubelet is asked for the most.
    pub threads: u32,
    pub zones: Vec<Zone>,
    /// The CPUs of each that jobs may have.
    pub sockets: Vec<BitSet>,
    pub usable: BitSet,
    pub usable_cores: u32,
    /// The fewest and the most usable cores of a socket.
    pub socket_cores: (u32, u32),
    pub(super) all_cpus: BitSet,
    /// What jobs may have of each NUMA node. Empty unless the agent pins and knows them all.
    pub memory: NumaMemory,
    /// Its device plugin gives the very GPUs that a pod names.
    pub names_gpus: bool,
    /// GPUs that are joined by NVLink, or where there is none, that share a NUMA node.
    pub(super) groups: Vec<GpuSet>,
    kubelet: OnceCell<Kubelet>,
    pub(super) seats: RefCell<HashMap<(Want, Free), Seating>>,
}

impl Machine {
    pub fn of(node: &Node) -> Option<Self> {
        let survey = node.survey.clone()?;
        let cores = &node.topology.cores;
        let threads = cores.iter().map(|core| narrow(core.cpus.len()));
        let threads = if survey.pinning == Pinning::Agent { threads.min() } else { threads.max() };
        let kept = kept_back(node, &survey);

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
            system_cores: node.system_cores,
            memory_bytes: node.allocatable.memory_bytes,
            threads: threads.unwrap_or(1).max(1),
            usable: sockets.iter().flat_map(BitSet::iter).collect(),
            usable_cores: 0,
            socket_cores: (0, 0),
            all_cpus: zones.iter().flat_map(|zone| zone.all.iter()).collect(),
            memory: memory(node, &survey, &zones).unwrap_or_default(),
            names_gpus: survey.gpus.iter().any(|gpu| gpu.exact_resource.is_some()),
            groups: Vec::new(),
            kubelet: OnceCell::new(),
            seats: RefCell::default(),
            survey,
            zones,
            sockets,
        };
        machine.groups = machine.find_groups();
        machine.usable_cores = machine.whole_cores(&machine.usable);
        let sizes = machine.sockets.iter().map(|cpus| machine.whole_cores(cpus)).filter(|cores| *cores > 0);
        machine.socket_cores = sizes.minmax().into_option().unwrap_or((1, 1));
        Some(machine)
    }

    fn describes(&self, node: &Node) -> bool {
        self.system_cores == node.system_cores
            && self.memory_bytes == node.allocatable.memory_bytes
            && node.survey.as_ref() == Some(&self.survey)
            && node.topology == self.topology
    }

    /// Whether the kubelet or a vendor's plugin picks something, so that it depends on who came before.
    pub fn is_predicted(&self) -> bool {
        self.survey.pinning == Pinning::Kubelet || !self.names_gpus && !self.survey.gpus.is_empty()
    }

    /// Whether a job can have only some threads of a core.
    pub fn splits_cores(&self) -> bool {
        match self.survey.pinning {
            Pinning::None => false,
            Pinning::Agent => true,
            Pinning::Kubelet => !self.survey.kubelet.whole_cores_only,
        }
    }

    pub fn whole_cores(&self, cpus: &BitSet) -> u32 {
        self.zones.iter().map(|zone| zone.whole_cores(cpus)).sum()
    }

    /// What these CPUs count for, which is fewer than they are where some cores have more threads than others.
    pub fn nominal(&self, cpus: &BitSet) -> u32 {
        self.zones.iter().flat_map(|zone| &zone.cores).map(|core| core.overlap(cpus).min(self.threads)).sum()
    }

    pub fn numa_nodes(&self, cpus: &BitSet) -> impl Iterator<Item = u32> {
        self.zones.iter().filter(|zone| zone.all.overlap(cpus) > 0).map(|zone| zone.numa_node)
    }

    pub(super) fn kubelet(&self) -> &Kubelet {
        self.kubelet.get_or_init(|| {
            let cores = self.topology.cores.iter().cloned();
            let cores = cores.map(|Core { socket, numa_node, cpus }| hpcq_kubelet::Core { socket, numa_node, cpus });
            Kubelet::new(cores, self.survey.cpuless_numa_nodes.iter().copied(), self.survey.kubelet.clone())
        })
    }
}

impl Zone {
    pub fn whole_cores(&self, cpus: &BitSet) -> u32 {
        narrow(self.cores.iter().filter(|core| core.overlap(cpus) == core.len()).count())
    }
}

/// The CPUs that no job gets.
fn kept_back(node: &Node, survey: &Survey) -> BitSet {
    let (cores, reserved) = (&node.topology.cores, &survey.kubelet.reserved);
    let is_reserved = |core: &Core| core.cpus.iter().any(|cpu| reserved.contains(*cpu));
    match survey.pinning {
        Pinning::None => BitSet::new(),
        Pinning::Kubelet if !survey.kubelet.whole_cores_only => reserved.clone(),
        Pinning::Kubelet => cores.iter().filter(|core| is_reserved(core)).flat_map(|core| core.cpus.clone()).collect(),
        // Those that the kubelet is told of, and then the first of each socket in turn.
        Pinning::Agent => {
            let mut seen = BTreeMap::<u32, u32>::new();
            let mut turn = |core: &Core| *seen.entry(core.socket).and_modify(|turn| *turn += 1).or_default();
            let ranked = cores.iter().map(|core| ((!is_reserved(core), turn(core), core.socket), &core.cpus));
            ranked
                .k_smallest(node.system_cores.min(narrow(cores.len())) as usize)
                .flat_map(|(_, cpus)| cpus.clone())
                .collect()
        }
    }
}

fn memory(node: &Node, survey: &Survey, zones: &[Zone]) -> Option<NumaMemory> {
    let ids = zones.iter().map(|zone| zone.numa_node).sorted_unstable().dedup();
    let installed: NumaMemory = ids.map(|id| Some((id, *survey.numa_memory.get(&id)?))).collect::<Option<_>>()?;
    let total = installed.iter().fold(0, |sum: u64, (_, bytes)| sum.saturating_add(*bytes));
    // Twin NUMA nodes differ a little, and half of the node's memory should fit on either.
    let for_jobs = |bytes: u64| scale(scale(node.allocatable.memory_bytes, bytes, total), 33, 32).min(bytes);
    (survey.pinning == Pinning::Agent).then(|| installed.iter().map(|&(id, bytes)| (id, for_jobs(bytes))).collect())
}

/// The kinds of node seen last. Like nodes have like names, so they come in runs.
#[derive(Default)]
pub struct Machines(Vec<Rc<Machine>>);

impl Machines {
    const COMPARED: usize = 8;

    pub fn get(&mut self, node: &Node) -> Option<Rc<Machine>> {
        node.survey.as_ref()?;
        if let Some(known) = self.0.iter().rev().take(Self::COMPARED).find(|machine| machine.describes(node)) {
            return Some(known.clone());
        }
        self.0.push(Rc::new(Machine::of(node)?));
        self.0.last().cloned()
    }
}
