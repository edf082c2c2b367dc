//! `#PBS` lines, which Slurm obeys too.

use std::collections::VecDeque;

use hpcq_types::text::excerpt;

use crate::options::{Warning, Word};

const TAKE_NO_VALUE: &str = "fhIVXz";

/// Gives the same request in sbatch's words.
pub(super) fn translate(words: Vec<Word>, warnings: &mut Vec<Warning>) -> VecDeque<Word> {
    let mut translated = VecDeque::new();
    let mut words = words.into_iter();
    while let Some(Word { text, origin }) = words.next() {
        let mut letters = text.chars();
        let letter = letters.next().filter(|first| *first == '-').and_then(|_| letters.next()).unwrap_or(' ');
        let value = match letters.as_str() {
            "" if letter != ' ' && !TAKE_NO_VALUE.contains(letter) => words.next().map(|word| word.text),
            attached => Some(attached.to_owned()),
        };
        let value = value.unwrap_or_default();
        let items = if letter == 'l' { value.split(',').collect() } else { vec![value.as_str()] };
        for item in items {
            match option(letter, item) {
                Some(options) => {
                    translated.extend(options.into_iter().map(|text| Word { text, origin: origin.clone() }))
                }
                None => {
                    let typed = if letter == ' ' { text.clone() } else { format!("-{letter} {item}") };
                    let text = format!("#PBS {} is ignored: sbatch has no such option", excerpt(typed.trim_end()));
                    warnings.push(Warning::new(&origin, text));
                }
            }
        }
    }
    translated
}

fn option(letter: char, value: &str) -> Option<Vec<String>> {
    let long = match (letter, value) {
        ('A', _) => "account",
        ('d' | 'w', _) => "chdir",
        ('e', _) => "error",
        ('J' | 't', _) => "array",
        ('M', _) => "mail-user",
        ('N', _) => "job-name",
        ('o', _) => "output",
        ('q', _) => "partition",
        ('h', _) => return Some(vec!["--hold".to_owned()]),
        ('r', "y") => return Some(vec!["--requeue".to_owned()]),
        ('r', "n") => return Some(vec!["--no-requeue".to_owned()]),
        // Both are what sbatch does anyway.
        ('j', "oe") | ('V', _) => return Some(Vec::new()),
        ('v', _) => return Some(vec![format!("--export=ALL,{value}")]),
        ('W', _) => return Some(vec![format!("--dependency={}", value.strip_prefix("depend=")?)]),
        ('m', _) => {
            let events = [('a', "FAIL"), ('b', "BEGIN"), ('e', "END"), ('n', "NONE")];
            let name = |letter| events.iter().find(|event| event.0 == letter).map(|event| event.1);
            let names: Option<Vec<_>> = value.chars().map(name).collect();
            return Some(vec![format!("--mail-type={}", names?.join(","))]);
        }
        ('l', _) => return resources(value),
        _ => return None,
    };
    Some(vec![format!("--{long}={value}")])
}

/// One item of `-l`, such as `walltime=1:00:00` or `nodes=2:ppn=4`.
fn resources(item: &str) -> Option<Vec<String>> {
    if let Some(time) = item.strip_prefix("walltime=") {
        // PBS counts a bare number in seconds.
        return Some(vec![format!("--time={}{time}", if time.contains(':') { "" } else { "0:" })]);
    }
    let has_ranks = item.contains("mpiprocs=");
    let translate = |pair: &str| {
        let (name, value) = pair.split_once('=')?;
        let long = match name {
            "nodes" | "select" => "nodes",
            "ppn" | "mpiprocs" | "mppnppn" => "ntasks-per-node",
            "ncpus" if has_ranks => "mincpus",
            "ncpus" | "mppdepth" => "cpus-per-task",
            "procs" | "mppwidth" => "ntasks",
            "mem" => "mem",
            "pmem" | "mppmem" => "mem-per-cpu",
            "gpus" | "ngpus" | "naccelerators" => "gpus-per-node",
            "nice" => "nice",
            _ => return None,
        };
        Some(format!("--{long}={value}"))
    };
    item.split(':').map(translate).collect()
}
