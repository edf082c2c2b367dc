//! The first process of every job pod. It is linked statically and assumes nothing of the image around it.

mod binding;
mod commands;
mod coordinator;
mod delivery;
mod directories;
mod door;
mod environment;
mod error;
mod exec;
mod file_names;
mod head;
mod ids;
mod install;
mod job;
mod job_variables;
mod machine;
mod memory;
mod messages;
mod node;
mod outcome;
mod output;
mod places;
mod pmi;
mod processes;
mod profile;
mod program;
mod relay;
mod remote;
mod run;
mod script;
mod search_path;
mod share;
mod srun;
mod step;
mod submitter;
mod tasks;
mod worker;

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::{env, process};

use hpcq_launcher::{link, signals};

use crate::places::Places;

const USAGE: &str = "\
Usage: hpcq-launcher install|run|shell

The controller puts this program in each job's pods.

  install  in the init container: copy the launcher, and write hosts, passwd and group
  run      in the job's container: wait for the other nodes, then run the job
  shell    in a running job: start a shell, or the command that follows, with the job's variables

Under the names srun and scontrol it is those commands, for use inside a job.";

fn main() {
    let arguments: Vec<_> = env::args_os().skip(1).collect();
    if let [subcommand, preamble, program, rest @ ..] = arguments.as_slice()
        && subcommand == exec::SUBCOMMAND
    {
        process::exit(exec::become_program(preamble, program, rest));
    }
    if let [subcommand, program, rest @ ..] = arguments.as_slice()
        && subcommand == profile::SUBCOMMAND
    {
        process::exit(exec::replace_with(profile::restored(program).args(rest)));
    }
    if let Some(exit_code) = run_inside_job(&arguments) {
        process::exit(exit_code);
    }
    remote::run(&arguments, &Places::inherited());
    let words: Vec<_> = arguments.iter().map(|argument| argument.to_str().unwrap_or_default()).collect();
    let parsed = words.split_first().and_then(|(subcommand, flags)| Some((*subcommand, Places::from_flags(flags)?)));
    let (result, places) = match parsed {
        Some(("install", places)) => (install::install(&places).map(|()| 0), places),
        Some(("run", places)) => (run::run(&places), places),
        Some(("--help" | "-h", _)) => return println!("{USAGE}"),
        Some(("--version" | "-V", _)) => return println!("hpcq-launcher {}", env!("CARGO_PKG_VERSION")),
        _ => {
            eprintln!("{USAGE}");
            process::exit(2);
        }
    };
    process::exit(result.unwrap_or_else(|error| run::give_up(&places, &error)));
}

/// Returns the exit code, or none if this is not one of the commands that a running job uses.
fn run_inside_job(arguments: &[OsString]) -> Option<i32> {
    let (places, own_path) = (Places::inherited(), env::args_os().next()?);
    let name = Path::new(&own_path).file_name().and_then(OsStr::to_str)?;
    let done = |result: Result<(), error::Error>| result.map(|()| 0).map_err(|error| error.to_string());
    let (name, result) = match (name, arguments.first().and_then(|word| word.to_str())) {
        ("srun", _) => return Some(run::block_on(srun::run(arguments, &places)).unwrap_or_else(srun::give_up)),
        ("scontrol", _) => (name, commands::scontrol(arguments).map(|()| 0)),
        (_, Some("shell")) => ("hpcq", done(commands::shell(&arguments[1..], &places))),
        (_, Some(step::keeper::SUBCOMMAND)) => ("hpcq", done(run::block_on(step::keeper::run(&places)))),
        _ => return None,
    };
    Some(result.unwrap_or_else(|cause| {
        eprintln!("{name}: error: {cause}");
        outcome::LAUNCHER_FAILED
    }))
}
