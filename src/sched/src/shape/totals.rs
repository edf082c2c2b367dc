//! What a job holds on all its nodes together, which is what limits count.

use hpcq_types::{Amounts, Share};

use crate::reason::Measure;

/// Amounts summed over nodes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    pub nodes: u64,
    pub cores: u64,
    pub cpus: u64,
    pub gpus: u64,
    pub memory_bytes: u64,
    pub tasks: u64,
}

impl Totals {
    pub const UNBOUNDED: Self = {
        let most = u64::MAX;
        Self { nodes: most, cores: most, cpus: most, gpus: most, memory_bytes: most, tasks: most }
    };

    pub fn of(shares: &[Share]) -> Self {
        let one = |share: &Share| Self {
            nodes: 1,
            cores: share.cores.into(),
            cpus: share.cpus_asked.into(),
            gpus: share.gpus_for_limits().into(),
            memory_bytes: share.memory_bytes,
            tasks: share.tasks.into(),
        };
        shares.iter().fold(Self::default(), |sum, share| sum.combine(one(share), u64::saturating_add))
    }

    pub fn combine(self, other: Self, join: impl Fn(u64, u64) -> u64) -> Self {
        Self {
            nodes: join(self.nodes, other.nodes),
            cores: join(self.cores, other.cores),
            cpus: join(self.cpus, other.cpus),
            gpus: join(self.gpus, other.gpus),
            memory_bytes: join(self.memory_bytes, other.memory_bytes),
            tasks: join(self.tasks, other.tasks),
        }
    }

    /// Each bound that is set, as its measure, the amount here and the bound.
    pub fn beside(self, bounds: &Amounts) -> impl Iterator<Item = (Measure, u64, u64)> + use<> {
        let all = [
            (Measure::Nodes, self.nodes, bounds.nodes),
            (Measure::Cores, self.cores, bounds.cores),
            (Measure::Cpus, self.cpus, bounds.cpus),
            (Measure::Gpus, self.gpus, bounds.gpus),
            (Measure::Memory, self.memory_bytes, bounds.memory_bytes),
            (Measure::Tasks, self.tasks, bounds.tasks),
        ];
        all.into_iter().filter_map(|(measure, amount, bound)| Some((measure, amount, bound?)))
    }
}
