//! A command line, with the variables that stand for options.

use std::collections::{BTreeMap, VecDeque};

use super::invalid;
use crate::options::table::option;
use crate::options::values::{self, Bad, Parsed};
use crate::options::{Argument, Dialect, Effect, Error, Origin, Setting, Spec, Warning, Word, scan};

pub(super) const ONE_CLUSTER: &str = "hpcq has no federations; choose a cluster with your kubectl context";

/// What every one of these commands takes.
pub(super) const COMMON: &[Spec] = &[
    option("clusters", "Only `all`, which is the one cluster").short('M').takes("all", all_clusters),
    option("local", "Only this cluster, as always"),
    option("help", "Print this"),
    option("usage", "The same as --help").key("help"),
    option("version", "Print the version").short('V'),
];

pub(super) const JSON: Spec = option("json", "Print JSON, in hpcq's own schema").exact();

fn all_clusters(text: &str) -> Parsed {
    if text == "all" { values::yes(text) } else { Err(Bad::Unsupported(ONE_CLUSTER.into())) }
}

pub(super) const fn valued(long: &'static str, letter: char, value: &'static str, help: &'static str) -> Spec {
    option(long, help).short(letter).takes(value, values::anything)
}

#[derive(Debug)]
pub struct Given {
    typed: Vec<Setting>,
    inherited: Vec<Setting>,
    /// The words that are no options.
    pub operands: Vec<String>,
}

impl Given {
    /// Options may follow operands.
    pub fn parse(
        dialect: &Dialect,
        words: &[String],
        variables: &BTreeMap<String, String>,
        warnings: &mut Vec<Warning>,
    ) -> Result<Self, Error> {
        let mut given = Self { typed: Vec::new(), inherited: Vec::new(), operands: Vec::new() };
        let mut words: VecDeque<_> = words.iter().map(|word| Word::typed(word)).collect();
        while !words.is_empty() {
            let scanned = scan(dialect, words, warnings).map_err(|error| Error { exit_code: 1, ..error })?;
            given.typed.extend(scanned.settings);
            words = scanned.rest;
            given.operands.extend(words.pop_front().map(|word| word.text));
        }
        for option in dialect.options() {
            let Some(name) = option.variable.map(|suffix| format!("{}{suffix}", dialect.prefix)) else { continue };
            let is_set = |text: &&String| !text.is_empty() || option.argument == Argument::None;
            if let Some(text) = variables.get(&name).filter(is_set) {
                given.inherited.push(Setting::read(option, text, Origin::Variable(name))?);
            }
        }
        for setting in given.typed.iter().chain(&given.inherited) {
            match setting.option.effect {
                Effect::Refused => return Err(setting.unsupported(setting.option.help)),
                Effect::Ignored => warnings.push(setting.warning(format_args!("is ignored: {}", setting.option.help))),
                Effect::Field | Effect::Indirect => {}
            }
        }
        Ok(given)
    }

    /// The command line hides a variable.
    fn all(&self, key: &str) -> Vec<&Setting> {
        let is_wanted = |setting: &&Setting| setting.option.key == key;
        let typed: Vec<_> = self.typed.iter().filter(is_wanted).collect();
        if typed.is_empty() { self.inherited.iter().filter(is_wanted).collect() } else { typed }
    }

    pub fn has(&self, key: &str) -> bool {
        self.last(key).is_some()
    }

    pub(super) fn last(&self, key: &str) -> Option<&Setting> {
        self.all(key).pop()
    }

    pub(super) fn text(&self, key: &str) -> Option<&str> {
        self.last(key).map(Setting::text)
    }

    /// Every use of the option, joined by commas.
    pub(super) fn joined(&self, key: &str) -> String {
        self.all(key).into_iter().map(Setting::text).collect::<Vec<_>>().join(",")
    }

    pub(super) fn list(&self, key: &str) -> Vec<String> {
        self.joined(key).split(',').map(str::trim).filter(|item| !item.is_empty()).map(String::from).collect()
    }

    pub(super) fn hosts(&self, key: &str) -> Result<Vec<String>, Error> {
        let text = self.joined(key);
        hpcq_types::hostlist::expand(&text).map_err(|error| invalid("node name", &text, error.to_string()))
    }

    /// The seconds between two reports, if they are to repeat.
    pub fn interval(&self) -> Option<u64> {
        self.last("iterate")?.value.as_u64()
    }

    pub(super) fn without_operands(&self) -> Result<(), Error> {
        self.operands.first().map_or(Ok(()), |word| Err(invalid("argument", word, "this command takes only options")))
    }
}
