//! The command line of srun inside a job. The launcher applies what is read here to a step.

use std::ffi::OsString;

use hpcq_types::bytes;

use crate::options::commands::SRUN_IN_JOB;
use crate::options::getopt::{self, Mistake};
use crate::options::{Argument, Definition, Occurrence};

/// Splits arguments into options and a command. The error is a message for the user.
pub fn split(arguments: &[OsString]) -> Result<(Vec<Occurrence>, &[OsString]), String> {
    let (mut options, mut rest) = (Vec::new(), arguments);
    while let Some((word, after)) = rest.split_first() {
        let word = bytes::os_to_text(word);
        if word.trim_start_matches('-').starts_with(['\u{2013}', '\u{2014}']) {
            return Err(format!("{word:?} has a typographic dash; type two hyphens in its place"));
        }
        match word.as_str() {
            "--" => return Ok((options, after)),
            _ if word == "-" || !word.starts_with('-') => break,
            _ => rest = after,
        }
        let next_word = || rest.split_off_first().map(bytes::os_to_text);
        options.extend(getopt::read(&SRUN_IN_JOB, &with_hyphens(word), next_word).map_err(explain)?);
    }
    Ok((options, rest))
}

/// What `srun --help` prints.
pub fn usage() -> String {
    let line = |option: &Definition| {
        let letter = option.short.map_or_else(|| "   ".into(), |letter| format!("-{letter},"));
        let value = match option.argument {
            Argument::None => "",
            Argument::Required(_) => "=VALUE",
            Argument::Optional(_) => "[=VALUE]",
        };
        format!("  {letter} --{}{value}\n", option.long)
    };
    let options: String = SRUN_IN_JOB.options().map(line).collect();
    format!(
        "Usage: srun [OPTION]... PROGRAM [ARGUMENT]...\n\nStarts tasks on this job's nodes, with Slurm's options:\n{options}"
    )
}

/// Takes older spellings such as `--cpu_bind`.
fn with_hyphens(word: String) -> String {
    let (name, value) = word.split_at(word.find('=').unwrap_or(word.len()));
    if name.starts_with("--") { name.replace('_', "-") + value } else { word }
}

fn explain(mistake: Mistake) -> String {
    const UNKNOWN: &str = "is not an option of srun inside a job; srun --help lists them";
    match mistake {
        Mistake::Name(name, matches) => match matches.as_slice() {
            [one, other, ..] => format!("--{name} could be --{one} or --{other}"),
            _ => format!("--{name} {UNKNOWN}"),
        },
        Mistake::UnknownLetter(letter) => format!("-{letter} {UNKNOWN}"),
        Mistake::UnwantedValue(long) => format!("--{long} takes no value"),
        Mistake::MissingValue(long, ..) => format!("--{long} needs a value"),
    }
}
