//! What a request asks of its nodes as a set, worked out for one pool. `shape/sets.rs` finds such sets.

use foldhash::HashMap;
use hpcq_types::constraint::Constraint;
use hpcq_types::{IndexSet, NodeRules, Segments, hostlist};
use itertools::Itertools;

use super::{HostId, Member};
use crate::number::to_u32;

/// Few requests have any.
pub struct SetRules<'a> {
    joint: Option<&'a Constraint>,
    /// How many nodes must meet each part of a constraint with counts.
    pub needed: Vec<u32>,
    /// How many alternatives there are, one of which all nodes must meet. Zero if the constraint has none.
    pub alternatives: usize,
    /// For each host, a bit for each of those parts or alternatives that it meets.
    meets: HashMap<HostId, u32>,
    /// For a contiguous job, each host's place among the partition's nodes, where `n9` comes before `n10`.
    pub places: Option<HashMap<HostId, usize>>,
    counts: &'a IndexSet,
    pub segments: Option<Segments>,
}

impl<'a> SetRules<'a> {
    /// Whether the rules need one, whatever the constraint.
    pub fn are_needed_by(rules: &NodeRules) -> bool {
        rules.contiguous || !rules.counts.is_empty() || rules.segments.is_some()
    }

    /// `all` are the partition's nodes.
    pub(super) fn new(rules: &'a NodeRules, constraint: Option<&'a Constraint>, all: &[Member]) -> Self {
        let joint = constraint.and_then(Constraint::joint_part);
        let (parts, needed): (Vec<_>, Vec<_>) = match joint {
            Some(Constraint::Same(parts)) => (parts.iter().collect(), Vec::new()),
            Some(Constraint::Counts(counts)) => counts.iter().map(|(part, count)| (part, *count)).unzip(),
            _ => Default::default(),
        };
        let bits = |member: &Member| {
            let met = parts.iter().positions(|part| part.matches(&|feature| member.node.has_feature(feature)));
            (member.host, met.fold(0, |bits, part| bits | 1_u32.unbounded_shl(to_u32(part))))
        };
        Self {
            joint,
            alternatives: if needed.is_empty() { parts.len() } else { 0 },
            needed,
            meets: all.iter().filter(|_| joint.is_some()).map(bits).collect(),
            places: rules.contiguous.then(|| places(all)),
            counts: &rules.counts,
            segments: rules.segments,
        }
    }

    pub fn meets(&self, host: HostId, part: usize) -> bool {
        self.meets.get(&host).is_some_and(|bits| bits.unbounded_shr(to_u32(part)) & 1 == 1)
    }

    /// How many nodes the constraint's counts come to.
    pub fn counted_nodes(&self) -> u32 {
        self.needed.iter().copied().fold(0, u32::saturating_add)
    }

    /// Whether only some numbers of nodes will do.
    pub fn restricts_count(&self) -> bool {
        !self.counts.is_empty() || self.segments.is_some()
    }

    pub fn allows_count(&self, nodes: u32) -> bool {
        let size = self.segments.and_then(|segments| segments.size);
        (self.counts.is_empty() || self.counts.contains(nodes))
            && size.is_none_or(|size| nodes <= size || nodes.is_multiple_of(size))
    }

    /// The rules, worded to follow "nodes that".
    pub fn describe(&self) -> String {
        let segments = |Segments { size, spread, consolidate }| {
            let size = size.map_or("one segment".to_owned(), |size: u32| format!("segments of {size}"));
            let apart = if spread { ", each in a rack of its own" } else { "" };
            format!("form {size}{apart}{}", if consolidate { ", all under one switch" } else { "" })
        };
        let rules = [
            self.joint.map(|joint| format!("meet the constraint {joint}")),
            self.places.is_some().then(|| "are contiguous".to_owned()),
            (!self.counts.is_empty()).then(|| format!("number {:.100}", self.counts.to_string())),
            self.segments.map(segments),
        ];
        rules.into_iter().flatten().join(" and ")
    }
}

fn places(all: &[Member]) -> HashMap<HostId, usize> {
    let mut names: Vec<&str> = all.iter().map(|member| &*member.node.name).collect();
    hostlist::sort(&mut names);
    let places: HashMap<_, _> = names.into_iter().zip(0..).collect();
    all.iter().map(|member| (member.host, places[&*member.node.name])).collect()
}
