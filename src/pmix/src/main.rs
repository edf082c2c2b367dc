//! Serves PMIx to one step's tasks on one node, through OpenPMIx's server library, which is linked in statically.
//!
//! The launcher starts it when a task first asks for PMIx, with a socket as its standard input, and carries what it
//! has to say to the step's other nodes. It ends when that socket closes. [`hpcq_protocol::pmix`] has the messages.
//!
//! 1. [`launcher`]: the socket.
//! 2. `ffi` and `absent`: the library's declarations, and stand-ins for what it can do without.
//! 3. `info` and `callbacks`: what the library is told, and what it asks for.
//! 4. `server`: starts the library, and passes it the launcher's messages.

#[cfg(openpmix)]
mod absent;
#[cfg(openpmix)]
mod callbacks;
#[cfg(openpmix)]
mod ffi;
#[cfg(openpmix)]
mod info;
mod launcher;
#[cfg(openpmix)]
mod server;

use std::env;
use std::process::ExitCode;

use hpcq_protocol::pmix::{FromServer, PROGRAM};

#[cfg(not(openpmix))]
mod server {
    pub fn library() -> String {
        "no OpenPMIx".into()
    }

    pub fn run() -> Result<(), String> {
        Err("hpcq was built without OpenPMIx".into())
    }
}

fn main() -> ExitCode {
    match Vec::from_iter(env::args_os().skip(1)).as_slice() {
        [word] if word == "serve" => {
            if let Err(cause) = server::run() {
                launcher::tell(&FromServer::Failed(cause));
                return ExitCode::FAILURE;
            }
        }
        [word] if word == "--version" => {
            println!("{PROGRAM} {}, with {}", env!("CARGO_PKG_VERSION"), server::library())
        }
        _ => {
            eprintln!("Usage: {PROGRAM} --version\n\nThe launcher starts this program for each step that uses PMIx.");
            return ExitCode::from(2);
        }
    }
    ExitCode::SUCCESS
}
