//! The variables that `srun` takes for options, and those that it hands to its tasks.

use std::env;
use std::ffi::OsString;

use hpcq_slurm::export;
use hpcq_slurm::variables::{Asked, OF_SIZE, OF_STEP, options};
use hpcq_types::bytes;

use crate::environment::job_variables;
use crate::job::Job;

/// Names the variables that an `srun` outside the job has turned into options already.
pub const ALREADY_READ: &str = "HPCQ_LAUNCHER_READ";
/// Holds the command line of such an `srun`, for the history.
pub const SUBMIT_LINE: &str = "HPCQ_LAUNCHER_SUBMIT_LINE";

/// The job's counts, which are a step's unless it is given others.
const INHERITED: [&str; 3] = ["nodes", "ntasks", "ntasks-per-node"];

pub fn value_of(name: &str) -> Option<String> {
    env::var_os(name).map(bytes::os_to_text)
}

/// The options that variables ask for. Later ones win, and all lose to the command line.
pub fn asked(job: &Job, value_of: impl Fn(&str) -> Option<String> + Copy) -> Vec<Asked> {
    let (read, is_in_a_step) = (value_of(ALREADY_READ).unwrap_or_default(), value_of("SLURM_STEP_NUM_TASKS").is_some());
    let (mut of_job, described) = (job.launch.variables.clone(), job_variables::of_job(job).0);
    of_job.extend(described.clone());

    // The job's CPUs, GPUs and memory are a step's default anyway. As options they would keep steps from running together.
    let is_wanted = |asked: &Asked| {
        job.parts.len() == 1
            && (INHERITED.contains(&asked.option.long) || of_job.get(asked.variable) != Some(&asked.text))
    };
    let is_the_users = |asked: &Asked| {
        let describes_step = is_in_a_step && ["cpu-bind", "distribution"].contains(&asked.option.long);
        let describes_job = asked.option.long != "overcommit"
            && described.get(asked.variable).is_some_and(|text| Some(text) == value_of(asked.variable).as_ref());
        !describes_step && !describes_job && read.split(' ').all(|name| name != asked.variable)
    };
    let sizes = options(OF_SIZE, value_of).into_iter().filter(is_wanted);
    sizes.chain(options(&OF_STEP, value_of).into_iter().filter(is_the_users)).collect()
}

/// The variables that `--export` chooses, and whether they are only some of `srun`'s.
///
/// As in Slurm, its own are always among them, and with `ALL` a variable that is set keeps its value.
pub fn exported(list: &str) -> (Vec<(OsString, OsString)>, bool) {
    let items = export::items(list);
    let is_all = items.iter().any(|item| item.eq_ignore_ascii_case("ALL"));
    let named = items.iter().filter_map(|item| match item.split_once('=') {
        Some((name, value)) => Some((bytes::to_os(name), bytes::to_os(value))),
        None => Some((bytes::to_os(item), env::var_os(bytes::to_os(item))?)),
    });
    let own = env::vars_os().filter(|(name, _)| is_all || name.as_encoded_bytes().starts_with(b"SLURM_"));
    let named = named.filter(|(name, _)| !name.is_empty());
    (if is_all { named.chain(own).collect() } else { own.chain(named).collect() }, !is_all)
}
