//! The order in which a job prefers the nodes that have room for it.

use std::cmp::Reverse;

use hpcq_types::Instant;

/// How much a job prefers one node. Ranks compare field by field, and lower is better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    /// A preference that overrides all others, such as for fewer victims.
    pub penalty: (u64, u64),
    /// The job has no GPUs, and would take cores that the node's free GPUs need.
    pub strands_gpus: bool,
    /// How far from aligned its CPUs, memory and GPUs would be.
    pub misalignment: u32,
    /// 1 if the node is outside the racks that suit the job best.
    pub domain: u32,
    /// When the node's next booking begins. A gap before one is of no use to longer jobs, so it is filled first.
    pub free_until: Instant,
    /// When the room comes free. A booking takes the nodes that free up last, which leaves idle ones for backfill.
    pub free_from: Reverse<Instant>,
    /// How much the job would break up sets of linked GPUs and wholly free sockets.
    pub fragmentation: u32,
    pub free_gpus: u32,
    pub free_cores: u32,
    /// The node's place in order of name.
    pub host: usize,
}
