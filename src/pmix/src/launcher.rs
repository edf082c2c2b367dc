//! Writes to the launcher, on the socket that is standard input. Standard output is left to the library's own lines.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;

use hpcq_protocol::pmix::{self, FromServer};

/// A failure means that the launcher has gone, which the thread that reads notices.
pub fn tell(message: &FromServer) {
    // The library calls from a thread of its own, and lines must not mix.
    let _turn = io::stdout().lock();
    let socket = io::stdin().as_fd().try_clone_to_owned();
    let _ = socket.and_then(|socket| File::from(socket).write_all(&pmix::line(message)));
}
