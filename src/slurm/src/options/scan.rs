//! Words to options, by the rules of GNU getopt.

use std::collections::VecDeque;

use hpcq_types::text::excerpt;

use super::{Argument, Dialect, Error, Origin, Setting, Spec, Warning};
use crate::pasted;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Word {
    pub text: String,
    pub origin: Origin,
}

impl Word {
    pub fn typed(text: &str) -> Self {
        Self { text: text.to_owned(), origin: Origin::CommandLine }
    }
}

#[derive(Debug)]
pub struct Scanned {
    pub settings: Vec<Setting>,
    /// From the first word that is no option on.
    pub rest: VecDeque<Word>,
}

pub fn scan(dialect: &Dialect, mut words: VecDeque<Word>, warnings: &mut Vec<Warning>) -> Result<Scanned, Error> {
    let mut settings = Vec::new();
    while let Some(word) = next_option(dialect, &mut words, warnings) {
        let read = match word.text.strip_prefix("--") {
            Some("") => break,
            Some(long) => read_long(dialect, long, &word.origin, &mut words),
            None => read_cluster(dialect, &word, &mut words),
        };
        settings.extend(read.map_err(|error| with_missing_dash(dialect, &word, error))?);
        if let Some(long) = lacks_a_dash(dialect, &word) {
            let text = format!("{:?} is read as a short option; --{long} takes two dashes", excerpt(&word.text));
            warnings.push(Warning::new(&word.origin, text));
        }
    }
    Ok(Scanned { settings, rest: words })
}

/// Takes the next word if it is an option, with what pasting did to it undone.
fn next_option(dialect: &Dialect, words: &mut VecDeque<Word>, warnings: &mut Vec<Warning>) -> Option<Word> {
    let mut word =
        words.pop_front_if(|word| word.text.starts_with(pasted::is_dash) && word.text.chars().count() > 1)?;
    // The shell does not split at a no-break space. A word that has a plain space was quoted, and is one on purpose.
    if word.text.contains(pasted::is_odd_space) && !word.text.contains(' ') && !word.text.starts_with("--wrap=") {
        warnings.push(Warning::new(&word.origin, pasted::SPACES));
        let mut parts = word.text.split(pasted::is_odd_space).filter(|part| !part.is_empty());
        let first = parts.next().unwrap_or_default().to_owned();
        parts.rev().for_each(|part| words.push_front(Word { text: part.to_owned(), origin: word.origin.clone() }));
        word.text = first;
    }
    let mended = pasted::mend_option(&word.text, |name| dialect.begins_a_long_option(name));
    if mended != word.text {
        warnings.push(Warning::new(&word.origin, pasted::DASHES));
    }
    Some(Word { text: mended, ..word })
}

fn read_long(
    dialect: &Dialect,
    text: &str,
    origin: &Origin,
    words: &mut VecDeque<Word>,
) -> Result<Vec<Setting>, Error> {
    let (name, attached) = text.split_once('=').map_or((text, None), |(name, value)| (name, Some(value)));
    let option = dialect.find(name, text).map_err(|error| error.at(origin))?;
    let refuse =
        |what: &str, advice| Error::new(format!("option '--{}' {what}", option.long), advice).usage().at(origin);
    let value = match (option.argument, attached) {
        (Argument::None, Some(_)) => {
            return Err(refuse("doesn't allow an argument", format!("write --{} alone", option.long)));
        }
        (Argument::Required(value), None) => match words.pop_front() {
            Some(word) => word.text,
            None => return Err(refuse("requires an argument", format!("write --{}={value}", option.long))),
        },
        (_, attached) => attached.unwrap_or_default().to_owned(),
    };
    dialect.read(option, &value, origin.clone())
}

/// Reads `-HN2`: letters up to the first that takes a value.
fn read_cluster(dialect: &Dialect, word: &Word, words: &mut VecDeque<Word>) -> Result<Vec<Setting>, Error> {
    let refuse = |headline: String, advice: String| Error::new(headline, advice).usage().at(&word.origin);
    let mut settings = Vec::new();
    let mut letters = word.text.chars();
    letters.next();
    while let Some(letter) = letters.next() {
        let Some(option) = dialect.options().find(|option| option.short == Some(letter)) else {
            return Err(refuse(format!("invalid option -- {letter:?}"), dialect.see_help()));
        };
        let value = match (option.argument, letters.as_str()) {
            (Argument::None, _) => String::new(),
            (Argument::Required(value), "") => words.pop_front().map(|word| word.text).ok_or_else(|| {
                refuse(format!("option requires an argument -- '{letter}'"), format!("write -{letter} {value}"))
            })?,
            (_, attached) => attached.to_owned(),
        };
        settings.push(Setting::read(option, &value, word.origin.clone())?);
        if option.argument != Argument::None {
            break;
        }
    }
    Ok(settings)
}

/// The long option that a word such as `-nodes=2` was meant to be.
fn lacks_a_dash(dialect: &Dialect, word: &Word) -> Option<&'static str> {
    let name = word.text.strip_prefix('-')?.split('=').next()?;
    dialect.options().map(|option| option.long).find(|long| *long == name)
}

fn with_missing_dash(dialect: &Dialect, word: &Word, error: Error) -> Error {
    match lacks_a_dash(dialect, word) {
        Some(_) => Error { advice: format!("a long option takes two dashes; write -{}", excerpt(&word.text)), ..error },
        None => error,
    }
}

impl Dialect {
    pub(crate) fn begins_a_long_option(&self, name: &str) -> bool {
        self.options().any(|option| option.long.starts_with(name))
    }

    /// By its name, or by any start of it that no other option shares.
    pub(crate) fn find(&self, name: &str, typed: &str) -> Result<&'static Spec, Error> {
        if let Some(option) = self.options().find(|option| option.long == name) {
            return Ok(option);
        }
        let begins = |option: &&Spec| !name.is_empty() && !option.exact && option.long.starts_with(name);
        let mut matches: Vec<_> = self.options().filter(begins).collect();
        matches.sort_by_key(|option| option.long);
        let typed = excerpt(typed);
        let error = match matches.as_slice() {
            [only] => return Ok(only),
            [] => Error::new(format!("unrecognized option '--{typed}'"), self.suggest(name)),
            several => {
                let names: Vec<_> = several.iter().map(|option| format!("'--{}'", option.long)).collect();
                let headline = format!("option '--{typed}' is ambiguous; possibilities: {}", names.join(" "));
                Error::new(headline, "write the option's name in full")
            }
        };
        Err(error.usage())
    }

    fn suggest(&self, name: &str) -> String {
        // Other schedulers' words, which no measure of spelling would find.
        const SYNONYMS: [(&str, &str); 7] = [
            ("walltime", "time"),
            ("queue", "partition"),
            ("memory", "mem"),
            ("name", "job-name"),
            ("project", "account"),
            ("workdir", "chdir"),
            ("image", "container-image"),
        ];
        let name = excerpt(name).to_ascii_lowercase().replace('_', "-");
        let synonym = SYNONYMS.iter().find(|(other, _)| *other == name).map(|(_, ours)| *ours);
        match synonym.or_else(|| hpcq_types::text::nearest(&name, self.options().map(|option| option.long))) {
            Some(long) => format!("did you mean --{long}?"),
            None => self.see_help(),
        }
    }

    fn see_help(&self) -> String {
        format!("{} --help lists the options", self.command)
    }
}
