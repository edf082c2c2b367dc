//! Makes the job's script ready to run.

use std::fs;

use hpcq_protocol::launch::SCRIPT_FILE;
use hpcq_protocol::payload::Kind;
use hpcq_types::bytes;

use crate::error::{self, Result};
use crate::job::Job;
use crate::paths::write_file;
use crate::tasks::output::say;

const BYTE_ORDER_MARK: char = '\u{feff}';
/// How much of a script is searched for its `#!` line. The kernel reads far less.
const START_BYTES: usize = 16 << 10;

/// Saves a copy to run. Returns its interpreter and its path.
pub fn prepare(Job { launch, paths, .. }: &Job) -> Result<(Vec<String>, String)> {
    let inline = paths.shared(SCRIPT_FILE);
    let script = match launch.payload.script.as_slice() {
        [] => clean(&fs::read(&inline).map_err(error::file("read", &inline))?),
        secrets => Kind::Script.unpack(&paths.payload(), secrets)?,
    };
    let copy = paths.shared("slurm_script");
    write_file(&copy, &script, 0o700)?;
    let start = bytes::to_text(&script[..script.len().min(START_BYTES)]);
    Ok((interpreter(&start).into_iter().map(String::from).collect(), bytes::os_to_text(copy)))
}

/// Removes a Windows editor's marks from a script in a manifest. `sbatch` does the same to the scripts that it stores.
fn clean(script: &[u8]) -> Vec<u8> {
    let text = bytes::to_text(script);
    if text.starts_with(BYTE_ORDER_MARK) {
        say("warning: the script starts with a byte-order mark, which was removed");
    }
    if text.contains("\r\n") {
        say("warning: the script has Windows line ends (CRLF), which were changed to LF");
    }
    bytes::from_text(&text.trim_start_matches(BYTE_ORDER_MARK).replace("\r\n", "\n"))
}

/// Reads `#!` as the kernel does, a program and at most one argument, so that an error can name the program.
/// Blank space before it is skipped, since YAML makes that easy to add.
fn interpreter(script: &str) -> Vec<&str> {
    let line = script.trim_start().lines().next().and_then(|line| line.strip_prefix("#!")).unwrap_or_default().trim();
    match line.split_once([' ', '\t']) {
        Some((program, argument)) => vec![program, argument.trim_start()],
        None if line.is_empty() => vec!["/bin/sh"],
        None => vec![line],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_line_gives_a_program_and_one_argument() {
        assert_eq!(interpreter("#!/bin/bash\necho"), ["/bin/bash"]);
        assert_eq!(interpreter("#! /usr/bin/env  -S python3 -u \n"), ["/usr/bin/env", "-S python3 -u"]);
        assert_eq!(interpreter("\n  #!/bin/bash\t-l\n"), ["/bin/bash", "-l"]);
    }

    #[test]
    fn a_script_that_names_no_program_runs_in_sh() {
        for script in ["", "#!\n", "echo\n#!/bin/bash\n", "# comment"] {
            assert_eq!(interpreter(script), ["/bin/sh"]);
        }
    }
}
