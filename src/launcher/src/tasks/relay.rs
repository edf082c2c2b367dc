//! Copies what a task writes to its logs, a line at a time, and remembers the last lines.

use std::os::fd::OwnedFd;
use std::time::Duration;
use std::{io, mem};

use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use crate::tasks::output::Log;
use crate::tasks::tap::Tap;

const CHUNK_BYTES: usize = 64 * 1024;
const TAIL_BYTES: usize = 4096;
/// How long half a line waits for its end, so that tasks do not cut into each other's lines.
const PARTIAL_LINE_WAIT: Duration = Duration::from_millis(200);

#[derive(Clone, Debug, PartialEq)]
pub enum Style {
    /// Whole lines, and a partial one once it has waited.
    Lines,
    /// Only whole lines, each after this label.
    Labelled(String),
    /// Every byte as it comes.
    AtOnce,
}

pub struct Relay {
    style: Style,
    /// None once every writer has closed it.
    pipe: Option<pipe::Receiver>,
    logs: Vec<Log>,
    /// With the task's rank, and whether this is its stream of errors.
    pub tap: Option<(Tap, u32, bool)>,
    unwritten: Vec<u8>,
    write_by: Instant,
    tail: Vec<u8>,
}

impl Relay {
    /// `source` is a pipe or a terminal.
    pub fn new(source: OwnedFd, logs: Vec<Log>, style: Style) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&source, true)?;
        let pipe = Some(pipe::Receiver::from_owned_fd_unchecked(source)?);
        Ok(Self { style, pipe, logs, tap: None, unwritten: Vec::new(), write_by: Instant::now(), tail: Vec::new() })
    }

    /// Returns the task's last lines once it has exited. Copying goes on for the processes that it left behind.
    pub async fn follow<Exit>(mut self, mut exit: watch::Receiver<Exit>) -> String {
        loop {
            tokio::select! {
                biased;
                _ = exit.changed() => break,
                ready = self.read(), if self.pipe.is_some() => self.write(ready).await,
            }
        }
        self.catch_up().await;
        let last_lines = String::from_utf8_lossy(&self.tail).into_owned();
        tokio::spawn(self.drain());
        last_lines
    }

    async fn drain(mut self) {
        while self.pipe.is_some() {
            let ready = self.read().await;
            self.write(ready).await;
        }
    }

    /// Waits for output, and returns how many bytes are ready to write. Safe to cancel.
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
            () = sleep_until(self.write_by), if held > 0 && self.style == Style::Lines => return held,
        }
        let line_end = self.unwritten.iter().rposition(|byte| *byte == b'\n');
        if held == 0 || line_end.is_some() {
            self.write_by = Instant::now() + PARTIAL_LINE_WAIT;
        }
        match line_end {
            _ if self.style == Style::AtOnce => self.unwritten.len(),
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
        let mut chunk = mem::replace(&mut self.unwritten, rest);
        self.tail.extend(&chunk[count.saturating_sub(TAIL_BYTES)..]);
        self.tail.drain(..self.tail.len().saturating_sub(TAIL_BYTES));
        self.tap.iter().for_each(|(tap, rank, is_error)| tap.add_output(*rank, *is_error, &chunk));
        if let Style::Labelled(label) = &self.style {
            chunk = labelled(label, &chunk);
        }
        for log in &self.logs {
            log.write(chunk.clone()).await;
        }
    }
}

/// Each line after the label. The last is ended if it was not.
pub fn labelled(label: &str, chunk: &[u8]) -> Vec<u8> {
    let lines = chunk.strip_suffix(b"\n").unwrap_or(chunk).split(|byte| *byte == b'\n');
    lines.flat_map(|line| [label.as_bytes(), line, b"\n"]).collect::<Vec<_>>().concat()
}
