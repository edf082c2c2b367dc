//! What the parsers and printers share.

use std::fmt::Display;

/// Reads decimal digits and nothing else. A number that is too large saturates, so that it fails the caller's limit.
pub fn number(text: &str) -> Option<u64> {
    let is_number = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    is_number.then(|| text.parse().unwrap_or(u64::MAX))
}

/// Reads a count from 1 to `u32::MAX`.
pub(crate) fn positive(text: &str) -> Option<u32> {
    u32::try_from(number(text)?).ok().filter(|count| *count > 0)
}

/// The value between two pieces of text, or nothing at all.
pub fn optional(before: &str, value: Option<impl Display>, after: &str) -> String {
    value.map(|value| format!("{before}{value}{after}")).unwrap_or_default()
}

/// The start of a user's text, so that an error message stays short.
pub fn excerpt(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}

/// The known word that a mistyped one most likely stands for.
pub fn nearest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = excerpt(typed).to_ascii_lowercase();
    let scored = known.into_iter().map(|word| (strsim::damerau_levenshtein(&typed, &word.to_ascii_lowercase()), word));
    scored.filter(|(distance, _)| *distance <= 1 + typed.len() / 5).min().map(|(_, word)| word)
}
