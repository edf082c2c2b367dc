//! A command's own words, input and output.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use clap::builder::{OsStringValueParser, TypedValueParser};
use encoding_rs::{Encoding, UTF_8};
use hpcq_slurm::options::TOO_LARGE;
use hpcq_types::bytes;

/// A command line that is read by Slurm's rules, not clap's.
#[derive(clap::Args, Default)]
#[command(disable_help_flag = true)]
pub struct Words {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    #[arg(value_parser = OsStringValueParser::new().map(bytes::os_to_text))]
    pub words: Vec<String>,
}

/// A reader that has gone, as `head` does, is no failure.
pub fn print(text: &(impl AsRef<[u8]> + ?Sized)) -> io::Result<()> {
    match io::stdout().write_all(text.as_ref()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other,
    }
}

/// Prints to standard error. Control characters are replaced, since messages quote files that others may have written.
pub fn say(command: &str, message: impl Display) {
    for line in message.to_string().lines() {
        let line = String::from_utf8_lossy(&bytes::from_text(line)).replace(char::is_control, "\u{fffd}");
        // A terminal that has hung up must not keep a command from cleaning up.
        let _ = io::stderr().write_all(format!("{command}: {line}\n").as_bytes());
    }
}

/// Quotes what kubectl would take for a number or a boolean, such as `1:30:00` or `no`.
pub fn yaml(value: &impl serde::Serialize) -> anyhow::Result<String> {
    let mut options = serde_saphyr::SerializerOptions::default();
    options.folded_wrap_chars = usize::MAX;
    Ok(serde_saphyr::to_string_with_options(value, options)?)
}

/// `-` is standard input. UTF-16 is known by its byte-order mark, which is kept for the caller to warn of.
pub fn read_text(path: &Path, most_bytes: usize) -> Result<String, String> {
    let open = || File::open(path).map_err(|error| error.to_string());
    let source: Box<dyn Read> = if path == "-" { Box::new(io::stdin()) } else { Box::new(open()?) };
    let mut bytes = Vec::new();
    source.take(most_bytes as u64 + 1).read_to_end(&mut bytes).map_err(|error| error.to_string())?;
    if bytes.len() > most_bytes {
        return Err(format!("{TOO_LARGE} {} MiB", most_bytes >> 20));
    }
    Ok(match Encoding::for_bom(&bytes) {
        Some((encoding, _)) if encoding != UTF_8 => encoding.decode_without_bom_handling(&bytes).0.into_owned(),
        _ => hpcq_types::bytes::to_text(&bytes),
    })
}
