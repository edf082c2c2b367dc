//! The node's files, seen from the agent's container.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

/// The most symbolic links that are followed in one path, which is the kernel's own limit.
const MOST_LINKS: usize = 40;

#[derive(Clone, Debug)]
pub struct Host {
    pub root: PathBuf,
}

impl Host {
    /// The node's own name for a file, with no symbolic link in it. None if there is no such file.
    ///
    /// The kernel would follow an absolute link, such as `/var/run` or a driver's library, into the agent's image.
    pub fn resolve(&self, path: impl AsRef<Path>) -> Option<PathBuf> {
        let backwards = |path: &Path| path.iter().rev().map(OsString::from).collect::<Vec<_>>();
        let (mut resolved, mut rest, mut links) = (PathBuf::from("/"), backwards(path.as_ref()), 0);
        while let Some(part) = rest.pop() {
            if part == ".." {
                resolved.pop();
                continue;
            }
            resolved.push(part);
            let here = self.inside(&resolved);
            if fs::symlink_metadata(&here).ok()?.is_symlink() {
                links += 1;
                resolved.pop();
                rest.extend(backwards(&fs::read_link(here).ok().filter(|_| links <= MOST_LINKS)?));
            }
        }
        Some(resolved)
    }

    /// Where the agent can open one of the node's files.
    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.inside(self.resolve(&path).as_deref().unwrap_or(path.as_ref()))
    }

    /// The text of one of the node's files, if the node has it.
    pub fn text(&self, path: impl AsRef<Path>) -> Option<String> {
        fs::read_to_string(self.path(path)).ok()
    }

    /// The names in a directory that a node need not have, in order.
    pub fn names(&self, directory: impl AsRef<Path>) -> Vec<String> {
        let entries = fs::read_dir(self.path(directory)).into_iter().flatten().flatten();
        let mut names: Vec<String> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
        names.sort();
        names
    }

    fn inside(&self, path: &Path) -> PathBuf {
        self.root.join(path.strip_prefix("/").unwrap_or(path))
    }
}

/// This machine's architecture, as Kubernetes names it.
pub fn architecture() -> &'static str {
    match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        "powerpc64" => "ppc64le",
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::Machine;

    #[test]
    fn links_are_followed_within_the_node_and_a_loop_leads_nowhere() {
        let machine = Machine::empty();
        machine.write("run/runtime/socket", "here");
        machine.link("var/run", "/run");
        machine.link("etc/up", "../../../var/run/runtime");
        machine.link("etc/loop", "/etc/loop");
        let host = machine.host();

        assert_eq!(host.resolve("/etc/up/socket"), Some("/run/runtime/socket".into()));
        assert_eq!(host.text("/var/run/runtime/socket").as_deref(), Some("here"));
        assert_eq!((host.resolve("/etc/loop"), host.resolve("/var/run/absent")), (None, None));
    }
}
