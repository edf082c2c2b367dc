//! What an entry used, and its share of any period. Times are seconds.

use hpcq_protocol::history::Entry;

use super::associations::Association;
use super::keys::signed;
use crate::database::sql::Value;

pub const DAY: i64 = 86_400;
/// An import may hold any number. These bounds keep sums within 64 bits, and an entry's rollups few.
const LONGEST_RUN: i64 = 3660 * DAY;
const LARGEST_SIZE: i64 = 1 << 36;
const LARGEST_CHARGE: i64 = 1 << 56;
/// The longest time from submission to end in each class but the last, which has no limit.
const SPANS: [i64; 4] = [DAY / 4, 2 * DAY, 16 * DAY, 128 * DAY];

pub const COLUMNS: &str = "association, started, ended, suspended, tasks_run, cpus, gpus, nodes, megabytes, charge";
pub type Columns = (i64, i64, i64, i64, i64, i64, i64, i64, i64, i64);

/// An entry that never started has a run of no tasks and no length, at its end.
#[derive(Clone, Copy)]
pub struct Run {
    pub association: i64,
    pub start: i64,
    pub end: i64,
    /// Spread evenly between the two, since an entry does not say when. Nodes that left early count here too.
    suspended: i64,
    tasks: i64,
    /// For each task, as are the next three.
    pub cpus: i64,
    gpus: i64,
    nodes: i64,
    megabytes: i64,
    charge: i64,
}

/// In the order of [`Sums::COLUMNS`].
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Sums(pub [i64; 7]);

impl Sums {
    pub const COLUMNS: [&str; 7] =
        ["attempts", "continued", "cpu_seconds", "gpu_seconds", "node_seconds", "megabyte_seconds", "charge"];

    pub fn add(&mut self, other: Self) {
        self.0 = std::array::from_fn(|place| self.0[place].saturating_add(other.0[place]));
    }

    pub fn negated(self) -> Self {
        Self(self.0.map(i64::saturating_neg))
    }
}

impl From<Columns> for Run {
    fn from((association, start, end, suspended, tasks, cpus, gpus, nodes, megabytes, charge): Columns) -> Self {
        Self { association, start, end, suspended, tasks, cpus, gpus, nodes, megabytes, charge }
    }
}

impl Run {
    pub fn of(entry: &Entry, tasks: u64) -> Self {
        let end = entry.part.end.unwrap_or(entry.job.submitted).as_second();
        let size = entry.part.allocated.unwrap_or_default();
        let [cpus, gpus, nodes, megabytes] = [size.cpus, size.gpus, size.nodes, size.memory_megabytes.unwrap_or(0)]
            .map(|it| signed(it).min(LARGEST_SIZE));
        let start = entry.part.start.map_or(end, |start| start.as_second().clamp(end - LONGEST_RUN, end));
        Self {
            association: Association::of(entry).id(),
            start,
            end,
            suspended: signed(entry.elapsed() - entry.held_seconds()).min(end - start),
            tasks: if entry.part.start.is_some() { signed(tasks) } else { 0 },
            cpus,
            gpus,
            nodes,
            megabytes,
            charge: signed(entry.charge).min(LARGEST_CHARGE),
        }
    }

    pub fn values(self) -> [Value; 10] {
        let Self { association, start, end, suspended, tasks, cpus, gpus, nodes, megabytes, charge } = self;
        [association, start, end, suspended, tasks, cpus, gpus, nodes, megabytes, charge].map(Value::from)
    }

    /// Its part from `from` until just before `to`. The parts of adjoining periods add up to the whole exactly.
    pub fn within(self, from: i64, to: i64) -> Option<Sums> {
        if self.start == self.end {
            let counts = (from..to).contains(&self.end) && (self.tasks > 0 || self.charge > 0);
            return counts.then_some(Sums([self.tasks, 0, 0, 0, 0, 0, self.charge]));
        }
        let (first, last) = (self.start.max(from), self.end.min(to));
        let share = |whole: i64| {
            let by = |time: i64| i128::from(whole) * i128::from(time - self.start) / i128::from(self.end - self.start);
            (by(last) - by(first)) as i64
        };
        (first < last).then(|| {
            let [cpu, gpu, node, memory] = [self.cpus, self.gpus, self.nodes, self.megabytes]
                .map(|size| size.saturating_mul(self.tasks).saturating_mul(last - first - share(self.suspended)));
            let continued = if self.start < from { self.tasks } else { 0 };
            Sums([self.tasks, continued, cpu, gpu, node, memory, share(self.charge)])
        })
    }

    /// The class of the time from its submission to its end.
    pub fn span(self, submitted: i64) -> i64 {
        SPANS.partition_point(|longest| *longest < self.end - submitted.min(self.start)) as i64
    }
}

/// A condition on `entries` for each class of span. Together they admit every entry that ended at or after `from`, and
/// was submitted or started by `to`. Each is one range of an index, so a period long ago costs no more than today.
pub fn periods(from: i64, to: i64) -> Vec<String> {
    let period = |(span, longest): (usize, i64)| {
        format!("span = {span} AND ended BETWEEN {from} AND {}", to.saturating_add(longest))
    };
    SPANS.into_iter().chain([i64::MAX / 2]).enumerate().map(period).collect()
}

/// The conditions, one for each class of span, for the entries that ended before `time`.
pub fn ended_before(time: i64) -> Vec<String> {
    (0..=SPANS.len()).map(|span| format!("span = {span} AND ended < {time}")).collect()
}
