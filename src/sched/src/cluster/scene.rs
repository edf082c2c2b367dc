//! Which CPUs, GPUs and memory of a surveyed node are free, by id, for one window.
//!
//! What the plan picks, a booking holds by id like a running job. What the kubelet or a vendor's plugin picks cannot be
//! held: it depends on who came before. So a booking keeps its [`Want`], and the node's bookings are replayed in order.

use hpcq_kubelet::BitSet;
use hpcq_types::{Instant, Layout};

use super::{Cluster, HolderId, Host, HostId, View, Window};
use crate::model::Pinning;
use crate::reason::Snag;
use crate::seat::{Free, GpuSet, Machine, NumaMemory, Seat, Seating, Want, gpu_set, indexes};

/// The ids that a holder has on one node.
#[derive(Clone)]
pub struct Holding {
    pub holder: HolderId,
    pub window: Window,
    cpus: BitSet,
    gpus: GpuSet,
    /// It has only a part of its GPU.
    pub shares_gpu: bool,
    memory: NumaMemory,
    /// For a booking whose ids are yet to be picked.
    pub forecast: Option<Want>,
}

impl Holding {
    pub fn new(holder: HolderId, window: Window, layout: &Layout) -> Self {
        let (cpus, gpus) = (cpu_set(&layout.cpus), gpu_set(layout.gpus.iter()));
        let memory = NumaMemory::from_slice(&layout.memory);
        Self { holder, window, cpus, gpus, shares_gpu: false, memory, forecast: None }
    }

    fn memory_on(&self, numa_node: u32) -> u64 {
        self.memory.iter().find(|(id, _)| *id == numa_node).map_or(0, |(_, bytes)| *bytes)
    }
}

pub fn cpu_set(ids: &hpcq_types::IndexSet) -> BitSet {
    // No kernel has such ids, and a bit set is as large as its highest.
    ids.iter().take_while(|id| *id < 1 << 16).collect()
}

pub struct Scene<'s> {
    pub machine: &'s Machine,
    cluster: &'s Cluster<'s>,
    id: HostId,
    view: View<'s>,
    pub free: Free,
    /// The GPUs of which jobs have parts, and none has the whole.
    shared: GpuSet,
}

/// The ids that the bookings would get, and the bookings that would get none.
#[derive(Default)]
struct Replay {
    taken: Vec<(Window, BitSet, GpuSet)>,
    refused: Vec<HolderId>,
}

impl<'s> Scene<'s> {
    pub fn new(cluster: &'s Cluster<'s>, id: HostId, view: View<'s>, machine: &'s Machine) -> Self {
        let mut scene = Self { machine, cluster, id, view, free: Free::default(), shared: 0 };
        let (mut free, window) = (scene.all(), view.window);
        (free.spare_cpus, free.spare_gpus) = (free.cpus.clone(), free.gpus);
        let (mut shared, mut whole) = (0, 0);
        for holding in scene.holdings() {
            free.spare_cpus.remove_all(&holding.cpus);
            free.spare_gpus &= !holding.gpus;
            if holding.window.meets(window) {
                free.cpus.remove_all(&holding.cpus);
                *(if holding.shares_gpu { &mut shared } else { &mut whole }) |= holding.gpus;
            }
        }
        free.gpus &= !(shared | whole);
        free.memory.iter_mut().for_each(|(id, bytes)| *bytes = bytes.saturating_sub(scene.peak_memory(*id)));
        if scene.holdings().any(|holding| holding.forecast.is_some() && holding.window.has(window.start)) {
            scene.replay(None, window.start).remove_from(&mut free, window.start);
        }
        (scene.free, scene.shared) = (free, shared & !whole);
        scene
    }

    fn host(&self) -> &'s Host<'s> {
        &self.cluster.hosts[self.id]
    }

    fn holdings(&self) -> impl Iterator<Item = &'s Holding> + Clone {
        let view = self.view;
        self.host().holdings.iter().filter(move |holding| !view.is_gone(holding.holder))
    }

    fn all(&self) -> Free {
        let mut cpus = self.machine.usable.clone();
        if !self.view.without_foreign {
            cpus.remove_all(&self.host().foreign_cpus);
        }
        let gpus = self.machine.gpus_where(|gpu| gpu.healthy);
        Free { cpus, gpus, memory: self.machine.memory.clone(), ..Free::default() }
    }

    fn peak_memory(&self, numa_node: u32) -> u64 {
        let window = self.view.window;
        let takings = self.holdings().map(|holding| holding.window.start);
        let instants = takings.filter(|at| window.start < *at && *at < window.end).chain([window.start]);
        let held = |at| self.holdings().filter(move |it| it.window.has(at)).map(|it| it.memory_on(numa_node));
        instants.map(|at| held(at).fold(0, u64::saturating_add)).max().unwrap_or(0)
    }

    /// The best seat that leaves every later booking one. With `within`, it has those ids where the plan picks them.
    pub fn seat(&self, want: Want, gpu_shares: u32, within: Option<&Layout>) -> Seating {
        let mut free = self.free.clone();
        let shared = if gpu_shares > 0 && want.gpus > 0 { self.with_shares(self.shared, gpu_shares) } else { 0 };
        if gpu_shares > 0 && want.gpus > 0 {
            free.gpus = self.with_shares(free.gpus, gpu_shares) | shared;
        }
        if let Some(layout) = within {
            self.narrow(&mut free, &Holding::new(0, self.view.window, layout));
        }
        // Sharing a second GPU would take it from the jobs that need a whole one.
        let packed = (shared != 0).then(|| self.machine.seat(want, Free { gpus: free.gpus & shared, ..free.clone() }));
        let seat = packed.filter(Result::is_ok).unwrap_or_else(|| self.machine.seat(want, free))?;

        let window = self.view.window;
        let later =
            self.holdings().filter(|it| it.window.start > window.start).filter_map(|it| Some((it, it.forecast?)));
        if later.clone().any(|(it, _)| it.window.start < window.end)
            && later.clone().any(|(_, it)| self.machine.may_refuse(&it))
        {
            let refused = self.replay(Some(&seat), Instant::NEVER).refused;
            let anyway = if refused.is_empty() { Vec::new() } else { self.replay(None, Instant::NEVER).refused };
            if refused.iter().any(|holder| !anyway.contains(holder)) {
                return Err(Snag::Booking);
            }
        }
        Ok(seat)
    }

    fn with_shares(&self, gpus: GpuSet, count: u32) -> GpuSet {
        gpu_set(indexes(gpus).filter(|index| {
            let gpu = &self.machine.survey.gpus[*index as usize];
            gpu.share_resource.as_ref().is_some_and(|name| {
                let offered = self.host().node.allocatable.devices.get(name).copied().unwrap_or(0).min(gpu.shares);
                self.cluster.peak_of(self.id, name, self.view).saturating_add(count.into()) <= offered.into()
            })
        }))
    }

    fn narrow(&self, free: &mut Free, own: &Holding) {
        if self.machine.survey.pinning == Pinning::Agent {
            free.cpus = free.cpus.intersection(&own.cpus);
            if !own.memory.is_empty() {
                free.memory.iter_mut().for_each(|(id, bytes)| *bytes = own.memory_on(*id).min(*bytes));
            }
        }
        if self.machine.names_gpus {
            free.gpus &= own.gpus;
        }
    }

    /// Seats the bookings that begin up to `last`, with a `newcomer` from the start of the window.
    fn replay(&self, newcomer: Option<&Seat>, last: Instant) -> Replay {
        let mut replay = Replay::default();
        for booking in self.holdings().take_while(|holding| holding.window.start <= last) {
            let (Some(want), at) = (booking.forecast, booking.window.start) else { continue };
            let mut free = self.all();
            let others = self.holdings().filter(|other| other.holder != booking.holder && other.window.has(at));
            // Ids that the plan picked are the booking's own, whatever becomes of the others.
            let newcomer = newcomer.filter(|_| self.view.window.start < at && at < self.view.window.end);
            for (cpus, gpus) in others.map(|it| (&it.cpus, it.gpus)).chain(newcomer.map(|it| (&it.cpus, it.gpus))) {
                free.cpus.remove_all(&cpus.difference(&booking.cpus));
                free.gpus &= !gpus | booking.gpus;
            }
            replay.remove_from(&mut free, at);
            free.gpus |= booking.gpus;
            self.narrow(&mut free, booking);
            match self.machine.seat(want, free) {
                Ok(seat) => replay.taken.push((booking.window, seat.cpus.clone(), seat.gpus)),
                Err(_) => replay.refused.push(booking.holder),
            }
        }
        replay
    }
}

impl Replay {
    fn remove_from(&self, free: &mut Free, at: Instant) {
        for (_, cpus, gpus) in self.taken.iter().filter(|(window, ..)| window.has(at)) {
            free.cpus.remove_all(cpus);
            free.gpus &= !gpus;
        }
    }
}
