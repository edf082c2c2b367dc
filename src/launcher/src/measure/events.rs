//! What the first process and the step runners tell the meter, over one socket that keeps the order.
//!
//! A step goes by its `reaper`: the id of the process whose children its tasks and their orphans are.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixDatagram;
use std::sync::OnceLock;

use hpcq_protocol::history::Step;
use hpcq_protocol::records::State;
use serde::{Deserialize, Serialize};

use super::reap::Exit;
use crate::tasks::output;

static METER: OnceLock<UnixDatagram> = OnceLock::new();

#[derive(Debug, Serialize, Deserialize)]
pub enum Event {
    /// This child of the first process is a step runner, and so no part of the script.
    Runner {
        pid: u32,
    },
    Started {
        reaper: u32,
        step: Box<Step>,
    },
    /// It has no process if it could not be started.
    Task {
        reaper: u32,
        rank: u32,
        pid: Option<u32>,
    },
    Reaped {
        reaper: u32,
        exit: Exit,
    },
    /// The step is to end in this state, whatever its tasks' exit codes.
    Ending {
        reaper: u32,
        state: State,
    },
    /// A step runner wrote this to the pod's log.
    Printed(String),
    Finish,
}

pub(super) fn send_to(socket: UnixDatagram) {
    let _ = METER.set(socket);
}

/// What a step runner must have as its standard output.
pub fn for_runner() -> io::Result<OwnedFd> {
    METER.get().ok_or(io::ErrorKind::NotConnected)?.as_fd().try_clone_to_owned()
}

/// For a step runner, before it sends anything.
pub fn connect_runner() -> io::Result<()> {
    send_to(io::stdout().as_fd().try_clone_to_owned()?.into());
    output::keep_log_with(|line| send(&Event::Printed(String::from_utf8_lossy(line).into_owned())));
    Ok(())
}

/// A lost event spoils a figure, which is no reason to end a job.
pub fn send(event: &Event) {
    if let (Some(meter), Ok(json)) = (METER.get(), serde_json::to_vec(event)) {
        // With a timeout, a signal interrupts the call.
        while meter.send(&json).is_err_and(|error| error.kind() == io::ErrorKind::Interrupted) {}
    }
}
