//! Fits a job's size onto nodes.
//!
//! A [`Demand`] is a size, and a [`Shape`] is a size on a pool of nodes. Each node that has room makes an `offer`.
//! `node_choice` ranks the offers, `sets` keeps any rules for the nodes together, and `arrange` turns the best into the job's shares. `misfit` explains a shape that
//! could never run.

mod arrange;
mod demand;
mod domains;
mod extent;
mod misfit;
pub mod node_choice;
mod offer;
mod packing;
mod repeats;
mod sets;
mod shapes;
mod share;
mod shortfall;
mod totals;

pub use demand::{Demand, NodeBounds, Portion, SpanLimit};
pub use misfit::find_misfit;
pub use offer::Placed;
pub use repeats::never_free_for;
pub use shapes::{MOST_PARTS, Shape, Shapes};
pub use totals::Totals;
