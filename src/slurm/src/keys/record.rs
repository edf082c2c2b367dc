//! `Key=value` pairs that are taken one by one, so that what is left is what was not carried over.

use hpcq_types::text::{excerpt, number};
use hpcq_types::{hostlist, memory, time};

use super::notes::{Effect, Error, Note, Notes};
use crate::options::Origin;

#[derive(Clone, Debug)]
pub(crate) struct Pair {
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

    /// Its key, without the sign of `+=` or `-=`.
    pub fn name(&self) -> &str {
        self.key.trim_end_matches(['+', '-'])
    }

    pub fn sign(&self) -> Option<char> {
        self.key[self.name().len()..].chars().next()
    }

    pub fn add(&self, notes: &mut Notes, effect: Effect, detail: &str) {
        self.add_as(notes, effect, format!("{}={}", excerpt(&self.key), excerpt(&self.value)), detail);
    }

    /// Adds a note about one item of a list.
    pub fn add_about(&self, notes: &mut Notes, effect: Effect, item: &str, detail: &str) {
        self.add_as(notes, effect, format!("{} in {}", excerpt(item), excerpt(self.name())), detail);
    }

    fn add_as(&self, notes: &mut Notes, effect: Effect, subject: String, detail: &str) {
        let (key, origin) = (excerpt(self.name()), self.origin.clone());
        notes.0.push(Note { effect, key, subject, detail: detail.to_owned(), origin });
    }

    /// Notes how it differs from Slurm.
    pub fn note(&self, notes: &mut Notes, text: &str) {
        self.add(notes, Effect::Differs, text);
    }

    /// Notes that one item of a list is not carried over.
    pub fn skip(&self, notes: &mut Notes, item: &str) {
        self.add_about(notes, Effect::Dropped, item, "");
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

    /// It has no value, or one that lifts a limit.
    pub fn is_unset(&self) -> bool {
        self.is(&["", "-1", "unlimited", "infinite", "none", "n/a", "(null)"])
    }

    /// It asks for nothing that Slurm would not do without it.
    pub fn is_neutral(&self) -> bool {
        self.is_unset() || self.is(&["no", "false", "all"])
    }

    pub fn is_yes(&self) -> Result<bool, Error> {
        match self.is(&["yes", "true", "1"]) {
            false if !self.is(&["no", "false", "0"]) => Err(self.error("write YES or NO")),
            answer => Ok(answer),
        }
    }

    /// In seconds. Zero is a length like any other.
    pub fn span(&self) -> Result<Option<u64>, Error> {
        (!self.is_unset()).then(|| time::parse_span(&self.value).map_err(|error| self.error(error))).transpose()
    }

    /// A value of `CpuBind`, as hpcq writes it.
    pub fn cpu_bind(&self) -> Result<Option<String>, Error> {
        match self.value.to_ascii_lowercase().as_str() {
            unit @ ("board" | "socket" | "ldom" | "core" | "thread") => Ok(Some(format!("{unit}s"))),
            "none" => Ok(Some("none".to_owned())),
            "off" => Ok(None),
            _ => Err(self.error("write none, socket, ldom, core or thread")),
        }
    }

    pub fn number(&self) -> Result<Option<u32>, Error> {
        match number(&self.value).map(u32::try_from) {
            _ if self.is_unset() => Ok(None),
            Some(Ok(number)) => Ok(Some(number)),
            _ => Err(self.error("write a whole number, such as 16")),
        }
    }

    /// In MiB.
    pub fn memory(&self) -> Result<Option<u64>, Error> {
        (!self.is_unset()).then(|| memory::parse(&self.value).map_err(|error| self.error(error))).transpose()
    }
}

/// The pairs of one line, or of several lines about one thing.
#[derive(Clone, Debug, Default)]
pub(crate) struct Record {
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
        self.pairs.extract_if(.., |pair| spells(keys, &pair.key)).last()
    }

    pub fn number(&mut self, keys: &str) -> Result<Option<u32>, Error> {
        self.take(keys).map_or(Ok(None), |pair| pair.number())
    }

    /// In seconds.
    pub fn span(&mut self, keys: &str) -> Result<Option<u64>, Error> {
        self.take(keys).map_or(Ok(None), |pair| pair.span())
    }

    /// Moves every use of some keys, with or without a sign, into a record of their own.
    pub fn split_off(&mut self, keys: &str) -> Self {
        Self { pairs: self.pairs.extract_if(.., |pair| spells(keys, pair.name())).collect() }
    }

    pub fn has(&self, keys: &str) -> bool {
        self.pairs.iter().any(|pair| spells(keys, pair.name()))
    }

    /// Notes each pair that was not used, unless it asks for nothing.
    pub fn finish(self, notes: &mut Notes, effect: Effect) {
        self.pairs.iter().filter(|pair| !pair.is_neutral()).for_each(|pair| pair.add(notes, effect, ""));
    }
}

/// Whether `key` is one of `spellings`, which are joined by `|`.
pub(crate) fn spells(spellings: &str, key: &str) -> bool {
    spellings.split('|').any(|spelling| spelling.eq_ignore_ascii_case(key))
}

/// Lays each line that begins with `key` over the `key=DEFAULT` lines before it, and takes its name out.
pub(crate) fn with_defaults(lines: Vec<Record>, key: &str) -> impl Iterator<Item = (Pair, Record)> {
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
