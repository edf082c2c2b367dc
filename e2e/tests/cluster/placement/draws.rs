//! The machines and the random requests of the comparisons with real kubelets.
//!
//! `e2e/kubelet-check` sets HPCQ_THOROUGH for a long run, and HPCQ_SEED for other requests.

use fastrand::Rng;
use hpcq_kubelet::{Admission, BitSet, Config, Core, DeviceRequest, Kubelet, Rejection, TopologyPolicy};

pub fn is_thorough() -> bool {
    std::env::var_os("HPCQ_THOROUGH").is_some()
}

pub fn seeded() -> Rng {
    Rng::with_seed(std::env::var("HPCQ_SEED").map_or(1, |seed| seed.parse().expect("HPCQ_SEED is a number")))
}

/// Two sockets, whose NUMA ids are 0, 8, 16 and so on.
pub struct Machine {
    pub cores_per_socket: u32,
    pub threads: u32,
    pub numa_per_socket: u32,
    pub x86_numbering: bool,
    pub gpus: u32,
    pub reserved: &'static [u32],
    pub options: &'static [&'static str],
}

pub const MACHINES: [Machine; 3] = [
    Machine {
        cores_per_socket: 8,
        threads: 4,
        numa_per_socket: 1,
        x86_numbering: false,
        gpus: 4,
        reserved: &[0, 1, 2, 3],
        options: &["full-pcpus-only"],
    },
    Machine {
        cores_per_socket: 12,
        threads: 2,
        numa_per_socket: 2,
        x86_numbering: true,
        gpus: 8,
        reserved: &[0, 24, 12, 36],
        options: &["strict-cpu-reservation"],
    },
    // Only some threads of a core are reserved, and the sockets' GPUs are unequal.
    Machine {
        cores_per_socket: 6,
        threads: 2,
        numa_per_socket: 1,
        x86_numbering: true,
        gpus: 5,
        reserved: &[0, 7],
        options: &["full-pcpus-only"],
    },
];

#[derive(Clone, Copy, Debug)]
pub struct Request {
    pub cpus: u32,
    pub gpus: u32,
}

/// Each policy, with a scope. Two machines in a row cover all eight pairs.
pub fn policies(machine: usize) -> impl Iterator<Item = (TopologyPolicy, String)> {
    TopologyPolicy::ALL.into_iter().zip(machine..).map(|(policy, turn)| {
        (policy, format!("--topology-policy {policy} --topology-scope {}", ["container", "pod"][turn % 2]))
    })
}

impl Machine {
    fn numa_count(&self) -> u32 {
        2 * self.numa_per_socket
    }

    /// For `tools/cluster add-node`.
    pub fn node_options(&self) -> String {
        let list = |ids: &mut dyn Iterator<Item = u32>| ids.map(|id| id.to_string()).collect::<Vec<_>>().join(",");
        let Self { cores_per_socket, threads, numa_per_socket, gpus, .. } = self;
        format!(
            "--shape 2x{cores_per_socket}x{threads}@{} --numa-per-socket {numa_per_socket} --numbering {} --gpus {gpus} \
             --reserved-cpus {} --cpu-options {}",
            list(&mut (0..self.numa_count()).map(|node| 8 * node)),
            if self.x86_numbering { "x86" } else { "power" },
            list(&mut self.reserved.iter().copied()),
            self.options.join(","),
        )
    }

    pub fn model(&self, topology_policy: TopologyPolicy) -> Kubelet {
        let count = 2 * self.cores_per_socket;
        let cpu = |core, thread| if self.x86_numbering { core + thread * count } else { core * self.threads + thread };
        let cores = (0..count).map(|core| Core {
            socket: core / self.cores_per_socket,
            numa_node: 8 * (core * self.numa_count() / count),
            cpus: (0..self.threads).map(|thread| cpu(core, thread)).collect(),
        });
        let mut config =
            Config { reserved: self.reserved.iter().copied().collect(), topology_policy, ..Config::default() };
        self.options.iter().for_each(|option| config.set_option(option, "true"));
        Kubelet::new(cores, [], config)
    }

    pub fn predict(&self, model: &Kubelet, held: &Held, request: Request) -> Result<Admission, Rejection> {
        let numa_nodes: Vec<_> = (0..self.gpus).map(|gpu| Some(8 * (gpu * self.numa_count() / self.gpus))).collect();
        let link = |one: u32, other: u32| match numa_nodes[one as usize] == numa_nodes[other as usize] {
            true if one / 2 == other / 2 => 300,
            true => 20,
            false => 10,
        };
        let free = BitSet::from_iter(0..self.gpus).difference(&held.gpus);
        let gpus = DeviceRequest { count: request.gpus, numa_nodes: &numa_nodes, free: &free, link: Some(&link) };
        model.admit(&held.cpus, request.cpus, &[gpus])
    }

    /// Whole cores: mostly a few, so that the node fragments, and now and then more than a socket's.
    pub fn draw(&self, random: &mut Rng) -> Request {
        let most_cores = [2, 3, 4, self.cores_per_socket, self.cores_per_socket * 3 / 2][random.usize(..5)];
        let most_gpus = [0, 0, 1, 2, self.gpus][random.usize(..5)];
        let gpus = if most_gpus == 0 { 0 } else { random.u32(1..=most_gpus) };
        Request { cpus: random.u32(1..=most_cores) * self.threads, gpus }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Held {
    pub cpus: BitSet,
    pub gpus: BitSet,
}
