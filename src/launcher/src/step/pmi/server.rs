//! Serves one node's tasks, in all three protocols.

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
    pmi: Arc<Store>,
    pmix: Pmix,
}

impl Server {
    pub(super) fn new(world: &World, layout: &NodeLayout, job: &Job) -> Result<Self> {
        let (sender, events) = mpsc::unbounded_channel();
        let step_id = format!("{}.{}", job.launch.job_id, layout.step);
        // Nodes may share a volume there.
        let directory = directories::temporary(&job.paths)?.join(format!("pmix.{step_id}.{}", job.own_rank()));
        let node = Arc::new(Node::new(world.clone(), layout.ranks.clone(), step_id, sender));
        let pmix = Pmix::listen(node.clone(), job.own_node.clone(), directory);
        let pmix = pmix.map_err(|error| anyhow!("cannot listen for PMIx: {error}"))?;
        Ok(Self { pmi: Arc::new(Store::new(node.clone())), node, events, pmix })
    }

    /// Gives a task the variables by which its MPI library finds the server. Returns the socket that it is to inherit.
    pub fn attach(&self, rank: u32, command: &mut Command) -> io::Result<OwnedFd> {
        self.pmix.attach(rank, command);
        // MPICH 5 refuses to choose between two protocols. Given 1, it takes the oldest that it was built with.
        // A user's MPIR_CVAR_PMI_VERSION beats this name.
        command.env("MPICH_PMI_VERSION", "1");
        socket::attach(&self.pmi, rank, command)
    }

    /// Waits for something that concerns other nodes. Safe to cancel.
    pub async fn next_event(&mut self) -> Option<Event> {
        self.events.recv().await
    }

    pub fn release(&mut self, entries: Entries) {
        match entries {
            Entries::Fetch(asker, rank) if self.node.ranks.contains(&rank) => self.pmix.supply(asker, rank),
            entries => self.node.receive(entries),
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
