//! The nodes that a job keeps off for a while, because it could not start there.

use hpcq_types::{Instant, Name};

#[derive(Default)]
pub struct Detour {
    pub nodes: Vec<Name>,
    /// When they are tried again. It stays set, so that a job that fits nowhere else gets one detour only.
    until: Option<Instant>,
}

impl Detour {
    /// Whether the job has failed on no other node, and has not come back to this one.
    pub fn is_only_from(&self, node: &Name, now: Instant) -> bool {
        self.nodes.iter().all(|avoided| avoided == node) && self.until.is_none_or(|until| now < until)
    }

    pub fn avoid(&mut self, node: Name, until: Instant) {
        if !self.nodes.contains(&node) {
            self.nodes.push(node);
        }
        self.until = Some(until);
    }

    /// For a job that fits on no other node.
    pub fn give_up(&mut self, now: Instant) {
        (self.nodes, self.until) = (Vec::new(), Some(now));
    }

    pub fn lapse(&mut self, now: Instant) {
        if self.until.is_some_and(|until| until <= now) {
            self.nodes.clear();
        }
    }
}
