//! The nodes as one cycle sees them: who holds what, and until when.

mod extras;
mod hardware;
mod network;
mod pool;
mod scene;
mod sieve;
mod timeline;

use std::borrow::Cow;
use std::cell::OnceCell;
use std::rc::Rc;

use foldhash::HashMap;
pub use hardware::{Hardware, PartitionSize, Room, narrow, partition_size, untolerated};
use hpcq_kubelet::BitSet;
use hpcq_types::{Attempt, GRES_LABEL_PREFIX, Instant, JobId, Name, Phase, Reservation, Seconds, Share, TaskId};
use network::Network;
pub use pool::{Filter, Member, OpenMember, Pool, Pools};
use scene::Holding;
pub use scene::Scene;
pub use timeline::{Device, Load, Timeline, Window};

use crate::model::{Node, Rank, Snapshot};
use crate::seat::{Machine, Machines, Want};

/// An index into [`Cluster::hosts`], which are in order of name.
pub type HostId = usize;
/// An index into [`Cluster::holders`].
pub type HolderId = u32;

pub struct Host<'a> {
    pub node: &'a Node,
    pub architecture: Option<&'a str>,
    pub timeline: Timeline,
    /// On a surveyed node.
    pub machine: Option<Rc<Machine>>,
    /// In order of start.
    holdings: Vec<Holding>,
    foreign_cpus: BitSet,
    /// Those that cover it and have not ended.
    pub reservations: Vec<&'a Reservation>,
}

impl Host<'_> {
    /// When each booking begins whose ids the kubelet or a vendor's plugin will pick.
    pub fn forecasts(&self) -> impl Iterator<Item = (Instant, HolderId)> {
        self.holdings.iter().filter(|it| it.forecast.is_some()).map(|it| (it.window.start, it.holder))
    }
}

/// An attempt, a start or a booking.
#[derive(Clone, Copy)]
pub struct Holder<'a> {
    pub job: JobId,
    pub window: Window,
    /// Its end does not move with the clock, so a reason may quote it.
    pub firm: bool,
    pub exclusive: bool,
    pub gpu_resource: &'a Name,
    pub attempt: Option<&'a Attempt>,
    /// It is on its way out already, so preempting it gains nothing.
    pub leaving: bool,
    pub preemptor: Option<TaskId>,
    /// It keeps a preemptor's room from now until the booked start.
    pub guard: bool,
}

pub struct Cluster<'a> {
    pub now: Instant,
    pub kill_grace: Seconds,
    /// A caller's own ranking of nodes, in place of the planner's.
    pub rerank: Option<fn(Rank) -> Rank>,
    pub hosts: Vec<Host<'a>>,
    /// How often each host's load has changed.
    pub versions: Vec<u32>,
    holders: Vec<Holder<'a>>,
    by_name: HashMap<&'a str, HostId>,
    devices: HashMap<Name, Device>,
    forecasts: HashMap<(HolderId, HostId), Want>,
    pub topology_labels: &'a [Name],
    network: OnceCell<Network>,
}

/// When an attempt should be gone, or `None` if nobody knows.
pub fn due(attempt: &Attempt, snapshot: &Snapshot) -> Option<Instant> {
    match attempt.phase {
        Phase::Active => {
            Some(attempt.started.unwrap_or(snapshot.now) + attempt.terms.time_limit + snapshot.settings.kill_grace)
        }
        Phase::Stopping { gone_by, .. } => Some(gone_by),
        Phase::Ended => None,
    }
}

/// When plans take an attempt to be gone: just after now while it is overdue, and never once it is stuck.
pub fn planned_end(attempt: &Attempt, snapshot: &Snapshot) -> Instant {
    match due(attempt, snapshot) {
        Some(due) if snapshot.now < due + snapshot.settings.stuck_after => due.max(snapshot.now + Seconds(1)),
        _ => Instant::NEVER,
    }
}

impl<'a> Cluster<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let now = snapshot.now;
        let reservations: Vec<_> =
            snapshot.reservations.values().filter(|held| held.end > now.max(held.start)).collect();
        let mut machines = Machines::default();
        let host = |node: &'a Node| Host {
            node,
            architecture: node.architecture(),
            machine: machines.get(node),
            holdings: Vec::new(),
            foreign_cpus: scene::cpu_set(&node.foreign_cpus),
            timeline: Timeline::default(),
            reservations: reservations.iter().copied().filter(|reservation| covers(reservation, node)).collect(),
        };
        let mut cluster = Self {
            now,
            kill_grace: snapshot.settings.kill_grace,
            rerank: None,
            hosts: snapshot.nodes.values().map(host).collect(),
            versions: vec![0; snapshot.nodes.len()],
            holders: Vec::with_capacity(snapshot.attempts.len()),
            by_name: snapshot.nodes.keys().enumerate().map(|(host, name)| (&**name, host)).collect(),
            devices: HashMap::default(),
            forecasts: HashMap::default(),
            topology_labels: &snapshot.settings.topology_labels,
            network: OnceCell::new(),
        };
        for attempt in snapshot.attempts.values() {
            let end = planned_end(attempt, snapshot);
            let (settled, preemptor) = match attempt.phase {
                Phase::Stopping { preemptor, .. } => (true, preemptor),
                _ => (attempt.started.is_some(), None),
            };
            let holder = Holder {
                job: attempt.id.task.job,
                window: Window { start: now, end },
                firm: settled && due(attempt, snapshot) == Some(end),
                exclusive: attempt.terms.exclusive,
                gpu_resource: &attempt.gpu_resource,
                attempt: Some(attempt),
                leaving: end != Instant::NEVER && (attempt.phase != Phase::Active || end <= now + cluster.kill_grace),
                preemptor,
                guard: false,
            };
            cluster.hold(holder, &attempt.shares, &[]);
        }
        cluster
    }

    pub fn host_named(&self, name: &str) -> Option<HostId> {
        self.by_name.get(name).copied()
    }

    pub fn holder(&self, id: HolderId) -> &Holder<'a> {
        &self.holders[id as usize]
    }

    pub fn holders(&self) -> impl Iterator<Item = (HolderId, &Holder<'a>)> {
        (0..).zip(&self.holders)
    }

    /// What a job with this time limit occupies if it starts at `start`.
    pub fn window(&self, start: Instant, time_limit: Seconds) -> Window {
        Window { start, end: start + (time_limit + self.kill_grace).max(Seconds(1)) }
    }

    pub fn device(&mut self, name: &str) -> Device {
        self.devices.get(name).copied().unwrap_or_else(|| {
            let next = narrow(self.devices.len());
            self.devices.insert(name.into(), next);
            next
        })
    }

    pub fn network(&self) -> &Network {
        self.network.get_or_init(|| Network::new(&self.hosts, self.topology_labels))
    }

    /// `forecasts` are for a booking's shares whose ids the plan does not pick.
    pub fn hold(&mut self, holder: Holder<'a>, shares: &[Share], forecasts: &[(HostId, Want)]) -> HolderId {
        let id = narrow(self.holders.len());
        self.holders.push(holder);
        self.forecasts.extend(forecasts.iter().map(|&(host, want)| ((id, host), want)));
        self.put_back(id, shares);
        id
    }

    /// Takes a holder's shares off their nodes.
    pub fn lift(&mut self, id: HolderId, shares: &[Share]) {
        for share in shares {
            if let Some(host) = self.host_named(&share.node) {
                self.versions[host] += 1;
                self.hosts[host].timeline.remove(id);
                self.hosts[host].holdings.retain(|holding| holding.holder != id);
            }
        }
    }

    pub fn put_back(&mut self, id: HolderId, shares: &[Share]) {
        let Holder { window, exclusive, gpu_resource, .. } = *self.holder(id);
        let usual = self.device(gpu_resource);
        for share in shares {
            let Some(host) = self.host_named(&share.node) else { continue };
            let load = Load {
                cpus: share.cpus,
                millicpus: narrow(share.cpu_request().saturating_add(share.overhead.millicpus)),
                devices: share.gpus.into(),
                memory_bytes: share.memory_bytes.saturating_add(share.overhead.memory_bytes),
                pods: 1,
                exclusive: exclusive.into(),
                floating: (share.cpus == 0).into(),
            };
            let gpus = share.gpu_resource.as_ref().map_or(usual, |name| self.device(name));
            self.versions[host] += 1;
            self.hosts[host].timeline.hold(id, window, load, gpus);
            self.hold_extras(id, host, share);

            if let Some(layout) = &share.layout {
                let mut holding = Holding::new(id, window, layout);
                (holding.shares_gpu, holding.forecast) =
                    (share.gpu_shares > 0, self.forecasts.get(&(id, host)).copied());
                let holdings = &mut self.hosts[host].holdings;
                let place = holdings.partition_point(|other| (other.window.start, other.holder) < (window.start, id));
                holdings.insert(place, holding);
            }
        }
    }

    fn hold_extras(&mut self, id: HolderId, host: HostId, share: &Share) {
        let (window, node) = (self.holder(id).window, self.hosts[host].node);
        // A GPU that is held by name is in the layout already.
        let is_gpu =
            |name: &Name| node.survey.iter().flat_map(|it| &it.gpus).any(|it| it.exact_resource.as_ref() == Some(name));
        let resources = share.resources.iter().filter(|(name, _)| !is_gpu(name));
        let resources = resources.map(|(name, count)| (Cow::from(&**name), u64::from(*count)));
        let counts = share.counts.iter().map(|(name, count)| (format!("{GRES_LABEL_PREFIX}{name}").into(), *count));
        for (name, devices) in resources.chain(counts) {
            let device = self.device(&name);
            self.hosts[host].timeline.hold(id, window, Load { devices, ..Load::default() }, device);
        }
    }

    /// Notes that an attempt is preempted and will be gone by `end`.
    pub fn evict(&mut self, id: HolderId, end: Instant, preemptor: TaskId) {
        let holder = &mut self.holders[id as usize];
        (holder.firm, holder.leaving, holder.preemptor) = (false, true, Some(preemptor));
        self.move_end(id, end);
    }

    /// Changes when an attempt gives its shares back.
    pub fn move_end(&mut self, id: HolderId, end: Instant) {
        let holder = &mut self.holders[id as usize];
        holder.window.end = end;
        let shares = holder.attempt.map_or(&[][..], |attempt| &attempt.shares);
        self.lift(id, shares);
        self.put_back(id, shares);
    }

    /// What stays free on a member of the pool throughout the view's window.
    pub fn room(&self, pool: &Pool, member: &Member, view: View) -> Room {
        let host = &self.hosts[member.host];
        let is_reserved = |held: &Reservation| view.window.meets(Window { start: held.start, end: held.end });
        if !view.is_after_all_work() && pool.foreign_reservations(host).any(is_reserved) {
            return Room::default();
        }
        member.hardware.less(host.timeline.peak(view.window, pool.gpu_resource, |holder| view.is_gone(holder)))
    }

    /// The most that is held of an extended resource, or of what a label counts.
    pub fn peak_of(&self, host: HostId, name: &str, view: View) -> u64 {
        let peak = |device: &Device| self.hosts[host].timeline.peak(view.window, *device, |it| view.is_gone(it));
        self.devices.get(name).map_or(0, |device| peak(device).devices)
    }
}

/// A span of time, and what to take as absent from the nodes in it.
#[derive(Clone, Copy)]
pub struct View<'v> {
    pub window: Window,
    pub gone: Option<&'v dyn Fn(HolderId) -> bool>,
    pub without_foreign: bool,
}

impl<'v> View<'v> {
    /// When only what never ends is left, and no reservation counts.
    pub const AFTER_ALL_WORK: Self = Self::of(Window { start: Instant(i64::MAX - 1), end: Instant::NEVER });
    pub const IDLE: Self = Self::AFTER_ALL_WORK.without(&|_| true);

    pub const fn of(window: Window) -> Self {
        Self { window, gone: None, without_foreign: false }
    }

    pub const fn without(self, gone: &'v dyn Fn(HolderId) -> bool) -> Self {
        Self { gone: Some(gone), ..self }
    }

    pub fn is_after_all_work(&self) -> bool {
        self.window.start == Self::AFTER_ALL_WORK.window.start
    }

    pub fn is_gone(&self, holder: HolderId) -> bool {
        self.gone.is_some_and(|gone| gone(holder))
    }
}

pub fn covers(reservation: &Reservation, node: &Node) -> bool {
    reservation.selector.matches(&node.labels)
        && reservation.nodes.as_ref().is_none_or(|names| names.iter().any(|name| node.is_called(name)))
}
