//! Errors and warnings: Slurm's words first, for tools that look for them, then the place and what to do.

use std::sync::Arc;

use derive_more::{Display, From};
use hpcq_types::text::excerpt;

/// Slurm's exit code for most options that it cannot read.
pub(crate) const USAGE: u8 = 255;

/// Where something was written. It displays as the start of a message.
#[derive(Clone, Debug, Default, PartialEq, Eq, Display)]
pub enum Origin {
    #[default]
    #[display("")]
    CommandLine,
    #[display("{_0}: ")]
    Variable(String),
    /// Lines count from 1.
    #[display("{_0}: line {_1}: ")]
    Line(Arc<str>, usize),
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

    pub(crate) fn usage(self) -> Self {
        Self { exit_code: USAGE, ..self }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Display)]
#[display("{origin}{text}")]
pub struct Warning {
    pub origin: Origin,
    pub text: String,
}

impl Warning {
    pub fn new(origin: &Origin, text: impl Into<String>) -> Self {
        Self { origin: origin.clone(), text: text.into() }
    }
}

/// Why a value is refused, by the kind of answer that Slurm gives.
#[derive(Debug, From)]
pub enum BadValue {
    /// "Invalid --OPTION specification", with this advice.
    Specification(String),
    /// It is not a count from 1 to this.
    Number(u64),
    /// Slurm takes it, and hpcq cannot. The text is the advice.
    Unsupported(String),
    /// An answer that does not name the option.
    #[from]
    Other(Error),
}

impl BadValue {
    /// For an option that Slurm refuses in words of its own.
    pub(crate) fn in_words(self, headline: String, exit_code: u8) -> Self {
        match self {
            Self::Specification(advice) => Self::Other(Error { exit_code, ..Error::new(headline, advice) }),
            other => other,
        }
    }

    pub(crate) fn into_error(self, long: &str, text: &str) -> Error {
        match self {
            Self::Specification(advice) => Error::new(format!("error: Invalid --{long} specification"), advice).usage(),
            Self::Number(most) => Error::new(
                format!("error: Invalid numeric value {:?} for --{long}.", excerpt(text)),
                format!("write a whole number from 1 to {most}, such as --{long}=2"),
            ),
            Self::Unsupported(advice) => Error::new(format!("error: hpcq cannot honour --{long}"), advice),
            Self::Other(error) => error,
        }
    }
}
