//! Where a job's standard streams go, as squeue and scontrol name them.

use super::row::Row;

/// What Slurm shows for the index of anything but one task of an array.
const NO_INDEX: u32 = u32::MAX - 1;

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
    if pattern.contains('\\') {
        return pattern.replace('\\', "");
    }
    let index = row.tasks.first().filter(|_| row.job.array.is_some() && row.tasks.len() == 1).unwrap_or(NO_INDEX);
    let (mut name, mut rest) = (String::new(), pattern);
    while let Some((before, after)) = rest.split_once('%') {
        let (digits, from_letter) = after.split_at(after.bytes().take_while(u8::is_ascii_digit).count());
        let (width, mut letters) = (digits.parse().unwrap_or(0).min(10), from_letter.chars());
        let value = match letters.next() {
            Some('%') => Some("%".into()),
            Some('A') => Some(format!("{:0width$}", row.job.id)),
            Some('a') => Some(format!("{index:0width$}")),
            Some('j' | 'J') => Some(format!("{:0width$}", row.id)),
            Some('u') => Some(row.job.user.login.clone()),
            Some('x') => Some(row.job.name.clone()),
            _ => None,
        };
        name = name + before + value.as_deref().unwrap_or("%");
        rest = if value.is_some() { letters.as_str() } else { after };
    }
    name + rest
}
