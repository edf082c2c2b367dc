//! This node's script or command, with its tasks' files open. It is checked before any node starts.

use std::fs::File;
use std::io;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use hpcq_launcher::inheritance;
use hpcq_protocol::launch::{Launch, Streams};
use hpcq_types::bytes;

use crate::environment::profile::Profile;
use crate::environment::{self, Variables, job_variables, script};
use crate::error::Error;
use crate::job::Job;
use crate::paths::Paths;
use crate::pod::file_names::Names;
use crate::pod::machine::Machine;
use crate::pod::{directories, memory};
use crate::step::layout::{self, NodeLayout, Task};
use crate::step::pmi;
use crate::tasks::output::{self, Log, say};
use crate::tasks::relay::Style;
use crate::tasks::{TaskCommand, Tasks};

pub struct Program {
    command_line: Vec<String>,
    working_directory: PathBuf,
    variables: Variables,
    tasks: Vec<(Task, TaskFiles)>,
    pmi: Option<pmi::Server>,
}

struct TaskFiles {
    input: File,
    output: Vec<Log>,
    error: Option<Vec<Log>>,
}

impl Program {
    pub fn prepare(
        job: &Job,
        paths: &Paths,
        machine: &Machine,
        head_address: IpAddr,
        log: &Log,
    ) -> Result<Self, Error> {
        let launch = &job.launch;
        let working_directory = directories::working(launch)?;
        let submitter = launch.submitter.clone().unwrap_or_default();
        // Set it now, so that it applies to the output files as well as to the tasks.
        submitter.umask.into_iter().for_each(inheritance::set_umask);
        let mut pmi = None;
        let mut tasks = if job.has_script() {
            vec![Task { variables: job_variables::of_script(job), ..Task::default() }]
        } else {
            let ranks = layout::ranks_of_command(job)?;
            let layout = NodeLayout::of_command(job, ranks[job.own_rank()].clone(), head_address);
            if !pmi::is_for_mpirun(&launch.command, layout.task_count) {
                pmi = Some(pmi::Server::new(&layout, pmi::process_mapping(&ranks), paths));
            }
            layout.tasks(job, machine)?
        };
        let mut files = output::Files::new(log.clone(), launch.streams.append);
        files.are_shared = !job.has_script() && job.nodes.len() > 1;
        let mut opener = Opener { job, log, directory: &working_directory, files };
        let files: Vec<_> = tasks.iter().map(|task| opener.files(task.rank)).collect::<Result<_, _>>()?;
        output::copy_messages_to(
            files.first().and_then(|files| files.error.as_ref().unwrap_or(&files.output).get(1)).cloned(),
        );
        warn_of_lost_directory(job, &working_directory);

        let (limits, limit_warning) = inheritance::admit(submitter.limits, submitter.propagate);
        let memory_score = memory::score_for_tasks(launch.memory_mebibytes);
        for Task { setup, .. } in &mut tasks {
            (setup.limits, setup.memory_score) = (limits.clone(), memory_score);
        }
        let (mut variables, warnings) = environment::of_job(job, paths, &working_directory)?;
        warnings.into_iter().chain(limit_warning).filter(|_| job.is_head()).for_each(say);
        let profile = Profile::prepare(job, paths)?;
        let command_line = if job.has_script() {
            let (interpreter, script) = script::prepare(launch, paths)?;
            profile.around_script(interpreter, script, &launch.arguments, &mut variables)
        } else {
            profile.around_command(launch.command.clone(), &mut variables)
        };
        Ok(Self { command_line, working_directory, variables, pmi, tasks: tasks.into_iter().zip(files).collect() })
    }

    /// Starts the tasks. Returns their PMI server, in case they are an MPI program.
    pub fn start(mut self, running: &mut Tasks) -> Option<pmi::Server> {
        for (task, files) in std::mem::take(&mut self.tasks) {
            running.start(task.rank, self.command(&task, files));
        }
        self.pmi
    }

    fn command(&self, task: &Task, files: TaskFiles) -> io::Result<TaskCommand> {
        let mut command = task.setup.command()?;
        command
            .args(self.command_line.iter().map(bytes::to_os))
            .envs(self.variables.to_os().chain(task.variables.to_os()));
        command.current_dir(&self.working_directory).stdin(files.input);
        let command = TaskCommand::new(command, files.output, files.error, &Style::Lines)?;
        match self.pmi.as_ref().zip(task.rank) {
            Some((pmi, rank)) => pmi.attach(rank, command),
            None => Ok(command),
        }
    }
}

fn warn_of_lost_directory(job: &Job, working_directory: &Path) {
    if let Some(lost) = job.launch.submitter.as_ref().and_then(|submitter| submitter.directory.as_ref())
        && directories::of_submitter(&job.launch).is_none()
        && job.launch.working_directory.is_none()
        && job.is_head()
    {
        let instead = working_directory.display();
        say(format_args!("warning: the job was submitted from {lost}, which its pod lacks, so it starts in {instead}"));
    }
}

/// Finds and opens each task's files.
struct Opener<'a> {
    job: &'a Job,
    log: &'a Log,
    directory: &'a Path,
    files: output::Files,
}

impl Opener<'_> {
    fn files(&mut self, rank: Option<u32>) -> Result<TaskFiles, Error> {
        let (job, directory) = (self.job, self.directory);
        let Launch { streams: Streams { output, error, input, .. }, job_name, array, .. } = &job.launch;
        let names = Names { job, job_name, step: rank.map(|_| 0), node_id: job.own_rank(), rank: rank.unwrap_or(0) };
        let path = |pattern: &str| directory.join(names.fill(pattern));
        let usual = if array.is_some() { "slurm-%A_%a.out" } else { "slurm-%j.out" };
        let usual = directories::is_on_volume(&job.launch, directory).then_some(usual);
        let (output_path, error_path) = (output.as_deref().or(usual).map(path), error.as_deref().map(path));
        let input = path(input.as_deref().unwrap_or("none"));
        let is_lost = |path: &PathBuf| !path.starts_with("/dev") && !directories::is_on_volume(&job.launch, path);
        let lost = output_path.clone().filter(|path| rank.is_none() && is_lost(path));
        let files = TaskFiles {
            input: File::open(&input).map_err(Error::file("open the input file", &input))?,
            error: match error_path.filter(|path| Some(path) != output_path.as_ref()) {
                Some(path) => Some(self.logs(Some(path), true)?),
                None => None,
            },
            output: self.logs(output_path, output.is_some())?,
        };
        if let Some(lost) = lost.as_deref().map(Path::display) {
            say(format_args!("warning: {lost} is on no volume and ends with the job; hpcq logs keeps the output"));
        }
        Ok(files)
    }

    /// The pod's log, and then the file. A file that cannot be opened is an error only if the job asked for it.
    fn logs(&mut self, path: Option<PathBuf>, was_asked_for: bool) -> Result<Vec<Log>, Error> {
        let mut logs = vec![self.log.clone()];
        let Some(path) = path else { return Ok(logs) };
        match self.files.open(&path) {
            Ok(file) => logs.push(file),
            Err(error) if was_asked_for => return Err(error),
            Err(error) => say(format_args!("warning: {error}")),
        }
        Ok(logs)
    }
}
