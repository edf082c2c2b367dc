//! Where the launcher finds its files, and the small ones that its processes share.

use std::fs::Permissions;
use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::Context;
use hpcq_protocol::launch::{
    CONTROL_FILE, Control, HEAD_PORT, INPUT_DIRECTORY, INSTALLED_COMMAND, PAYLOAD_DIRECTORY, SHARED_DIRECTORY,
};
use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{self, NOT_STARTED, Result};

const ROOT_VARIABLE: &str = "HPCQ_LAUNCHER_ROOT";
const PEERS_FILE: &str = "peers";
const START_FILE: &str = "start";

#[derive(Clone, Debug)]
pub struct Paths {
    root: PathBuf,
    /// Where every launcher of the job listens.
    pub port: u16,
}

impl Paths {
    /// `--root DIRECTORY` and `--port NUMBER` let tests run launchers outside a pod.
    pub fn from_flags(flags: &[&str]) -> Option<Self> {
        let mut paths = Self { root: "/".into(), port: HEAD_PORT };
        for flag in flags.chunks(2) {
            match flag {
                ["--root", root] => paths.root = root.into(),
                ["--port", port] => paths.port = port.parse().ok()?,
                _ => return None,
            }
        }
        Some(paths)
    }

    /// For a process that the launcher started.
    pub fn inherited() -> Self {
        Self { root: env::var_os(ROOT_VARIABLE).unwrap_or_else(|| "/".into()).into(), port: HEAD_PORT }
    }

    pub fn path(&self, in_pod: &str) -> PathBuf {
        self.root.join(in_pod.trim_start_matches('/'))
    }

    pub fn payload(&self) -> PathBuf {
        self.path(PAYLOAD_DIRECTORY)
    }

    pub fn shared(&self, name: &str) -> PathBuf {
        self.path(SHARED_DIRECTORY).join(name)
    }

    /// The directory of `srun`, `scontrol` and the other commands.
    pub fn commands(&self) -> PathBuf {
        self.shared("bin")
    }

    /// The `hpcq` command, if the job was given one.
    pub fn installed_hpcq(&self) -> Option<PathBuf> {
        Some(self.path(INSTALLED_COMMAND)).filter(|path| path.is_file())
    }

    /// The variable that passes `--root` on to the launcher's own child processes.
    pub fn variables(&self) -> Option<(String, String)> {
        (self.root != Path::new("/")).then(|| (ROOT_VARIABLE.into(), self.root.display().to_string()))
    }

    /// None while the controller has nothing to say.
    pub fn read_control(&self) -> Option<Control> {
        read_json(&self.path(INPUT_DIRECTORY).join(CONTROL_FILE))
    }

    /// Records that the job begins on this node now, and where each node's launcher listens.
    pub fn write_start_and_peers(&self, peers: &[SocketAddr]) -> Result<()> {
        write_json(&self.shared(START_FILE), Timestamp::now().as_second())?;
        write_json(&self.shared(PEERS_FILE), peers)
    }

    /// Where each node's launcher listens. It fails until all have met.
    pub fn read_peers(&self) -> Result<Vec<SocketAddr>> {
        read_json(&self.shared(PEERS_FILE)).context(NOT_STARTED)
    }

    /// When the job began on this node, in seconds since 1970.
    pub fn read_start(&self) -> Option<u64> {
        read_json(&self.shared(START_FILE))
    }
}

pub fn write_file(path: &Path, content: impl AsRef<[u8]>, mode: u32) -> Result<()> {
    fs::write(path, content)
        .and_then(|()| fs::set_permissions(path, Permissions::from_mode(mode)))
        .map_err(error::file("write", path))
}

pub fn write_json(path: &Path, content: impl Serialize) -> Result<()> {
    fs::write(path, serde_json::to_vec(&content)?).map_err(error::file("write", path))
}

pub fn read_json<Content: DeserializeOwned>(path: &Path) -> Option<Content> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}
