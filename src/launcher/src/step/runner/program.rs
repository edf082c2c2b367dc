//! Turns what `srun` assigns to this node into a [`Program`].

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::{env, mem};

use hpcq_launcher::{inheritance, link};
use hpcq_protocol::history::Step;
use hpcq_protocol::launch::Payload;

use crate::container;
use crate::environment::{self, job_variables};
use crate::error::{self, Result};
use crate::job::Job;
use crate::pod::directories;
use crate::pod::file_names::Names;
use crate::pod::machine::Machine;
use crate::step::described;
use crate::step::messages::{Assignment, FromRunner, Input};
use crate::step::running::{FILES_PER_TASK, Program, TaskInput, TaskStreams};
use crate::tasks::output::{Files, Log};
use crate::tasks::processes;
use crate::tasks::relay::Style;

/// `log` leads to `srun`.
pub fn prepare(assignment: &Assignment, job: &Job, log: Log) -> Result<Program> {
    let layout = &assignment.layout;
    inheritance::set_umask(assignment.umask);
    processes::allow_open_files(layout.ranks.len() * FILES_PER_TASK).map_err(error::setup)?;
    let mut tasks = layout.tasks(job, &Machine::saved(&job.paths)?)?;
    let mut directory = PathBuf::from(&assignment.directory);
    if let Err(cause) = directories::check_access(&directory) {
        let lost = error::file("enter", &mem::replace(&mut directory, directories::temporary(&job.paths)?))(cause);
        let note = format!("hpcq: warning: on {}, {lost}; starting in {}", job.own_node, directory.display());
        let is_wanted = !assignment.commands.first().is_some_and(|command| container::chooses_directory(command));
        tasks.iter_mut().take(is_wanted.into()).for_each(|task| task.setup.notes.push(note.clone()));
    }
    let mut files = Files::new(log.clone(), assignment.streams.append);
    let open = |rank: &u32| open_streams(assignment, job, *rank, &directory, &log, &mut files);
    let streams: Vec<_> = layout.ranks.iter().map(open).collect::<Result<_>>()?;
    for (task, command) in tasks.iter_mut().zip(assignment.commands.iter().cycle()) {
        task.command = Some(command.clone());
        (task.setup.own_prolog, task.setup.is_of_srun) = (assignment.task_prolog.clone(), true);
        task.variables.0.extend(assignment.option_variables.clone());
    }
    let mut step = Step {
        submit_line: assignment.submit_line.clone(),
        time_limit_seconds: assignment.endings.time_limit_seconds,
        ..described::tasks(job, layout, Some(&assignment.name), None)
    };
    step.allocated.memory_megabytes = assignment.endings.mebibytes.or(step.allocated.memory_megabytes);
    Ok(Program {
        step: Some(step),
        variables: variables(assignment, job, &directory)?,
        pmi: assignment.pmi.as_ref().map(|world| world.serve(layout, job)).transpose()?,
        tasks: tasks.into_iter().zip(streams).collect(),
        command_line: Vec::new(),
        task_epilog: assignment.task_epilog.clone(),
        limits: assignment.limits.clone(),
        directory,
    })
}

fn open_streams(
    Assignment { layout, streams, file_name, .. }: &Assignment,
    job: &Job,
    rank: u32,
    directory: &Path,
    log: &Log,
    files: &mut Files,
) -> Result<TaskStreams> {
    let names = Names { job, job_name: file_name, step: Some(layout.step), node_id: layout.node_id, rank };
    let path = |pattern: &str| directory.join(names.fill(pattern));
    let open = |path: PathBuf| File::open(&path).map_err(error::file("open the input file", &path));
    let input = match (&streams.input, streams.terminal) {
        (_, Some(window)) if rank == 0 => TaskInput::Terminal(window),
        (Input::File(pattern), _) => TaskInput::File(open(path(pattern))?),
        (Input::Task(reader), _) if *reader != rank => TaskInput::File(open(path("none"))?),
        (Input::Task(_) | Input::AllTasks, _) => TaskInput::Srun,
    };
    let mut logs = |pattern: &Option<String>, header: FromRunner| -> Result<Vec<Log>> {
        let file = pattern.as_ref().map(|pattern| files.open(&path(pattern))).transpose()?;
        let is_shown = streams.terminal.is_none() || rank == 0;
        Ok(if is_shown { vec![file.unwrap_or_else(|| log.framed(link::message(&header)))] } else { Vec::new() })
    };
    let output = logs(&streams.output, FromRunner::Output)?;
    let error = (!streams.merged).then(|| logs(&streams.error, FromRunner::Error)).transpose()?;
    let style = match (streams.labelled, streams.unbuffered) {
        (true, _) => Style::Labelled(format!("{rank:0$}: ", (layout.task_count - 1).to_string().len())),
        (false, true) => Style::AtOnce,
        (false, false) => Style::Lines,
    };
    Ok(TaskStreams { input, output, error, style })
}

/// `srun`'s variables, with whatever describes its node or its own step replaced by this node's.
fn variables(assignment: &Assignment, job: &Job, directory: &Path) -> Result<BTreeMap<OsString, OsString>> {
    let is_local = |name: &OsString| name.to_str().is_some_and(environment::is_local);
    let mut variables: BTreeMap<_, _> =
        env::vars_os().filter(|(name, _)| assignment.adds_to_pods_variables || is_local(name)).collect();
    if assignment.adds_to_pods_variables {
        let mut bare = job.clone();
        bare.launch.payload = Payload::default();
        bare.launch.submitter.iter_mut().for_each(|submitter| submitter.variables.clear());
        variables.extend(environment::of_job(&bare, directory)?.0.to_os());
    }
    variables.extend(assignment.variables.iter().filter(|(name, _)| !is_local(name)).cloned());
    variables.extend(job_variables::of_node(job).to_os());
    let of_srun = variables.remove(OsStr::new("PWD"));
    variables.insert("PWD".into(), environment::pwd(directory, of_srun));
    Ok(variables)
}
