//! The order in which a job prefers the nodes that have room for it.

use std::cmp::Reverse;

use hpcq_types::Instant;

/// Lower is better, field by field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    /// For callers with a stronger preference, such as fewer victims.
    pub penalty: (u64, u64),
    /// Its cores would be missed by jobs that need its GPUs.
    pub strands_gpus: bool,
    /// How far from aligned the share would be.
    pub flaws: u32,
    /// It is outside the racks that the job is best in.
    pub domain: u32,
    /// A gap before a booking is of no use to longer jobs, so it is filled first.
    pub free_until: Instant,
    /// A booking takes the nodes that free up last, which leaves the idle ones for backfill.
    pub free_from: Reverse<Instant>,
    /// Of linked GPUs and whole sockets.
    pub breaks: u32,
    pub free_gpus: u32,
    pub free_cores: u32,
    /// The node's place in order of name.
    pub host: usize,
}
