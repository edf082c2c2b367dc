//! What a command is told of the world, since this crate does no I/O.

use std::collections::BTreeMap;

use jiff::Zoned;

/// How the cause begins when a file is too large to read at all.
pub const TOO_LARGE: &str = "it is larger than";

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
