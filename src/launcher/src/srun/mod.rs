//! `srun` inside a job: starts a step's tasks on the job's nodes, and stands in for them until they end.

mod options;
mod plan;
mod session;
mod streams;
pub mod variables;

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::fmt::Display;
use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::{self, Path};
use std::time::Duration;

use hpcq_launcher::inheritance;
use hpcq_launcher::terminal::RawTerminal;
use hpcq_slurm::variables::exit_code;
use hpcq_types::{bytes, limits};
use rustix::process::Signal;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use self::options::Options;
use self::plan::Piece;
use self::session::Call;
use self::streams::Ends;
use crate::environment::Variables;
use crate::file_names::Names;
use crate::job::Job;
use crate::link::{self, MAX_MESSAGE_BYTES};
use crate::messages::{Knock, Purpose};
use crate::output::{Log, QuitOnBrokenPipe};
use crate::places::Places;
use crate::step::ledger::Grant;
use crate::step::wire::{Answer, Assignment, FromKeeper};
use crate::{commands, pmi, processes, signals};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Usage(String),
    #[error("Unable to create step for job {job}: {cause}")]
    Refused { job: u64, cause: String },
    #[error("Unable to create step for job {0}: Requested nodes are busy")]
    Busy(u64),
    #[error("cannot start a step on {node}, perhaps because the job is ending: {source}")]
    Unreachable { node: String, source: io::Error },
    #[error(transparent)]
    Launcher(#[from] crate::error::Error),
    #[error("{0}")]
    Setup(#[from] io::Error),
}

pub fn complain(message: impl Display) {
    let _ = io::stderr().write_all(format!("srun: {message}\n").as_bytes());
}

/// Returns the exit code.
pub fn give_up(error: Error) -> i32 {
    complain(format_args!("error: {error}"));
    let variable = if matches!(error, Error::Busy(_)) { "SLURM_EXIT_IMMEDIATE" } else { "SLURM_EXIT_ERROR" };
    exit_code(env::var(variable).ok()).into()
}

struct Step {
    job: Job,
    options: Options,
    /// Where each node's launcher listens.
    peers: Vec<SocketAddr>,
    limits: limits::Limits,
}

/// Returns the step's exit code.
pub async fn run(arguments: &[OsString], places: &Places) -> Result<i32, Error> {
    let job = Job::read(places)?;
    if is_for_another(arguments, &job) {
        return Err(Error::Usage(commands::hand_over("srun", arguments)));
    }
    let options = Options::parse(arguments, &job)?;
    if let Some(answer) = &options.answer {
        io::stdout().write_all(answer.as_bytes())?;
        return Ok(0);
    }
    let limits = inheritance::limits(options.propagate.as_deref().unwrap_or(&limits::NAMES));
    inheritance::set_umask(inheritance::umask_to_carry().map_err(Error::Usage)?);
    processes::allow_open_files(job.nodes.len())?;
    let step = Step { peers: commands::read_peers(places)?, job, options, limits };
    let pieces = plan::pieces(&step.options.groups, &step.job)?;
    let (grant, mut holding) = step.allocate(&pieces).await?;

    let (stdout, mut written) = Log::open(QuitOnBrokenPipe(io::stdout()))?;
    let stderr = stdout.beside(io::stderr())?;
    let (calls, ends) = step.prepare(&pieces, grant, stdout, stderr.clone()).await?;
    // Until here a signal ends srun as it would any program, and with it the step.
    let mut signals = signals::listen(&[&signals::HANDLED[..], &[Signal::WINCH]].concat())?;
    let _terminal = step.options.terminal.then(RawTerminal::enter);
    let kill_grace = Duration::from_secs(step.job.launch.kill_grace_seconds);
    let exit_code = session::run(&step.options, kill_grace, calls, (ends, stderr), &mut signals).await?;
    // The head hangs up once it has freed the step's CPUs, so the next step finds them free.
    let _ = holding.shutdown().await;
    let _ = holding.read_u8().await;
    written.recv().await;
    Ok(exit_code)
}

/// As under an `salloc` that this job runs. Only the cluster knows the way to another job.
fn is_for_another(arguments: &[OsString], job: &Job) -> bool {
    let given = hpcq_slurm::in_job::split(arguments).map(|(given, _)| given).unwrap_or_default();
    let named = given.into_iter().rfind(|given| given.option.long == "jobid").and_then(|given| given.value);
    let id = named.or_else(|| env::var("SLURM_JOB_ID").ok()).filter(|id| !id.is_empty());
    id.is_some_and(|id| id != job.launch.job_id.to_string())
}

impl Step {
    async fn call(&self, node: usize, purpose: Purpose, request: Vec<u8>) -> io::Result<TcpStream> {
        let mut stream = TcpStream::connect(self.peers.get(node).ok_or(io::ErrorKind::NotFound)?).await?;
        stream.set_nodelay(true)?;
        let knock = link::message(&Knock { token: self.job.launch.token.clone(), purpose });
        stream.write_all(&[knock, request].concat()).await?;
        Ok(stream)
    }

    fn unreachable(&self, node: usize) -> impl Fn(io::Error) -> Error {
        move |source| Error::Unreachable { node: self.job.nodes[node].clone(), source }
    }

    fn refused(&self, cause: impl ToString) -> Error {
        Error::Refused { job: self.job.launch.job_id, cause: cause.to_string() }
    }

    /// The step holds its grant until the connection closes.
    async fn allocate(&self, pieces: &[Piece]) -> Result<(Grant, TcpStream), Error> {
        let wants = link::message(&Vec::from_iter(pieces.iter().map(|piece| &piece.want)));
        let mut head = self.call(0, Purpose::Allocate, wants).await.map_err(self.unreachable(0))?;
        let mut patience = Duration::MAX;
        loop {
            let answer = timeout(patience, link::receive(&mut head, MAX_MESSAGE_BYTES)).await;
            match answer.map_err(|_| Error::Busy(self.job.launch.job_id))?.map_err(self.unreachable(0))? {
                Answer::Granted(grant) => return Ok((grant, head)),
                Answer::Refused(cause) => return Err(self.refused(cause)),
                Answer::Busy => patience = self.options.patience_seconds.map_or(Duration::MAX, Duration::from_secs),
            }
            if !self.options.quiet {
                complain("waiting for the job's other steps to free CPUs or GPUs; --overlap shares them instead");
            }
        }
    }

    /// Has every node get ready, so that all of the step's tasks start or none does.
    async fn prepare(
        &self,
        pieces: &[Piece],
        grant: Grant,
        stdout: Log,
        stderr: Log,
    ) -> Result<(Vec<Call>, Ends), Error> {
        let Self { job, options, .. } = self;
        let program = pieces.first().and_then(|piece| Path::new(piece.command.first()?).file_name());
        let name = options.name.clone().unwrap_or_else(|| job.launch.job_name.clone());
        let directory = path::absolute(bytes::to_path(options.directory.as_deref().unwrap_or(".")))?;
        let names = Names { job, job_name: &name, step: Some(grant.step), node_id: 0, rank: 0 };
        let (streams, ends) = streams::open(options, &names, &directory, stdout, stderr)?;
        let (variables, adds_to_pods_variables) = variables::exported(options.export.as_deref().unwrap_or("ALL"));
        let placed = plan::place(pieces, grant, job, job.own_address()?);
        let process_mapping =
            pmi::process_mapping(&Vec::from_iter(placed.iter().map(|placed| placed.share.ranks.clone())));

        let mut calls = Vec::new();
        for plan::Placed { node, piece, share } in placed {
            let (node_name, tasks) = (job.nodes[node].clone(), share.ranks.len());
            if options.verbose {
                let (id, step, program) = (job.launch.job_id, share.step, program.unwrap_or_default().display());
                complain(format_args!("launching StepId={id}.{step} ({program}) on host {node_name}, {tasks} tasks"));
            }
            // A shell in a terminal is more likely to run mpirun than to be an MPI program.
            let may_run_mpirun =
                options.terminal || piece.is_mpi_daemon || pmi::is_for_mpirun(&piece.command, share.task_count);
            let assignment = Assignment {
                share,
                command: piece.command.clone(),
                variables: variables.clone(),
                adds_to_pods_variables,
                option_variables: option_variables(options),
                directory: directory.clone().into(),
                umask: inheritance::umask(),
                limits: self.limits.clone(),
                name: name.clone(),
                streams: streams.clone(),
                serves_pmi: !options.without_pmi && !may_run_mpirun,
                process_mapping: process_mapping.clone(),
            };
            let stream = self.call(node, Purpose::Step, link::message(&assignment)).await;
            calls.push((node, Call { name: node_name, tasks, stream: stream.map_err(self.unreachable(node))? }));
        }
        for (node, call) in &mut calls {
            let answer = link::receive(&mut call.stream, MAX_MESSAGE_BYTES).await.map_err(self.unreachable(*node))?;
            if let FromKeeper::Refused(cause) = answer {
                return Err(self.refused(format!("on {}, {cause}", call.name)));
            }
        }
        Ok((calls.into_iter().map(|(_, call)| call).collect(), ends))
    }
}

fn option_variables(options: &Options) -> BTreeMap<String, String> {
    let mut variables = Variables::default();
    variables.set_if("SLURM_JOB_NAME", options.name.as_ref());
    variables.set_if("SLURM_NTASKS_PER_NODE", options.groups.first().and_then(|group| group.tasks_per_node));
    variables.set_if("SLURM_OVERCOMMIT", options.groups.iter().any(|group| group.overcommit).then_some(1));
    // For an srun outside the job this process only stands in, and the job has that one's value.
    let is_own = env::var_os(variables::ALREADY_READ).is_none();
    variables.set_if("SLURM_PRIO_PROCESS", rustix::process::getpriority_process(None).ok().filter(|_| is_own));
    variables.set("SRUN_DEBUG", 3 + u32::from(options.verbose) - u32::from(options.quiet));
    variables.0
}
