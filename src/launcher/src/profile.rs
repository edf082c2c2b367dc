//! Wraps a command line so that the site's profile is sourced first.
//!
//! `module` is a shell function, which does not survive `exec`. So a shell script is sourced by the very shell that
//! read the profile, and only other programs are started from a shell of the launcher's.

use std::path::Path;

use crate::error::Error;
use crate::install;
use crate::job::Job;
use crate::output::say;
use crate::places::Places;

const SHELLS: [&str; 6] = ["sh", "bash", "dash", "ash", "ksh", "zsh"];
const SYSTEM_SHELL: &str = "/bin/sh";

pub struct Profile {
    /// Shell text on one line, so that the user's line numbers stay right.
    prelude: String,
    is_empty: bool,
}

impl Profile {
    pub fn prepare(job: &Job, places: &Places) -> Result<Self, Error> {
        let (path, text) = (places.shared("profile"), &job.launch.profile);
        let is_empty = text.trim().is_empty();
        let commands = quote(&places.commands().to_string_lossy());
        // A login shell's /etc/profile may have reset PATH.
        let mend_path = format!("case :$PATH: in *:{commands}:*) ;; *) PATH={commands}:$PATH ;; esac");
        // A shell that is opened later must not rewrite it under a script that is reading it.
        if !path.exists() {
            install::write(&path, format!("{}\n\n{mend_path}\n", text.replace("\r\n", "\n")), 0o644)?;
        }
        // The script's own -e, -u and -x are not for the profile, nor the profile's for the script.
        let prelude = format!(
            "{{ hpcq_options=$-; set +eux; }} 2>/dev/null; . {}; set +eux; \
             for hpcq_option in e u x; do case $hpcq_options in *$hpcq_option*) set -$hpcq_option ;; esac; done",
            quote(&path.to_string_lossy())
        );
        Ok(Self { prelude, is_empty })
    }

    pub fn around_script(&self, mut interpreter: Vec<String>, script: String, arguments: &[String]) -> Vec<String> {
        let words: Vec<_> = interpreter.iter().flat_map(|part| part.split_whitespace()).collect();
        let program = words.iter().position(|word| file_name(word) != "env" && !word.starts_with('-'));
        let is_shell = program.is_some_and(|program| SHELLS.contains(&file_name(words[program])));
        let has_options = program.is_some_and(|program| program + 1 < words.len());
        if !is_shell || self.is_empty && !has_options {
            interpreter.push(script);
            interpreter.extend_from_slice(arguments);
            return self.around_command(interpreter);
        }
        interpreter.retain(|part| part != "-" && part != "--");
        // The arguments are set afterwards, because a sourced profile would take them for its own.
        let arguments: String = arguments.iter().map(|argument| format!(" {}", quote(argument))).collect();
        interpreter.extend(["-c".into(), format!("{}; set --{arguments}; . \"$0\"", self.prelude), script]);
        interpreter
    }

    pub fn around_command(&self, mut command: Vec<String>) -> Vec<String> {
        let is_dash_c = |flags: &str| flags.starts_with('-') && !flags.starts_with("--") && flags.contains('c');
        match command.as_mut_slice() {
            _ if self.is_empty => {}
            [shell, flags, text, ..]
                if SHELLS.contains(&file_name(shell)) && is_dash_c(flags) && !text.starts_with('-') =>
            {
                *text = format!("{}; {text}", self.prelude);
            }
            _ if !Path::new(SYSTEM_SHELL).exists() => {
                say(format_args!("warning: the site's profile is left out, because the image has no {SYSTEM_SHELL}"));
            }
            words => {
                let words: String = words.iter().map(|word| format!(" {}", quote(word))).collect();
                return vec![SYSTEM_SHELL.into(), "-c".into(), format!("{}; exec{words}", self.prelude)];
            }
        }
        command
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
