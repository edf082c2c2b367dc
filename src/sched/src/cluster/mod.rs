//! The nodes as one cycle sees them: who holds what, and until when.

mod hardware;
mod pool;
mod timeline;

use foldhash::HashMap;
pub use hardware::{Hardware, PartitionSize, Room, narrow, partition_size, untolerated};
pub use pool::{Member, Pool, Pools};
pub use timeline::{GpuResource, Load, Timeline, Window};

use crate::model::{Attempt, Instant, JobId, Name, Node, Phase, Reservation, Seconds, Share, Snapshot, TaskId};

/// An index into [`Cluster::hosts`], which are in order of name.
pub type HostId = usize;
/// An index into [`Cluster::holders`].
pub type HolderId = u32;

pub struct Host<'a> {
    pub node: &'a Node,
    pub timeline: Timeline,
    /// Those that cover it and have not ended.
    pub reservations: Vec<&'a Reservation>,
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
    pub hosts: Vec<Host<'a>>,
    holders: Vec<Holder<'a>>,
    by_name: HashMap<&'a str, HostId>,
    gpu_resources: Vec<&'a str>,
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
        let host = |node| Host {
            node,
            timeline: Timeline::default(),
            reservations: reservations.iter().copied().filter(|reservation| covers(reservation, node)).collect(),
        };
        let mut cluster = Self {
            now,
            kill_grace: snapshot.settings.kill_grace,
            hosts: snapshot.nodes.values().map(host).collect(),
            holders: Vec::with_capacity(snapshot.attempts.len()),
            by_name: snapshot.nodes.keys().enumerate().map(|(host, name)| (&**name, host)).collect(),
            gpu_resources: Vec::new(),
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
            cluster.hold(holder, &attempt.shares);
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

    pub fn gpu_resource(&mut self, name: &'a str) -> GpuResource {
        let known = self.gpu_resources.iter().position(|known| *known == name);
        narrow(known.unwrap_or_else(|| {
            self.gpu_resources.push(name);
            self.gpu_resources.len() - 1
        }))
    }

    pub fn hold(&mut self, holder: Holder<'a>, shares: &[Share]) -> HolderId {
        let id = narrow(self.holders.len());
        self.holders.push(holder);
        self.put_back(id, shares);
        id
    }

    /// Takes a holder's shares off their nodes.
    pub fn lift(&mut self, id: HolderId, shares: &[Share]) {
        for share in shares {
            if let Some(host) = self.host_named(&share.node) {
                self.hosts[host].timeline.remove(id);
            }
        }
    }

    pub fn put_back(&mut self, id: HolderId, shares: &[Share]) {
        let Holder { window, exclusive, gpu_resource, .. } = *self.holder(id);
        let gpu_resource = self.gpu_resource(gpu_resource);
        for share in shares {
            let Some(host) = self.host_named(&share.node) else { continue };
            let Share { cores, gpus, memory_bytes, .. } = *share;
            let load = Load { cores, gpus, memory_bytes, pods: 1, exclusive: exclusive.into() };
            self.hosts[host].timeline.hold(id, window, load, gpu_resource);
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

    /// What stays free on a member of the pool for the whole window, as if the `gone` were not there.
    pub fn room(&self, pool: &Pool, member: &Member, window: Window, gone: impl Fn(HolderId) -> bool) -> Room {
        let host = &self.hosts[member.host];
        if pool.foreign_reservations(host).any(|held| held.start < window.end && window.start < held.end) {
            return Room::default();
        }
        member.hardware.usable.less(host.timeline.peak(window, pool.gpu_resource, gone))
    }
}

pub fn covers(reservation: &Reservation, node: &Node) -> bool {
    reservation.selector.matches(&node.labels)
        && reservation.nodes.as_ref().is_none_or(|names| names.iter().any(|name| node.is_called(name)))
}
