//! Exact placement inside one surveyed node: which CPUs, memory and GPUs a share gets.
//!
//! The plan picks what it can enforce: CPUs where the agent pins, and GPUs under hpcq's device plugin. For the rest it
//! asks the model of the kubelet.

mod cores;
mod flaws;
mod gpus;
mod machine;

use std::cmp::Reverse;
use std::rc::Rc;

pub use flaws::is_aligned;
pub use gpus::{GpuSet, gpu_set, indexes};
use hpcq_kubelet::{BitSet, DeviceRequest, TopologyPolicy};
pub use machine::{Machine, Machines};
use smallvec::{SmallVec, smallvec};

use crate::cluster::narrow;
use crate::model::Pinning;
use crate::reason::Snag;

/// Bytes by NUMA node.
pub type NumaMemory = SmallVec<[(u32, u64); 2]>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Grain {
    Thread,
    Core,
    /// Whole sockets with at least the CPUs wanted, and no more than this many.
    Socket(u32),
}

/// What one share needs of a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Want {
    pub cpus: u32,
    pub grain: Grain,
    /// A task's CPUs, which are best kept together.
    pub task_cpus: u32,
    pub most_on_a_socket: u32,
    pub fewest_sockets: u32,
    pub memory_bytes: u64,
    /// How many of `eligible`.
    pub gpus: u32,
    pub eligible: GpuSet,
    /// As many must hang from each socket, where that is known and possible.
    pub gpus_by_socket: bool,
    /// Nothing but an aligned seat will do.
    pub aligned: bool,
}

/// What a share could have.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Free {
    pub cpus: BitSet,
    pub gpus: GpuSet,
    /// In the order of [`Machine::memory`].
    pub memory: NumaMemory,
    /// What nobody holds at any time. It is taken last, because it suits a job of any length.
    pub spare_cpus: BitSet,
    pub spare_gpus: GpuSet,
}

#[derive(Clone, Debug, Default)]
pub struct Seat {
    pub cpus: BitSet,
    pub gpus: GpuSet,
    pub memory: NumaMemory,
    /// Zero is aligned.
    pub flaws: u32,
    /// How much it breaks up of linked GPUs and of sockets that were wholly free.
    pub breaks: u32,
}

pub type Seating = Result<Rc<Seat>, Snag>;

impl Machine {
    /// Equal nodes are often equally loaded, so each answer is kept for the cycle.
    pub fn seat(&self, want: Want, free: Free) -> Seating {
        let mut known = self.seats.borrow_mut();
        known.entry((want, free)).or_insert_with_key(|(want, free)| self.best_seat(want, free).map(Rc::new)).clone()
    }

    /// Whether a share may fail to get a seat where there are enough CPUs and GPUs.
    pub fn may_refuse(&self, want: &Want) -> bool {
        let policy = self.survey.kubelet.topology_policy;
        let by_socket = matches!(want.grain, Grain::Socket(_)) || want.most_on_a_socket < want.cpus;
        want.aligned || by_socket || matches!(policy, TopologyPolicy::Restricted | TopologyPolicy::SingleNumaNode)
    }

    fn best_seat(&self, want: &Want, free: &Free) -> Result<Seat, Snag> {
        let open = free.gpus & want.eligible;
        if open.count_ones() < want.gpus {
            return Err(Snag::Gpus);
        }
        let choices = match (self.names_gpus, self.each_socket_has(want)) {
            (false, _) => smallvec![open],
            (true, None) => self.gpu_choices(open, want.gpus),
            (true, Some(each)) => smallvec![self.pick_on_each_socket(open, each).ok_or(Snag::Gpus)?],
        };
        let cost = |seat: &Seat| {
            let (links, spare) = (self.links_within(seat.gpus), (seat.gpus & free.spare_gpus).count_ones());
            (seat.flaws, Reverse(links), seat.breaks, spare, (self.neighbours(seat.gpus) & free.gpus).count_ones())
        };
        let mut best = Err(Snag::Gpus);
        for seat in choices.into_iter().flat_map(|gpus| self.seats_with(want, free, gpus)) {
            best = match (best, seat) {
                (Ok(best), Ok(seat)) if cost(&best) <= cost(&seat) => Ok(best),
                (Ok(best), Err(_)) => Ok(best),
                (_, seat) => seat,
            };
        }
        best.and_then(|seat| if want.aligned && seat.flaws > 0 { Err(Snag::Alignment) } else { Ok(seat) })
    }

    /// `gpus` are the very ones, or else those that a vendor's plugin picks from.
    fn seats_with(&self, want: &Want, free: &Free, gpus: GpuSet) -> SmallVec<[Result<Seat, Snag>; 1]> {
        let seat = |cpus, gpus| self.judge(want, free, cpus, gpus);
        let whole = || self.whole_sockets(want, &free.cpus);
        match (self.survey.pinning, want.grain) {
            (Pinning::Kubelet, Grain::Socket(most)) => {
                let tries = whole().into_iter().map(|sockets| {
                    let count = sockets.len().min(most) / self.threads * self.threads;
                    let (cpus, gpus) = self.admit(want, free, count, gpus)?;
                    if cpus.overlap(&sockets) == count && count >= want.cpus {
                        seat(cpus, gpus)
                    } else {
                        Err(Snag::Sockets)
                    }
                });
                [Err(Snag::Sockets)].into_iter().chain(tries).collect()
            }
            (Pinning::Kubelet, _) => {
                smallvec![self.admit(want, free, want.cpus, gpus).and_then(|(cpus, gpus)| seat(cpus, gpus))]
            }
            (pinning, grain) => match self.admit(want, free, 0, gpus) {
                Err(snag) => smallvec![Err(snag)],
                Ok((none, gpus)) if pinning == Pinning::None => smallvec![seat(none, gpus)],
                Ok((_, gpus)) if let Grain::Socket(most) = grain => {
                    let fit = whole().into_iter().filter(|cpus| self.nominal(cpus) <= most);
                    [Err(Snag::Sockets)].into_iter().chain(fit.map(|cpus| seat(cpus, gpus))).collect()
                }
                Ok((_, gpus)) => {
                    smallvec![self.pick_cpus(want, free, gpus).ok_or(Snag::Sockets).and_then(|cpus| seat(cpus, gpus))]
                }
            },
        }
    }

    /// The sockets that its GPUs are asked to span.
    pub fn spread_by_gpus(&self, want: &Want) -> u32 {
        self.each_socket_has(want).map_or(0, |_| narrow(self.sockets.len()))
    }

    fn judge(&self, want: &Want, free: &Free, cpus: BitSet, gpus: GpuSet) -> Result<Seat, Snag> {
        let is_crowded = |socket: &BitSet| self.nominal(&socket.intersection(&cpus)) > want.most_on_a_socket;
        let is_capped = want.most_on_a_socket < want.cpus && !matches!(want.grain, Grain::Socket(_));
        let spanned = narrow(self.sockets.iter().filter(|socket| socket.overlap(&cpus) > 0).count());
        if is_capped && self.sockets.iter().any(is_crowded) || (1..want.fewest_sockets).contains(&spanned) {
            return Err(Snag::Sockets);
        }
        let memory = self.pick_memory(want.memory_bytes, &cpus, &free.memory);
        let is_broken = |socket: &&BitSet| {
            socket.overlap(&free.cpus) == socket.len() && (1..socket.len()).contains(&socket.overlap(&cpus))
        };
        let sockets = self.sockets.iter().filter(is_broken).count() as u32;
        Ok(Seat {
            flaws: self.flaws(&cpus, gpus, &memory, want.fewest_sockets.max(self.spread_by_gpus(want))),
            // A job that needs linked GPUs has fewer places to go than one that needs a socket.
            breaks: self.broken_groups(gpus, free.gpus) * 16 + sockets,
            cpus,
            gpus,
            memory,
        })
    }

    /// What the kubelet would give a pod that asks for `cpus` of its own and for its GPUs.
    fn admit(&self, want: &Want, free: &Free, cpus: u32, gpus: GpuSet) -> Result<(BitSet, GpuSet), Snag> {
        let all = &self.survey.gpus;
        let held = if cpus > 0 { self.all_cpus.difference(&free.cpus) } else { BitSet::new() };
        if self.names_gpus || want.gpus == 0 {
            let gpus = if want.gpus == 0 { 0 } else { gpus };
            if cpus == 0 && self.survey.kubelet.topology_policy == TopologyPolicy::None {
                return Ok((BitSet::new(), gpus));
            }
            // Each is a resource of its own, with one device.
            let only = BitSet::from_iter([0]);
            let request = |index: u32| {
                let numa_nodes = std::slice::from_ref(&all[index as usize].gpu.numa_node);
                DeviceRequest { count: 1, numa_nodes, free: &only, link: None }
            };
            let requests: SmallVec<[_; 8]> = indexes(gpus).map(request).collect();
            return Ok((self.kubelet().admit(&held, cpus, &requests).map_err(Snag::Kubelet)?.cpus, gpus));
        }
        let resource = &all[gpus.trailing_zeros() as usize].gpu.resource;
        let numa_nodes: SmallVec<[_; 8]> =
            all.iter().map(|it| it.gpu.numa_node.filter(|_| it.gpu.resource == *resource)).collect();
        let link = |one, other| self.links(one, other);
        let request = DeviceRequest {
            count: want.gpus,
            numa_nodes: &numa_nodes,
            free: &indexes(gpus).collect(),
            link: Some(&link),
        };
        let admission = self.kubelet().admit(&held, cpus, &[request]).map_err(Snag::Kubelet)?;
        let picked = gpu_set(admission.devices.iter().flat_map(|grant| grant.devices.iter()));
        Ok((admission.cpus, picked))
    }
}
