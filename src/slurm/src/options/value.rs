//! What an option's text is read into.

use serde::{Serialize, Serializer};
use serde_with::skip_serializing_none;

/// The value of an option, or of the HpcJob's field that it becomes. It serializes as that field is written.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, derive_more::From)]
#[serde(untagged)]
pub enum Value {
    /// The option asks for nothing, and takes back an earlier use of it.
    Unset,
    #[from]
    Flag(bool),
    #[from]
    Number(u64),
    Negative(i64),
    #[from(String, &str)]
    Text(String),
    Nodes(Nodes),
    List(Vec<Value>),
    Switches {
        count: u64,
        /// In seconds.
        wait: Option<u64>,
    },
    Locality {
        node: Option<String>,
        network: Option<&'static str>,
        domains: Option<u64>,
        wait: Option<String>,
    },
}

impl Value {
    pub fn as_u64(&self) -> Option<u64> {
        if let Self::Number(number) = self { Some(*number) } else { None }
    }
}

/// A range of node counts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Nodes {
    pub least: u64,
    pub most: u64,
}

impl Serialize for Nodes {
    fn serialize<Format: Serializer>(&self, format: Format) -> Result<Format::Ok, Format::Error> {
        let Self { least, most } = self;
        if least == most { least.serialize(format) } else { format!("{least}-{most}").serialize(format) }
    }
}
