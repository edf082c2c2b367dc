//! Makes the job's script ready to run.

use std::fs;

use hpcq_launcher::protocol::SCRIPT_FILE;

use crate::error::Error;
use crate::install;
use crate::output::say;
use crate::places::Places;

/// Saves a clean copy. Returns its interpreter and its path.
pub fn prepare(places: &Places) -> Result<(Vec<String>, String), Error> {
    let source = places.input(SCRIPT_FILE);
    let original = fs::read_to_string(&source).map_err(Error::file("read", &source))?;
    if original.starts_with('\u{feff}') {
        say("warning: the script starts with a byte-order mark, which was removed");
    }
    if original.contains("\r\n") {
        say("warning: the script has Windows line ends (CRLF), which were changed to LF");
    }
    let script = original.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let copy = places.shared("slurm_script");
    install::write(&copy, &script, 0o755)?;
    Ok((interpreter(&script).into_iter().map(String::from).collect(), copy.display().to_string()))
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
