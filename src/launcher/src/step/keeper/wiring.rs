//! Gives a step's tasks their variables, directory and streams.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, io, mem};

use hpcq_launcher::{inheritance, terminal};
use hpcq_protocol::interactive::Window;
use hpcq_protocol::launch::Payload;

use crate::environment::{self, Variables};
use crate::error::Error;
use crate::file_names::Names;
use crate::job::Job;
use crate::machine::Machine;
use crate::memory::{self, KillWatch};
use crate::output::{Files, Log};
use crate::places::Places;
use crate::relay::{Relay, Style};
use crate::share::Task;
use crate::step::input::Readers;
use crate::step::wire::{Assignment, FromKeeper, Input};
use crate::tasks::{FILES_PER_TASK, Tasks, Wired};
use crate::{directories, job_variables, link, pmi, processes};

pub struct Wiring {
    assignment: Assignment,
    variables: BTreeMap<OsString, OsString>,
    directory: PathBuf,
    tasks: Vec<(Task, Ends)>,
    terminal: Option<OwnedFd>,
    pub readers: Readers,
    pub memory: KillWatch,
    pub pmi: Option<pmi::Server>,
}

/// Where a task's streams lead.
struct Ends {
    input: Option<File>,
    output: Log,
    error: Option<Log>,
}

impl Wiring {
    pub fn prepare(assignment: Assignment, places: &Places, log: Log) -> Result<Self, Error> {
        let (job, Assignment { share, streams, .. }) = (Job::read(places)?, &assignment);
        inheritance::set_umask(assignment.umask);
        processes::allow_open_files(share.ranks.len() * FILES_PER_TASK).map_err(Error::Setup)?;
        let mut tasks = share.tasks(&job, &Machine::read(&job, places))?;
        let memory_score = memory::score_for_tasks(job.launch.memory_mebibytes);
        tasks.iter_mut().for_each(|task| task.preamble.memory_score = memory_score);
        let mut directory = PathBuf::from(&assignment.directory);
        if let Err(error) = directories::enter(&directory) {
            let lost = Error::file("enter", &mem::replace(&mut directory, directories::temporary(places)?))(error);
            let note = format!("hpcq: warning: on {}, {lost}; starting in {}", job.own_node, directory.display());
            tasks.iter_mut().take(1).for_each(|task| task.preamble.notes.push(note.clone()));
        }

        let mut files = Files::new(log.clone(), streams.append);
        let mut ends = |rank: u32| -> Result<Ends, Error> {
            let names =
                Names { job: &job, job_name: &assignment.name, step: Some(share.step), node_id: share.node_id, rank };
            let path = |pattern: &str| directory.join(names.fill(pattern));
            let mut lead = |pattern: &Option<String>, heading: FromKeeper| match pattern {
                Some(pattern) => files.open(&path(pattern)),
                None => Ok(log.framed(link::message(&heading))),
            };
            let open = |path: PathBuf| File::open(&path).map_err(Error::file("open the input file", &path));
            Ok(Ends {
                input: match &streams.input {
                    Input::File(pattern) => Some(open(path(pattern))?),
                    Input::Task(reader) if *reader != rank => Some(open(path("none"))?),
                    Input::Task(_) | Input::AllTasks => None,
                },
                output: lead(&streams.output, FromKeeper::Output)?,
                error: (!streams.merged).then(|| lead(&streams.error, FromKeeper::Error)).transpose()?,
            })
        };
        let ends: Vec<_> = share.ranks.iter().map(|rank| ends(*rank)).collect::<Result<_, _>>()?;
        Ok(Self {
            variables: variables(&assignment, &job, places, &directory)?,
            pmi: assignment.serves_pmi.then(|| pmi::Server::new(share, assignment.process_mapping.clone(), places)),
            tasks: tasks.into_iter().zip(ends).collect(),
            terminal: None,
            readers: Readers::default(),
            memory: KillWatch::new(places),
            directory,
            assignment,
        })
    }

    pub fn start(&mut self, running: &mut Tasks) {
        for (task, ends) in mem::take(&mut self.tasks) {
            running.start(task.rank, self.wire(task, ends));
        }
    }

    pub fn resize(&self, window: Window) {
        if let Some(terminal) = &self.terminal {
            hpcq_launcher::terminal::set_window(terminal, window);
        }
    }

    fn wire(&mut self, Task { rank, variables, mut preamble }: Task, ends: Ends) -> io::Result<Wired> {
        let (rank, Assignment { streams, share, .. }) = (rank.unwrap_or(0), &self.assignment);
        preamble.terminal = streams.terminal.is_some() && rank == 0;
        preamble.limits.clone_from(&self.assignment.limits);
        let mut command = preamble.command()?;
        command.args(&self.assignment.command).env_clear().envs(&self.variables).envs(variables.to_os());
        command.current_dir(&self.directory);
        let style = match (streams.labelled, streams.unbuffered) {
            (true, _) => Style::Labelled(format!("{rank:0$}: ", (share.task_count - 1).to_string().len())),
            (false, true) => Style::AtOnce,
            (false, false) => Style::Lines,
        };
        let wired = match streams.terminal {
            Some(window) if rank == 0 => self.wire_terminal(command, ends.output, window)?,
            Some(_) => {
                command.stdin(Stdio::null());
                Wired::new(command, Vec::new(), None, &style)?
            }
            None => {
                command.stdin(ends.input.map_or_else(|| self.new_reader(), |file| Ok(file.into()))?);
                Wired::new(command, vec![ends.output], ends.error.map(|error| vec![error]), &style)?
            }
        };
        match &self.pmi {
            Some(pmi) => pmi.attach(rank, wired),
            None => Ok(wired),
        }
    }

    fn new_reader(&mut self) -> io::Result<Stdio> {
        let (reader, writer) = io::pipe()?;
        self.readers.add(writer.into())?;
        Ok(reader.into())
    }

    fn wire_terminal(&mut self, mut command: Command, output: Log, window: Window) -> io::Result<Wired> {
        let (ours, theirs) = terminal::open()?;
        command.stdin(theirs.try_clone()?).stdout(theirs.try_clone()?).stderr(theirs);
        self.readers.add(ours.try_clone()?)?;
        let output = Relay::new(ours.try_clone()?, vec![output], Style::AtOnce)?;
        self.terminal = Some(ours);
        self.resize(window);
        Ok(Wired { command, output, error: None, inherited: None })
    }
}

/// `srun`'s, with whatever describes its node or its own step replaced by this node's.
fn variables(
    assignment: &Assignment,
    job: &Job,
    places: &Places,
    directory: &Path,
) -> Result<BTreeMap<OsString, OsString>, Error> {
    let is_local = |name: &OsString| name.to_str().is_some_and(environment::is_local);
    let mut variables: BTreeMap<_, _> =
        env::vars_os().filter(|(name, _)| assignment.adds_to_pods_variables || is_local(name)).collect();
    if assignment.adds_to_pods_variables {
        let mut bare = job.clone();
        bare.launch.payload = Payload::default();
        bare.launch.submitter.iter_mut().for_each(|submitter| submitter.variables.clear());
        variables.extend(environment::of_job(&bare, places, directory)?.0.to_os());
    }
    variables.extend(assignment.variables.iter().filter(|(name, _)| !is_local(name)).cloned());
    variables.extend(job_variables::of_node(job).to_os());
    variables.extend(Variables(assignment.option_variables.clone()).to_os());
    let of_srun = variables.remove(OsStr::new("PWD"));
    variables.insert("PWD".into(), environment::spelled(directory, of_srun));
    Ok(variables)
}
