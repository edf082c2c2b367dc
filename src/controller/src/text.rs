//! Names and messages cut to Kubernetes' limits.

use ring::digest::SHA256;
use ring::rand::{SystemRandom, generate};

/// `name` if it has at most `limit` bytes; otherwise its start and a digest, so that long names stay distinct.
pub fn shorten(name: &str, limit: usize) -> String {
    if name.len() <= limit {
        return name.to_owned();
    }
    let digest = digest(name);
    format!("{}-{digest}", cut(name, limit - digest.len() - 1).trim_end_matches(['-', '.']))
}

/// Ten hexadecimal digits.
pub fn digest(text: &str) -> String {
    hexadecimal(&ring::digest::digest(&SHA256, text.as_bytes()).as_ref()[..5])
}

/// For a text whose author must not be able to find another with the same digest.
pub fn long_digest(text: &str) -> String {
    hexadecimal(&ring::digest::digest(&SHA256, text.as_bytes()).as_ref()[..16])
}

pub fn cut(text: &str, limit: usize) -> &str {
    &text[..text.floor_char_boundary(limit)]
}

pub fn random_token() -> String {
    let bytes: [u8; 16] = generate(&SystemRandom::new()).expect("the kernel always has random bytes").expose();
    hexadecimal(&bytes)
}

fn hexadecimal(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_names_with_one_start_stay_distinct_and_valid() {
        let (first, second) = (format!("{}.-a", "x".repeat(50)).repeat(2), format!("{}.-a", "x".repeat(50)).repeat(3));

        assert_ne!(shorten(&first, 63), shorten(&second, 63));
        assert!(shorten(&first, 63).len() <= 63 && !shorten(&first, 63).contains(".-"));
        assert_eq!(shorten("md", 63), "md");
    }
}
