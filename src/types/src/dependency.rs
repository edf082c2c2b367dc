//! Job dependencies, such as `afterok:41:42,singleton`.

use std::str::FromStr;

use derive_more::Display;
use itertools::Itertools;

use crate::text::{excerpt, number, optional};

const MAX_TERMS: usize = 1000;

#[derive(Clone, Debug, Display, PartialEq, Eq, Hash)]
#[display("{}", terms.iter().join(if *any { "?" } else { "," }))]
pub struct Dependency {
    /// One for each job named, so `afterok:1:2` is two terms.
    pub terms: Vec<Term>,
    /// Joined by `?`, so that one term is enough.
    pub any: bool,
}

#[derive(Clone, Debug, Display, PartialEq, Eq, Hash)]
pub enum Term {
    /// No earlier job of the same user and job name is unfinished.
    #[display("singleton")]
    Singleton,
    #[display("{condition}:{target}{}", match condition {
        Condition::Started { delay_minutes: delay @ 1.. } => format!("+{delay}"),
        _ => String::new(),
    })]
    On { condition: Condition, target: Target },
}

#[derive(Clone, Copy, Debug, Display, PartialEq, Eq, Hash)]
pub enum Condition {
    /// This long since the target started or was cancelled.
    #[display("after")]
    Started { delay_minutes: u32 },
    #[display("afterany")]
    Ended,
    #[display("afterok")]
    Succeeded,
    #[display("afternotok")]
    Failed,
    /// The target's task of the same index succeeded.
    #[display("aftercorr")]
    CounterpartSucceeded,
}

#[derive(Clone, Debug, Display, PartialEq, Eq, Hash)]
pub enum Target {
    /// `41`, or `41_3` for one task of an array.
    #[display("{job}{}", optional("_", *task, ""))]
    Id { job: u64, task: Option<u32> },
    /// An HpcJob of the same namespace.
    Name(String),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the dependency, or a part of it, is empty; write one such as afterok:41,singleton")]
    Empty,
    #[error(
        "{0:?} is not a type of dependency; use after, afterany, afterok, afternotok, aftercorr or singleton, \
         as in afterok:41"
    )]
    UnknownType(String),
    #[error("{0:?} lacks a job after a colon; write a dependency such as afterok:41")]
    MissingTarget(String),
    #[error("{0:?} is not a job id or an HpcJob's name; write afterok:41, afterok:41_3 or afterok:prepare")]
    Target(String),
    #[error("{0:?} has a bad delay; only \"after\" takes one, in minutes, as in after:41+10")]
    Delay(String),
    #[error("singleton takes no job; write it alone or in a list, such as afterok:41,singleton")]
    SingletonWithTarget,
    #[error("the dependency mixes \",\" (all) and \"?\" (any); use one of them, as in afterok:41?afterany:42")]
    MixedSeparators,
    #[error("the dependency has more than {MAX_TERMS} terms; make those jobs an array and name it, as in afterok:41")]
    TooManyTerms,
}

impl FromStr for Dependency {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let any = text.contains('?');
        if any && text.contains(',') {
            return Err(Error::MixedSeparators);
        }
        let mut terms = Vec::new();
        for clause in text.split([',', '?']) {
            terms.extend(parse_clause(clause.trim())?);
            if terms.len() > MAX_TERMS {
                return Err(Error::TooManyTerms);
            }
        }
        Ok(Self { terms, any })
    }
}

fn parse_clause(clause: &str) -> Result<Vec<Term>, Error> {
    let (kind, targets) = clause.split_once(':').unwrap_or((clause, ""));
    let (condition, targets) = match kind.to_ascii_lowercase().as_str() {
        "" if clause.is_empty() => return Err(Error::Empty),
        "singleton" if kind == clause => return Ok(vec![Term::Singleton]),
        "singleton" => return Err(Error::SingletonWithTarget),
        "after" => (Condition::Started { delay_minutes: 0 }, targets),
        // There are no burst buffers to stage out, so a job's end is all there is to wait for.
        "afterany" | "afterburstbuffer" => (Condition::Ended, targets),
        "afterok" => (Condition::Succeeded, targets),
        "afternotok" => (Condition::Failed, targets),
        "aftercorr" => (Condition::CounterpartSucceeded, targets),
        _ if parse_id(kind).is_some() => (Condition::Ended, clause),
        _ => return Err(Error::UnknownType(excerpt(kind))),
    };
    let parse = |target: &str| match target.trim() {
        "" => Err(Error::MissingTarget(excerpt(clause))),
        target => parse_term(condition, target),
    };
    targets.split(':').take(MAX_TERMS + 1).map(parse).collect()
}

fn parse_term(condition: Condition, text: &str) -> Result<Term, Error> {
    let (target, condition) = match text.split_once('+') {
        None => (text, condition),
        Some((target, delay)) => match (condition, number(delay).map(u32::try_from)) {
            (Condition::Started { .. }, Some(Ok(delay_minutes))) => (target, Condition::Started { delay_minutes }),
            _ => return Err(Error::Delay(excerpt(text))),
        },
    };
    let parsed = parse_id(target).or_else(|| is_name(target).then(|| Target::Name(target.to_owned())));
    Ok(Term::On { condition, target: parsed.ok_or_else(|| Error::Target(excerpt(target)))? })
}

fn parse_id(text: &str) -> Option<Target> {
    let (job, task) = match text.split_once('_') {
        None => (text, None),
        Some((job, "*")) => (job, None),
        Some((job, task)) => (job, Some(number(task)?.try_into().ok()?)),
    };
    Some(Target::Id { job: number(job).filter(|job| *job < u64::MAX)?, task })
}

/// Kubernetes' rule for an object's name, less the names that read as ids.
fn is_name(text: &str) -> bool {
    let is_label = |label: &str| {
        let allowed = label.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
        allowed && !label.is_empty() && !label.starts_with('-') && !label.ends_with('-')
    };
    text.len() <= 253 && number(text).is_none() && text.split('.').all(is_label)
}
