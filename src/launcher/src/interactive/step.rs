//! Runs the pod's `srun`, or another of its commands, for one that is outside the job, with that one's variables, streams and signals.

use std::iter;
use std::time::Duration;

use hpcq_launcher::channel::{Channel, Chunks};
use hpcq_launcher::{inheritance, signals};
use hpcq_protocol::interactive::{FromStep, Request, ToStep};
use hpcq_protocol::launch::Payload;
use hpcq_slurm::variables::{OF_SIZE, OF_STEP};
use hpcq_types::bytes;
use rustix::process::Signal;

use super::once_started;
use crate::environment::{self, profile};
use crate::error::{self, Result};
use crate::exit_code::LAUNCHER_FAILED;
use crate::job::Job;
use crate::paths::Paths;
use crate::pod::directories;
use crate::srun::variables::{ALREADY_READ, SUBMIT_LINE};
use crate::tasks::exec::TaskSetup;
use crate::tasks::served::{Served, Streams};

/// When this process ends, `srun` is killed, and with it the step.
pub async fn serve(program: &str, timeout: Duration, paths: &Paths) -> Result<i32> {
    let mut signals = signals::listen(&signals::HANDLED).map_err(error::setup)?;
    let (mut channel, chunks) = Channel::open(tokio::io::stdin(), tokio::io::stdout(), timeout);
    let Ok(ToStep::Start(request)) = channel.receive().await else { return Ok(LAUNCHER_FAILED) };
    let answer = match start(program, request, chunks, paths).await {
        Err(error) => FromStep::Refused(error.to_string()),
        Ok(served) => {
            let Some(exit_code) = served.supervise(&mut channel).await else { return Ok(LAUNCHER_FAILED) };
            let is_job_stopping = iter::from_fn(|| signals.try_recv().ok()).any(|signal| signal == Signal::TERM);
            FromStep::Exited { exit_code, is_job_stopping }
        }
    };
    channel.sender.tell(&answer);
    channel.close().await;
    Ok(0)
}

async fn start(program: &str, request: Request, chunks: Chunks, paths: &Paths) -> Result<Served> {
    once_started(|| paths.read_peers().ok()).await?;
    let mut job = Job::read(paths)?;
    let (of_job, submitted_from) = (directories::working(&job.launch)?, directories::of_submitter(&job.launch));
    let submitted_from = submitted_from.unwrap_or(of_job.clone());
    let (is_for_this_job, read) =
        (request.variables.get("SLURM_JOB_ID") == Some(&job.launch.job_id.to_string()), already_read(&request));
    let sizes = OF_SIZE.iter().map(|(name, _)| (*name, request.variables.get(*name).cloned()));
    let sizes: Vec<_> = sizes.filter(|_| is_for_this_job).collect();
    // The client takes the submitter's place, so the same rules keep its machine's variables from breaking the image.
    let client = job.launch.submitter.get_or_insert_default();
    (client.directory, client.variables) = (Some(request.directory.clone()), request.variables);
    job.launch.payload = Payload::default();
    let mut setup = TaskSetup { terminal: request.terminal.is_some(), dies_with_parent: true, ..TaskSetup::default() };
    let directory = directories::of_submitter(&job.launch).unwrap_or_else(|| {
        let (lost, instead) = (&request.directory, of_job.display());
        let warning = format!("srun: warning: the job's pods lack {lost}, so the step starts in {instead}");
        setup.notes.extend(Some(warning).filter(|_| !request.is_directory_optional));
        of_job
    });
    let (mut variables, warnings) = environment::of_job(&job, &directory)?;
    // Under salloc the user may have changed these, or unset them.
    for (name, value) in sizes {
        variables.0.remove(name);
        variables.set_if(name, value);
    }
    variables.set(ALREADY_READ, read);
    variables.set_if(SUBMIT_LINE, request.submit_line);
    // The client has applied it.
    variables.0.remove("SLURM_UMASK");
    let limit_warning;
    (setup.limits, limit_warning) = inheritance::admit(request.limits, request.propagate);
    setup.notes.extend(warnings.into_iter().chain(limit_warning).map(|warning| format!("srun: {warning}")));
    variables.set("SLURM_SUBMIT_DIR", bytes::os_to_text(submitted_from));
    let words = iter::once(paths.commands().join(program).display().to_string()).chain(request.arguments).collect();
    // Only a step needs the site's modules.
    let words = if program == "srun" { profile::around_command(&job, words, &mut variables)? } else { words };
    inheritance::set_umask(request.umask);

    let mut command = setup.command().map_err(error::setup)?;
    command.args(words.iter().map(bytes::to_os)).envs(variables.to_os()).current_dir(directory);
    Served::start(command, request.terminal.map_or(Streams::Pipes, Streams::TerminalInput), chunks)
        .map_err(error::setup)
}

/// Names the variables that the client has turned into options already. The pod's `srun` must not read them again,
/// because they could override an option that the client gave to the job instead.
fn already_read(request: &Request) -> String {
    let names = OF_STEP.iter().map(|(name, _)| *name).filter(|name| request.variables.contains_key(*name));
    Vec::from_iter(names).join(" ")
}
