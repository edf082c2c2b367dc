//! What one node offers a shape, and the share that it then gives: by count, and on a surveyed node by id.

use std::rc::Rc;

use hpcq_types::{AllocationUnit, GpuCount, Instant, Layout, Name, Share, scale};

use super::node_choice::Offer;
use super::shapes::IdleAnswer;
use super::{Demand, Portion, Shape};
use crate::assign::{Assignment, CpuUnit, Machine, Want, indexes};
use crate::cluster::{Cluster, Hardware, IdView, Member, Room, View};
use crate::model::Pinning;
use crate::number::to_u32;
use crate::reason::AssignError;

/// A share on a member of the pool.
pub struct Placed<'p> {
    pub member: &'p Member,
    pub share: Share,
    /// What it asked of a surveyed node.
    pub want: Option<Want>,
    pub misalignment: u32,
}

impl Shape<'_> {
    /// What a node has for this shape throughout the view's window.
    pub fn offer<'p>(&self, cluster: &Cluster, member: &'p Member, view: View) -> Option<Offer<'p>> {
        if self.parts.is_empty() {
            return self.offer_as(&self.demand, cluster, member, view).ok();
        }
        let mut offer = Offer::new(&self.demand, member, self.pool.room(cluster, member, view), || Instant::NEVER)?;
        for (number, part) in self.parts.iter().enumerate() {
            let own = part.pool.position(member.host).map(|position| &part.pool.ready[position]);
            offer.parts |= u16::from(own.is_some_and(|own| part.offer(cluster, own, view).is_some())) << number;
        }
        (offer.parts != 0).then_some(offer)
    }

    /// Whether each part has as many offers as it needs nodes.
    pub fn parts_have_offers<'o>(&self, offers: impl Iterator<Item = &'o Offer<'o>> + Clone) -> bool {
        self.parts.iter().enumerate().all(|(number, part)| {
            let nodes = part.demand.fewest_nodes(&part.pool.kinds).max(1) as usize;
            offers.clone().filter(|offer| offer.parts >> number & 1 == 1).nth(nodes - 1).is_some()
        })
    }

    /// The node's offer for `demand`, which may differ from the shape's own. `Err(None)` if there is too little by
    /// count.
    pub(super) fn offer_as<'p>(
        &self,
        demand: &Demand,
        cluster: &Cluster,
        member: &'p Member,
        view: View,
    ) -> Result<Offer<'p>, Option<AssignError>> {
        let (host, room) = (&cluster.hosts[member.host], self.pool.room(cluster, member, view));
        let mut offer = Offer::new(demand, member, room, || {
            let reserved = self.pool.foreign_reservations(host).map(|held| held.start);
            reserved.filter(|at| *at >= view.window.end).fold(host.timeline.next_taking(view.window.end), Ord::min)
        })
        .ok_or(None)?;
        if let Some(rerank) = cluster.rerank {
            offer.rank = rerank(offer.rank);
        }
        if !self.pool.extras.counted.is_empty() {
            self.pool
                .extras
                .take(cluster, member.host, view, &mut Share::default())
                .map_err(|_| AssignError::Resources)?;
        }
        let Some(machine) = host.machine.as_ref() else { return Ok(offer) };

        let search =
            |view| self.largest_assignment(demand, &IdView::new(cluster, member.host, view, machine), member, room);
        let is_empty =
            host.timeline.is_empty() || view.is_after_all_work() && host.timeline.is_over_by(view.window.start);
        let is_idle = is_empty && host.node.foreign_cpus.is_empty() && demand.gpu_shares == 0;
        let (portion, pick) = if is_idle {
            let (key, mut last) = ((Rc::as_ptr(machine), member.hardware, *demand), self.last_idle.borrow_mut());
            last.take_if(|last| last.key != key);
            last.get_or_insert_with(|| IdleAnswer { key, answer: search(view.without(&|_| true)) }).answer.clone()?
        } else {
            search(view)?
        };
        (offer.portion, offer.rank.misalignment, offer.rank.fragmentation) =
            (portion, pick.misalignment, pick.fragmentation);
        Ok(offer)
    }

    /// The largest portion for which the node has ids, and those ids.
    fn largest_assignment(
        &self,
        demand: &Demand,
        ids: &IdView,
        member: &Member,
        by_count: Room,
    ) -> Result<(Portion, Rc<Assignment>), AssignError> {
        let (machine, hardware, mut room) = (ids.machine, &member.hardware, by_count);
        if hardware.surveyed_gpus != 0 && !demand.exclusive {
            room.gpus = room.gpus.min((ids.free.gpus & hardware.eligible_gpus).count_ones());
        }
        demand.portion(hardware, room).ok_or(AssignError::Gpus)?;
        if hardware.pinning != Pinning::None {
            let cores = match demand.packing.unit {
                AllocationUnit::Socket => machine.free_sockets(&ids.free.cpus).map(|it| machine.whole_cores(it)).sum(),
                _ => machine.whole_cores(&ids.free.cpus),
            };
            (room.cores, room.cpus) = (room.cores.min(cores), room.cpus.min(ids.free.cpus.len()));
        }
        let most = demand.portion(hardware, room).ok_or(AssignError::Sockets)?;

        // A smaller part of the job may get ids where the largest does not.
        let elsewhere = (demand.max_nodes - 1).saturating_mul(hardware.gpus);
        let fewest_gpus = demand.smallest_portion().gpus.max(demand.total_gpus().saturating_sub(elsewhere));
        let mut error = None;
        for gpus in (fewest_gpus.min(most.gpus)..=most.gpus).rev() {
            let fewer = |tasks: &u32| (*tasks > demand.min_tasks_per_node).then(|| tasks - 1 - tasks / 32);
            for tasks in std::iter::successors(Some(most.tasks), fewer).map(|it| it.max(demand.min_tasks_per_node)) {
                let portion = Portion { tasks, gpus };
                let want = want(demand, hardware, &demand.share(Name::default(), hardware, portion), by_count);
                match ids.assign(want, demand.gpu_shares, None) {
                    Ok(pick) => return Ok((portion, pick)),
                    Err(cause) => error = error.or(Some(cause)),
                }
            }
        }
        Err(error.unwrap_or(AssignError::Gpus))
    }

    /// The share for a portion. It keeps the ids of `previous` if they are still free.
    pub(super) fn place<'p>(
        &self,
        demand: &Demand,
        cluster: &Cluster,
        (member, portion): (&'p Member, Portion),
        view: View,
        previous: Option<&Layout>,
    ) -> Result<Placed<'p>, AssignError> {
        let (host, hardware, pool) = (&cluster.hosts[member.host], &member.hardware, &self.pool);
        let mut share = demand.share(host.node.name.clone(), hardware, portion);
        share.gpu_resource = (*pool.gpu_name != pool.partition.gpu_resource).then(|| pool.gpu_name.clone());
        pool.extras.take(cluster, member.host, view, &mut share).map_err(|_| AssignError::Resources)?;
        let Some(machine) = host.machine.as_deref() else {
            return Ok(Placed { member, share, want: None, misalignment: 0 });
        };

        let ids = IdView::new(cluster, member.host, view, machine);
        let want = want(demand, hardware, &share, pool.room(cluster, member, view));
        let kept = previous.and_then(|layout| ids.assign(want, demand.gpu_shares, Some(layout)).ok());
        let pick = kept.map_or_else(|| ids.assign(want, demand.gpu_shares, None), Ok)?;
        if matches!(want.cpu_unit, CpuUnit::Socket(_)) && hardware.pinning != Pinning::None {
            share.cpus = if hardware.pinning == Pinning::Agent { machine.nominal(&pick.cpus) } else { pick.cpus.len() };
            share.cores = share.cpus.div_ceil(hardware.threads_per_core);
        }
        if hardware.pinning == Pinning::Agent {
            // Its part of what the kubelet can admit, so that kube-scheduler finds the node as full as it is.
            let (all, overhead) = (u64::from(hardware.millicpus), hardware.overhead.millicpus);
            let held = host.timeline.peak(view.window, pool.gpu_resource, |holder| view.is_gone(holder)).millicpus;
            let part = scale(all + overhead, share.cpus.into(), hardware.usable.cpus.into()).saturating_sub(overhead);
            share.millicpus = Some(part.min(share.cpu_request()).min(all.saturating_sub(held.into())));
        }
        share.fewest_sockets = share.fewest_sockets.max(machine.spread_by_gpus(&want));
        if hardware.names_gpus {
            name_gpus(&mut share, machine, &pick);
        }
        let numa_nodes = match hardware.pinning {
            Pinning::Agent if pick.memory.is_empty() && !pick.cpus.is_empty() => {
                machine.numa_nodes(&machine.usable).collect()
            }
            _ => machine.numa_nodes(&pick.cpus).chain(pick.memory.iter().map(|(id, _)| *id)).collect(),
        };
        let (cpus, gpus) = (pick.cpus.iter().collect(), indexes(pick.gpus).collect());
        share.layout = Some(Box::new(Layout { cpus, numa_nodes, gpus, memory: pick.memory.to_vec() }));
        Ok(Placed { member, share, want: Some(want), misalignment: pick.misalignment })
    }

    /// Whether a share that was placed would still fit under this view, with the same ids.
    pub fn still_holds(
        &self,
        cluster: &Cluster,
        member: &Member,
        share: &Share,
        want: Option<Want>,
        view: View,
    ) -> bool {
        let pool = match self.parts.get(share.component as usize) {
            Some(part) => &part.pool,
            None => &self.pool,
        };
        let member = pool.position(member.host).map_or(member, |position| &pool.ready[position]);
        let has_ids = |(machine, want)| {
            let ids = IdView::new(cluster, member.host, view, machine);
            ids.assign(want, share.gpu_shares, share.layout.as_deref()).is_ok()
        };
        pool.room(cluster, member, view).holds(share, self.demand.exclusive)
            && pool.extras.take(cluster, member.host, view, &mut Share::default()).is_ok()
            && cluster.hosts[member.host].machine.as_deref().zip(want).is_none_or(has_ids)
    }
}

fn want(demand: &Demand, hardware: &Hardware, share: &Share, room: Room) -> Want {
    let packing = &demand.packing;
    let cpus_for = |tasks: u32| to_u32(packing.cpus_for(hardware, tasks.into()));
    let (cpu_unit, cpus) = match packing.unit {
        _ if hardware.pinning == Pinning::None => (CpuUnit::Core, 0),
        AllocationUnit::Socket if !demand.exclusive => (CpuUnit::Socket(room.cpus), cpus_for(share.tasks)),
        _ if packing.splits_cores(hardware) && !demand.exclusive => (CpuUnit::Thread, share.cpus),
        _ => (CpuUnit::Core, share.cpus),
    };
    let is_whole = demand.exclusive || packing.unit == AllocationUnit::Board;
    let shares_gpu = demand.gpu_shares > 0 && hardware.names_gpus && !demand.exclusive;
    Want {
        cpus,
        cpu_unit,
        task_cpus: cpus_for(1),
        most_on_a_socket: if is_whole || share.fewest_sockets == 0 {
            u32::MAX
        } else {
            cpus_for(packing.tasks_per_socket)
        },
        fewest_sockets: share.fewest_sockets,
        memory_bytes: share.memory_bytes,
        gpus: if hardware.surveyed_gpus == 0 { 0 } else { share.gpus.max(shares_gpu.into()) },
        eligible: if demand.exclusive { hardware.usable_gpus } else { hardware.eligible_gpus },
        gpus_by_socket: matches!(demand.gpus, Some(GpuCount::PerSocket(_))) && !demand.exclusive,
        aligned: demand.aligned,
    }
}

/// Adds the extended resources through which the pod gets exactly these GPUs.
fn name_gpus(share: &mut Share, machine: &Machine, pick: &Assignment) {
    share.exact_gpus = share.gpus > 0;
    for gpu in indexes(pick.gpus).map(|index| &machine.survey.gpus[index as usize]) {
        let (name, count): (&Option<Name>, _) =
            if share.exact_gpus { (&gpu.exact_resource, 1) } else { (&gpu.share_resource, share.gpu_shares) };
        share.resources.extend(name.clone().map(|name| (name, count)));
    }
}
