//! `Key=value` pairs that are taken one by one, so that what is left is what was not carried over.

use hpcq_types::text::{excerpt, number};
use hpcq_types::time::{self, Limit};
use hpcq_types::{hostlist, memory};

use super::output::{Error, Notes};
use crate::options::Origin;

#[derive(Clone, Debug)]
pub(super) struct Pair {
    pub key: String,
    pub value: String,
    pub origin: Origin,
}

impl Pair {
    pub fn new(key: &str, value: &str, origin: &Origin) -> Self {
        Self { key: key.to_owned(), value: value.to_owned(), origin: origin.clone() }
    }

    pub fn error(&self, problem: impl std::fmt::Display) -> Error {
        Error::new(&self.origin, format!("{}={}: {problem}", excerpt(&self.key), excerpt(&self.value)))
    }

    pub fn note(&self, notes: &mut Notes, text: &str) {
        notes.add(&self.origin, format!("{}={} {text}", excerpt(&self.key), excerpt(&self.value)));
    }

    /// Notes that one item of a list is not carried over.
    pub fn skip(&self, notes: &mut Notes, item: &str) {
        notes.add(&self.origin, format!("{} in {} is not carried over", excerpt(item), excerpt(&self.key)));
    }

    pub fn is(&self, words: &[&str]) -> bool {
        words.iter().any(|word| word.eq_ignore_ascii_case(&self.value))
    }

    pub fn items(&self) -> impl Iterator<Item = &str> {
        self.value.split(',').map(str::trim).filter(|item| !item.is_empty())
    }

    pub fn lowercase_items(&self) -> Vec<String> {
        self.items().map(str::to_ascii_lowercase).collect()
    }

    pub fn hosts(&self) -> Result<Vec<String>, Error> {
        hostlist::expand(&self.value.to_ascii_lowercase()).map_err(|error| self.error(error))
    }

    fn is_unlimited(&self) -> bool {
        self.is(&["", "-1", "unlimited", "infinite"])
    }

    pub fn number(&self) -> Result<Option<u32>, Error> {
        match number(&self.value).map(u32::try_from) {
            _ if self.is_unlimited() => Ok(None),
            Some(Ok(number)) => Ok(Some(number)),
            _ => Err(self.error("write a whole number, such as 16")),
        }
    }

    /// In MiB.
    pub fn memory(&self) -> Result<Option<u64>, Error> {
        if self.is_unlimited() {
            Ok(None)
        } else {
            memory::parse(&self.value).map(Some).map_err(|error| self.error(error))
        }
    }
}

/// The pairs of one line, or of several lines about one thing.
#[derive(Clone, Debug, Default)]
pub(super) struct Record {
    pub pairs: Vec<Pair>,
}

impl Record {
    /// Its first key, in lower case.
    pub fn kind(&self) -> String {
        self.pairs.first().map(|pair| pair.key.to_ascii_lowercase()).unwrap_or_default()
    }

    /// Later pairs win.
    pub fn absorb(&mut self, later: Self) {
        self.pairs.extend(later.pairs);
    }

    /// Lays these pairs over a line of defaults.
    pub fn over(mut self, defaults: &Self) -> Self {
        let is_given = |pair: &&Pair| self.pairs.iter().any(|given| given.key.eq_ignore_ascii_case(&pair.key));
        let mut pairs: Vec<_> = defaults.pairs.iter().filter(|pair| !is_given(pair)).cloned().collect();
        pairs.append(&mut self.pairs);
        Self { pairs }
    }

    /// Removes a key, and gives its last value. `keys` are its spellings, joined by `|`.
    pub fn take(&mut self, keys: &str) -> Option<Pair> {
        self.pairs.extract_if(.., |pair| keys.split('|').any(|key| key.eq_ignore_ascii_case(&pair.key))).last()
    }

    pub fn number(&mut self, keys: &str) -> Result<Option<u32>, Error> {
        self.take(keys).map_or(Ok(None), |pair| pair.number())
    }

    /// In seconds. Zero is a length like any other.
    pub fn span(&mut self, keys: &str) -> Result<Option<u64>, Error> {
        let Some(pair) = self.take(keys).filter(|pair| !pair.is_unlimited() && !pair.is(&["none"])) else {
            return Ok(None);
        };
        time::parse_span(&pair.value).map(Some).map_err(|error| pair.error(error))
    }

    /// A time limit as manifests write it, or `None` for no limit.
    pub fn time_limit(&mut self, keys: &str) -> Result<Option<String>, Error> {
        let Some(pair) = self.take(keys).filter(|pair| !pair.is(&["", "none"])) else { return Ok(None) };
        match time::parse(&pair.value).map_err(|error| pair.error(error))? {
            Limit::Seconds(seconds) if seconds <= YEAR => Ok(Some(time::format_padded(seconds.next_multiple_of(60)))),
            _ => Ok(None),
        }
    }

    pub fn is_yes(&mut self, keys: &str) -> Result<Option<bool>, Error> {
        match self.take(keys) {
            None => Ok(None),
            Some(pair) if pair.is(&["yes", "true", "1"]) => Ok(Some(true)),
            Some(pair) if pair.is(&["no", "false", "0"]) => Ok(Some(false)),
            Some(pair) => Err(pair.error("write YES or NO")),
        }
    }

    /// Notes each pair that the import did not use as not carried over, unless its value is empty or unlimited.
    pub fn finish(self, notes: &mut Notes) {
        for pair in self.pairs.iter().filter(|pair| !pair.is_unlimited()) {
            pair.note(notes, "is not carried over");
        }
    }
}

/// The longest time limit that hpcq has, which it also gives to a job with none.
const YEAR: u64 = 365 * 86_400;
