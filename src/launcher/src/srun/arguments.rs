//! Splits `srun`'s command line into options and a command, as `getopt_long` does.

use std::ffi::OsString;

use hpcq_types::bytes;

use super::Error;

/// Each option's long name, then its letter if it has one. `=` marks one that needs a value, `?` one that may have one.
const OPTIONS: &str = "account/A= chdir/D= comment= constraint/C= cpu-bind= cpus-per-gpu= cpus-per-task/c= \
    disable-status/X distribution/m= error/e= exact exclude/x= exclusive? export= external-launcher gpu-bind= \
    gpus/G= gpus-per-node= gpus-per-task= gres= \
    help/h het-group= hint= immediate/I? input/i= job-name/J= jobid= kill-on-bad-exit/K? label/l mem= mem-bind= \
    mem-per-cpu= mem-per-gpu= mpi= no-kill/k? nodelist/w= nodes/N= ntasks/n= ntasks-per-core= ntasks-per-node= \
    ntasks-per-socket= open-mode= output/o= overcommit/O overlap oversubscribe/s pack-group= partition/p= \
    preserve-env/E propagate? pty qos/q= quiet/Q quit-on-interrupt relative/r= reservation= tasks-per-node= \
    threads-per-core= time/t= tres-bind= tres-per-task= unbuffered/u verbose/v version/V wait/W= whole";

#[derive(Clone, Copy)]
struct Known {
    name: &'static str,
    letter: Option<char>,
    needs_value: bool,
    takes_value: bool,
}

pub type Given = (&'static str, Option<String>);

fn known() -> impl Iterator<Item = Known> {
    OPTIONS.split(' ').map(|entry| {
        let names = entry.trim_end_matches(['=', '?']);
        let (name, letter) = names.split_once('/').unwrap_or((names, ""));
        Known { name, letter: letter.chars().next(), needs_value: entry.ends_with('='), takes_value: names != entry }
    })
}

pub fn usage() -> String {
    let line = |option: Known| {
        let letter = option.letter.map_or_else(|| "   ".into(), |letter| format!("-{letter},"));
        let value =
            [(option.needs_value, "=VALUE"), (option.takes_value, "[=VALUE]")].into_iter().find(|(has, _)| *has);
        format!("  {letter} --{}{}\n", option.name, value.map_or("", |(_, text)| text))
    };
    let options: String = known().map(line).collect();
    format!(
        "Usage: srun [OPTION]... PROGRAM [ARGUMENT]...\n\nStarts tasks on this job's nodes, with Slurm's options:\n{options}"
    )
}

pub fn split(arguments: &[OsString]) -> Result<(Vec<Given>, &[OsString]), Error> {
    let (mut given, mut rest) = (Vec::new(), arguments);
    while let Some((word, after)) = rest.split_first() {
        let word = bytes::os_to_text(word);
        if word.trim_start_matches('-').starts_with(['\u{2013}', '\u{2014}']) {
            return Err(Error::Usage(format!("{word:?} has a typographic dash; type two hyphens in its place")));
        }
        let Some(mut letters) = word.strip_prefix('-').filter(|letters| !letters.is_empty()) else { break };
        rest = after;
        let mut add = |option: Known, attached: Option<&str>| {
            let value = match attached {
                Some(_) if !option.takes_value => {
                    return Err(Error::Usage(format!("--{} takes no value", option.name)));
                }
                None if option.needs_value => {
                    let value = rest
                        .split_off_first()
                        .ok_or_else(|| Error::Usage(format!("--{} needs a value", option.name)))?;
                    Some(bytes::os_to_text(value))
                }
                attached => attached.map(String::from),
            };
            given.push((option.name, value));
            Ok(())
        };
        if letters == "-" {
            break;
        } else if let Some(long) = letters.strip_prefix('-') {
            let (name, value) = long.split_once('=').map_or((long, None), |(name, value)| (name, Some(value)));
            add(by_name(&name.replace('_', "-"))?, value)?;
            continue;
        }
        while let Some(letter) = letters.chars().next() {
            let option =
                known().find(|option| option.letter == Some(letter)).ok_or_else(|| unknown(&format!("-{letter}")))?;
            letters = &letters[letter.len_utf8()..];
            let attached = if option.takes_value { std::mem::take(&mut letters) } else { "" };
            add(option, Some(attached).filter(|attached| !attached.is_empty()))?;
        }
    }
    Ok((given, rest))
}

/// A name may be cut short, so long as only one option begins that way.
fn by_name(name: &str) -> Result<Known, Error> {
    let matching: Vec<_> = known().filter(|option| option.name.starts_with(name)).collect();
    match (matching.iter().find(|option| option.name == name), matching.as_slice()) {
        (Some(option), _) | (None, [option]) => Ok(*option),
        (None, []) => Err(unknown(&format!("--{name}"))),
        (None, [one, other, ..]) => Err(Error::Usage(format!("--{name} could be --{} or --{}", one.name, other.name))),
    }
}

fn unknown(option: &str) -> Error {
    Error::Usage(format!("{option} is not an option of srun inside a job; srun --help lists them"))
}
