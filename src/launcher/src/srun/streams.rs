//! `srun`'s own end of a step's streams: its files and its standard input.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use hpcq_launcher::terminal::ForegroundInput;
use hpcq_slurm::file_pattern::differs_by_task;
use hpcq_slurm::options::Settings;

use crate::error::{self, Error};
use crate::pod::file_names::Names;
use crate::step::messages::{Input, Streams};
use crate::tasks::output::{Files, Log};

pub struct OwnStreams {
    /// None when no task reads from `srun`.
    pub input: Option<Box<dyn Read + Send>>,
    pub output: Log,
    pub error: Log,
}

/// A file that all tasks share is opened here, so that it has one writer. The others are opened on their nodes.
pub fn open(
    settings: &Settings,
    names: &Names<'_>,
    directory: &Path,
    stdout: Log,
    stderr: Log,
) -> Result<(Streams, OwnStreams), Error> {
    let (input, source): (_, Option<Box<dyn Read + Send>>) = match settings.text("input").unwrap_or("all") {
        _ if settings.has("pty") => (Input::Task(0), Some(Box::new(ForegroundInput))),
        "all" => (Input::AllTasks, Some(Box::new(ForegroundInput))),
        pattern if pattern == "none" || differs_by_task(pattern) => (Input::File(pattern.into()), None),
        text if let Ok(rank) = text.parse() => (Input::Task(rank), Some(Box::new(ForegroundInput))),
        pattern => {
            let path = directory.join(names.fill(pattern));
            (Input::AllTasks, Some(Box::new(File::open(&path).map_err(error::file("open the input file", &path))?)))
        }
    };
    let (output, error) = (settings.text("output"), settings.text("error"));
    let streams = Streams {
        input,
        output: output.filter(|pattern| differs_by_task(pattern)).map(str::to_owned),
        error: error.filter(|pattern| differs_by_task(pattern)).map(str::to_owned),
        merged: output.is_some() && (error.is_none() || error == output),
        append: settings.text("open-mode").map_or(names.job.launch.streams.append, |mode| mode == "append"),
        labelled: settings.has("label"),
        unbuffered: settings.has("unbuffered"),
        terminal: settings.has("pty").then(hpcq_launcher::terminal::own_window),
    };
    let mut files = Files::new(stdout.clone(), streams.append);
    let mut here = |pattern: Option<&str>, otherwise: Log| match pattern {
        Some(pattern) if !differs_by_task(pattern) && pattern != "all" => {
            files.open(&directory.join(names.fill(pattern)))
        }
        _ => Ok(otherwise),
    };
    Ok((streams, OwnStreams { input: source, output: here(output, stdout)?, error: here(error, stderr)? }))
}
