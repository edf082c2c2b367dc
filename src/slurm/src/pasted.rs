//! What browsers and word processors do to spaces, dashes and line ends.

pub(crate) const SPACES: &str = "no-break or invisible spaces were read as plain ones";
pub(crate) const DASHES: &str = "typographic dashes were read as hyphens";

/// Any space but ASCII's, those of no width included.
pub(crate) fn is_odd_space(character: char) -> bool {
    !character.is_ascii() && (character.is_whitespace() || has_no_width(character))
}

fn has_no_width(character: char) -> bool {
    matches!(character, '\u{200b}' | '\u{2060}' | '\u{feff}')
}

pub(crate) fn is_dash(character: char) -> bool {
    matches!(character, '-' | '\u{2010}'..='\u{2015}' | '\u{2212}')
}

pub(crate) fn mend_spaces(text: &str) -> String {
    let visible = text.chars().filter(|character| !has_no_width(*character));
    visible.map(|character| if is_odd_space(character) { ' ' } else { character }).collect()
}

/// Drops a byte-order mark, and makes every line end a line feed. In a file that has line feeds, a lone carriage return
/// is data, and stays.
pub(crate) fn mend_line_ends(text: &str) -> String {
    let text = text.trim_start_matches('\u{feff}');
    if text.contains('\n') { text.replace("\r\n", "\n") } else { text.replace('\r', "\n") }
}

/// Puts hyphens back in an option's name. One dash may stand for one hyphen or two, which the name must settle.
pub(crate) fn mend_option(word: &str, is_long: impl Fn(&str) -> bool) -> String {
    let body = word.trim_start_matches(is_dash);
    let dashes = &word[..word.len() - body.len()];
    let (name, value) = body.split_at(body.find('=').unwrap_or(body.len()));
    let plain = name.replace(is_dash, "-");
    match dashes.chars().count() {
        _ if dashes == "-" || body.is_empty() => word.to_owned(),
        0 => word.to_owned(),
        1 if plain.len() < 2 || !is_long(&plain) => format!("-{body}"),
        1 | 2 => format!("--{plain}{value}"),
        _ => word.to_owned(),
    }
}
