//! Compresses what a pod is told, and fits it in the variables of its init container.
//!
//! Annotations cannot hold it: the kubelet lists those of all its pods in one message of at most 16 MiB.

use std::io::{self, Read, Write};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::bufread::MultiGzDecoder;
use flate2::{Compression, GzBuilder};

/// The kernel starts no program with a variable of 128 KiB.
const VARIABLE_BYTES: usize = 120 << 10;
/// Above what the largest job on the largest site comes to.
const MAX_BYTES: usize = 8 << 20;

/// As gzip, with `comment` in its header.
pub fn compress(bytes: &[u8], comment: &str) -> Vec<u8> {
    let mut encoder = GzBuilder::new().comment(comment.replace('\0', "")).write(Vec::new(), Compression::default());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).expect("writing to memory does not fail")
}

pub fn decompress(compressed: &[u8], max_bytes: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    MultiGzDecoder::new(compressed).take(max_bytes as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > max_bytes {
        return Err(io::Error::other(format!("it holds more than {} KiB", max_bytes >> 10)));
    }
    Ok(bytes)
}

/// Named `PREFIX_0`, `PREFIX_1` and so on. Base64 has no `$`, which the kubelet would expand.
pub fn to_variables(prefix: &str, bytes: &[u8]) -> Vec<(String, String)> {
    let compressed = compress(bytes, "");
    let pieces = compressed.chunks(VARIABLE_BYTES / 4 * 3).map(|piece| BASE64_STANDARD.encode(piece));
    pieces.enumerate().map(|(index, piece)| (format!("{prefix}_{index}"), piece)).collect()
}

/// Empty if there is no such variable.
pub fn from_variables(prefix: &str, variable: impl Fn(&str) -> Option<String>) -> io::Result<Vec<u8>> {
    let mut compressed = Vec::new();
    for piece in (0..).map_while(|index| variable(&format!("{prefix}_{index}"))) {
        BASE64_STANDARD.decode_vec(piece, &mut compressed).map_err(io::Error::other)?;
    }
    if compressed.is_empty() { Ok(compressed) } else { decompress(&compressed, MAX_BYTES) }
}
