//! What this leader remembers of a job's starts, and above all of those that failed. None of it is stored.
//!
//! An array whose tasks cannot start, as with a mistyped image, must not hold a node for each of them in turn. So while
//! one task is stuck, the others wait. Once one has failed, the others are held. Both end when any task runs.

use std::collections::VecDeque;

use hpcq_api::status::LaunchFailure;
use hpcq_types::{AttemptId, IndexSet, Instant, JobId, Name, Seconds};

use crate::attempt::{Attempt, diagnose};
use crate::clock;
use crate::pod::{Cause, Stop};
use crate::text::cut;

const LONGEST_MESSAGE: usize = 1000;
const LONGEST_RETRY_PAUSE: u64 = 300;

#[derive(Default)]
pub struct Launches {
    /// The last attempt that this leader started.
    pub(super) newest: Option<AttemptId>,
    /// While no task of an array has run: the one that is slow to start and why, and the one that failed to.
    pub(super) stuck_task: Option<(AttemptId, String)>,
    failed_task: Option<AttemptId>,
    pub(super) backoff: Option<Backoff>,
    pub avoided: AvoidedNodes,
    /// The latest tasks to be given nodes, each with the revision of the status for which its pods wait.
    starts: VecDeque<(u32, u64)>,
    /// Those of them that were edited before that was stored.
    pub(super) outdated: IndexSet,
}

/// Starts that have failed in a row.
pub struct Backoff {
    pub count: u32,
    pub retry_at: Instant,
    pub message: String,
}

impl Launches {
    /// `stored` is the newest revision that the API server has.
    pub(super) fn note_start(&mut self, index: u32, revision: u64, stored: u64) {
        while self.starts.pop_front_if(|(_, revision)| *revision <= stored).is_some() {}
        self.starts.push_back((index, revision));
        self.outdated.remove(index);
    }

    /// The tasks that have been given nodes, and can have no pod yet.
    pub(super) fn unstored(&self, stored: u64) -> impl Iterator<Item = u32> {
        self.starts.iter().filter(move |(_, revision)| *revision > stored).map(|(index, _)| *index)
    }

    /// Looks at an attempt of an array in which no task has run yet, and sends it back to the queue if another task has
    /// shown the same trouble. Returns a message if this is the failure that holds the array.
    pub(super) fn watch(&mut self, attempt: &mut Attempt, is_held: bool, now: Instant) -> Option<String> {
        let id = attempt.record.id;
        let is_first = self.stuck_task.as_ref().is_none_or(|(first, _)| *first == id);
        match &mut attempt.stop {
            Some(stop) if stop.cause == Cause::StartFailed && !is_held => {
                self.failed_task = Some(id);
                return Some(format!("task {}: {}", id.task.index, cut(&stop.message, LONGEST_MESSAGE)));
            }
            Some(stop) if stop.cause == Cause::StartFailed && self.failed_task != Some(id) => {
                stop.cause = Cause::RolledBack
            }
            Some(_) => {}
            None => match diagnose::start_delay(attempt, now) {
                Some(cause) if is_held || !is_first => {
                    attempt.stop = Some(Stop::at_once(Cause::RolledBack, cause, now))
                }
                Some(cause) if self.stuck_task.is_none() => self.stuck_task = Some((id, cause)),
                _ => {}
            },
        }
        None
    }

    /// Puts off the next start, for twice as long as the last time.
    pub(super) fn back_off(&mut self, cause: &str, now: Instant) {
        let count = self.backoff.as_ref().map_or(1, |backoff| backoff.count.saturating_add(1));
        let retry_at = now + Seconds(2u64.saturating_pow(count).min(LONGEST_RETRY_PAUSE));
        let message = format!("{cause}; it will be tried again at {}", clock::timestamp(retry_at));
        self.backoff = Some(Backoff { count, retry_at, message });
    }

    /// Why the job's waiting tasks may not start.
    pub(super) fn trouble(&self, job: JobId, failure: Option<&LaunchFailure>) -> Option<(&'static str, String)> {
        if let Some(LaunchFailure { message, .. }) = failure {
            let remedy = format!("mend that and run `scontrol release {job}`, or cancel it");
            return Some((
                "LaunchFailedHeld",
                format!("its other tasks are held, since none has run and one failed to start; {remedy}; {message}"),
            ));
        }
        let (stuck, cause) = self.stuck_task.as_ref()?;
        Some(("LaunchFailed", format!("its other tasks wait until task {} has started: {cause}", stuck.task.index)))
    }
}

/// The nodes that a job keeps off for a while, because it could not start there.
#[derive(Default)]
pub struct AvoidedNodes {
    pub nodes: Vec<Name>,
    /// When they are tried again. It stays set, so that a job that fits nowhere else avoids them only once.
    until: Option<Instant>,
}

impl AvoidedNodes {
    /// Whether the job has failed on no other node, and has not come back to this one.
    pub fn is_only_from(&self, node: &Name, now: Instant) -> bool {
        self.nodes.iter().all(|avoided| avoided == node) && self.until.is_none_or(|until| now < until)
    }

    pub fn avoid(&mut self, node: Name, until: Instant) {
        if !self.nodes.contains(&node) {
            self.nodes.push(node);
        }
        self.until = Some(until);
    }

    /// For a job that fits on no other node.
    pub fn give_up(&mut self, now: Instant) {
        (self.nodes, self.until) = (Vec::new(), Some(now));
    }

    pub fn lapse(&mut self, now: Instant) {
        if self.until.is_some_and(|until| until <= now) {
            self.nodes.clear();
        }
    }
}
