//! One node's load over time, stored as the instants at which it changes.

use hpcq_types::{Instant, Seconds};
use smallvec::SmallVec;

/// An attempt, a start or a booking, by its index among the holders of one cycle.
pub type HolderId = u32;

/// From `start` up to, but not including, `end`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Window {
    pub start: Instant,
    pub end: Instant,
}

impl Window {
    pub fn has(self, at: Instant) -> bool {
        self.start <= at && at < self.end
    }

    pub fn meets(self, other: Self) -> bool {
        self.start < other.end && other.start < self.end
    }
}

/// Stands for the name of a GPU resource, or of anything else that is counted, within one cycle.
pub type ResourceId = u32;

/// The name under which scratch space is counted.
pub(super) const TMP: &str = "ephemeral-storage";

#[derive(Clone, Copy, Debug, Default)]
pub struct Load {
    pub cpus: u32,
    pub millicpus: u32,
    /// Of one [`ResourceId`].
    pub devices: u64,
    pub memory_bytes: u64,
    pub pods: u32,
    /// How many of those pods allow no neighbour.
    pub exclusive: u32,
    /// How many of those pods are given no CPUs, and share them all.
    pub floating: u32,
    /// What oversubscribing jobs count for, in [parts](hpcq_types::Oversubscribed::parts).
    pub cpu_parts: u32,
}

impl Load {
    fn combine(self, other: Self, small: impl Fn(u32, u32) -> u32, large: impl Fn(u64, u64) -> u64) -> Self {
        Self {
            cpus: small(self.cpus, other.cpus),
            millicpus: small(self.millicpus, other.millicpus),
            devices: large(self.devices, other.devices),
            floating: small(self.floating, other.floating),
            cpu_parts: small(self.cpu_parts, other.cpu_parts),
            memory_bytes: large(self.memory_bytes, other.memory_bytes),
            pods: small(self.pods, other.pods),
            exclusive: small(self.exclusive, other.exclusive),
        }
    }
}

#[derive(Clone, Copy, Debug)]
struct Change {
    at: Instant,
    takes: bool,
    holder: HolderId,
    resource: ResourceId,
    load: Load,
}

impl Change {
    /// The load after this change, counting only the devices of one resource.
    fn applied_to(&self, load: Load, resource: ResourceId) -> Load {
        let step = Load { devices: if self.resource == resource { self.load.devices } else { 0 }, ..self.load };
        match self.takes {
            true => load.combine(step, u32::saturating_add, u64::saturating_add),
            false => load.combine(step, u32::saturating_sub, u64::saturating_sub),
        }
    }
}

/// Changes in order of time. At one instant, what is given back comes before what is taken.
#[derive(Debug, Default)]
pub struct Timeline {
    changes: SmallVec<[Change; 2]>,
    /// Nothing more is taken after this.
    last_taking: Option<Instant>,
}

impl Timeline {
    /// Adds a load for the length of a window.
    pub fn hold(&mut self, holder: HolderId, window: Window, load: Load, resource: ResourceId) {
        self.last_taking = self.last_taking.max(Some(window.start));
        for (at, takes) in [(window.start, true), (window.end, false)] {
            let position = self.changes.partition_point(|change| (change.at, change.takes) <= (at, takes));
            self.changes.insert(position, Change { at, takes, holder, resource, load });
        }
    }

    pub fn remove(&mut self, holder: HolderId) {
        self.changes.retain(|change| change.holder != holder);
    }

    /// The most of each amount that is held at any instant of the window, as if the `gone` were not there.
    pub fn peak(&self, window: Window, resource: ResourceId, gone: impl Fn(HolderId) -> bool) -> Load {
        let (mut load, mut peak) = (Load::default(), Load::default());
        if self.is_over_by(window.start) {
            return peak;
        }
        let rises_until = self.last_taking.map_or(window.start, |last| last.max(window.start));
        let end = window.end.min(rises_until + Seconds(1));
        for change in self.changes.iter().take_while(|change| change.at < end).filter(|change| !gone(change.holder)) {
            // Every peak is followed by a release, or by the end of the window.
            if !change.takes && change.at > window.start {
                peak = peak.combine(load, u32::max, u64::max);
            }
            load = change.applied_to(load, resource);
        }
        peak.combine(load, u32::max, u64::max)
    }

    /// Whether nothing is held from `at` on.
    pub fn is_over_by(&self, at: Instant) -> bool {
        self.changes.last().is_none_or(|last| last.at <= at)
    }

    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    /// Whether it is long enough that skipping ahead saves more than it costs.
    pub fn is_long(&self) -> bool {
        self.changes.len() > 16
    }

    /// When the node stops being `too_full`: the end of the last unbroken such stretch that reaches into the window.
    pub fn full_until(&self, window: Window, resource: ResourceId, too_full: impl Fn(Load) -> bool) -> Instant {
        let (mut load, mut until) = (Load::default(), window.start);
        for (change, next) in self.changes.iter().zip(self.changes.iter().skip(1)) {
            if change.at >= window.end && change.at > until {
                break;
            }
            load = change.applied_to(load, resource);
            if next.at > change.at.max(until) && too_full(load) {
                until = next.at;
            }
        }
        until
    }

    /// When each holder gives its share back, earliest first.
    pub fn releases(&self) -> impl Iterator<Item = (Instant, HolderId)> {
        self.changes.iter().filter(|change| !change.takes).map(|change| (change.at, change.holder))
    }

    /// When the last load of some kind is given back.
    pub fn last_release(&self, is_of_kind: impl Fn(Load) -> bool) -> Option<Instant> {
        self.changes.iter().rfind(|change| !change.takes && is_of_kind(change.load)).map(|change| change.at)
    }

    /// The first time from `from` on at which something more is taken.
    pub fn next_taking(&self, from: Instant) -> Instant {
        let later = self.changes.iter().rev().take_while(|change| change.at >= from);
        later.filter(|change| change.takes).last().map_or(Instant::NEVER, |change| change.at)
    }
}
