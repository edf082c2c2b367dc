//! Copies the tasks' output to the pod's log, and remembers how each ended.

use std::fmt::Display;
use std::io::{self, PipeReader, Write};
use std::time::Duration;
use std::{mem, thread};

use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep_until};

const CHUNK_BYTES: usize = 64 * 1024;
const TAIL_BYTES: usize = 4096;
/// How long half a line waits for its end, so that tasks do not cut into each other's lines.
const LINE_PATIENCE: Duration = Duration::from_millis(200);

/// Prints the launcher's own line. Tasks never write to this stream, so their output cannot hold it up.
pub fn say(message: impl Display) {
    // A broken log is no reason to end a job.
    let _ = io::stderr().write_all(format!("hpcq: {message}\n").as_bytes());
}

/// The pod's log. A thread writes it, so that a slow reader holds up the tasks but never the time limit.
#[derive(Clone)]
pub struct Log(mpsc::Sender<Vec<u8>>);

impl Log {
    /// The receiver resolves when every clone is gone and all is written.
    pub fn open() -> io::Result<(Self, oneshot::Receiver<()>)> {
        let (sender, mut chunks) = mpsc::channel::<Vec<u8>>(4);
        let (finished, written) = oneshot::channel();
        thread::Builder::new().spawn(move || {
            let mut stdout = io::stdout().lock();
            while let Some(chunk) = chunks.blocking_recv() {
                let _ = stdout.write_all(&chunk).and_then(|()| stdout.flush());
            }
            let _ = finished.send(());
        })?;
        Ok((Self(sender), written))
    }
}

/// One task's output.
pub struct Relay {
    /// None once every writer has closed it.
    pipe: Option<pipe::Receiver>,
    log: Log,
    unwritten: Vec<u8>,
    write_by: Instant,
    tail: Vec<u8>,
}

impl Relay {
    pub fn new(pipe: PipeReader, log: Log) -> io::Result<Self> {
        let pipe = Some(pipe::Receiver::from_owned_fd(pipe.into())?);
        Ok(Self { pipe, log, unwritten: Vec::new(), write_by: Instant::now(), tail: Vec::new() })
    }

    /// Copies until the task exits, hands over its exit code and last lines, then copies for what it left behind.
    pub async fn run(mut self, mut exit: oneshot::Receiver<i32>, ended: impl FnOnce(i32, String)) {
        let exit_code = loop {
            tokio::select! {
                biased;
                exit_code = &mut exit => break exit_code,
                ready = self.read(), if self.pipe.is_some() => self.write(ready).await,
            }
        };
        self.catch_up().await;
        if let Ok(exit_code) = exit_code {
            ended(exit_code, String::from_utf8_lossy(&self.tail).into_owned());
        }
        while self.pipe.is_some() {
            let ready = self.read().await;
            self.write(ready).await;
        }
    }

    /// Waits for news, and returns how many bytes are fit to write. Safe to cancel.
    async fn read(&mut self) -> usize {
        let Some(pipe) = &mut self.pipe else { return self.unwritten.len() };
        let held = self.unwritten.len();
        self.unwritten.reserve_exact(CHUNK_BYTES);
        tokio::select! {
            biased;
            count = pipe.read_buf(&mut self.unwritten) => if !matches!(count, Ok(1..)) {
                self.pipe = None;
                return held;
            },
            () = sleep_until(self.write_by), if held > 0 => return held,
        }
        let line_end = self.unwritten.iter().rposition(|byte| *byte == b'\n');
        if held == 0 || line_end.is_some() {
            self.write_by = Instant::now() + LINE_PATIENCE;
        }
        match line_end {
            Some(end) => end + 1,
            None if self.unwritten.len() >= CHUNK_BYTES => self.unwritten.len(),
            None => 0,
        }
    }

    /// Takes what is in the pipe now. It cannot wait for the pipe's end, which a daemon may hold open.
    async fn catch_up(&mut self) {
        let waiting = self.pipe.as_ref().and_then(|pipe| rustix::io::ioctl_fionread(pipe).ok()).unwrap_or(0);
        if let Some(pipe) = &mut self.pipe {
            let _ = pipe.take(waiting).read_to_end(&mut self.unwritten).await;
        }
        self.write(self.unwritten.len()).await;
    }

    async fn write(&mut self, count: usize) {
        if count == 0 {
            return;
        }
        let rest = self.unwritten.split_off(count);
        let chunk = mem::replace(&mut self.unwritten, rest);
        self.tail.extend(&chunk[count.saturating_sub(TAIL_BYTES)..]);
        self.tail.drain(..self.tail.len().saturating_sub(TAIL_BYTES));
        let _ = self.log.0.send(chunk).await;
    }
}
