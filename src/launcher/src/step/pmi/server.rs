//! Serves one node's tasks, in each protocol that the step has.

use std::io;
use std::os::fd::OwnedFd;
use std::process::Command;
use std::sync::Arc;

use anyhow::anyhow;
use tokio::sync::mpsc;

use super::messages::{Entries, Event};
use super::node::{Node, Stage};
use super::pmix::Pmix;
use super::socket;
use super::store::Store;
use super::world::World;
use crate::error::Result;
use crate::job::Job;
use crate::pod::directories;
use crate::step::layout::NodeLayout;

pub struct Server {
    node: Arc<Node>,
    events: mpsc::UnboundedReceiver<Event>,
    pmi: Option<Arc<Store>>,
    pmix: Option<Pmix>,
}

impl Server {
    pub(super) fn new(world: &World, layout: &NodeLayout, job: &Job) -> Result<Self> {
        let (sender, events) = mpsc::unbounded_channel();
        let step_id = format!("{}.{}", job.launch.job_id, layout.step);
        // Nodes may share a volume there.
        let directory = directories::temporary(&job.paths)?.join(format!("pmix.{step_id}.{}", job.own_rank()));
        let node = Arc::new(Node::new(world.clone(), layout.ranks.clone(), step_id, sender));
        let pmi = world.has_pmi.then(|| Arc::new(Store::new(node.clone())));
        let pmix = world.has_pmix.then(|| Pmix::listen(node.clone(), job.own_node.clone(), directory));
        let pmix = pmix.transpose().map_err(|error| anyhow!("cannot listen for PMIx: {error}"))?;
        Ok(Self { node, events, pmi, pmix })
    }

    /// Gives a task the variables by which its MPI library finds the server. Returns the socket that it is to inherit.
    pub fn attach(&self, rank: u32, command: &mut Command) -> io::Result<Option<OwnedFd>> {
        if let Some(pmix) = &self.pmix {
            pmix.attach(rank, command);
            // MPICH 5 refuses to choose between two protocols. Given 1, it takes the oldest that it was built with.
            // Given x, one without PMIx fails rather than run alone. A user's MPIR_CVAR_PMI_VERSION beats this name.
            let needs_pmix = self.pmi.is_none() && self.node.world.size > 1;
            command.env("MPICH_PMI_VERSION", if needs_pmix { "x" } else { "1" });
        }
        self.pmi.as_ref().map(|store| socket::attach(store, rank, command)).transpose()
    }

    /// Waits for something that concerns other nodes. Safe to cancel.
    pub async fn next_event(&mut self) -> Option<Event> {
        self.events.recv().await
    }

    pub fn release(&mut self, entries: Entries) {
        match (entries, &self.pmix) {
            (Entries::Fetch(asker, rank), Some(pmix)) if self.node.ranks.contains(&rank) => pmix.supply(asker, rank),
            (entries, _) => self.node.receive(entries),
        }
    }

    pub fn note_exit(&self, rank: Option<u32>, exit_code: i32) -> Option<Event> {
        let rank = rank?;
        let cause = match self.node.stage(rank) {
            Some(Stage::Finalized) => return None,
            _ if exit_code != 0 => return Some(Event::Failed),
            _ if self.node.world.size == 1 => return None,
            // Slurm lets this pass in PMI-1 and PMI-2, where small programs often leave the call out.
            Some(Stage::InPmix) => "exited without calling MPI_Finalize",
            None if self.node.has_unadmitted_connection() => {
                "was not admitted by the PMIx server, and may have run alone"
            }
            _ => return None,
        };
        Some(Event::Broken { rank, cause: cause.into() })
    }
}
