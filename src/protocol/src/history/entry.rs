//! One line of the history.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::measured::{GpuUse, Step, Used};
use crate::records::{Job, Part, Size};

/// An attempt that has ended, or tasks that ended with none.
///
/// Each [`Key`] is stored once, and the first entry to have it stays. So an entry of several tasks is stored only for
/// those that have none of that attempt yet. But an attempt replaces a summary of just its task, and an imported
/// one replaces itself if it now has more steps.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Entry {
    /// The job as it was then. `private` is given only to its owner and to administrators.
    pub job: Job,
    /// Its task or tasks. `state` is a finished one and `end` is set. `start` is set if it ran and the time is known.
    pub part: Part,
    /// The task's own id. For several tasks, the job's.
    pub task_id: u64,
    /// From 1. Tasks that ended while they waited have the number that their next attempt would have had.
    pub attempt: u32,
    /// It is made from the job's status and not from pods: its tasks never ran, or ended before there was a history.
    pub summary: bool,
    /// It came from another scheduler's records, so no ledger has its charge.
    pub imported: bool,
    /// The task went back to the queue.
    pub requeued: bool,
    /// When it became free to start.
    pub eligible: Option<Timestamp>,
    /// Thousandths of a core-second, as in the account's ledger.
    pub charge: u64,
    /// The Account's name in Kubernetes, which is also its ledger's. `part.account` is its Slurm name.
    pub ledger: Option<String>,
    /// The Accounts above it that paid too, by their names in Kubernetes. `None` if it was charged before parents paid.
    pub above: Option<Vec<String>>,
    /// Thousandths of a GPU-second, as budgets in GPU-hours count.
    pub gpu_charge: Option<u64>,
    /// Nodes that left while it went on. `part.allocated` is its size before the first of those.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub departures: Vec<Departure>,
    /// What kept it waiting, as far as the leader that started it saw.
    pub waits: Vec<Wait>,
    /// How it ended, in words. It may quote output, so it is as private as `job.private`.
    pub message: Option<String>,
    pub cancelled_by: Option<Actor>,
    /// The job that took its nodes.
    pub preempted_by: Option<u64>,
    /// What its containers used together, by their launchers' last words. The peak is that of the fullest node.
    pub used: Option<Used>,
    /// The server adds these two when asked. The controller never sends them, but an import or a backup may.
    pub steps: Vec<Step>,
    pub gpu_use: Option<GpuUse>,
    pub from_slurm: Option<FromSlurm>,
}

/// What an imported entry says that hpcq's own do not, so that sacct prints it back as it was.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FromSlurm {
    /// Its place in a heterogeneous job. `job.id` is then the first component's id, and `task_id` its own.
    pub component: Option<u32>,
    /// A state that hpcq lacks, such as `DEADLINE`. `part.state` is the nearest.
    pub state: Option<String>,
    /// Each is a code and a signal.
    pub exit_code: Option<(i32, i32)>,
    pub derived_exit_code: Option<(i32, i32)>,
    pub failed_node: Option<String>,
    pub suspended_seconds: u64,
}

/// Names one attempt for ever, although job ids may repeat after an import.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Key {
    pub job_id: u64,
    pub job_uid: String,
    /// 0 for a job that is no array.
    pub index: u32,
    pub attempt: u32,
}

impl Key {
    /// Where the server has the attempt's [`Measured`](super::Measured).
    pub fn measured_path(&self) -> String {
        format!("measured/{}/{}/{}/{}", self.job_id, self.job_uid, self.index, self.attempt)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Wait {
    /// A reason code, such as `Resources`.
    pub reason: String,
    pub seconds: u64,
}

/// Nodes that an attempt gave up or lost at one time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Departure {
    pub size: Size,
    /// How long the attempt had run by then.
    pub after_seconds: u64,
}

/// Somebody who changed a job.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Actor {
    /// As the API server knows them.
    pub username: String,
    /// The owner's uid, or 0 for anybody else. `None` if the namespace is bound to groups, so that it could be either.
    pub uid: Option<u32>,
}

impl Entry {
    /// With the first of its tasks.
    pub fn key(&self) -> Key {
        let tasks = self.part.indexes.as_deref().and_then(|text| hpcq_types::array::parse_indexes(text).ok());
        let index = tasks.and_then(|tasks| tasks.first()).unwrap_or(0);
        Key { job_id: self.job.id, job_uid: self.job.object_uid.clone(), index, attempt: self.attempt }
    }

    /// The seconds for which it ran.
    pub fn run_seconds(&self) -> u64 {
        let in_slurm = self.from_slurm.as_ref().map_or(0, |slurm| slurm.suspended_seconds);
        self.elapsed().saturating_sub(self.part.end.map_or(0, |end| self.part.suspended(end))).saturating_sub(in_slurm)
    }

    /// Its CPUs times the seconds for which it ran on each.
    pub fn cpu_seconds(&self) -> u64 {
        let (seconds, cpus) = (self.run_seconds(), self.part.allocated.map_or(0, |size| size.cpus));
        let unheld = |left: &Departure| left.size.cpus.saturating_mul(seconds.saturating_sub(left.after_seconds));
        self.departures.iter().map(unheld).fold(seconds.saturating_mul(cpus), u64::saturating_sub)
    }

    /// How long its first size would take to use [`Self::cpu_seconds`]. Reports multiply each resource by this.
    pub fn held_seconds(&self) -> u64 {
        let cpus = self.part.allocated.filter(|_| !self.departures.is_empty()).map_or(0, |size| size.cpus);
        self.cpu_seconds().checked_div(cpus).unwrap_or_else(|| self.run_seconds())
    }

    /// The seconds from its start to its end, suspensions included.
    pub fn elapsed(&self) -> u64 {
        let span = self.part.start.zip(self.part.end).map(|(start, end)| end.as_second() - start.as_second());
        span.unwrap_or(0).max(0).unsigned_abs()
    }

    /// Leaves what anybody who may see the job may know.
    pub fn make_public(&mut self) {
        (self.job.private, self.message) = (None, None);
        self.steps.iter_mut().for_each(|step| step.submit_line = None);
    }
}
