//! On a reported node, a share's ids are ones that it may have, and as many as it counts.

use std::collections::BTreeSet;

use hpcq_kubelet::{BitSet, TopologyPolicy};
use hpcq_types::{AllocationUnit, Hint, Layout, Share, Strictness};

use super::resource::threads_per_core;
use super::{Claim, Verdict, require};
use crate::model::{AgentReport, Core, Node, Pinning, Snapshot};

pub(super) fn check(snapshot: &Snapshot, claim: &Claim) -> Verdict {
    claim.shares.iter().try_for_each(|share| {
        let (name, node) = (&share.node, snapshot.nodes.get(&share.node));
        let Some((node, report)) = node.and_then(|node| Some((node, node.report.as_deref()?))) else {
            return require!(!requires_alignment(claim), "requires locality, which {name} cannot give");
        };
        let layout = share.layout.as_deref().ok_or_else(|| format!("has no layout on {name}"))?;
        let verdict = cpus(claim, share, node, report, layout).and(gpus(claim, share, report, layout));
        verdict.map_err(|detail| format!("{detail} on {name}"))?;
        // Alignment is a definition rather than a rule, so this much is shared with the planner.
        let is_aligned = || report.pinning != Pinning::None && crate::is_aligned(node, share) != Some(false);
        let is_foreseen = claim.is_start || layout.gpus.len() >= u64::from(share.gpus);
        require!(!requires_alignment(claim) || !is_foreseen || is_aligned(), "is not aligned on {name}")
    })
}

fn requires_alignment(claim: &Claim) -> bool {
    claim.job.request.locality.node.or(claim.partition.defaults.locality.node) == Some(Strictness::Required)
}

/// Whether a booking needs more of this node than its own CPUs and GPUs, such as a whole socket. An attempt can then be
/// in its way without holding any of them.
pub(super) fn needs_more_than_ids(claim: &Claim, node: &Node, claims_there: usize) -> bool {
    let (shape, Some(report)) = (claim.job.request.shape, &node.report) else { return false };
    let kubelet_aligns =
        matches!(report.kubelet.topology_policy, TopologyPolicy::Restricted | TopologyPolicy::SingleNumaNode);
    let by_socket = claim.partition.unit == AllocationUnit::Socket
        || shape.tasks_per_socket.is_some()
        || shape.hint == Some(Hint::MemoryBound);
    // The threads that are free may lie on different cores.
    let splits = report.pinning == Pinning::Kubelet && !report.kubelet.whole_cores_only && threads_per_core(node) > 1;
    let others_pick = report.pinning == Pinning::Kubelet || report.gpus.iter().any(|gpu| gpu.exact_resource.is_none());
    let has_types = !claim.job.request.gpu_types.is_empty();
    has_types || requires_alignment(claim) || kubelet_aligns || splits || others_pick && (by_socket || claims_there > 1)
}

fn cpus(claim: &Claim, share: &Share, node: &Node, report: &AgentReport, layout: &Layout) -> Verdict {
    let is_settled = report.pinning == Pinning::Agent || report.pinning == Pinning::Kubelet && claim.is_start;
    if !is_settled {
        return require!(layout.cpus.is_empty(), "has CPUs by id that nothing would hold it to");
    }
    // No kernel has such ids, and a bit set is as large as its highest.
    let own: BitSet = layout.cpus.iter().take_while(|cpu| *cpu < 1 << 16).collect();
    let held = |core: &Core| core.cpus.iter().filter(|cpu| own.contains(**cpu)).count() as u64;
    let cores = || node.topology.cores.iter().filter(|core| held(core) > 0);
    require!(cores().map(held).sum::<u64>() == layout.cpus.len(), "has CPUs that do not exist")?;
    let threads = threads_per_core(node);
    let counted: u64 = cores().map(|core| held(core).min(threads)).sum();
    let enough = (counted..=layout.cpus.len()).contains(&share.cpus.into());
    require!(enough, "counts {} CPUs and has {}", share.cpus, layout.cpus.len())?;
    let is_near = |core: &Core| layout.numa_nodes.contains(core.numa_node);
    require!(cores().all(is_near), "may not use the memory beside its CPUs")?;

    let is_whole = cores().all(|core| held(core) == core.cpus.len() as u64);
    if report.pinning == Pinning::Kubelet {
        let is_reserved = own.overlap(&report.kubelet.reserved) > 0;
        require!(!is_reserved, "has a CPU that the kubelet keeps")?;
    } else {
        require!(is_whole || claim.partition.unit == AllocationUnit::Thread, "has part of a core")?;
        let set_aside = layout.memory.iter().all(|(id, _)| layout.numa_nodes.contains(*id));
        require!(set_aside, "may not use the memory that is set aside for it")?;
    }
    let sockets: BTreeSet<_> = cores().map(|core| core.socket).collect();
    let is_spread = share.cpus == 0 || claim.terms.exclusive || claim.partition.unit == AllocationUnit::Board;
    let part = claim.parts().nth(share.component as usize);
    let fewest = part
        .and_then(|(part, _)| part.shape.tasks_per_socket.filter(|_| !part.overcommit))
        .map_or(0, |most| share.tasks.div_ceil(most.max(1)));
    require!(is_spread || sockets.len() >= fewest as usize, "has too many tasks on a socket")
}

fn gpus(claim: &Claim, share: &Share, report: &AgentReport, layout: &Layout) -> Verdict {
    for index in layout.gpus.iter() {
        let gpu = report.gpus.get(index as usize).ok_or_else(|| format!("has GPU {index}, which does not exist"))?;
        require!(gpu.healthy, "has GPU {index}, which is not healthy")?;
        require!(gpu.gpu.resource == *claim.gpu_resource(share), "has GPU {index} of another resource")?;
        let (name, count) =
            if share.gpus > 0 { (&gpu.exact_resource, 1) } else { (&gpu.share_resource, share.gpu_shares) };
        let is_requested = name.as_ref().is_none_or(|name| share.resources.get(name) == Some(&count));
        require!(is_requested, "does not request GPU {index}")?;
    }
    let is_counted = !share.exact_gpus && layout.gpus.is_empty();
    let wanted = if share.gpus == 0 && share.gpu_shares > 0 { 1 } else { share.gpus };
    require!(is_counted || layout.gpus.len() == u64::from(wanted), "counts {wanted} GPUs and has {}", layout.gpus.len())
}
