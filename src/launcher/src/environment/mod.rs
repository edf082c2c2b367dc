//! What the user's processes start with: variables on top of the image's own, and a command line.
//!
//! [`of_job`] joins the variables of the site, the [`submitter`] and [Slurm](job_variables). [`script`] finds a
//! script's interpreter, and [`profile`] wraps the command line so that the site's profile is read first.

pub mod job_variables;
mod login;
pub mod profile;
pub mod script;
mod search_path;
mod submitter;
mod variables;

use std::ffi::OsString;
use std::fs;
use std::path::Path;

use hpcq_protocol::payload::{Kind, read_variables};
use hpcq_types::bytes;
use itertools::Itertools;

pub use self::variables::{Variables, comma_list, is_listed, is_local};
use crate::error::Result;
use crate::job::Job;
use crate::pod::directories;

/// The `PATH` for an image that sets none.
const USUAL_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// What every process of the job gets, with warnings for its log.
///
/// Later values win: the defaults, the site's, a login shell's if they were asked for, the submitter's, the job's, Slurm's.
pub fn of_job(job: &Job, working_directory: &Path) -> Result<(Variables, Vec<String>)> {
    let Job { launch, paths, .. } = job;
    let mut variables = Variables::default();
    let stored = |secrets| Kind::Variables.unpack(&paths.payload(), secrets).map(|content| read_variables(&content));
    let mut exported = launch.submitter.as_ref().map(|submitter| submitter.variables.clone()).unwrap_or_default();
    exported.extend(stored(&launch.payload.exported)?);
    variables.set_each(&["USER", "LOGNAME"], &launch.user.name);
    variables.set("HOME", &launch.user.home);
    variables.set("TMPDIR", directories::temporary(paths)?.display());
    variables.set("PATH", variables.get("PATH").unwrap_or_else(|| USUAL_PATH.into()));
    // The C library would otherwise try only the first of the user's jobs on a node.
    let shares_a_name =
        !launch.neighbours.iter().map(|pod| &pod.host).filter(|host| !job.nodes.contains(host)).all_unique();
    variables.set_if("RESOLV_MULTI", shares_a_name.then_some("on"));
    // Many scripts begin with `cd $SLURM_SUBMIT_DIR`, so it must exist here.
    let submitted_from = directories::of_submitter(launch);
    variables.set("SLURM_SUBMIT_DIR", bytes::os_to_text(submitted_from.as_deref().unwrap_or(working_directory)));
    variables.0.extend(launch.site_variables.clone());
    let mut warnings = Vec::new();
    if launch.variables.contains_key(login::ASKED) {
        // They are carried over as a submitter's are, so that a profile which resets PATH does not hide the image's.
        let of_login = login::variables(&variables)?;
        warnings = submitter::carry_over(&mut variables, &of_login, launch);
    }
    warnings.extend(submitter::carry_over(&mut variables, &exported, launch));
    variables.0.extend(stored(&launch.payload.assigned)?);
    variables.0.extend(launch.variables.clone());

    variables.set("PWD", bytes::os_to_text(pwd(working_directory, variables.get("PWD").map(bytes::to_os))));
    let (commands, path) = (paths.commands().display().to_string(), variables.get("PATH").unwrap_or_default());
    let others = path.split(':').filter(|entry| *entry != commands);
    variables.set("PATH", Vec::from_iter([commands.as_str()].into_iter().chain(others)).join(":"));
    variables.0.extend(paths.variables());
    variables.set_if("HPCQ_NAMESPACE", Some(&launch.controller_namespace).filter(|name| !name.is_empty()));
    variables.0.extend(job_variables::of_job(job).0);
    if let Some(start) = paths.read_start() {
        let limit = paths.read_control().and_then(|control| control.time_limit_seconds);
        variables.set("SLURM_JOB_START_TIME", start);
        variables.set("SLURM_JOB_END_TIME", start.saturating_add(limit.unwrap_or(launch.time_limit_seconds)));
    }
    Ok((variables, warnings))
}

/// The value for `PWD`: the caller's own if that leads to the same directory, as through a link.
pub fn pwd(directory: &Path, of_caller: Option<OsString>) -> OsString {
    let is_same = |path: &OsString| {
        let real = Path::new(path).is_absolute().then(|| fs::canonicalize(path).ok()).flatten();
        real.is_some() && real == fs::canonicalize(directory).ok()
    };
    of_caller.filter(is_same).unwrap_or_else(|| directory.into())
}
