//! What each step of an import gives: manifests and notes, or an error.

use std::fmt::Display;

use serde_json::{Value, json};

use crate::options::{Origin, Warning};

/// An object, and the line that it comes from.
#[derive(Clone, Debug)]
pub struct Manifest {
    pub object: Value,
    pub origin: Origin,
}

impl Manifest {
    pub(super) fn new(kind: &str, name: &str, slurm_name: &str, mut spec: Value, origin: &Origin) -> Self {
        put(&mut spec, "slurmName", (name != slurm_name).then_some(slurm_name));
        let object = json!({"apiVersion": "hpcq.io/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec});
        Self { object, origin: origin.clone() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub(super) String);

impl Error {
    pub(super) fn new(origin: &Origin, text: impl Display) -> Self {
        Self(format!("{origin}{text}"))
    }
}

/// What was not carried over, or not exactly.
#[derive(Default)]
pub(super) struct Notes(pub Vec<Warning>);

impl Notes {
    pub(super) fn add(&mut self, origin: &Origin, text: impl Into<String>) {
        self.0.push(Warning::new(origin, text));
    }

    /// Adds a note that is about no one line.
    pub(super) fn general(&mut self, text: impl Into<String>) {
        self.add(&Origin::CommandLine, text);
    }
}

/// Sets a field by its dotted path, if there is a value for it.
pub(super) fn put(object: &mut Value, path: &str, value: Option<impl Into<Value>>) {
    if let Some(value) = value {
        *path.split('.').fold(object, |object, key| &mut object[key]) = value.into();
    }
}
