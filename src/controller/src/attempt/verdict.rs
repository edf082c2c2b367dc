//! What an ended attempt means for its task.

use hpcq_api::status::JobState;
use hpcq_protocol::launch::{Ending, Failure, Report};
use hpcq_types::{Charge, Instant, Name};

use super::{Attempt, diagnose};
use crate::observe::Trouble;
use crate::pod::{Cause, Stop};

const NON_ZERO_EXIT: &str = "NonZeroExitCode";

#[derive(Clone, Debug)]
pub struct Verdict {
    /// The task's final state, unless there is a next attempt.
    pub state: JobState,
    pub next: Next,
    pub reason: String,
    pub message: String,
    pub exit_code: Option<i32>,
    pub started: Option<Instant>,
    pub ended: Option<Instant>,
    pub charge: Charge,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Next {
    Nothing,
    /// It ran, and is requeued.
    Restart,
    /// It never ran, and is tried again after a pause.
    Retry,
}

impl Cause {
    /// The reason code that users see.
    pub fn code(self) -> &'static str {
        match self {
            Self::Cancelled | Self::Abandoned => "Cancelled",
            Self::TimeLimit => "TimeLimit",
            Self::Preempted { .. } => "Preempted",
            Self::Disrupted => "NodeDown",
            Self::RolledBack | Self::StartFailed => "LaunchFailed",
            Self::PeerEnded => NON_ZERO_EXIT,
            Self::Requeued => "Requeued",
        }
    }
}

impl Verdict {
    fn new(state: JobState, reason: &str, message: String) -> Self {
        let (next, reason, charge) = (Next::Nothing, reason.into(), Charge(0));
        Self { state, next, reason, message, exit_code: None, started: None, ended: None, charge }
    }

    pub fn of_stop(stop: &Stop, ran: bool, may_requeue: bool) -> Self {
        let again = |allowed| match (ran, allowed) {
            (false, _) => Next::Retry,
            (true, true) => Next::Restart,
            (true, false) => Next::Nothing,
        };
        let (state, next) = match stop.cause {
            Cause::Cancelled | Cause::Abandoned => (JobState::Cancelled, Next::Nothing),
            Cause::Requeued => (JobState::Cancelled, again(true)),
            Cause::TimeLimit => (JobState::Timeout, Next::Nothing),
            Cause::Preempted { requeue, .. } => (JobState::Preempted, again(requeue)),
            Cause::Disrupted | Cause::RolledBack => (JobState::NodeFail, again(may_requeue)),
            Cause::StartFailed | Cause::PeerEnded => (JobState::Failed, Next::Nothing),
        };
        Self { next, ..Self::new(state, stop.cause.code(), stop.message.clone()) }
    }

    pub fn is_asked_requeue(&self) -> bool {
        self.reason == Cause::Requeued.code()
    }
}

/// How the attempt ended, and what follows for its task. The owner's own requests are applied later, by its job.
pub fn of(attempt: &Attempt) -> Verdict {
    let started = attempt.started.filter(|_| attempt.unconfined().is_none());
    let ran = started.is_some();
    let report = launcher_report(attempt).filter(|_| ran);
    let report = report.as_ref();
    let highest = || attempt.slots().filter_map(|slot| slot.progress.exit_code).max();
    let exit_code = report.map(|report| report.exit_code).or_else(highest).filter(|_| ran);
    let stopped = |stop: &Stop| Verdict::of_stop(stop, ran, attempt.record.terms.requeue);
    let verdict = match (&attempt.stop, own_ending(attempt, report)) {
        // A job that saves its state and exits when warned has not finished.
        (Some(stop), Some(own))
            if stop.has_warning() && attempt.ended >= Some(stop.decided) && own.state != JobState::Timeout =>
        {
            stopped(stop)
        }
        // Its other nodes may have been stopped a moment before its first, whose script then ran to its end.
        (Some(stop), Some(own))
            if attempt.no_kill
                && stop.cause != Cause::PeerEnded
                && attempt.pods.get(&0).and_then(|head| head.ended_at()) >= Some(stop.due)
                && own.state != JobState::Timeout =>
        {
            stopped(stop)
        }
        (Some(stop), _) if stop.cause == Cause::Requeued => stopped(stop),
        (_, Some(own)) => own,
        (Some(stop), None) => stopped(stop),
        (None, None) => unexplained(attempt, exit_code),
    };
    // When a node dies, the tasks on the others fail long before it is declared lost. That is no failure of the job.
    let verdict = match diagnose::infrastructure_failure(attempt).filter(|_| ran && verdict.reason == NON_ZERO_EXIT) {
        Some(message) => stopped(&Stop::at_once(Cause::Disrupted, message, attempt.decided)),
        None => verdict,
    };
    Verdict { exit_code, started, ended: attempt.ended, charge: attempt.charge(), ..verdict }
}

/// The verdict for a job of `srun` or `salloc`. They cancel their job when they lose the connection to it, which is
/// before anybody knows that its node failed.
pub fn of_interactive(attempt: &Attempt) -> Verdict {
    let verdict = of(attempt);
    let was_cancelled = verdict.state == JobState::Cancelled && verdict.started.is_some();
    let Some(message) = diagnose::infrastructure_failure(attempt).filter(|_| was_cancelled) else { return verdict };
    Verdict { state: JobState::NodeFail, reason: Cause::Disrupted.code().into(), message, ..verdict }
}

/// The verdict for an attempt whose job has been deleted, which ends its task whatever else happened.
pub fn of_deleted(attempt: &Attempt) -> Verdict {
    let verdict = of(attempt);
    // Kubernetes deletes a job's pods with it, and their launchers may say so before anybody has stopped them.
    let was_deleted = attempt.slots().any(|slot| slot.progress.deleting);
    let has_own_end = verdict.started.is_some() && own_ending(attempt, launcher_report(attempt).as_ref()).is_some();
    if verdict.next == Next::Nothing && (has_own_end || !was_deleted) && verdict.state != JobState::Cancelled {
        return verdict;
    }
    let (reason, message) = (Cause::Abandoned.code().into(), "its HpcJob was deleted".into());
    Verdict { state: JobState::Cancelled, next: Next::Nothing, reason, message, ..verdict }
}

/// The head's report, or else another launcher's. Where none left one and nothing interfered, exit codes tell enough.
fn launcher_report(attempt: &Attempt) -> Option<Report> {
    let pods = || attempt.slots().filter(|slot| slot.left_after.is_none()).map(|slot| &slot.progress);
    pods().find_map(|pod| pod.report.clone()).or_else(|| {
        let exit_code = pods().map(|pod| pod.exit_code).collect::<Option<Vec<_>>>()?.into_iter().max()?;
        let undisturbed = attempt.stop.is_none() && pods().all(|pod| pod.refusal.is_none());
        undisturbed.then_some(Report { ending: Ending::Exited, exit_code, first_failure: None, used: None })
    })
}

/// An end that the job came to by itself, whatever was decided for it meanwhile.
fn own_ending(attempt: &Attempt, report: Option<&Report>) -> Option<Verdict> {
    attempt.started?;
    if let Some((node, refusal)) = refusals(attempt).find(|(_, refusal)| refusal.is_disk_limit()) {
        const USE_A_CLAIM: &str = "keep large files on a claim, such as scratch";
        let (limit, advice) = match refusal.message.contains("EmptyDir") {
            true if refusal.message.contains(&format!("{:?}", crate::pod::SCRATCH_VOLUME)) => {
                ("the size of SLURM_TMPDIR", "ask for more with --tmp")
            }
            true => ("a temporary mount's size", USE_A_CLAIM),
            false => ("its container disk", USE_A_CLAIM),
        };
        let message = format!("outgrew {limit} on {node}; {advice} ({refusal})");
        return Some(Verdict::new(JobState::Failed, "DiskLimit", message));
    }
    // The runtime marks a container in which any process was killed, though the job went on and was stopped later.
    let was_stopped = report.is_some_and(|report| !matches!(report.ending, Ending::Exited | Ending::OutOfMemory));
    let killed = attempt.slots().find(|slot| slot.progress.out_of_memory && !was_stopped);
    if killed.is_some() || report?.ending == Ending::OutOfMemory {
        let failed_on = report.and_then(|report| report.first_failure.as_ref()).map(|failure| &*failure.node);
        let named = || attempt.slots().find(|slot| Some(hpcq_types::short_name(&slot.share.node)) == failed_on);
        let share = &killed.or_else(named).or(attempt.slots().next())?.share;
        let (mebibytes, node) = (share.memory_bytes >> 20, &share.node);
        let message =
            format!("used more than its {mebibytes} MiB of memory on {node}; ask for more with --mem or spec.memory");
        return Some(Verdict::new(JobState::OutOfMemory, "OutOfMemory", message));
    }
    let report = report?;
    match (report.ending, report.exit_code) {
        (Ending::TimeLimit, _) => {
            Some(Verdict::new(JobState::Timeout, "TimeLimit", diagnose::time_limit_message(attempt)))
        }
        (Ending::Exited, 0) => Some(Verdict::new(JobState::Completed, "Completed", "completed".into())),
        (Ending::Exited | Ending::Unconfined, code) => {
            let message = report.first_failure.as_ref().map_or_else(|| format!("exited with code {code}"), describe);
            Some(Verdict::new(JobState::Failed, NON_ZERO_EXIT, message))
        }
        _ => None,
    }
}

/// The launcher was killed, or stopped by something that left no mark on the pod.
fn unexplained(attempt: &Attempt, exit_code: Option<i32>) -> Verdict {
    let message = match (refusals(attempt).next(), exit_code) {
        (Some((node, refusal)), _) => format!("{node} ended its pod ({refusal})"),
        (None, Some(code)) => format!("was stopped from outside hpcq, with exit code {code}; see its pods' logs"),
        (None, None) => "was stopped from outside hpcq; see its pods' logs".into(),
    };
    Verdict::new(JobState::Failed, NON_ZERO_EXIT, message)
}

/// The nodes whose kubelet turned its pod away or evicted it, and why.
fn refusals(attempt: &Attempt) -> impl Iterator<Item = (&Name, &Trouble)> {
    attempt.slots().filter_map(|slot| Some((&slot.share.node, slot.progress.refusal.as_ref()?)))
}

fn describe(failure: &Failure) -> String {
    let subject = failure.task.map_or_else(|| "the job".into(), |rank| format!("task {rank}"));
    let headline = format!("{subject} on {} exited with code {}", failure.node, failure.exit_code);
    match failure.last_lines.trim_end() {
        "" => headline,
        lines => format!("{headline}\n{lines}"),
    }
}
