//! The first process of every job pod, and the commands that it offers inside a job.
//!
//! It is linked statically and assumes nothing of the image around it. It touches the pod's files and processes and
//! talks to the job's other launchers and the history server, but never to Kubernetes: its orders come in files, and its
//! report goes in one.
//!
//! Each layer uses only those before it in this list. To follow a job from start to end, begin with [`run`].
//!
//! 1. [`error`], [`exit_code`], [`paths`] and [`job`]: the launch order, and where things are.
//! 2. [`binding`]: which CPUs and GPUs each task gets.
//! 3. [`pod`]: the container's hardware, directories and files.
//! 4. [`tasks`]: setting up and signalling processes, and copying their output.
//! 5. [`environment`]: the variables and the command line that the user's processes get.
//! 6. [`history`] and [`measure`]: sending to the history server, and what steps and the container use.
//! 7. [`peers`]: calling the job's other nodes.
//! 8. [`step`]: dividing a job among its steps, and running a node's tasks.
//! 9. [`run`]: the pod's first process, which meets the other nodes, runs the job and reports how it ended.
//! 10. [`commands`], [`in_job`], [`container`] and [`srun`]: `install`, and the commands inside a job.
//! 11. [`interactive`]: the pod's side of `srun` and `salloc` outside a job.

mod binding;
mod commands;
mod container;
mod environment;
mod error;
mod exit_code;
mod history;
mod in_job;
mod interactive;
mod job;
mod measure;
mod paths;
mod peers;
mod pod;
mod run;
mod srun;
mod step;
mod tasks;

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;
use std::{env, process};

use hpcq_protocol::interactive::{HOLD, REACH_KEEPALIVE, RETURNS, SERVE_COMMAND, SERVE_STEP};

use crate::environment::profile;
use crate::error::Result;
use crate::exit_code::LAUNCHER_FAILED;
use crate::in_job::{control, delivery, ssh};
use crate::interactive::keepalive;
use crate::paths::Paths;
use crate::peers::remote;
use crate::step::runner;
use crate::tasks::exec;
use crate::tasks::output::say;

const USAGE: &str = "\
Usage: hpcq-launcher install|run|shell

The controller puts this program in each job's pods.

  install  in the init container: copy the launcher, and write hosts, passwd and group
  run      in the job's container: wait for the other nodes, then run the job
  shell    in a running job: start a shell, or the command that follows, with the job's variables

Under the names srun, sattach, sbcast, swait, scontrol, ssh and scp it is those commands, for use inside a job.";

fn main() {
    let own_path = PathBuf::from(env::args_os().next().unwrap_or_default());
    let own_name = own_path.file_name().and_then(OsStr::to_str).unwrap_or_default();
    let arguments: Vec<_> = env::args_os().skip(1).collect();
    process::exit(dispatch(own_name, &arguments).unwrap_or_else(|error| {
        match own_name {
            "scontrol" => drop(writeln!(io::stderr(), "scontrol: error: {error}")),
            _ => say(format_args!("error: {error}")),
        }
        LAUNCHER_FAILED
    }));
}

/// Returns the exit code.
fn dispatch(own_name: &str, arguments: &[OsString]) -> Result<i32> {
    let words: Vec<_> = arguments.iter().map(|argument| argument.to_str().unwrap_or_default()).collect();
    let paths = Paths::inherited();
    Ok(match (own_name, words.as_slice()) {
        // The launcher starts these two itself, on the way to a task's program.
        (_, [exec::SUBCOMMAND, _, _, ..]) => exec::become_program(&arguments[1], &arguments[2], &arguments[3..]),
        (_, [profile::SUBCOMMAND, _, ..]) => exec::replace_with(profile::restored(&arguments[1]).args(&arguments[2..])),

        (_, [container::SUBCOMMAND, ..]) => container::enter(&arguments[1..], &paths)?,

        ("srun", _) => block_on(srun::run(arguments, &paths)).unwrap_or_else(srun::report_error),
        ("scontrol", _) => commands::scontrol(arguments)?,
        ("ssh", _) => block_on(async { Ok(ssh::ssh(arguments, &paths).await) })?,
        ("scp", _) => ssh::scp(arguments, &paths),
        (name, _) if let Ok(program) = name.parse() => {
            block_on(async { Ok(in_job::run(program, arguments, &paths).await) })?
        }
        (_, ["signal-step", step, signal @ ..]) => {
            block_on(control::signal_step(step, signal.first().copied(), &paths))?
        }
        (_, ["list-pids", step @ ..]) => control::list_pids(step.first().copied(), &paths)?,
        (_, ["notify", text]) => block_on(control::notify(text, &paths))?,
        (_, [remote::SUBCOMMAND]) => block_on(remote::serve(&paths))?,
        (_, [delivery::SUBCOMMAND, order]) => block_on(delivery::receive(order, &paths))?,
        (_, ["shell", ..]) => commands::shell(&arguments[1..], &paths)?,
        (_, [runner::SUBCOMMAND, ..]) => block_on(runner::run(&paths))?,

        (_, [HOLD, _script, timeout, rest @ ..]) if let (Some(timeout), [] | [RETURNS]) = (seconds(timeout), rest) => {
            block_on(keepalive::run(timeout, !rest.is_empty(), &paths))?
        }
        (_, [REACH_KEEPALIVE]) => block_on(keepalive::connect(&paths))?,
        (_, [SERVE_STEP, timeout]) if let Some(timeout) = seconds(timeout) => {
            block_on(interactive::step::serve("srun", timeout, &paths))?
        }
        (_, [SERVE_COMMAND, program, timeout]) if let Some(timeout) = seconds(timeout) => {
            block_on(interactive::step::serve(program, timeout, &paths))?
        }

        // These two are a container's own command, so their errors go in the pod's report too.
        (_, [subcommand @ ("install" | "run"), flags @ ..]) if let Some(paths) = Paths::from_flags(flags) => {
            let result = if *subcommand == "run" { block_on(run::run(&paths)) } else { commands::install(&paths) };
            result.unwrap_or_else(|error| run::report_error(&paths, &error))
        }
        (_, ["--help" | "-h"]) => {
            println!("{USAGE}");
            0
        }
        (_, ["--version" | "-V"]) => {
            println!("hpcq-launcher {}", env!("CARGO_PKG_VERSION"));
            0
        }
        _ => {
            eprintln!("{USAGE}");
            2
        }
    })
}

fn seconds(text: &str) -> Option<Duration> {
    text.parse::<u32>().ok().map(|seconds| Duration::from_secs(seconds.into()))
}

fn block_on(work: impl Future<Output = Result<i32>>) -> Result<i32> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(error::setup)?;
    let result = runtime.block_on(work);
    // Dropping it would wait for a read of standard input.
    runtime.shutdown_background();
    result
}
