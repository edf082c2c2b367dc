//! The commands of a pasted shell script. Only what the shell reads as syntax is mended: quoted text and
//! here-documents are the user's data, and other languages are left whole.

use crate::options::{Origin, Warning};
use crate::pasted;

const SHELLS: [&str; 6] = ["sh", "bash", "dash", "ash", "ksh", "zsh"];
const UNCLEAR: &str = "a word begins with a typographic dash, which was left as it is; an option needs - or --";

pub(super) struct Body {
    is_mended: bool,
    quote: Option<char>,
    /// The word that ends the here-document under way.
    terminator: Option<String>,
}

impl Body {
    /// Only a shell script in UTF-8 is mended. In another encoding, what looks like a dash may be part of a character.
    pub(super) fn new(first_line: &str, is_utf8: bool) -> Self {
        let is_shell = first_line.split(['/', ' ', '\t']).any(|word| SHELLS.contains(&word));
        Self { is_mended: is_shell && is_utf8, quote: None, terminator: None }
    }

    pub(super) fn mend(&mut self, line: &str, at: &Origin, warnings: &mut Vec<Warning>) -> String {
        if let Some(terminator) = &self.terminator {
            if line.trim() == terminator {
                self.terminator = None;
            }
            return line.to_owned();
        }
        if self.quote.is_none() && line.starts_with("#SBATCH") {
            warn_once(warnings, at, "an #SBATCH after the first command is a comment, and was ignored");
        }
        if !self.is_mended {
            return line.to_owned();
        }
        let mut mended = String::new();
        let mut rest = line;
        while let Some(character) = rest.chars().next() {
            let starts_word = mended.is_empty() || mended.ends_with([' ', '\t']);
            let mut used = character.len_utf8();
            let mut replacement = None;
            match (self.quote, character) {
                (Some(quote), _) if quote == character => self.quote = None,
                (None | Some('"'), '\\') => used += rest[used..].chars().next().map_or(0, char::len_utf8),
                (Some(_), _) => {}
                (None, '"' | '\'') => self.quote = Some(character),
                (None, '#') if starts_word => used = rest.len(),
                (None, '<') => {
                    used = rest.len() - rest.trim_start_matches('<').len();
                    if used == 2 && self.terminator.is_none() {
                        self.terminator = terminator(&rest[used..]);
                    }
                }
                (None, _) if pasted::is_odd_space(character) => {
                    warn_once(warnings, at, pasted::SPACES);
                    replacement = Some(pasted::mend_spaces(&rest[..used]));
                }
                (None, _) if starts_word && pasted::is_dash(character) => {
                    let after = rest.trim_start_matches(pasted::is_dash);
                    used = rest.len() - after.len();
                    replacement = hyphens(&rest[..used], after, at, warnings).map(str::to_owned);
                }
                _ => {}
            }
            mended += replacement.as_deref().unwrap_or(&rest[..used]);
            rest = &rest[used..];
        }
        mended
    }
}

/// The word after `<<`.
fn terminator(text: &str) -> Option<String> {
    let text = text.trim_start_matches('-').trim_start();
    let word = text.split(|character: char| character.is_whitespace() || ";|&<>)".contains(character)).next()?;
    // A number follows a shift in arithmetic.
    (!word.is_empty() && word.parse::<u64>().is_err()).then(|| word.replace(['"', '\'', '\\'], ""))
}

/// What the dashes in front of a word stand for, where its form leaves no doubt.
fn hyphens(dashes: &str, after: &str, at: &Origin, warnings: &mut Vec<Warning>) -> Option<&'static str> {
    if dashes.is_ascii() || !after.starts_with(|first: char| first.is_ascii_alphabetic()) {
        return None;
    }
    let tail = after.trim_start_matches(|character: char| character.is_ascii_alphabetic() || character == '-');
    let hyphens = match (dashes.chars().count(), after.len() - tail.len()) {
        (2, _) => Some("--"),
        (1, 1) => Some("-"),
        (1, _) if tail.starts_with('=') => Some("--"),
        _ => None,
    };
    warn_once(warnings, at, if hyphens.is_some() { pasted::DASHES } else { UNCLEAR });
    hyphens
}

/// Warns of each kind of damage to a script once, at the first line that has it.
pub(super) fn warn_once(warnings: &mut Vec<Warning>, at: &Origin, text: &str) {
    // The command line may have drawn the same warning.
    let is_of_script = |origin: &Origin| matches!(origin, Origin::Line(..));
    if !warnings.iter().any(|said| said.text == text && is_of_script(&said.origin) == is_of_script(at)) {
        warnings.push(Warning::new(at, text));
    }
}
