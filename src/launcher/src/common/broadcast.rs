//! What `sbcast` and `srun --bcast` send: a file, and perhaps the libraries that it needs.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use hpcq_slurm::in_job::commands::CommandLine;
use hpcq_slurm::options::Error;
use hpcq_types::bytes;
use serde::{Deserialize, Serialize};

/// In a destination, it stands for each node's name. No path can hold it.
pub const NODE_NAME: &str = "\0";
/// The first argument of a pod's `sbcast` whose source is its standard input. A [`Delivery`] follows, as JSON.
pub const FROM_INPUT: &str = "--from-input";
const SYSTEM_LIBRARIES: &str = "/lib,/usr/lib,/lib64,/usr/lib64";

/// A file as it is to arrive.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Delivery {
    pub destination: String,
    pub bytes: u64,
    pub mode: u32,
    /// When it was last read and written, in seconds since 1970. None for now.
    pub times: Option<[u64; 2]>,
    pub replaces: bool,
    pub makes_directory: bool,
}

pub struct Wanted<'a> {
    pub source: &'a Path,
    pub destination: &'a str,
    pub replaces: bool,
    pub keeps_times: bool,
    pub sends_libraries: bool,
    /// The directories whose libraries every node has.
    pub excluded: Option<&'a str>,
}

pub fn library_directory(destination: &str) -> String {
    format!("{destination}_libs")
}

/// Opens each file that is to be sent.
pub fn open(wanted: &Wanted<'_>) -> io::Result<Vec<(File, Delivery)>> {
    let open = |path: &Path, destination: String, makes_directory| {
        let named =
            |error: io::Error| io::Error::new(error.kind(), format!("Can't open `{}`: {error}", path.display()));
        let file = File::open(path).map_err(named)?;
        let about = file.metadata()?;
        if !about.is_file() {
            return Err(named(io::Error::other("it is not an ordinary file")));
        }
        let times = wanted.keeps_times.then(|| [about.atime(), about.mtime()].map(|time| time.max(0) as u64));
        let (bytes, mode) = (about.len(), about.mode() & 0o777);
        Ok((file, Delivery { destination, bytes, mode, times, replaces: wanted.replaces, makes_directory }))
    };
    let mut files = vec![open(wanted.source, wanted.destination.to_owned(), false)?];
    for library in if wanted.sends_libraries { libraries(wanted)? } else { Vec::new() } {
        let name = bytes::os_to_text(library.file_name().unwrap_or_default());
        files.push(open(&library, format!("{}/{name}", library_directory(wanted.destination)), true)?);
    }
    Ok(files)
}

/// A script or a static program has none.
fn libraries(wanted: &Wanted<'_>) -> io::Result<Vec<PathBuf>> {
    let listed = Command::new("ldd").arg(std::path::absolute(wanted.source)?).stderr(Stdio::null()).output();
    let listed =
        listed.map_err(|error| io::Error::other(format!("--send-libs needs ldd to find the libraries: {error}")))?;
    let excluded =
        Vec::from_iter(wanted.excluded.unwrap_or(SYSTEM_LIBRARIES).split(',').filter(|path| path.starts_with('/')));
    let text = bytes::os_to_text(OsStr::from_bytes(&listed.stdout));
    // Such as `libm.so.6 => /lib/libm.so.6 (0x7f00)`.
    let paths =
        text.lines().filter_map(|line| Some(bytes::to_path(line.rsplit_once(" (")?.0.rsplit("=> ").next()?.trim())));
    Ok(paths
        .filter(|path| path.is_absolute() && !excluded.iter().any(|directory| path.starts_with(directory)))
        .collect())
}

/// The files that a command line of `sbcast` names.
pub fn of_sbcast(CommandLine { settings, operands, .. }: &CommandLine) -> anyhow::Result<Vec<(File, Delivery)>> {
    let [source, destination] = operands.as_slice() else { anyhow::bail!("name a source and a destination") };
    let wanted = Wanted {
        source: &bytes::to_path(source),
        destination,
        replaces: settings.has("force"),
        keeps_times: settings.has("preserve"),
        sends_libraries: settings.has("send-libs"),
        excluded: settings.text("exclude"),
    };
    let advice = "the source is a file where sbcast runs";
    Ok(open(&wanted).map_err(|error| Error { exit_code: 255, ..Error::new(format!("error: {error}"), advice) })?)
}
