//! `srun`'s own end of a step's streams: its files and its standard input.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use hpcq_launcher::terminal::ForegroundInput;
use hpcq_slurm::file_pattern;

use super::options::Options;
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
    options: &Options,
    names: &Names<'_>,
    directory: &Path,
    stdout: Log,
    stderr: Log,
) -> Result<(Streams, OwnStreams), Error> {
    let on_nodes = |pattern: &Option<String>| pattern.clone().filter(|pattern| file_pattern::differs_by_task(pattern));
    let append = options.append.unwrap_or(names.job.launch.streams.append);
    let mut files = Files::new(stdout.clone(), append);
    let mut here = |pattern: &Option<String>, otherwise: Log| match pattern {
        Some(pattern) if !file_pattern::differs_by_task(pattern) && pattern != "all" => {
            files.open(&directory.join(names.fill(pattern)))
        }
        _ => Ok(otherwise),
    };
    let (input, source): (_, Option<Box<dyn Read + Send>>) = match options.input.as_deref() {
        _ if options.terminal => (Input::Task(0), Some(Box::new(ForegroundInput))),
        None | Some("all") => (Input::AllTasks, Some(Box::new(ForegroundInput))),
        Some(pattern) if pattern == "none" || file_pattern::differs_by_task(pattern) => {
            (Input::File(pattern.into()), None)
        }
        Some(text) => match text.parse() {
            Ok(rank) => (Input::Task(rank), Some(Box::new(ForegroundInput))),
            Err(_) => {
                let path = directory.join(names.fill(text));
                (Input::AllTasks, Some(Box::new(File::open(&path).map_err(error::file("open the input file", &path))?)))
            }
        },
    };
    let streams = Streams {
        input,
        output: on_nodes(&options.output),
        error: on_nodes(&options.error),
        merged: options.output.is_some() && (options.error.is_none() || options.error == options.output),
        append,
        labelled: options.label,
        unbuffered: options.unbuffered,
        terminal: options.terminal.then(hpcq_launcher::terminal::own_window),
    };
    Ok((
        streams,
        OwnStreams { input: source, output: here(&options.output, stdout)?, error: here(&options.error, stderr)? },
    ))
}
