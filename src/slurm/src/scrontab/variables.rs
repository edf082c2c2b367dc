//! A crontab's own variables, which are filled into the commands after them and are not exported.

use std::collections::BTreeMap;

/// Bounds what a short line with many variables grows into.
const LONGEST_COMMAND: usize = 64 << 10;

fn name_length(text: &str) -> usize {
    text.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || *byte == b'_').count()
}

/// Reads `NAME=value` or `NAME = "value"`.
pub(super) fn assignment(line: &str) -> Option<(&str, &str)> {
    let (name, rest) = line.split_at(name_length(line));
    let value = rest.trim_start().strip_prefix('=').filter(|_| !name.is_empty())?.trim_start();
    let unquoted = |quote| value.strip_prefix(quote)?.strip_suffix(quote);
    Some((name, unquoted('"').or(unquoted('\'')).unwrap_or(value)))
}

/// Fills in `$NAME` and `${NAME}`. Any other name is left to the job's shell.
pub(super) fn expand(command: &str, values: &BTreeMap<&str, &str>) -> Result<String, String> {
    let mut parts = command.split('$');
    let mut expanded = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let braced = part.strip_prefix('{').and_then(|inner| inner.split_once('}'));
        let (name, rest) = braced.unwrap_or_else(|| part.split_at(name_length(part)));
        expanded.extend(values.get(name).map_or(["$", part], |value| [value, rest]));
        if expanded.len() > LONGEST_COMMAND {
            return Err("with its variables the command has over 64 KiB; move it into a script".into());
        }
    }
    Ok(expanded)
}
