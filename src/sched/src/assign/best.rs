//! Finds a share's best assignment: for each candidate set of GPUs, it picks CPUs and memory and scores the result.

use std::cmp::Reverse;
use std::rc::Rc;

use hpcq_kubelet::{BitSet, DeviceRequest, TopologyPolicy, indexes};
use smallvec::{SmallVec, smallvec};

use super::alignment::misalignment;
use super::cpus::{pick_cpus, pick_memory, whole_sockets};
use super::gpus::{broken_groups, each_socket_has, gpu_choices, pick_on_each_socket};
use super::{AssignResult, Assignment, CpuUnit, FreeIds, GpuSet, Machine, Want, gpu_set};
use crate::model::Pinning;
use crate::number::to_u32;
use crate::reason::AssignError;

/// Assignments to choose from. If all have failed, the last one says why.
type Tries = SmallVec<[Result<Assignment, AssignError>; 1]>;

impl Machine {
    /// The best assignment among the free ids. Each answer is kept for the cycle, since equal nodes are often equally
    /// loaded.
    pub fn assign(&self, want: Want, free: FreeIds) -> AssignResult {
        let mut known = self.assignments.borrow_mut();
        let entry = known.entry((want, free));
        entry.or_insert_with_key(|(want, free)| self.best_assignment(want, free).map(Rc::new)).clone()
    }

    /// Whether a share can fail to get ids even though there are enough CPUs and GPUs.
    pub fn may_refuse(&self, want: &Want) -> bool {
        let policy = self.report.kubelet.topology_policy;
        let by_socket = matches!(want.cpu_unit, CpuUnit::Socket(_)) || want.most_on_a_socket < want.cpus;
        want.aligned || by_socket || matches!(policy, TopologyPolicy::Restricted | TopologyPolicy::SingleNumaNode)
    }

    fn best_assignment(&self, want: &Want, free: &FreeIds) -> Result<Assignment, AssignError> {
        let open = free.gpus & want.eligible;
        if open.count_ones() < want.gpus {
            return Err(AssignError::Gpus);
        }
        let choices = match (self.names_gpus, each_socket_has(self, want)) {
            (false, _) => smallvec![open],
            (true, None) => gpu_choices(self, open, want.gpus),
            (true, Some(each)) => smallvec![pick_on_each_socket(self, open, each).ok_or(AssignError::Gpus)?],
        };
        let cost = |pick: &Assignment| {
            let spare = (pick.gpus & free.spare_gpus).count_ones();
            let free_neighbours = (self.neighbours(pick.gpus) & free.gpus).count_ones();
            (pick.misalignment, Reverse(self.links_within(pick.gpus)), pick.fragmentation, spare, free_neighbours)
        };
        let mut best = Err(AssignError::Gpus);
        for pick in choices.into_iter().flat_map(|gpus| self.assignments_with(want, free, gpus)) {
            best = match (best, pick) {
                (Ok(best), Ok(pick)) if cost(&best) <= cost(&pick) => Ok(best),
                (Ok(best), Err(_)) => Ok(best),
                (_, pick) => pick,
            };
        }
        best.and_then(|pick| if want.aligned && pick.misalignment > 0 { Err(AssignError::Alignment) } else { Ok(pick) })
    }

    /// The assignments that are possible with `gpus`: the GPUs to take or, under a vendor's plugin, those that it picks
    /// from.
    fn assignments_with(&self, want: &Want, free: &FreeIds, gpus: GpuSet) -> Tries {
        let admit = |cpus| self.admit(want, free, cpus, gpus);
        let score = |(cpus, gpus)| self.score(want, free, cpus, gpus);
        let whole = || whole_sockets(self, want, &free.cpus).into_iter();
        let no_sockets = [Err(AssignError::Sockets)].into_iter();
        match (self.report.pinning, want.cpu_unit) {
            (Pinning::Kubelet, CpuUnit::Socket(most)) => {
                let tries = whole().map(|sockets| {
                    let count = sockets.len().min(most) / self.threads * self.threads;
                    let (cpus, gpus) = admit(count)?;
                    let is_on_them = cpus.overlap(&sockets) == count && count >= want.cpus;
                    if is_on_them { score((cpus, gpus)) } else { Err(AssignError::Sockets) }
                });
                no_sockets.chain(tries).collect()
            }
            (Pinning::Kubelet, _) => smallvec![admit(want.cpus).and_then(score)],
            (Pinning::None, _) => smallvec![admit(0).and_then(score)],
            (Pinning::Agent, cpu_unit) => match admit(0) {
                Err(error) => smallvec![Err(error)],
                Ok((_, gpus)) if let CpuUnit::Socket(most) = cpu_unit => {
                    let fit = whole().filter(|cpus| self.nominal(cpus) <= most);
                    no_sockets.chain(fit.map(|cpus| score((cpus, gpus)))).collect()
                }
                Ok((_, gpus)) => {
                    let cpus = pick_cpus(self, want, free, gpus).ok_or(AssignError::Sockets);
                    smallvec![cpus.and_then(|cpus| score((cpus, gpus)))]
                }
            },
        }
    }

    /// How many sockets a share must span because it asks for GPUs on each. Zero if it does not.
    pub fn spread_by_gpus(&self, want: &Want) -> u32 {
        each_socket_has(self, want).map_or(0, |_| to_u32(self.sockets.len()))
    }

    /// Checks a pick against the rules for sockets, adds its memory, and scores it.
    fn score(&self, want: &Want, free: &FreeIds, cpus: BitSet, gpus: GpuSet) -> Result<Assignment, AssignError> {
        let is_crowded = |socket: &BitSet| self.nominal(&socket.intersection(&cpus)) > want.most_on_a_socket;
        let is_capped = want.most_on_a_socket < want.cpus && !matches!(want.cpu_unit, CpuUnit::Socket(_));
        let spanned = to_u32(self.sockets.iter().filter(|socket| socket.overlap(&cpus) > 0).count());
        if is_capped && self.sockets.iter().any(is_crowded) || (1..want.fewest_sockets).contains(&spanned) {
            return Err(AssignError::Sockets);
        }
        let memory = pick_memory(self, want.memory_bytes, &cpus, &free.memory);
        let is_broken = |socket: &&BitSet| (1..socket.len()).contains(&socket.overlap(&cpus));
        let sockets = to_u32(self.free_sockets(&free.cpus).filter(is_broken).count());
        Ok(Assignment {
            misalignment: misalignment(self, &cpus, gpus, &memory, want.fewest_sockets.max(self.spread_by_gpus(want))),
            // A job that needs linked GPUs has fewer places to go than one that needs a socket.
            fragmentation: broken_groups(self, gpus, free.gpus) * 16 + sockets,
            cpus,
            gpus,
            memory,
        })
    }

    /// What the kubelet would give a pod that asks for `cpus` of its own and for its GPUs.
    fn admit(&self, want: &Want, free: &FreeIds, cpus: u32, gpus: GpuSet) -> Result<(BitSet, GpuSet), AssignError> {
        let all = &self.report.gpus;
        let held = if cpus > 0 { self.all_cpus.difference(&free.cpus) } else { BitSet::new() };
        if self.names_gpus || want.gpus == 0 {
            let gpus = if want.gpus == 0 { 0 } else { gpus };
            if cpus == 0 && self.report.kubelet.topology_policy == TopologyPolicy::None {
                return Ok((BitSet::new(), gpus));
            }
            // Each is a resource of its own, with one device.
            let only = BitSet::from_iter([0]);
            let request = |index: u32| {
                let numa_nodes = std::slice::from_ref(&all[index as usize].gpu.numa_node);
                DeviceRequest { count: 1, numa_nodes, free: &only, link: None }
            };
            let requests: SmallVec<[_; 8]> = indexes(gpus).map(request).collect();
            return Ok((self.kubelet().admit(&held, cpus, &requests).map_err(AssignError::Kubelet)?.cpus, gpus));
        }
        let resource = &all[gpus.trailing_zeros() as usize].gpu.resource;
        let numa_nodes: SmallVec<[_; 8]> =
            all.iter().map(|it| it.gpu.numa_node.filter(|_| it.gpu.resource == *resource)).collect();
        let link = |one, other| self.links(one, other);
        let open = indexes(gpus).collect();
        let request = DeviceRequest { count: want.gpus, numa_nodes: &numa_nodes, free: &open, link: Some(&link) };
        let admission = self.kubelet().admit(&held, cpus, &[request]).map_err(AssignError::Kubelet)?;
        Ok((admission.cpus, gpu_set(admission.devices.iter().flat_map(BitSet::iter))))
    }
}
