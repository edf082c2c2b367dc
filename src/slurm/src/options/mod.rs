//! The options of the commands that ask for an allocation, read as Slurm reads them.
//!
//! A [`Dialect`] lists one command's options. [`scan`] turns words into [`Setting`]s, and [`Settings`] lays those over
//! one another in order of precedence. [`request`] makes the fields of an HpcJob from the result.

pub(crate) mod begin;
mod echo;
mod gpus;
mod problem;
pub mod request;
mod scan;
pub mod table;
pub mod values;

use std::collections::BTreeMap;

use jiff::Zoned;
use serde_json::Value;

pub use self::problem::{Error, Origin, Warning};
pub use self::scan::{Scanned, Word, scan};
use self::values::Parser;
use crate::{tres, variables};

/// What a command knows of where it runs.
pub struct Context<'a> {
    /// Absolute. Like the variables and the files, it may stand for [bytes](hpcq_types::bytes) that are not UTF-8.
    pub directory: &'a str,
    pub variables: &'a BTreeMap<String, String>,
    pub now: Zoned,
    /// Gives a file's text, or why not.
    pub read: &'a dyn Fn(&str) -> Result<String, String>,
}

/// One command's options.
pub struct Dialect {
    pub command: &'static str,
    /// What the names of its variables begin with.
    pub prefix: &'static str,
    pub tables: &'static [&'static [Spec]],
}

impl Dialect {
    pub fn options(&self) -> impl Iterator<Item = &'static Spec> + use<> {
        self.tables.iter().copied().flatten()
    }

    /// What the variables in the environment ask for.
    pub fn variables(&self, context: &Context) -> Result<Vec<Setting>, Error> {
        let mut settings = Vec::new();
        for option in self.options() {
            let Some(mut name) = option.variable.map(|suffix| format!("{}{suffix}", self.prefix)) else { continue };
            // Every command takes this name too, unless it only describes the job that the command runs in.
            if option.long == "hint" && [&name, "SLURM_JOB_ID"].iter().all(|it| !context.variables.contains_key(*it)) {
                name = "SLURM_HINT".into();
            }
            let Some(text) = context.variables.get(&name) else { continue };
            let text = match option.argument {
                Argument::None if !variables::is_on(text) => continue,
                Argument::Required(_) if text.is_empty() => continue,
                Argument::None => "",
                _ => text,
            };
            let text = match context.variables.get("SLURM_DIST_PLANESIZE") {
                Some(size) if option.long == "distribution" && text == "plane" => &format!("plane={size}"),
                _ => text,
            };
            settings.extend(self.read(option, text, Origin::Variable(name))?);
        }
        Ok(settings)
    }

    /// The option's setting or, if it is another spelling of other options, theirs.
    fn read(&self, option: &'static Spec, text: &str, origin: Origin) -> Result<Vec<Setting>, Error> {
        let Some(others) = tres::options(option.long, text) else {
            return Ok(vec![Setting::read(option, text, origin)?]);
        };
        let others = others
            .map_err(|advice| values::Bad::Specification(advice).into_error(option.long, text, origin.clone()))?;
        others.iter().map(|(long, text)| Setting::read(self.find(long, long)?, text, origin.clone())).collect()
    }
}

/// One option.
#[derive(Debug)]
pub struct Spec {
    pub long: &'static str,
    pub short: Option<char>,
    pub argument: Argument,
    /// Its variable's name, after the dialect's prefix.
    pub variable: Option<&'static str>,
    /// Options with the same key replace one another.
    pub key: &'static str,
    pub effect: Effect,
    /// What it does or, if hpcq does not honour it, why not.
    pub help: &'static str,
    /// Not Slurm's own, so it must not make one of Slurm's abbreviations ambiguous.
    pub exact: bool,
    pub parse: Parser,
}

/// With the value's name in the help.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Argument {
    None,
    Required(&'static str),
    /// Given only after `=`, or straight after the letter.
    Optional(&'static str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Its value is that of the HpcJob's field named by its key.
    Field,
    /// It bears on other fields, or on the command itself.
    Indirect,
    /// The job does the same work without it, so it only draws a warning.
    Ignored,
    Refused,
}

/// An option as it was given.
#[derive(Clone, Debug)]
pub struct Setting {
    pub option: &'static Spec,
    /// Null takes back an earlier setting.
    pub value: Value,
    pub origin: Origin,
}

impl Setting {
    pub fn read(option: &'static Spec, text: &str, origin: Origin) -> Result<Self, Error> {
        match (option.parse)(text) {
            Ok(value) => Ok(Self { option, value, origin }),
            Err(bad) => Err(bad.into_error(option.long, text, origin)),
        }
    }

    pub fn text(&self) -> &str {
        self.value.as_str().unwrap_or_default()
    }

    pub(crate) fn warning(&self, text: impl std::fmt::Display) -> Warning {
        Warning { origin: self.origin.clone(), text: format!("--{} {text}", self.option.long) }
    }

    pub(crate) fn error(&self, headline: impl Into<String>, advice: impl Into<String>) -> Error {
        Error::new(headline, advice).at(&self.origin)
    }

    pub(crate) fn unsupported(&self, advice: impl Into<String>) -> Error {
        self.error(format!("error: hpcq cannot honour --{}", self.option.long), advice)
    }
}

/// For `--verbose`, which often ends in a log. So it leaves out what may hold a script or a variable's value.
impl std::fmt::Display for Setting {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let is_private = self.option.key == "wrap" || self.option.key == "export" && self.text().contains('=');
        let value = if is_private { "...".to_owned() } else { self.value.to_string() };
        write!(formatter, "{}--{}={value}", self.origin, self.option.long)
    }
}

/// The setting in force for each key.
#[derive(Clone, Debug, Default)]
pub struct Settings(BTreeMap<&'static str, Setting>);

impl Settings {
    pub fn get(&self, key: &str) -> Option<&Setting> {
        self.0.get(key)
    }

    pub fn has(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    pub fn number(&self, key: &str) -> Option<u64> {
        self.get(key)?.value.as_u64()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Setting> {
        self.0.values()
    }
}

/// Later settings win.
impl Extend<Setting> for Settings {
    fn extend<Given: IntoIterator<Item = Setting>>(&mut self, settings: Given) {
        for setting in settings {
            if setting.value.is_null() {
                self.0.remove(setting.option.key);
            } else {
                self.0.insert(setting.option.key, setting);
            }
        }
    }
}
