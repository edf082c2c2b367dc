//! The grammars that differ for srun inside a job. A step takes more than a job does, such as a time in seconds or a
//! count of no GPUs.

use hpcq_types::binding::{MAX_IDS, MemoryBind};
use hpcq_types::text::excerpt;
use hpcq_types::time::{self, Limit};
use hpcq_types::{IndexSet, signal};

use super::values::{self, HINTS, Parsed, specification};
use super::{BadValue, Error, Nodes, Value};

/// What `--mpi=list` prints.
pub const MPI_TYPES: &str = "MPI plugin types are...\n\tnone\n\tpmi1\n\tpmi2\n\tpmix\n";

fn at_least(least: u32, text: &str, expected: &str) -> Result<u64, BadValue> {
    let number = text.trim().parse::<u32>().ok().filter(|number| *number >= least);
    number.map(u64::from).ok_or_else(|| specification(format!("{text:?} is not {expected}")))
}

fn positive(text: &str) -> Result<u64, BadValue> {
    at_least(1, text, "a count of 1 or more")
}

fn one_of(text: &str, choices: &[&'static str]) -> Result<&'static str, BadValue> {
    let chosen = choices.iter().find(|choice| choice.eq_ignore_ascii_case(text));
    chosen.copied().ok_or_else(|| specification(format!("{text:?} is not one of {}", choices.join(", "))))
}

pub fn number(text: &str) -> Parsed {
    at_least(0, text, "a whole number").map(Value::Number)
}

pub fn count(text: &str) -> Parsed {
    values::count(text)
}

/// No value means 0.
pub fn seconds(text: &str) -> Parsed {
    number(if text.is_empty() { "0" } else { text })
}

/// Any value but 0 turns it on.
pub fn switch(text: &str) -> Parsed {
    Ok(Value::Flag(text != "0"))
}

/// Unlike [`switch`], it reads as a number, which can be passed on.
pub fn zero_or_one(text: &str) -> Parsed {
    one_of(if text.is_empty() { "1" } else { text }, &["0", "1"]).map(Value::from)
}

/// No value means yes.
pub fn yes_or_no(text: &str) -> Parsed {
    one_of(if text.is_empty() { "yes" } else { text }, &["yes", "no"]).map(Value::from)
}

pub fn memory_bind(text: &str) -> Parsed {
    let headline = format!("error: unrecognized --mem-bind argument {:?}", excerpt(text));
    let parsed = text.parse::<MemoryBind>().map_err(|cause| Error::new(headline, cause.to_string()).usage())?;
    Ok(parsed.to_string().into())
}

/// Names or numbers, with commas between them.
pub fn signals(text: &str) -> Parsed {
    for name in text.split(',') {
        if !["HUP", "INT", "QUIT", "TERM", "USR1", "USR2"]
            .iter()
            .any(|known| signal::parse(known).ok() == signal::parse(name).ok())
        {
            let headline = format!("error: Signal {} cannot be ignored", excerpt(name));
            return Err(Error::new(headline, "name HUP, INT, QUIT, TERM, USR1 or USR2").into());
        }
    }
    Ok(text.into())
}

/// Each count may have a type before it, by which a step does not choose.
pub fn gpus(text: &str) -> Parsed {
    let counts = text.split(',').map(|item| at_least(0, item.rsplit(':').next().unwrap_or(item), "a whole number"));
    counts.sum::<Result<u64, _>>().map(Value::Number)
}

pub fn nodes(text: &str) -> Parsed {
    let (least, most) = text.split_once('-').unwrap_or((text, text));
    match (positive(least)?, positive(most)?) {
        (least, most) if least <= most => Ok(Value::Nodes(Nodes { least, most })),
        _ => Err(specification(format!("{text:?} is not a rising range"))),
    }
}

/// In seconds.
pub fn time_limit(text: &str) -> Parsed {
    match time::parse(text).map_err(specification)? {
        Limit::Seconds(seconds) => Ok(seconds.into()),
        Limit::Unlimited => Ok(Value::Unset),
    }
}

pub fn hint(text: &str) -> Parsed {
    one_of(text, &HINTS).map(Value::from)
}

pub fn open_mode(text: &str) -> Parsed {
    values::open_mode(one_of(text, &["append", "truncate", "a", "t"])?)
}

pub fn mpi(text: &str) -> Parsed {
    // Slurm has a plugin for each version of PMIx, such as `pmix_v4`.
    let is_versioned = text.strip_prefix("pmix_v").is_some_and(|version| version.parse::<u8>().is_ok());
    one_of(if is_versioned { "pmix" } else { text }, &["none", "pmi1", "pmi2", "pmix", "list"]).map(Value::from)
}

/// A list such as `0,2-3`. Unlike the kernel's lists, it may have blanks around it and a comma at its end.
pub fn components(text: &str) -> Parsed {
    let range = |item: &str| {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        Some(first.parse::<u32>().ok()?..=last.parse().ok().filter(|last| *last < MAX_IDS)?)
    };
    match text.trim().split_terminator(',').map(range).collect::<Option<IndexSet>>() {
        Some(list) if !list.is_empty() => Ok(Value::List(list.iter().map(|index| u64::from(index).into()).collect())),
        _ => Err(specification(format!("{text:?} is not a list such as 0,2-3"))),
    }
}
