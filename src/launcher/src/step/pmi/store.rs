//! The keys and values that tasks exchange through PMI-1 and PMI-2.

use std::collections::HashMap;
use std::mem;
use std::sync::Arc;

use hpcq_protocol::pmix::Data;
use tokio::sync::watch;

use super::messages::{Event, Group, NameAction};
use super::node::Node;

/// The launcher keeps all that tasks put. Real libraries put a few KiB for each.
const MAX_PUT_BYTES_PER_TASK: usize = 1 << 20;
/// What keeping an entry costs beyond its text.
const BYTES_PER_ENTRY: usize = 64;
pub const TOO_MUCH: &str = "more_than_1_MiB_for_each_task";
pub const MAPPING_KEY: &str = "PMI_process_mapping";

pub struct Store {
    pub node: Arc<Node>,
    /// Those who wait are woken when a barrier ends, and when the node gets a value.
    state: watch::Sender<State>,
}

#[derive(Default)]
struct State {
    of_step: HashMap<String, String>,
    of_node: HashMap<String, String>,
    /// What tasks have put since the last barrier, as JSON. The nodes' parts are simply joined.
    unpublished: Vec<u8>,
    put_bytes: usize,
    at_barrier: usize,
    barriers_ended: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    Step,
    Node,
}

impl Store {
    pub fn new(node: Arc<Node>) -> Self {
        let of_step = node.world.process_mapping().map(|mapping| (MAPPING_KEY.into(), mapping)).into_iter().collect();
        Self { node, state: watch::Sender::new(State { of_step, ..State::default() }) }
    }

    /// Returns whether there was room.
    pub fn put(&self, scope: Scope, key: &str, value: &str) -> bool {
        if self.state.borrow().put_bytes >= MAX_PUT_BYTES_PER_TASK * self.node.ranks.len() {
            return false;
        }
        self.state.send_if_modified(|state| {
            state.put_bytes += key.len() + value.len() + BYTES_PER_ENTRY;
            if scope == Scope::Step {
                state.unpublished.extend(serde_json::to_vec(&(key, value)).unwrap_or_default());
                state.of_step.insert(key.into(), value.into());
            } else {
                state.of_node.insert(key.into(), value.into());
            }
            scope == Scope::Node
        });
        true
    }

    pub fn get(&self, scope: Scope, key: &str) -> Option<String> {
        let state = self.state.borrow();
        if scope == Scope::Step { &state.of_step } else { &state.of_node }.get(key).cloned()
    }

    pub async fn await_node_value(&self, key: &str) {
        let _ = self.state.subscribe().wait_for(|state| state.of_node.contains_key(key)).await;
    }

    /// Returns when all of the step's tasks have come, and what they put can be read here.
    pub async fn barrier(&self) {
        let (ended, mut outgoing) = (self.state.borrow().barriers_ended, None);
        self.state.send_if_modified(|state| {
            state.at_barrier = (state.at_barrier + 1) % self.node.ranks.len();
            outgoing = (state.at_barrier == 0).then(|| Data(mem::take(&mut state.unpublished)));
            false
        });
        // The node's last task speaks for all.
        if let Some(data) = outgoing
            && let Ok(Data(joined)) = self.node.fence(Group::Pmi, None, data).await
        {
            self.state.send_modify(|state| {
                let entries = serde_json::Deserializer::from_slice(&joined).into_iter::<(String, String)>();
                state.of_step.extend(entries.map_while(Result::ok));
                state.barriers_ended += 1;
            });
        }
        let _ = self.state.subscribe().wait_for(|state| state.barriers_ended > ended).await;
    }

    /// Returns the port for a lookup, and none for any failure.
    pub async fn name(&self, service: &str, action: NameAction) -> Option<String> {
        let answer = self.node.ask(|asker| Event::Name { asker, service: service.into(), action });
        String::from_utf8(answer.await.ok()??.0).ok()
    }
}
