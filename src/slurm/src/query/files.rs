//! Where a job's standard streams go, as squeue and scontrol name them.

use super::row::Row;
use crate::file_pattern::{self, NO_INDEX, Value};

/// Input, output and error. Only the owner knows them. As in Slurm, the default output has no directory, and an error
/// stream that goes with the output has no name.
pub fn patterns(row: &Row) -> [Option<String>; 3] {
    let Some(own) = &row.job.private else { return Default::default() };
    let [input, output, error] = [&own.input, &own.output, &own.error].map(|name| Some(absolute(name.as_ref()?, row)));
    let default = if row.job.array.is_some() { "slurm-%A_%a.out" } else { "slurm-%j.out" };
    [input.or(Some("/dev/null".into())), output.or(Some(default.into())), error]
}

/// The same, filled in and as absolute paths.
pub fn paths(row: &Row) -> [Option<String>; 3] {
    patterns(row).map(|pattern| Some(absolute(&fill(&pattern?, row), row)))
}

fn absolute(name: &str, row: &Row) -> String {
    match row.private(|own| &own.directory) {
        _ if name.eq_ignore_ascii_case("none") => "/dev/null".into(),
        Some(directory) if !name.starts_with('/') => format!("{}/{name}", directory.trim_end_matches('/')),
        _ => name.to_owned(),
    }
}

/// What differs from task to task is filled in as for the first.
fn fill(pattern: &str, row: &Row) -> String {
    let index = row.tasks.first().filter(|_| row.job.array.is_some() && row.tasks.len() == 1);
    file_pattern::expand(pattern, |letter| match letter {
        'A' => Some(Value::Number(row.job.id)),
        'a' => Some(Value::Number(index.map_or(NO_INDEX, u64::from))),
        'j' | 'J' => Some(Value::Number(row.id)),
        'N' => row.first_host().map(Value::Text),
        'n' | 't' => Some(Value::Number(0)),
        's' => Some(if row.job.batch { Value::Text("batch".into()) } else { Value::Number(0) }),
        'r' => Some(Value::Number(row.part.restarts.into())),
        'u' => Some(Value::Text(row.job.user.login.clone())),
        'x' => Some(Value::Text(row.job.name.clone())),
        _ => None,
    })
}
