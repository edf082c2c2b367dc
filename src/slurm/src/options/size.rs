//! The grammars of the options for a job's size and nodes.

use hpcq_types::constraint::Constraint;
use hpcq_types::distribution::Distribution;
use hpcq_types::text::{excerpt, number};
use hpcq_types::time;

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
    match text.split(':').take(4).map(|part| unless_empty(part, least)).collect::<Result<Vec<_>, _>>() {
        Ok(parts) if parts.len() <= 3 => Ok(Value::List(parts)),
        _ => Err(specification("write sockets:cores:threads, each a number or *, such as 2:8:1")),
    }
}

pub fn nodes(text: &str) -> Parsed {
    const ADVICE: &str = "write a count such as 2, or a range from least to most such as 2-4";
    let usage = |headline: String| BadValue::Other(Error::new(format!("error: {headline}"), ADVICE).usage());
    let read = |part: &str| {
        let (digits, unit) = part.strip_suffix(['k', 'K']).map_or((part, 1), |digits| (digits, 1024));
        let count = number(digits).map(|count| count.saturating_mul(unit)).filter(|count| *count < MAX_COUNT);
        count.ok_or_else(|| usage(format!("{:?} is not a valid node count", excerpt(part))))
    };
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

pub fn distribution(text: &str) -> Parsed {
    if text.to_ascii_lowercase().starts_with("arbitrary") {
        let advice = "a job's tasks are not laid out by a file; use block, cyclic or plane=N";
        return Err(BadValue::Unsupported(advice.into()));
    }
    written_in::<Distribution>(text)
}

pub fn hint(text: &str) -> Parsed {
    one_of(text, &HINTS).map(Value::from)
}

pub fn exclusive(text: &str) -> Parsed {
    match text.to_ascii_lowercase().as_str() {
        "" | "exclusive" => Ok(true.into()),
        "user" | "mcs" | "topo" => Err(BadValue::Unsupported(
            "a node is shared with everybody or with nobody; write --exclusive, which pays for whole nodes".into(),
        )),
        _ => Err(specification("write --exclusive, with no value")),
    }
}

pub fn gres_flags(text: &str) -> Parsed {
    let enforced = one_of(text, &["enforce-binding", "disable-binding"])? == "enforce-binding";
    Ok(if enforced { "Required" } else { "Preferred" }.into())
}

/// `count[@time]`
pub fn switches(text: &str) -> Parsed {
    let (count, wait) = text.split_once('@').map_or((text, None), |(count, wait)| (count, Some(wait)));
    let count = positive(count).ok_or_else(|| specification("write a number of switches, such as 1 or 1@30:00"))?;
    wait.map(time::parse).transpose().map_err(specification)?;
    Ok(Value::Switches { count, waits: wait.is_some() })
}
