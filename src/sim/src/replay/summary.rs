//! The figures by which schedules are compared.

use std::collections::BTreeMap;

use hpcq_sched::Reason;
use hpcq_types::Seconds;

use super::record::{Ending, Fate, Record, Replay, Run};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Summary {
    /// From the first submission to the last end.
    pub span: Seconds,
    /// The part of all core time in `span` that attempts held, from 0 to 1.
    pub utilisation: f64,
    /// `None` if nothing ran.
    pub waits: Option<Waits>,
    pub preemptions: usize,
    /// By reason code: how many jobs, and the first one's reason.
    pub rejected: BTreeMap<&'static str, (usize, Reason)>,
    pub never_started: BTreeMap<&'static str, (usize, Reason)>,
}

/// How long some tasks waited.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Waits {
    pub tasks: usize,
    pub mean: Seconds,
    pub median: Seconds,
    pub percentile_95: Seconds,
    pub longest: Seconds,
    /// How many times its run time a task took from submission. Runs under 10 s count as 10 s, or they would decide it.
    pub mean_bounded_slowdown: f64,
}

impl Waits {
    pub fn of<'a>(runs: impl IntoIterator<Item = (&'a Record, &'a Run)>) -> Option<Self> {
        let (mut waits, mut slowdown) = (Vec::new(), 0.0);
        for (record, run) in runs {
            // Time lost to preemption counts as waiting.
            waits.push(run.start - record.submitted);
            slowdown += ((run.end - record.submitted).0 as f64 / run.length().0.max(10) as f64).max(1.0);
        }
        waits.sort_unstable();
        let (longest, tasks) = (*waits.last()?, waits.len());
        let percentile = |percent: usize| waits[(tasks * percent).div_ceil(100) - 1];
        Some(Self {
            tasks,
            mean: Seconds((waits.iter().map(|wait| wait.0 as f64).sum::<f64>() / tasks as f64).round() as u64),
            median: percentile(50),
            percentile_95: percentile(95),
            longest,
            mean_bounded_slowdown: slowdown / tasks as f64,
        })
    }
}

impl Replay {
    /// The last attempt of every task that came to an end, with its job.
    pub fn final_runs(&self) -> impl Iterator<Item = (&Record, &Run)> {
        self.jobs.values().flat_map(|record| record.final_runs().map(move |run| (record, run)))
    }

    /// For a machine of that many `cores`.
    pub fn summary(&self, cores: u64) -> Summary {
        let runs = || self.jobs.values().flat_map(|record| &record.runs);
        let first = self.jobs.values().map(|record| record.submitted).min();
        let span = first.zip(runs().map(|run| run.end).max()).map_or(Seconds(0), |(first, last)| last - first);
        let held = runs().fold(0.0, |sum, run| sum + run.cores as f64 * run.length().0 as f64);
        let mut summary = Summary {
            span,
            utilisation: held / (cores as f64 * span.0 as f64).max(1.0),
            waits: Waits::of(self.final_runs()),
            preemptions: runs().filter(|run| matches!(run.ending, Ending::Requeued | Ending::Preempted)).count(),
            ..Summary::default()
        };
        for record in self.jobs.values() {
            let (counts, reason) = match &record.fate {
                Fate::Ran => continue,
                Fate::Rejected(reason) => (&mut summary.rejected, reason),
                Fate::NeverStarted(reason) => (&mut summary.never_started, reason),
            };
            counts.entry(reason.code()).or_insert_with(|| (0, reason.clone())).0 += 1;
        }
        summary
    }
}
