//! The pod's log and the job's output files.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};
use std::{mem, thread};

use hpcq_launcher::link;
use tokio::io::AsyncWriteExt;
use tokio::net::tcp::OwnedWriteHalf;
use tokio::sync::mpsc;

use crate::error::{self, Result};

const WAITING_CHUNKS: usize = 16;

/// The job's error file, where Slurm's users look for why a job ended.
static ERROR_FILE: Mutex<Option<Log>> = Mutex::new(None);

type Keep = Box<dyn Fn(&[u8]) + Send + Sync>;

/// Gets a copy of all that this process writes to the pod's log.
static KEEP: OnceLock<Keep> = OnceLock::new();

/// From now on `keep` gets a copy of the pod's log. It must not wait for long.
pub fn keep_log_with(keep: impl Fn(&[u8]) + Send + Sync + 'static) {
    let _ = KEEP.set(Box::new(keep));
}

fn keep(bytes: &[u8]) {
    KEEP.get().into_iter().for_each(|keep| keep(bytes));
}

/// Prints the launcher's own line. Tasks never write to this stream, so their output cannot hold it up.
pub fn say(message: impl Display) {
    let line = format!("hpcq: {message}\n").into_bytes();
    keep(&line);
    // A broken log is no reason to end a job.
    let _ = io::stderr().write_all(&line);
    if let Ok(Some(file)) = ERROR_FILE.lock().as_deref() {
        let _ = file.chunks.try_send(line);
    }
}

/// From now on the launcher's own lines go to this file too.
pub fn copy_messages_to(file: Option<Log>) {
    if let Ok(mut copy) = ERROR_FILE.lock() {
        *copy = file;
    }
}

/// A destination for output: a stream, a file or a connection.
///
/// A thread writes it, so that a slow reader holds up the tasks but never the time limit.
#[derive(Clone)]
pub struct Log {
    chunks: mpsc::Sender<Vec<u8>>,
    /// Carries nothing. Its receiver closes when the last copy is dropped.
    in_use: mpsc::Sender<()>,
    /// Goes before each chunk, which is then sent as a frame.
    header: Option<Vec<u8>>,
}

impl Log {
    /// The receiver closes when this log and those made from it are gone, and all is written.
    pub fn open(writer: impl Write + Send + 'static) -> io::Result<(Self, mpsc::Receiver<()>)> {
        let (in_use, written) = mpsc::channel(1);
        Ok((Self::start(in_use, flushing(writer))?, written))
    }

    /// Like [`Self::open`], for the pod's log.
    pub fn of_pod() -> io::Result<(Self, mpsc::Receiver<()>)> {
        let ((in_use, written), mut print) = (mpsc::channel(1), flushing(io::stdout()));
        let write = move |chunk: &[u8]| {
            keep(chunk);
            print(chunk);
        };
        Ok((Self::start(in_use, write)?, written))
    }

    /// Like [`Self::open`], for a connection. Once the connection is lost, output is dropped.
    pub fn to_connection(mut connection: OwnedWriteHalf) -> (Self, mpsc::Receiver<()>) {
        let ((in_use, written), (chunks, mut waiting)) = (mpsc::channel(1), mpsc::channel::<Vec<u8>>(WAITING_CHUNKS));
        let still_writing = in_use.clone();
        tokio::spawn(async move {
            while let Some(chunk) = waiting.recv().await
                && connection.write_all(&chunk).await.is_ok()
            {}
            drop((connection, still_writing));
        });
        (Self { chunks, in_use, header: None }, written)
    }

    /// A second log, for which this one's receiver waits too.
    pub fn another(&self, writer: impl Write + Send + 'static) -> io::Result<Self> {
        Self::start(self.in_use.clone(), flushing(writer))
    }

    /// The same log, for one of several streams that share a connection.
    pub fn framed(&self, header: Vec<u8>) -> Self {
        Self { header: Some(header), ..self.clone() }
    }

    fn start(in_use: mpsc::Sender<()>, mut write: impl FnMut(&[u8]) + Send + 'static) -> io::Result<Self> {
        let (chunks, mut waiting) = mpsc::channel::<Vec<u8>>(WAITING_CHUNKS);
        let still_writing = in_use.clone();
        thread::Builder::new().spawn(move || {
            while let Some(chunk) = waiting.blocking_recv() {
                write(&chunk);
            }
            drop((write, still_writing));
        })?;
        Ok(Self { chunks, in_use, header: None })
    }

    pub async fn write(&self, chunk: Vec<u8>) {
        let chunk = match &self.header {
            Some(header) => [header.as_slice(), &link::frame(&chunk)].concat(),
            None => chunk,
        };
        let _ = self.chunks.send(chunk).await;
    }
}

/// Writes each chunk at once. What a broken stream refuses is dropped.
fn flushing(mut writer: impl Write) -> impl FnMut(&[u8]) {
    move |chunk| drop(writer.write_all(chunk).and_then(|()| writer.flush()))
}

/// Opens each output file once, however many tasks share it.
pub struct Files {
    log: Log,
    append: bool,
    /// Other nodes may write the same files.
    pub are_shared: bool,
    opened: BTreeMap<PathBuf, Log>,
}

impl Files {
    /// Whoever waits for `log` to be written waits for the files too.
    pub fn new(log: Log, append: bool) -> Self {
        Self { log, append, are_shared: false, opened: BTreeMap::new() }
    }

    pub fn open(&mut self, path: &Path) -> Result<Log> {
        if !self.opened.contains_key(path) {
            self.opened.insert(path.to_owned(), self.start(path).map_err(error::file("open the output file", path))?);
        }
        Ok(self.opened[path].clone())
    }

    /// Writes always go to the end, because other tasks and nodes may share the file.
    fn start(&self, path: &Path) -> io::Result<Log> {
        let mut file = File::options().create(true).append(true).open(path)?;
        if !self.append && file.metadata()?.is_file() {
            file.set_len(0)?;
        }
        let (path, is_shared) = (path.to_owned(), self.are_shared);
        let mut has_warned = false;
        Log::start(self.log.in_use.clone(), move |chunk| {
            // On NFS two machines that append at once overwrite each other, unless they lock. A file system without
            // locks, such as some mounts of Lustre, needs none for this.
            let is_locked = is_shared && file.lock().is_ok();
            if let Err(cause) = file.write_all(chunk)
                && !mem::replace(&mut has_warned, true)
            {
                say(format_args!("warning: {}", error::file("write", &path)(cause)));
            }
            if is_locked {
                let _ = file.unlock();
            }
        })
    }
}

/// Ends the process as PIPE would, so that `srun yes | head` comes to an end.
pub struct QuitOnBrokenPipe<W>(pub W);

impl<W: Write> Write for QuitOnBrokenPipe<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).inspect_err(quit_on_broken_pipe)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush().inspect_err(quit_on_broken_pipe)
    }
}

fn quit_on_broken_pipe(error: &io::Error) {
    if error.kind() == io::ErrorKind::BrokenPipe {
        std::process::exit(128 + rustix::process::Signal::PIPE.as_raw());
    }
}
