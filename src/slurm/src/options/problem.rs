//! Errors and warnings: Slurm's words first, for tools that look for them, then the place and what to do.

use std::fmt;
use std::sync::Arc;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Origin {
    #[default]
    CommandLine,
    Variable(String),
    /// Lines count from 1.
    Line(Arc<str>, usize),
}

/// As the start of a message.
impl fmt::Display for Origin {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CommandLine => Ok(()),
            Self::Variable(name) => write!(formatter, "{name}: "),
            Self::Line(file, line) => write!(formatter, "{file}: line {line}: "),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{headline}\n{origin}{advice}")]
pub struct Error {
    /// What Slurm says, less the command's name in front of each line.
    pub headline: String,
    pub origin: Origin,
    pub advice: String,
    pub exit_code: u8,
}

impl Error {
    pub fn new(headline: impl Into<String>, advice: impl Into<String>) -> Self {
        Self { headline: headline.into(), origin: Origin::CommandLine, advice: advice.into(), exit_code: 1 }
    }

    /// What Slurm's controller would have refused.
    pub fn submission(cause: &str, advice: impl Into<String>) -> Self {
        Self::new(format!("error: Batch job submission failed: {cause}"), advice)
    }

    pub fn at(self, origin: &Origin) -> Self {
        Self { origin: origin.clone(), ..self }
    }

    /// Slurm exits with 255 for most options that it cannot read.
    pub(crate) fn usage(self) -> Self {
        Self { exit_code: 255, ..self }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Warning {
    pub origin: Origin,
    pub text: String,
}

impl Warning {
    pub fn new(origin: &Origin, text: impl Into<String>) -> Self {
        Self { origin: origin.clone(), text: text.into() }
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}{}", self.origin, self.text)
    }
}
