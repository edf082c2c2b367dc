//! A claim's nodes have the features that it asked for, and keep its rules for them as a set.

use std::collections::{BTreeMap, BTreeSet};

use hpcq_types::constraint::Constraint;
use hpcq_types::{FEATURE_LABEL_PREFIX, GpuCount, Request, Segments, Share, hostlist};
use itertools::Itertools;

use super::nodes::selects;
use super::{Claim, Verdict, require};
use crate::model::{Node, Snapshot};

pub(super) fn check(snapshot: &Snapshot, claim: &Claim) -> Verdict {
    claim.parts().try_for_each(|(request, shares)| {
        // A node that does not exist is reported with the other rules for nodes.
        let nodes: Vec<&Node> = shares.iter().filter_map(|share| snapshot.nodes.get(&share.node)).collect();
        let rules = &request.rules;
        let has_preferred = rules.prefer.as_ref().is_some_and(|wanted| holds(wanted, &nodes));
        if let Some(wanted) = request.constraint.as_ref().filter(|_| !has_preferred) {
            require!(holds(wanted, &nodes), "is on nodes that fail its constraint {wanted}")?;
        }
        if let Some(wanted) = rules.batch.as_ref().filter(|_| claim.is_start) {
            let first = nodes.iter().position(|node| holds(wanted, &[node]));
            require!(first.unwrap_or(0) == 0, "runs its script on a node without {wanted}, though it has one with")?;
        }
        let count = u32::try_from(nodes.len()).unwrap_or(u32::MAX);
        require!(rules.counts.is_empty() || rules.counts.contains(count), "has {count} nodes, which it does not list")?;
        if rules.contiguous {
            contiguous(snapshot, claim, &nodes)?;
        }
        rules.segments.map_or(Ok(()), |segments| in_segments(snapshot, segments, &nodes))?;
        gpu_types(request, shares, &nodes)
    })
}

fn holds(wanted: &Constraint, nodes: &[&Node]) -> bool {
    let has =
        |node: &Node, name| node.labels.get(&format!("{FEATURE_LABEL_PREFIX}{name}")).is_some_and(|it| it != "false");
    match wanted {
        Constraint::Feature(name) => nodes.iter().all(|node| has(node, name)),
        Constraint::All(parts) => parts.iter().all(|part| holds(part, nodes)),
        Constraint::Any(parts) => nodes.iter().all(|node| parts.iter().any(|part| holds(part, &[node]))),
        Constraint::Same(parts) => parts.iter().any(|part| holds(part, nodes)),
        Constraint::Counts(counts) => {
            // Each part takes nodes in turn, and an earlier part gives one up if it can find another.
            let able: Vec<Vec<usize>> =
                counts.iter().map(|(part, _)| nodes.iter().positions(|node| holds(part, &[node])).collect()).collect();
            let mut owners = vec![None; nodes.len()];
            let mut turns = counts.iter().enumerate().flat_map(|(part, (_, count))| (0..*count).map(move |_| part));
            turns.all(|part| take_node(part, &able, &mut owners, &mut BTreeSet::new()))
        }
    }
}

fn take_node(part: usize, able: &[Vec<usize>], owners: &mut [Option<usize>], asked: &mut BTreeSet<usize>) -> bool {
    if !asked.insert(part) {
        return false;
    }
    let found = able[part].iter().find(|node| owners[**node].is_none()).or_else(|| {
        able[part].iter().find(|node| owners[**node].is_some_and(|owner| take_node(owner, able, owners, asked)))
    });
    found.inspect(|node| owners[**node] = Some(part)).is_some()
}

fn contiguous(snapshot: &Snapshot, claim: &Claim, nodes: &[&Node]) -> Verdict {
    let all = snapshot.nodes.values().filter(|node| selects(&claim.partition.selector, node));
    let mut all: Vec<&str> = all.map(|node| &*node.name).collect();
    hostlist::sort(&mut all);
    let own: BTreeSet<&str> = nodes.iter().map(|node| &*node.name).collect();
    let run = all.iter().skip_while(|name| !own.contains(**name)).take_while(|name| own.contains(**name));
    require!(run.count() == own.len(), "has nodes that are not contiguous")
}

fn in_segments(snapshot: &Snapshot, segments: Segments, nodes: &[&Node]) -> Verdict {
    let size = segments.size.map_or(nodes.len(), |size| nodes.len().min(size as usize)).max(1);
    require!(nodes.len().is_multiple_of(size), "has {} nodes in segments of {size}", nodes.len())?;
    let labels = &snapshot.settings.topology_labels;
    // A node without a label that others have is a domain of its own.
    let domains = |depth: usize| {
        let is_used = snapshot.nodes.values().any(|node| node.labels.contains_key(&*labels[depth]));
        let mut sizes = BTreeMap::<_, usize>::new();
        for node in nodes {
            let path = labels[..=depth].iter().map(|label| node.labels.get(&**label)).collect_vec();
            let alone = (is_used && path[depth].is_none()).then_some(&node.name);
            *sizes.entry((path, alone)).or_default() += 1;
        }
        sizes.into_values().collect_vec()
    };
    let Some(narrowest) = labels.len().checked_sub(1) else { return Ok(()) };
    for held in domains(narrowest) {
        require!(held.is_multiple_of(size), "has a segment that lies across racks")?;
        require!(!segments.spread || held == size, "has several segments in one rack")?;
    }
    let wider = narrowest.checked_sub(1).filter(|_| segments.consolidate);
    require!(wider.is_none_or(|depth| domains(depth).len() <= 1), "has segments that are not consolidated")
}

fn gpu_types(request: &Request, shares: &[Share], nodes: &[&Node]) -> Verdict {
    for ((model, count), (share, node)) in request.gpu_types.iter().cartesian_product(shares.iter().zip(nodes)) {
        let times = match request.gpu_count() {
            Some(GpuCount::PerTask(_)) => share.tasks as usize,
            Some(GpuCount::PerSocket(_)) => node.topology.cores.iter().map(|core| core.socket).unique().count(),
            _ => 1,
        };
        let among = if matches!(request.gpu_count(), Some(GpuCount::Total(_))) { shares.len() } else { 1 };
        let needed = (*count as usize * times).div_ceil(among);
        let own = share.layout.iter().filter(|_| share.exact_gpus).flat_map(|layout| layout.gpus.iter());
        let given = own.filter(|index| node.gpu_has_type(*index, model)).count();
        require!(given >= needed, "needs {needed} GPUs of type {model} on {} and got {given}", node.name)?;
    }
    Ok(())
}
