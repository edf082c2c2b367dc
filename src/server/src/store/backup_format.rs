//! A backup is lines of JSON, in zstd frames that each have a checksum and hold whole lines.
//!
//! The first line is a [`Record::Backup`] and the last a [`Record::End`], so one that was cut off is noticed.

use std::io::{self, Read};

use hpcq_protocol::history::{Item, Step, Submission};
use serde::{Deserialize, Serialize};
use zstd::stream::raw::{Decoder, Operation};

use super::codec::base64_text;
use super::keys::{Digest, PodKey};
use super::output::rows::{Chunk, Log};
use crate::error::{Error, Result};

pub const VERSION: u32 = 1;
/// A frame ends with the line that takes it past this.
pub const FRAME_BYTES: usize = 1 << 20;
const MOST_FRAME_BYTES: usize = 64 << 20;
const PART_BYTES: usize = 2 << 20;

/// Times are microseconds. The blobs are as they are stored.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Record {
    Backup {
        version: u32,
    },
    Item(Item),
    Submission(i64, Box<Submission>),
    Piece(Digest, #[serde(with = "base64_text")] Vec<u8>),
    Pod {
        key: PodKey,
        namespace: String,
        updated: i64,
        #[serde(with = "base64_text")]
        gpus: Vec<u8>,
        #[serde(with = "base64_text")]
        series: Vec<u8>,
    },
    Step(PodKey, Box<Step>),
    Log(PodKey, Log),
    Chunk(PodKey, Chunk),
    End,
}

pub fn line(record: &Record) -> Vec<u8> {
    let mut line = serde_json::to_vec(record).expect("every key of a stored map is a text");
    line.push(b'\n');
    line
}

pub fn frame(lines: &[u8]) -> Vec<u8> {
    let compress = || {
        let mut compressor = zstd::bulk::Compressor::new(3)?;
        compressor.include_checksum(true)?;
        compressor.compress(lines)
    };
    compress().expect("writing to memory does not fail")
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::Invalid(format!("this is no backup of hpcq's history, or it is damaged: {cause}"))
}

/// Reads a backup from pieces of any size.
pub struct Reader {
    decoder: Decoder<'static>,
    /// Of the frame that is being read.
    lines: Vec<u8>,
    has_begun: bool,
    has_ended: bool,
}

impl Reader {
    pub fn new() -> Result<Self> {
        Ok(Self { decoder: Decoder::new().map_err(damaged)?, lines: Vec::new(), has_begun: false, has_ended: false })
    }

    /// Takes from `input` until a frame ends, and gives its records. `None` once all is taken.
    pub fn records(&mut self, input: &mut &[u8]) -> Result<Option<Vec<Record>>> {
        let mut output = vec![0; 64 << 10];
        // The decoder holds back a frame's last byte until it has given out all of the frame.
        while !input.is_empty() {
            let status = self.decoder.run_on_buffers(input, &mut output).map_err(damaged)?;
            *input = &input[status.bytes_read..];
            self.lines.extend(&output[..status.bytes_written]);
            if self.lines.len() > MOST_FRAME_BYTES {
                return Err(damaged("a frame is too long"));
            }
            if status.remaining == 0 {
                return self.parse().map(Some);
            }
        }
        Ok(None)
    }

    fn parse(&mut self) -> Result<Vec<Record>> {
        let (lines, mut records) = (std::mem::take(&mut self.lines), Vec::new());
        for record in serde_json::Deserializer::from_slice(&lines).into_iter() {
            match record.map_err(damaged)? {
                Record::Backup { version } if version > VERSION => {
                    let cause = format!("the backup has version {version}, and this hpcq knows only up to {VERSION}");
                    return Err(Error::Invalid(format!("{cause}; upgrade hpcq")));
                }
                Record::Backup { .. } if !self.has_begun => self.has_begun = true,
                _ if !self.has_begun || self.has_ended => {
                    return Err(damaged("it has data before its start or after its end"));
                }
                Record::End => self.has_ended = true,
                record => records.push(record),
            }
        }
        Ok(records)
    }

    pub fn end(&self) -> Result<()> {
        if self.has_ended { Ok(()) } else { Err(Error::Invalid("the backup is cut off: it lacks its end mark".into())) }
    }
}

/// Gives a backup as small ones, each of which can be restored in one request, in order.
///
/// It ends with an error if the backup is damaged or cut off, so going through it once also checks it.
pub fn split_backup(mut backup: impl Read) -> impl Iterator<Item = Result<Vec<u8>>> {
    let (mut reader, mut input, mut is_done) = (None, Vec::new(), false);
    let mut next_part = move || {
        let reader = match &mut reader {
            Some(reader) => reader,
            none => none.insert(Reader::new()?),
        };
        let (mut part, mut bytes) = (frame(&line(&Record::Backup { version: VERSION })), 0);
        let mut is_last = false;
        while bytes < PART_BYTES && !is_last {
            let mut rest = input.as_slice();
            let records = reader.records(&mut rest)?;
            input = rest.to_vec();
            if let Some(records) = records {
                let lines = Vec::from_iter(records.iter().flat_map(line));
                bytes += lines.len();
                part.extend(frame(&lines));
                continue;
            }
            let unreadable = |error: io::Error| Error::Invalid(format!("cannot read the backup: {error}"));
            is_last = backup.by_ref().take(64 << 10).read_to_end(&mut input).map_err(unreadable)? == 0;
        }
        if is_last {
            reader.end()?;
        }
        part.extend(frame(&line(&Record::End)));
        Ok((part, is_last))
    };
    std::iter::from_fn(move || {
        let next: Result<(Vec<u8>, bool)> = (!is_done).then(&mut next_part)?;
        is_done = !matches!(next, Ok((_, false)));
        Some(next.map(|(part, _)| part))
    })
}
