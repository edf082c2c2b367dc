//! What goes wrong with a key: an error, or a note that it was not carried over exactly.

use std::fmt::Display;

use crate::options::{Origin, Warning};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub(crate) String);

impl Error {
    pub(crate) fn new(origin: &Origin, text: impl Display) -> Self {
        Self(format!("{origin}{text}"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    /// It is carried over, with a difference.
    Differs,
    /// It is not carried over, and no job is cheaper or less limited for that.
    Dropped,
    /// Some job would be cheaper or less limited than in Slurm.
    Loosens,
}

#[derive(Clone, Debug)]
pub(crate) struct Note {
    pub effect: Effect,
    pub key: String,
    /// Such as `GrpWall=60`, or `energy=5 in GrpTRES`.
    pub subject: String,
    /// The rest of the sentence for a difference, and otherwise a reason or advice, if there is any.
    pub detail: String,
    pub origin: Origin,
}

impl Note {
    pub fn warning(&self) -> Warning {
        let Self { subject, detail, .. } = self;
        let text = match self.effect {
            Effect::Differs => format!("{subject} {detail}").trim_start().to_owned(),
            _ if detail.is_empty() => format!("{subject} is not carried over"),
            _ => format!("{subject} is not carried over: {detail}"),
        };
        Warning::new(&self.origin, text)
    }
}

#[derive(Default)]
pub(crate) struct Notes(pub Vec<Note>);

impl Notes {
    /// Adds a note that is about no one key.
    pub fn general(&mut self, text: impl Into<String>) {
        let (key, subject) = Default::default();
        self.0.push(Note { effect: Effect::Differs, key, subject, detail: text.into(), origin: Origin::CommandLine });
    }
}
