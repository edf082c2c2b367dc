//! What is wrong with an object, in words for its author.

use std::fmt::Display;

use serde::{Deserialize, Deserializer};

/// A value that hpcq cannot use. Its message names the field and gives a right example.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {problem}")]
pub struct Invalid {
    /// The path to it, such as `spec.perJob.memory`.
    pub field: String,
    pub problem: String,
}

impl Invalid {
    pub fn new(field: &str, problem: impl Display) -> Self {
        Self { field: field.to_owned(), problem: problem.to_string() }
    }

    /// Messages are stored in status, so only the start of a long value is quoted.
    pub fn value(field: &str, value: &str, problem: impl Display) -> Self {
        const QUOTED: usize = 60;
        let start: String = value.chars().take(QUOTED).collect();
        let ellipsis = if start.len() < value.len() { "..." } else { "" };
        Self::new(field, format!("{start:?}{ellipsis} {problem}"))
    }

    pub fn within(self, parent: &str) -> Self {
        // A path of "." is the parent itself.
        let field = format!("{parent}.{}", self.field).trim_end_matches('.').to_owned();
        Self { field, ..self }
    }
}

pub fn require(holds: bool, field: &str, problem: &str) -> Result<(), Invalid> {
    if holds { Ok(()) } else { Err(Invalid::new(field, problem)) }
}

/// Reads an optional section, whose errors then carry its name.
pub fn section<Section, Output: Default>(
    field: &str,
    section: &Option<Section>,
    read: impl FnOnce(&Section) -> Result<Output, Invalid>,
) -> Result<Output, Invalid> {
    section.as_ref().map_or_else(|| Ok(Output::default()), read).map_err(|error| error.within(field))
}

/// Deserializes a value, and lists the paths of the fields that its type does not know.
pub fn deserialize<'de, Output: Deserialize<'de>>(
    input: impl Deserializer<'de>,
) -> Result<(Output, Vec<String>), Invalid> {
    let mut unknown = Vec::new();
    let mut note = |path: serde_ignored::Path| unknown.push(path.to_string().replace(".?", ""));
    let output = serde_path_to_error::deserialize(serde_ignored::Deserializer::new(input, &mut note));
    Ok((output.map_err(|error| Invalid::new(&error.path().to_string(), error.inner()))?, unknown))
}
