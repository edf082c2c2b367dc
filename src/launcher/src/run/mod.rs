//! The launcher as the first process of the job's container, from its first instant to its report.
//!
//! The first node's launcher is the [`head`], and each other is a [`worker`]. Every one listens for [calls](crate::peers), and drives
//! its own [`node`], which is made ready by [`prepare`] and runs a [`program`]. The nodes exchange [`messages`] with
//! the head's [`coordinator`], which decides when all start and stop, and adds up the [`outcome`].

mod coordinator;
mod head;
mod messages;
mod node;
mod notifier;
mod outcome;
mod prepare;
mod program;
mod worker;

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::bail;
use hpcq_launcher::signals;
use hpcq_protocol::launch::{Ending, Launch, REPORT_PATH, Report};
use rustix::process::Signal;
use serde::Serialize;
use tokio::sync::mpsc;
use tokio::time::timeout;

use self::node::Node;
use crate::error::{self, Error, Result};
use crate::exit_code::LAUNCHER_FAILED;
use crate::history::{Outbox, Reporter};
use crate::job::Job;
use crate::measure;
use crate::paths::{Paths, write_json};
use crate::peers::listener::{self, Listener};
use crate::step::running::FILES_PER_TASK;
use crate::tasks::output::{self, Log, say};
use crate::tasks::processes;

/// How long the last output may take to reach a slow log.
const LOG_TIMEOUT: Duration = Duration::from_secs(30);
/// For TERM after the job has ended. KILL may follow in 2 s, and would replace the job's exit code in its pod's status.
const INTERRUPTED_FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

/// Returns the job's exit code.
pub async fn run(paths: &Paths) -> Result<i32> {
    let signals = signals::listen(&signals::HANDLED).map_err(error::setup)?;
    let job = Job::read(paths)?;
    let reporter = Reporter::start(&job);
    let outcome = run_job(&job, signals, reporter.as_ref().map(|reporter| reporter.outbox.clone())).await;
    let report = outcome.unwrap_or_else(|error| explain(paths, &error));
    let exit_code = report.exit_code;
    if let Some(mut reporter) = reporter {
        flush(&mut reporter, report.ending == Ending::Terminated).await;
        if let Some(report) = reporter.with_unsent_steps(report) {
            write_report(paths, &report);
        }
    }
    Ok(exit_code)
}

/// Sends the history server what is left. After TERM the kubelet's KILL is near, so there is less time for it.
async fn flush(reporter: &mut Reporter, is_terminated: bool) {
    if !is_terminated && let Ok(mut terminations) = signals::listen(&[Signal::TERM]) {
        tokio::select! {
            () = reporter.finish(false) => {}
            _ = terminations.recv() => drop(timeout(INTERRUPTED_FLUSH_TIMEOUT, reporter.finish(true)).await),
        }
        return;
    }
    reporter.finish(true).await;
}

/// Returns once the report and the log are written.
async fn run_job(job: &Job, signals: mpsc::UnboundedReceiver<Signal>, outbox: Option<Arc<Outbox>>) -> Result<Report> {
    let paths = &job.paths;
    check_groups(&job.launch)?;
    let open_files = job.nodes.len() + FILES_PER_TASK * job.tasks[job.own_rank()] as usize + listener::MAX_PENDING;
    processes::allow_open_files(open_files).map_err(error::setup)?;
    processes::adopt_orphans().map_err(error::setup)?;
    let (log, mut written) = Log::of_pod().map_err(error::setup)?;
    let measuring = measure::start(job, outbox.clone()).map_err(error::setup)?;

    let address = job.own_address()?;
    // A job of one node has no callers from outside its pod.
    let own = if job.nodes.len() == 1 { (Ipv4Addr::LOCALHOST.into(), 0) } else { (address, paths.port) };
    let listener = Listener::open(own.into(), &job.launch.token).await?;
    let mut node = Node::new(job, listener.address, signals, log, outbox);
    let report = match job.is_head() {
        true => head::run(job, address, listener, &mut node).await,
        false => worker::run(job, address, listener, &mut node).await,
    };
    let report = Report { used: measuring.finish().await, ..report };
    write_report(paths, &report);
    drop(node);
    output::copy_messages_to(None);
    let _ = timeout(LOG_TIMEOUT, written.recv()).await;
    Ok(report)
}

/// Refuses to run in a group that is not the user's, which would open other people's files on shared storage.
fn check_groups(launch: &Launch) -> Result<()> {
    if !launch.strict_groups {
        return Ok(());
    }
    let held = rustix::process::getgroups().map_err(error::setup)?;
    let is_foreign = |gid: &u32| *gid != launch.user.gid && launch.groups.iter().all(|group| group.gid != *gid);
    let Some(gid) = held.iter().map(|gid| gid.as_raw()).find(is_foreign) else { return Ok(()) };
    bail!("the job would run in group {gid}, which is not the user's; remove the user from the image's /etc/group")
}

/// Explains an error in the log and in the report. Returns the exit code.
pub fn report_error(paths: &Paths, error: &Error) -> i32 {
    explain(paths, error).exit_code
}

fn explain(paths: &Paths, error: &Error) -> Report {
    say(format_args!("error: {error}"));
    let node = Job::read(paths).map(|job| job.own_node).unwrap_or_default();
    let first_failure = Some(outcome::launcher_failure(&node, error));
    let report = Report { ending: Ending::Exited, exit_code: LAUNCHER_FAILED, first_failure, used: None };
    write_report(paths, &report);
    report
}

fn write_report(paths: &Paths, report: &impl Serialize) {
    if let Err(error) = write_json(&paths.path(REPORT_PATH), report) {
        say(format_args!("warning: {error}"));
    }
}
