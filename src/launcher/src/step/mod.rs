//! Job steps: the launchers' side of `srun`.
//!
//! 1. `srun` sends a [`request`] to the head's [`Manager`]. It waits in a [`queue`] for a grant of the job's [`resources`].
//!    The step holds them as long as that connection lasts.
//! 2. `srun` sends each of the step's nodes its [`layout`]. The node's launcher hands the connection to a new process,
//!    the step's [`runner`], which keeps the tasks [`running`] and serves them [`pmi`].
//!
//! So a step's output never holds up the job's own messages, and a step ends when its `srun` does.

pub mod described;
pub mod layout;
mod manager;
pub mod messages;
pub mod pmi;
pub mod queue;
pub mod registry;
pub mod request;
pub mod resources;
#[cfg(test)]
mod resources_tests;
pub mod runner;
pub mod running;
mod spread;

pub use self::manager::Manager;
