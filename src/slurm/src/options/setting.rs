//! Options with their values, and which of them are in force.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{BadValue, Definition, Effect, Error, Origin, Syntax, Warning, tres};

/// An option as it was given.
#[derive(Clone, Debug)]
pub struct Setting {
    pub option: &'static Definition,
    /// Null takes back an earlier setting.
    pub value: Value,
    pub origin: Origin,
}

impl Setting {
    pub fn read(option: &'static Definition, text: &str, origin: &Origin) -> Result<Self, Error> {
        match (option.parse)(text) {
            Ok(value) => Ok(Self { option, value, origin: origin.clone() }),
            Err(bad) => Err(bad.into_error(option.long, text, origin)),
        }
    }

    /// The option's setting or, if it is another spelling of other options, theirs.
    pub(crate) fn expand(
        syntax: &Syntax,
        option: &'static Definition,
        text: &str,
        origin: &Origin,
    ) -> Result<Vec<Self>, Error> {
        let others = match tres::options(option.long, text) {
            None => return Ok(vec![Self::read(option, text, origin)?]),
            Some(Err(advice)) => return Err(BadValue::Specification(advice).into_error(option.long, text, origin)),
            Some(Ok(others)) => others,
        };
        others.iter().filter_map(|(long, text)| Some(Self::read(syntax.named(long)?, text, origin))).collect()
    }

    /// Warns if the option is ignored, and fails if it is refused.
    pub(crate) fn check_effect(&self, warnings: &mut Vec<Warning>) -> Result<(), Error> {
        match self.option.effect {
            Effect::Field | Effect::Indirect => {}
            Effect::Ignored => warnings.push(self.warning(format_args!("is ignored: {}", self.option.help))),
            Effect::Refused => return Err(self.unsupported(self.option.help)),
        }
        Ok(())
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

    /// A numeric setting, with its number.
    pub(crate) fn with_number(&self, key: &str) -> Option<(&Setting, u64)> {
        self.get(key).zip(self.number(key))
    }

    /// Those of a whole heterogeneous job. Where its components differ, the first wins.
    pub(crate) fn of_job<'a>(components: impl DoubleEndedIterator<Item = &'a Self>) -> Self {
        components.rev().flat_map(Self::iter).cloned().collect()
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

impl FromIterator<Setting> for Settings {
    fn from_iter<Given: IntoIterator<Item = Setting>>(given: Given) -> Self {
        let mut settings = Self::default();
        settings.extend(given);
        settings
    }
}
