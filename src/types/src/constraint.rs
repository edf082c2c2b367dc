//! Expressions over node features, such as `ib&(intel|amd)`, `[rack1|rack2]` or `[intel*2&amd*1]`.

use std::str::FromStr;

use derive_more::Display;
use itertools::Itertools;

use crate::text::{excerpt, positive};

const MAX_LENGTH: usize = 4096;
/// Bounds recursion, here and in whatever walks a parsed expression.
const MAX_DEPTH: usize = 32;
/// The most alternatives or counts in brackets, each of which costs the planner a search.
pub const MAX_IN_BRACKETS: usize = 32;

#[derive(Clone, Debug, Display, PartialEq, Eq, Hash)]
pub enum Constraint {
    Feature(String),
    #[display("{}", _0.iter().map(Self::as_operand).join("&"))]
    All(Vec<Constraint>),
    #[display("{}", _0.iter().map(Self::as_operand).join("|"))]
    Any(Vec<Constraint>),
    /// One of these holds for all of the job's nodes alike.
    #[display("[{}]", _0.iter().map(Self::as_operand).join("|"))]
    Same(Vec<Constraint>),
    /// So many of the job's nodes have each, and no node counts twice. Its other nodes may be any.
    #[display("{}", Self::print_counts(_0))]
    Counts(Vec<(Constraint, u32)>),
}

impl Constraint {
    /// Whether a node with these features could be among the job's.
    pub fn matches(&self, has_feature: &impl Fn(&str) -> bool) -> bool {
        match self {
            Self::Feature(name) => has_feature(name),
            Self::All(parts) => parts.iter().all(|part| part.matches(has_feature)),
            Self::Any(parts) | Self::Same(parts) => parts.iter().any(|part| part.matches(has_feature)),
            Self::Counts(_) => true,
        }
    }

    /// The part that is about the job's nodes together: [`Self::Same`] or [`Self::Counts`]. There is at most one.
    pub fn joint_part(&self) -> Option<&Self> {
        match self {
            Self::Same(_) | Self::Counts(_) => Some(self),
            Self::All(parts) => parts.iter().find_map(Self::joint_part),
            Self::Feature(_) | Self::Any(_) => None,
        }
    }

    /// The names of the features that it mentions.
    pub fn features(&self) -> Vec<&str> {
        match self {
            Self::Feature(name) => vec![name],
            Self::All(parts) | Self::Any(parts) | Self::Same(parts) => parts.iter().flat_map(Self::features).collect(),
            Self::Counts(counts) => counts.iter().flat_map(|(part, _)| part.features()).collect(),
        }
    }

    fn print_counts(counts: &[(Self, u32)]) -> String {
        let text = counts.iter().map(|(part, count)| format!("{}*{count}", part.as_operand())).join("&");
        if counts.len() > 1 { format!("[{text}]") } else { text }
    }

    fn as_operand(&self) -> String {
        if let Self::All(_) | Self::Any(_) = self { format!("({self})") } else { self.to_string() }
    }

    fn depth(&self) -> usize {
        match self {
            Self::Feature(_) | Self::Same(_) | Self::Counts(_) => 0,
            Self::All(parts) | Self::Any(parts) => 1 + parts.iter().map(Self::depth).max().unwrap_or(0),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the constraint ends where a feature should be; write one such as ib&(intel|amd)")]
    MissingFeature,
    #[error("the constraint cannot be read from {0:?} on; write one such as ib&(intel|amd)")]
    Unexpected(String),
    #[error("the constraint lacks a closing parenthesis; write one such as ib&(intel|amd)")]
    Unclosed,
    #[error(
        "a constraint has one pair of brackets or one count, joined to the rest by &; \
         write one such as ib&[rack1|rack2] or [intel*2&amd*1]"
    )]
    Brackets,
    #[error(
        "a count of nodes is a number from 1, and in brackets every part has one; write one such as [intel*2&amd*1]"
    )]
    Count,
    #[error("the constraint has more than {MAX_IN_BRACKETS} parts in brackets; write fewer, such as [rack1|rack2]")]
    TooManyParts,
    #[error("the constraint nests more than {MAX_DEPTH} deep; write a flatter one, such as ib&(intel|amd)")]
    TooDeep,
    #[error("the constraint is longer than {MAX_LENGTH} bytes; write a shorter one, such as ib&(intel|amd)")]
    TooLong,
}

impl FromStr for Constraint {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        if text.len() > MAX_LENGTH {
            return Err(Error::TooLong);
        }
        match parse_expression(text, 0)? {
            (constraint, "") => Ok(constraint),
            (_, rest) => Err(Error::Unexpected(excerpt(rest))),
        }
    }
}

/// `&` and `|` bind equally and apply from left to right. Returns the unread text too.
fn parse_expression(text: &str, depth: usize) -> Result<(Constraint, &str), Error> {
    let (mut left, mut rest) = parse_operand(text, depth)?;
    while let Some(after) = rest.strip_prefix(['&', ',', '|']) {
        let (right, unread) = parse_operand(after, depth)?;
        if [&left, &right].iter().filter(|it| it.joint_part().is_some()).count() > usize::from(!rest.starts_with('|')) {
            return Err(Error::Brackets);
        }
        left = match (left, rest.starts_with('|')) {
            (Constraint::Any(parts), true) => Constraint::Any(parts.into_iter().chain([right]).collect()),
            (Constraint::All(parts), false) => Constraint::All(parts.into_iter().chain([right]).collect()),
            (left, true) => Constraint::Any(vec![left, right]),
            (left, false) => Constraint::All(vec![left, right]),
        };
        if left.depth() > MAX_DEPTH {
            return Err(Error::TooDeep);
        }
        rest = unread;
    }
    Ok((left, rest))
}

/// Brackets and counts stand only outside all parentheses.
fn parse_operand(text: &str, depth: usize) -> Result<(Constraint, &str), Error> {
    if let Some(inside) = text.trim_start().strip_prefix('[') {
        return if depth == 0 { parse_brackets(inside) } else { Err(Error::Brackets) };
    }
    let (features, rest) = parse_features(text, depth)?;
    match parse_count(rest)? {
        (None, rest) => Ok((features, rest)),
        (Some(count), rest) if depth == 0 => Ok((Constraint::Counts(vec![(features, count)]), rest)),
        _ => Err(Error::Brackets),
    }
}

fn parse_count(text: &str) -> Result<(Option<u32>, &str), Error> {
    let Some(text) = text.strip_prefix('*') else { return Ok((None, text)) };
    let rest = text.trim_start_matches(|character: char| character.is_ascii_digit());
    Ok((Some(positive(&text[..text.len() - rest.len()]).ok_or(Error::Count)?), rest.trim_start()))
}

/// What follows `[`: alternatives, or counts.
fn parse_brackets(mut text: &str) -> Result<(Constraint, &str), Error> {
    let (mut parts, mut signs) = (Vec::new(), String::new());
    let rest = loop {
        let (features, rest) = parse_features(text, 1)?;
        let (count, rest) = parse_count(rest)?;
        parts.push((features, count));
        match rest.split_at_checked(1) {
            _ if parts.len() > MAX_IN_BRACKETS => return Err(Error::TooManyParts),
            Some(("]", rest)) => break rest.trim_start(),
            Some((sign @ ("&" | "," | "|"), rest)) => (text, signs) = (rest, signs + sign),
            _ if rest.is_empty() => return Err(Error::Brackets),
            _ => return Err(Error::Unexpected(excerpt(rest))),
        }
    };
    if parts.iter().all(|(_, count)| count.is_none()) && signs.chars().all(|sign| sign == '|') {
        return Ok((Constraint::Same(parts.into_iter().map(|(features, _)| features).collect()), rest));
    }
    let counts: Option<_> = parts.into_iter().map(|(features, count)| Some((features, count?))).collect();
    Ok((Constraint::Counts(counts.filter(|_| !signs.contains('|')).ok_or(Error::Count)?), rest))
}

/// One name, or an expression in parentheses.
fn parse_features(text: &str, depth: usize) -> Result<(Constraint, &str), Error> {
    let text = text.trim_start();
    if let Some(inside) = text.strip_prefix('(') {
        if depth == MAX_DEPTH {
            return Err(Error::TooDeep);
        }
        let (inner, rest) = parse_expression(inside, depth + 1)?;
        return match rest.strip_prefix(')') {
            Some(rest) => Ok((inner, rest.trim_start())),
            None if rest.is_empty() => Err(Error::Unclosed),
            None => Err(Error::Unexpected(excerpt(rest))),
        };
    }
    let in_name = |character: char| character.is_ascii_alphanumeric() || "_-.:=/+".contains(character);
    match text.split_at(text.len() - text.trim_start_matches(in_name).len()) {
        ("", "") => Err(Error::MissingFeature),
        ("", rest) => Err(Error::Unexpected(excerpt(rest))),
        (name, rest) => Ok((Constraint::Feature(name.to_owned()), rest.trim_start())),
    }
}
