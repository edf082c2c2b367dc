//! Scripts, variables, arguments and file names are bytes, in any encoding, but parsers and JSON need text.
//!
//! So each byte that is no part of a UTF-8 character stands as a private-use character, from U+10FF80 to U+10FFFF, from
//! where a command reads it until the launcher hands it to the kernel. Nothing is lost on the way.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

const BASE: u32 = 0x10_ff00;

fn stand_in(byte: u8) -> char {
    char::from_u32(BASE + u32::from(byte)).unwrap_or(char::REPLACEMENT_CHARACTER)
}

fn byte_of(character: char) -> Option<u8> {
    u8::try_from(u32::from(character).checked_sub(BASE)?).ok().filter(|byte| !byte.is_ascii())
}

pub fn to_text(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        // The rare text that has such a character of its own keeps it, as that character's bytes.
        for character in chunk.valid().chars() {
            match byte_of(character) {
                Some(_) => text.extend(character.to_string().bytes().map(stand_in)),
                None => text.push(character),
            }
        }
        text.extend(chunk.invalid().iter().copied().map(stand_in));
    }
    text
}

pub fn from_text(text: &str) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(text.len());
    for character in text.chars() {
        match byte_of(character) {
            Some(byte) => bytes.push(byte),
            None => bytes.extend(character.encode_utf8(&mut [0; 4]).as_bytes()),
        }
    }
    bytes
}

/// The same, less the bytes that a terminal could take for a control character, alone or after another.
pub fn printable(text: &str) -> Vec<u8> {
    from_text(&text.replace(|character| byte_of(character).is_some_and(|byte| byte < 0xa0), "\u{fffd}"))
}

/// How many bytes the text stands for.
pub fn length(text: &str) -> usize {
    text.chars().map(|character| byte_of(character).map_or(character.len_utf8(), |_| 1)).sum()
}

pub fn is_utf8(text: &str) -> bool {
    length(text) == text.len()
}

pub fn os_to_text(word: impl AsRef<OsStr>) -> String {
    to_text(word.as_ref().as_bytes())
}

pub fn to_os(text: impl AsRef<str>) -> OsString {
    OsString::from_vec(from_text(text.as_ref()))
}

pub fn to_path(text: impl AsRef<str>) -> PathBuf {
    to_os(text).into()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn utf8_stays_as_it_is() {
        assert_eq!(to_text("caf\u{e9} \u{8a9e} \\x80".as_bytes()), "caf\u{e9} \u{8a9e} \\x80");
        assert!(!is_utf8(&to_text(b"caf\xe9")));
    }

    #[test]
    fn latin_1_is_printed_as_it_came_and_cannot_spell_a_control_character() {
        assert_eq!(printable(&to_text(b"caf\xe9")), b"caf\xe9");
        assert_eq!(printable("\u{10ffc2}\u{10ff9b}"), b"\xc2\xef\xbf\xbd");
    }

    proptest! {
        #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn any_bytes_come_back(before: Vec<u8>, text in "[a\u{e9}\u{10ff7f}-\u{10ffff}]{0,3}", after: Vec<u8>) {
            let bytes = [&before, text.as_bytes(), &after].concat();
            prop_assert_eq!(length(&to_text(&bytes)), bytes.len());
            prop_assert_eq!(from_text(&to_text(&bytes)), bytes);
        }
    }
}
