//! Limits on a single job.

use hpcq_types::{Account, JobLimits, Name, Partition, Qos, Seconds};

use crate::catalog::Named;
use crate::number::to_u32;
use crate::reason::{ExceededLimit, Fault, Measure, Scope};
use crate::shape::{NodeBounds, Totals};

/// The limits on one job, from each of its partition, QOS and account that sets any.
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

        let mut limits = Self(Vec::new());
        limits.add(Scope::PartitionJob, partition, of_partition);
        if let Some(qos) = qos {
            limits.add(Scope::QosJob, qos, qos.job_limits);
        }
        limits.add(Scope::AccountJob, account, account.job_limits_of(user));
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
        let minima = || self.0.iter().filter_map(|(scope, _, limits)| Some((*scope, to_u32(limits.minimum.nodes?))));
        NodeBounds {
            default: minima().find(|(scope, _)| *scope == Scope::PartitionJob).map_or(1, |(_, nodes)| nodes),
            min: minima().map(|(_, nodes)| nodes).max().unwrap_or(1),
            max: self.0.iter().filter_map(|(.., limits)| limits.maximum.nodes).min().map_or(u32::MAX, to_u32),
        }
    }

    /// Judges a job that would hold between `least` and `most`.
    pub fn check(&self, time: Seconds, least: Totals, most: Totals) -> Result<(), ExceededLimit> {
        for (scope, owner, limits) in &self.0 {
            let time = limits.max_time.map(|limit| (Measure::Time, time.0, limit.0));
            let over = time.into_iter().chain(least.beside(&limits.maximum)).find(|(_, asked, limit)| asked > limit);
            let exceeded = |fault, (measure, asked, limit)| {
                Err(ExceededLimit {
                    scope: *scope,
                    owner: owner.clone(),
                    measure,
                    fault,
                    limit,
                    asked,
                    exclusive: None,
                })
            };
            if let Some(over) = over {
                return exceeded(Fault::TooLarge, over);
            } else if let Some(under) = most.beside(&limits.minimum).find(|(_, asked, limit)| asked < limit) {
                return exceeded(Fault::TooSmall, under);
            }
        }
        Ok(())
    }
}
