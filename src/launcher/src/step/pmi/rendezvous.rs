//! Joins the PMI servers of a step's nodes: it ends their barriers, and notices when the MPI program has broken down.

use std::mem;

use serde::{Deserialize, Serialize};

/// Keys and values that tasks have put.
pub type Entries = Vec<(String, String)>;

/// What a node's server reports.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Event {
    /// The step is an MPI program.
    Started,
    /// All of the node's tasks are at a barrier, and have put these since the last.
    Fence(Entries),
    Aborted {
        rank: u32,
        exit_code: i32,
    },
    /// A task failed before it had finished with MPI.
    Failed,
}

#[derive(Debug, PartialEq)]
pub enum Decision {
    /// Every node is at the barrier. End it, and give all of them these.
    Release(Entries),
    /// Kill the step, because the other tasks would wait for ever.
    End,
}

#[derive(Default)]
pub struct Rendezvous {
    nodes: usize,
    at_fence: usize,
    entries: Entries,
    started: bool,
    failed: bool,
}

impl Rendezvous {
    /// `nodes` counts those that have tasks.
    pub fn new(nodes: usize) -> Self {
        Self { nodes, ..Self::default() }
    }

    pub fn receive(&mut self, event: Event) -> Option<Decision> {
        match event {
            Event::Started => self.started = true,
            Event::Failed => self.failed = true,
            Event::Aborted { .. } => return Some(Decision::End),
            Event::Fence(entries) => {
                self.entries.extend(entries);
                self.at_fence = (self.at_fence + 1) % self.nodes.max(1);
                return (self.at_fence == 0).then(|| Decision::Release(mem::take(&mut self.entries)));
            }
        }
        (self.started && self.failed).then_some(Decision::End)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_task_ends_only_an_mpi_program_whichever_is_known_first() {
        for [first, second] in [[Event::Failed, Event::Started], [Event::Started, Event::Failed]] {
            let mut rendezvous = Rendezvous::new(2);
            assert_eq!((rendezvous.receive(first), rendezvous.receive(second)), (None, Some(Decision::End)));
        }
    }
}
