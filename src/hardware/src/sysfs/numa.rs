//! NUMA nodes and their memory, from `devices/system/node`.

use std::path::Path;

use super::file::{self, SysfsError, SysfsProblem};
use crate::{Core, IdSet, NumaNode};

/// Shares the cores out among the online NUMA nodes.
pub(super) fn read(
    directory: &Path,
    mut cores: Vec<Core>,
    warnings: &mut Vec<String>,
) -> Result<Vec<NumaNode>, SysfsError> {
    if file::optional(file::entries(directory))?.is_none() {
        warnings.push(format!(
            "{} is missing, as under a kernel without NUMA: all CPUs count as NUMA node 0, and memory is unknown",
            directory.display()
        ));
        return Ok(vec![NumaNode { id: 0, memory_bytes: None, cores }]);
    }
    let online_path = directory.join("online");
    let online_cpus = cpus_of(&cores);
    let mut taken = IdSet::default();
    let mut nodes = Vec::new();
    for id in file::list(&online_path)?.iter() {
        let path = directory.join(format!("node{id}/cpulist"));
        // Power lists offline CPUs here too.
        let cpus = file::list(&path)?.intersection(&online_cpus);
        if let Some(cpu) = cpus.intersection(&taken).iter().next() {
            return Err(SysfsProblem::InTwoNumaNodes(cpu).at(&path));
        }
        taken = taken.union(&cpus);
        let own: Vec<Core> = cores.extract_if(.., |core| core.cpus.iter().any(|cpu| cpus.contains(cpu))).collect();
        if let Some(core) = own.iter().find(|core| !core.cpus.difference(&cpus).is_empty()) {
            return Err(SysfsProblem::SplitsCore(core.cpus.clone()).at(&path));
        }

        let path = directory.join(format!("node{id}/meminfo"));
        let expected = "a table with a line such as \"Node 0 MemTotal: 1024 kB\"";
        let memory_bytes = file::optional(file::value(&path, expected, |text| text.lines().find_map(total_bytes)))?;
        if memory_bytes.is_none() {
            warnings.push(format!("{} is missing, so that memory is unknown", path.display()));
        }
        nodes.push(NumaNode { id, memory_bytes, cores: own });
    }
    if !cores.is_empty() {
        return Err(SysfsProblem::InNoNumaNode(cpus_of(&cores)).at(&online_path));
    }
    Ok(nodes)
}

fn cpus_of(cores: &[Core]) -> IdSet {
    cores.iter().flat_map(|core| core.cpus.iter()).collect()
}

fn total_bytes(line: &str) -> Option<u64> {
    let (_, amount) = line.split_once("MemTotal:")?;
    amount.trim().strip_suffix("kB")?.trim().parse::<u64>().ok()?.checked_mul(1024)
}
