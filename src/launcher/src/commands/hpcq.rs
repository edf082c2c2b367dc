//! Passes a command that needs the cluster on to `hpcq`.

use std::env;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use crate::paths::Paths;

/// Becomes `hpcq NAME`: the job's own copy, or else one that the image has. Returns only if it fails.
pub fn hand_over(name: &str, arguments: &[OsString]) -> String {
    let Some(hpcq) = Paths::inherited().installed_hpcq().or_else(|| find_other("hpcq")) else {
        return "this needs hpcq, which the job lacks; set slurmCommands: true in its spec, or else the launcher's image has none".into();
    };
    format!("cannot start {}: {}", hpcq.display(), Command::new(&hpcq).arg(name).args(arguments).exec())
}

/// The first program of that name on PATH that is not this one.
pub fn find_other(name: &str) -> Option<PathBuf> {
    let own = env::current_exe().ok()?;
    let is_other = |path: &PathBuf| path.is_file() && path.canonicalize().is_ok_and(|target| target != own);
    env::split_paths(&env::var_os("PATH")?).map(|directory| directory.join(name)).find(is_other)
}
