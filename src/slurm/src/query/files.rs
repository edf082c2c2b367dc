//! Where a job's standard streams go, as squeue and scontrol name them.

use super::row::Row;
use crate::file_pattern::{self, NO_INDEX, Value};

/// Input, output and error, as absolute paths. Only the owner knows them.
pub fn patterns(row: &Row) -> Option<[String; 3]> {
    let own = row.job.private.as_ref()?;
    let absolute = |name: &str| match &own.directory {
        _ if name.eq_ignore_ascii_case("none") => "/dev/null".into(),
        Some(directory) if !name.starts_with('/') => format!("{}/{name}", directory.trim_end_matches('/')),
        _ => name.to_owned(),
    };
    let default = fill(if row.job.array.is_some() { "slurm-%A_%a.out" } else { "slurm-%j.out" }, row);
    let output = own.output.as_deref().unwrap_or(&default);
    Some([own.input.as_deref().unwrap_or("none"), output, own.error.as_deref().unwrap_or(output)].map(absolute))
}

/// Patterns that differ from node to node or from task to task stay as they are.
pub fn fill(pattern: &str, row: &Row) -> String {
    let index = row.tasks.first().filter(|_| row.job.array.is_some() && row.tasks.len() == 1);
    file_pattern::expand(pattern, |letter| match letter {
        'A' => Some(Value::Number(row.job.id)),
        'a' => Some(Value::Number(index.map_or(NO_INDEX, u64::from))),
        'j' | 'J' => Some(Value::Number(row.id)),
        'u' => Some(Value::Text(row.job.user.login.clone())),
        'x' => Some(Value::Text(row.job.name.clone())),
        _ => None,
    })
}
