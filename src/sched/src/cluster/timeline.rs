//! One node's load over time, stored as the instants at which it changes.

use smallvec::SmallVec;

use super::HolderId;
use crate::model::Instant;

/// From `start` up to, but not including, `end`.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub start: Instant,
    pub end: Instant,
}

/// An index into the GPU resource names that one cycle has seen.
pub type GpuResource = u32;

#[derive(Clone, Copy, Debug, Default)]
pub struct Load {
    pub cores: u32,
    pub gpus: u32,
    pub memory_bytes: u64,
    pub pods: u32,
    /// How many of those pods allow no neighbour.
    pub exclusive: u32,
}

impl Load {
    fn combine(self, other: Self, small: impl Fn(u32, u32) -> u32, large: impl Fn(u64, u64) -> u64) -> Self {
        Self {
            cores: small(self.cores, other.cores),
            gpus: small(self.gpus, other.gpus),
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
    gpu_resource: GpuResource,
    load: Load,
}

/// Changes in order of time. At one instant, what is given back comes before what is taken.
#[derive(Debug, Default)]
pub struct Timeline(SmallVec<[Change; 2]>);

impl Timeline {
    pub fn hold(&mut self, holder: HolderId, window: Window, load: Load, gpu_resource: GpuResource) {
        for (at, takes) in [(window.start, true), (window.end, false)] {
            let position = self.0.partition_point(|change| (change.at, change.takes) <= (at, takes));
            self.0.insert(position, Change { at, takes, holder, gpu_resource, load });
        }
    }

    pub fn remove(&mut self, holder: HolderId) {
        self.0.retain(|change| change.holder != holder);
    }

    /// The most of each amount that is held at any instant of the window, as if the `gone` were not there.
    pub fn peak(&self, window: Window, gpu_resource: GpuResource, gone: impl Fn(HolderId) -> bool) -> Load {
        let (mut load, mut peak) = (Load::default(), Load::default());
        for change in self.0.iter().take_while(|change| change.at < window.end).filter(|change| !gone(change.holder)) {
            let gpus = if change.gpu_resource == gpu_resource { change.load.gpus } else { 0 };
            let step = Load { gpus, ..change.load };
            if change.takes {
                load = load.combine(step, u32::saturating_add, u64::saturating_add);
                continue;
            }
            // Every peak is followed by a release, or by the end of the window.
            if change.at > window.start {
                peak = peak.combine(load, u32::max, u64::max);
            }
            load = load.combine(step, u32::saturating_sub, u64::saturating_sub);
        }
        peak.combine(load, u32::max, u64::max)
    }

    /// Whether it is long enough that skipping ahead saves more than it costs.
    pub fn is_long(&self) -> bool {
        self.0.len() > 16
    }

    /// The end of the last unbroken spell of `too_full` that reaches into the window.
    pub fn full_until(&self, window: Window, gpu_resource: GpuResource, too_full: impl Fn(Load) -> bool) -> Instant {
        let (mut load, mut until) = (Load::default(), window.start);
        for (change, next) in self.0.iter().zip(self.0.iter().skip(1)) {
            if change.at >= window.end && change.at > until {
                break;
            }
            let step =
                Load { gpus: if change.gpu_resource == gpu_resource { change.load.gpus } else { 0 }, ..change.load };
            load = match change.takes {
                true => load.combine(step, u32::saturating_add, u64::saturating_add),
                false => load.combine(step, u32::saturating_sub, u64::saturating_sub),
            };
            if next.at > change.at.max(until) && too_full(load) {
                until = next.at;
            }
        }
        until
    }

    /// When each holder gives its share back, earliest first.
    pub fn releases(&self) -> impl Iterator<Item = (Instant, HolderId)> {
        self.0.iter().filter(|change| !change.takes).map(|change| (change.at, change.holder))
    }

    /// The first time from `from` on at which something more is taken.
    pub fn next_taking(&self, from: Instant) -> Instant {
        let later = self.0.iter().rev().take_while(|change| change.at >= from);
        later.filter(|change| change.takes).last().map_or(Instant::NEVER, |change| change.at)
    }
}
