//! Expressions over node features, such as `ib&(intel|amd)`.

use std::str::FromStr;

use derive_more::Display;
use itertools::Itertools;

use crate::text::excerpt;

const MAX_LENGTH: usize = 4096;
/// Bounds recursion, here and in whatever walks a parsed expression.
const MAX_DEPTH: usize = 32;

#[derive(Clone, Debug, Display, PartialEq, Eq, Hash)]
pub enum Constraint {
    Feature(String),
    #[display("{}", _0.iter().map(Self::as_operand).join("&"))]
    All(Vec<Constraint>),
    #[display("{}", _0.iter().map(Self::as_operand).join("|"))]
    Any(Vec<Constraint>),
}

impl Constraint {
    pub fn matches(&self, has_feature: &impl Fn(&str) -> bool) -> bool {
        match self {
            Self::Feature(name) => has_feature(name),
            Self::All(parts) => parts.iter().all(|part| part.matches(has_feature)),
            Self::Any(parts) => parts.iter().any(|part| part.matches(has_feature)),
        }
    }

    fn as_operand(&self) -> String {
        if let Self::Feature(name) = self { name.clone() } else { format!("({self})") }
    }

    fn depth(&self) -> usize {
        match self {
            Self::Feature(_) => 0,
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
    #[error("brackets in a constraint are not supported; ask for features that each node has, such as intel|amd")]
    Brackets,
    #[error("counts such as *2 in a constraint are not supported; ask for features that each node has, such as ib&amd")]
    Count,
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
        } else if text.contains(['[', ']']) {
            return Err(Error::Brackets);
        } else if text.contains('*') {
            return Err(Error::Count);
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

fn parse_operand(text: &str, depth: usize) -> Result<(Constraint, &str), Error> {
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
