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
        (!self.is_unlimited()).then(|| memory::parse(&self.value).map_err(|error| self.error(error))).transpose()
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

    /// Removes a key, and gives its last value. `keys` are its spellings, joined by `|`.
    pub fn take(&mut self, keys: &str) -> Option<Pair> {
        self.pairs.extract_if(.., |pair| keys.split('|').any(|key| key.eq_ignore_ascii_case(&pair.key))).last()
    }

    pub fn number(&mut self, keys: &str) -> Result<Option<u32>, Error> {
        self.take(keys).map_or(Ok(None), |pair| pair.number())
    }

    /// In seconds. Zero is a length like any other.
    pub fn span(&mut self, keys: &str) -> Result<Option<u64>, Error> {
        let pair = self.take(keys).filter(|pair| !pair.is_unlimited() && !pair.is(&["none"]));
        pair.map(|pair| time::parse_span(&pair.value).map_err(|error| pair.error(error))).transpose()
    }

    /// A time limit as manifests write it, or `None` for no limit.
    pub fn time_limit(&mut self, keys: &str) -> Result<Option<String>, Error> {
        let Some(pair) = self.take(keys).filter(|pair| !pair.is(&["", "none"])) else { return Ok(None) };
        match time::parse(&pair.value).map_err(|error| pair.error(error))? {
            Limit::Seconds(seconds) if seconds <= YEAR => Ok(Some(time::format_padded(seconds.next_multiple_of(60)))),
            _ => Ok(None),
        }
    }

    /// Those flags of a list that are `known`. The others are noted as not carried over.
    pub fn flags<'a>(&mut self, keys: &str, known: &[&'a str], notes: &mut Notes) -> Vec<&'a str> {
        let Some(list) = self.take(keys) else { return Vec::new() };
        let find = |item: &str| known.iter().copied().find(|flag| flag.eq_ignore_ascii_case(item));
        list.items().filter(|item| find(item).is_none()).for_each(|item| list.skip(notes, item));
        list.items().filter_map(find).collect()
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

/// Lays each line that begins with `key` over the `key=DEFAULT` lines before it, and takes its name out.
pub(super) fn with_defaults(lines: Vec<Record>, key: &str) -> impl Iterator<Item = (Pair, Record)> {
    let mut defaults = Vec::<Pair>::new();
    lines.into_iter().filter_map(move |mut line| {
        let name = line.take(key)?;
        let is_given = |pair: &Pair| line.pairs.iter().any(|given| given.key.eq_ignore_ascii_case(&pair.key));
        let pairs = defaults.iter().filter(|pair| !is_given(pair)).chain(&line.pairs).cloned().collect();
        if name.is(&["default"]) {
            defaults = pairs;
            return None;
        }
        Some((name, Record { pairs }))
    })
}

/// The longest time limit that hpcq has, which it also gives to a job with none.
const YEAR: u64 = 365 * 86_400;
