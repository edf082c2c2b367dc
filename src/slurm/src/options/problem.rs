//! Errors and warnings: Slurm's words first, for tools that look for them, then the place and what to do.

use std::fmt;
use std::sync::Arc;

use hpcq_types::text::excerpt;

/// Where something was written.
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

/// Why a value is refused, by the kind of answer that Slurm gives. The last text is the advice.
#[derive(Debug)]
pub enum BadValue {
    /// "Invalid --OPTION specification".
    Specification(String),
    /// It is not a count from 1 to this.
    Number(u64),
    /// With its own headline, and the exit code of a usage error.
    Usage(String, String),
    /// Slurm's controller would have refused the job, for this cause.
    Submission(&'static str, String),
    /// Slurm takes it, and hpcq cannot.
    Unsupported(String),
    /// With its own headline.
    Other(String, String),
}

impl BadValue {
    pub(super) fn into_error(self, long: &str, text: &str, origin: &Origin) -> Error {
        let error = match self {
            Self::Specification(advice) => Error::new(format!("error: Invalid --{long} specification"), advice).usage(),
            Self::Number(most) => Error::new(
                format!("error: Invalid numeric value {:?} for --{long}.", excerpt(text)),
                format!("write a whole number from 1 to {most}, such as --{long}=2"),
            ),
            Self::Usage(headline, advice) => Error::new(format!("error: {headline}"), advice).usage(),
            Self::Submission(cause, advice) => Error::submission(cause, advice),
            Self::Unsupported(advice) => Error::new(format!("error: hpcq cannot honour --{long}"), advice),
            Self::Other(headline, advice) => Error::new(format!("error: {headline}"), advice),
        };
        let advice = match text {
            _ if text.starts_with('=') => format!("write --{long}=VALUE: no space around =, and no = after a letter"),
            _ if text.contains('$') => format!("{}; variables are not expanded in a directive", error.advice),
            _ => error.advice,
        };
        Error { advice, ..error }.at(origin)
    }
}
