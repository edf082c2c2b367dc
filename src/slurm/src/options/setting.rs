//! Options with their values, and which of them are in force.

use std::fmt;

use itertools::Itertools;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::{BadValue, Definition, Effect, Error, Origin, Syntax, Value, Warning, gres};

/// An option as it was given.
#[derive(Clone, Debug)]
pub struct Setting {
    pub option: &'static Definition,
    pub value: Value,
    pub origin: Origin,
}

impl Setting {
    pub fn read(option: &'static Definition, text: &str, origin: &Origin) -> Result<Self, Error> {
        let value = (option.parse)(text).map_err(|bad| refusal(bad, option.long, text).at(origin))?;
        Ok(Self { option, value, origin: origin.clone() })
    }

    /// The option's setting or, if it is another spelling of other options, theirs.
    pub(crate) fn expand(
        syntax: &Syntax,
        option: &'static Definition,
        text: &str,
        origin: &Origin,
    ) -> Result<Vec<Self>, Error> {
        let meant = gres::expand_tres(option.long, text).map_err(|bad| refusal(bad, option.long, text).at(origin))?;
        meant.iter().filter_map(|(long, text)| Some(Self::read(syntax.named(long)?, text, origin))).collect()
    }

    /// Warns if the option is ignored, and fails if it is refused.
    pub(crate) fn check_effect(&self, warnings: &mut Vec<Warning>) -> Result<(), Error> {
        // What was typed has drawn its caveat as it was scanned.
        if let (Origin::Variable(_), Some(caveat)) = (&self.origin, self.option.caveat) {
            warnings.extend(caveat(self.text()).map(|text| self.warning(text)));
        }
        match self.option.effect {
            Effect::Field | Effect::Indirect => {}
            Effect::Ignored => warnings.push(self.warning(format_args!("is ignored: {}", self.option.help))),
            Effect::Refused => return Err(self.unsupported(self.option.help)),
        }
        Ok(())
    }

    /// Empty unless its value is text.
    pub fn text(&self) -> &str {
        if let Value::Text(text) = &self.value { text } else { "" }
    }

    pub fn is_on(&self) -> bool {
        self.value == Value::Flag(true)
    }

    pub(crate) fn warning(&self, text: impl fmt::Display) -> Warning {
        Warning::new(&self.origin, format!("--{} {text}", self.option.long))
    }

    pub fn error(&self, headline: impl Into<String>, advice: impl Into<String>) -> Error {
        Error::new(headline, advice).at(&self.origin)
    }

    pub fn invalid(&self, advice: impl Into<String>) -> Error {
        self.error(format!("error: Invalid --{} specification", self.option.long), advice)
    }

    pub(crate) fn unsupported(&self, advice: impl Into<String>) -> Error {
        self.error(format!("error: hpcq cannot honour --{}", self.option.long), advice)
    }
}

/// The error for a bad value, with advice on two common slips.
fn refusal(bad: BadValue, long: &str, text: &str) -> Error {
    let mut error = bad.into_error(long, text);
    if text.starts_with('=') {
        error.advice = format!("write --{long}=VALUE: no space around =, and no = after a letter");
    } else if text.contains('$') {
        error.advice += "; variables are not expanded in a directive";
    }
    error
}

/// Settings in the order in which they were given. For each key, the last is in force.
#[derive(Clone, Debug, Default)]
pub struct Settings(pub(crate) Vec<Setting>);

impl Settings {
    /// The one in force among options that replace one another.
    pub fn last_of(&self, keys: &[&str]) -> Option<&Setting> {
        self.0.iter().rfind(|setting| keys.contains(&setting.option.key)).filter(|last| last.value != Value::Unset)
    }

    pub fn get(&self, key: &str) -> Option<&Setting> {
        self.last_of(&[key])
    }

    pub fn has(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.get(key).map(Setting::text)
    }

    pub fn number(&self, key: &str) -> Option<u64> {
        self.get(key)?.value.as_u64()
    }

    pub fn count(&self, key: &str) -> Option<u32> {
        self.number(key)?.try_into().ok()
    }

    /// A numeric setting, with its number.
    pub(crate) fn with_number(&self, key: &str) -> Option<(&Setting, u64)> {
        self.get(key).zip(self.number(key))
    }

    /// Those of a whole heterogeneous job. Where its components differ, the first wins.
    pub(crate) fn of_job<'a>(components: impl DoubleEndedIterator<Item = &'a Self>) -> Self {
        Self(components.rev().flat_map(Self::iter).cloned().collect())
    }

    /// Those in force, in the order of their keys.
    pub fn iter(&self) -> impl Iterator<Item = &Setting> {
        self.0.iter().map(|setting| setting.option.key).sorted().dedup().filter_map(|key| self.get(key))
    }

    /// `base`, with each field that has a setting's key for its name replaced by that setting's value.
    pub fn laid_over<Fields: Serialize + DeserializeOwned>(&self, base: &Fields) -> serde_json::Result<Fields> {
        let mut fields = serde_json::to_value(base)?;
        for setting in self.iter() {
            fields[setting.option.key] = json!(setting.value);
        }
        serde_json::from_value(fields)
    }
}
