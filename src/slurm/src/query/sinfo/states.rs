//! The names of nodes' states, and sinfo's filter on them.

use hpcq_protocol::records::{Node, NodeState};
use hpcq_types::text::excerpt;

use crate::options::Error;
use crate::query::Given;

/// Slurm's long and short names, in the order of [`NodeState`].
pub const STATES: [[&str; 2]; 9] = [
    ["planned", "plnd"],
    ["maint", "maint"],
    ["down", "down"],
    ["draining", "drng"],
    ["drained", "drain"],
    ["reserved", "resv"],
    ["mixed", "mix"],
    ["allocated", "alloc"],
    ["idle", "idle"],
];

/// Slurm's other states, which no node here is ever in.
const NEVER: &str = "block blocked cloud comp completing fail future futr power_down powering_down powered_down power_up \
    powering_up reboot_issued reboot_requested unk unknown";

/// A node must fit one item of `idle+drain,~mix`. It must be in all of an item's states, but for those with a `~`.
pub struct Wanted(Vec<String>);

impl Wanted {
    pub fn new(given: &Given) -> Result<Self, Error> {
        let items: Vec<_> = given.list("states").iter().map(|item| item.to_ascii_lowercase()).collect();
        let known = || STATES.iter().flatten().copied().chain(NEVER.split(' ')).chain(["all", "no_respond"]);
        let mut names = items.iter().flat_map(|item| item.split(['+', '&'])).map(|name| name.trim_start_matches('~'));
        if let Some(name) = names.find(|name| known().all(|known| known != *name)) {
            let advice = format!("write {}", STATES.map(|names| names[1]).join(", "));
            return Err(Error::new(format!("error: Bad state string: {:?}", excerpt(name)), advice));
        }
        Ok(Self(if items.is_empty() && given.has("list-reasons") {
            vec!["down".into(), "drain".into()]
        } else {
            items
        }))
    }

    pub fn admits(&self, node: &Node) -> bool {
        let fits = |name: &str| name.strip_prefix('~').map_or_else(|| is_in(node, name), |name| !is_in(node, name));
        self.0.is_empty() || self.0.iter().any(|item| item.split(['+', '&']).all(fits))
    }
}

fn is_in(node: &Node, name: &str) -> bool {
    let wider: &[&str] = match node.state {
        NodeState::Draining => &["drain", "alloc", "allocated"],
        NodeState::Planned | NodeState::Drained | NodeState::Reserved | NodeState::Maintenance => &["idle"],
        NodeState::Mixed => &["alloc", "allocated"],
        NodeState::Down => &["no_respond"],
        _ => &[],
    };
    let is_reserved = node.reservation.is_some() && ["resv", "reserved"].contains(&name);
    name == "all" || STATES[node.state as usize].contains(&name) || wider.contains(&name) || is_reserved
}
