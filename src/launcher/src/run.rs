//! The job's container, from its first instant to its report.

use std::time::Duration;
use std::{fs, io};

use hpcq_protocol::launch::{Ending, Launch, REPORT_PATH, Report};
use tokio::time::timeout;

use crate::error::Error;
use crate::job::Job;
use crate::node::Node;
use crate::outcome::{self, LAUNCHER_FAILED};
use crate::output::{self, Log, say};
use crate::places::Places;
use crate::tasks::FILES_PER_TASK;
use crate::{door, head, processes, signals, worker};

/// For the last output to reach a slow log.
const LOG_PATIENCE: Duration = Duration::from_secs(30);

pub fn block_on<T, E: From<Error>>(work: impl Future<Output = Result<T, E>>) -> Result<T, E> {
    tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Error::Setup)?.block_on(work)
}

/// Returns the job's exit code.
pub fn run(places: &Places) -> Result<i32, Error> {
    block_on(async {
        let signals = signals::listen(&signals::HANDLED).map_err(Error::Setup)?;
        let job = Job::read(places)?;
        check_groups(&job.launch)?;
        let open_files = job.nodes.len() + FILES_PER_TASK * job.tasks[job.own_rank()] as usize + door::MAX_CALLERS;
        processes::allow_open_files(open_files).map_err(Error::Setup)?;
        processes::adopt_orphans().map_err(Error::Setup)?;
        let (log, mut written) = Log::open(io::stdout()).map_err(Error::Setup)?;

        let mut node = Node::new(&job, places, signals, log);
        let report = match job.is_head() {
            true => head::run(&job, places, &mut node).await?,
            false => worker::run(&job, places, &mut node).await?,
        };
        leave(places, &report);
        drop(node);
        output::copy_sayings_to(None);
        let _ = timeout(LOG_PATIENCE, written.recv()).await;
        Ok(report.exit_code)
    })
}

/// An extra group would open other people's files on shared storage.
fn check_groups(launch: &Launch) -> Result<(), Error> {
    if !launch.strict_groups {
        return Ok(());
    }
    let held = rustix::process::getgroups().map_err(|error| Error::Setup(error.into()))?;
    let is_foreign = |gid: &u32| *gid != launch.user.gid && launch.groups.iter().all(|group| group.gid != *gid);
    held.iter().map(|gid| gid.as_raw()).find(is_foreign).map_or(Ok(()), |gid| Err(Error::ForeignGroup(gid)))
}

/// Explains an error in the log and in the report. Returns the exit code.
pub fn give_up(places: &Places, error: &Error) -> i32 {
    say(format_args!("error: {error}"));
    let node = Job::read(places).map(|job| job.own_node).unwrap_or_default();
    let failure = outcome::failure(None, &node, LAUNCHER_FAILED, &format!("hpcq: error: {error}"));
    leave(places, &Report { ending: Ending::Exited, exit_code: LAUNCHER_FAILED, first_failure: Some(failure) });
    LAUNCHER_FAILED
}

fn leave(places: &Places, report: &Report) {
    let path = places.path(REPORT_PATH);
    if let Err(error) = serde_json::to_vec(report).map_err(Into::into).and_then(|json| fs::write(&path, json)) {
        say(format_args!("warning: {}", Error::file("write", &path)(error)));
    }
}
