//! The first process of every job pod. It is linked statically and assumes nothing of the image around it.

mod binding;
mod coordinator;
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
mod link;
mod machine;
mod memory;
mod messages;
mod node;
mod outcome;
mod output;
mod places;
mod processes;
mod profile;
mod program;
mod relay;
mod run;
mod script;
mod share;
mod signals;
mod submitter;
mod tasks;
mod worker;

use std::{env, process};

use crate::places::Places;

const USAGE: &str = "\
Usage: hpcq-launcher install|run

The controller puts this program in each job's pods.

  install  in the init container: copy the launcher, and write hosts, passwd and group
  run      in the job's container: wait for the other nodes, then run the job";

fn main() {
    let arguments: Vec<_> = env::args_os().skip(1).collect();
    if let [subcommand, preamble, program, rest @ ..] = arguments.as_slice()
        && subcommand == exec::SUBCOMMAND
    {
        process::exit(exec::become_program(preamble, program, rest));
    }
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
