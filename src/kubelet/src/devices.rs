//! The devices that the device manager and a plugin pick.

use std::cmp::Reverse;

use itertools::Itertools;
use smallvec::SmallVec;

use crate::BitSet;
use crate::bits::{combinations, indexes};

/// Past this many candidates, links are not weighed.
const MOST_WEIGHED: usize = 16;

/// What a pod asks of one device plugin's resource. A device is known by its index in `numa_nodes`.
#[derive(Clone, Copy)]
pub struct DeviceRequest<'a> {
    /// With 0, the pod must not name the resource at all: a limit of 0 makes the kubelet prefer a single NUMA node.
    pub count: u32,
    /// The affinity that the plugin reports for each of its devices, busy and unhealthy ones included.
    pub numa_nodes: &'a [Option<u32>],
    /// Those that are healthy and that no pod holds.
    pub free: &'a BitSet,
    /// How well two devices are linked, more being better, for a plugin that prefers linked sets, as NVIDIA's does.
    pub link: Option<&'a dyn Fn(u32, u32) -> u32>,
}

impl DeviceRequest<'_> {
    /// The free devices on the NUMA nodes that `hinted` accepts come first. There are at least `count` free ones. Where
    /// there is a choice, this is the best linked set, and of equals the lowest, but the plugin may pick another.
    pub(crate) fn grant(&self, hinted: impl Fn(u32) -> bool) -> BitSet {
        let is_near = |&device: &u32| self.numa_nodes.get(device as usize).copied().flatten().is_some_and(&hinted);
        let near: BitSet = self.free.iter().filter(is_near).collect();
        let (settled, candidates) =
            if self.count < near.len() { (BitSet::new(), near) } else { (near.clone(), self.free.difference(&near)) };
        let missing = self.count - settled.len();
        let has_choice = (1..candidates.len()).contains(&missing);
        match self.link.filter(|_| has_choice && self.count > 1 && candidates.len() as usize <= MOST_WEIGHED) {
            Some(link) => best_linked(&settled, &candidates, missing, link),
            None => settled.iter().chain(candidates.iter().take(missing as usize)).collect(),
        }
    }
}

fn best_linked(settled: &BitSet, candidates: &BitSet, missing: u32, link: &dyn Fn(u32, u32) -> u32) -> BitSet {
    let candidates: SmallVec<[u32; MOST_WEIGHED]> = candidates.iter().collect();
    let members = |choice| -> SmallVec<[u32; MOST_WEIGHED]> {
        settled.iter().chain(indexes(choice).map(|position| candidates[position as usize])).collect()
    };
    let score = |&choice: &u64| {
        let pairs = members(choice).into_iter().tuple_combinations();
        Reverse(pairs.map(|(one, other)| u64::from(link(one, other))).sum::<u64>())
    };
    members(combinations(candidates.len() as u32, missing).min_by_key(score).unwrap_or(0)).into_iter().collect()
}
