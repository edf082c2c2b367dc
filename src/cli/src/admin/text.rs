//! What the commands for administrators read and print.

use anyhow::Context;

/// A file's text, or standard input's for `-`.
pub fn read_text(file: &std::path::Path) -> anyhow::Result<String> {
    let read = || {
        let source: Box<dyn std::io::Read> =
            if file.as_os_str() == "-" { Box::new(std::io::stdin()) } else { Box::new(std::fs::File::open(file)?) };
        std::io::read_to_string(encoding_rs_io::DecodeReaderBytes::new(source))
    };
    read().with_context(|| format!("cannot read {}", file.display()))
}

/// Others' text must not drive an administrator's terminal.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// Unlike `println!`, lets a command finish its changes when the reader has gone.
pub fn say(line: &str) {
    use std::io::Write;
    let _ = writeln!(std::io::stdout(), "{}", printable(line));
}
