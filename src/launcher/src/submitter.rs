//! Carries the submitter's directory and variables into a container that is not the submitter's machine.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use hpcq_launcher::protocol::Launch;
use hpcq_slurm::bytes;

use crate::directories;
use crate::environment::Variables;

/// These describe the submitter's machine or session.
const LEFT_BEHIND: &str = "HOME USER LOGNAME SHELL PWD OLDPWD SHLVL _ HOSTNAME HOST ENVIRONMENT DISPLAY KUBECONFIG \
                           LD_PRELOAD XDG_RUNTIME_DIR DBUS_SESSION_BUS_ADDRESS ZE_AFFINITY_MASK GPU_DEVICE_ORDINAL \
                           CUDA_MPS_ACTIVE_THREAD_PERCENTAGE HPCQ_POD_ADDRESS HPCQ_LAUNCHER_ROOT";
/// These do too, or the job from which this one was submitted.
const PREFIXES_LEFT_BEHIND: [&str; 8] =
    ["SLURM_", "SLURMD_", "PMI_", "PMIX_", "FLUX_", "KUBERNETES_", "NVIDIA_", "SSH_"];
/// Settings for `srun` and its kin, which no job sets.
const SLURM_SETTINGS: &str =
    "SLURM_MPI_TYPE SLURM_LABELIO SLURM_KILL_BAD_EXIT SLURM_OVERLAP SLURM_EXACT SLURM_TIME_FORMAT";
const SEARCH_PATHS: [&str; 5] = ["PATH", "LD_LIBRARY_PATH", "PYTHONPATH", "MANPATH", "MODULEPATH"];
/// Programs break if these name something that is missing.
const MUST_EXIST: [&str; 6] = ["TMPDIR", "BASH_ENV", "SSL_CERT_FILE", "SSL_CERT_DIR", "PYTHONHOME", "JAVA_HOME"];

/// None if the pod does not have it.
pub fn directory(launch: &Launch) -> Option<PathBuf> {
    let directory = bytes::to_path(launch.submitter.as_ref()?.directory.as_ref()?);
    (directory.is_absolute() && directories::enter(&directory).is_ok()).then_some(directory)
}

pub fn carry_over(variables: &mut Variables, exported: &BTreeMap<String, String>, launch: &Launch) {
    for (name, value) in exported {
        if is_left_behind(name) {
            continue;
        }
        let present = variables.get(name);
        let is_missing = || value.starts_with('/') && !bytes::to_path(value).exists();
        match present {
            Some(present) if SEARCH_PATHS.contains(&name.as_str()) => {
                variables.set(name, merge(launch, value, &present));
            }
            _ if (present.is_some() || MUST_EXIST.contains(&name.as_str())) && is_missing() => {}
            _ => variables.set(name, value),
        }
    }
}

fn is_left_behind(name: &str) -> bool {
    let is_in = |list: &str| list.split(' ').any(|listed| listed == name);
    let has_prefix = PREFIXES_LEFT_BEHIND.iter().any(|prefix| name.starts_with(prefix));
    is_in(LEFT_BEHIND) || name.ends_with("_VISIBLE_DEVICES") || has_prefix && !is_in(SLURM_SETTINGS)
}

/// A directory on a volume is the one that the submitter meant, such as an activated environment, so it comes first.
/// The submitter's others come last, where `/usr/bin` cannot hide the image's own programs.
fn merge(launch: &Launch, submitters: &str, present: &str) -> String {
    let (shared, others): (Vec<_>, Vec<_>) =
        submitters.split(':').partition(|entry| directories::is_on_volume(launch, Path::new(entry)));
    let mut merged = Vec::new();
    for entry in shared.into_iter().chain(present.split(':')).chain(others) {
        if !entry.is_empty() && !merged.contains(&entry) {
            merged.push(entry);
        }
    }
    merged.join(":")
}
