//! Reads one word of options by the rules of GNU getopt. Every command does so here, and words its own errors.

use itertools::Itertools;

use super::{Argument, Definition, Syntax};

/// One use of an option, with its value as it was typed. That is empty if there was none.
pub type Occurrence = (&'static Definition, String);

pub enum Mistake {
    /// A long name that begins no option's, or those of these several.
    Name(String, Vec<&'static str>),
    UnknownLetter(char),
    UnwantedValue(&'static str),
    /// The option's long name, its letter if that was typed, and what the help calls its value.
    MissingValue(&'static str, Option<char>, &'static str),
}

/// Reads `--nodes=2`, `--nodes` or `-HN2`. `next_word` is called if an option needs a value and has none attached.
pub fn read(
    syntax: &Syntax,
    word: &str,
    mut next_word: impl FnMut() -> Option<String>,
) -> Result<Vec<Occurrence>, Mistake> {
    let mut with_value = |option: &'static Definition, letter, attached: Option<&str>| match (option.argument, attached)
    {
        (Argument::None, Some(_)) => Err(Mistake::UnwantedValue(option.long)),
        (Argument::Required(name), None) => {
            next_word().map(|value| (option, value)).ok_or(Mistake::MissingValue(option.long, letter, name))
        }
        _ => Ok((option, attached.unwrap_or_default().to_owned())),
    };
    if let Some(long) = word.strip_prefix("--") {
        let (name, attached) = long.split_once('=').map_or((long, None), |(name, value)| (name, Some(value)));
        return Ok(vec![with_value(by_name(syntax, name)?, None, attached)?]);
    }
    let mut occurrences = Vec::new();
    let mut letters = word.chars().skip(1);
    while let Some(letter) = letters.next() {
        let option = syntax.options().find(|option| option.short == Some(letter));
        let option = option.ok_or(Mistake::UnknownLetter(letter))?;
        // The first letter that takes a value takes the rest of the word.
        let attached: String =
            if option.argument == Argument::None { String::new() } else { letters.by_ref().collect() };
        occurrences.push(with_value(option, Some(letter), Some(attached.as_str()).filter(|text| !text.is_empty()))?);
    }
    Ok(occurrences)
}

/// By its name, or by any start of it that no other option shares.
fn by_name(syntax: &Syntax, name: &str) -> Result<&'static Definition, Mistake> {
    if let Some(option) = syntax.named(name) {
        return Ok(option);
    }
    let matches = syntax.options().filter(|option| !option.exact && option.long.starts_with(name)).collect_vec();
    match matches.as_slice() {
        [only] => Ok(only),
        others => Err(Mistake::Name(name.to_owned(), others.iter().map(|option| option.long).sorted().collect())),
    }
}
