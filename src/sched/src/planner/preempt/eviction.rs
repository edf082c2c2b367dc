//! A set of victims, and what their preemptor gets.

use std::rc::Rc;

use hpcq_types::{Attempt, Instant, Seconds};

use crate::cluster::HolderId;
use crate::planner::placement::Placement;
use crate::shape::Shape;

/// An attempt that the job may preempt.
#[derive(Clone)]
pub struct Victim<'a> {
    pub holder: HolderId,
    pub attempt: &'a Attempt,
    pub requeue: bool,
    pub grace: Seconds,
    pub gone_by: Instant,
    /// In core-seconds.
    pub work_lost: u64,
    /// Its nodes, as indexes into the pool's ready members.
    pub members: Vec<usize>,
}

/// Victims, and when and where their preemptor then starts.
#[derive(Clone)]
pub struct Eviction<'a> {
    /// Empty if the attempts that are already stopping make enough room.
    pub victims: Vec<Victim<'a>>,
    pub start: Instant,
    pub placement: Placement,
}

/// A preemption that this cycle has decided.
pub struct Evicted<'a> {
    pub shape: Rc<Shape<'a>>,
    pub eviction: Eviction<'a>,
    /// The first holder that the preemptor got. It and all later ones came after its victims were chosen.
    pub holder: HolderId,
}
