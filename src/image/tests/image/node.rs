//! A node's store, and tasks that run from it.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use hpcq_protocol::container::{Bind, Container, ENTER, Order, Root};
use tempfile::TempDir;

const PROGRAM: &str = env!("CARGO_BIN_EXE_hpcq-image");

pub struct Node(TempDir);

pub fn bind(source: impl AsRef<Path>, path: &str, read_only: bool) -> Bind {
    Bind { source: Some(text(source)), mount_path: path.into(), read_only }
}

pub fn text(path: impl AsRef<Path>) -> String {
    path.as_ref().display().to_string()
}

/// What it printed, or if it failed, what it complained of.
pub fn outcome(command: &mut Command) -> Result<String, String> {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
}

impl Node {
    /// `None` on a machine that lets this user make no namespaces.
    pub fn new() -> Option<Self> {
        if let Err(cause) = outcome(Command::new("unshare").args(["--map-root-user", "--mount", "true"])) {
            eprintln!("left out: {cause}");
            return None;
        }
        // Not in /tmp, which every container has.
        let node = Self(TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
        ["home", "shared", "tree/usr", "tree/etc"].iter().for_each(|name| fs::create_dir_all(node.path(name)).unwrap());
        ["bin", "lib", "lib64"]
            .iter()
            .for_each(|name| symlink(format!("usr/{name}"), node.path("tree").join(name)).unwrap());
        Some(node)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// One whose image is a directory.
    pub fn container(&self) -> Container {
        Container { image_file: Some(text(self.path("tree"))), ..Container::default() }
    }

    pub fn task(&self, step: u32, mut container: Container, root: Root, script: &str) -> Command {
        container.mounts.splice(..0, [bind("/usr", "/usr", true), bind(PROGRAM, PROGRAM, true)]);
        let order = Order {
            container,
            root,
            store: self.path("shared/containers"),
            pull_secrets: self.path("secrets"),
            home: text(self.path("home")),
            volumes: vec![text(self.path("volume"))],
            commands: self.path("shared/bin"),
            program: PROGRAM.into(),
        };
        let mut command = Command::new(PROGRAM);
        command.args([ENTER, &serde_json::to_string(&order).unwrap(), "sh", "-ec", script]);
        command.env_clear().env("PATH", "/usr/bin:/bin").env("SLURM_STEP_ID", step.to_string());
        command.current_dir(self.path("home"));
        command
    }

    pub fn run(&self, step: u32, container: Container, script: &str) -> Result<String, String> {
        outcome(&mut self.task(step, container, Root::Pod, script))
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        // An overlay's work directory, and some of an image's, cannot be entered or emptied as they are.
        let _ = Command::new("chmod").args(["-R", "u+rwX"]).arg(self.0.path()).status();
    }
}
