//! The steps that run in this pod, as files in the shared volume, for commands that are other processes.

use std::path::PathBuf;
use std::{fs, io};

use hpcq_protocol::history::StepId;
use serde::{Deserialize, Serialize};
use tokio::net::{TcpStream, UnixStream};

use crate::paths::{Paths, read_json, write_json};

const DIRECTORY: &str = "steps";

#[derive(Serialize, Deserialize)]
pub struct Entry {
    pub step: StepId,
    /// The process whose children the tasks are.
    pub parent: u32,
    /// Each task's process and rank.
    pub tasks: Vec<(u32, u32)>,
}

/// A file that is removed when this is dropped.
pub struct Registered(pub PathBuf);

impl Drop for Registered {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

/// Where a step's runner takes visits.
pub fn socket(paths: &Paths, step: u32) -> PathBuf {
    paths.shared(DIRECTORY).join(format!("{step}.socket"))
}

/// Joins a caller to the runner that has this socket.
pub async fn pass_to_runner(mut caller: TcpStream, socket: PathBuf) -> io::Result<()> {
    tokio::io::copy_bidirectional(&mut caller, &mut UnixStream::connect(socket).await?).await.map(drop)
}

pub fn prepare(paths: &Paths) -> io::Result<()> {
    fs::create_dir_all(paths.shared(DIRECTORY))
}

/// A step that cannot be listed, as when the disk is full, runs all the same.
pub fn add(paths: &Paths, entry: &Entry) -> Registered {
    let path = paths.shared(DIRECTORY).join(format!("{}.json", entry.parent));
    let _ = write_json(&path, entry);
    Registered(path)
}

pub fn all(paths: &Paths) -> Vec<Entry> {
    let files = fs::read_dir(paths.shared(DIRECTORY)).into_iter().flatten().flatten().map(|file| file.path());
    let mut entries = Vec::from_iter(files.filter_map(|path| read_json::<Entry>(&path)));
    entries.sort_by_key(|entry| entry.step);
    entries
}
