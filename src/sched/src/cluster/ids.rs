//! Which CPUs, GPUs and memory of a reported node are free, by id, for one window.
//!
//! A booking holds the ids that the plan picks, as a running job does. Ids that the kubelet or a vendor's plugin picks
//! cannot be held, since they depend on which pods came before. So such a booking keeps its [`Want`], and the node's
//! bookings are replayed in order to predict their ids.

use std::rc::Rc;

use hpcq_kubelet::indexes;
use hpcq_types::{Instant, Layout};

use super::host::Holding;
use super::{HolderId, Host, HostId, View, Window};
use crate::assign::{AssignResult, Assignment, FreeIds, GpuSet, Machine, Want, gpu_set};
use crate::model::Pinning;
use crate::reason::AssignError;

/// One reported node under one [`View`], with the ids that are free throughout it.
pub struct IdView<'s> {
    pub machine: &'s Machine,
    id: HostId,
    host: &'s Host<'s>,
    view: View<'s>,
    pub free: FreeIds,
    /// The GPUs of which jobs have parts, and none has the whole.
    shared: GpuSet,
}

/// The ids that the bookings would get, and the bookings that would get none.
#[derive(Default)]
struct Replay {
    taken: Vec<(Window, Rc<Assignment>)>,
    refused: Vec<HolderId>,
}

impl<'s> IdView<'s> {
    /// `None` on a flat node.
    pub fn new(view: View<'s>, id: HostId) -> Option<Self> {
        let host = &view.cluster.hosts[id];
        let ids = Self { machine: host.machine.as_ref()?, id, host, view, free: FreeIds::default(), shared: 0 };
        let (mut free, window) = (ids.all(), view.window);
        (free.spare_cpus, free.spare_gpus) = (free.cpus.clone(), free.gpus);
        let (mut shared, mut whole) = (0, 0);
        for holding in ids.holdings() {
            free.spare_cpus.remove_all(&holding.ids.cpus);
            free.spare_gpus &= !holding.ids.gpus;
            if holding.window.meets(window) {
                free.cpus.remove_all(&holding.ids.cpus);
                *(if holding.shares_gpu { &mut shared } else { &mut whole }) |= holding.ids.gpus;
            }
        }
        free.gpus &= !(shared | whole);
        free.memory.iter_mut().for_each(|(id, bytes)| *bytes = bytes.saturating_sub(ids.peak_memory(*id)));
        if ids.holdings().any(|holding| holding.predicted.is_some() && holding.window.has(window.start)) {
            ids.replay(None, window.start).remove_from(&mut free, window.start);
        }
        Some(Self { free, shared: shared & !whole, ..ids })
    }

    fn holdings(&self) -> impl Iterator<Item = &'s Holding> + Clone {
        let view = self.view;
        self.host.holdings.iter().filter(move |holding| !view.is_gone(holding.holder))
    }

    /// What would be free with no job on the node.
    fn all(&self) -> FreeIds {
        let mut cpus = self.machine.usable.clone();
        if !self.view.without_foreign {
            cpus.remove_all(&self.host.foreign_cpus);
        }
        let gpus = self.machine.gpus_where(|gpu| gpu.healthy);
        FreeIds { cpus, gpus, memory: self.machine.memory.clone(), ..FreeIds::default() }
    }

    fn peak_memory(&self, numa_node: u32) -> u64 {
        let window = self.view.window;
        let takings = self.holdings().map(|holding| holding.window.start);
        let instants = takings.filter(|at| window.start < *at && *at < window.end).chain([window.start]);
        let held = |at| self.holdings().filter(move |it| it.window.has(at)).map(|it| it.ids.memory_on(numa_node));
        instants.map(|at| held(at).fold(0, u64::saturating_add)).max().unwrap_or(0)
    }

    /// The best assignment after which every later booking can still get ids. With `within`, the plan picks only among
    /// the ids of that layout.
    pub fn assign(&self, want: Want, gpu_shares: u32, within: Option<&Layout>) -> AssignResult {
        let mut free = self.free.clone();
        let mut shared = 0;
        if gpu_shares > 0 && want.gpus > 0 {
            shared = self.with_shares(self.shared, gpu_shares);
            free.gpus = self.with_shares(free.gpus, gpu_shares) | shared;
        }
        if let Some(layout) = within {
            self.restrict_to(&mut free, &Assignment::of(layout));
        }
        // Sharing a second GPU would take it from the jobs that need a whole one.
        let packed =
            (shared != 0).then(|| self.machine.assign(want, FreeIds { gpus: free.gpus & shared, ..free.clone() }));
        let pick = packed.filter(Result::is_ok).unwrap_or_else(|| self.machine.assign(want, free))?;

        let window = self.view.window;
        let later =
            self.holdings().filter(|it| it.window.start > window.start).filter_map(|it| Some((it, it.predicted?)));
        if later.clone().any(|(it, _)| it.window.start < window.end)
            && later.clone().any(|(_, it)| self.machine.may_refuse(&it))
        {
            let refused = self.replay(Some(&pick), Instant::NEVER).refused;
            let anyway = if refused.is_empty() { Vec::new() } else { self.replay(None, Instant::NEVER).refused };
            if refused.iter().any(|holder| !anyway.contains(holder)) {
                return Err(AssignError::Booking);
            }
        }
        Ok(pick)
    }

    /// Those of `gpus` that have `count` shares free.
    fn with_shares(&self, gpus: GpuSet, count: u32) -> GpuSet {
        gpu_set(indexes(gpus).filter(|index| {
            let gpu = &self.machine.report.gpus[*index as usize];
            gpu.share_resource.as_ref().is_some_and(|name| {
                let offered = self.host.node.allocatable.count_of(name).min(gpu.shares);
                self.view.peak_of(self.id, name).saturating_add(count.into()) <= offered.into()
            })
        }))
    }

    /// Keeps only the ids of `own`, for those kinds of id that the plan picks.
    fn restrict_to(&self, free: &mut FreeIds, own: &Assignment) {
        if self.machine.report.pinning == Pinning::Agent {
            free.cpus = free.cpus.intersection(&own.cpus);
            if !own.memory.is_empty() {
                free.memory.iter_mut().for_each(|(id, bytes)| *bytes = own.memory_on(*id).min(*bytes));
            }
        }
        if self.machine.names_gpus {
            free.gpus &= own.gpus;
        }
    }

    /// Assigns ids to the bookings that begin up to `last`, in order, while a `newcomer` holds its own for the view's
    /// window.
    fn replay(&self, newcomer: Option<&Assignment>, last: Instant) -> Replay {
        let mut replay = Replay::default();
        for booking in self.holdings().take_while(|holding| holding.window.start <= last) {
            let (Some(want), at) = (booking.predicted, booking.window.start) else { continue };
            let mut free = self.all();
            let others = self.holdings().filter(|other| other.holder != booking.holder && other.window.has(at));
            // Ids that the plan picked are the booking's own, whatever becomes of the others.
            let newcomer = newcomer.filter(|_| self.view.window.start < at && at < self.view.window.end);
            for other in others.map(|other| &other.ids).chain(newcomer) {
                free.cpus.remove_all(&other.cpus.difference(&booking.ids.cpus));
                free.gpus &= !other.gpus;
            }
            replay.remove_from(&mut free, at);
            free.gpus |= booking.ids.gpus;
            self.restrict_to(&mut free, &booking.ids);
            match self.machine.assign(want, free) {
                Ok(pick) => replay.taken.push((booking.window, pick)),
                Err(_) => replay.refused.push(booking.holder),
            }
        }
        replay
    }
}

impl Replay {
    fn remove_from(&self, free: &mut FreeIds, at: Instant) {
        for (_, taken) in self.taken.iter().filter(|(window, _)| window.has(at)) {
            free.cpus.remove_all(&taken.cpus);
            free.gpus &= !taken.gpus;
        }
    }
}
