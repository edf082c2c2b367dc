//! What one node offers a shape, and the share that it then gives: by count, and on a reported node by id.

use std::rc::Rc;

use hpcq_kubelet::indexes;
use hpcq_types::{AllocationUnit, GpuCount, Layout, Name, Share, scale};

use super::node_choice::{Offer, Rank};
use super::shapes::IdleAnswer;
use super::{Demand, Portion, Shape};
use crate::assign::{Assignment, CpuUnit, GpuSet, Want, gpu_set};
use crate::billing::{self, Rates};
use crate::cluster::{Hardware, HostId, IdView, Member, Room, View, of_type};
use crate::model::Pinning;
use crate::number::to_u32;
use crate::reason::AssignError;

/// A share on a member of the pool.
pub struct Placed {
    pub host: HostId,
    pub share: Share,
    /// Before any usage factor.
    pub rates: Rates,
    /// What it asked of a reported node.
    pub want: Option<Want>,
    pub misalignment: u32,
}

impl Shape<'_> {
    /// What a node has for this shape throughout the view's window.
    pub fn offer<'p>(&self, member: &'p Member, view: View) -> Option<Offer<'p>> {
        if self.parts.is_empty() {
            return self.offer_as(&self.demand, member, view);
        }
        let mut offer = Offer::new(&self.demand, member, self.pool.room(member, view))?;
        for (number, part) in self.parts.iter().enumerate() {
            let own = part.pool.member(member.host).and_then(|own| part.offer(own, view));
            offer.parts |= u16::from(own.is_some()) << number;
        }
        (offer.parts != 0).then_some(offer)
    }

    pub(super) fn offers(&self, view: View) -> Vec<Offer<'_>> {
        self.pool.ready.iter().filter_map(|member| self.offer(member, view)).collect()
    }

    /// Whether each part has as many offers as it needs nodes.
    pub fn parts_have_offers<'o>(&self, offers: impl Iterator<Item = &'o Offer<'o>> + Clone) -> bool {
        self.parts.iter().enumerate().all(|(number, part)| {
            let nodes = part.demand.fewest_nodes(&part.pool.kinds).max(1) as usize;
            offers.clone().filter(|offer| offer.parts >> number & 1 == 1).nth(nodes - 1).is_some()
        })
    }

    /// The node's offer for `demand`, which may differ from the shape's own.
    pub(super) fn offer_as<'p>(&self, demand: &Demand, member: &'p Member, view: View) -> Option<Offer<'p>> {
        let (host, room) = (&view.cluster.hosts[member.host], self.pool.room(member, view));
        let exactly = |tasks: u32| Demand {
            min_tasks_per_node: tasks,
            max_tasks_per_node: tasks.min(demand.max_tasks_per_node),
            ..*demand
        };
        let listed = self.pool.tasks_on(member.host).map(exactly);
        let demand = listed.as_ref().unwrap_or(demand);
        let mut offer = Offer::new(demand, member, room).filter(|_| self.pool.extras.are_free(member, view))?;
        if view.cluster.first_fit {
            offer.rank = Rank { host: member.host, ..Rank::default() };
        } else {
            let end = view.window.end;
            let reserved = self.pool.foreign_reservations(host).filter_map(|held| held.next(view.window.start));
            offer.rank.weight = host.weight;
            offer.rank.free_until =
                reserved.map(|held| held.start).filter(|at| *at >= end).fold(host.timeline.next_taking(end), Ord::min);
        }
        let Some(machine) = host.machine.as_ref() else { return Some(offer) };

        let search = |view| self.largest_fit(demand, &IdView::new(view, member.host)?, member, room);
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
        let rank = Rank { misalignment: pick.misalignment, fragmentation: pick.fragmentation, ..offer.rank };
        Some(Offer { portion, rank, ..offer })
    }

    /// The share for a portion. It keeps the ids of the job's previous booking if they are still free.
    pub fn place(&self, demand: &Demand, member: &Member, portion: Portion, view: View) -> Result<Placed, AssignError> {
        let (pool, &Member { host, node, ref hardware, .. }) = (&self.pool, member);
        let placed = |share: Share, want, misalignment| {
            let rates = billing::rates(pool, member, &share, demand.exclusive);
            let share = Share { rate: rates.cores.0, gpu_rate: rates.gpus.0, ..share };
            Ok(Placed { host, share, rates, want, misalignment })
        };
        let mut share = demand.share(node.name.clone(), hardware, portion);
        share.gpu_resource = (*pool.gpu_name != pool.partition.gpu_resource).then(|| pool.gpu_name.clone());
        pool.extras.take(member, view, &mut share).ok_or(AssignError::Resources)?;
        let Some(ids @ IdView { machine, .. }) = &IdView::new(view, host) else { return placed(share, None, 0) };

        let previous = view.previous_share(node).and_then(|share| share.layout.as_deref());
        let want = want(demand, hardware, &share, pool.room(member, view));
        let typed = |free| self.of_its_types(want, demand, member, portion, free);
        let as_before = previous.and_then(|layout| typed(ids.free.gpus & gpu_set(layout.gpus.iter())));
        let want = as_before.or_else(|| typed(ids.free.gpus)).ok_or(AssignError::Gpus)?;
        let kept = previous.and_then(|layout| ids.assign(want, demand.gpu_shares, Some(layout)).ok());
        let pick = kept.map_or_else(|| ids.assign(want, demand.gpu_shares, None), Ok)?;
        if matches!(want.cpu_unit, CpuUnit::Socket(_)) && hardware.pinning != Pinning::None {
            share.cpus = if hardware.pinning == Pinning::Agent { machine.nominal(&pick.cpus) } else { pick.cpus.len() };
            share.cores = share.cpus.div_ceil(hardware.threads_per_core);
        }
        if hardware.pinning == Pinning::Agent && share.oversubscribed.is_none() {
            // Its part of what the kubelet can admit, so that kube-scheduler finds the node as full as it is.
            let (all, overhead) = (u64::from(hardware.millicpus), hardware.overhead.millicpus);
            let held = view.peak(host, pool.gpu_resource).millicpus;
            let part = scale(all + overhead, share.cpus.into(), hardware.usable.cpus.into()).saturating_sub(overhead);
            share.millicpus = Some(part.min(share.cpu_request()).min(all.saturating_sub(held.into())));
        }
        share.fewest_sockets = share.fewest_sockets.max(machine.spread_by_gpus(&want));
        if hardware.names_gpus {
            // These extended resources get the pod exactly its GPUs.
            share.exact_gpus = share.gpus > 0;
            for gpu in indexes(pick.gpus).map(|index| &machine.report.gpus[index as usize]) {
                let (name, count) =
                    if share.exact_gpus { (&gpu.exact_resource, 1) } else { (&gpu.share_resource, share.gpu_shares) };
                share.resources.extend(name.clone().map(|name| (name, count)));
            }
        }
        let numa_nodes = match hardware.pinning {
            Pinning::Agent if pick.memory.is_empty() && !pick.cpus.is_empty() => {
                machine.numa_nodes(&machine.usable).collect()
            }
            _ => machine.numa_nodes(&pick.cpus).chain(pick.memory.iter().map(|(id, _)| *id)).collect(),
        };
        let (cpus, gpus) = (pick.cpus.iter().collect(), indexes(pick.gpus).collect());
        share.layout = Some(Box::new(Layout { cpus, numa_nodes, gpus, memory: pick.memory.to_vec() }));
        placed(share, Some(want), pick.misalignment)
    }

    /// Whether a share that was placed would still fit under this view, with the same ids.
    pub fn still_holds(&self, member: &Member, share: &Share, want: Option<Want>, view: View) -> bool {
        let pool = self.parts.get(share.component as usize).map_or(&self.pool, |part| &part.pool);
        let member = pool.member(member.host).unwrap_or(member);
        let has_ids = |want, ids: IdView| ids.assign(want, share.gpu_shares, share.layout.as_deref()).is_ok();
        pool.room(member, view).holds(share, self.demand.exclusive)
            && pool.extras.are_free(member, view)
            && want.is_none_or(|want| IdView::new(view, member.host).is_none_or(|ids| has_ids(want, ids)))
    }

    /// Narrows a want to free GPUs in the proportion of the job's types, if it has several. `None` if too few are free.
    fn of_its_types(
        &self,
        want: Want,
        demand: &Demand,
        member: &Member,
        portion: Portion,
        free: GpuSet,
    ) -> Option<Want> {
        let types = self.pool.gpu_types;
        if types.is_empty() {
            return Some(want);
        }
        let asked = demand.gpus_asked(member.hardware.sockets, portion).into();
        let all = types.iter().map(|(_, count)| u64::from(*count)).sum();
        let mut taken = 0;
        for (model, count) in types {
            let (needed, open) = (scale(asked, (*count).into(), all), free & want.eligible & !taken);
            let own = gpu_set(indexes(of_type(member.node, open, model)).take(needed as usize));
            (u64::from(own.count_ones()) == needed).then_some(())?;
            taken |= own;
        }
        Some(if demand.exclusive { want } else { Want { eligible: taken, ..want } })
    }

    /// The largest portion for which the node has ids, and those ids.
    fn largest_fit(
        &self,
        demand: &Demand,
        ids: &IdView,
        member: &Member,
        counted: Room,
    ) -> Option<(Portion, Rc<Assignment>)> {
        let (machine, hardware, mut room) = (ids.machine, &member.hardware, counted);
        if hardware.reported_gpus != 0 && !demand.exclusive {
            room.gpus = room.gpus.min((ids.free.gpus & hardware.eligible_gpus).count_ones());
        }
        demand.portion(hardware, room)?;
        if hardware.pinning != Pinning::None {
            let cores = match demand.packing.unit {
                AllocationUnit::Socket => machine.free_sockets(&ids.free.cpus).map(|it| machine.whole_cores(it)).sum(),
                _ => machine.whole_cores(&ids.free.cpus),
            };
            (room.cores, room.cpus) = (room.cores.min(cores), room.cpus.min(ids.free.cpus.len()));
        }
        let (least, most) = (demand.smallest_portion(), demand.portion(hardware, room)?);

        // A smaller part of the job may get ids where the largest does not.
        let elsewhere = (demand.max_nodes - 1).saturating_mul(hardware.gpus);
        let fewest_gpus = least.gpus.max(demand.total_gpus().saturating_sub(elsewhere)).min(most.gpus);
        let fewer = |tasks: &u32| (*tasks > least.tasks).then(|| (tasks - 1 - tasks / 32).max(least.tasks));
        let with_gpus = |gpus| std::iter::successors(Some(most.tasks), fewer).map(move |tasks| Portion { tasks, gpus });
        let is_in_step = |it: &Portion| demand.tasks_per_gpu == 0 || it.tasks == it.gpus * demand.tasks_per_gpu;
        (fewest_gpus..=most.gpus).rev().flat_map(with_gpus).filter(is_in_step).find_map(|portion| {
            let want = want(demand, hardware, &demand.share(Name::default(), hardware, portion), counted);
            let want = self.of_its_types(want, demand, member, portion, ids.free.gpus)?;
            Some((portion, ids.assign(want, demand.gpu_shares, None).ok()?))
        })
    }
}

fn want(demand: &Demand, hardware: &Hardware, share: &Share, room: Room) -> Want {
    let packing = demand.packing.for_tasks_alone();
    let cpus_for = |tasks: u32| to_u32(packing.cpus_for(hardware, tasks.into()));
    let in_all = to_u32(demand.packing_beside(share.gpus).cpus_for(hardware, share.tasks.into()));
    let (cpu_unit, cpus) = match packing.unit {
        _ if hardware.pinning == Pinning::None => (CpuUnit::Core, 0),
        AllocationUnit::Socket if !demand.exclusive => (CpuUnit::Socket(room.cpus), in_all),
        _ if packing.splits_cores(hardware) && !demand.exclusive => (CpuUnit::Thread, share.cpus),
        _ => (CpuUnit::Core, share.cpus),
    };
    let is_uncapped = demand.exclusive || packing.unit == AllocationUnit::Board || share.fewest_sockets == 0;
    // CPUs beyond those of its tasks may lie on any socket.
    let spare = in_all.saturating_sub(cpus_for(share.tasks));
    let shares_gpu = demand.gpu_shares > 0 && hardware.names_gpus && !demand.exclusive;
    Want {
        cpus,
        cpu_unit,
        task_cpus: cpus_for(1),
        most_on_a_socket: if is_uncapped { u32::MAX } else { cpus_for(packing.tasks_per_socket).saturating_add(spare) },
        fewest_sockets: share.fewest_sockets,
        memory_bytes: share.memory_bytes,
        gpus: if hardware.reported_gpus == 0 { 0 } else { share.gpus.max(shares_gpu.into()) },
        eligible: if demand.exclusive { hardware.usable_gpus } else { hardware.eligible_gpus },
        gpus_by_socket: matches!(demand.gpus, Some(GpuCount::PerSocket(_))) && !demand.exclusive,
        aligned: demand.aligned,
    }
}
