//! The forms that the whole schema uses.

use jiff::Timestamp;
use serde_json::{Value, json};

/// Slurm's trackable resources, with their ids.
#[rustfmt::skip]
pub const TRES: [(&str, u32); 11] = [
    ("cpu", 1), ("mem", 2), ("energy", 3), ("node", 4), ("billing", 5), ("fs/disk", 6), ("vmem", 7), ("pages", 8),
    ("gres/gpu", 1001), ("gres/gpumem", 1002), ("gres/gpuutil", 1003),
];

/// The signals that Slurm gives by name.
const SIGNALS: [(i32, &str); 12] = [
    (1, "HUP"),
    (2, "INT"),
    (3, "QUIT"),
    (6, "ABRT"),
    (9, "KILL"),
    (10, "USR1"),
    (12, "USR2"),
    (13, "PIPE"),
    (14, "ALRM"),
    (15, "TERM"),
    (18, "CONT"),
    (24, "XCPU"),
];

pub fn joined<const COUNT: usize>(objects: [Value; COUNT]) -> Value {
    let fields = |object| if let Value::Object(fields) = object { Some(fields) } else { None };
    Value::Object(objects.into_iter().filter_map(fields).flatten().collect())
}

/// Slurm's form of a number that may be missing.
pub fn optional(number: Option<impl Into<Value>>) -> Value {
    json!({"set": number.is_some(), "infinite": false, "number": number.map_or(0.into(), Into::<Value>::into)})
}

pub fn exit_code(ending: Option<(i32, i32)>) -> Value {
    let (status, code, signal) = match ending {
        None => ("PENDING", None, None),
        Some((code, 0)) => (if code == 0 { "SUCCESS" } else { "ERROR" }, Some(code), None),
        Some((_, signal)) => ("SIGNALED", None, Some(signal)),
    };
    let name = |signal| SIGNALS.iter().find(|it| it.0 == signal).map_or(format!("{signal}"), |it| it.1.into());
    let signal = json!({"id": optional(signal), "name": signal.map(name).unwrap_or_default()});
    json!({"status": [status], "return_code": optional(code), "signal": signal})
}

pub fn resource((name, id): (&str, u32), count: u64) -> Value {
    let (kind, name) = name.split_once('/').unwrap_or((name, ""));
    json!({"type": kind, "name": name, "id": id, "count": count})
}

pub fn set(number: impl Into<Value>) -> Value {
    optional(Some(number))
}

pub fn unset() -> Value {
    optional(None::<u64>)
}

pub fn infinite() -> Value {
    json!({"set": false, "infinite": true, "number": 0})
}

pub fn limit(most: Option<impl Into<Value>>) -> Value {
    most.map_or_else(infinite, set)
}

/// A limit on time, in minutes.
pub fn minutes(seconds: Option<u64>) -> Value {
    limit(seconds.map(|seconds| seconds.div_ceil(60)))
}

/// A fraction that may be missing.
pub fn fraction(number: Option<f64>) -> Value {
    json!({"set": number.is_some(), "infinite": false, "number": number.unwrap_or(0.0)})
}

/// Slurm has 0 for a time that has not come.
pub fn moment(moment: Option<Timestamp>) -> Value {
    set(moment.map_or(0, Timestamp::as_second))
}

pub fn text(text: &Option<String>) -> &str {
    text.as_deref().unwrap_or_default()
}

/// An object with the same value under each of some keys, which have spaces between.
pub fn each(keys: &str, value: impl Into<Value>) -> Value {
    let value = value.into();
    Value::Object(keys.split_whitespace().map(|key| (key.to_owned(), value.clone())).collect())
}

/// The names of the flags that are set.
pub fn flags<const COUNT: usize>(all: [(bool, &str); COUNT]) -> Vec<&str> {
    all.into_iter().filter_map(|(is_set, name)| is_set.then_some(name)).collect()
}
