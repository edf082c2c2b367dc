//! The launcher as the first process of the job's container, from its first instant to its report.
//!
//! The first node's launcher is the [`head`], and each other is a [`worker`]. Every one has a [`listener`] and drives
//! its own [`node`], which is made ready by [`prepare`] and runs a [`program`]. The nodes exchange [`messages`] with
//! the head's [`coordinator`], which decides when all start and stop, and adds up the [`outcome`].

mod coordinator;
mod head;
pub mod listener;
mod messages;
mod node;
mod notifier;
mod outcome;
mod prepare;
mod program;
mod worker;

use std::time::Duration;
use std::{fs, io};

use hpcq_launcher::signals;
use hpcq_protocol::launch::{Ending, Launch, REPORT_PATH, Report};
use tokio::time::timeout;

use self::node::Node;
use crate::error::Error;
use crate::exit_code::LAUNCHER_FAILED;
use crate::job::Job;
use crate::paths::Paths;
use crate::tasks::output::{self, Log, say};
use crate::tasks::{FILES_PER_TASK, processes};

/// How long the last output may take to reach a slow log.
const LOG_TIMEOUT: Duration = Duration::from_secs(30);

/// Returns the job's exit code.
pub async fn run(paths: &Paths) -> Result<i32, Error> {
    let signals = signals::listen(&signals::HANDLED).map_err(Error::Setup)?;
    let job = Job::read(paths)?;
    check_groups(&job.launch)?;
    let open_files = job.nodes.len() + FILES_PER_TASK * job.tasks[job.own_rank()] as usize + listener::MAX_PENDING;
    processes::allow_open_files(open_files).map_err(Error::Setup)?;
    processes::adopt_orphans().map_err(Error::Setup)?;
    let (log, mut written) = Log::open(io::stdout()).map_err(Error::Setup)?;

    let mut node = Node::new(&job, paths, signals, log);
    let report = match job.is_head() {
        true => head::run(&job, paths, &mut node).await?,
        false => worker::run(&job, paths, &mut node).await?,
    };
    write_report(paths, &report);
    drop(node);
    output::copy_messages_to(None);
    let _ = timeout(LOG_TIMEOUT, written.recv()).await;
    Ok(report.exit_code)
}

/// Refuses to run in a group that is not the user's, which would open other people's files on shared storage.
fn check_groups(launch: &Launch) -> Result<(), Error> {
    if !launch.strict_groups {
        return Ok(());
    }
    let held = rustix::process::getgroups().map_err(|error| Error::Setup(error.into()))?;
    let is_foreign = |gid: &u32| *gid != launch.user.gid && launch.groups.iter().all(|group| group.gid != *gid);
    held.iter().map(|gid| gid.as_raw()).find(is_foreign).map_or(Ok(()), |gid| Err(Error::ForeignGroup(gid)))
}

/// Explains an error in the log and in the report. Returns the exit code.
pub fn report_error(paths: &Paths, error: &Error) -> i32 {
    say(format_args!("error: {error}"));
    let node = Job::read(paths).map(|job| job.own_node).unwrap_or_default();
    let failure = outcome::launcher_failure(&node, error);
    write_report(paths, &Report { ending: Ending::Exited, exit_code: LAUNCHER_FAILED, first_failure: Some(failure) });
    LAUNCHER_FAILED
}

fn write_report(paths: &Paths, report: &Report) {
    let path = paths.path(REPORT_PATH);
    if let Err(error) = serde_json::to_vec(report).map_err(Into::into).and_then(|json| fs::write(&path, json)) {
        say(format_args!("warning: {}", Error::file("write", &path)(error)));
    }
}
