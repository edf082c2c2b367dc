//! Inside the container: gives the task its variables and its directory, and becomes its program.

use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, iter};

use anyhow::{Context, Result};
use hpcq_protocol::container::Order;
use hpcq_types::bytes;
use serde::{Deserialize, Serialize};

use crate::description::{APPTAINER_SCRIPTS, Description};
use crate::drivers;
use crate::store::Image;

pub const SUBCOMMAND: &str = "finish";
const USUAL_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// What is set after the image's own variables.
#[derive(Serialize, Deserialize)]
pub struct Last {
    kept: Vec<(String, String)>,
    commands: PathBuf,
}

/// `outside` is the directory that the task had in the pod.
pub fn start(order: &Order, image: &Image, outside: Option<PathBuf>, words: &[OsString]) -> Result<ExitCode> {
    let container = &order.container;
    let (description, has_scripts) = match image {
        Image::Pod => (Description::default(), false),
        Image::Tree { description: Some(description), .. } => (description.clone(), false),
        Image::Tree { .. } => (Description::of_own_root(), Path::new(APPTAINER_SCRIPTS).is_dir()),
    };
    match container.working_dir.as_deref().map(bytes::to_path) {
        Some(asked) => env::set_current_dir(&asked)
            .with_context(|| format!("--container-workdir: cannot enter {}", asked.display()))?,
        None => {
            let of_image = description.working_dir.map(PathBuf::from).filter(|path| path != Path::new("/"));
            // With neither, it stays in the root.
            of_image.into_iter().chain(outside).any(|directory| env::set_current_dir(directory).is_ok());
        }
    }

    let kept = container.keep_env.iter().filter_map(|name| Some((name.clone(), bytes::os_to_text(env::var_os(name)?))));
    let last = Last { kept: kept.collect(), commands: order.commands.clone() };
    let mut command = Command::new(if has_scripts { "/bin/sh" } else { "/proc/self/exe" });
    if has_scripts {
        let script =
            format!("for file in {APPTAINER_SCRIPTS}/*.sh; do [ ! -f \"$file\" ] || . \"$file\"; done; exec \"$@\"");
        command.args(["-c", &script, "sh"]).arg(&order.program);
    }
    command.args([SUBCOMMAND, &serde_json::to_string(&last)?]);
    command.args(description.entrypoint.iter().flatten().filter(|_| container.entrypoint == Some(true))).args(words);
    if description.env.is_some() || has_scripts {
        command.env("PATH", USUAL_PATH);
    }
    let assignments = description.env.iter().flatten().filter_map(|assignment| assignment.split_once('='));
    command.envs(assignments.filter(|(name, _)| !is_the_jobs(name)));
    if container.mount_home == Some(false) && container.remap_root == Some(true) {
        command.env("HOME", "/root");
    }
    Err(command.exec()).context("cannot read the image's variables")
}

/// An image must not choose a task's GPUs or its rank.
fn is_the_jobs(name: &str) -> bool {
    name.is_empty() || name.ends_with("_VISIBLE_DEVICES") || name.starts_with("SLURM_") || name.starts_with("PMI_")
}

/// Returns only if the program cannot be started, with the code that a shell would give.
pub fn finish(last: &Last, words: &[OsString]) -> Result<ExitCode> {
    let (program, arguments) = words.split_first().context("there is no program to run")?;
    let mut command = Command::new(program);
    command.args(arguments).envs(last.kept.iter().map(|(name, value)| (name, bytes::to_os(value))));
    let entries = |name: &str| {
        let kept = last.kept.iter().find(|(kept, _)| kept == name).map(|(_, value)| bytes::to_os(value));
        Vec::from_iter(kept.or_else(|| env::var_os(name)).iter().filter(|it| !it.is_empty()).flat_map(env::split_paths))
    };
    let present = |directories: [&str; 2]| directories.map(PathBuf::from).into_iter().filter(|path| path.is_dir());
    let others = entries("PATH").into_iter().filter(|entry| *entry != last.commands);
    command.env(
        "PATH",
        env::join_paths(iter::once(last.commands.clone()).chain(others).chain(present(drivers::PROGRAMS)))?,
    );
    if present(drivers::LIBRARIES).next().is_some() {
        let libraries = entries("LD_LIBRARY_PATH").into_iter().chain(present(drivers::LIBRARIES));
        command.env("LD_LIBRARY_PATH", env::join_paths(libraries)?);
    }
    if env::var_os("TMPDIR").is_some_and(|path| !Path::new(&path).is_dir()) {
        command.env("TMPDIR", "/tmp");
    }
    command.envs(env::current_dir().map(|directory| ("PWD", directory)));
    let error = command.exec();
    Ok(fail(program, &error))
}

fn fail(program: &OsStr, error: &io::Error) -> ExitCode {
    let (cause, code) = match error.kind() {
        ErrorKind::NotFound if Path::new(program).exists() => ("the image lacks its interpreter or loader".into(), 127),
        ErrorKind::NotFound => ("the container has no such program".into(), 127),
        _ => (error.to_string(), 126),
    };
    let _ = writeln!(io::stderr(), "hpcq: error: cannot start {program:?}: {cause}");
    ExitCode::from(code)
}
