//! What the commands for administrators read and print.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use anyhow::Context;

/// A file's text, or standard input's for `-`.
pub fn read_text(file: &Path) -> anyhow::Result<String> {
    let read = || {
        let source: Box<dyn Read> =
            if file.as_os_str() == "-" { Box::new(io::stdin()) } else { Box::new(File::open(file)?) };
        io::read_to_string(encoding_rs_io::DecodeReaderBytes::new(source))
    };
    read().with_context(|| format!("cannot read {}", file.display()))
}

/// Prints a line without its control characters, since others may have written it. Unlike `println!`, it lets a command
/// finish its changes when the reader has gone.
pub fn say(line: &str) {
    let _ = writeln!(io::stdout(), "{}", line.replace(char::is_control, " "));
}
