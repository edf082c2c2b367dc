//! Wraps a command line so that the site's profile is sourced first.
//!
//! `module` is a shell function, which does not survive `exec`. So a shell script is sourced by the very shell that
//! read the profile, and only other programs are started from a shell of the launcher's.

use std::env;
use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;

use hpcq_types::bytes;
use itertools::Itertools;

use super::variables::Variables;
use crate::error::Result;
use crate::job::Job;
use crate::paths::write_file;
use crate::tasks::output::say;

const SHELLS: [&str; 6] = ["sh", "bash", "dash", "ash", "ksh", "zsh"];
const SYSTEM_SHELL: &str = "/bin/sh";
/// Runs between the profile's shell and the program, and puts back the variables that were [hidden](hide).
pub const SUBCOMMAND: &str = "restore";
const HIDDEN: &str = "HPCQ_LAUNCHER_HIDDEN_";

/// The command line for the job's script.
pub fn around_script(
    job: &Job,
    mut interpreter: Vec<String>,
    script: String,
    variables: &mut Variables,
) -> Result<Vec<String>> {
    let words: Vec<_> = interpreter.iter().flat_map(|part| part.split_whitespace()).collect();
    let program = words.iter().position(|word| file_name(word) != "env" && !word.starts_with('-'));
    let is_shell = program.is_some_and(|program| SHELLS.contains(&file_name(words[program])));
    let has_options = program.is_some_and(|program| program + 1 < words.len());
    if !is_shell || job.launch.profile.trim().is_empty() && !has_options {
        return around_command(job, [interpreter, vec![script], job.launch.arguments.clone()].concat(), variables);
    }
    interpreter.retain(|part| part != "-" && part != "--");
    // The arguments are set afterwards, because a sourced profile would take them for its own.
    let arguments: String = job.launch.arguments.iter().map(|argument| format!(" {}", quote(argument))).collect();
    interpreter.extend(["-c".into(), format!("{}; set --{arguments}; . \"$0\"", prelude(job)?), script]);
    Ok(interpreter)
}

pub fn around_command(job: &Job, mut command: Vec<String>, variables: &mut Variables) -> Result<Vec<String>> {
    let is_dash_c = |flags: &str| flags.starts_with('-') && !flags.starts_with("--") && flags.contains('c');
    match command.as_mut_slice() {
        _ if job.launch.profile.trim().is_empty() => {}
        [shell, flags, text, ..]
            if SHELLS.contains(&file_name(shell)) && is_dash_c(flags) && !text.starts_with('-') =>
        {
            *text = format!("{}; {text}", prelude(job)?);
        }
        _ if !Path::new(SYSTEM_SHELL).exists() => {
            say(format_args!("warning: the site's profile is left out, because the image has no {SYSTEM_SHELL}"));
        }
        words => {
            let restorer = hide(variables);
            let words = restorer.iter().flatten().chain(&*words).map(|word| quote(word)).join(" ");
            return Ok(vec![SYSTEM_SHELL.into(), "-c".into(), format!("{}; exec {words}", prelude(job)?)]);
        }
    }
    Ok(command)
}

/// Saves the profile. Returns the shell text that sources it, on one line, so that the user's line numbers stay right.
fn prelude(job: &Job) -> Result<String> {
    let path = job.paths.shared("profile");
    let commands = quote(&job.paths.commands().to_string_lossy());
    // A login shell's /etc/profile may have reset PATH.
    let mend_path = format!("case :$PATH: in *:{commands}:*) ;; *) PATH={commands}:$PATH ;; esac");
    // A shell that is opened later must not rewrite it under a script that is reading it.
    if !path.exists() {
        write_file(&path, format!("{}\n\n{mend_path}\n", job.launch.profile.replace("\r\n", "\n")), 0o644)?;
    }
    // The script's own -e, -u and -x are not for the profile, nor the profile's for the script.
    Ok(format!(
        "{{ hpcq_options=$-; set +eux; }} 2>/dev/null; . {}; set +eux; \
         for hpcq_option in e u x; do case $hpcq_options in *$hpcq_option*) set -$hpcq_option ;; esac; done",
        quote(&path.to_string_lossy())
    ))
}

/// A shell such as dash drops the variables whose names it could not use, exported bash functions among them. So these
/// pass it under other names. Returns the words that undo that, if there were any.
fn hide(variables: &mut Variables) -> Option<[String; 2]> {
    let is_odd = |name: &String| {
        name.starts_with(|first: char| first.is_ascii_digit())
            || name.contains(|character: char| !character.is_ascii_alphanumeric() && character != '_')
    };
    let launcher = bytes::os_to_text(env::current_exe().ok()?);
    let odd = Vec::from_iter(variables.0.extract_if(.., |name, _| is_odd(name)));
    for (index, (name, value)) in odd.iter().enumerate() {
        variables.set(&format!("{HIDDEN}{index}"), format!("{name}={value}"));
    }
    (!odd.is_empty()).then(|| [launcher, SUBCOMMAND.into()])
}

/// A command for `program`, with the hidden variables under their own names again.
pub fn restored(program: &OsStr) -> Command {
    let mut command = Command::new(program);
    for (stand_in, entry) in env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(HIDDEN.as_bytes())) {
        let entry = bytes::os_to_text(entry);
        let original = entry.split_once('=').map(|(name, value)| (bytes::to_os(name), bytes::to_os(value)));
        command.env_remove(stand_in).envs(original);
    }
    command
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
