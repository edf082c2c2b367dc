//! `#PBS` lines, which Slurm obeys too. What it passes over in them draws a warning.

use std::collections::VecDeque;

use hpcq_types::text::{excerpt, number};
use itertools::Itertools;

use crate::options::{Warning, Word};

const TAKE_NO_VALUE: &str = "fhIVXz";

/// sbatch's options for one of PBS's, and what the user should know of them.
#[derive(Default)]
struct Translation {
    options: Vec<String>,
    remarks: Vec<String>,
}

impl Translation {
    fn add(&mut self, long: &str, value: impl std::fmt::Display) {
        self.options.push(format!("--{long}={value}"));
    }

    fn ignore(&mut self, typed: &str) {
        self.remarks
            .push(format!("#PBS {} is ignored, as by Slurm; write it as an #SBATCH line", excerpt(typed.trim())));
    }
}

/// Gives the same request in sbatch's words.
pub(super) fn translate(words: Vec<Word>, warnings: &mut Vec<Warning>) -> VecDeque<Word> {
    let mut exports = Vec::from_iter(words.iter().any(|word| word.text == "-V").then(|| "ALL".to_owned()));
    let mut translated = VecDeque::new();
    let mut words = words.into_iter();
    while let Some(Word { text, origin }) = words.next() {
        let mut letters = text.chars();
        let letter = letters.next().filter(|first| *first == '-').and_then(|_| letters.next()).unwrap_or(' ');
        let value = match letters.as_str() {
            "" if letter != ' ' && !TAKE_NO_VALUE.contains(letter) => words.next().map(|word| word.text),
            attached => Some(attached.to_owned()),
        };
        let (value, mut translation) = (value.unwrap_or_default(), Translation::default());
        match letter {
            ' ' => translation.ignore(&text),
            'l' => resources(&value, &mut translation),
            'v' => {
                exports.push(value);
                translation.add("export", exports.join(","));
            }
            _ => option(letter, &value, &mut translation),
        }
        translated.extend(translation.options.into_iter().map(|text| Word { text, origin: origin.clone() }));
        warnings.extend(translation.remarks.into_iter().map(|text| Warning::new(&origin, text)));
    }
    translated
}

fn option(letter: char, value: &str, translation: &mut Translation) {
    let (long, value) = match (letter, value.split_once('=')) {
        ('a', _) => ("begin", value),
        ('A', _) => ("account", value),
        ('d' | 'w', _) => ("chdir", value),
        ('e', _) => ("error", value),
        ('J' | 't', _) => ("array", value),
        ('M', _) => ("mail-user", value),
        ('N', _) => ("job-name", value),
        ('o', _) => ("output", value),
        ('p', _) => ("nice", value),
        ('q', _) => ("partition", value),
        ('W', Some(("depend", terms))) => ("dependency", terms),
        ('W', Some(("umask", mask))) => ("umask", mask),
        ('h', _) => return translation.options.push("--hold".into()),
        ('m', _) => {
            let events = [('b', "BEGIN"), ('e', "END"), ('a', "FAIL"), ('n', "NONE")];
            let names =
                events.iter().filter(|(letter, _)| value.to_lowercase().contains(*letter)).map(|it| it.1).join(",");
            return translation.add("mail-type", if names.is_empty() { value } else { &names });
        }
        // These are what sbatch does anyway.
        ('V', _) => return,
        _ if matches!((letter, value), ('j', "oe") | ('r', "y")) => return,
        _ => return translation.ignore(&format!("-{letter} {value}")),
    };
    translation.add(long, value);
}

/// The value of `-l`, such as `walltime=1:00:00,nodes=2:ppn=4` or `select=2:ncpus=8:mpiprocs=4`.
fn resources(list: &str, translation: &mut Translation) {
    let (mut gpus, mut chunk) = (None, [None; 3]);
    for item in list.split(',') {
        match item.split_once('=') {
            Some(("nodes", parts)) => nodes(parts, translation),
            Some((name @ ("walltime" | "cput" | "pcput"), time)) => {
                let remark = || format!("#PBS -l {name}={time} is minutes to sbatch; for seconds, write 0:{time}");
                translation.remarks.extend(number(time).map(|_| remark()));
                translation.add("time", time);
            }
            _ => {
                for pair in item.split(':') {
                    let (name, value) = pair.split_once('=').unwrap_or_default();
                    let name = name.to_ascii_lowercase();
                    if let Some(place) = ["select", "ncpus", "mpiprocs"].iter().position(|it| *it == name) {
                        chunk[place] = number(value);
                    }
                    match name.as_str() {
                        "select" => translation.add("nodes", value),
                        "ncpus" => translation.add("mincpus", value),
                        "mpiprocs" => translation.add("ntasks-per-node", value),
                        "mem" | "nice" => translation.add(&name, value),
                        "file" => translation.add("tmp", value),
                        "proc" => translation.add("constraint", value),
                        "mppnodes" => translation.add("nodelist", value),
                        "naccelerators" | "ngpus" => gpus = Some(value),
                        "accelerator" if value.eq_ignore_ascii_case("true") => gpus = gpus.or(Some("1")),
                        _ => translation.ignore(&format!("-l {pair}")),
                    }
                }
            }
        }
    }
    if let [Some(_), Some(cpus), Some(ranks @ 1..)] = chunk
        && cpus > ranks
    {
        translation.add("cpus-per-task", cpus / ranks);
    }
    gpus.into_iter().for_each(|count| translation.add("gres", format_args!("gpu:{count}")));
}

/// Torque's list of counts and names, such as `2:ppn=4:gpus=1` or `c01+c02`.
fn nodes(parts: &str, translation: &mut Translation) {
    let (mut count, mut tasks_on_each, mut names) = (0_u64, 0_u64, Vec::new());
    for part in parts.split(['+', ':']) {
        match (part.split_once('='), number(part)) {
            (Some(("ppn", tasks)), _) if let Some(tasks) = number(tasks) => {
                tasks_on_each = tasks_on_each.saturating_add(tasks);
            }
            (Some(("gpus", gpus)), _) => translation.add("gpus-per-node", gpus),
            (Some(_), _) => translation.ignore(&format!("-l nodes={part}")),
            (None, Some(more)) => count = count.saturating_add(more),
            (None, None) => names.push(part),
        }
    }
    if count > 0 {
        translation.add("nodes", count);
    }
    if tasks_on_each > 0 {
        translation.add("ntasks", tasks_on_each.saturating_mul(count.max(1)));
    }
    if !names.is_empty() {
        translation.add("nodelist", hpcq_types::hostlist::compress(&names));
    }
}
