//! PMIx, PMI-1 and PMI-2, by which the tasks of an MPI program find each other.
//!
//! Each node has a [`Server`] for its own tasks. Whoever started the step joins the nodes with a [`Rendezvous`].
//!
//! 1. [`world`] says where the ranks are, and [`messages`] what goes between the nodes.
//! 2. [`node`] holds what a node's tasks share, and waits for the other nodes.
//! 3. [`pmi1`] and [`pmi2`] answer from the [`store`], on the [`socket`] that a task inherits.
//! 4. [`pmix`] listens for tasks, and leads them to [`openpmix`].
//! 5. [`server`] and [`rendezvous`].

mod messages;
mod node;
mod openpmix;
mod pmi1;
mod pmi2;
mod pmix;
mod rendezvous;
mod server;
mod socket;
mod store;
mod world;

pub use self::messages::{Entries, Event};
pub use self::rendezvous::{Decision, Rendezvous};
pub use self::server::Server;
pub use self::world::{Asked, World};
use crate::error::Result;
use crate::job::Job;
use crate::step::layout::NodeLayout;

impl World {
    /// The server is dropped once the node's tasks have ended.
    pub fn serve(&self, layout: &NodeLayout, job: &Job) -> Result<Server> {
        Server::new(self, layout, job)
    }
}
