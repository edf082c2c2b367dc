//! `shell`: a way into a running job that has the job's surroundings, which a bare `kubectl exec` lacks.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::Command;

use hpcq_launcher::inheritance;
use hpcq_types::bytes;

use super::hpcq::find_other;
use crate::environment::{self, profile};
use crate::error::{self, Result};
use crate::job::Job;
use crate::paths::Paths;
use crate::pod::directories;

/// Becomes a shell, or the command, with the job's variables, directory, umask, limits and profile.
/// Returns only if it fails.
pub fn shell(command: &[OsString], paths: &Paths) -> Result<i32> {
    paths.read_peers()?;
    let job = Job::read(paths)?;
    let directory = directories::working(&job.launch)?;
    let (mut variables, _) = environment::of_job(&job, &directory)?;
    let mut words: Vec<_> = command.iter().map(bytes::os_to_text).collect();
    if words.is_empty() {
        // Only bash can hand the profile's functions on, and only if it has read the profile itself.
        let shell = if find_other("bash").is_some() { "bash" } else { "sh" };
        words = vec![shell.into(), "-c".into(), format!("exec {shell}")];
    }
    let words = Vec::from_iter(profile::around_command(&job, words, &mut variables)?.iter().map(bytes::to_os));
    let submitter = job.launch.submitter.unwrap_or_default();
    submitter.umask.into_iter().for_each(inheritance::set_umask);
    let (limits, _) = inheritance::admit(submitter.limits, submitter.propagate);
    inheritance::set_limits(&limits).map_err(error::setup)?;
    let error = Command::new(&words[0]).args(&words[1..]).envs(variables.to_os()).current_dir(directory).exec();
    Err(error::file("start", words[0].as_ref())(error))
}
