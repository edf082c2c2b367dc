//! The first moments of a task. Each starts as a copy of the launcher, which binds itself and becomes the program.

use std::env;
use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{self, Command};

use hpcq_launcher::inheritance;
use hpcq_protocol::launch::TaskProlog;
use hpcq_types::IndexSet;
use hpcq_types::limits::Limits;
use rustix::thread::{CpuSet, sched_setaffinity};
use serde::{Deserialize, Serialize};

use crate::exit_code::{CANNOT_RUN, NOT_FOUND};
use crate::pod::memory;
use crate::tasks::output::say;
use crate::tasks::prolog;

pub const SUBCOMMAND: &str = "exec";

/// What a task does before it becomes the program.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TaskSetup {
    /// The CPUs to bind it to. Empty leaves it unbound.
    pub cpus: Vec<u32>,
    /// The NUMA nodes for its memory. Empty leaves that to the kernel.
    pub numa_nodes: Vec<u32>,
    /// Its memory may be elsewhere once the first of those is full.
    pub prefers_numa_node: bool,
    /// Lines for its standard error, in which `{pid}` stands for its process id.
    pub notes: Vec<String>,
    /// Its standard input is a terminal, to be made its controlling one.
    pub terminal: bool,
    pub limits: Limits,
    /// Its `oom_score_adj`.
    pub memory_score: Option<i32>,
    pub dies_with_parent: bool,
    pub prologs: Vec<TaskProlog>,
    /// The user's, which runs after the site's.
    pub own_prolog: Option<OsString>,
    /// `srun` started it. If its program cannot start, it then exits with the error's number, as in Slurm.
    pub is_of_srun: bool,
}

impl TaskSetup {
    /// A command that starts the launcher with this setup. The caller adds the program and its arguments.
    pub fn command(&self) -> io::Result<Command> {
        let mut command = Command::new(env::current_exe()?);
        command.arg(SUBCOMMAND).arg(serde_json::to_string(self)?);
        if !self.terminal {
            // Otherwise a script's `kill 0` would reach the launcher and pass for a cancellation.
            command.process_group(0);
        }
        Ok(command)
    }

    fn apply(&self) -> io::Result<()> {
        if self.dies_with_parent {
            rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?;
        }
        if self.terminal {
            rustix::process::setsid()?;
            rustix::process::ioctl_tiocsctty(io::stdin())?;
        }
        self.memory_score.into_iter().for_each(memory::set_score);
        if !self.cpus.is_empty() {
            bind(&self.cpus).map_err(|error| {
                let cpus = IndexSet::from_iter(self.cpus.iter().copied());
                io::Error::other(format!("cannot bind it to CPUs {}: {error}", cpus.kernel_list()))
            })?;
        }
        if !self.numa_nodes.is_empty() {
            memory::bind(&self.numa_nodes, self.prefers_numa_node).map_err(|error| {
                let nodes = IndexSet::from_iter(self.numa_nodes.iter().copied());
                io::Error::other(format!("cannot bind its memory to NUMA nodes {}: {error}", nodes.kernel_list()))
            })?;
        }
        let notes: String =
            self.notes.iter().map(|note| note.replace("{pid}", &process::id().to_string()) + "\n").collect();
        io::stderr().write_all(notes.as_bytes())?;
        Ok(inheritance::set_limits(&self.limits)?)
    }
}

fn bind(cpus: &[u32]) -> io::Result<()> {
    if cpus.iter().any(|cpu| *cpu as usize >= CpuSet::MAX_CPU) {
        return Err(io::Error::other(format!("only CPUs below {} can be bound", CpuSet::MAX_CPU)));
    }
    let mut set = CpuSet::new();
    cpus.iter().for_each(|cpu| set.set(*cpu as usize));
    Ok(sched_setaffinity(None, &set)?)
}

/// Returns only if it fails, with the exit code that a shell would give.
pub fn become_program(setup: &OsStr, program: &OsStr, arguments: &[OsString]) -> i32 {
    let setup = serde_json::from_slice::<TaskSetup>(setup.as_encoded_bytes()).map_err(io::Error::from);
    let setup = match setup.and_then(|setup| setup.apply().map(|()| setup)) {
        Ok(setup) => setup,
        Err(error) => return fail(program, &error),
    };
    let mut task = Command::new(program);
    task.args(arguments).env("SLURM_TASK_PID", process::id().to_string());
    if let Err(cause) = setup.prologs.iter().try_for_each(|prolog| prolog::apply(prolog, &mut task)) {
        say(format_args!("error: the site's task prolog {cause}, so the task does not start; tell an administrator"));
        return 1;
    }
    if let Some(Err(cause)) = setup.own_prolog.map(|program| prolog::apply_own(&program, &mut task)) {
        say(format_args!("error: --task-prolog failed: it {cause}"));
        return 1;
    }
    if !setup.is_of_srun {
        return replace_with(&mut task);
    }
    let error = task.exec();
    let words = error.to_string();
    say(format_args!(
        "error: execve(): {}: {}",
        program.display(),
        words.split(" (os error").next().unwrap_or_default()
    ));
    if error.kind() == ErrorKind::NotFound {
        say(cause(Path::new(program), &error));
    }
    error.raw_os_error().unwrap_or(CANNOT_RUN)
}

/// Returns as [`become_program`] does.
pub fn replace_with(command: &mut Command) -> i32 {
    let error = command.exec();
    fail(command.get_program(), &error)
}

fn fail(program: &OsStr, error: &io::Error) -> i32 {
    say(format_args!("error: cannot start {program:?}: {}", cause(Path::new(program), error)));
    if error.kind() == ErrorKind::NotFound { NOT_FOUND } else { CANNOT_RUN }
}

fn cause(program: &Path, error: &io::Error) -> String {
    match error.kind() {
        ErrorKind::NotFound if program.parent() == Some(Path::new("")) => "there is no such program on PATH".into(),
        ErrorKind::NotFound if program.exists() => "the job's image lacks the interpreter or loader it needs".into(),
        ErrorKind::NotFound => "there is no such file in the job's image or volumes".into(),
        _ => error.to_string(),
    }
}
