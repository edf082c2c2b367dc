//! The head's decisions: when the nodes start, when they stop and what they report. It does no I/O.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::net::IpAddr;

use hpcq_protocol::launch::{Ending, Report};

use crate::run::messages::{Step, ToHead, ToNode};
use crate::run::outcome::{self, Outcome};
use crate::step::pmi::{Decision, Event, Rendezvous};
use crate::step::resources::Capacity;

#[derive(Default)]
pub struct Coordinator {
    nodes: Vec<String>,
    /// The job is over when this step is.
    main_step: Step,
    addresses: BTreeMap<u32, IpAddr>,
    ready: BTreeMap<u32, Capacity>,
    rendezvous: Rendezvous,
    /// An MPI program has broken down, so the tasks that fail now were killed for it.
    is_aborted: bool,
    /// The nodes on which the main step has ended.
    ended: BTreeSet<u32>,
    /// The nodes that have stopped or are lost.
    gone: BTreeSet<u32>,
    /// Those of them without which the job goes on.
    left: BTreeSet<u32>,
    outcome: Outcome,
    /// Each message with the rank it is for.
    pub outbox: VecDeque<(u32, ToNode)>,
}

impl Coordinator {
    pub fn new(nodes: Vec<String>, main_step: Step) -> Self {
        Self { rendezvous: Rendezvous::new(nodes.len()), nodes, main_step, ..Self::default() }
    }

    /// Returns false for a rank that is taken or is not the job's.
    pub fn join(&mut self, rank: u32, address: IpAddr) -> bool {
        if rank as usize >= self.nodes.len() || self.addresses.contains_key(&rank) {
            return false;
        }
        self.addresses.insert(rank, address);
        self.outbox.push_back((rank, ToNode::Welcome));
        match self.outcome.ending() {
            Some(ending) => self.outbox.push_back((rank, ToNode::Stop { ending })),
            None if self.addresses.len() == self.nodes.len() => {
                self.tell_all(&ToNode::Prepare { addresses: self.addresses.values().copied().collect() });
            }
            None => {}
        }
        true
    }

    pub fn receive(&mut self, rank: u32, message: ToHead) {
        match message {
            _ if self.left.contains(&rank) => {}
            ToHead::Leave => self.go_on_without(rank),
            ToHead::Ready { capacity } => {
                let is_last = self.ready.insert(rank, capacity).is_none() && self.ready.len() == self.nodes.len();
                if is_last && self.outcome.ending().is_none() {
                    self.tell_all(&ToNode::Start { step: self.main_step });
                }
            }
            ToHead::Pmi { event } => self.coordinate_mpi(rank, event),
            ToHead::MemoryKill => self.outcome.note_memory_kill(&self.nodes[rank as usize]),
            ToHead::Failed { .. } if self.is_aborted => {}
            ToHead::Failed { failure } => self.outcome.fail(failure),
            ToHead::StepEnded { step } if step == self.main_step => {
                self.ended.insert(rank);
                if self.all_ended() {
                    self.stop(Ending::Exited);
                }
            }
            ToHead::Stop { ending } => self.stop(ending),
            ToHead::Stopped => drop(self.gone.insert(rank)),
            ToHead::StepEnded { .. } | ToHead::Unknown => {}
        }
    }

    /// What each node has for steps. None until the job has started.
    pub fn capacities(&self) -> Option<impl Iterator<Item = Capacity>> {
        (self.ready.len() == self.nodes.len()).then(|| self.ready.values().cloned())
    }

    fn coordinate_mpi(&mut self, node: u32, event: Event) {
        if self.outcome.ending().is_some() {
            return;
        }
        let node = &self.nodes[node as usize];
        match &event {
            &Event::Aborted { rank, exit_code: exit_code @ 1.. } => {
                self.outcome.fail(outcome::failure(Some(rank), node, exit_code, "it called MPI_Abort"));
            }
            Event::Broken { rank, cause } => self.outcome.fail(outcome::failure(Some(*rank), node, 1, cause)),
            Event::Message(text) => crate::tasks::output::say(format_args!("{node}: from MPI:\n{text}")),
            _ => {}
        }
        match self.rendezvous.receive(event) {
            Some(Decision::Release(entries)) => self.tell_all(&ToNode::Release { entries }),
            Some(Decision::End) => {
                self.is_aborted = true;
                self.stop(Ending::Exited);
            }
            None => {}
        }
    }

    pub fn left(&self) -> &BTreeSet<u32> {
        &self.left
    }

    /// Loses a node, which ends the job only if that has not started or is ending anyway.
    pub fn go_on_without(&mut self, rank: u32) {
        if self.outcome.ending().is_some() || self.capacities().is_none() {
            return self.lose(rank);
        }
        self.left.insert(rank);
        self.gone.insert(rank);
        if self.ended.insert(rank) && self.main_step != Step::Batch {
            self.outcome.fail(outcome::lost_peer(&self.nodes[rank as usize]));
        }
        if self.all_ended() {
            self.stop(Ending::Exited);
        }
    }

    pub fn lose(&mut self, rank: u32) {
        if let (None, Some(node)) = (self.outcome.ending(), self.nodes.get(rank as usize)) {
            self.outcome.fail(outcome::lost_peer(node));
            self.stop(Ending::PeerLost);
        }
        self.gone.insert(rank);
    }

    pub fn all_gone(&self) -> bool {
        self.outcome.ending().is_some() && self.gone.len() == self.addresses.len()
    }

    pub fn report(&self) -> Report {
        self.outcome.report(self.all_ended())
    }

    fn all_ended(&self) -> bool {
        self.ended.len() == self.nodes.len()
    }

    fn stop(&mut self, ending: Ending) {
        if self.outcome.ending().is_none() {
            self.tell_all(&ToNode::Stop { ending });
        }
        self.outcome.end(ending);
    }

    fn tell_all(&mut self, message: &ToNode) {
        self.outbox.extend(self.addresses.keys().map(|rank| (*rank, message.clone())));
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use super::*;

    const ADDRESS: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

    fn two_nodes(joined: &[u32]) -> Coordinator {
        let mut coordinator = Coordinator::new(vec!["n1".into(), "n2".into()], Step::Batch);
        assert!(joined.iter().all(|rank| coordinator.join(*rank, ADDRESS)));
        coordinator.outbox.clear();
        coordinator
    }

    fn ready() -> ToHead {
        ToHead::Ready { capacity: Capacity::default() }
    }

    fn both_say(coordinator: &mut Coordinator, message: ToHead) {
        coordinator.receive(0, message.clone());
        coordinator.receive(1, message);
    }

    #[test]
    fn nothing_starts_until_every_node_is_ready() {
        let mut coordinator = two_nodes(&[0, 1]);
        coordinator.receive(0, ready());
        coordinator.receive(0, ready());
        assert!(coordinator.outbox.is_empty());

        coordinator.receive(1, ready());
        assert_eq!(coordinator.outbox, [0, 1].map(|rank| (rank, ToNode::Start { step: Step::Batch })));
    }

    #[test]
    fn a_stop_overtakes_the_start() {
        let mut coordinator = two_nodes(&[0, 1]);
        coordinator.receive(1, ToHead::Stop { ending: Ending::Terminated });
        both_say(&mut coordinator, ready());
        assert_eq!(coordinator.outbox, [0, 1].map(|rank| (rank, ToNode::Stop { ending: Ending::Terminated })));
    }

    #[test]
    fn a_node_that_joins_a_stopping_job_is_told_to_stop() {
        let mut coordinator = two_nodes(&[0]);
        coordinator.receive(0, ToHead::Stop { ending: Ending::Terminated });
        coordinator.join(1, ADDRESS);
        assert_eq!(coordinator.outbox.back(), Some(&(1, ToNode::Stop { ending: Ending::Terminated })));
    }

    #[test]
    fn a_taken_or_unknown_rank_is_refused() {
        let mut coordinator = two_nodes(&[0]);
        assert!(!coordinator.join(0, ADDRESS) && !coordinator.join(2, ADDRESS));
        assert!(coordinator.outbox.is_empty());
    }

    #[test]
    fn a_node_lost_after_the_work_is_done_does_not_fail_the_job() {
        let mut coordinator = two_nodes(&[0, 1]);
        both_say(&mut coordinator, ToHead::StepEnded { step: Step::Batch });
        coordinator.lose(1);
        assert!(!coordinator.all_gone());

        coordinator.receive(0, ToHead::Stopped);
        assert!(coordinator.all_gone());
        assert_eq!(coordinator.report(), Report::default());
    }

    #[test]
    fn a_job_goes_on_without_a_node_only_once_it_has_started() {
        let mut waiting = two_nodes(&[0, 1]);
        waiting.go_on_without(1);
        assert_eq!(waiting.report().ending, Ending::PeerLost);

        let mut started = two_nodes(&[0, 1]);
        both_say(&mut started, ready());
        started.go_on_without(1);
        started.receive(1, ToHead::Stop { ending: Ending::Terminated });
        started.receive(0, ToHead::StepEnded { step: Step::Batch });
        started.receive(0, ToHead::Stopped);
        assert!(started.all_gone() && started.report() == Report::default());
    }

    #[test]
    fn a_memory_kill_found_at_the_very_end_still_counts() {
        let mut coordinator = two_nodes(&[0, 1]);
        both_say(&mut coordinator, ToHead::StepEnded { step: Step::Batch });
        coordinator.receive(1, ToHead::MemoryKill);
        let Report { ending, exit_code, first_failure, .. } = coordinator.report();
        assert_eq!((ending, exit_code, first_failure.unwrap().node.as_str()), (Ending::OutOfMemory, 253, "n2"));
    }
}
