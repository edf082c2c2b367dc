//! Where the launcher finds its files and its head.

use std::path::{Path, PathBuf};
use std::{env, fs};

use hpcq_protocol::launch::{CONTROL_FILE, Control, HEAD_PORT, INPUT_DIRECTORY, PAYLOAD_DIRECTORY, SHARED_DIRECTORY};

const ROOT_VARIABLE: &str = "HPCQ_LAUNCHER_ROOT";

#[derive(Clone, Debug)]
pub struct Places {
    root: PathBuf,
    pub head_port: u16,
}

impl Places {
    /// `--root DIRECTORY` and `--port NUMBER` let tests run launchers outside a pod.
    pub fn from_flags(flags: &[&str]) -> Option<Self> {
        let mut places = Self { root: "/".into(), head_port: HEAD_PORT };
        for flag in flags.chunks(2) {
            match flag {
                ["--root", root] => places.root = root.into(),
                ["--port", port] => places.head_port = port.parse().ok()?,
                _ => return None,
            }
        }
        Some(places)
    }

    /// For a process that the launcher started.
    pub fn inherited() -> Self {
        Self { root: env::var_os(ROOT_VARIABLE).unwrap_or_else(|| "/".into()).into(), head_port: HEAD_PORT }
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

    /// Where `srun` and `scontrol` are.
    pub fn commands(&self) -> PathBuf {
        self.shared("bin")
    }

    /// Tells the launcher's commands of a root that is not the pod's.
    pub fn variables(&self) -> Option<(String, String)> {
        (self.root != Path::new("/")).then(|| (ROOT_VARIABLE.into(), self.root.display().to_string()))
    }

    /// None while the controller has nothing to say.
    pub fn read_control(&self) -> Option<Control> {
        serde_json::from_slice(&fs::read(self.path(INPUT_DIRECTORY).join(CONTROL_FILE)).ok()?).ok()
    }
}
