//! Tells the history of changes to nodes, and to who may see what.

use std::collections::HashMap;

use hpcq_protocol::history::{Item, NodeEvent, Site};

use super::backlog::Backlog;
use crate::owners::Context;
use crate::tenancy::Tenancy;
use crate::{clock, describe};

/// What this leader last sent. The server drops what a new leader repeats.
#[derive(Default)]
pub struct SiteWatch {
    /// The planner's count of changes when it last looked. `None` if users or settings may have changed since.
    version: Option<u64>,
    site: Option<Site>,
    nodes: HashMap<String, NodeEvent>,
}

impl SiteWatch {
    pub fn look_again(&mut self) {
        self.version = None;
    }

    pub fn look(&mut self, backlog: &mut Backlog, tenancy: &Tenancy, context: &Context) {
        // What is dropped must be sent again once there is room.
        if backlog.is_full(context) {
            return *self = Self::default();
        }
        let (snapshot, version) = (context.snapshot(), context.planner.site_version());
        if self.version.replace(version) == Some(version) {
            return;
        }
        let earlier = std::mem::take(&mut self.nodes);
        for event in snapshot.nodes.values().filter_map(|node| describe::node::event(snapshot, node)) {
            let is_known =
                |old: &NodeEvent| (old.standing, &old.reason, old.size) == (event.standing, &event.reason, event.size);
            if !earlier.get(&event.node).is_some_and(is_known) {
                backlog.add(&Item::Node(event.clone()));
            }
            self.nodes.insert(event.node.clone(), event);
        }
        let nodes = self.nodes.keys().cloned().collect();
        let site = Site { nodes, ..describe::site::of(snapshot, tenancy, &context.settings) };
        if self.site.as_ref() != Some(&site) {
            backlog.add(&Item::Site(Site { at: clock::timestamp(snapshot.now), ..site.clone() }));
            self.site = Some(site);
        }
    }
}
