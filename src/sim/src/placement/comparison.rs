//! Replays the generated workload under each way of placing it, and measures the result.

use std::collections::BTreeSet;

use hpcq_sched::{Hardware, Machine, Pinning, Snapshot, is_aligned, partition_size, plan, plan_first_fit};
use hpcq_types::{Instant, JobId, Partition, Seconds, Share};

use super::first_fit::{self, FirstFit};
use super::workload::{self, Study, Unsuitable, Workload};
use crate::replay::{Cycle, Waits, simulate_with};

/// The site begins idle, so the figures leave out this much.
const WARM_UP: Seconds = Seconds(86_400);

/// A way to place jobs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placer {
    /// The first nodes by name that have room, and on each the lowest free cores and GPUs.
    FirstFit,
    /// The planner, but no job waits for locality.
    NoWait,
    Planner,
}

/// A sum over some number of cases, or a part of a whole.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ratio {
    pub part: u64,
    pub all: u64,
}

impl Ratio {
    fn add(&mut self, part: u64) {
        self.part += part;
        self.all += 1;
    }

    /// `None` if nothing was counted.
    pub fn ratio(self) -> Option<f64> {
        (self.all > 0).then(|| self.part as f64 / self.all as f64)
    }
}

/// For the jobs that arrive after the warm-up.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Figures {
    /// Of the GPU jobs that idle nodes would align.
    pub aligned: Ratio,
    /// Of those that also leave some of their node's GPUs to others. The rest cannot go far wrong.
    pub aligned_sharing: Ratio,
    /// The domains of the narrowest level that jobs of several nodes span, summed.
    pub racks: Ratio,
    /// From the warm-up to the last arrival, in the measure of the load.
    pub utilisation: Ratio,
    pub waits: Option<Waits>,
}

/// A site and a generated workload, which each [`Placer`] can be run on.
pub struct Comparison {
    site: Snapshot,
    workload: Workload,
    nodes: u64,
    measured: std::ops::Range<Instant>,
}

impl Comparison {
    /// Jobs are sized to the partition's first node that has GPUs and pins.
    pub fn new(mut site: Snapshot, partition: &Partition, study: Study) -> Result<Self, Unsuitable> {
        let gpus = &partition.gpu_resource;
        let nodes = site.nodes.values().filter(|node| partition.selector.matches(&node.labels));
        let mut kinds =
            nodes.map(|node| Hardware::of(node, Machine::of(node).as_ref(), gpus, partition.overhead, true));
        let hardware = kinds.find(|kind| kind.gpus > 0 && kind.pinning != Pinning::None);
        let hardware = hardware.ok_or_else(|| Unsuitable::NoGpus(partition.name.clone()))?;
        // Jobs stop in no time.
        site.settings.kill_grace = Seconds(0);
        let workload = workload::generate(&mut site, partition, &hardware, &study);
        Ok(Self {
            workload: workload.ok_or_else(|| Unsuitable::NothingRuns(partition.name.clone()))?,
            nodes: partition_size(&site, partition).ready_nodes.into(),
            measured: site.now + WARM_UP..site.now + study.span,
            site,
        })
    }

    pub fn jobs(&self) -> usize {
        self.workload.len()
    }

    pub fn run(&self, placer: Placer, mut observe: impl FnMut(&Cycle)) -> Figures {
        let (mut site, mut first_fit) = (self.site.clone(), FirstFit::default());
        match placer {
            Placer::FirstFit => first_fit::flatten(&mut site),
            Placer::NoWait => site.settings.locality_wait = Seconds(0),
            Placer::Planner => {}
        }
        let mut figures = Figures::default();
        figures.utilisation.all = self.nodes * 1000 * (self.measured.end - self.measured.start).0;
        let planner = if placer == Placer::FirstFit { plan_first_fit } else { plan };
        let jobs = self.workload.iter().map(|(id, (job, _))| (*id, job.clone())).collect();
        let replay = simulate_with(planner, site, jobs, |cycle| {
            for start in &cycle.plan.starts {
                let (job, now) = (&self.workload[&start.task.job].0, cycle.snapshot.now);
                let with_ids =
                    |share: &Share| first_fit.assign_ids(&self.site.nodes[&share.node], share, now, now + job.run_time);
                let shares = match placer {
                    Placer::FirstFit => start.shares.iter().map(with_ids).collect(),
                    _ => start.shares.clone(),
                };
                self.count(&mut figures, start.task.job, &shares, now);
            }
            observe(&cycle);
        });
        let waits = Waits::of(replay.final_runs().filter(|(record, _)| self.measured.contains(&record.submitted)));
        Figures { waits, ..figures }
    }

    fn count(&self, figures: &mut Figures, id: JobId, shares: &[Share], now: Instant) {
        let (job, class) = &self.workload[&id];
        let held = (now + job.run_time).min(self.measured.end) - now.max(self.measured.start);
        figures.utilisation.part += class.size * held.0;
        if !self.measured.contains(&job.job.submitted) {
            return;
        }
        let nodes = || shares.iter().map(|share| &self.site.nodes[&share.node]);
        if class.is_alignable {
            let aligned = nodes().zip(shares).all(|(node, share)| is_aligned(node, share) == Some(true));
            figures.aligned.add(aligned.into());
            if class.shares_gpus {
                figures.aligned_sharing.add(aligned.into());
            }
        }
        let labels = &self.site.settings.topology_labels;
        if shares.len() > 1 && !labels.is_empty() {
            let paths = nodes().map(|node| labels.iter().map(|label| node.labels.get(&**label)).collect::<Vec<_>>());
            figures.racks.add(paths.collect::<BTreeSet<_>>().len() as u64);
        }
    }
}
