//! What objects and files mean, and what is said when they are wrong.

mod actions;
mod environment;
mod generated;
mod jobs;
mod policy;
mod settings;

use std::fmt::Debug;
use std::path::{Path, PathBuf};

use hpcq_api::{Invalid, Validate};
use serde::de::DeserializeOwned;

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// The meaning of an object whose spec has these fields, in YAML's flow style. It was created at second 1000.
fn read<Kind: DeserializeOwned + Validate>(fields: &str) -> Result<Kind::Output, Invalid> {
    let metadata = "{name: example, namespace: user-a, creationTimestamp: '1970-01-01T00:16:40Z'}";
    serde_yaml::from_str::<Kind>(&format!("{{metadata: {metadata}, spec: {{{fields}}}}}")).unwrap().validate()
}

#[track_caller]
fn assert_refused<Output: Debug>(result: Result<Output, Invalid>, field: &str, hint: &str) {
    let invalid = result.unwrap_err();
    assert_eq!(invalid.field, field, "{invalid}");
    assert!(invalid.problem.contains(hint) && invalid.problem.len() < 300, "{invalid}");
}
