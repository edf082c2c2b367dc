//! The NUMA nodes that the topology manager settles on.
//!
//! The kubelet lists, for each resource, every set of NUMA nodes that has enough of it free, and intersects one set
//! from each list in every way. This finds the same winner without making the lists. Nodes are positions in a mask, in
//! order of id.

use crate::bits::{combinations, indexes};

/// The work doubles with each further node, for the kubelet too.
pub(crate) const MOST_NUMA_NODES: usize = 16;

/// One resource that a pod asks for and that has NUMA affinity.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Need {
    pub count: u32,
    /// By node. Reserved CPUs and unhealthy devices count in `total`.
    pub total: [u32; MOST_NUMA_NODES],
    pub free: [u32; MOST_NUMA_NODES],
    /// A mask of the NUMA nodes that no hint for this resource may include: for CPUs, those without any.
    pub outside: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Hint {
    pub nodes: u64,
    /// Whether every resource fits in these nodes, and would need as many on an empty machine.
    pub preferred: bool,
}

impl Need {
    fn fits(&self, nodes: u64) -> bool {
        nodes & self.outside == 0 && indexes(nodes).map(|node| self.free[node as usize]).sum::<u32>() >= self.count
    }

    /// The fewest nodes whose `amounts` cover the need.
    fn width(&self, mut amounts: [u32; MOST_NUMA_NODES]) -> Option<u32> {
        amounts.sort_unstable();
        let mut sum = 0;
        amounts.iter().rev().zip(1..).find_map(|(amount, width)| {
            sum += amount;
            (sum >= self.count).then_some(width)
        })
    }
}

pub(crate) fn merge(needs: &[Need], node_count: u32) -> Hint {
    let all = (1 << node_count) - 1;
    if needs.is_empty() {
        return Hint { nodes: all, preferred: true };
    }
    let ideal =
        needs[0].width(needs[0].total).filter(|&width| needs.iter().all(|need| need.width(need.total) == Some(width)));
    let shared = |width| combinations(node_count, width).find(|&nodes| needs.iter().all(|need| need.fits(nodes)));
    match ideal.and_then(shared) {
        Some(nodes) => Hint { nodes, preferred: true },
        None => Hint { nodes: second_best(needs, node_count).unwrap_or(all), preferred: false },
    }
}

/// The lowest intersection that is as wide as the most scattered resource needs now, or as near to that as can be.
fn second_best(needs: &[Need], node_count: u32) -> Option<u64> {
    // A resource that fits nowhere has no say.
    let mut needs: smallvec::SmallVec<[Need; 4]> =
        needs.iter().filter(|need| need.width(need.free).is_some()).copied().collect();
    let widest = needs.iter().filter_map(|need| need.width(need.free)).max()?;
    let possible = needs.iter().fold((1 << node_count) - 1, |nodes: u64, need| nodes & !need.outside);
    let width = widest.min(possible.count_ones()).max(1);
    combinations(node_count, width)
        .find(|&nodes| nodes & !possible == 0 && can_leave_out(&mut needs, possible & !nodes))
}

/// Whether each of `nodes` can be missing from some resource's set, and so from the intersection.
fn can_leave_out(needs: &mut [Need], nodes: u64) -> bool {
    let Some(node) = indexes(nodes).next() else { return true };
    let rest = nodes & (nodes - 1);
    if needs.iter().any(|need| need.free[node as usize] == 0) {
        return can_leave_out(needs, rest);
    }
    (0..needs.len()).any(|index| {
        let held = std::mem::take(&mut needs[index].free[node as usize]);
        let possible = needs[index].free.iter().sum::<u32>() >= needs[index].count && can_leave_out(needs, rest);
        needs[index].free[node as usize] = held;
        possible
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Lists every set for every resource, and ranks every intersection.
    fn by_exhaustion(needs: &[Need], node_count: u32) -> Hint {
        let all = (1u64 << node_count) - 1;
        let mut merged = vec![(all, true, None)];
        let mut target = 0;
        for need in needs {
            let holds = |nodes: &u64| indexes(*nodes).map(|node| need.total[node as usize]).sum::<u32>() >= need.count;
            let ideal = (1..=all).filter(holds).map(u64::count_ones).min();
            let sets: Vec<_> = (1..=all).filter(|&nodes| need.fits(nodes)).collect();
            let Some(narrowest) = sets.iter().map(|set| set.count_ones()).min() else {
                merged.iter_mut().for_each(|(_, preferred, _)| *preferred = false);
                continue;
            };
            target = target.max(narrowest);
            let join = |&(nodes, preferred, first): &(u64, bool, Option<u64>), set: u64| {
                let first = first.unwrap_or(set);
                (nodes & set, preferred && first == set && Some(set.count_ones()) == ideal, Some(first))
            };
            merged = merged.iter().flat_map(|so_far| sets.iter().map(|&set| join(so_far, set))).collect();
        }
        let rank = |hint: &Hint| {
            let width = hint.nodes.count_ones();
            (!hint.preferred, !hint.preferred && width > target, width.abs_diff(target), hint.nodes)
        };
        let hints = merged.into_iter().map(|(nodes, preferred, _)| Hint { nodes, preferred });
        hints.filter(|hint| hint.nodes != 0).min_by_key(rank).unwrap_or(Hint { nodes: all, preferred: false })
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(1000))]
        #[test]
        fn the_shortcut_agrees_with_trying_every_combination(
            node_count in 1..=4u32,
            drawn in prop::collection::vec((1..7u32, prop::array::uniform4((0..4u32, 0..3u32))), 1..=3),
        ) {
            let mut needs = vec![Need::default(); drawn.len()];
            for (need, (count, nodes)) in needs.iter_mut().zip(drawn) {
                need.count = count;
                for (node, (free, busy)) in nodes.into_iter().take(node_count as usize).enumerate() {
                    (need.free[node], need.total[node]) = (free, free + busy);
                }
            }
            // The first resource stands for CPUs.
            needs[0].outside = (0..node_count).filter(|&node| needs[0].total[node as usize] == 0).map(|node| 1 << node).sum();
            prop_assert_eq!(merge(&needs, node_count), by_exhaustion(&needs, node_count));
        }
    }
}
