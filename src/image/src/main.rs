//! Runs a task in another image than its pod's, for `srun --container-image` and Pyxis's other options.
//!
//! It has no privilege. The task gets a user and a mount namespace, and stays in its pod's cgroup, network and process
//! table, with its streams and limits. So nothing here guards a boundary: the kernel shows it only what the user has.
//! It is apart from the launcher because only sites that allow user namespaces need it in their pods.
//!
//! Start with [`task`]. [`store`] keeps a node's images and containers, and [`unpack`] fills it, from files or a
//! [`registry`]. [`namespaces`], [`root`] and [`mounts`] build a task's view, and [`command`] starts its program.

mod command;
mod description;
mod drivers;
mod fake_root;
mod mounts;
mod namespaces;
mod registry;
mod root;
mod store;
mod task;
mod unpack;

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use serde::de::DeserializeOwned;

fn main() -> ExitCode {
    let arguments = Vec::from_iter(std::env::args_os().skip(1));
    dispatch(&arguments).unwrap_or_else(|error| {
        let _ = writeln!(io::stderr(), "hpcq: error: {error:#}");
        ExitCode::FAILURE
    })
}

fn dispatch(arguments: &[OsString]) -> Result<ExitCode> {
    match arguments {
        [word, order, command @ ..] if word == hpcq_protocol::container::ENTER => task::enter(&read(order)?, command),
        // It starts these two itself.
        [word, last, command @ ..] if word == command::SUBCOMMAND => command::finish(&read(last)?, command),
        [word, work] if word == unpack::SUBCOMMAND => unpack::run(&read(work)?).map(|()| ExitCode::SUCCESS),
        _ => bail!("the launcher runs this program for srun --container-image; it has no use by itself"),
    }
}

fn read<Content: DeserializeOwned>(json: &OsStr) -> Result<Content> {
    serde_json::from_slice(json.as_encoded_bytes()).context("cannot read the launcher's order")
}
