//! Scripts and steps that run in another image than their pod's, or with other mounts.
//!
//! A task's command line gets the launcher's [`SUBCOMMAND`] before it, with a [`Choice`]. On the task's node that hands
//! over to `hpcq-image`, unless a directory and variables are all that has to change.

mod choice;

use std::ffi::OsString;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, bail, ensure};
use hpcq_protocol::container::{Container, ENTER, INSTALLED_PROGRAM, Order, PULL_SECRETS_DIRECTORY, Root};
use hpcq_slurm::options::Settings;
use hpcq_types::bytes;

use self::choice::{Choice, Surroundings};
use crate::error::{self, Result};
use crate::job::Job;
use crate::paths::Paths;
use crate::tasks::exec;

pub const SUBCOMMAND: &str = "enter-image";
/// Set for what runs in a container. Like all variables that begin so, it is not carried to a step or to another job.
const IS_INSIDE: &str = "HPCQ_LAUNCHER_IN_CONTAINER";
const NO_NAMESPACES: &str = "needs user namespaces, which the site has not turned on, or this node has no agent; \
    ask an administrator for settings.jobs.userNamespaces, or give sbatch an image from a registry";

/// The command line of each of a step's tasks. `srun` calls this before it asks for the step.
pub fn around(settings: &Settings, job: &Job, command: Vec<OsString>) -> Result<Vec<OsString>> {
    let directory = bytes::os_to_text(env::current_dir().unwrap_or_else(|_| "/".into()));
    let surroundings = Surroundings { is_inside: env::var_os(IS_INSIDE).is_some(), ..surroundings(job) };
    wrap(&Choice::of_step(settings, &directory, &surroundings), job, command)
}

/// The same for the job's own script or command.
pub fn around_job(job: &Job, command: Vec<OsString>) -> Result<Vec<OsString>> {
    wrap(&Choice::of_job(&surroundings(job)), job, command)
}

/// Whether such a command line names a directory for its task, which may be one that only the container has.
pub fn chooses_directory(command: &[OsString]) -> bool {
    let [_, subcommand, choice, ..] = command else { return false };
    let choice = serde_json::from_slice::<Choice>(choice.as_encoded_bytes());
    subcommand == SUBCOMMAND && choice.is_ok_and(|choice| choice.container.working_dir.is_some())
}

fn surroundings(job: &Job) -> Surroundings<'_> {
    let has_namespaces = job.paths.path(INSTALLED_PROGRAM).exists();
    Surroundings {
        of_job: job.launch.container.clone(),
        image_of_job: &job.launch.image,
        has_namespaces,
        is_inside: false,
    }
}

fn wrap(choice: &Choice, job: &Job, command: Vec<OsString>) -> Result<Vec<OsString>> {
    if choice.changes_nothing() {
        return Ok(command);
    }
    check(choice, &job.paths)?;
    let start = [env::current_exe()?.into(), SUBCOMMAND.into(), serde_json::to_string(choice)?.into()];
    Ok(start.into_iter().chain(command).collect())
}

fn check(choice: &Choice, paths: &Paths) -> Result<()> {
    let missing = choice.needs_namespaces_for().filter(|_| !paths.path(INSTALLED_PROGRAM).exists());
    missing.map_or(Ok(()), |option| bail!("--{option}: it {NO_NAMESPACES}"))
}

/// Becomes a task's program, in the container that [`around`] has chosen.
pub fn enter(arguments: &[OsString], paths: &Paths) -> Result<i32> {
    let [choice, program, words @ ..] = arguments else { bail!("{SUBCOMMAND} needs a container and a program") };
    let choice: Choice = serde_json::from_slice(choice.as_encoded_bytes()).context("cannot read the container")?;
    check(&choice, paths)?;
    let (has_namespaces, Choice { container, root, variables }) = (choice.needs_namespaces_for().is_some(), choice);
    let mut command = Command::new(if has_namespaces { paths.path(INSTALLED_PROGRAM).into() } else { program.clone() });
    command.env(IS_INSIDE, "1").envs(variables.iter().map(|(name, value)| (name, bytes::to_os(value))));
    // The pod's mounts stay, so a home is left out by naming another.
    if container.mount_home == Some(false) && container.image_file.is_none() && root == Root::Pod {
        let empty = paths.shared("empty-home");
        fs::create_dir_all(&empty).map_err(error::file("create", &empty))?;
        command.env("HOME", empty);
    }
    if has_namespaces {
        command.arg(ENTER).arg(serde_json::to_string(&order(container, root, paths)?)?).arg(program);
    } else if let Some(directory) = container.working_dir.as_deref().map(bytes::to_path) {
        ensure!(directory.is_dir(), "--container-workdir: the job has no directory {}", directory.display());
        command.env("PWD", &directory).current_dir(directory);
    }
    Ok(exec::replace_with(command.args(words)))
}

fn order(container: Container, root: Root, paths: &Paths) -> Result<Order> {
    let launch = Job::read(paths)?.launch;
    let own = launch.required_volumes.into_iter().map(|volume| volume.path);
    Ok(Order {
        container,
        root,
        store: paths.shared("containers"),
        pull_secrets: paths.path(PULL_SECRETS_DIRECTORY),
        home: launch.user.home,
        volumes: launch.mounts.into_iter().chain(own).collect(),
        commands: paths.commands(),
        program: paths.path(INSTALLED_PROGRAM),
    })
}
