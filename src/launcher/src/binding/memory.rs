//! Which NUMA nodes a task's memory is on.

use hpcq_types::binding::{MemoryBind, MemoryBindKind};
use itertools::Itertools;

use super::request::Cpu;

/// Empty leaves it to the kernel. `own` are the CPUs that the task is bound to, if it is.
pub fn numa_nodes(asked: &MemoryBind, local_id: usize, own: &[u32], cpus: &[Cpu]) -> Vec<u32> {
    let of = |is_counted: &dyn Fn(&Cpu) -> bool| {
        cpus.iter().filter(|cpu| is_counted(cpu)).map(|cpu| cpu.numa_node).sorted().dedup().collect_vec()
    };
    match &asked.bind.kind {
        None | Some(MemoryBindKind::None) => Vec::new(),
        Some(MemoryBindKind::Local) => of(&|cpu| own.is_empty() || own.contains(&cpu.id)),
        Some(MemoryBindKind::Rank) => Vec::from_iter(of(&|_| true).into_iter().cycle().nth(local_id)),
        Some(MemoryBindKind::Map(list) | MemoryBindKind::Mask(list)) => list.for_task(local_id).to_vec(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_names_its_numa_nodes() {
        let cpus =
            [0, 0, 8, 8].into_iter().zip(0..).map(|(numa_node, id)| Cpu { socket: numa_node, numa_node, core: id, id });
        let cpus = cpus.collect_vec();
        let nodes = |text: &str, local_id, own: &[u32]| numa_nodes(&text.parse().unwrap(), local_id, own, &cpus);
        assert_eq!(
            [nodes("local", 0, &[2]), nodes("local", 0, &[]), nodes("none", 0, &[2])],
            [vec![8], vec![0, 8], vec![]]
        );
        assert_eq!([0, 1, 2].map(|task| nodes("rank", task, &[])), [[0], [8], [0]]);
        assert_eq!([nodes("map_mem:8,0", 2, &[]), nodes("mask_mem:0x101", 0, &[])], [vec![8], vec![0, 8]]);
    }
}
