//! An array whose tasks cannot start, as with a mistyped image, must not hold a node for each of them in turn.
//!
//! While one task is stuck, the others wait. Once one has failed, the others are held. Both end when any task runs.

use hpcq_api::status::LaunchFailure;
use hpcq_types::Instant;

use super::JobRecord;
use crate::attempt::Attempt;
use crate::pod::{Cause, Stop};
use crate::text::cut;

const LONGEST_MESSAGE: usize = 1000;

impl JobRecord {
    /// Looks at a current attempt, and sends it back to the queue if another task has shown the same trouble.
    pub fn watch_launch(&mut self, attempt: &mut Attempt, now: Instant) {
        let id = attempt.record.id;
        if self.status.array.is_none() || self.status.start_time.is_some() || attempt.started.is_some() {
            return;
        }
        let is_first = self.stuck_task.as_ref().is_none_or(|(first, _)| *first == id);
        match (&mut attempt.stop, self.status.launch_failure.is_some()) {
            (Some(stop), false) if stop.cause == Cause::StartFailed => {
                let message = format!("task {}: {}", id.task.index, cut(&stop.message, LONGEST_MESSAGE));
                self.status.launch_failure = Some(LaunchFailure { message, generation: self.generation.unwrap_or(0) });
                self.failed_task = Some(id);
                self.revision += 1;
            }
            (Some(stop), true) if stop.cause == Cause::StartFailed && self.failed_task != Some(id) => {
                stop.cause = Cause::RolledBack
            }
            (Some(_), _) => {}
            (None, is_held) => match attempt.hindrance(now) {
                Some(cause) if is_held || !is_first => {
                    attempt.stop = Some(Stop::at_once(Cause::RolledBack, cause, now))
                }
                Some(cause) if self.stuck_task.is_none() => self.stuck_task = Some((id, cause)),
                _ => {}
            },
        }
    }

    /// Any change that its owner makes to the spec releases it, as `scontrol release` does.
    pub(super) fn lift_launch_failure_if_edited(&mut self) {
        if self.status.launch_failure.as_ref().is_some_and(|failure| Some(failure.generation) != self.generation) {
            (self.status.launch_failure, self.setback) = (None, None);
            self.revision += 1;
        }
    }

    /// Why its waiting tasks may not start.
    pub fn launch_trouble(&self) -> Option<(&'static str, String)> {
        if let Some(LaunchFailure { message, .. }) = &self.status.launch_failure {
            let remedy = format!("mend that and run `scontrol release {}`, or cancel it", self.id());
            return Some((
                "LaunchFailedHeld",
                format!("its other tasks are held, since none has run and one failed to start; {remedy}; {message}"),
            ));
        }
        let (stuck, cause) = self.stuck_task.as_ref()?;
        Some(("LaunchFailed", format!("its other tasks wait until task {} has started: {cause}", stuck.task.index)))
    }
}
