//! NUMA nodes and their memory, from `devices/system/node`.

use std::path::Path;

use anyhow::{Result, ensure};

use super::file;
use crate::{Core, IdSet, NumaNode};

/// Shares the cores out among the online NUMA nodes.
pub fn read(directory: &Path, mut cores: Vec<Core>, warnings: &mut Vec<String>) -> Result<Vec<NumaNode>> {
    if file::optional(directory, file::entries)?.is_none() {
        warnings.push(format!(
            "{} is missing, as under a kernel without NUMA: all CPUs count as NUMA node 0, and memory is unknown",
            directory.display()
        ));
        return Ok(vec![NumaNode { id: 0, memory_bytes: None, cores }]);
    }
    let online_path = directory.join("online");
    let online_cpus = cpus_of(&cores);
    let mut nodes = Vec::new();
    for id in file::list(&online_path)?.iter() {
        let path = directory.join(format!("node{id}/cpulist"));
        // Power lists offline CPUs here too.
        let cpus = file::list(&path)?.intersection(&online_cpus);
        if let Some(cpu) = cpus.difference(&cpus_of(&cores)).first() {
            return Err(file::error(&path, format!("lists CPU {cpu}, which another NUMA node has too")));
        }
        let own: Vec<Core> = cores.extract_if(.., |core| core.cpus.iter().any(|cpu| cpus.contains(cpu))).collect();
        if let Some(core) = own.iter().find(|core| !core.cpus.difference(&cpus).is_empty()) {
            return Err(file::error(&path, format!("lists only some threads of the core with CPUs {}", core.cpus)));
        }

        let path = directory.join(format!("node{id}/meminfo"));
        let expected = "a table with a line such as \"Node 0 MemTotal: 1024 kB\"";
        let memory_bytes = file::optional(&path, |path| file::value(path, expected, total_bytes))?;
        if memory_bytes.is_none() {
            warnings.push(format!("{} is missing, so that memory is unknown", path.display()));
        }
        nodes.push(NumaNode { id, memory_bytes, cores: own });
    }
    let problem = format!("none of these NUMA nodes has the online CPUs {} in its cpulist", cpus_of(&cores));
    ensure!(cores.is_empty(), file::error(&online_path, problem));
    Ok(nodes)
}

fn cpus_of(cores: &[Core]) -> IdSet {
    cores.iter().flat_map(|core| core.cpus.iter()).collect()
}

fn total_bytes(table: &str) -> Option<u64> {
    let mut amounts = table.lines().filter_map(|line| line.split_once("MemTotal:")?.1.trim().strip_suffix("kB"));
    amounts.find_map(|amount| amount.trim().parse::<u64>().ok()?.checked_mul(1024))
}
