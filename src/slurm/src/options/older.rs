//! Spellings that only an older Slurm took. Scripts outlive releases, so they are still read.

use itertools::Itertools;

use super::Syntax;

/// An option's former name, and its present one.
const RENAMED: [(&str, &str); 7] = [
    ("workdir", "chdir"),
    ("share", "oversubscribe"),
    ("cpu_bind", "cpu-bind"),
    ("mem_bind", "mem-bind"),
    ("minsockets", "sockets-per-node"),
    ("mincores", "cores-per-socket"),
    ("minthreads", "threads-per-core"),
];

/// Options whose arrival made an abbreviation ambiguous, the newest first: after 22.05, after 18.08, and after 15.08.
const ARRIVALS: [&str; 3] = [
    "consolidate-segments container-id container-type extra mem-update oom-kill-step resources resv-ports segment \
     spread-segments stepmgr tres-bind tres-per-task",
    "container cpus-per-gpu gpu-bind gpu-freq gpus gpus-per-node gpus-per-socket gpus-per-task mem-per-gpu \
     ntasks-per-gpu ntasks-per-tres prefer",
    "cluster-constraint deadline delay-boot gres-flags spread-job use-min-nodes",
];

/// The option that a long name meant, if today it means none or several.
pub(super) fn meant(syntax: &Syntax, name: &str) -> Option<&'static str> {
    if name.is_empty() || syntax.named(name).is_some() || !["sbatch", "salloc", "srun"].contains(&syntax.command) {
        return None;
    }
    let abbreviated = syntax.options().filter(|option| !option.exact && option.long.starts_with(name));
    let mut matches = abbreviated.map(|option| option.long).collect_vec();
    match matches.len() {
        0 => {
            let (_, present) = RENAMED.iter().filter(|(former, _)| former.starts_with(name)).exactly_one().ok()?;
            syntax.named(present).map(|option| option.long)
        }
        1 => None,
        _ => ARRIVALS.iter().find_map(|arrivals| {
            matches.retain(|long| !arrivals.split(' ').contains(long));
            matches.iter().exactly_one().ok().copied()
        }),
    }
}
