//! `#BSUB` lines, which Slurm obeys too.

use std::collections::VecDeque;

use hpcq_types::text::excerpt;

use crate::options::{Error, Warning, Word};

/// LSF's letter, the long name that Slurm also takes for it, and sbatch's option.
const OPTIONS: [(char, &str, &str); 10] = [
    ('c', "cwd", "chdir"),
    ('e', "error_file", "error"),
    ('J', "job_name", "job-name"),
    ('m', "hostname", "nodelist"),
    ('M', "memory_limit", "mem-per-cpu"),
    ('n', "", "ntasks"),
    ('o', "output_file", "output"),
    ('q', "queue_name", "partition"),
    ('W', "time", "time"),
    ('x', "exclusive", "exclusive"),
];
const ADVICE: &str = "sbatch reads only -cwd, -e, -J, -m, -M, -n, -o, -q, -W and -x in #BSUB lines; \
    write the rest as #SBATCH lines, or give --ignore-pbs";

/// Gives the same request in sbatch's words.
pub(super) fn translate(words: Vec<Word>, warnings: &mut Vec<Warning>) -> Result<VecDeque<Word>, Error> {
    let mut translated = VecDeque::new();
    let mut words = words.into_iter();
    while let Some(Word { text, origin }) = words.next() {
        let (long, attached) = option(&text).map_err(|headline| Error::new(headline, ADVICE).at(&origin))?;
        if long == "exclusive" {
            translated.push_back(Word { text: "--exclusive".into(), origin });
            continue;
        }
        let Some(value) = attached.map(String::from).or_else(|| Some(words.next()?.text)) else {
            let advice = format!("{} needs a value", excerpt(&text));
            return Err(Error::new("error: Unrecognized command line parameter ?", advice).at(&origin));
        };
        let value = match long {
            "nodelist" => value.replace(' ', ","),
            // Of a least and a most.
            "ntasks" => value.rsplit(',').next().unwrap_or_default().to_owned(),
            "mem-per-cpu" if value.ends_with(|last: char| last.is_ascii_digit()) => format!("{value}K"),
            "time" if value.matches(':').count() == 1 => {
                let typed = excerpt(&value);
                let text = format!("#BSUB -W {typed} is minutes and seconds to sbatch; for hours, write {typed}:00");
                warnings.push(Warning::new(&origin, text));
                value
            }
            _ => value,
        };
        translated.push_back(Word { text: format!("--{long}={value}"), origin });
    }
    Ok(translated)
}

/// sbatch's option for a word, and the value that the word has in it. An error is Slurm's headline.
fn option(word: &str) -> Result<(&'static str, Option<&str>), String> {
    let unknown = |cause: String| format!("{cause}\nerror: Unrecognized command line parameter ?");
    if let Some(named) = word.strip_prefix("--").or((word == "-cwd").then_some("cwd")) {
        let (name, value) = named.split_once('=').map_or((named, None), |(name, value)| (name, Some(value)));
        let found = OPTIONS.iter().find(|option| option.1 == name && !name.is_empty());
        return found
            .map(|it| (it.2, value))
            .ok_or_else(|| unknown(format!("unrecognized option '{}'", excerpt(word))));
    }
    let mut letters = word.strip_prefix('-').unwrap_or_default().chars();
    let letter = letters.next().ok_or_else(|| format!("error: Invalid argument: {}", excerpt(word)))?;
    let found = OPTIONS.iter().find(|option| option.0 == letter);
    let value = Some(letters.as_str()).filter(|value| !value.is_empty());
    found.map(|it| (it.2, value)).ok_or_else(|| unknown(format!("invalid option -- {letter:?}")))
}
