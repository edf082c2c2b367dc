//! The cluster during a span of time, as a search for room sees it.

use hpcq_types::{Instant, Licenses, Share};

use super::licenses::Shortage;
use super::{Cluster, HolderId, HostId, Load, ResourceId, Tenant, Window};
use crate::model::{Booking, Node};

#[derive(Clone, Copy)]
pub struct View<'v> {
    pub cluster: &'v Cluster<'v>,
    pub window: Window,
    /// Which holders to leave out.
    pub gone: Option<&'v dyn Fn(HolderId) -> bool>,
    /// Other schedulers' pods are left out.
    pub without_foreign: bool,
    /// What the last plan booked for the job at this very time.
    pub previous_booking: Option<&'v Booking>,
}

impl<'v> View<'v> {
    /// The far future: only what never ends is left, and no reservation counts.
    pub const AFTER_ALL_WORK: Window = Window { start: Instant(i64::MAX - 1), end: Instant::NEVER };

    pub fn new(cluster: &'v Cluster<'v>, window: Window) -> Self {
        Self { cluster, window, gone: None, without_foreign: false, previous_booking: None }
    }

    pub fn without(self, gone: &'v dyn Fn(HolderId) -> bool) -> Self {
        Self { gone: Some(gone), ..self }
    }

    pub fn is_after_all_work(&self) -> bool {
        self.window.start == Self::AFTER_ALL_WORK.start
    }

    pub fn is_gone(&self, holder: HolderId) -> bool {
        self.gone.is_some_and(|gone| gone(holder))
    }

    pub fn previous_share(&self, node: &Node) -> Option<&'v Share> {
        self.previous_booking?.share_on(&node.name)
    }

    /// The first of these licences of which too few are free at some instant of the window.
    pub fn shortage<'l>(&self, wanted: &'l Licenses) -> Option<Shortage<'l>> {
        let shortages = self.cluster.licenses.shortages(wanted, |holder| self.is_gone(holder));
        shortages.into_iter().find(|shortage| shortage.window.meets(self.window))
    }

    /// Whether the node has work during the window with which the tenant may not share it.
    pub fn has_strangers(&self, host: HostId, tenant: Tenant) -> bool {
        let host = &self.cluster.hosts[host];
        (host.is_isolated || tenant.isolation.is_some())
            && host.timeline.releases().any(|(_, id)| {
                let holder = self.cluster.holder(id);
                holder.window.meets(self.window) && !tenant.goes_with(holder.tenant) && !self.is_gone(id)
            })
    }

    /// The most that is held on a node at any instant of the window.
    pub fn peak(&self, host: HostId, resource: ResourceId) -> Load {
        self.cluster.hosts[host].timeline.peak(self.window, resource, |holder| self.is_gone(holder))
    }

    /// The same for an extended resource, or for a resource that a label counts.
    pub fn peak_of(&self, host: HostId, name: &str) -> u64 {
        self.cluster.resources.get(name).map_or(0, |resource| self.peak(host, *resource).devices)
    }
}
