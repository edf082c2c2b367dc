//! The errors that several parts of the launcher give. Each is one line, for the job's log and its report.

use std::fmt::Display;
use std::io;
use std::path::Path;

use anyhow::anyhow;
pub use anyhow::{Error, Result};

pub const NOT_STARTED: &str = "the job has not started yet";

/// For `map_err`.
pub fn file(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| anyhow!("cannot {action} {}: {cause}", path.display())
}

pub fn invalid_order(cause: impl Display) -> Error {
    anyhow!("the launch order is not valid: {cause}")
}

pub fn setup(cause: impl Display) -> Error {
    anyhow!("cannot set up the launcher's process: {cause}")
}
