//! What a job used. Its own processes could forge all but the GPUs' figures, so none of this bears on a charge.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::records::{Size, State};

/// What a container used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Used {
    pub user_milliseconds: u64,
    pub system_milliseconds: u64,
    /// The most memory that it needed at once. Cached files do not count, since the kernel drops them.
    pub peak_bytes: u64,
    pub read_bytes: u64,
    pub written_bytes: u64,
    /// What it had written to its log by then. The last lines may come later.
    pub printed_bytes: u64,
}

impl Used {
    /// Of two nodes together.
    pub fn and(self, other: Self) -> Self {
        Self {
            user_milliseconds: self.user_milliseconds.saturating_add(other.user_milliseconds),
            system_milliseconds: self.system_milliseconds.saturating_add(other.system_milliseconds),
            peak_bytes: self.peak_bytes.max(other.peak_bytes),
            read_bytes: self.read_bytes.saturating_add(other.read_bytes),
            written_bytes: self.written_bytes.saturating_add(other.written_bytes),
            printed_bytes: self.printed_bytes.saturating_add(other.printed_bytes),
        }
    }
}

/// What a launcher posts: the steps that have changed on its node, and its series so far.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeReport {
    pub steps: Vec<Step>,
    pub series: Option<Series>,
    /// Set once the pod's log has ended.
    pub output_end: Option<OutputEnd>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OutputEnd {
    pub bytes: u64,
}

/// What an agent posts of a pod on its node.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct GpuReport {
    pub namespace: String,
    pub pod: String,
    /// Since the last report, which was `seconds` ago.
    pub gpu_use: GpuUse,
    pub at: Timestamp,
    pub seconds: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct GpuUse {
    /// The mean over its GPUs and over time.
    pub busy_percent: u32,
    /// The most on any one GPU.
    pub peak_bytes: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum StepId {
    /// The script.
    #[default]
    Batch,
    /// Only in imported entries, as is the next.
    Extern,
    Interactive,
    /// A step of `srun`, from 0. A job's `command` is step 0.
    Number(u32),
}

/// A step on one node, or on several once [merged](Self::merge).
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Step {
    pub id: StepId,
    pub name: String,
    /// All the step's nodes, as a host list.
    pub node_list: String,
    /// Without the values of variables.
    pub submit_line: Option<String>,
    pub time_limit_seconds: Option<u64>,
    pub start: Timestamp,
    /// `None` while it runs.
    pub end: Option<Timestamp>,
    pub state: State,
    /// The highest of its tasks'. A signal counts as 128 plus its number.
    pub exit_code: Option<i32>,
    pub tasks: u64,
    pub allocated: Size,
    pub user_milliseconds: u64,
    pub system_milliseconds: u64,
    /// The rest are for each task. `None` if they were not measured.
    pub cpu_milliseconds: Option<Measure>,
    pub resident_bytes: Option<Measure>,
    pub virtual_bytes: Option<Measure>,
    pub major_faults: Option<Measure>,
    pub read_bytes: Option<Measure>,
    pub written_bytes: Option<Measure>,
}

/// One figure over a step's tasks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Measure {
    pub total: u64,
    pub least: Extreme,
    pub most: Extreme,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Extreme {
    pub value: u64,
    /// The task's rank in its step.
    pub task: u32,
    pub node: String,
}

impl Measure {
    pub fn of_task(value: u64, task: u32, node: &str) -> Self {
        let only = Extreme { value, task, node: node.into() };
        Self { total: value, least: only.clone(), most: only }
    }

    /// Of equal tasks, the lowest rank is named.
    pub fn and(self, other: Self) -> Self {
        Self {
            total: self.total.saturating_add(other.total),
            least: std::cmp::min_by_key(self.least, other.least, |it| (it.value, it.task)),
            most: std::cmp::min_by_key(self.most, other.most, |it| (std::cmp::Reverse(it.value), it.task)),
        }
    }
}

impl Step {
    /// Joins the same step on other nodes. It runs while any part does, and otherwise has the worst state.
    pub fn merge(self, other: Self) -> Self {
        let both = |left: Option<Measure>, right: Option<Measure>| left.into_iter().chain(right).reduce(Measure::and);
        let end = self.end.zip(other.end).map(|(left, right)| left.max(right));
        Self {
            submit_line: self.submit_line.or(other.submit_line),
            start: self.start.min(other.start),
            end,
            state: if end.is_some() { self.state.max(other.state) } else { State::Running },
            exit_code: self.exit_code.max(other.exit_code),
            tasks: self.tasks.saturating_add(other.tasks),
            allocated: self.allocated.and(other.allocated),
            user_milliseconds: self.user_milliseconds.saturating_add(other.user_milliseconds),
            system_milliseconds: self.system_milliseconds.saturating_add(other.system_milliseconds),
            cpu_milliseconds: both(self.cpu_milliseconds, other.cpu_milliseconds),
            resident_bytes: both(self.resident_bytes, other.resident_bytes),
            virtual_bytes: both(self.virtual_bytes, other.virtual_bytes),
            major_faults: both(self.major_faults, other.major_faults),
            read_bytes: both(self.read_bytes, other.read_bytes),
            written_bytes: both(self.written_bytes, other.written_bytes),
            ..self
        }
    }
}

/// One node's use over time, in at most [`Self::MOST_POINTS`] equal spans.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Series {
    pub start: Timestamp,
    pub seconds_each: u32,
    pub points: Vec<Point>,
}

/// For CPUs, or for GPUs in a series of the agent's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Point {
    /// CPU time in the span. For GPUs, the time for which the mean one was busy.
    pub busy_milliseconds: u64,
    pub peak_bytes: u64,
}

impl Point {
    fn and(self, other: Self) -> Self {
        Self {
            busy_milliseconds: self.busy_milliseconds.saturating_add(other.busy_milliseconds),
            peak_bytes: self.peak_bytes.max(other.peak_bytes),
        }
    }
}

impl Series {
    pub const MOST_POINTS: usize = 120;

    pub fn new(start: Timestamp) -> Self {
        Self { start, seconds_each: 1, points: Vec::new() }
    }

    /// Adds to the span that holds `at`. When there would be too many spans, they are joined in pairs.
    pub fn add(&mut self, at: Timestamp, point: Point) {
        let seconds = u32::try_from(at.as_second() - self.start.as_second()).unwrap_or(0);
        self.seconds_each = self.seconds_each.max(1);
        while (seconds / self.seconds_each) as usize >= Self::MOST_POINTS {
            self.seconds_each *= 2;
            self.points = self.points.chunks(2).filter_map(|pair| pair.iter().copied().reduce(Point::and)).collect();
        }
        let place = (seconds / self.seconds_each) as usize;
        self.points.resize(self.points.len().max(place + 1), Point::default());
        self.points[place] = self.points[place].and(point);
    }
}

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;

    use super::*;

    #[test]
    fn a_week_long_series_stays_small_and_keeps_its_total_and_its_peak_of_one_second() {
        let mut series = Series::new(Timestamp::UNIX_EPOCH);
        for second in 0..7 * 86_400 {
            let point = Point { busy_milliseconds: 500, peak_bytes: if second == 77_777 { 900 } else { 1 } };
            series.add(series.start + SignedDuration::from_secs(second), point);
        }

        assert!(series.points.len() <= Series::MOST_POINTS);
        let whole = series.points.iter().copied().reduce(Point::and);
        assert_eq!(whole, Some(Point { busy_milliseconds: 500 * 7 * 86_400, peak_bytes: 900 }));
    }
}
