//! The table of "defined options" that `--verbose` prints.

use std::collections::BTreeMap;

use hpcq_types::text::optional;
use hpcq_types::{signal, time};
use itertools::Itertools;
use jiff::Timestamp;

use super::{Argument, Context, Nodes, Setting, Settings, Value, begin, job};

const RULE: &str = "-------------------- --------------------";

/// It often ends in a log, so it leaves out what may hold a script or a variable's value.
pub fn defined_options(settings: &Settings, context: &Context) -> String {
    let mut rows = BTreeMap::new();
    for setting in &settings.0 {
        let name = if setting.option.long == "tasks-per-node" { "ntasks-per-node" } else { setting.option.long };
        match shown(setting, settings, context) {
            Some(value) => rows.insert(name, value),
            None => rows.remove(name),
        };
    }
    let rows: String = rows.iter().map(|(name, value)| format!("{name:<20}: {value}\n")).collect();
    format!("defined options\n{RULE}\n{rows}{RULE}\nend of defined options")
}

/// In Slurm's spelling.
fn shown(setting: &Setting, settings: &Settings, context: &Context) -> Option<String> {
    let (long, text) = (setting.option.long, setting.text());
    let inside = |directory: &str, path: &str| {
        let joined = std::path::Path::new(directory).join(path);
        joined.components().collect::<std::path::PathBuf>().display().to_string()
    };
    let directory = || inside(context.directory, settings.text("workingDir").unwrap_or_default());
    Some(match (long, &setting.value) {
        ("mail-type", Value::Unset) => "NONE".into(),
        ("no-kill", Value::Unset) => "unset".into(),
        ("priority", Value::Unset) => "0".into(),
        ("gres", Value::Unset) => "none".into(),
        (_, Value::Unset) => return None,
        ("get-user-env", _) => "set".into(),
        ("wrap", _) => "...".into(),
        ("export", _) => crate::export::without_values(text),
        ("verbose", _) => settings.0.iter().filter(|other| other.option.long == long).count().to_string(),
        ("chdir", _) => directory(),
        ("output" | "error" | "input", _) if text.eq_ignore_ascii_case("none") => "/dev/null".into(),
        ("output" | "error" | "input", _) => inside(&directory(), text),
        ("open-mode", _) => text.chars().take(1).collect(),
        ("propagate", _) if text.is_empty() => "ALL".into(),
        ("mail-type", _) => job::list_mail_types(text),
        ("begin" | "deadline", _) => moment(text, context).unwrap_or_else(|| text.into()),
        ("signal", _) => text.parse().map_or_else(|_| text.into(), warning_signal),
        ("gres", _) => text.split(',').map(|item| format!("gres/{}", item.trim_start_matches("gres/"))).join(","),
        ("mem" | "mem-per-cpu" | "mem-per-gpu" | "tmp", Value::Number(megabytes)) => size(*megabytes),
        ("exclusive" | "oversubscribe" | "requeue" | "no-requeue", Value::Flag(_)) => long.into(),
        ("kill-on-invalid-dep", Value::Flag(is_on)) => if *is_on { "yes" } else { "no" }.into(),
        ("wait-all-nodes", Value::Flag(is_on)) => u8::from(*is_on).to_string(),
        (_, Value::Text(_)) if text.is_empty() && !matches!(setting.option.argument, Argument::Required(_)) => {
            "set".into()
        }
        (_, value) => plain(value),
    })
}

fn plain(value: &Value) -> String {
    match value {
        Value::Unset => "*".into(),
        Value::Flag(_) => "set".into(),
        Value::Text(text) => text.clone(),
        Value::Nodes(Nodes { least, most }) => [least, most].iter().dedup().join("-"),
        Value::List(values) => values.iter().map(plain).join(":"),
        Value::Switches { count, wait } => format!("{count}{}", optional("@", wait.map(time::format_padded), "")),
        other => serde_json::json!(other).to_string(),
    }
}

fn moment(text: &str, Context { now, .. }: &Context) -> Option<String> {
    let field = begin::parse(text, now)?;
    let moment = match field.strip_prefix("now") {
        Some(span) => {
            let ahead = span.strip_prefix('+').map_or(Ok(0), time::parse_span).ok()?;
            Timestamp::from_second(now.timestamp().as_second().checked_add_unsigned(ahead)?).ok()?
        }
        None => field.parse().ok()?,
    };
    Some(moment.to_zoned(now.time_zone().clone()).strftime("%Y-%m-%dT%H:%M:%S").to_string())
}

fn warning_signal(warning: signal::Warning) -> String {
    let shell = if warning.batch_shell { "B:" } else { "" };
    let seconds = if warning.seconds_before == 60 { String::new() } else { format!("@{}", warning.seconds_before) };
    format!("{shell}{}{seconds}", signal::name(warning.signal).unwrap_or_default())
}

/// In the largest unit that divides it. Mebibytes have no letter.
fn size(megabytes: u64) -> String {
    let units = [("T", 1 << 20), ("G", 1 << 10)];
    match units.into_iter().find(|(_, unit)| megabytes > 0 && megabytes.is_multiple_of(*unit)) {
        Some((letter, unit)) => format!("{}{letter}", megabytes / unit),
        None => megabytes.to_string(),
    }
}
