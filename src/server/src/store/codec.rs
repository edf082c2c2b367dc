//! The form of a stored value: a byte that names the format, then JSON under zstd.
//!
//! A value is too short to compress by itself, so zstd starts from a dictionary of typical ones. Stored rows cannot be
//! read without the very same dictionary: a better one needs a new format beside this.

use std::cell::RefCell;

use serde::Serialize;
use serde::de::DeserializeOwned;
use zstd::bulk::{Compressor, Decompressor};

use crate::error::{Error, Result};

const FORMAT: u8 = 1;
const DICTIONARY: &[u8] = include_bytes!("dictionary.txt");
const LEVEL: i32 = 3;
/// Above any value that a batch or a report can hold.
const MOST_BYTES: u64 = 64 << 20;

thread_local! {
    static COMPRESSOR: RefCell<Compressor<'static>> =
        RefCell::new(Compressor::with_dictionary(LEVEL, DICTIONARY).expect("any text is a dictionary"));
    static DECOMPRESSOR: RefCell<Decompressor<'static>> =
        RefCell::new(Decompressor::with_dictionary(DICTIONARY).expect("any text is a dictionary"));
}

pub fn compress(bytes: &[u8]) -> Vec<u8> {
    let frame = COMPRESSOR.with_borrow_mut(|compressor| compressor.compress(bytes));
    [&[FORMAT][..], &frame.expect("writing to memory does not fail")].concat()
}

pub fn decompress(stored: &[u8]) -> Result<Vec<u8>> {
    let [FORMAT, frame @ ..] = stored else { return Err(Error::damaged("its format is unknown")) };
    let size = zstd::zstd_safe::get_frame_content_size(frame).ok().flatten().filter(|size| *size <= MOST_BYTES);
    let size = size.ok_or_else(|| Error::damaged("its header is wrong"))?;
    DECOMPRESSOR.with_borrow_mut(|decompressor| decompressor.decompress(frame, size as usize)).map_err(Error::damaged)
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    compress(&serde_json::to_vec(value).expect("every key of a stored map is a text"))
}

pub fn decode<Value: DeserializeOwned>(stored: &[u8]) -> Result<Value> {
    serde_json::from_slice(&decompress(stored)?).map_err(Error::damaged)
}

/// An empty blob stands for `None`.
pub fn decode_optional<Value: DeserializeOwned>(stored: &[u8]) -> Result<Option<Value>> {
    if stored.is_empty() { Ok(None) } else { decode(stored).map(Some) }
}

/// Bytes in a backup's JSON.
pub mod base64_text {
    use base64::Engine;
    use base64::prelude::BASE64_STANDARD;
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<To: Serializer>(bytes: &impl AsRef<[u8]>, to: To) -> Result<To::Ok, To::Error> {
        to.serialize_str(&BASE64_STANDARD.encode(bytes))
    }

    pub fn deserialize<'de, From: Deserializer<'de>, Bytes: TryFrom<Vec<u8>>>(
        from: From,
    ) -> Result<Bytes, From::Error> {
        let bytes = BASE64_STANDARD.decode(String::deserialize(from)?).map_err(From::Error::custom)?;
        Bytes::try_from(bytes).map_err(|_| From::Error::custom("a digest has the wrong length"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_dictionary_of_stored_rows_has_not_changed() {
        let digest = ring::digest::digest(&ring::digest::SHA256, DICTIONARY);

        assert_eq!(digest.as_ref()[..4], [0x65, 0x0a, 0xb1, 0x1d]);
    }
}
