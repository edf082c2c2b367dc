//! Carries `ulimit`'s soft limits from `srun` to its tasks, as Slurm does.

use rustix::process::{Resource, getrlimit, setrlimit};

const RESOURCES: [(&str, Resource); 10] = [
    ("AS", Resource::As),
    ("CORE", Resource::Core),
    ("CPU", Resource::Cpu),
    ("DATA", Resource::Data),
    ("FSIZE", Resource::Fsize),
    ("MEMLOCK", Resource::Memlock),
    ("NOFILE", Resource::Nofile),
    ("NPROC", Resource::Nproc),
    ("RSS", Resource::Rss),
    ("STACK", Resource::Stack),
];

/// By name. None is unlimited.
pub type Limits = Vec<(String, Option<u64>)>;

/// Returns the list in capitals.
pub fn check_names(list: &str) -> Result<String, String> {
    let (list, known) = (list.to_ascii_uppercase(), RESOURCES.map(|(name, _)| name));
    match list.split(',').find(|name| !known.contains(name) && !["ALL", "NONE"].contains(name)) {
        Some(name) => Err(format!("{name:?} is not ALL, NONE or one of {}", known.join(", "))),
        None => Ok(list),
    }
}

pub fn current(list: &str) -> Limits {
    let listed = RESOURCES.iter().filter(|(name, _)| list.split(',').any(|listed| listed == *name || listed == "ALL"));
    listed.map(|(name, resource)| ((*name).into(), getrlimit(*resource).current)).collect()
}

/// A node with a lower hard limit gives what it can.
pub fn apply(limits: &Limits) -> rustix::io::Result<()> {
    for (name, resource) in RESOURCES {
        if let Some((_, wanted)) = limits.iter().find(|(listed, _)| listed == name) {
            let mut limit = getrlimit(resource);
            limit.current = wanted.iter().chain(&limit.maximum).min().copied();
            setrlimit(resource, limit)?;
        }
    }
    Ok(())
}
