//! Sends the pod's log and its steps to the history server, without ever making the job wait.
//!
//! Whatever is to be sent goes in the [`Outbox`], which holds output in a [`spool`] and steps in a [`backlog`]. A thread,
//! the [`sender`], empties it.

mod backlog;
mod outbox;
mod sender;
mod spool;

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use hpcq_protocol::launch::{Report, ReportWithSteps};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

pub use self::outbox::Outbox;
use self::sender::Sender;
use crate::job::Job;
use crate::tasks::output::{self, say};

/// The longest that a job's end waits for a server that makes progress. The time is charged.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(20);
/// The same when the kubelet may soon kill the pod.
const HURRIED_FLUSH_TIMEOUT: Duration = Duration::from_secs(4);
/// How long it waits, whatever the server does, while output would otherwise be lost. That outlasts a restart.
const ONLY_COPY_TIMEOUT: Duration = Duration::from_secs(60);
/// How long it waits for a server that could not be reached, or has failed.
const FAILING_TIMEOUT: Duration = Duration::from_millis(1500);
/// How long it waits for each answer of any other.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Reporter {
    pub outbox: Arc<Outbox>,
    /// When the server last answered, or else the start, unless it has failed since. It closes when all is sent.
    answered: watch::Receiver<Option<Instant>>,
}

impl Reporter {
    /// From now on the pod's log is sent too. None if there is no server.
    pub fn start(job: &Job) -> Option<Self> {
        let address = job.launch.report_address.as_deref()?;
        let outbox = Arc::new(Outbox::new(&job.paths, job.launch.kept_output_bytes));
        let (answers, answered) = watch::channel(Some(Instant::now()));
        let sender = Sender::new(address, &job.paths, outbox.clone(), answers);
        if let Err(error) = thread::Builder::new().spawn(move || sender.run()) {
            say(format_args!("warning: the job's output and steps will not be in the history: {error}"));
            return None;
        }
        let copy = outbox.clone();
        output::keep_log_with(move |bytes| copy.add_output(bytes));
        Some(Self { outbox, answered })
    }

    /// The report with the steps that were not sent, which the server reads from the pod later. None if all were sent.
    pub fn with_unsent_steps(&self, report: Report) -> Option<ReportWithSteps> {
        let (steps, count) = self.outbox.unsent_steps();
        let (report, kept) = ReportWithSteps::new(report, &steps);
        if kept < count {
            say(format_args!("warning: the history server did not answer in time, so it lacks {} steps", count - kept));
        }
        (kept > 0).then_some(report)
    }

    /// Sends what is left, for as long as the server takes it. Safe to cancel.
    pub async fn finish(&mut self, is_hurried: bool) {
        self.outbox.close();
        let (least, limit) = match is_hurried {
            true => (FAILING_TIMEOUT, HURRIED_FLUSH_TIMEOUT),
            false if self.outbox.has_only_copy() => (ONLY_COPY_TIMEOUT, ONLY_COPY_TIMEOUT),
            false => (FAILING_TIMEOUT, FLUSH_TIMEOUT),
        };
        let began = Instant::now();
        let mut has_skipped = false;
        loop {
            let answer_by = self.answered.borrow_and_update().map_or(began, |at| at.max(began) + ANSWER_TIMEOUT);
            let deadline = answer_by.clamp(began + least, began + limit);
            tokio::select! {
                changed = self.answered.changed() => if changed.is_err() { return },
                () = sleep_until(deadline) => return,
                // The last lines say how the job ended, so they go before time runs out.
                () = sleep_until(began + limit * 3 / 4), if !has_skipped => {
                    has_skipped = true;
                    self.outbox.skip_to_last_output();
                }
            }
        }
    }
}
