//! A step's tasks on this node, with their variables, directory and streams, checked before any node starts.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, io, mem};

use hpcq_launcher::{inheritance, link, terminal};
use hpcq_protocol::interactive::Window;
use hpcq_protocol::launch::Payload;

use super::input::Readers;
use crate::environment::{self, Variables, job_variables};
use crate::error::Error;
use crate::job::Job;
use crate::paths::Paths;
use crate::pod::directories;
use crate::pod::file_names::Names;
use crate::pod::machine::Machine;
use crate::pod::memory::{self, OomKills};
use crate::step::layout::Task;
use crate::step::messages::{Assignment, FromRunner, Input};
use crate::step::pmi;
use crate::tasks::output::{Files, Log};
use crate::tasks::relay::{Relay, Style};
use crate::tasks::{FILES_PER_TASK, TaskCommand, Tasks, processes};

pub struct PreparedStep {
    assignment: Assignment,
    variables: BTreeMap<OsString, OsString>,
    directory: PathBuf,
    tasks: Vec<(Task, TaskStreams)>,
    terminal: Option<OwnedFd>,
    pub readers: Readers,
    pub memory: OomKills,
    pub pmi: Option<pmi::Server>,
}

/// Where a task's streams lead.
struct TaskStreams {
    /// None when it reads from `srun`.
    input: Option<File>,
    output: Log,
    error: Option<Log>,
}

impl PreparedStep {
    pub fn prepare(assignment: Assignment, paths: &Paths, log: Log) -> Result<Self, Error> {
        let (job, Assignment { layout, streams, .. }) = (Job::read(paths)?, &assignment);
        inheritance::set_umask(assignment.umask);
        processes::allow_open_files(layout.ranks.len() * FILES_PER_TASK).map_err(Error::Setup)?;
        let mut tasks = layout.tasks(&job, &Machine::read(&job, paths))?;
        let memory_score = memory::score_for_tasks(job.launch.memory_mebibytes);
        tasks.iter_mut().for_each(|task| task.setup.memory_score = memory_score);
        let mut directory = PathBuf::from(&assignment.directory);
        if let Err(error) = directories::check_access(&directory) {
            let lost = Error::file("enter", &mem::replace(&mut directory, directories::temporary(paths)?))(error);
            let note = format!("hpcq: warning: on {}, {lost}; starting in {}", job.own_node, directory.display());
            tasks.iter_mut().take(1).for_each(|task| task.setup.notes.push(note.clone()));
        }

        let mut files = Files::new(log.clone(), streams.append);
        let mut open_streams = |rank: u32| -> Result<TaskStreams, Error> {
            let names =
                Names { job: &job, job_name: &assignment.name, step: Some(layout.step), node_id: layout.node_id, rank };
            let path = |pattern: &str| directory.join(names.fill(pattern));
            let mut log_for = |pattern: &Option<String>, header: FromRunner| match pattern {
                Some(pattern) => files.open(&path(pattern)),
                None => Ok(log.framed(link::message(&header))),
            };
            let open = |path: PathBuf| File::open(&path).map_err(Error::file("open the input file", &path));
            Ok(TaskStreams {
                input: match &streams.input {
                    Input::File(pattern) => Some(open(path(pattern))?),
                    Input::Task(reader) if *reader != rank => Some(open(path("none"))?),
                    Input::Task(_) | Input::AllTasks => None,
                },
                output: log_for(&streams.output, FromRunner::Output)?,
                error: (!streams.merged).then(|| log_for(&streams.error, FromRunner::Error)).transpose()?,
            })
        };
        let opened: Vec<_> = layout.ranks.iter().map(|rank| open_streams(*rank)).collect::<Result<_, _>>()?;
        Ok(Self {
            variables: variables(&assignment, &job, paths, &directory)?,
            pmi: assignment.serves_pmi.then(|| pmi::Server::new(layout, assignment.process_mapping.clone(), paths)),
            tasks: tasks.into_iter().zip(opened).collect(),
            terminal: None,
            readers: Readers::default(),
            memory: OomKills::new(paths),
            directory,
            assignment,
        })
    }

    pub fn start(&mut self, running: &mut Tasks) {
        for (task, own) in mem::take(&mut self.tasks) {
            running.start(task.rank, self.command(task, own));
        }
    }

    pub fn resize(&self, window: Window) {
        if let Some(terminal) = &self.terminal {
            terminal::set_window(terminal, window);
        }
    }

    fn command(&mut self, Task { rank, variables, mut setup }: Task, own: TaskStreams) -> io::Result<TaskCommand> {
        let (rank, Assignment { streams, layout, .. }) = (rank.unwrap_or(0), &self.assignment);
        setup.terminal = streams.terminal.is_some() && rank == 0;
        setup.limits.clone_from(&self.assignment.limits);
        let mut command = setup.command()?;
        command.args(&self.assignment.command).env_clear().envs(&self.variables).envs(variables.to_os());
        command.current_dir(&self.directory);
        let style = match (streams.labelled, streams.unbuffered) {
            (true, _) => Style::Labelled(format!("{rank:0$}: ", (layout.task_count - 1).to_string().len())),
            (false, true) => Style::AtOnce,
            (false, false) => Style::Lines,
        };
        let task = match streams.terminal {
            Some(window) if rank == 0 => self.command_in_terminal(command, own.output, window)?,
            Some(_) => {
                command.stdin(Stdio::null());
                TaskCommand::new(command, Vec::new(), None, &style)?
            }
            None => {
                command.stdin(own.input.map_or_else(|| self.new_reader(), |file| Ok(file.into()))?);
                TaskCommand::new(command, vec![own.output], own.error.map(|error| vec![error]), &style)?
            }
        };
        match &self.pmi {
            Some(pmi) => pmi.attach(rank, task),
            None => Ok(task),
        }
    }

    fn new_reader(&mut self) -> io::Result<Stdio> {
        let (reader, writer) = io::pipe()?;
        self.readers.add(writer.into())?;
        Ok(reader.into())
    }

    fn command_in_terminal(&mut self, mut command: Command, output: Log, window: Window) -> io::Result<TaskCommand> {
        let (ours, theirs) = terminal::open()?;
        command.stdin(theirs.try_clone()?).stdout(theirs.try_clone()?).stderr(theirs);
        self.readers.add(ours.try_clone()?)?;
        let output = Relay::new(ours.try_clone()?, vec![output], Style::AtOnce)?;
        self.terminal = Some(ours);
        self.resize(window);
        Ok(TaskCommand { command, output, error: None, inherited: None })
    }
}

/// `srun`'s variables, with whatever describes its node or its own step replaced by this node's.
fn variables(
    assignment: &Assignment,
    job: &Job,
    paths: &Paths,
    directory: &Path,
) -> Result<BTreeMap<OsString, OsString>, Error> {
    let is_local = |name: &OsString| name.to_str().is_some_and(environment::is_local);
    let mut variables: BTreeMap<_, _> =
        env::vars_os().filter(|(name, _)| assignment.adds_to_pods_variables || is_local(name)).collect();
    if assignment.adds_to_pods_variables {
        let mut bare = job.clone();
        bare.launch.payload = Payload::default();
        bare.launch.submitter.iter_mut().for_each(|submitter| submitter.variables.clear());
        variables.extend(environment::of_job(&bare, paths, directory)?.0.to_os());
    }
    variables.extend(assignment.variables.iter().filter(|(name, _)| !is_local(name)).cloned());
    variables.extend(job_variables::of_node(job).to_os());
    variables.extend(Variables(assignment.option_variables.clone()).to_os());
    let of_srun = variables.remove(OsStr::new("PWD"));
    variables.insert("PWD".into(), environment::pwd(directory, of_srun));
    Ok(variables)
}
