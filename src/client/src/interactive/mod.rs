//! `hpcq srun` and `hpcq salloc`: jobs that last as long as the command that asked for them.

mod allocation;
mod connection;
mod files;
mod queueing;
mod salloc;
mod srun;
mod step;

use std::collections::BTreeMap;
use std::process::ExitCode;

use hpcq_api::HpcJob;
use hpcq_launcher::inheritance;
use hpcq_protocol::interactive::{HEARTBEAT_ANNOTATION, HOLD, PATIENCE_SECONDS, RETURNS};
use hpcq_protocol::launch::INSTALLED_BINARY;
pub use hpcq_slurm::interactive::Program;
use hpcq_slurm::interactive::{CommandLine, MPI_TYPES};
use hpcq_slurm::options::{Context, Error, Setting, Warning};
use hpcq_types::bytes;
use kube::ResourceExt;
use rustix::process::Signal;
use tokio::sync::mpsc;

use crate::slurm::payload::Contents;
use crate::slurm::prepare::{self, chosen_exit_code};
use crate::slurm::{Words, help, print, read_text, say};

/// For a list of nodes.
const MOST_FILE_BYTES: usize = 1 << 20;

type Signals = mpsc::UnboundedReceiver<Signal>;

/// What was asked for, checked as far as it can be without the cluster.
struct Invocation {
    line: CommandLine,
    directory: String,
    variables: BTreeMap<String, String>,
    /// None for a step of a job that exists.
    job: Option<NewJob>,
}

struct NewJob {
    object: HpcJob,
    contents: Contents,
}

pub fn run(program: Program, Words { words }: Words) -> ExitCode {
    let (name, mut warnings) = (program.dialect().command, Vec::new());
    let invocation = Invocation::read(program, &words, &mut warnings);
    if !invocation.as_ref().is_ok_and(|read| read.as_ref().is_none_or(|read| read.has("quiet"))) {
        warnings.dedup();
        warnings.iter().for_each(|warning| say(name, format_args!("Warning: {warning}")));
    }
    let outcome = match invocation {
        Ok(None) => Ok(0),
        Ok(Some(invocation)) => invocation.carry_out(),
        Err(error) => Err(error.into()),
    };
    ExitCode::from(outcome.unwrap_or_else(|error| {
        let error = error.downcast().unwrap_or_else(|error| Error::new(format!("error: {error:#}"), ""));
        let error = program.reword(error);
        say(name, &error);
        prepare::exit_code(&error)
    }))
}

impl Invocation {
    /// None if it only had to print something.
    fn read(program: Program, words: &[String], warnings: &mut Vec<Warning>) -> Result<Option<Self>, Error> {
        let (directory, variables) = (prepare::directory()?, prepare::variables());
        let read = |path: &str| read_text(&bytes::to_path(path), MOST_FILE_BYTES);
        let context = Context { directory: &directory, variables: &variables, now: jiff::Zoned::now(), read: &read };
        let line = CommandLine::parse(program, words, &context, warnings)?;
        let answer = match () {
            () if line.settings.has("help") => help::describe_interactive(program).render_help().to_string(),
            () if line.settings.has("version") => help::VERSION.into(),
            () if line.settings.get("mpi").map(Setting::text) == Some("list") => MPI_TYPES.into(),
            () => String::new(),
        };
        if !answer.is_empty() {
            return print(&answer)
                .map(|()| None)
                .map_err(|error| Error::new("error: Unable to print", error.to_string()));
        }
        if program == Program::Srun {
            line.step_arguments(&BTreeMap::new(), warnings)?;
            // For the files that it opens itself, too.
            inheritance::set_umask(prepare::umask()?);
        }
        let job = line.job.is_none().then(|| new_job(&line, &context, warnings)).transpose()?;
        Ok(Some(Self { line, directory, variables, job }))
    }

    fn carry_out(&self) -> anyhow::Result<u8> {
        for setting in self.line.settings.iter().filter(|_| self.has("verbose")) {
            self.remark(setting);
        }
        crate::block_on(async {
            let kinds = [Signal::INT, Signal::TERM, Signal::HUP, Signal::QUIT, Signal::USR1, Signal::USR2];
            let mut signals = hpcq_launcher::signals::listen(&kinds)?;
            match self.line.program {
                Program::Srun => srun::run(self, &mut signals).await,
                Program::Salloc => salloc::run(self, &mut signals).await,
            }
        })
    }

    fn has(&self, key: &str) -> bool {
        self.line.settings.has(key)
    }

    fn is_salloc(&self) -> bool {
        self.line.program == Program::Salloc
    }

    /// What `--quiet` leaves out.
    fn remark(&self, message: impl std::fmt::Display) {
        if !self.has("quiet") {
            self.complain(message);
        }
    }

    fn complain(&self, message: impl std::fmt::Display) {
        say(self.line.program.dialect().command, message);
    }
}

fn new_job(line: &CommandLine, context: &Context, warnings: &mut Vec<Warning>) -> Result<NewJob, Error> {
    let (part, mut variables) = (line.submission(context, warnings)?, line.exported(context)?);
    let mut object = prepare::new_job(&part, &mut variables, &line.settings)?;
    let returns = (line.program == Program::Salloc).then(|| RETURNS.to_owned());
    object.spec.script = Some(format!("#!{INSTALLED_BINARY} {HOLD}\n"));
    object.spec.arguments = Some([PATIENCE_SECONDS.to_string()].into_iter().chain(returns).collect());
    object.spec.output = Some("/dev/null".into());
    object.annotations_mut().insert(HEARTBEAT_ANNOTATION.into(), "0".into());
    Ok(NewJob { object, contents: Contents { script: None, variables } })
}
