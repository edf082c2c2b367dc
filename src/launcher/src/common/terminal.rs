//! A command's own standard input, which may be a terminal.

use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::thread;
use std::time::Duration;

use hpcq_protocol::interactive::Window;
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, OptionalActions, Termios, Winsize};
use tokio::sync::mpsc;

const CHUNK_BYTES: usize = 32 * 1024;
const CHECK_FOREGROUND_EVERY: Duration = Duration::from_millis(200);

/// The size of standard input's terminal, or 24 by 80 if it has none.
pub fn own_window() -> Window {
    let size = termios::tcgetwinsize(io::stdin());
    size.map_or(Window { rows: 24, columns: 80 }, |size| Window { rows: size.ws_row, columns: size.ws_col })
}

pub fn set_window(terminal: impl AsFd, window: Window) {
    let size = Winsize { ws_row: window.rows, ws_col: window.columns, ws_xpixel: 0, ws_ypixel: 0 };
    let _ = termios::tcsetwinsize(terminal, size);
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

/// Standard input, which waits for the foreground. To read a terminal from the background would stop `srun ./a &`.
pub struct ForegroundInput;

impl Read for ForegroundInput {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while termios::tcgetpgrp(io::stdin()).is_ok_and(|group| group != rustix::process::getpgrp()) {
            thread::sleep(CHECK_FOREGROUND_EVERY);
        }
        io::stdin().read(buffer)
    }
}

/// Reads `source` in chunks, with an empty one at the end. A thread reads, since a file cannot be polled.
pub fn read_ahead(source: Option<Box<dyn Read + Send>>) -> io::Result<mpsc::Receiver<Vec<u8>>> {
    let (sender, chunks) = mpsc::channel(1);
    let Some(mut source) = source else { return Ok(chunks) };
    thread::Builder::new().spawn(move || {
        let mut buffer = vec![0; CHUNK_BYTES];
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

/// A new terminal: our end, and that of the program in it.
pub fn open() -> io::Result<(OwnedFd, OwnedFd)> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let ours = pty::openpt(flags)?;
    pty::unlockpt(&ours)?;
    let theirs = pty::ioctl_tiocgptpeer(&ours, flags)?;
    Ok((ours, theirs))
}
