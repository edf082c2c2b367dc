//! A command line, with the variables that stand for options.

use std::collections::BTreeMap;

use hpcq_types::text::excerpt;
use itertools::Itertools;

use super::invalid;
use crate::options::definition::option;
use crate::options::values;
use crate::options::{Argument, Definition, Error, Origin, Setting, Syntax, Warning, Word, scan};

pub(super) const ONE_CLUSTER: &str = "hpcq has no federations; choose a cluster with your kubectl context";

/// What every one of these commands takes.
pub(super) const COMMON: &[Definition] = &[
    valued("clusters", 'M', "NAMES", "This cluster's name, or `all`"),
    option("local", "Only this cluster, as always"),
    option("help", "Print this"),
    USAGE,
    option("version", "Print the version").short('V'),
];

pub(super) const USAGE: Definition = option("usage", "Print only the names of the options");
pub(super) const VERBOSE: Definition = option("verbose", "Also print the options that are in force").short('v');

/// These options change nothing, since a cluster is in no federation.
pub(super) const UNFEDERATED: &[Definition] = &[
    option("federation", "This cluster, as it is in no federation"),
    option("sibling", "The same, as no job has siblings"),
];

/// The commands for which `SLURM_CLUSTERS` stands for `--clusters`.
const TAKE_SLURM_CLUSTERS: [&str; 5] = ["scancel", "scontrol", "sinfo", "sprio", "squeue"];

pub(super) const JSON: Definition = option("json", "Print JSON, in hpcq's own schema").exact();

/// Checks a value of `--clusters` against the name of the one cluster that there is.
pub fn this_cluster(names: &str, cluster: &str) -> Result<(), Error> {
    let is_other = |name: &&str| !name.is_empty() && *name != "all" && !name.eq_ignore_ascii_case(cluster);
    let Some(other) = names.split(',').map(str::trim).find(is_other) else { return Ok(()) };
    let advice = format!("this cluster is {cluster}; choose another with your kubectl context");
    Err(Error::new(format!("error: No cluster '{}' known by database.", excerpt(other)), advice))
}

pub(super) const fn valued(long: &'static str, letter: char, value: &'static str, help: &'static str) -> Definition {
    option(long, help).short(letter).takes(value, values::anything)
}

/// Whether `word` is `full`, or at least `least` letters of it.
pub(crate) fn abbreviates(word: &str, full: &str, least: usize) -> bool {
    word.len() >= least && full.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word))
}

pub(super) fn hosts(what: &str, list: &str) -> Result<Vec<String>, Error> {
    hpcq_types::hostlist::expand(list).map_err(|error| invalid(what, list, error.to_string()))
}

pub(super) fn unsupported(what: &str, advice: &str) -> Error {
    Error::new(format!("error: hpcq cannot honour {}", excerpt(what)), advice)
}

/// What a command was given, on its command line and in variables.
#[derive(Clone, Debug)]
pub struct Given {
    /// In order, without the variables that the command line overrides.
    pub(super) settings: Vec<Setting>,
    /// The command's name and all its words.
    pub(super) command_line: Vec<String>,
    /// The words that are no options.
    pub operands: Vec<String>,
}

impl Given {
    /// Options may follow operands.
    pub fn parse(
        syntax: &Syntax,
        words: &[String],
        variables: &BTreeMap<String, String>,
        warnings: &mut Vec<Warning>,
    ) -> Result<Self, Error> {
        let (mut settings, mut inherited, mut operands) = (Vec::new(), Vec::new(), Vec::new());
        let command_line = std::iter::once(syntax.command.to_owned()).chain(words.iter().cloned()).collect();
        let mut words = Word::of_command_line(words);
        while !words.is_empty() {
            let scanned = scan(syntax, words, warnings).map_err(|error| Error { exit_code: 1, ..error })?;
            settings.extend(scanned.settings);
            words = scanned.rest;
            operands.extend(words.pop_front().map(|word| word.text));
        }
        for option in syntax.options() {
            let is_clusters = option.long == "clusters" && TAKE_SLURM_CLUSTERS.contains(&syntax.command);
            let Some(name) = syntax.variable(option).or(is_clusters.then(|| "SLURM_CLUSTERS".into())) else { continue };
            let is_set = |text: &&String| !text.is_empty() || option.argument == Argument::None;
            if let Some(text) = variables.get(&name).filter(is_set) {
                inherited.push(Setting::read(option, text, &Origin::Variable(name))?);
            }
        }
        settings.iter().chain(&inherited).try_for_each(|setting| setting.check_effect(warnings))?;
        inherited.retain(|variable| settings.iter().all(|typed| typed.option.key != variable.option.key));
        settings.append(&mut inherited);
        Ok(Self { settings, command_line, operands })
    }

    pub fn has(&self, key: &str) -> bool {
        self.last(key).is_some()
    }

    pub(super) fn last(&self, key: &str) -> Option<&Setting> {
        self.settings.iter().rfind(|setting| setting.option.key == key)
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.last(key).map(Setting::text)
    }

    /// The same, with another value for an option, such as the contents of the file that it names.
    pub fn with_text(&self, key: &str, text: &str) -> Self {
        let replace = |setting: &Setting| match setting.option.key == key {
            true => Setting { value: text.into(), ..setting.clone() },
            false => setting.clone(),
        };
        Self { settings: self.settings.iter().map(replace).collect(), ..self.clone() }
    }

    /// Whether it is to print JSON or YAML.
    pub fn wants_document(&self) -> bool {
        self.has("json") || self.has("yaml")
    }

    /// Every use of the option, joined by commas.
    pub(super) fn joined(&self, key: &str) -> String {
        self.settings.iter().filter(|setting| setting.option.key == key).map(Setting::text).join(",")
    }

    pub(super) fn list(&self, key: &str) -> Vec<String> {
        self.joined(key).split(',').map(str::trim).filter(|item| !item.is_empty()).map(String::from).collect()
    }

    /// The value of `--clusters`, unless it is `all`.
    pub fn clusters(&self) -> Option<&str> {
        self.text("clusters").filter(|names| *names != "all")
    }

    /// The seconds between two reports, if they are to repeat.
    pub fn interval(&self) -> Option<u64> {
        self.last("iterate")?.value.as_u64()
    }

    pub(super) fn without_operands(&self) -> Result<(), Error> {
        self.operands.first().map_or(Ok(()), |word| Err(invalid("argument", word, "this command takes only options")))
    }
}
