//! `hpcq sbatch`

use std::process::ExitCode;

use hpcq_api::status::{HpcJobStatus, JobState};
use hpcq_api::trial::{self, Trial, TrialStart};
use hpcq_api::{HpcJob, HpcJobSpec};
use hpcq_launcher::signals;
use hpcq_slurm::options::{Error, Settings};
use hpcq_slurm::query::Source;
use hpcq_slurm::sbatch::{Verdict, announcement};
use jiff::tz::TimeZone;
use rustix::process::Signal;

use super::admission::{Submitted, UNREACHABLE, verdict};
use super::named_cluster::named_cluster;
use super::prepare::{NAME, NewJob, fail, prepare};
use crate::cluster;
use crate::console::{Words, print, say};
use crate::queue::client::Queue;
use crate::runtime::block_on;

const SIGNAL_EXIT: u8 = 130;

pub fn run(words: Words) -> ExitCode {
    let outcome = match prepare(NAME, words) {
        Ok((job, settings)) if settings.has("test-only") => block_on(estimate(NAME, &job.object, &settings)),
        Ok((job, settings)) => block_on(submit(&job, &settings)),
        Err(code) => return code,
    };
    outcome.unwrap_or_else(|error| {
        fail(NAME, &error.downcast().unwrap_or_else(|error| Error::submission(UNREACHABLE, format!("{error:#}"))))
    })
}

async fn submit(job: &NewJob, settings: &Settings) -> anyhow::Result<ExitCode> {
    let named = named_cluster(settings).await?;
    let mut submitted = Submitted::new(cluster::connect().await?, job);
    let mut signals = signals::listen(&[Signal::INT, Signal::TERM, Signal::HUP])?;
    let interrupted = Error { exit_code: SIGNAL_EXIT, ..Error::submission("Interrupted", "the job is withdrawn") };
    let admitted = tokio::select! {
        admitted = submitted.admit(job) => admitted,
        _ = signals.recv() => Err(interrupted),
    };
    let (id, status) = match admitted {
        Ok(admitted) => admitted,
        Err(error) => {
            let code = fail(NAME, &error);
            if !submitted.withdraw().await {
                let advice = format!("remove it with kubectl delete hpcjob {}", submitted.name);
                say(NAME, format_args!("the job could not be withdrawn, and may yet run; {advice}"));
            }
            return Ok(code);
        }
    };
    if verdict(&status).may_never_start() && !settings.has("quiet") {
        say(NAME, format_args!("warning: job {id} cannot start as things stand: {}", verdict(&status).message));
    }
    if let Err(error) = print(&announcement(id, named.as_deref(), settings)) {
        say(NAME, format_args!("warning: job {id} was submitted, but its id could not be printed: {error}"));
    }
    if !settings.has("wait") {
        return Ok(ExitCode::SUCCESS);
    }
    // As in Slurm, the job goes on if its sbatch is stopped now.
    tokio::select! {
        ended = submitted.await_status(|status| status.state.is_some_and(JobState::is_finished)) => match ended {
            Ok(status) => Ok(exit_code(&status)),
            Err(cause) => Err(Error::new(format!("error: Unable to follow job {id}"), cause).into()),
        },
        _ = signals.recv() => Ok(SIGNAL_EXIT.into()),
    }
}

/// The script's code, or 1 if the job ended in another way.
fn exit_code(status: &HpcJobStatus) -> ExitCode {
    match (status.state, status.exit_code.map(u8::try_from)) {
        (Some(JobState::Completed), _) => ExitCode::SUCCESS,
        (Some(JobState::Failed), Some(Ok(code @ 1..))) => code.into(),
        _ => ExitCode::FAILURE,
    }
}

/// `--test-only`, which submits nothing. Slurm names an id that no job will have. None is taken here, so it is 0.
pub async fn estimate(command: &str, job: &HpcJob, settings: &Settings) -> anyhow::Result<ExitCode> {
    named_cluster(settings).await?;
    let queue = Queue::connect().await?;
    // As in Slurm, the estimate is for the job once it is released.
    let spec = HpcJobSpec { hold: None, ..job.spec.clone() };
    let Trial { rejected, reason, message, start } =
        queue.get(&trial::path(queue.client.default_namespace(), &spec)).await?;
    if let Some(refusal) = (Verdict { rejected, reason: &reason, message: &message }).refusal() {
        let headline = refusal.headline.replace("error: Batch job submission failed", "allocation failure");
        return Err(Error { headline, ..refusal }.into());
    }
    let line = match start {
        Some(TrialStart { time, cpus, node_list, partition }) => {
            let time = time.to_zoned(TimeZone::system()).strftime("%Y-%m-%dT%H:%M:%S");
            format!("Job 0 to start at {time} using {cpus} processors on nodes {node_list} in partition {partition}")
        }
        None => format!("Job 0 would wait ({reason}): {message}"),
    };
    if !settings.has("quiet") {
        say(command, line);
    }
    Ok(ExitCode::SUCCESS)
}
