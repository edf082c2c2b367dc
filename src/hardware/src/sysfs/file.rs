//! Reads one sysfs file. Every error starts with the file's path.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, anyhow, ensure};

use crate::{IdSet, MOST_BYTES, quoted};

pub fn error(path: &Path, problem: impl Display) -> Error {
    anyhow!("{}: {problem}", path.display())
}

pub fn parse<Value>(path: &Path, parser: impl FnOnce(&str) -> Result<Value>) -> Result<Value> {
    // Some kernels end a value with a NUL.
    let value = text(path).and_then(|text| parser(text.trim_end_matches('\0').trim()));
    value.map_err(|problem| error(path, problem))
}

/// `expected` describes the text that `parser` takes.
pub fn value<Value>(path: &Path, expected: &str, parser: impl FnOnce(&str) -> Option<Value>) -> Result<Value> {
    parse(path, |text| parser(text).with_context(|| format!("{} is not {expected}", quoted(text))))
}

pub fn list(path: &Path) -> Result<IdSet> {
    parse(path, str::parse)
}

/// An id, or None for the kernel's -1.
pub fn id(path: &Path) -> Result<Option<u32>> {
    value(path, "an id or -1", |text| if text == "-1" { Some(None) } else { text.parse().ok().map(Some) })
}

/// None if the file does not exist. Any other problem with it is still an error.
pub fn optional<Value>(path: &Path, read: impl FnOnce(&Path) -> Result<Value>) -> Result<Option<Value>> {
    path.try_exists().unwrap_or(true).then(|| read(path)).transpose()
}

/// A directory's entries, in no order.
pub fn entries(directory: &Path) -> Result<Vec<PathBuf>> {
    let paths = fs::read_dir(directory).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    paths.map_err(|problem| error(directory, problem))
}

fn text(path: &Path) -> Result<String> {
    // Opening a named pipe would wait for ever.
    ensure!(fs::metadata(path)?.is_file(), "not a regular file");
    let mut text = String::new();
    let size = File::open(path)?.take(MOST_BYTES + 1).read_to_string(&mut text)?;
    ensure!(size as u64 <= MOST_BYTES, "larger than 1 MiB");
    Ok(text)
}
