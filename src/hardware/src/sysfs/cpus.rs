//! Cores and sockets, from `devices/system/cpu`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::file;
use crate::{Core, IdSet};

/// The cores with an online CPU, by lowest CPU.
pub fn read(directory: &Path, warnings: &mut Vec<String>) -> Result<Vec<Core>> {
    let path = directory.join("online");
    let online = file::list(&path)?;
    ensure!(!online.is_empty(), file::error(&path, "lists no CPU"));
    let cpus = Cpus { directory, online };
    // `core_id` will not do: it repeats within a socket that has two dies.
    let threads = cpus.groups("thread_siblings_list")?;
    let sockets = cpus.sockets()?;
    let mut cores = Vec::new();
    for (first, threads) in threads {
        let socket = sockets[&first];
        if let Some(stray) = threads.iter().find(|cpu| sockets[cpu] != socket) {
            return Err(disagreement(&cpus.path(stray, "physical_package_id"), first));
        }
        cores.push(Core { socket, cpus: threads });
    }
    if let Some(other) = cpus.contradiction()? {
        warnings.push(format!("{} disagrees with {}, which the counts follow", other.display(), path.display()));
    }
    Ok(cores)
}

fn disagreement(path: &Path, other_cpu: u32) -> anyhow::Error {
    file::error(path, format!("disagrees with the same file of CPU {other_cpu}"))
}

struct Cpus<'a> {
    directory: &'a Path,
    online: IdSet,
}

impl Cpus<'_> {
    fn path(&self, cpu: u32, name: &str) -> PathBuf {
        self.directory.join(format!("cpu{cpu}/topology/{name}"))
    }

    /// Divides the online CPUs by a list of siblings that each has. The key is a group's lowest CPU.
    fn groups(&self, name: &str) -> Result<BTreeMap<u32, IdSet>> {
        let mut groups = BTreeMap::new();
        let mut leaders = BTreeMap::new();
        for cpu in self.online.iter() {
            let path = self.path(cpu, name);
            let siblings = file::list(&path)?.intersection(&self.online);
            ensure!(siblings.contains(cpu), file::error(&path, format!("does not list CPU {cpu} itself")));
            if let Some(leader) = leaders.get(&cpu) {
                ensure!(groups[leader] == siblings, disagreement(&path, *leader));
                continue;
            }
            for sibling in siblings.iter() {
                if let Some(leader) = leaders.insert(sibling, cpu) {
                    return Err(disagreement(&path, leader));
                }
            }
            groups.insert(cpu, siblings);
        }
        Ok(groups)
    }

    /// The socket of every online CPU.
    fn sockets(&self) -> Result<BTreeMap<u32, u32>> {
        let mut sockets = BTreeMap::new();
        for cpu in self.online.iter() {
            let Some(socket) = file::id(&self.path(cpu, "physical_package_id"))? else {
                // Some firmware and hypervisors number no socket, but still say which CPUs share one.
                let groups = self.groups("core_siblings_list")?;
                let numbered = groups.values().zip(0..);
                return Ok(numbered.flat_map(|(cpus, socket)| cpus.iter().map(move |cpu| (cpu, socket))).collect());
            };
            sockets.insert(cpu, socket);
        }
        Ok(sockets)
    }

    /// A CPU's own `online` file that contradicts the list of online CPUs, as where a container is shown a shorter list.
    fn contradiction(&self) -> Result<Option<PathBuf>> {
        let number = |path: &PathBuf| path.file_name()?.to_str()?.strip_prefix("cpu")?.parse().ok();
        let is_online = |text: &str| ["0", "1"].contains(&text).then(|| text == "1");
        for cpu in file::entries(self.directory)?.iter().filter_map(number).collect::<IdSet>().iter() {
            let path = self.directory.join(format!("cpu{cpu}/online"));
            let state = file::optional(&path, |path| file::value(path, "0 or 1", is_online))?;
            if state.is_some_and(|online| online != self.online.contains(cpu)) {
                return Ok(Some(path));
            }
        }
        Ok(None)
    }
}
