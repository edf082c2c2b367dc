//! Generated nodes for tests.

use std::fmt::Display;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use hpcq_api::node_report::Kubelet;
use tempfile::TempDir;

use crate::host::Host;
use crate::kubelet::{Devices, Settings, View};
use crate::survey::Survey;

pub struct Machine(TempDir);

impl Machine {
    pub fn empty() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// Two sockets, each with two cores of two threads and two GPUs, at the addresses 000N:04:00.0 from N = 1.
    pub fn with_gpus() -> Self {
        let machine = Self::empty();
        let system = |name: &str, value: &dyn Display| machine.write(&format!("sys/devices/system/{name}"), value);
        system("cpu/online", &"0-7");
        system("node/online", &"0,8");
        for (node, cpus) in [(0, "0-3"), (8, "4-7")] {
            system(&format!("node/node{node}/cpulist"), &cpus);
            system(&format!("node/node{node}/meminfo"), &format!("Node {node} MemTotal: 4 kB"));
        }
        for cpu in 0..8 {
            system(&format!("cpu/cpu{cpu}/topology/thread_siblings_list"), &format!("{}-{}", cpu & !1, cpu | 1));
            system(&format!("cpu/cpu{cpu}/topology/physical_package_id"), &(cpu / 4));
        }
        for gpu in 0..4 {
            machine.device(&format!("000{}:04:00.0", gpu + 1), "0x030200", "0x10de", gpu / 2 * 8);
            machine.write(&format!("dev/nvidia{gpu}"), "");
        }
        machine.write("dev/nvidiactl", "");
        machine
    }

    pub fn device(&self, address: &str, class: &str, vendor: &str, node: i32) {
        for (name, value) in [("class", class), ("vendor", vendor), ("numa_node", &node.to_string())] {
            self.write(&format!("sys/bus/pci/devices/{address}/{name}"), value);
        }
    }

    /// Makes its directory.
    pub fn path(&self, name: &str) -> PathBuf {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    pub fn write(&self, name: &str, value: impl Display) {
        fs::write(self.path(name), value.to_string()).unwrap();
    }

    pub fn link(&self, name: &str, target: &str) {
        std::os::unix::fs::symlink(target, self.path(name)).unwrap();
    }

    pub fn remove(&self, name: &str) {
        fs::remove_file(self.path(name)).or_else(|_| fs::remove_dir_all(self.path(name))).unwrap();
    }

    pub fn host(&self) -> Host {
        Host { root: self.0.path().into() }
    }

    pub fn survey(&self) -> Survey {
        Survey::read(&self.host(), None).unwrap().0.checked(&self.host())
    }
}

/// The library is behind an absolute link, as Debian installs it.
pub fn with_nvml(definitions: &[&str]) -> Machine {
    let machine = Machine::with_gpus();
    machine.write("nvml.c", include_str!("survey/nvml-standin.c"));
    let mut compiler = Command::new("cc");
    compiler.args(["-shared", "-fPIC", "-nostdlib", "-fno-stack-protector"]).args(definitions);
    let status = compiler.arg(machine.path("nvml.c")).arg("-o").arg(machine.path("opt/libnvidia-ml.so.550")).status();
    assert!(status.unwrap().success());
    machine.link("usr/lib64/libnvidia-ml.so.1", "/opt/libnvidia-ml.so.550");
    machine.device("0006:00:00.0", "0x068000", "0x1014", 0);
    machine
}

/// One that answers, and offers no device.
pub fn kubelet(cpu_policy: &str, topology_policy: &str, options: &[&str]) -> View {
    let policies = Kubelet {
        cpu_policy: cpu_policy.into(),
        cpu_policy_options: options.iter().map(|name| (name.to_string(), "true".into())).collect(),
        topology_policy: topology_policy.into(),
        memory_policy: "None".into(),
        ..Kubelet::default()
    };
    View {
        answers: true,
        settings: Some(Settings { policies, runtime_socket: String::new(), has_pod_cgroups: true }),
        ..View::default()
    }
}

/// From resources, each with ids between spaces.
pub fn devices(resources: &[(&str, &str)]) -> Devices {
    resources.iter().map(|(name, ids)| (name.to_string(), ids.split(' ').map(String::from).collect())).collect()
}
