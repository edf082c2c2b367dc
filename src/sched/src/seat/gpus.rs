//! Sets of a node's GPUs: how well they are linked, and which are worth trying.

use std::cmp::Reverse;

use smallvec::{SmallVec, smallvec};

use super::{Machine, Want};
use crate::cluster::narrow;

/// A bit for each index. A node with more GPUs than that has its GPUs counted, like a flat node's.
pub type GpuSet = u64;

pub fn gpu_set(indexes: impl IntoIterator<Item = u32>) -> GpuSet {
    indexes.into_iter().filter_map(|index| GpuSet::checked_shl(1, index)).fold(0, |set, bit| set | bit)
}

pub fn indexes(mut set: GpuSet) -> impl Iterator<Item = u32> + Clone {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then(|| set.trailing_zeros())?;
        set &= set - 1;
        Some(lowest)
    })
}

impl Machine {
    pub fn gpus_where(&self, test: impl Fn(&crate::model::SurveyedGpu) -> bool) -> GpuSet {
        gpu_set((0..).zip(&self.survey.gpus).filter(|(_, gpu)| test(gpu)).map(|(index, _)| index))
    }

    /// Either of the two may be the one that lists the link.
    pub(super) fn links(&self, one: u32, other: u32) -> u32 {
        let listed = |from: u32, to| self.survey.gpus.get(from as usize)?.links.get(&to).copied();
        listed(one, other).or_else(|| listed(other, one)).unwrap_or(0)
    }

    fn links_to(&self, gpu: u32, set: GpuSet) -> u64 {
        indexes(set).map(|other| u64::from(self.links(gpu, other))).sum()
    }

    pub(super) fn links_within(&self, set: GpuSet) -> u64 {
        indexes(set).map(|gpu| self.links_to(gpu, set)).sum()
    }

    /// `None` unless it hangs from a NUMA node that has CPUs.
    pub(super) fn place_of(&self, gpu: u32) -> Option<(usize, u32)> {
        let numa_node = self.survey.gpus.get(gpu as usize)?.gpu.numa_node?;
        self.zones.iter().find(|zone| zone.numa_node == numa_node).map(|zone| (zone.socket, numa_node))
    }

    /// The parts into which a set falls, if only its own members may pass traffic on.
    pub(super) fn islands(&self, set: GpuSet) -> SmallVec<[GpuSet; 8]> {
        split(set, |gpu, part| self.links_to(gpu, part) > 0)
    }

    pub(super) fn find_groups(&self) -> Vec<GpuSet> {
        let all = self.gpus_where(|_| true);
        if self.links_within(all) > 0 {
            return self.islands(all).into_vec();
        }
        split(all, |gpu, part| self.place_of(gpu) == self.place_of(part.trailing_zeros())).into_vec()
    }

    /// The groups that these belong to.
    pub(super) fn neighbours(&self, set: GpuSet) -> GpuSet {
        self.groups.iter().filter(|group| *group & set != 0).fold(0, |all, group| all | group)
    }

    pub(super) fn broken_groups(&self, taken: GpuSet, free: GpuSet) -> u32 {
        self.groups.iter().filter(|&&group| group & free == group && ![0, group].contains(&(group & taken))).count()
            as u32
    }

    fn on_socket(&self, set: GpuSet, socket: usize) -> GpuSet {
        gpu_set(indexes(set).filter(|gpu| self.place_of(*gpu).is_some_and(|place| place.0 == socket)))
    }

    /// How many GPUs a share wants from each socket, if it asks so and an idle node could give that.
    pub(super) fn each_socket_has(&self, want: &Want) -> Option<u32> {
        let each = want.gpus / narrow(self.sockets.len()).max(1);
        let all = self.gpus_where(|_| true);
        let has_them = |socket| self.on_socket(all, socket).count_ones() >= each;
        (want.gpus_by_socket && self.names_gpus && (0..self.sockets.len()).all(has_them)).then_some(each)
    }

    pub(super) fn pick_on_each_socket(&self, open: GpuSet, each: u32) -> Option<GpuSet> {
        (0..self.sockets.len()).try_fold(0, |all, socket| {
            let open = Some(self.on_socket(open, socket)).filter(|open| open.count_ones() >= each)?;
            let best = self.gpu_choices(open, each).into_iter().min_by_key(|set| Reverse(self.links_within(*set)))?;
            Some(all | best)
        })
    }

    /// From each open GPU, the set that grows by always adding the closest.
    pub(super) fn gpu_choices(&self, open: GpuSet, count: u32) -> SmallVec<[GpuSet; 8]> {
        if count == 0 || count == open.count_ones() {
            return smallvec![if count == 0 { 0 } else { open }];
        }
        let mut choices = SmallVec::new();
        for seed in indexes(open) {
            let mut set = 1 << seed;
            for missing in (1..count).rev() {
                let distance = |gpu: &u32| {
                    let place = self.place_of(*gpu);
                    let places = indexes(set).map(|member| self.place_of(member));
                    let other_socket = places.clone().all(|it| it.map(|it| it.0) != place.map(|it| it.0));
                    // Of further groups, the smallest that has all that is missing, or else the largest.
                    let group = (self.neighbours(1 << gpu) & open & !set).count_ones();
                    let fit = if group >= missing { (false, group) } else { (true, !group) };
                    (Reverse(self.links_to(*gpu, set)), places.clone().all(|it| it != place), other_socket, fit)
                };
                set |= gpu_set(indexes(open & !set).min_by_key(distance));
            }
            if !choices.contains(&set) {
                choices.push(set);
            }
        }
        choices
    }
}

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
