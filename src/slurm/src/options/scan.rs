//! Words to settings: mends what pasting did to them, and explains a mistake in Slurm's words.

use std::collections::VecDeque;

use hpcq_types::text::excerpt;

use super::getopt::{self, Mistake};
use super::{Error, Origin, Setting, Syntax, Warning, older};
use crate::pasted;

/// A word of a command line or of a directive.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Word {
    pub text: String,
    pub origin: Origin,
}

impl Word {
    pub fn of_command_line(arguments: &[String]) -> VecDeque<Self> {
        arguments.iter().map(|text| Self { text: text.clone(), origin: Origin::CommandLine }).collect()
    }
}

#[derive(Debug)]
pub struct Scanned {
    pub settings: Vec<Setting>,
    /// The first word that is no option, and all after it.
    pub rest: VecDeque<Word>,
}

pub fn scan(syntax: &Syntax, mut words: VecDeque<Word>, warnings: &mut Vec<Warning>) -> Result<Scanned, Error> {
    let mut settings = Vec::new();
    while let Some(word) = next_option(syntax, &mut words, warnings) {
        if word.text == "--" {
            break;
        }
        let read = read_word(syntax, &word, &mut words, warnings);
        // A word such as `-nodes=2` was meant to be a long option.
        let meant = word.text.strip_prefix('-').and_then(|text| syntax.named(text.split('=').next()?));
        match (meant, &read, excerpt(&word.text)) {
            (None, ..) => {}
            (Some(_), Err(error), typed) => {
                return Err(Error {
                    advice: format!("a long option takes two dashes; write -{typed}"),
                    ..error.clone()
                });
            }
            (Some(option), Ok(_), typed) => {
                let text = format!("{typed:?} is read as a short option; --{} takes two dashes", option.long);
                warnings.push(Warning::new(&word.origin, text));
            }
        }
        settings.extend(read?);
    }
    Ok(Scanned { settings, rest: words })
}

/// Takes the next word if it is an option, with what pasting did to it undone.
fn next_option(syntax: &Syntax, words: &mut VecDeque<Word>, warnings: &mut Vec<Warning>) -> Option<Word> {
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
    let mended = pasted::mend_option(&word.text, |name| syntax.begins_a_long_option(name));
    if mended != word.text {
        warnings.push(Warning::new(&word.origin, pasted::DASHES));
    }
    Some(with_present_name(syntax, Word { text: mended, ..word }, warnings))
}

fn with_present_name(syntax: &Syntax, word: Word, warnings: &mut Vec<Warning>) -> Word {
    let name = word.text.strip_prefix("--").and_then(|long| long.split('=').next()).unwrap_or_default();
    let Some(long) = older::meant(syntax, name) else { return word };
    warnings.push(Warning::new(&word.origin, format!("--{name} is read as --{long}, which older Slurms took it for")));
    Word { text: word.text.replacen(&format!("--{name}"), &format!("--{long}"), 1), ..word }
}

fn read_word(
    syntax: &Syntax,
    word: &Word,
    rest: &mut VecDeque<Word>,
    warnings: &mut Vec<Warning>,
) -> Result<Vec<Setting>, Error> {
    let read = getopt::read(syntax, &word.text, || rest.pop_front().map(|word| word.text));
    let mut settings = Vec::new();
    for (option, value) in read.map_err(|mistake| explain(syntax, word, mistake))? {
        settings.extend(Setting::expand(syntax, option, &value, &word.origin)?);
        let caveat = option.caveat.and_then(|caveat| caveat(&value));
        warnings.extend(caveat.map(|text| Warning::new(&word.origin, format!("--{} {text}", option.long))));
    }
    Ok(settings)
}

fn explain(syntax: &Syntax, word: &Word, mistake: Mistake) -> Error {
    let see_help = format!("{} --help lists the options", syntax.command);
    let typed = excerpt(word.text.strip_prefix("--").unwrap_or_default());
    let (headline, advice) = match mistake {
        Mistake::Name(name, matches) if matches.is_empty() || name.is_empty() => {
            let guess = suggest(syntax, &name).map(|long| format!("did you mean --{long}?"));
            (format!("unrecognized option '--{typed}'"), guess.unwrap_or(see_help))
        }
        Mistake::Name(_, matches) => (
            format!("option '--{typed}' is ambiguous; possibilities: '--{}'", matches.join("' '--")),
            "write the option's name in full".into(),
        ),
        Mistake::UnknownLetter(letter) => (format!("invalid option -- {letter:?}"), see_help),
        Mistake::UnwantedValue(long) => {
            (format!("option '--{long}' doesn't allow an argument"), format!("write --{long} alone"))
        }
        Mistake::MissingValue(long, None, value) => {
            (format!("option '--{long}' requires an argument"), format!("write --{long}={value}"))
        }
        Mistake::MissingValue(_, Some(letter), value) => {
            (format!("option requires an argument -- '{letter}'"), format!("write -{letter} {value}"))
        }
    };
    Error::new(headline, advice).usage().at(&word.origin)
}

fn suggest(syntax: &Syntax, name: &str) -> Option<&'static str> {
    // Other schedulers' words, which no measure of spelling would find.
    const SYNONYMS: [(&str, &str); 6] = [
        ("walltime", "time"),
        ("queue", "partition"),
        ("memory", "mem"),
        ("name", "job-name"),
        ("project", "account"),
        ("image", "container-image"),
    ];
    let name = excerpt(name).to_ascii_lowercase().replace('_', "-");
    let synonym = SYNONYMS.iter().find(|(other, _)| *other == name).map(|(_, ours)| *ours);
    synonym.or_else(|| hpcq_types::text::nearest(&name, syntax.options().map(|option| option.long)))
}
