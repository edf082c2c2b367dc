//! Host lists, such as `c[01-04],g7`.

use std::fmt;
use std::sync::Arc;

use itertools::Itertools;

use crate::text::{excerpt, number};

pub const MAX_NAMES: usize = 65_536;
/// The longest name that DNS allows.
const MAX_NAME_LENGTH: usize = 253;
/// Longer numbers might not fit 64 bits, so they count as text.
const MAX_DIGITS: usize = 18;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("{0:?} lacks a closing bracket; write a host list such as n[01-04]")]
    Unclosed(String),
    #[error("{0:?} is not a number or a rising range of numbers; write a host list such as n[1,3,5-7]")]
    Range(String),
    #[error("{0:?} gives a name of more than {MAX_NAME_LENGTH} characters; write a host list such as n[01-04]")]
    NameTooLong(String),
    #[error("the host list has more than {MAX_NAMES} names; write a smaller one, such as n[1-100]")]
    TooMany,
}

/// The numbers `first..=last`, padded with zeros to `width`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Run {
    first: u64,
    last: u64,
    width: usize,
}

impl Run {
    fn parse(text: &str) -> Option<Self> {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        let short = first.len().max(last.len()) <= MAX_DIGITS;
        let run = Self { first: number(first)?, last: number(last)?, width: first.len() };
        (short && run.first <= run.last).then_some(run)
    }

    fn count(&self) -> u64 {
        self.last - self.first + 1
    }

    fn has(&self, digits: &str) -> bool {
        let is_padded_alike = digits.len() == self.width || digits.len() > self.width && !digits.starts_with('0');
        is_padded_alike && number(digits).is_some_and(|value| (self.first..=self.last).contains(&value))
    }

    fn numbers(&self) -> impl Iterator<Item = String> + Clone {
        (self.first..=self.last).map(|value| self.print(value))
    }

    fn print(&self, value: u64) -> String {
        format!("{value:0width$}", width = self.width)
    }
}

/// One item of a list: `r[1-2]n[01-02]` has two groups, and `login` has only a tail.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Pattern {
    groups: Vec<(String, Vec<Run>)>,
    tail: String,
}

impl Pattern {
    fn parse(text: &str) -> Result<Self, Error> {
        let (mut groups, mut tail, mut longest) = (Vec::new(), text, 0);
        while let Some((prefix, rest)) = tail.split_once('[') {
            let (inside, after) = rest.split_once(']').ok_or_else(|| Error::Unclosed(excerpt(text)))?;
            let run = |text: &str| Run::parse(text.trim()).ok_or_else(|| Error::Range(excerpt(text)));
            let runs: Vec<_> = inside.split(',').map(run).try_collect()?;
            longest += prefix.len() + runs.iter().map(|run| run.print(run.last).len()).max().unwrap_or(0);
            groups.push((prefix.to_owned(), runs));
            tail = after;
        }
        if longest + tail.len() > MAX_NAME_LENGTH {
            return Err(Error::NameTooLong(excerpt(text)));
        }
        Ok(Self { groups, tail: tail.to_owned() })
    }

    fn count(&self) -> u64 {
        let numbers = |runs: &[Run]| runs.iter().map(Run::count).fold(0, u64::saturating_add);
        self.groups.iter().map(|(_, runs)| numbers(runs)).fold(1, u64::saturating_mul)
    }

    /// The last group counts fastest.
    fn names(&self) -> impl Iterator<Item = String> {
        let groups = self
            .groups
            .iter()
            .map(|(prefix, runs)| runs.iter().flat_map(Run::numbers).map(move |number| format!("{prefix}{number}")));
        groups.multi_cartesian_product().map(|parts| parts.concat() + &self.tail)
    }

    fn has(&self, name: &str) -> bool {
        // Nothing marks where a group's number ends if the next begins with a digit, so every end is followed up.
        let mut rests = vec![name];
        for (prefix, runs) in &self.groups {
            let numbers = rests.iter().filter_map(|rest| rest.strip_prefix(prefix.as_str()));
            let splits = numbers.flat_map(|rest| {
                (1..=rest.bytes().take_while(u8::is_ascii_digit).count()).map(move |length| rest.split_at(length))
            });
            rests = splits.filter(|(digits, _)| runs.iter().any(|run| run.has(digits))).map(|split| split.1).collect();
            rests.sort_unstable();
            rests.dedup();
        }
        rests.contains(&self.tail.as_str())
    }
}

/// A list that is never expanded, so that its memory follows the length of its text.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct HostList(Arc<[Pattern]>);

impl HostList {
    pub fn parse(text: &str) -> Result<Self, Error> {
        let mut in_brackets = false;
        let items = text.split(|character: char| {
            in_brackets = character == '[' || (in_brackets && character != ']');
            !in_brackets && (character == ',' || character.is_whitespace())
        });
        let (mut patterns, mut count) = (Vec::new(), 0_u64);
        for item in items.filter(|item| !item.is_empty()) {
            let pattern = Pattern::parse(item)?;
            count = count.saturating_add(pattern.count());
            if count > MAX_NAMES as u64 {
                return Err(Error::TooMany);
            }
            patterns.push(pattern);
        }
        Ok(Self(patterns.into()))
    }

    /// In order, repeats included.
    pub fn names(&self) -> impl Iterator<Item = String> {
        self.0.iter().flat_map(Pattern::names)
    }

    pub fn contains(&self, name: &str) -> bool {
        self.0.iter().any(|pattern| pattern.has(name))
    }

    /// Repeats included.
    pub fn len(&self) -> usize {
        self.0.iter().map(|pattern| pattern.count() as usize).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// This list, and then these names.
    pub fn with(&self, names: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let single = |name: &str| Pattern { groups: Vec::new(), tail: name.to_owned() };
        Self(self.0.iter().cloned().chain(names.into_iter().map(|name| single(name.as_ref()))).collect())
    }
}

impl fmt::Display for HostList {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let group = |(prefix, runs): &(String, Vec<Run>)| format!("{prefix}[{}]", runs.iter().join(","));
        // Neighbours that were written out are folded, as Slurm does.
        let items = self.0.chunk_by(|left, right| left.groups.is_empty() && right.groups.is_empty());
        let item = |patterns: &[Pattern]| match patterns {
            [only] if !only.groups.is_empty() => only.groups.iter().map(group).collect::<String>() + &only.tail,
            _ => compress(&patterns.iter().map(|pattern| &pattern.tail).collect::<Vec<_>>()),
        };
        formatter.write_str(&items.map(item).join(","))
    }
}

impl fmt::Display for Run {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.count() {
            1 => formatter.write_str(&self.print(self.first)),
            _ => write!(formatter, "{}-{}", self.print(self.first), self.print(self.last)),
        }
    }
}

/// Lists the names in order, repeats included.
pub fn expand(text: &str) -> Result<Vec<String>, Error> {
    Ok(HostList::parse(text)?.names().collect())
}

/// The inverse of [`expand`]. It keeps the order, which gives nodes their ranks.
pub fn compress<S: AsRef<str>>(names: &[S]) -> String {
    let split: Vec<_> = names.iter().map(|name| split_number(name.as_ref())).collect();
    let items = split.chunk_by(|left, right| left.0 == right.0 && left.1.is_some() && right.1.is_some());
    let print = |item: &[(&str, Option<&str>)]| match item {
        [] => String::new(),
        [(prefix, digits)] => format!("{prefix}{}", digits.unwrap_or_default()),
        [(prefix, _), ..] => format!("{prefix}[{}]", print_runs(item.iter().filter_map(|name| name.1))),
    };
    items.map(print).join(",")
}

fn split_number(name: &str) -> (&str, Option<&str>) {
    let (prefix, digits) = name.split_at(name.trim_end_matches(|character: char| character.is_ascii_digit()).len());
    if (1..=MAX_DIGITS).contains(&digits.len()) { (prefix, Some(digits)) } else { (name, None) }
}

fn print_runs<'a>(numbers: impl Iterator<Item = &'a str>) -> String {
    let mut runs: Vec<Run> = Vec::new();
    for digits in numbers {
        match runs.last_mut() {
            Some(run) if run.print(run.last + 1) == digits => run.last += 1,
            _ => runs.extend(Run::parse(digits)),
        }
    }
    runs.iter().join(",")
}

/// Sorts names as `scontrol show hostlistsorted` does: a shorter number goes first, so `n2` comes before `n10`.
pub fn sort<S: AsRef<str>>(names: &mut [S]) {
    names.sort_by_cached_key(|name| {
        let runs = name.as_ref().as_bytes().chunk_by(|left, right| left.is_ascii_digit() == right.is_ascii_digit());
        let digits = |run: &[u8]| run.iter().filter(|byte| byte.is_ascii_digit()).count();
        runs.map(|run| (digits(run), run.to_vec())).collect::<Vec<_>>()
    });
}
