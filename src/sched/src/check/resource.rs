//! What a node has and a share takes, of each thing that must not be given out twice.

use derive_more::Display;
use hpcq_types::{GRES_LABEL_PREFIX, Name, Oversubscribed, Share, gres_count};

use crate::model::{Node, Pinning};

pub(super) fn pinning(node: &Node) -> Pinning {
    node.report.as_ref().map_or(Pinning::None, |report| report.pinning)
}

pub(super) fn threads_per_core(node: &Node) -> u64 {
    let threads = node.topology.cores.iter().map(|core| core.cpus.len() as u64);
    if pinning(node) == Pinning::Agent { threads.min() } else { threads.max() }.unwrap_or(1).max(1)
}

pub(super) fn usable_memory(node: &Node) -> u64 {
    node.allocatable.memory_bytes.saturating_sub(node.foreign.memory_bytes)
}

/// It displays as what is wrong with a node that has too little of it.
#[derive(Clone, Copy, Display, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Resource<'a> {
    #[display("too few cores")]
    Cpus,
    /// Taken by jobs that have no CPUs of their own, and never held beside [`Resource::Cpus`].
    #[display("jobs that share all CPUs beside jobs with their own")]
    SharedCpus,
    /// In parts of a CPU. It is never held beside either of those.
    #[display("CPUs shared by too many jobs, or with jobs that do not oversubscribe")]
    OversubscribedCpus,
    #[display("more CPU requested than its kubelet admits")]
    Millicpus,
    #[display("too little memory")]
    Memory,
    #[display("too little scratch space")]
    Tmp,
    /// It is not counted: two jobs either may share a node or may not.
    #[display("a job beside one that keeps it away")]
    Isolation,
    #[display("room for too few pods")]
    Pods,
    #[display("too few {_0}")]
    Device(&'a Name),
    /// What a label counts.
    #[display("too few {_0}")]
    Count(&'a Name),
    /// A node has [`ALL`], an exclusive job takes them all, and any other job takes one.
    #[display("an exclusive job beside another")]
    Exclusivity,
    /// Too many to count one by one, so sets of them are compared.
    #[display("CPU {_0} given twice")]
    Cpu(u32),
    /// A job takes [`ALL`] of it, or one if it has only shares, which count as devices.
    #[display("GPU {_0} given twice")]
    Gpu(u32),
}

const ALL: u64 = u64::MAX;

impl Resource<'_> {
    pub(super) fn usable(self, node: &Node) -> u64 {
        let (all, foreign) = (&node.allocatable, &node.foreign);
        let millicpus = all.millicpus.saturating_sub(foreign.millicpus);
        match self {
            Self::Cpus if pinning(node) == Pinning::Agent => {
                (node.topology.cores.len() as u64).saturating_sub(node.system_cores.into()) * threads_per_core(node)
            }
            Self::Cpus => millicpus / 1000,
            Self::OversubscribedCpus => Self::Cpus.usable(node).saturating_mul(Oversubscribed::PARTS_OF_A_CPU.into()),
            Self::Millicpus => millicpus,
            Self::Memory => usable_memory(node),
            Self::Tmp => all.tmp_bytes.saturating_sub(foreign.tmp_bytes),
            Self::Pods => all.pods.saturating_sub(foreign.pods).into(),
            Self::Device(name) => {
                let [all, foreign] = [all, foreign].map(|of| of.devices.get(name).copied().unwrap_or(0));
                all.saturating_sub(foreign).into()
            }
            Self::Count(name) => {
                node.labels.get(&format!("{GRES_LABEL_PREFIX}{name}")).and_then(|value| gres_count(value)).unwrap_or(0)
            }
            Self::Cpu(_) => 1,
            Self::Gpu(index) if node.foreign_gpus.contains(index) => 0,
            Self::SharedCpus | Self::Isolation | Self::Exclusivity | Self::Gpu(_) => ALL,
        }
    }
}

pub(super) fn amounts<'a>(share: &'a Share, node: &Node, gpu: &'a Name, exclusive: bool) -> Vec<(Resource<'a>, u64)> {
    let mut amounts = vec![
        (Resource::Cpus, share.cpus.into()),
        (Resource::SharedCpus, (share.cpus == 0 && share.oversubscribed.is_none()).into()),
        (Resource::Millicpus, share.cpu_request().saturating_add(share.overhead.millicpus)),
        (Resource::Memory, share.memory_bytes.saturating_add(share.overhead.memory_bytes)),
        (Resource::Tmp, share.tmp_bytes),
        (Resource::Isolation, 1),
        (Resource::Pods, 1),
        (Resource::Exclusivity, if exclusive { ALL } else { 1 }),
    ];
    if let Some(Oversubscribed { cpus, jobs_per_cpu }) = share.oversubscribed {
        let each = Oversubscribed::PARTS_OF_A_CPU / jobs_per_cpu.max(1);
        amounts.push((Resource::OversubscribedCpus, u64::from(cpus) * u64::from(each)));
    }
    if !share.exact_gpus {
        amounts.push((Resource::Device(share.gpu_resource.as_ref().unwrap_or(gpu)), share.gpus.into()));
    }
    amounts.extend(share.resources.iter().map(|(name, count)| (Resource::Device(name), u64::from(*count))));
    amounts.extend(share.counts.iter().map(|(name, count)| (Resource::Count(name), *count)));
    if let Some(layout) = share.layout.as_ref().filter(|_| node.report.is_some()) {
        amounts
            .extend(layout.gpus.iter().map(|index| (Resource::Gpu(index), if share.gpu_shares > 0 { 1 } else { ALL })));
    }
    amounts
}
