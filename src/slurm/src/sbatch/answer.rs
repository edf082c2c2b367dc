//! What sbatch says once it has reached the cluster.

use hpcq_types::text::{excerpt, optional};

use crate::options::{Error, Settings};

/// Fails if `--clusters` names only others. A job may run on any one of those named.
pub fn check_cluster(names: &str, cluster: &str) -> Result<(), Error> {
    if names.split(',').map(str::trim).any(|name| name == "all" || name.eq_ignore_ascii_case(cluster)) {
        return Ok(());
    }
    let names = excerpt(names);
    let headline = format!(
        "error: No cluster '{names}' known by database.\n\
         error: '{names}' can't be reached now, or it is an invalid entry for --cluster.  \
         Use 'sacctmgr list clusters' to see available clusters."
    );
    Err(Error::new(headline, format!("this cluster is {cluster}; choose another with your kubectl context")))
}

/// For a submitter who asked for a higher priority and is no administrator. As in Slurm, a negative nice value is
/// refused, and `--priority` is passed over. Returns the warning.
pub fn without_rights(has_negative_nice: bool) -> Result<&'static str, Error> {
    if has_negative_nice {
        return Err(Error::submission("Invalid --nice value", "only an administrator may give a negative one"));
    }
    Ok("--priority is ignored: only an administrator may set it; use --qos or --nice")
}

/// The line for a job that was accepted. `cluster` is its name, if `--clusters` was given.
pub fn announcement(id: u64, cluster: Option<&str>, settings: &Settings) -> String {
    match (settings.has("quiet"), settings.has("parsable")) {
        (true, _) => String::new(),
        (_, true) => format!("{id}{}\n", optional(";", cluster, "")),
        _ => format!("Submitted batch job {id}{}\n", optional(" on cluster ", cluster, "")),
    }
}
