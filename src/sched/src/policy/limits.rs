//! Limits on a single job.

use hpcq_types::{Account, Amounts, JobLimits, Name, Partition, Qos, Seconds, Share};

use super::Named;
use crate::cluster::narrow;
use crate::reason::{Breach, Fault, Measure, Scope};
use crate::shape::NodeBounds;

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

/// Those of a job's partition, QOS and account that set any.
#[derive(Clone)]
pub struct Limits(Vec<(Scope, Name, JobLimits)>);

impl Limits {
    pub fn new(partition: &Partition, qos: Option<&Qos>, account: &Account, user: &Name) -> Self {
        let mut of_partition = partition.job_limits;
        if qos.is_some_and(|qos| qos.lifts_partition_time) {
            of_partition.max_time = None;
        }
        if qos.is_some_and(|qos| qos.lifts_partition_size) {
            of_partition = JobLimits { max_time: of_partition.max_time, ..JobLimits::default() };
        }
        let general = account.job_limits;
        let of_account = account.members.get(user).map_or(general, |member| JobLimits {
            max_time: member.job_limits.max_time.or(general.max_time),
            minimum: member.job_limits.minimum.or(general.minimum),
            maximum: member.job_limits.maximum.or(general.maximum),
        });

        let mut limits = Self(Vec::new());
        limits.add(Scope::PartitionJob, partition, of_partition);
        if let Some(qos) = qos {
            limits.add(Scope::QosJob, qos, qos.job_limits);
        }
        limits.add(Scope::AccountJob, account, of_account);
        limits
    }

    fn add(&mut self, scope: Scope, owner: &impl Named, limits: JobLimits) {
        if limits != JobLimits::default() {
            self.0.push((scope, owner.label(), limits));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn max_time(&self) -> Option<Seconds> {
        self.0.iter().filter_map(|(.., limits)| limits.max_time).min()
    }

    pub fn node_bounds(&self) -> NodeBounds {
        let minima = || self.0.iter().filter_map(|(scope, _, limits)| Some((*scope, narrow(limits.minimum.nodes?))));
        NodeBounds {
            default: minima().find(|(scope, _)| *scope == Scope::PartitionJob).map_or(1, |(_, nodes)| nodes),
            min: minima().map(|(_, nodes)| nodes).max().unwrap_or(1),
            max: self.0.iter().filter_map(|(.., limits)| limits.maximum.nodes).min().map_or(u32::MAX, narrow),
        }
    }

    /// Judges a job that would hold between `least` and `most`.
    pub fn check(&self, time: Seconds, least: Totals, most: Totals) -> Result<(), Breach> {
        for (scope, owner, limits) in &self.0 {
            let time = limits.max_time.map(|limit| (Measure::Time, time.0, limit.0));
            let over = time.into_iter().chain(least.beside(&limits.maximum)).find(|(_, asked, limit)| asked > limit);
            let under = || most.beside(&limits.minimum).find(|(_, asked, limit)| asked < limit);
            let found = over.map(|over| (Fault::TooLarge, over)).or_else(|| Some((Fault::TooSmall, under()?)));
            if let Some((fault, (measure, asked, limit))) = found {
                return Err(Breach {
                    scope: *scope,
                    owner: owner.clone(),
                    measure,
                    fault,
                    limit,
                    asked,
                    exclusive: None,
                });
            }
        }
        Ok(())
    }
}
