//! The grammar of each option's value. A parser gives the value in the form that an HpcJob takes.

use std::fmt::Display;
use std::str::FromStr;

use hpcq_protocol::mistake::{INVALID_ACCOUNT, INVALID_LICENSE, INVALID_PARTITION, INVALID_QOS, INVALID_RESERVATION};
use hpcq_types::dependency::Dependency;
use hpcq_types::text::{excerpt, nearest, number};
use hpcq_types::time::{self, Limit};
use hpcq_types::{array, licenses, memory, signal};

use super::{BadValue, Error, Value};

pub type Parsed = Result<Value, BadValue>;
pub type Parser = fn(&str) -> Parsed;

pub(super) const HINTS: [&str; 4] = ["compute_bound", "memory_bound", "multithread", "nomultithread"];
/// The largest count of tasks, CPUs or GPUs.
pub(super) const MAX_COUNT: u64 = 1_000_000;

pub(super) fn specification(advice: impl Display) -> BadValue {
    BadValue::Specification(advice.to_string())
}

/// What Slurm's controller would have refused, for this cause.
pub(super) fn submission(cause: &str, advice: impl Display) -> BadValue {
    Error::submission(cause, advice.to_string()).into()
}

/// Scripts often pass an empty variable for "none", as in `--dependency=$AFTER`.
pub(super) fn unless_empty(text: &str, parse: impl FnOnce(&str) -> Parsed) -> Parsed {
    if text.trim().is_empty() { Ok(Value::Unset) } else { parse(text.trim()) }
}

pub(super) fn one_of(text: &str, words: &[&'static str]) -> Result<&'static str, BadValue> {
    words.iter().copied().find(|word| word.eq_ignore_ascii_case(text.trim())).ok_or_else(|| {
        let guess = nearest(text, words.iter().copied()).map(|word| format!("; did you mean {word}?"));
        specification(format!("{:?} is not one of {}{}", excerpt(text), words.join(", "), guess.unwrap_or_default()))
    })
}

pub fn yes(_: &str) -> Parsed {
    Ok(true.into())
}

pub fn text(text: &str) -> Parsed {
    Ok(if text.is_empty() { Value::Unset } else { text.into() })
}

/// For an option that counts even with no value.
pub fn anything(text: &str) -> Parsed {
    Ok(text.into())
}

/// Yes or no, where "no" is the same as leaving the option out.
pub fn switch(text: &str) -> Parsed {
    Ok(if matches!(one_of(text, &["yes", "1", "no", "off", "0"])?, "yes" | "1") { true.into() } else { Value::Unset })
}

/// Yes or no, where "no" is a choice too.
pub fn flag(text: &str) -> Parsed {
    Ok((switch(text)? != Value::Unset).into())
}

/// The same as [`switch`], where no value means yes.
pub fn bare_switch(text: &str) -> Parsed {
    switch(if text.is_empty() { "yes" } else { text })
}

pub(super) fn positive(text: &str) -> Option<u64> {
    number(text.trim().trim_start_matches('+')).filter(|count| (1..=MAX_COUNT).contains(count))
}

pub fn count(text: &str) -> Parsed {
    positive(text).map(Value::from).ok_or(BadValue::Number(MAX_COUNT))
}

/// As in Slurm, a limit has no units and is rounded up to a minute.
pub fn time_limit(text: &str) -> Parsed {
    const FORMS: &str = "write minutes (90), MM:SS, HH:MM:SS (1:30:00), D-HH, D-HH:MM or D-HH:MM:SS";
    let rounded = |seconds: u64| time::format_padded(seconds.next_multiple_of(60));
    match time::parse(text) {
        Ok(Limit::Unlimited) => Ok("UNLIMITED".into()),
        Ok(Limit::Seconds(seconds)) if !text.contains(char::is_alphabetic) => Ok(rounded(seconds).into()),
        Ok(Limit::Seconds(seconds)) => Err(specification(format!("a time has no units; write {}", rounded(seconds)))),
        Err(time::Error::Malformed(text)) => Err(specification(format!("{text:?} is not a time; {FORMS}"))),
        Err(error) => Err(specification(error)),
    }
}

/// In MiB.
pub fn megabytes(text: &str) -> Parsed {
    memory::parse(text).map(Value::from).map_err(specification)
}

fn is_name(text: &str) -> bool {
    let allowed = |character: char| character.is_ascii_alphanumeric() || "_.@+-".contains(character);
    text.starts_with(|first: char| first.is_ascii_alphanumeric() || first == '_') && text.chars().all(allowed)
}

fn name(text: &str, cause: &str) -> Parsed {
    let bad = || submission(cause, format!("{:?} is not a name; write one such as gpu_short", excerpt(text)));
    unless_empty(text, |text| if is_name(text) { Ok(text.into()) } else { Err(bad()) })
}

pub fn partitions(text: &str) -> Parsed {
    let names: Vec<_> = text.split(',').map(str::trim).filter(|name| !name.is_empty()).collect();
    names.iter().try_for_each(|each| name(each, INVALID_PARTITION).map(drop))?;
    self::text(&names.join(","))
}

pub fn account(text: &str) -> Parsed {
    name(text, INVALID_ACCOUNT)
}

/// The first of a list.
pub fn qos(text: &str) -> Parsed {
    name(text.split(',').next().unwrap_or_default(), INVALID_QOS)
}

/// The first of a list.
pub fn reservation(text: &str) -> Parsed {
    name(text.split(',').next().unwrap_or_default(), INVALID_RESERVATION)
}

pub fn array(text: &str) -> Parsed {
    unless_empty(text, |text| {
        let parsed = array::parse(text).map_err(|error| submission("Invalid job array specification", error))?;
        let throttle = parsed.throttle.map(|most| format!("%{most}")).unwrap_or_default();
        let indexes = text.split('%').next().unwrap_or_default();
        let indexes = indexes.replace(|character: char| character.is_whitespace() || "[]".contains(character), "");
        Ok((indexes + &throttle).into())
    })
}

/// The text as `Language` writes it, if it is in that language.
pub(super) fn normalized<Language: FromStr + Display>(text: &str) -> Result<Value, Language::Err> {
    text.parse::<Language>().map(|parsed| parsed.to_string().into())
}

/// For one of Slurm's small languages, such as `written_in::<CpuBind>`.
pub fn written_in<Language: FromStr<Err: Display> + Display>(text: &str) -> Parsed {
    normalized::<Language>(text).map_err(specification)
}

pub fn dependency(text: &str) -> Parsed {
    unless_empty(text, |text| match text {
        "0" => Ok(Value::Unset),
        _ => normalized::<Dependency>(text).map_err(|error| submission("Job dependency problem", error)),
    })
}

pub fn licenses(text: &str) -> Parsed {
    let licenses = licenses::parse(text).map_err(|error| submission(INVALID_LICENSE, error))?;
    Ok(if licenses.is_empty() { Value::Unset } else { licenses::format(&licenses).into() })
}

pub fn limits(text: &str) -> Parsed {
    let invalid = |advice| Error::new(format!("error: --propagate={} is not valid.", excerpt(text)), advice);
    Ok(hpcq_types::limits::chosen(text).map(|_| text.into()).map_err(invalid)?)
}

pub fn umask(text: &str) -> Parsed {
    let mask = u64::from_str_radix(text, 8).ok().filter(|mask| *mask <= 0o777);
    mask.map(|mask| format!("{mask:04o}").into()).ok_or_else(|| specification("write an octal mask such as 0027"))
}

pub fn open_mode(text: &str) -> Parsed {
    // Slurm looks at the first letter only.
    match text.chars().next() {
        Some('a' | 'A') => Ok("append".into()),
        Some('t' | 'T') => Ok("truncate".into()),
        _ => Err(specification("write append or truncate")),
    }
}

/// An image's name in a registry, also in the forms of Pyxis and Singularity: `docker://NAME` and `REGISTRY#NAME`.
pub fn image(text: &str) -> Parsed {
    unless_empty(text, |text| {
        if text.starts_with(['/', '.', '~']) || [".sif", ".sqsh", ".simg"].iter().any(|end| text.ends_with(end)) {
            let advice = "this names an image from a registry; give a file or a directory to --container-image";
            return Err(BadValue::Unsupported(advice.into()));
        }
        Ok(text.trim_start_matches("docker://").replacen('#', "/", 1).into())
    })
}

pub fn seconds(text: &str) -> Parsed {
    let is_valid = text.is_empty() || number(text).is_some_and(|seconds| seconds <= u32::MAX.into());
    is_valid.then(|| text.into()).ok_or_else(|| specification("write a whole number of seconds"))
}

pub fn job_id(text: &str) -> Parsed {
    let is_valid = text.splitn(2, '_').all(|part| number(part).is_some());
    is_valid.then(|| text.into()).ok_or_else(|| specification("write an id such as 41, or 41_3"))
}

pub fn kill_signal(text: &str) -> Parsed {
    let signal = signal::parse(if text.is_empty() { "TERM" } else { text }).map_err(specification)?;
    Ok(Value::Number(signal.unsigned_abs().into()))
}
