//! A script or a set of variables, as the data of Secrets that are named by their content.
//!
//! The data of a payload's Secrets, joined in order, is one gzip file. Variables are in the form of `env -0`.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

use hpcq_types::bytes;
use ring::digest::{SHA256, digest};

use crate::packing;

/// Slurm's own default.
pub const MAX_SCRIPT_BYTES: usize = 4 << 20;
/// Of all variables together, as `env -0` prints them.
pub const MAX_VARIABLE_BYTES: usize = 1 << 20;
/// The most that a Secret holds.
const SECRET_BYTES: usize = 1 << 20;
/// So much fits in one however badly it compresses.
const SAFE_BYTES: usize = 1_000_000;
const DIGEST_BYTES: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Script,
    Variables,
}

/// One Secret.
#[derive(Clone, Debug, PartialEq)]
pub struct Piece {
    pub name: String,
    pub data: Vec<u8>,
}

/// No message quotes the content, which may be secret.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the Secret {0}, which holds the job's {1}, is missing; submit the job again")]
    Missing(String, &'static str),
    #[error("the Secret {0}, which holds the job's {1}, is damaged ({2}); delete it, and submit the job again")]
    Damaged(String, &'static str, String),
}

impl Kind {
    fn word(self) -> &'static str {
        match self {
            Self::Script => "script",
            Self::Variables => "variables",
        }
    }

    fn max_bytes(self) -> usize {
        match self {
            Self::Script => MAX_SCRIPT_BYTES,
            Self::Variables => MAX_VARIABLE_BYTES,
        }
    }

    fn name(self, data: &[u8]) -> String {
        let digest = digest(&SHA256, data);
        let digits: String = digest.as_ref()[..DIGEST_BYTES].iter().map(|byte| format!("{byte:02x}")).collect();
        format!("hpcq-{}-{digits}", self.word())
    }

    /// Names show in jobs and pods, which more people can read than Secrets. The salt is in the data alone, so that
    /// nobody can test a guess at a password against a name.
    pub fn pack(self, content: &[u8], salt: &str) -> Vec<Piece> {
        let mut all = vec![packing::compress(content, salt)];
        if all[0].len() > SECRET_BYTES {
            all = content.chunks(SAFE_BYTES).map(|chunk| packing::compress(chunk, salt)).collect();
        }
        all.into_iter().map(|data| Piece { name: self.name(&data), data }).collect()
    }

    /// `directory` has a file for each Secret that exists, under its name.
    pub fn unpack(self, directory: &Path, names: &[String]) -> Result<Vec<u8>, Error> {
        let mut content = Vec::new();
        for name in names {
            let damaged = |cause: String| Error::Damaged(name.clone(), self.word(), cause);
            let data = fs::read(directory.join(name)).map_err(|error| match error.kind() {
                io::ErrorKind::NotFound => Error::Missing(name.clone(), self.word()),
                _ => damaged(error.to_string()),
            })?;
            if self.name(&data) != *name {
                return Err(damaged("its data is not what its name says".into()));
            }
            let room = self.max_bytes() - content.len();
            content.extend(packing::decompress(&data, room).map_err(|error| damaged(error.to_string()))?);
        }
        Ok(content)
    }
}

pub fn write_variables(variables: &BTreeMap<String, String>) -> Vec<u8> {
    variables.iter().flat_map(|(name, value)| bytes::from_text(&format!("{name}={value}\0"))).collect()
}

pub fn read_variables(content: &[u8]) -> BTreeMap<String, String> {
    let text = bytes::to_text(content);
    let pairs = text.split('\0').filter_map(|entry| entry.split_once('=')).filter(|(name, _)| !name.is_empty());
    pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}
