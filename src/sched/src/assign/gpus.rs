//! Picks the sets of GPUs that are worth trying, where hpcq's device plugin gives them.

use std::cmp::Reverse;

use hpcq_kubelet::indexes;
use smallvec::{SmallVec, smallvec};

use super::{GpuSet, Machine, Want, gpu_set};
use crate::number::to_u32;

/// How many wholly free groups of GPUs would be left partly taken.
pub fn broken_groups(machine: &Machine, taken: GpuSet, free: GpuSet) -> u32 {
    let is_broken = |group: &&GpuSet| *group & free == **group && ![0, **group].contains(&(*group & taken));
    to_u32(machine.groups.iter().filter(is_broken).count())
}

fn on_socket(machine: &Machine, set: GpuSet, socket: usize) -> GpuSet {
    gpu_set(indexes(set).filter(|gpu| machine.place_of(*gpu).is_some_and(|place| place.0 == socket)))
}

/// How many GPUs a share wants from each socket, if it asks so and an idle node could give that.
pub fn each_socket_has(machine: &Machine, want: &Want) -> Option<u32> {
    let each = want.gpus / to_u32(machine.sockets.len()).max(1);
    let all = machine.gpus_where(|_| true);
    let has_them = |socket| on_socket(machine, all, socket).count_ones() >= each;
    (want.gpus_by_socket && machine.names_gpus && (0..machine.sockets.len()).all(has_them)).then_some(each)
}

pub fn pick_on_each_socket(machine: &Machine, open: GpuSet, each: u32) -> Option<GpuSet> {
    (0..machine.sockets.len()).try_fold(0, |all, socket| {
        let open = Some(on_socket(machine, open, socket)).filter(|open| open.count_ones() >= each)?;
        let choices = gpu_choices(machine, open, each).into_iter();
        Some(all | choices.min_by_key(|set| Reverse(machine.links_within(*set)))?)
    })
}

/// Candidate sets of `count` GPUs: one grown from each open GPU, by adding the closest other again and again.
pub fn gpu_choices(machine: &Machine, open: GpuSet, count: u32) -> SmallVec<[GpuSet; 8]> {
    if count == 0 || count == open.count_ones() {
        return smallvec![if count == 0 { 0 } else { open }];
    }
    let mut choices = SmallVec::new();
    for seed in indexes(open) {
        let mut set = 1 << seed;
        for missing in (1..count).rev() {
            let distance = |gpu: &u32| {
                let place = machine.place_of(*gpu);
                let places = indexes(set).map(|member| machine.place_of(member));
                let other_socket = places.clone().all(|it| it.map(|it| it.0) != place.map(|it| it.0));
                // Of further groups, the smallest that has all that is missing, or else the largest.
                let group = (machine.neighbours(1 << gpu) & open & !set).count_ones();
                let fit = if group >= missing { (false, group) } else { (true, !group) };
                (Reverse(machine.links_to(*gpu, set)), places.clone().all(|it| it != place), other_socket, fit)
            };
            set |= gpu_set(indexes(open & !set).min_by_key(distance));
        }
        if !choices.contains(&set) {
            choices.push(set);
        }
    }
    choices
}
