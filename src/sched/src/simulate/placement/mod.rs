//! What locality gains and costs on a site: one workload of GPU jobs, placed in several ways.

mod first_fit;
mod workload;

use std::collections::BTreeSet;

use hpcq_types::{Instant, Name, Partition, Seconds, Share};

use self::first_fit::FirstFit;
use self::workload::Workload;
use super::{Cycle, Spread, simulate};
use crate::cluster::Hardware;
use crate::model::{Pinning, Snapshot};
use crate::seat::Machine;

/// The site begins idle, so the figures leave out this much.
pub const WARM_UP: Seconds = Seconds(86_400);

#[derive(Clone, Copy, Debug)]
pub struct Study {
    /// The work that arrives, as a part of what the partition could do.
    pub load_percent: u32,
    /// How long jobs arrive for, the warm-up included.
    pub span: Seconds,
    pub seed: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placer {
    /// The first nodes by name that have room, and on each the lowest free cores and GPUs.
    FirstFit,
    /// The planner, but no job waits for locality.
    Impatient,
    Planner,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unsuitable {
    #[error("partition {0} has no node with GPUs and pinning; give its nodes `agent` in nodes.toml")]
    NoGpus(Name),
    #[error("no GPU job of a new account can start aligned in partition {0}; check its limits and access lists")]
    NothingRuns(Name),
}

/// How many of how many.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Count {
    pub part: u64,
    pub all: u64,
}

impl Count {
    fn add(&mut self, part: u64) {
        (self.part, self.all) = (self.part + part, self.all + 1);
    }

    /// `None` of nothing.
    pub fn ratio(self) -> Option<f64> {
        (self.all > 0).then(|| self.part as f64 / self.all as f64)
    }
}

/// For the jobs that arrive after the warm-up.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Figures {
    /// Of the GPU jobs that idle nodes would align.
    pub aligned: Count,
    /// Of those that also leave some of their node's GPUs to others. The rest cannot go far wrong.
    pub aligned_sharing: Count,
    /// The domains of the narrowest level that jobs of several nodes span, summed.
    pub racks: Count,
    /// From the warm-up to the last arrival, in the measure of the load.
    pub utilisation: Count,
    pub waits: Option<Spread>,
}

/// A site with a workload.
pub struct Trial {
    site: Snapshot,
    workload: Workload,
    nodes: u64,
    measured: std::ops::Range<Instant>,
}

impl Trial {
    /// Jobs are sized to the partition's first node that has GPUs and pins.
    pub fn new(mut site: Snapshot, partition: &Partition, study: Study) -> Result<Self, Unsuitable> {
        let nodes = site.nodes.values().filter(|node| partition.selector.matches(&node.labels));
        let mut kinds = nodes.map(|node| {
            Hardware::of(node, Machine::of(node).as_ref(), &partition.gpu_resource, partition.overhead, true)
        });
        let hardware = kinds.find(|kind| kind.gpus > 0 && kind.pinning != Pinning::None);
        let hardware = hardware.ok_or_else(|| Unsuitable::NoGpus(partition.name.clone()))?;
        // Jobs stop in no time.
        site.settings.kill_grace = Seconds(0);
        Ok(Self {
            workload: workload::generate(&mut site, partition, &hardware, &study)?,
            nodes: crate::partition_size(&site, partition).ready_nodes.into(),
            measured: site.now + WARM_UP..site.now + study.span,
            site,
        })
    }

    pub fn jobs(&self) -> usize {
        self.workload.jobs.len()
    }

    pub fn run(&self, placer: Placer, mut observe: impl FnMut(&Cycle)) -> Figures {
        let (mut site, mut first_fit) = (self.site.clone(), FirstFit::default());
        match placer {
            Placer::FirstFit => FirstFit::blind(&mut site),
            Placer::Impatient => site.settings.locality_wait = Seconds(0),
            Placer::Planner => {}
        }
        let mut figures = Figures::default();
        figures.utilisation.all = self.nodes * 1000 * (self.measured.end - self.measured.start).0;
        let replay = simulate(site, self.workload.jobs.clone(), |cycle| {
            for start in &cycle.plan.starts {
                let (job, now) = (&self.workload.jobs[&start.task.job], cycle.snapshot.now);
                let seated =
                    |share: &Share| first_fit.seat(&self.site.nodes[&share.node], share, now, now + job.run_time);
                let shares = match placer {
                    Placer::FirstFit => start.shares.iter().map(seated).collect(),
                    _ => start.shares.clone(),
                };
                self.count(&mut figures, start.task.job, &shares, now);
            }
            observe(&cycle);
        });
        let waits = Spread::of(replay.final_runs().filter(|(record, _)| self.measured.contains(&record.submitted)));
        Figures { waits, ..figures }
    }

    fn count(&self, figures: &mut Figures, id: hpcq_types::JobId, shares: &[Share], now: Instant) {
        let (job, class) = (&self.workload.jobs[&id], &self.workload.classes[&id]);
        let held = (now + job.run_time).min(self.measured.end) - now.max(self.measured.start);
        figures.utilisation.part += class.size * held.0;
        if !self.measured.contains(&job.job.submitted) {
            return;
        }
        let nodes = || shares.iter().map(|share| &self.site.nodes[&share.node]);
        if class.is_alignable {
            let is_aligned = nodes().zip(shares).all(|(node, share)| crate::is_aligned(node, share) == Some(true));
            figures.aligned.add(is_aligned.into());
            if class.shares_gpus {
                figures.aligned_sharing.add(is_aligned.into());
            }
        }
        let labels = &self.site.settings.topology_labels;
        if shares.len() > 1 && !labels.is_empty() {
            let paths = nodes().map(|node| labels.iter().map(|label| node.labels.get(&**label)).collect::<Vec<_>>());
            figures.racks.add(paths.collect::<BTreeSet<_>>().len() as u64);
        }
    }
}
