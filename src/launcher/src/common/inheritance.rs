//! What Slurm carries from the process that asks for a job or a step to those that run it, besides variables.
//!
//! That is the umask and the soft limits. Ignored and blocked signals, open files and the nice value stay behind.

use std::env;

use hpcq_types::limits::{self, Limits, NAMES};
use rustix::fs::Mode;
use rustix::process::{self, Resource, getrlimit, setrlimit};

/// In the order of [`NAMES`].
const RESOURCES: [Resource; NAMES.len()] = [
    Resource::As,
    Resource::Core,
    Resource::Cpu,
    Resource::Data,
    Resource::Fsize,
    Resource::Memlock,
    Resource::Nofile,
    Resource::Nproc,
    Resource::Rss,
    Resource::Stack,
];

fn resources() -> impl Iterator<Item = (&'static str, Resource)> {
    NAMES.into_iter().zip(RESOURCES)
}

fn resource(name: &str) -> Option<Resource> {
    resources().find(|(known, _)| *known == name).map(|(_, resource)| resource)
}

/// This process's soft limits of those names.
pub fn limits(names: &[&str]) -> Limits {
    let chosen = resources().filter(|(name, _)| names.contains(name));
    chosen.map(|(name, resource)| (name.into(), getrlimit(resource).current)).collect()
}

/// Sets soft limits, each no higher than this process's hard one.
pub fn set_limits(limits: &Limits) -> rustix::io::Result<()> {
    for (name, wanted) in limits {
        let Some(resource) = resource(name) else { continue };
        let mut limit = getrlimit(resource);
        limit.current = wanted.iter().chain(&limit.maximum).min().copied();
        setrlimit(resource, limit)?;
    }
    Ok(())
}

/// Checks limits that come from outside the cluster. Returns those to set, and a warning if one that was asked for
/// with `--propagate` is beyond the hard limit.
pub fn admit(mut wanted: Limits, were_asked_for: bool) -> (Limits, Option<String>) {
    // A site lifts this limit for its fast network, which would fail under that of a laptop.
    if !were_asked_for && getrlimit(Resource::Memlock).current.is_none() {
        wanted.retain(|(name, _)| name != "MEMLOCK");
    }
    let ceiling = |(name, limit): &(String, Option<u64>)| {
        let hard = getrlimit(resource(name)?).maximum?;
        limit.is_none_or(|limit| limit > hard).then(|| (name.clone(), Some(hard)))
    };
    let held: Limits = wanted.iter().filter_map(ceiling).collect();
    let warning = format!("warning: these limits are held to the node's hard ones: {}", limits::format(&held));
    (wanted, Some(warning).filter(|_| were_asked_for && !held.is_empty()))
}

/// This process's umask. The only system call that reads it also sets it.
pub fn umask() -> u32 {
    let mask = process::umask(Mode::empty());
    process::umask(mask);
    mask.bits()
}

pub fn set_umask(mask: u32) {
    process::umask(Mode::from_raw_mode(mask));
}

/// The umask for a new job or step: `SLURM_UMASK`, or else this process's.
///
/// Inside a step that variable only records the step's first umask, and must not undo a later `umask` command.
pub fn umask_to_carry() -> Result<u32, String> {
    match env::var("SLURM_UMASK") {
        Ok(text) if !text.is_empty() && env::var_os("SLURM_STEP_NUM_TASKS").is_none() => {
            limits::parse_umask(&text).map_err(|cause| format!("SLURM_UMASK: {cause}"))
        }
        _ => Ok(umask()),
    }
}
