//! Generates a node's sysfs, and what `nvidia-smi topo -m` would print there.

use std::fmt::Display;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use hpcq_hardware::{IdSet, Topology};
use tempfile::TempDir;

pub const NVIDIA: &str = "0x10de";
pub const THREE_D: &str = "0x030200";
pub const VGA: &str = "0x030000";

pub struct Machine(TempDir);

impl Machine {
    /// Takes the id and socket of each NUMA node, its number of cores, and the CPUs of the machine's nth core.
    pub fn new(nodes: &[(u32, u32)], cores: u32, threads: impl Fn(u32) -> IdSet) -> Self {
        let machine = Self(TempDir::new().unwrap());
        let mut online = IdSet::default();
        for (position, (node, socket)) in (0..).zip(nodes) {
            let mut cpus = IdSet::default();
            for core in 0..cores {
                let siblings = threads(position * cores + core);
                for cpu in siblings.iter() {
                    machine.write(&format!("cpu/cpu{cpu}/topology/thread_siblings_list"), &siblings);
                    machine.write(&format!("cpu/cpu{cpu}/topology/physical_package_id"), socket);
                    machine.write(&format!("cpu/cpu{cpu}/topology/core_id"), core);
                }
                cpus = cpus.iter().chain(siblings.iter()).collect();
            }
            machine.numa_node(*node, &cpus, 128);
            online = online.iter().chain(cpus.iter()).collect();
        }
        machine.write("cpu/online", online);
        machine.write("node/online", nodes.iter().map(|(node, _)| *node).collect::<IdSet>());
        fs::create_dir_all(machine.path("../../bus/pci/devices")).unwrap();
        machine
    }

    /// Two sockets of 16 cores with 4 adjacent threads, and 4 GPUs whose memory has NUMA nodes of its own.
    pub fn ac922() -> Self {
        let machine = Self::new(&[(0, 0), (8, 8)], 16, |core| (core * 4..core * 4 + 4).collect());
        machine.write("node/online", "0,8,252-255");
        for (memory, (domain, node)) in (252..).zip([("0004", 0), ("0005", 0), ("0034", 8), ("0035", 8)]) {
            machine.numa_node(memory, &IdSet::default(), 16);
            machine.device(&format!("pci{domain}:00/{domain}:00:00.0/{domain}:04:00.0"), THREE_D, NVIDIA, node);
        }
        machine
    }

    /// Two sockets whose cores have 2 threads far apart, and no GPUs.
    pub fn x86(cores: u32) -> Self {
        Self::new(&[(0, 0), (1, 1)], cores, |core| [core, core + 2 * cores].into_iter().collect())
    }

    fn numa_node(&self, id: u32, cpus: &IdSet, gibibytes: u64) {
        self.write(&format!("node/node{id}/cpulist"), cpus);
        let table = format!("\nNode {id} MemTotal:   {} kB\nNode {id} MemFree:   12 kB", gibibytes << 20);
        self.write(&format!("node/node{id}/meminfo"), table);
    }

    /// Adds a PCI device at the end of a route from its host bridge, and returns its directory.
    pub fn device(&self, route: &str, class: &str, vendor: &str, node: i32) -> String {
        let directory = format!("../{route}");
        self.write(&format!("{directory}/class"), class);
        self.write(&format!("{directory}/vendor"), vendor);
        self.write(&format!("{directory}/numa_node"), node);
        let link = self.path("../../bus/pci/devices").join(route.rsplit('/').next().unwrap());
        symlink(format!("../../../devices/{route}"), link).unwrap();
        directory
    }

    /// Names start from `sys/devices/system`.
    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join("sys/devices/system").join(name)
    }

    pub fn write(&self, name: &str, value: impl Display) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), format!("{value}\n")).unwrap();
    }

    pub fn remove(&self, name: &str) {
        fs::remove_file(self.path(name)).or_else(|_| fs::remove_dir_all(self.path(name))).unwrap();
    }

    pub fn read(&self) -> Topology {
        Topology::read(self.0.path()).unwrap()
    }

    pub fn refusal(&self) -> String {
        Topology::read(self.0.path()).unwrap_err().to_string()
    }
}

/// A matrix as the driver prints it, with tabs, an underlined header, a NIC and a legend.
pub fn matrix(gpus: usize, link: fn(usize, usize) -> &'static str, affinities: fn(usize) -> &'static str) -> String {
    let headings: String = (0..gpus).map(|gpu| format!("GPU{gpu}\t")).collect();
    let mut text = format!("\t\x1b[4m{headings}NIC0\tCPU Affinity\tNUMA Affinity\tGPU NUMA ID\x1b[0m\n");
    for row in 0..gpus {
        let cells: Vec<_> = (0..gpus).map(|column| if row == column { " X " } else { link(row, column) }).collect();
        text += &format!("GPU{row}\t{}\tPXB\t{}\n", cells.join("\t"), affinities(row));
    }
    text + &format!(
        "NIC0\t{} X \t\t\n\nLegend:\n\n  X    = Self\n\nNIC Legend:\n\n  NIC0: mlx5_0\n",
        "PXB\t".repeat(gpus)
    )
}

pub fn ac922_matrix() -> String {
    matrix(
        4,
        |one, other| if one / 2 == other / 2 { "NV3" } else { "SYS" },
        |gpu| if gpu < 2 { "0-63\t0\t\tN/A" } else { "64-127\t8\t\tN/A" },
    )
}
