//! One sysfs file, and what can be wrong with it.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use crate::{IdSet, IdSetError, MOST_BYTES, MOST_GPUS, quoted};

#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", path.display())]
pub struct SysfsError {
    pub path: PathBuf,
    pub problem: SysfsProblem,
}

#[derive(Debug, thiserror::Error)]
pub enum SysfsProblem {
    #[error(transparent)]
    Unreadable(#[from] io::Error),
    #[error("not a regular file")]
    NotAFile,
    #[error("larger than 1 MiB")]
    TooLarge,
    #[error(transparent)]
    Ids(#[from] IdSetError),
    #[error("{} is not {expected}", quoted(found))]
    Malformed { found: String, expected: &'static str },
    #[error("lists no CPU")]
    NoCpus,
    #[error("does not list CPU {0} itself")]
    NotOwnSibling(u32),
    #[error("disagrees with the same file of CPU {0}")]
    Disagrees(u32),
    #[error("lists CPU {0}, which another NUMA node has too")]
    InTwoNumaNodes(u32),
    #[error("lists only some threads of the core with CPUs {0}")]
    SplitsCore(IdSet),
    #[error("none of these NUMA nodes has the online CPUs {0} in its cpulist")]
    InNoNumaNode(IdSet),
    #[error("NUMA node {0} is not online")]
    UnknownNumaNode(u32),
    #[error("more than {MOST_GPUS} GPUs")]
    TooManyGpus,
}

impl SysfsProblem {
    pub(super) fn at(self, path: &Path) -> SysfsError {
        SysfsError { path: path.to_owned(), problem: self }
    }
}

pub(super) fn parse<Value>(
    path: &Path,
    parser: impl FnOnce(&str) -> Result<Value, SysfsProblem>,
) -> Result<Value, SysfsError> {
    // Some kernels end a value with a NUL.
    let value = text(path).and_then(|text| parser(text.trim_end_matches('\0').trim()));
    value.map_err(|problem| problem.at(path))
}

pub(super) fn value<Value>(
    path: &Path,
    expected: &'static str,
    parser: impl FnOnce(&str) -> Option<Value>,
) -> Result<Value, SysfsError> {
    parse(path, |text| parser(text).ok_or_else(|| SysfsProblem::Malformed { found: text.to_owned(), expected }))
}

pub(super) fn list(path: &Path) -> Result<IdSet, SysfsError> {
    parse(path, |text| Ok(text.parse()?))
}

/// An id, or None for the kernel's -1.
pub(super) fn id(path: &Path) -> Result<Option<u32>, SysfsError> {
    value(path, "an id or -1", |text| if text == "-1" { Some(None) } else { text.parse().ok().map(Some) })
}

/// Forgives a file for being absent, and for nothing else.
pub(super) fn optional<Value>(outcome: Result<Value, SysfsError>) -> Result<Option<Value>, SysfsError> {
    match outcome {
        Err(SysfsError { problem: SysfsProblem::Unreadable(error), .. }) if error.kind() == ErrorKind::NotFound => {
            Ok(None)
        }
        outcome => outcome.map(Some),
    }
}

/// A directory's entries, in no order.
pub(super) fn entries(directory: &Path) -> Result<Vec<PathBuf>, SysfsError> {
    let paths = fs::read_dir(directory).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    paths.map_err(|error| SysfsProblem::from(error).at(directory))
}

fn text(path: &Path) -> Result<String, SysfsProblem> {
    // Opening a named pipe would wait for ever.
    if !fs::metadata(path)?.is_file() {
        return Err(SysfsProblem::NotAFile);
    }
    let mut text = String::new();
    if File::open(path)?.take(MOST_BYTES + 1).read_to_string(&mut text)? as u64 > MOST_BYTES {
        return Err(SysfsProblem::TooLarge);
    }
    Ok(text)
}
