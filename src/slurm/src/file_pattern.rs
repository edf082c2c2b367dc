//! Slurm's patterns in the names of output and input files, such as `%x-%j.out`.

use std::path::PathBuf;

use hpcq_types::bytes;

/// What Slurm prints for `%a` outside an array.
pub const NO_INDEX: u64 = u32::MAX as u64 - 1;
const WIDEST: usize = 10;

/// What a letter stands for.
pub enum Value {
    Text(String),
    Number(u64),
    /// A job and a step of it.
    Step(u64, u32),
}

/// The file that a pattern names.
pub fn fill(pattern: &str, value_of: impl FnMut(char) -> Option<Value>) -> PathBuf {
    if pattern.eq_ignore_ascii_case("none") { "/dev/null".into() } else { bytes::to_path(expand(pattern, value_of)) }
}

/// An unknown pattern stays as it is. A backslash anywhere turns all patterns off, and is dropped.
pub(crate) fn expand(pattern: &str, mut value_of: impl FnMut(char) -> Option<Value>) -> String {
    if pattern.contains('\\') {
        return pattern.replace('\\', "");
    }
    let (mut name, mut rest) = (String::new(), pattern);
    while let Some((before, after)) = rest.split_once('%') {
        name += before;
        let (width, from_letter) = after.split_at(after.bytes().take_while(u8::is_ascii_digit).count());
        let (width, mut letters) = (width.parse().unwrap_or(0).min(WIDEST), from_letter.chars());
        let value = letters.next().and_then(|letter| match letter {
            '%' => Some(Value::Text("%".into())),
            'S' => attempt_name(value_of('j'), value_of('r')),
            'b' => last_digit(value_of('a')),
            _ => value_of(letter),
        });
        rest = if value.is_some() { letters.as_str() } else { after };
        name += &match value {
            Some(Value::Text(text)) => text,
            Some(Value::Number(number)) => format!("{number:0width$}"),
            Some(Value::Step(job, step)) => format!("{job:0width$}.{step}"),
            None => "%".into(),
        };
    }
    name + rest
}

/// In place of Slurm's SLUID, which also differs for each job and each restart.
fn attempt_name(job: Option<Value>, restarts: Option<Value>) -> Option<Value> {
    let (Value::Number(job), Value::Number(restarts)) = (job?, restarts?) else { return None };
    Some(Value::Text(format!("s{job}r{restarts}")))
}

fn last_digit(index: Option<Value>) -> Option<Value> {
    if let Value::Number(index) = index? { Some(Value::Number(index % 10)) } else { None }
}

/// Whether a pattern needs the value of one of these letters.
pub fn uses(pattern: &str, letters: &str) -> bool {
    let mut found = false;
    expand(pattern, |letter| {
        found |= letters.contains(letter);
        None
    });
    found
}

/// Whether a pattern names the node or the task.
pub fn differs_by_task(pattern: &str) -> bool {
    uses(pattern, "Nnt")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn some_letters_follow_from_others() {
        let value_of = |letter| "jra".find(letter).map(|place| Value::Number([41, 2, 37][place]));

        assert_eq!(expand("%S-%b-%2b-%%S-%x", value_of), "s41r2-7-07-%S-%x");
        assert_eq!(expand("%S-%b", |_| None), "%S-%b");
    }
}
