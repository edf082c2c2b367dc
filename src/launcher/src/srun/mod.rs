//! `srun` inside a job: starts a step's tasks on the job's nodes, and stands in for them until they end.
//!
//! It reads its options by `hpcq_slurm`'s table, and from the step's [`size`] and [`nodes`] makes a [`plan`] for the head
//! to grant. It opens its [`streams`], has each node get ready for what it is [assigned](assign), and then follows the
//! tasks in a [`session`].

mod assign;
mod detach;
mod error;
mod exits;
mod nodes;
mod plan;
mod programs;
#[cfg(test)]
mod recorded;
mod session;
mod size;
mod streams;
#[cfg(test)]
mod tests;
pub mod variables;

use std::env;
use std::ffi::OsString;
use std::io::{self, ErrorKind, Write};
use std::time::Duration;

use anyhow::{anyhow, bail};
use hpcq_launcher::link::{self, MAX_MESSAGE_BYTES};
use hpcq_launcher::srun_hooks::Hooks;
use hpcq_launcher::terminal::RawTerminal;
use hpcq_launcher::{inheritance, signals};
use hpcq_slurm::in_job::{self, CommandLine};
use hpcq_slurm::options::Error;
use hpcq_types::{bytes, limits};
use rustix::process::Signal;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use self::assign::Step;
pub use self::error::report_error;
use self::error::{busy, complain, refused};
use self::session::Named;
use crate::commands;
use crate::error::Result;
use crate::job::Job;
use crate::paths::Paths;
use crate::peers::Peers;
use crate::peers::listener::Purpose;
use crate::step::messages::{Answer, ToManager};
use crate::step::request::Grant;
use crate::tasks::output::{Log, QuitOnBrokenPipe};
use crate::tasks::processes;

/// When thousands of steps call at once, the head drops some that are slow to greet it.
const CALLS: u32 = 8;

/// Returns the step's exit code.
pub async fn run(arguments: &[OsString], paths: &Paths) -> Result<i32> {
    let job = Job::read(paths)?;
    let words = Vec::from_iter(arguments.iter().map(bytes::os_to_text));
    // Only `hpcq` can reach another job, as under an `salloc` that this job runs.
    let named = in_job::job_named_by(&words).or_else(|| env::var("SLURM_JOB_ID").ok());
    if named.is_some_and(|named| !named.is_empty() && !job.is_named(&named)) {
        bail!(commands::hand_over("srun", arguments));
    }
    let (mut of_line, mut of_plan) = (Vec::new(), Vec::new());
    let components = words.split(|word| word == ":" && job.parts.len() > 1);
    let line = CommandLine::parse(components, &variables::asked(&job, variables::value_of), &mut of_line);
    of_line.iter().filter(|_| !detach::is_copy()).for_each(|warning| complain(format_args!("warning: {warning}")));
    let line = line?;
    if let Some(answer) = line.answer() {
        return Ok(io::stdout().write_all(answer.as_bytes()).map(|()| 0)?);
    }
    if line.job_ids().any(|named| !job.is_named(named)) {
        bail!("--jobid: all parts of a step are in one job; give it once, before the first colon");
    }
    if line.settings.has("test-only") {
        let advice = "only a new job has an estimate; --immediate fails if the step would wait";
        return Err(Error::new("allocation failure: Requested operation is presently disabled", advice).into());
    }
    if line.settings.has("async") && !detach::is_copy() {
        return detach::start_copy(arguments, &line.settings, job.launch.job_id);
    }
    let limits =
        inheritance::limits(&limits::chosen(line.settings.text("propagate").unwrap_or("ALL")).unwrap_or_default());
    inheritance::set_umask(inheritance::umask_to_carry().map_err(anyhow::Error::msg)?);
    processes::allow_open_files(job.nodes.len())?;
    let parts = plan::parts(&line, &job, &mut of_plan);
    of_plan.iter().for_each(|warning| complain(format_args!("warning: {warning}")));
    let submit_line = env::var(variables::SUBMIT_LINE).unwrap_or_else(|_| hpcq_slurm::submit_line("srun", &words));
    let step = Step { peers: Peers::of(&job)?, job: &job, line: &line, parts: &parts?, submit_line, limits };
    let (grant, allocation) = allocate(&step).await?;
    let (number, outcome) = (grant.step, start(&step, grant, allocation).await);
    if let Some(error) = outcome.as_ref().err().filter(|_| detach::is_copy()) {
        let text = format!("step {number}: {}", error.to_string().chars().take(400).collect::<String>());
        let _ = step.peers.call(0, Purpose::Notify { text }, &[]).await;
    }
    outcome
}

/// Asks the head for CPUs, GPUs and memory. The step holds them until the connection closes.
async fn allocate(step: &Step<'_>) -> Result<(Grant, TcpStream)> {
    let (Step { job, line, parts, peers, .. }, mut calls) = (step, 0);
    let request = link::message(&ToManager::Start(parts.iter().map(|part| part.request.clone()).collect()));
    let (mut head, mut answer) = loop {
        let mut head = peers.call(0, Purpose::Manage, &request).await.map_err(step.unreachable(0))?;
        calls += 1;
        match link::receive(&mut head, MAX_MESSAGE_BYTES).await {
            Err(error)
                if calls < CALLS && matches!(error.kind(), ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset) =>
            {
                sleep(Duration::from_millis(10 << calls)).await;
            }
            answer => break (head, answer.map_err(step.unreachable(0))?),
        }
    };
    if let Answer::Queued(number) | Answer::Granted(Grant { step: number, .. }) = answer
        && detach::is_copy()
    {
        detach::leave(number)?;
    }
    if let Answer::Queued(_) = answer {
        let longest = line.settings.number("immediate");
        if !line.settings.has("quiet") && longest != Some(0) {
            complain("waiting for the job's other steps to free CPUs, GPUs or memory; --overlap shares them instead");
        }
        let later =
            timeout(longest.map_or(Duration::MAX, Duration::from_secs), link::receive(&mut head, MAX_MESSAGE_BYTES));
        answer = later.await.map_err(|_| busy(job))?.map_err(step.unreachable(0))?;
    }
    match answer {
        Answer::Granted(grant) => Ok((grant, head)),
        Answer::Refused(cause) => Err(refused(job, cause).into()),
        other => Err(anyhow!("the job's first node answered {other:?}")),
    }
}

async fn start(step: &Step<'_>, grant: Grant, mut allocation: TcpStream) -> Result<i32> {
    let Step { job, line: CommandLine { settings, components }, .. } = step;
    let named = Named {
        job: job.launch.job_id,
        step: grant.step,
        kill_grace: Duration::from_secs(job.launch.kill_grace_seconds),
    };
    let variables = ["SLURM_STEP_ID", "SLURM_STEPID"].map(|name| (name.to_owned(), grant.step.to_string())).into();
    let hooks = Hooks { settings, command: components.first().map_or(&[], |(_, command)| command), variables };
    hooks.prolog().map_err(anyhow::Error::msg)?;
    let (stdout, mut written) = Log::open(QuitOnBrokenPipe(io::stdout()))?;
    let stderr = stdout.another(io::stderr())?;
    let (nodes, streams) = step.assign(grant, stdout, stderr.clone()).await?;
    let messages = if detach::is_copy() {
        drop(stderr);
        streams.error.clone()
    } else {
        stderr
    };
    // Until here a signal ends srun as it would any program, and with it the step.
    let mut signals = signals::listen(&[&signals::HANDLED[..], &[Signal::WINCH]].concat())?;
    let terminal = settings.has("pty").then(RawTerminal::enter);
    let exit_code = session::run(settings, named, nodes, (streams, messages), &mut signals).await?;
    // The head hangs up once it has freed the step's CPUs, so the next step finds them free. `swait` also waits for the files.
    if detach::is_copy() {
        written.recv().await;
    }
    let _ = allocation.shutdown().await;
    let _ = allocation.read_u8().await;
    written.recv().await;
    drop(terminal);
    hooks.epilog().unwrap_or_else(|cause| complain(format_args!("error: {cause}")));
    Ok(exit_code)
}
