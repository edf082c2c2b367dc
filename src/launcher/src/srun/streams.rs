//! `srun`'s own end of a step's streams: its files, its standard input and its terminal.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::thread;

use rustix::termios::{self, OptionalActions, Termios};
use tokio::sync::mpsc;

use super::options::Options;
use crate::error::Error;
use crate::file_names::{self, Names};
use crate::output::{Files, Log};
use crate::step::wire::{Input, Streams, Window};

const INPUT_CHUNK_BYTES: usize = 32 * 1024;
const USUAL_WINDOW: Window = Window { rows: 24, columns: 80 };

pub struct Ends {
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
) -> Result<(Streams, Ends), Error> {
    let on_nodes = |pattern: &Option<String>| pattern.clone().filter(|pattern| file_names::differs_by_task(pattern));
    let append = options.append.unwrap_or(names.job.launch.streams.append);
    let mut files = Files::new(stdout.clone(), append);
    let mut here = |pattern: &Option<String>, otherwise: Log| match pattern {
        Some(pattern) if !file_names::differs_by_task(pattern) && pattern != "all" => {
            files.open(&directory.join(names.fill(pattern)))
        }
        _ => Ok(otherwise),
    };
    let (input, source): (_, Option<Box<dyn Read + Send>>) = match options.input.as_deref() {
        _ if options.terminal => (Input::Task(0), Some(Box::new(io::stdin()))),
        None | Some("all") => (Input::AllTasks, Some(Box::new(io::stdin()))),
        Some(pattern) if pattern == "none" || file_names::differs_by_task(pattern) => {
            (Input::File(pattern.into()), None)
        }
        Some(text) => match text.parse() {
            Ok(rank) => (Input::Task(rank), Some(Box::new(io::stdin()))),
            Err(_) => {
                let path = directory.join(names.fill(text));
                (Input::AllTasks, Some(Box::new(File::open(&path).map_err(Error::file("open the input file", &path))?)))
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
        terminal: options.terminal.then(window),
    };
    Ok((streams, Ends { input: source, output: here(&options.output, stdout)?, error: here(&options.error, stderr)? }))
}

/// Gives chunks, and an empty one at the end. A thread reads, since a file or a terminal cannot be polled.
pub fn read_ahead(source: Option<Box<dyn Read + Send>>) -> io::Result<mpsc::Receiver<Vec<u8>>> {
    let (sender, chunks) = mpsc::channel(1);
    let Some(mut source) = source else { return Ok(chunks) };
    thread::Builder::new().spawn(move || {
        let mut buffer = vec![0; INPUT_CHUNK_BYTES];
        loop {
            let count = match source.read(&mut buffer) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                count => count.unwrap_or(0),
            };
            if sender.blocking_send(buffer[..count].to_vec()).is_err() || count == 0 {
                return;
            }
        }
    })?;
    Ok(chunks)
}

pub fn window() -> Window {
    termios::tcgetwinsize(io::stdin()).map_or(USUAL_WINDOW, |size| Window { rows: size.ws_row, columns: size.ws_col })
}

/// While it lives, keys go to the task's terminal untouched.
pub struct RawTerminal(Termios);

impl RawTerminal {
    /// None when standard input is not a terminal.
    pub fn enter() -> Option<Self> {
        let before = termios::tcgetattr(io::stdin()).ok()?;
        let mut raw = before.clone();
        raw.make_raw();
        termios::tcsetattr(io::stdin(), OptionalActions::Now, &raw).ok()?;
        Some(Self(before))
    }
}

impl Drop for RawTerminal {
    fn drop(&mut self) {
        let _ = termios::tcsetattr(io::stdin(), OptionalActions::Now, &self.0);
    }
}
