//! `srun` inside a job: starts a step's tasks on the job's nodes, and stands in for them until they end.
//!
//! It reads its options by `hpcq_slurm`'s table, makes a [`plan`] for the head to grant, opens its [`streams`], has
//! every node get ready, and then follows the tasks in a [`session`].

mod error;
mod plan;
mod session;
mod streams;
#[cfg(test)]
mod tests;
pub mod variables;

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::{self, Path};
use std::time::Duration;

use hpcq_launcher::link::{self, MAX_MESSAGE_BYTES};
use hpcq_launcher::terminal::RawTerminal;
use hpcq_launcher::{inheritance, signals};
use hpcq_slurm::in_job::{self, CommandLine};
use hpcq_types::{bytes, limits};
use rustix::process::Signal;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

pub use self::error::report_error;
use self::error::{Error, complain};
use self::plan::StepPart;
use self::session::ReadyNode;
use self::streams::OwnStreams;
use crate::commands;
use crate::environment::Variables;
use crate::job::Job;
use crate::paths::Paths;
use crate::pod::file_names::Names;
use crate::run::listener::{Hello, Purpose};
use crate::step::messages::{Answer, Assignment, FromRunner};
use crate::step::pmi;
use crate::step::request::Grant;
use crate::tasks::output::{Log, QuitOnBrokenPipe};
use crate::tasks::processes;

struct Step {
    job: Job,
    line: CommandLine,
    submit_line: String,
    /// Where each node's launcher listens.
    peers: Vec<SocketAddr>,
    limits: limits::Limits,
}

/// Returns the step's exit code.
pub async fn run(arguments: &[OsString], paths: &Paths) -> Result<i32, Error> {
    let job = Job::read(paths)?;
    let words = Vec::from_iter(arguments.iter().map(bytes::os_to_text));
    let id = job.launch.job_id.to_string();
    // Only `hpcq` can reach another job, as under an `salloc` that this job runs.
    let named = in_job::job_named_by(&words).or_else(|| env::var("SLURM_JOB_ID").ok());
    if named.is_some_and(|named| !named.is_empty() && named != id) {
        return Err(Error::Usage(commands::hand_over("srun", arguments)));
    }
    let mut warnings = Vec::new();
    let components = words.split(|word| word == ":" && job.parts.len() > 1);
    let line = CommandLine::parse(components, &variables::asked(&job), &mut warnings);
    warnings.iter().for_each(|warning| complain(format_args!("warning: {warning}")));
    let line = line.map_err(Error::Usage)?;
    if line.job_ids().any(|named| named != id) {
        let cause = "--jobid: all parts of a step are in one job; give it once, before the first colon";
        return Err(Error::Usage(cause.into()));
    }
    if let Some(answer) = line.answer() {
        io::stdout().write_all(answer.as_bytes())?;
        return Ok(0);
    }
    let limits =
        inheritance::limits(&limits::chosen(line.settings.text("propagate").unwrap_or("ALL")).unwrap_or_default());
    inheritance::set_umask(inheritance::umask_to_carry().map_err(Error::Usage)?);
    processes::allow_open_files(job.nodes.len())?;
    let submit_line = env::var(variables::SUBMIT_LINE).unwrap_or_else(|_| hpcq_slurm::submit_line("srun", &words));
    let step = Step { peers: paths.read_peers()?, job, line, submit_line, limits };
    let parts = plan::parts(&step.line, &step.job)?;
    let (grant, mut allocation) = step.allocate(&parts).await?;

    let (stdout, mut written) = Log::open(QuitOnBrokenPipe(io::stdout()))?;
    let stderr = stdout.another(io::stderr())?;
    let (nodes, own_streams) = step.prepare(&parts, grant, stdout, stderr.clone()).await?;
    // Until here a signal ends srun as it would any program, and with it the step.
    let mut signals = signals::listen(&[&signals::HANDLED[..], &[Signal::WINCH]].concat())?;
    let _terminal = step.line.settings.has("pty").then(RawTerminal::enter);
    let kill_grace = Duration::from_secs(step.job.launch.kill_grace_seconds);
    let exit_code = session::run(&step.line.settings, kill_grace, nodes, (own_streams, stderr), &mut signals).await?;
    // The head hangs up once it has freed the step's CPUs, so the next step finds them free.
    let _ = allocation.shutdown().await;
    let _ = allocation.read_u8().await;
    written.recv().await;
    Ok(exit_code)
}

impl Step {
    async fn connect(&self, node: usize, purpose: Purpose, request: Vec<u8>) -> io::Result<TcpStream> {
        let mut stream = TcpStream::connect(self.peers.get(node).ok_or(io::ErrorKind::NotFound)?).await?;
        stream.set_nodelay(true)?;
        let hello = link::message(&Hello { token: self.job.launch.token.clone(), purpose });
        stream.write_all(&[hello, request].concat()).await?;
        Ok(stream)
    }

    fn unreachable(&self, node: usize) -> impl Fn(io::Error) -> Error {
        move |source| Error::Unreachable { node: self.job.nodes[node].clone(), source }
    }

    fn refused(&self, cause: impl ToString) -> Error {
        Error::Refused { job: self.job.launch.job_id, cause: cause.to_string() }
    }

    /// Asks the head for CPUs and GPUs. The step holds them until the connection closes.
    async fn allocate(&self, parts: &[StepPart]) -> Result<(Grant, TcpStream), Error> {
        let requests = link::message(&Vec::from_iter(parts.iter().map(|part| &part.request)));
        let mut head = self.connect(0, Purpose::Allocate, requests).await.map_err(self.unreachable(0))?;
        let mut wait = Duration::MAX;
        loop {
            let answer = timeout(wait, link::receive(&mut head, MAX_MESSAGE_BYTES)).await;
            match answer.map_err(|_| Error::Busy(self.job.launch.job_id))?.map_err(self.unreachable(0))? {
                Answer::Granted(grant) => return Ok((grant, head)),
                Answer::Refused(cause) => return Err(self.refused(cause)),
                Answer::Busy => {
                    wait = self.line.settings.number("immediate").map_or(Duration::MAX, Duration::from_secs)
                }
            }
            if !self.line.settings.has("quiet") {
                complain("waiting for the job's other steps to free CPUs or GPUs; --overlap shares them instead");
            }
        }
    }

    /// Has every node get ready, so that all of the step's tasks start or none does.
    async fn prepare(
        &self,
        parts: &[StepPart],
        grant: Grant,
        stdout: Log,
        stderr: Log,
    ) -> Result<(Vec<ReadyNode>, OwnStreams), Error> {
        let Self { job, line: CommandLine { settings, .. }, .. } = self;
        let program = parts.first().and_then(|part| Path::new(part.command.first()?).file_name());
        let name = settings.text("jobName").unwrap_or(&job.launch.job_name);
        let directory = path::absolute(bytes::to_path(settings.text("workingDir").unwrap_or(".")))?;
        let names = Names { job, job_name: name, step: Some(grant.step), node_id: 0, rank: 0 };
        let (streams, own_streams) = streams::open(settings, &names, &directory, stdout, stderr)?;
        let (variables, adds_to_pods_variables) = variables::exported(settings.text("export").unwrap_or("ALL"));
        let placed = plan::place(parts, grant, job, job.own_address()?);
        let ranks =
            Vec::from_iter(placed.iter().map(|placed| (job.nodes[placed.node].as_str(), &placed.layout.ranks[..])));
        let (command, has_terminal) = (parts.first().map_or(&[][..], |part| &part.command), settings.has("pty"));
        let kind = if parts.iter().any(|part| part.is_mpi_daemon) { Some("none") } else { settings.text("mpi") };
        let pmi = pmi::World::of(pmi::Asked { nodes: &ranks, command, kind, has_terminal });

        let mut nodes = Vec::new();
        for plan::Placed { node, part, layout } in placed {
            let (node_name, tasks) = (job.nodes[node].clone(), layout.ranks.len());
            if settings.has("verbose") {
                let (id, step, program) = (job.launch.job_id, layout.step, program.unwrap_or_default().display());
                complain(format_args!("launching StepId={id}.{step} ({program}) on host {node_name}, {tasks} tasks"));
            }
            let assignment = Assignment {
                submit_line: (layout.node_id == 0).then(|| self.submit_line.clone()),
                layout,
                command: part.command_line.clone(),
                variables: variables.clone(),
                adds_to_pods_variables,
                option_variables: option_variables(&self.line),
                directory: directory.clone().into(),
                umask: inheritance::umask(),
                limits: self.limits.clone(),
                name: name.to_owned(),
                is_named: settings.has("jobName"),
                time_limit_seconds: settings.number("time"),
                streams: streams.clone(),
                pmi: pmi.clone(),
            };
            let stream = self.connect(node, Purpose::Step, link::message(&assignment)).await;
            nodes.push((node, ReadyNode { name: node_name, tasks, stream: stream.map_err(self.unreachable(node))? }));
        }
        for (node, ready) in &mut nodes {
            let answer = link::receive(&mut ready.stream, MAX_MESSAGE_BYTES).await.map_err(self.unreachable(*node))?;
            if let FromRunner::Refused(cause) = answer {
                return Err(self.refused(format!("on {}, {cause}", ready.name)));
            }
        }
        Ok((nodes.into_iter().map(|(_, ready)| ready).collect(), own_streams))
    }
}

fn option_variables(CommandLine { settings, components }: &CommandLine) -> BTreeMap<String, String> {
    let mut variables = Variables::default();
    variables.set_if("SLURM_JOB_NAME", settings.text("jobName"));
    variables.set_if("SLURM_NTASKS_PER_NODE", components.first().and_then(|(first, _)| first.count("tasksPerNode")));
    variables.set_if("SLURM_OVERCOMMIT", settings.has("overcommit").then_some(1));
    // When this process runs for an srun outside the job, the job has that one's priority already.
    let is_own = env::var_os(variables::ALREADY_READ).is_none();
    variables.set_if("SLURM_PRIO_PROCESS", rustix::process::getpriority_process(None).ok().filter(|_| is_own));
    variables.set("SRUN_DEBUG", 3 + u32::from(settings.has("verbose")) - u32::from(settings.has("quiet")));
    variables.0
}
