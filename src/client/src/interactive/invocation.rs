//! What `srun` or `salloc` was asked for.

use std::collections::BTreeMap;

use hpcq_launcher::inheritance;
use hpcq_protocol::interactive::{CLIENT_TIMEOUT_SECONDS, HEARTBEAT_ANNOTATION, HOLD, RETURNS};
use hpcq_protocol::launch::INSTALLED_BINARY;
use hpcq_slurm::interactive::{CommandLine, Program};
use hpcq_slurm::options::MPI_TYPES;
use hpcq_slurm::options::{Context, Error, Warning};
use hpcq_types::bytes;
use kube::ResourceExt;
use rustix::process::Signal;
use tokio::sync::mpsc;

use crate::batch::payload::Contents;
use crate::batch::prepare::{self, NewJob, answer};
use crate::console::{read_text, say};
use crate::help;

/// The most that is read of a file that lists nodes.
const MOST_FILE_BYTES: usize = 1 << 20;

pub type Signals = mpsc::UnboundedReceiver<Signal>;

/// What was asked for, checked as far as it can be without the cluster.
pub struct Invocation {
    pub line: CommandLine,
    /// The words as the history shows them.
    pub submit_line: String,
    pub directory: String,
    pub variables: BTreeMap<String, String>,
    /// The job to submit, unless this is a step of a job that exists.
    pub job: Option<NewJob>,
}

impl Invocation {
    /// Reads and checks a command line. `None` if it only asked for text, such as the help.
    pub fn read(program: Program, words: &[String], warnings: &mut Vec<Warning>) -> Result<Option<Self>, Error> {
        let (directory, variables) = (prepare::directory()?, prepare::variables());
        let read = |path: &str| read_text(&bytes::to_path(path), MOST_FILE_BYTES);
        let context = Context { directory: &directory, variables: &variables, now: jiff::Zoned::now(), read: &read };
        let line = CommandLine::parse(program, words, &context, warnings)?;
        match () {
            () if line.settings.get("help").is_some_and(|it| it.option.long == "usage") => {
                return answer(&help::usage(program.syntax(), "[PROGRAM [ARGUMENT]...]"));
            }
            () if line.settings.has("help") => {
                return answer(&help::describe_interactive(program).render_help().to_string());
            }
            () if line.settings.has("version") => return answer(hpcq_slurm::VERSION),
            () if line.settings.text("mpi") == Some("list") => return answer(MPI_TYPES),
            () => {}
        }
        if line.settings.has("verbose") && !line.settings.has("quiet") {
            say(program.syntax().command, hpcq_slurm::options::defined_options(&line.settings, &context));
        }
        if program == Program::Srun && !line.settings.has("test-only") {
            line.step_arguments(&BTreeMap::new(), warnings)?;
            // For the files that it opens itself, too.
            inheritance::set_umask(prepare::umask()?);
        }
        let submit_line = hpcq_slurm::submit_line(program.syntax().command, words);
        let mut job = line.job.is_none().then(|| new_job(&line, &context, warnings)).transpose()?;
        job.iter_mut().for_each(|job| job.set_command_line(submit_line.clone()));
        Ok(Some(Self { line, submit_line, directory, variables, job }))
    }

    pub fn has(&self, key: &str) -> bool {
        self.line.settings.has(key)
    }

    pub fn is_salloc(&self) -> bool {
        self.line.program == Program::Salloc
    }

    /// Prints a message, unless `--quiet` was given.
    pub fn remark(&self, message: impl std::fmt::Display) {
        if !self.has("quiet") {
            self.complain(message);
        }
    }

    pub fn complain(&self, message: impl std::fmt::Display) {
        say(self.line.program.syntax().command, message);
    }
}

/// A job whose script is the launcher's keepalive.
fn new_job(line: &CommandLine, context: &Context, warnings: &mut Vec<Warning>) -> Result<NewJob, Error> {
    let (spec, variables) = line.submission(context, warnings)?;
    let NewJob { mut object, contents } =
        prepare::new_job(&spec, Contents { script: None, variables }, &line.settings)?;
    let returns = (line.program == Program::Salloc).then(|| RETURNS.to_owned());
    object.spec.script = Some(format!("#!{INSTALLED_BINARY} {HOLD}\n"));
    object.spec.arguments = Some([CLIENT_TIMEOUT_SECONDS.to_string()].into_iter().chain(returns).collect());
    object.spec.output = Some("/dev/null".into());
    object.annotations_mut().insert(HEARTBEAT_ANNOTATION.into(), "0".into());
    Ok(NewJob { object, contents })
}
