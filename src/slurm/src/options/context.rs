//! What a command is told of the world, since this crate does no I/O.

use std::collections::BTreeMap;

use jiff::Zoned;

/// Where and when a command runs.
pub struct Context<'a> {
    /// The working directory, as an absolute path. Like the variables and the files, it may stand for
    /// [bytes](hpcq_types::bytes) that are not UTF-8.
    pub directory: &'a str,
    pub variables: &'a BTreeMap<String, String>,
    pub now: Zoned,
    /// Gives a file's text, or why not.
    pub read: &'a dyn Fn(&str) -> Result<String, String>,
}
