//! The first process of every job pod, and the commands that it offers inside a job.
//!
//! It is linked statically and assumes nothing of the image around it. It touches the pod's files and processes and
//! talks to the job's other launchers, but never to Kubernetes: its orders come in files, and its report goes in one.
//!
//! Each layer uses only those before it in this list. To follow a job from start to end, begin with [`run`].
//!
//! 1. [`error`], [`exit_code`], [`paths`] and [`job`]: the launch order, and where things are.
//! 2. [`binding`]: which CPUs and GPUs each task gets.
//! 3. [`pod`]: the container's hardware, directories and files.
//! 4. [`tasks`]: starting, signalling and reaping processes, and copying their output.
//! 5. [`environment`]: the variables and the command line that the user's processes get.
//! 6. [`step`]: dividing a job among its steps, and running one step's tasks on a node.
//! 7. [`run`]: the pod's first process, which meets the other nodes, runs the job and reports how it ended.
//! 8. [`commands`] and [`srun`]: `install`, `shell`, `scontrol` and `srun`.
//! 9. [`interactive`]: the pod's side of `srun` and `salloc` outside a job.

mod binding;
mod commands;
mod environment;
mod error;
mod exit_code;
mod interactive;
mod job;
mod paths;
mod pod;
mod run;
mod srun;
mod step;
mod tasks;

use std::convert::Infallible;
use std::ffi::OsStr;
use std::path::PathBuf;
use std::time::Duration;
use std::{env, process};

use hpcq_protocol::interactive::{HOLD, REACH_KEEPALIVE, RETURNS, SERVE_STEP};

use crate::environment::profile;
use crate::error::Error;
use crate::exit_code::LAUNCHER_FAILED;
use crate::interactive::keepalive;
use crate::paths::Paths;
use crate::step::runner;
use crate::tasks::exec;
use crate::tasks::output::say;

const USAGE: &str = "\
Usage: hpcq-launcher install|run|shell

The controller puts this program in each job's pods.

  install  in the init container: copy the launcher, and write hosts, passwd and group
  run      in the job's container: wait for the other nodes, then run the job
  shell    in a running job: start a shell, or the command that follows, with the job's variables

Under the names srun and scontrol it is those commands, for use inside a job.";

fn main() {
    let own_path = PathBuf::from(env::args_os().next().unwrap_or_default());
    let arguments: Vec<_> = env::args_os().skip(1).collect();
    let words: Vec<_> = arguments.iter().map(|argument| argument.to_str().unwrap_or_default()).collect();
    let paths = Paths::inherited();
    let exit_code = match (own_path.file_name().and_then(OsStr::to_str), words.as_slice()) {
        // The launcher starts these two itself, on the way to a task's program.
        (_, [exec::SUBCOMMAND, _, _, ..]) => exec::become_program(&arguments[1], &arguments[2], &arguments[3..]),
        (_, [profile::SUBCOMMAND, _, ..]) => exec::replace_with(profile::restored(&arguments[1]).args(&arguments[2..])),

        (Some("srun"), _) => block_on(srun::run(&arguments, &paths)).unwrap_or_else(srun::report_error),
        (Some("scontrol"), _) => exit_code_of("scontrol", commands::scontrol(&arguments)),
        (_, ["shell", ..]) => exit_code_of("hpcq", commands::shell(&arguments[1..], &paths)),
        (_, [runner::SUBCOMMAND, ..]) => exit_code_of("hpcq", block_on(runner::run(&paths))),

        (_, [HOLD, _script, timeout, rest @ ..]) if let (Some(timeout), [] | [RETURNS]) = (seconds(timeout), rest) => {
            exit_after(keepalive::run(timeout, !rest.is_empty(), &paths))
        }
        (_, [REACH_KEEPALIVE]) => exit_after(keepalive::connect(&paths)),
        (_, [SERVE_STEP, timeout]) if let Some(timeout) = seconds(timeout) => {
            exit_after(interactive::step::serve(timeout, &paths))
        }

        (_, [subcommand, flags @ ..]) if let Some(paths) = Paths::from_flags(flags) => as_container(subcommand, &paths),
        _ => usage_error(),
    };
    process::exit(exit_code);
}

/// The subcommands that are a container's own command. Their errors go in the pod's report too.
fn as_container(subcommand: &str, paths: &Paths) -> i32 {
    let result = match subcommand {
        "install" => commands::install(paths).map(|()| 0),
        "run" => block_on(run::run(paths)),
        "--help" | "-h" => {
            println!("{USAGE}");
            Ok(0)
        }
        "--version" | "-V" => {
            println!("hpcq-launcher {}", env!("CARGO_PKG_VERSION"));
            Ok(0)
        }
        _ => Ok(usage_error()),
    };
    result.unwrap_or_else(|error| run::report_error(paths, &error))
}

fn usage_error() -> i32 {
    eprintln!("{USAGE}");
    2
}

fn seconds(text: &str) -> Option<Duration> {
    text.parse::<u32>().ok().map(|seconds| Duration::from_secs(seconds.into()))
}

fn exit_code_of(command: &str, result: Result<(), impl std::fmt::Display>) -> i32 {
    let Err(cause) = result else { return 0 };
    eprintln!("{command}: error: {cause}");
    LAUNCHER_FAILED
}

fn block_on<T, E: From<Error>>(work: impl Future<Output = Result<T, E>>) -> Result<T, E> {
    tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Error::Setup)?.block_on(work)
}

/// Exits from within the runtime, which would otherwise wait for a read of standard input.
fn exit_after(work: impl Future<Output = Result<i32, Error>>) -> ! {
    let fail = |error| {
        say(format_args!("error: {error}"));
        LAUNCHER_FAILED
    };
    let Err(error) = block_on::<Infallible, Error>(async { process::exit(work.await.unwrap_or_else(fail)) });
    process::exit(fail(error))
}
