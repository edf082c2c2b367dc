//! What the tasks of one node share, whichever protocol they speak, and their questions to the other nodes.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use hpcq_protocol::pmix::Data;
use tokio::sync::{mpsc, oneshot};

use super::messages::{Asker, Entries, Event, Fence, Group};
use super::world::World;

/// How far a task has come. One that runs several programs starts again with each.
#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    InPmi,
    InPmix,
    Finalized,
}

pub struct Node {
    pub world: World,
    /// This node's, and never empty.
    pub ranks: Vec<u32>,
    /// Such as `41.2`.
    pub step_id: String,
    events: mpsc::UnboundedSender<Event>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    stages: HashMap<u32, Stage>,
    /// Connections for PMIx that OpenPMIx has not admitted.
    unadmitted: usize,
    fence_counts: HashMap<Group, u64>,
    at_fence: HashMap<Fence, oneshot::Sender<Data>>,
    question_count: u64,
    questions: HashMap<Asker, oneshot::Sender<Option<Data>>>,
}

impl Node {
    pub fn new(world: World, ranks: Vec<u32>, step_id: String, events: mpsc::UnboundedSender<Event>) -> Self {
        Self { world, ranks, step_id, events, state: Mutex::default() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn report(&self, event: Event) {
        let _ = self.events.send(event);
    }

    pub fn abort(&self, rank: u32, exit_code: i32) {
        self.report(Event::Aborted { rank, exit_code: exit_code & 0xff });
    }

    pub fn stage(&self, rank: u32) -> Option<Stage> {
        self.state().stages.get(&rank).copied()
    }

    pub fn set_stage(&self, rank: u32, stage: Stage) {
        let mut state = self.state();
        if state.stages.is_empty() {
            self.report(Event::Started);
        }
        state.stages.insert(rank, stage);
        state.unadmitted = state.unadmitted.saturating_sub(usize::from(stage == Stage::InPmix));
    }

    pub fn note_connection(&self) {
        self.state().unadmitted += 1;
    }

    pub fn has_unadmitted_connection(&self) -> bool {
        self.state().unadmitted > 0
    }

    /// Gets the data of all `nodes` that take part. None means all.
    pub fn fence(&self, group: Group, nodes: Option<usize>, data: Data) -> oneshot::Receiver<Data> {
        let ((sender, receiver), mut state) = (oneshot::channel(), self.state());
        let count = state.fence_counts.entry(group.clone()).or_default();
        let fence = Fence { group, number: *count };
        *count += 1;
        state.at_fence.insert(fence.clone(), sender);
        self.report(Event::Fence { fence, nodes, data });
        receiver
    }

    pub fn ask(&self, question: impl FnOnce(Asker) -> Event) -> oneshot::Receiver<Option<Data>> {
        let ((sender, receiver), mut state) = (oneshot::channel(), self.state());
        state.question_count += 1;
        let asker = Asker { first_rank: self.ranks[0], number: state.question_count };
        state.questions.insert(asker, sender);
        self.report(question(asker));
        receiver
    }

    /// Wakes whatever waits here for these.
    pub fn receive(&self, entries: Entries) {
        let mut state = self.state();
        match entries {
            Entries::Fence(fence, data) if let Some(waiter) = state.at_fence.remove(&fence) => drop(waiter.send(data)),
            Entries::Answer(asker, data) if let Some(waiter) = state.questions.remove(&asker) => {
                drop(waiter.send(data))
            }
            _ => {}
        }
    }
}
