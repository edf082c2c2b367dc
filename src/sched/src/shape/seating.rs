//! What one node offers a shape, and the share that it gives: by count, and on a surveyed node by id.

use std::rc::Rc;

use hpcq_types::{AllocationUnit, GpuCount, Layout, Name, Share, scale};

use super::placement::Offer;
use super::{Demand, Portion, Shape};
use crate::cluster::{Cluster, Hardware, Member, Room, Scene, View, narrow};
use crate::model::Pinning;
use crate::reason::Snag;
use crate::seat::{Grain, Machine, Seat, Want, indexes};

/// A share, and how it was come by.
pub struct Placed<'p> {
    pub member: &'p Member,
    pub share: Share,
    /// On a surveyed node.
    pub want: Option<Want>,
    pub flaws: u32,
}

/// The answer for the last node that had nothing on it. Most of a large cluster's idle nodes are alike.
pub struct IdleAnswer {
    key: (*const Machine, Hardware, Demand),
    answer: Result<(Portion, Rc<Seat>), Snag>,
}

impl Shape<'_> {
    /// `Err(None)` where the amounts are not there.
    pub(super) fn offer_as<'p>(
        &self,
        demand: &Demand,
        cluster: &Cluster,
        member: &'p Member,
        view: View,
    ) -> Result<Offer<'p>, Option<Snag>> {
        let (host, room) = (&cluster.hosts[member.host], cluster.room(&self.pool, member, view));
        let mut offer = Offer::new(demand, member, room, || {
            let reserved = self.pool.foreign_reservations(host).map(|held| held.start);
            reserved.filter(|at| *at >= view.window.end).fold(host.timeline.next_taking(view.window.end), Ord::min)
        })
        .ok_or(None)?;
        if let Some(rerank) = cluster.rerank {
            offer.rank = rerank(offer.rank);
        }
        if !self.pool.extras.counted.is_empty() {
            self.pool.extras.take(cluster, member.host, view, &mut Share::default()).map_err(|_| Snag::Resources)?;
        }
        let Some(machine) = host.machine.as_ref() else { return Ok(offer) };

        let search = |view| self.largest_seat(demand, &Scene::new(cluster, member.host, view, machine), member, room);
        let is_empty =
            host.timeline.is_empty() || view.is_after_all_work() && host.timeline.is_over_by(view.window.start);
        let is_idle = is_empty && host.node.foreign_cpus.is_empty() && demand.gpu_shares == 0;
        let (portion, seat) = if is_idle {
            let (key, mut last) = ((Rc::as_ptr(machine), member.hardware, *demand), self.last_idle.borrow_mut());
            last.take_if(|last| last.key != key);
            last.get_or_insert_with(|| IdleAnswer { key, answer: search(view.without(&|_| true)) }).answer.clone()?
        } else {
            search(view)?
        };
        (offer.portion, offer.rank.flaws, offer.rank.breaks) = (portion, seat.flaws, seat.breaks);
        Ok(offer)
    }

    fn largest_seat(
        &self,
        demand: &Demand,
        scene: &Scene,
        member: &Member,
        by_count: Room,
    ) -> Result<(Portion, Rc<Seat>), Snag> {
        let (machine, hardware, mut room) = (scene.machine, &member.hardware, by_count);
        if hardware.surveyed_gpus != 0 && !demand.exclusive {
            room.gpus = room.gpus.min((scene.free.gpus & hardware.eligible_gpus).count_ones());
        }
        demand.portion(hardware, room).ok_or(Snag::Gpus)?;
        if hardware.pinning != Pinning::None {
            let cores = match demand.packing.unit {
                AllocationUnit::Socket => {
                    machine.free_sockets(&scene.free.cpus).map(|it| machine.whole_cores(it)).sum()
                }
                _ => machine.whole_cores(&scene.free.cpus),
            };
            (room.cores, room.cpus) = (room.cores.min(cores), room.cpus.min(scene.free.cpus.len()));
        }
        let most = demand.portion(hardware, room).ok_or(Snag::Sockets)?;

        // A smaller part of the job may be seated where the largest is not.
        let elsewhere = (demand.max_nodes - 1).saturating_mul(hardware.gpus);
        let fewest_gpus = demand.smallest_portion().gpus.max(demand.total_gpus().saturating_sub(elsewhere));
        let mut snag = None;
        for gpus in (fewest_gpus.min(most.gpus)..=most.gpus).rev() {
            let fewer = |tasks: &u32| (*tasks > demand.min_tasks_per_node).then(|| tasks - 1 - tasks / 32);
            for tasks in std::iter::successors(Some(most.tasks), fewer).map(|it| it.max(demand.min_tasks_per_node)) {
                let portion = Portion { tasks, gpus };
                let want = want(demand, hardware, &demand.share(Name::default(), hardware, portion), by_count);
                match scene.seat(want, demand.gpu_shares, None) {
                    Ok(seat) => return Ok((portion, seat)),
                    Err(cause) => snag = snag.or(Some(cause)),
                }
            }
        }
        Err(snag.unwrap_or(Snag::Gpus))
    }

    /// The share for a portion. It keeps the `promised` ids if they are still free.
    pub(super) fn place<'p>(
        &self,
        demand: &Demand,
        cluster: &Cluster,
        (member, portion): (&'p Member, Portion),
        view: View,
        promised: Option<&Layout>,
    ) -> Result<Placed<'p>, Snag> {
        let (host, hardware, pool) = (&cluster.hosts[member.host], &member.hardware, &self.pool);
        let mut share = demand.share(host.node.name.clone(), hardware, portion);
        share.gpu_resource = (*pool.gpu_name != pool.partition.gpu_resource).then(|| pool.gpu_name.clone());
        pool.extras.take(cluster, member.host, view, &mut share).map_err(|_| Snag::Resources)?;
        let Some(machine) = host.machine.as_deref() else { return Ok(Placed { member, share, want: None, flaws: 0 }) };

        let scene = Scene::new(cluster, member.host, view, machine);
        let want = want(demand, hardware, &share, cluster.room(pool, member, view));
        let kept = promised.and_then(|layout| scene.seat(want, demand.gpu_shares, Some(layout)).ok());
        let seat = kept.map_or_else(|| scene.seat(want, demand.gpu_shares, None), Ok)?;
        if matches!(want.grain, Grain::Socket(_)) && hardware.pinning != Pinning::None {
            share.cpus = if hardware.pinning == Pinning::Agent { machine.nominal(&seat.cpus) } else { seat.cpus.len() };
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
            name_gpus(&mut share, machine, &seat);
        }
        let numa_nodes = match hardware.pinning {
            Pinning::Agent if seat.memory.is_empty() && !seat.cpus.is_empty() => {
                machine.numa_nodes(&machine.usable).collect()
            }
            _ => machine.numa_nodes(&seat.cpus).chain(seat.memory.iter().map(|(id, _)| *id)).collect(),
        };
        let (cpus, gpus) = (seat.cpus.iter().collect(), indexes(seat.gpus).collect());
        share.layout = Some(Box::new(Layout { cpus, numa_nodes, gpus, memory: seat.memory.to_vec() }));
        Ok(Placed { member, share, want: Some(want), flaws: seat.flaws })
    }

    /// Whether a share that was placed could still have just that.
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
        let is_seated = |(machine, want)| {
            let scene = Scene::new(cluster, member.host, view, machine);
            scene.seat(want, share.gpu_shares, share.layout.as_deref()).is_ok()
        };
        cluster.room(pool, member, view).holds(share, self.demand.exclusive)
            && pool.extras.take(cluster, member.host, view, &mut Share::default()).is_ok()
            && cluster.hosts[member.host].machine.as_deref().zip(want).is_none_or(is_seated)
    }
}

fn want(demand: &Demand, hardware: &Hardware, share: &Share, room: Room) -> Want {
    let packing = &demand.packing;
    let cpus_for = |tasks: u32| narrow(packing.cpus_for(hardware, tasks.into()));
    let (grain, cpus) = match packing.unit {
        _ if hardware.pinning == Pinning::None => (Grain::Core, 0),
        AllocationUnit::Socket if !demand.exclusive => (Grain::Socket(room.cpus), cpus_for(share.tasks)),
        _ if packing.splits_cores(hardware) && !demand.exclusive => (Grain::Thread, share.cpus),
        _ => (Grain::Core, share.cpus),
    };
    let is_whole = demand.exclusive || packing.unit == AllocationUnit::Board;
    let shares_gpu = demand.gpu_shares > 0 && hardware.names_gpus && !demand.exclusive;
    Want {
        cpus,
        grain,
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

fn name_gpus(share: &mut Share, machine: &Machine, seat: &Seat) {
    share.exact_gpus = share.gpus > 0;
    for gpu in indexes(seat.gpus).map(|index| &machine.survey.gpus[index as usize]) {
        let (name, count): (&Option<Name>, _) =
            if share.exact_gpus { (&gpu.exact_resource, 1) } else { (&gpu.share_resource, share.gpu_shares) };
        share.resources.extend(name.clone().map(|name| (name, count)));
    }
}
