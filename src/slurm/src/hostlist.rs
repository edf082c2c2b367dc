//! Host lists, such as `c[01-04],g7`.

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
    #[error("{0:?} has text after its last bracket; write the names out, such as n1-ib,n2-ib")]
    Suffix(String),
    #[error("{0:?} gives a name of more than {MAX_NAME_LENGTH} characters; write a host list such as n[01-04]")]
    NameTooLong(String),
    #[error("the host list has more than {MAX_NAMES} names; write a smaller one, such as n[1-100]")]
    TooMany,
}

/// The numbers `first..=last`, padded with zeros to `width`.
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

    fn print(&self, value: u64) -> String {
        format!("{value:0width$}", width = self.width)
    }
}

/// One item of a list: `r[1-2]n[01-02]` has two groups, and `login` has only a tail.
struct Pattern<'a> {
    groups: Vec<(&'a str, Vec<Run>)>,
    tail: &'a str,
}

impl<'a> Pattern<'a> {
    fn parse(text: &'a str) -> Result<Self, Error> {
        let mut pattern = Self { groups: Vec::new(), tail: text };
        let mut longest = 0;
        while let Some((prefix, rest)) = pattern.tail.split_once('[') {
            let (inside, tail) = rest.split_once(']').ok_or_else(|| Error::Unclosed(excerpt(text)))?;
            let runs = inside
                .split(',')
                .map(|run| Run::parse(run.trim()).ok_or_else(|| Error::Range(excerpt(run))))
                .collect::<Result<Vec<_>, _>>()?;
            longest += prefix.len() + runs.iter().map(|run| run.print(run.last).len()).max().unwrap_or(0);
            pattern.groups.push((prefix, runs));
            pattern.tail = tail;
        }
        if !pattern.groups.is_empty() && !pattern.tail.is_empty() {
            return Err(Error::Suffix(excerpt(text)));
        }
        if longest + pattern.tail.len() > MAX_NAME_LENGTH {
            return Err(Error::NameTooLong(excerpt(text)));
        }
        Ok(pattern)
    }

    fn count(&self) -> u64 {
        let size = |runs: &[Run]| runs.iter().map(|run| run.last - run.first + 1).fold(0, u64::saturating_add);
        self.groups.iter().map(|(_, runs)| size(runs)).fold(1, u64::saturating_mul)
    }

    fn names(&self) -> Vec<String> {
        let mut names = vec![self.tail.to_owned()];
        for (prefix, runs) in &self.groups {
            let numbers: Vec<_> =
                runs.iter().flat_map(|run| (run.first..=run.last).map(|value| run.print(value))).collect();
            if let [number] = numbers.as_slice() {
                names.iter_mut().for_each(|name| name.extend([prefix, number.as_str()]));
            } else {
                let longer = |name| numbers.iter().map(move |number| format!("{name}{prefix}{number}"));
                names = names.iter().flat_map(longer).collect();
            }
        }
        names
    }
}

/// Lists the names in order, repeats included.
pub fn expand(text: &str) -> Result<Vec<String>, Error> {
    let mut in_brackets = false;
    let items = text.split(|character: char| {
        in_brackets = character == '[' || (in_brackets && character != ']');
        !in_brackets && (character == ',' || character.is_whitespace())
    });
    let mut patterns = Vec::new();
    let mut count = 0_u64;
    for item in items.filter(|item| !item.is_empty()) {
        let pattern = Pattern::parse(item)?;
        count = count.saturating_add(pattern.count());
        if count > MAX_NAMES as u64 {
            return Err(Error::TooMany);
        }
        patterns.push(pattern);
    }
    Ok(patterns.iter().flat_map(Pattern::names).collect())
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
    items.map(print).collect::<Vec<_>>().join(",")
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
    let print = |run: &Run| match run.last - run.first {
        0 => run.print(run.first),
        _ => format!("{}-{}", run.print(run.first), run.print(run.last)),
    };
    runs.iter().map(print).collect::<Vec<_>>().join(",")
}

/// Sorts names as `scontrol show hostlistsorted` does: a shorter number goes first, so `n2` comes before `n10`.
pub fn sort<S: AsRef<str>>(names: &mut [S]) {
    names.sort_by_cached_key(|name| {
        let runs = name.as_ref().as_bytes().chunk_by(|left, right| left.is_ascii_digit() == right.is_ascii_digit());
        let digits = |run: &[u8]| run.iter().filter(|byte| byte.is_ascii_digit()).count();
        runs.map(|run| (digits(run), run.to_vec())).collect::<Vec<_>>()
    });
}
