//! The commands that need no cluster, run as users run them.

mod commands;
mod expected;
mod manifest;
mod payload;
mod recorded;

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

const HPCQ: &str = env!("CARGO_BIN_EXE_hpcq");
const REFERENCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/slurm/reference/slurm.conf");

#[derive(Debug)]
struct Ran {
    code: i32,
    output: String,
    errors: String,
}

/// With an empty environment.
fn command(program: impl AsRef<Path>, directory: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(program.as_ref());
    command.args(arguments).current_dir(directory).env_clear();
    command
}

fn run(command: &mut Command, input: &[u8]) -> Ran {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input).unwrap();
    let ended = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran { code: ended.status.code().unwrap(), output: text(ended.stdout), errors: text(ended.stderr) }
}

fn hpcq(directory: &Path, arguments: &[&str]) -> Ran {
    run(&mut command(HPCQ, directory, arguments), b"")
}
