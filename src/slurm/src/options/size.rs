//! The grammars of the options for a job's size and nodes.

use hpcq_types::binding::GpuBind;
use hpcq_types::constraint::Constraint;
use hpcq_types::text::{excerpt, number};
use hpcq_types::{Seconds, array, time};

use super::problem::USAGE;
use super::values::{
    HINTS, MAX_COUNT, Parsed, count, normalized, one_of, positive, specification, submission, unless_empty, written_in,
};
use super::{BadValue, Error, Nodes, Value};

/// `2`, `2-4` or `*`, of which only the least matters.
pub fn least(text: &str) -> Parsed {
    match text.split_once('-') {
        _ if text == "*" => Ok(Value::Unset),
        Some((least, most)) if most == "*" || positive(least) <= positive(most) => count(least),
        _ => count(text),
    }
}

/// `sockets[:cores[:threads]]`
pub fn node_shape(text: &str) -> Parsed {
    let bad = || specification("write sockets:cores:threads, each a number or *, such as 2:8:1");
    let read = |(part, place)| {
        let headline = || format!("error: Invalid numeric value {:?} for {place} arg of -B.", excerpt(part));
        unless_empty(part, least).map_err(|_| bad().in_words(headline(), 1))
    };
    if text.split(':').nth(3).is_some() {
        return Err(bad());
    }
    text.split(':').zip(["first", "second", "third"]).map(read).collect::<Result<_, _>>().map(Value::List)
}

/// A count, a range, or the text of a list.
pub fn nodes(text: &str) -> Parsed {
    const ADVICE: &str = "write a count such as 2, a range from least to most such as 2-4, or a list such as 2,4,8";
    let usage = |headline: String| BadValue::Other(Error::new(format!("error: {headline}"), ADVICE).usage());
    let read = |part: &str| {
        let (digits, unit) = part.strip_suffix(['k', 'K']).map_or((part, 1), |digits| (digits, 1024));
        let count = number(digits).map(|count| count.saturating_mul(unit)).filter(|count| *count < MAX_COUNT);
        count.ok_or_else(|| usage(format!("{:?} is not a valid node count", excerpt(part))))
    };
    if text.contains([',', ':']) {
        let counts = array::parse(text.trim()).ok().filter(|_| !text.contains('%')).map(|list| list.indexes);
        let counts = counts.filter(|counts| counts.first() > Some(0) && counts.last() < Some(1_000_000));
        let bad = || usage(format!("{:?} is not a valid node count", excerpt(text)));
        return Ok(counts.ok_or_else(bad)?.to_string().into());
    }
    let (least, most) = text.trim().split_once('-').unwrap_or((text.trim(), text.trim()));
    match (read(least)?, read(most)?) {
        (least, most) if most < least => {
            Err(usage(format!("Maximum node count {most} is less than minimum node count {least}")))
        }
        (0, _) => Err(submission("Node count specification invalid", ADVICE)),
        (least, most) => Ok(Value::Nodes(Nodes { least, most })),
    }
}

pub fn constraint(text: &str) -> Parsed {
    let invalid = |error| submission("Invalid feature specification", error);
    unless_empty(text, |text| normalized::<Constraint>(text).map_err(invalid))
}

pub fn preferred(text: &str) -> Parsed {
    let invalid = |error| submission("Invalid preferred feature specification", error);
    unless_empty(text, |text| normalized::<Constraint>(text).map_err(invalid))
}

pub fn count_or_none(text: &str) -> Parsed {
    if number(text) == Some(0) { Ok(Value::Unset) } else { count(text) }
}

pub fn hint(text: &str) -> Parsed {
    if text == "help" {
        return Err(Error::new("--hint takes one of these", HINTS.join(", ")).into());
    }
    let headline = || format!("error: unrecognized --hint argument {:?}, see --hint=help", excerpt(text));
    one_of(text, &HINTS).map(Value::from).map_err(|bad| bad.in_words(headline(), 1))
}

pub fn segment(text: &str) -> Parsed {
    count_or_none(text).map_err(|_| specification("write a number of nodes, such as --segment=2"))
}

pub fn gpu_bind(text: &str) -> Parsed {
    let headline = || format!("error: Invalid --gpu-bind argument: {}", excerpt(text));
    written_in::<GpuBind>(text).map_err(|bad| bad.in_words(headline(), USAGE))
}

pub fn exclusive(text: &str) -> Parsed {
    match text.to_ascii_lowercase().as_str() {
        "" | "exclusive" => Ok(true.into()),
        kind @ ("user" | "mcs" | "oversubscribe") => Ok(kind.into()),
        "topo" => Err(BadValue::Unsupported(
            "a job cannot keep others off nodes that it does not have; ask for the rack's nodes with --exclusive"
                .into(),
        )),
        _ => Err(specification("write --exclusive with no value, --exclusive=user or --exclusive=mcs")),
    }
}

/// How strictly cores are kept beside their GPUs. A node's tasks always share its one part of a GPU.
pub fn gres_flags(text: &str) -> Parsed {
    const FLAGS: [&str; 5] = [
        "enforce-binding",
        "disable-binding",
        "multiple-tasks-per-sharing",
        "one-task-per-sharing",
        "allow-task-sharing",
    ];
    let mut strictness = Value::Unset;
    for flag in text.split(',') {
        let headline = || format!("error: Invalid --gres-flags specification: {}", excerpt(flag));
        match one_of(flag, &FLAGS).map_err(|bad| bad.in_words(headline(), USAGE))? {
            "enforce-binding" => strictness = "Required".into(),
            "disable-binding" => strictness = "Preferred".into(),
            "one-task-per-sharing" => {
                let advice =
                    "a job's shares on a node are of one GPU; leave out one-task-per-sharing, or ask for whole GPUs";
                return Err(BadValue::Unsupported(advice.into()));
            }
            _ => {}
        }
    }
    Ok(strictness)
}

/// `count[@time]`
pub fn switches(text: &str) -> Parsed {
    let (count, wait) = text.split_once('@').map_or((text, None), |(count, wait)| (count, Some(wait)));
    let count = positive(count).ok_or_else(|| specification("write a number of switches, such as 1 or 1@30:00"))?;
    Ok(Value::Switches { count, wait: wait.map(switch_wait).transpose()?.flatten() })
}

/// In seconds. `None` is as long as the cluster allows.
fn switch_wait(text: &str) -> Result<Option<u64>, BadValue> {
    Ok(match time::parse(text).map_err(specification)? {
        time::Limit::Seconds(seconds) => Some(seconds).filter(|seconds| *seconds <= Seconds::LONGEST.0),
        time::Limit::Unlimited => Some(0).filter(|_| text.starts_with('0')),
    })
}
