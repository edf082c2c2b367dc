//! Limits on a single job.

use hpcq_types::{JobLimits, Name, Partition, Qos, Seconds};

use super::association::Association;
use crate::catalog::Named;
use crate::number::to_u32;
use crate::reason::{ExceededLimit, Fault, Measure, Scope};
use crate::shape::{NodeBounds, Totals};

/// How many GPUs of a type a job holds.
pub type OfType<'f> = &'f dyn Fn(&Name) -> u64;

/// The limits on one job, from each of its partition, its partition's QOS, its own QOS and its account that sets any.
#[derive(Clone)]
pub struct Limits(Vec<(Scope, Name, JobLimits)>);

impl Limits {
    pub fn new(
        partition: &Partition,
        partition_qos: Option<&Qos>,
        qos: Option<&Qos>,
        association: Association,
    ) -> Self {
        let mut of_partition = partition.job_limits.clone();
        if qos.is_some_and(|qos| qos.lifts_partition_time) {
            of_partition.max_time = None;
        }
        if qos.is_some_and(|qos| qos.lifts_partition_size) {
            of_partition = JobLimits { max_time: of_partition.max_time, ..JobLimits::default() };
        }

        let mut limits = Self(Vec::new());
        limits.add(Scope::PartitionJob, partition, of_partition);
        if let Some(shared) = partition_qos.filter(|shared| qos.is_none_or(|own| own.name != shared.name)) {
            let replaced =
                qos.filter(|own| own.overrides_partition_qos).map(|own| shared.job_limits.unless(&own.job_limits));
            limits.add(Scope::QosJob, shared, replaced.unwrap_or_else(|| shared.job_limits.clone()));
        }
        if let Some(qos) = qos {
            limits.add(Scope::QosJob, qos, qos.job_limits.clone());
        }
        limits.add(Scope::AccountJob, association.account, association.job_limits());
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

    /// Each bound on one type of GPU.
    pub fn gpu_types(&self) -> impl Iterator<Item = (&Name, &u64)> {
        self.0.iter().flat_map(|(.., limits)| &limits.maximum.gpus_by_type)
    }

    /// Judges a job that would hold between `least` and `most`, with at least `of_type` GPUs of a type.
    pub fn check(&self, time: Seconds, least: Totals, most: Totals, of_type: OfType) -> Result<(), ExceededLimit> {
        for (scope, owner, limits) in &self.0 {
            let time = limits.max_time.map(|limit| (Measure::Time, time.0, limit.0));
            let over = time.into_iter().chain(least.beside(&limits.maximum)).find(|(_, asked, limit)| asked > limit);
            let exceeded = |fault, (measure, asked, limit)| ExceededLimit {
                scope: *scope,
                owner: owner.clone(),
                measure,
                gpu_type: None,
                fault,
                limit,
                asked,
                exclusive: None,
            };
            if let Some(over) = over {
                return Err(exceeded(Fault::TooLarge, over));
            } else if let Some(under) = most.beside(&limits.minimum).find(|(_, asked, limit)| asked < limit) {
                return Err(exceeded(Fault::TooSmall, under));
            }
            if let Some((model, limit)) = limits.maximum.gpus_by_type.iter().find(|(it, limit)| of_type(it) > **limit) {
                let over = exceeded(Fault::TooLarge, (Measure::Gpus, of_type(model), *limit));
                return Err(ExceededLimit { gpu_type: Some(model.clone()), ..over });
            }
        }
        Ok(())
    }
}
