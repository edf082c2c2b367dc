//! Where a job's standard streams went, as sacct names them.

use std::rc::Rc;

use super::line::Line;
use crate::file_pattern::{self, NO_INDEX, Value};

/// Gives the line's job Slurm's defaults, and absolute paths for what it named itself.
pub fn complete(line: &mut Line) {
    if line.entry.imported || line.row.job.private.is_none() {
        return;
    }
    let job = Rc::make_mut(&mut line.row.job);
    let Some(own) = &mut job.private else { return };
    for name in [&mut own.input, &mut own.output, &mut own.error].into_iter().flatten() {
        match &own.directory {
            _ if name.eq_ignore_ascii_case("none") => *name = "/dev/null".into(),
            Some(directory) if !name.starts_with('/') => *name = format!("{}/{name}", directory.trim_end_matches('/')),
            _ => {}
        }
    }
    if job.batch {
        own.input.get_or_insert_with(|| "/dev/null".into());
        own.output.get_or_insert_with(|| if job.array.is_some() { "slurm-%A_%a.out" } else { "slurm-%j.out" }.into());
    }
}

/// What differs from task to task is filled in as for the first.
pub fn fill(pattern: &str, line: &Line) -> String {
    let row = &line.row;
    file_pattern::expand(pattern, |letter| match letter {
        'A' => Some(Value::Number(row.job.id)),
        'a' => Some(Value::Number(row.tasks.first().filter(|_| row.job.array.is_some()).map_or(NO_INDEX, u64::from))),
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

/// For `--expand-patterns`.
pub fn expand(line: &mut Line) {
    let Some(mut own) = line.row.job.private.clone() else { return };
    for name in [&mut own.input, &mut own.output, &mut own.error].into_iter().flatten() {
        *name = fill(name, line);
    }
    Rc::make_mut(&mut line.row.job).private = Some(own);
}
