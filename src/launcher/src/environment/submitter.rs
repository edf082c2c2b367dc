//! Carries the submitter's variables into a container that is not the submitter's machine.

use std::collections::BTreeMap;
use std::fs;

use hpcq_protocol::launch::Launch;
use hpcq_slurm::variables;
use hpcq_types::bytes;

use super::search_path;
use super::variables::{Variables, is_listed, is_of_pod};
use crate::pod::directories;

/// These describe the submitter's machine or session.
const OF_SESSION: &str = "USER LOGNAME _ DISPLAY XAUTHORITY KUBECONFIG XDG_RUNTIME_DIR DBUS_SESSION_BUS_ADDRESS \
    SSH_AUTH_SOCK SSH_AGENT_PID SSH_CLIENT SSH_CONNECTION SSH_TTY SLURM_CONF";
const PREFIXES_OF_SESSION: [&str; 3] = ["XDG_SESSION_", "KUBERNETES_SERVICE_", "KUBERNETES_PORT"];
/// Programs break if these name something that is missing.
const MUST_EXIST: &str = "TMPDIR SHELL BASH_ENV SSL_CERT_FILE SSL_CERT_DIR PYTHONHOME JAVA_HOME";

/// Adds the exported variables that make sense in the pod. Returns warnings, which quote no value, as it may be secret.
pub fn carry_over(variables: &mut Variables, exported: &BTreeMap<String, String>, launch: &Launch) -> Vec<String> {
    let mut warnings = Vec::new();
    for (name, value) in exported.iter().filter(|(name, value)| !is_left_behind(name, value, launch)) {
        let (present, path) = (variables.get(name), bytes::to_path(value));
        let is_shared = directories::is_mounted(launch, &path);
        if name == "TMPDIR" && is_shared {
            // As Slurm does. If it fails, the variable is left out below.
            let _ = fs::create_dir(&path);
        }
        let is_missing = || path.is_absolute() && !path.exists();
        match (name.as_str(), present) {
            ("HOME", _) if !is_shared || is_missing() => {}
            ("LD_PRELOAD", _) => warnings.extend(preload(variables, value)),
            (_, Some(present)) if search_path::is_search_path(name, value) => {
                variables.set(name, search_path::merge(value, &present));
            }
            _ if is_listed(MUST_EXIST, name) && is_missing() => {}
            // Such as CUDA_HOME, where the image has its own. A path on a volume may be one that the job is to make.
            (_, Some(_)) if !is_shared && is_missing() => {}
            _ => variables.set(name, value),
        }
    }
    warnings
}

fn is_left_behind(name: &str, value: &str, launch: &Launch) -> bool {
    let short = |host: &str| host.split('.').next().map(str::to_owned);
    match name {
        "HOST" | "HOSTNAME" => launch.submitter.as_ref().and_then(|it| short(it.host.as_ref()?)) == short(value),
        "ENVIRONMENT" => value == "BATCH",
        _ => {
            is_listed(OF_SESSION, name)
                || PREFIXES_OF_SESSION.iter().any(|prefix| name.starts_with(prefix))
                || is_of_pod(name)
                || variables::describes_a_job(name)
        }
    }
}

/// Sets `LD_PRELOAD` without the libraries that the pod lacks, of which the loader would complain in every program.
fn preload(variables: &mut Variables, list: &str) -> Option<String> {
    let is_missing =
        |library: &&str| library.starts_with('/') && !library.contains('$') && !bytes::to_path(library).exists();
    let (missing, found): (Vec<_>, Vec<_>) = list.split([':', ' ']).filter(|it| !it.is_empty()).partition(is_missing);
    if missing.is_empty() {
        variables.set("LD_PRELOAD", list);
        return None;
    }
    variables.set_if("LD_PRELOAD", Some(found.join(":")).filter(|found| !found.is_empty()));
    Some(format!("warning: the pod lacks {} of the libraries in LD_PRELOAD, which the job goes without", missing.len()))
}
