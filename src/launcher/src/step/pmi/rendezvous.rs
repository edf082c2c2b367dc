//! Joins the servers of a step's nodes: it ends their fences, keeps published names, and notices when the MPI program
//! has broken down.

use std::collections::HashMap;

use hpcq_protocol::pmix::Data;

use super::messages::{Entries, Event, Fence, NameAction};

/// Each has a few KiB at most.
const MAX_NAMES: usize = 4096;

#[derive(Debug, PartialEq)]
pub enum Decision {
    /// Give this to every node.
    Release(Entries),
    /// Kill the step, because the other tasks would wait for ever.
    End,
}

#[derive(Default)]
pub struct Rendezvous {
    nodes: usize,
    /// How many nodes have come to each, and their data.
    fences: HashMap<Fence, (usize, Data)>,
    ports: HashMap<String, String>,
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
            Event::Message(_) => return None,
            Event::Aborted { .. } | Event::Broken { .. } => return Some(Decision::End),
            Event::Fence { fence, nodes, data } => return self.enter(fence, nodes, data).map(Decision::Release),
            Event::Pass(entries) => return Some(Decision::Release(entries)),
            Event::Name { asker, service, action } => {
                let port = self.serve_name(service, action).map(|port| Data(port.into()));
                return Some(Decision::Release(Entries::Answer(asker, port)));
            }
        }
        (self.started && self.failed).then_some(Decision::End)
    }

    fn enter(&mut self, fence: Fence, nodes: Option<usize>, data: Data) -> Option<Entries> {
        let (arrived, joined) = self.fences.entry(fence.clone()).or_default();
        *arrived += 1;
        joined.0.extend(data.0);
        if *arrived < nodes.unwrap_or(self.nodes) {
            return None;
        }
        self.fences.remove_entry(&fence).map(|(fence, (_, joined))| Entries::Fence(fence, joined))
    }

    /// As in Slurm, a name may be published again, and unpublished twice.
    fn serve_name(&mut self, service: String, action: NameAction) -> Option<String> {
        match action {
            NameAction::Publish { .. } if self.ports.len() >= MAX_NAMES => None,
            NameAction::Publish { port } => Some(self.ports.insert(service, port).unwrap_or_default()),
            NameAction::Unpublish => Some(self.ports.remove(&service).unwrap_or_default()),
            NameAction::Lookup => self.ports.get(&service).cloned(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::messages::Group;
    use super::*;

    #[test]
    fn a_failed_task_ends_only_an_mpi_program_whichever_is_known_first() {
        for [first, second] in [[Event::Failed, Event::Started], [Event::Started, Event::Failed]] {
            let mut rendezvous = Rendezvous::new(2);
            assert_eq!((rendezvous.receive(first), rendezvous.receive(second)), (None, Some(Decision::End)));
        }
    }

    #[test]
    fn a_fence_of_some_nodes_ends_while_one_of_all_still_waits() {
        let fence = |ranks: &[u32]| Fence { group: Group::Pmix(ranks.into()), number: 0 };
        let mut rendezvous = Rendezvous::new(3);
        let mut enter = |ranks, nodes, byte| {
            rendezvous.receive(Event::Fence { fence: fence(ranks), nodes, data: Data(vec![byte]) })
        };
        let ended = |ranks, bytes: &[u8]| Some(Decision::Release(Entries::Fence(fence(ranks), Data(bytes.into()))));

        assert_eq!([enter(&[], None, 1), enter(&[0, 1], Some(2), 2)], [None, None]);
        assert_eq!(enter(&[0, 1], Some(2), 3), ended(&[0, 1], &[2, 3]));
        assert_eq!([enter(&[], None, 4), enter(&[], None, 5)], [None, ended(&[], &[1, 4, 5])]);
    }
}
