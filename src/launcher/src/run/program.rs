//! Turns the job's script or command into this node's [`Program`].

use std::fs::File;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::{env, iter};

use hpcq_launcher::inheritance;
use hpcq_protocol::interactive::HOLD;
use hpcq_protocol::launch::{Launch, Streams};
use hpcq_types::bytes;

use crate::container;
use crate::environment::{self, job_variables, profile, script};
use crate::error::{self, Result};
use crate::history::Outbox;
use crate::job::Job;
use crate::pod::directories;
use crate::pod::file_names::Names;
use crate::pod::machine::Machine;
use crate::step::layout::{self, NodeLayout, Task};
use crate::step::running::{Program, TaskInput, TaskStreams};
use crate::step::{described, pmi};
use crate::tasks::output::{self, Files, Log, say};
use crate::tasks::relay::Style;

/// `log` is the pod's.
pub fn prepare(
    job: &Job,
    machine: &Machine,
    head_address: IpAddr,
    log: &Log,
    history: Option<&Outbox>,
) -> Result<Program> {
    let launch = &job.launch;
    let directory = directories::working(launch)?;
    let submitter = launch.submitter.clone().unwrap_or_default();
    // Set it now, so that it applies to the output files as well as to the tasks.
    submitter.umask.into_iter().for_each(inheritance::set_umask);
    let (mut pmi, mut step) = (None, None);
    let tasks = if job.has_script() {
        vec![Task { variables: job_variables::of_script(job), ..Task::default() }]
    } else {
        let ranks = layout::ranks_of_command(job)?;
        let layout = NodeLayout::of_command(job, ranks[job.own_rank()].clone(), head_address);
        let nodes = Vec::from_iter(job.nodes.iter().map(String::as_str).zip(ranks.iter().map(Vec::as_slice)));
        let world = pmi::World::of(pmi::Asked { nodes: &nodes, kind: None });
        pmi = world.map(|world| world.serve(&layout, job)).transpose()?;
        step = Some(described::tasks(job, &layout, None, launch.command.first().map(bytes::to_os).as_deref()));
        layout.tasks(job, machine)?
    };
    let mut files = Files::new(log.clone(), launch.streams.append);
    files.are_shared = !job.has_script() && job.nodes.len() > 1;
    let open = |task: &Task| open_streams(job, task.rank, &directory, log, &mut files);
    let (streams, have_files): (Vec<_>, Vec<_>) = tasks.iter().map(open).collect::<Result<_>>()?;
    if let Some(history) = history.filter(|_| !have_files.contains(&false)) {
        history.note_file();
    }
    let error_file = streams.first().and_then(|first| first.error.as_ref().unwrap_or(&first.output).get(1));
    output::copy_messages_to(error_file.cloned());
    if let Some(lost) = &submitter.directory
        && directories::of_submitter(launch).is_none()
        && launch.working_directory.is_none()
        && job.is_head()
    {
        let instead = directory.display();
        say(format_args!("warning: the job was submitted from {lost}, which its pod lacks, so it starts in {instead}"));
    }

    let (limits, limit_warning) = inheritance::admit(submitter.limits, submitter.propagate);
    let (mut variables, warnings) = environment::of_job(job, &directory)?;
    warnings.into_iter().chain(limit_warning).filter(|_| job.is_head()).for_each(say);
    let command_line = if job.has_script() {
        let (interpreter, script) = script::prepare(job)?;
        // As in Slurm, a job of srun or salloc has no batch step.
        step = (!is_keepalive(&interpreter)).then(|| described::script(job));
        profile::around_script(job, interpreter, script, &mut variables)?
    } else {
        profile::around_command(job, launch.command.clone(), &mut variables)?
    };
    let command_line = command_line.iter().map(bytes::to_os).collect();
    Ok(Program {
        // What is no step is the keepalive of srun or salloc, which is the launcher itself.
        command_line: if step.is_some() { container::around_job(job, command_line)? } else { command_line },
        variables: env::vars_os().chain(variables.to_os()).collect(),
        tasks: tasks.into_iter().zip(streams).collect(),
        directory,
        limits,
        pmi,
        task_epilog: None,
        step,
    })
}

fn is_keepalive(interpreter: &[String]) -> bool {
    matches!(interpreter, [program, argument] if argument == HOLD && Path::new(program).canonicalize().ok() == env::current_exe().ok())
}

/// Each stream goes to the pod's log, and then to its file if it has one.
///
/// Also returns whether both streams have a file on a volume, or `/dev/null`, so that the history need keep little.
fn open_streams(
    job: &Job,
    rank: Option<u32>,
    directory: &Path,
    log: &Log,
    files: &mut Files,
) -> Result<(TaskStreams, bool)> {
    let Launch { streams: Streams { output, error, input, .. }, job_name, array, .. } = &job.launch;
    let names = Names { job, job_name, step: rank.map(|_| 0), node_id: job.own_rank(), rank: rank.unwrap_or(0) };
    let path = |pattern: &str| directory.join(names.fill(pattern));
    let usual = if array.is_some() { "slurm-%A_%a.out" } else { "slurm-%j.out" };
    let usual = directories::is_on_volume(&job.launch, directory).then_some(usual);
    let output_path = output.as_deref().or(usual).map(path);
    let error_path = error.as_deref().map(path).filter(|path| Some(path) != output_path.as_ref());

    let input = path(input.as_deref().unwrap_or("none"));
    let input = TaskInput::File(File::open(&input).map_err(error::file("open the input file", &input))?);
    let error = error_path.as_ref().map(|path| files.open(path)).transpose()?.map(|file| vec![log.clone(), file]);
    let output_file = match output_path.as_ref().map(|path| files.open(path)).transpose() {
        // The job did not ask for this file, and can do without it.
        Err(error) if output.is_none() => {
            say(format_args!("warning: {error}"));
            None
        }
        opened => opened?,
    };
    let is_kept = |path: &PathBuf| path == Path::new("/dev/null") || directories::is_on_volume(&job.launch, path);
    let has_file = output_file.is_some() && output_path.iter().chain(&error_path).all(is_kept);
    let is_lost = |path: &PathBuf| !path.starts_with("/dev") && !directories::is_on_volume(&job.launch, path);
    if let Some(lost) = output_path.filter(|path| rank.is_none() && is_lost(path)).as_deref().map(Path::display) {
        say(format_args!("warning: {lost} is on no volume and ends with the job; hpcq logs keeps the output"));
    }
    let output = iter::once(log.clone()).chain(output_file).collect();
    Ok((TaskStreams { input, output, error, style: Style::Lines }, has_file))
}
