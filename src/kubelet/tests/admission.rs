//! What the model says a kubelet does. `e2e/kubelet-check` compares it with real ones.

use TopologyPolicy::{BestEffort, Restricted, SingleNumaNode};
use hpcq_kubelet::{Admission, BitSet, Config, Core, CpuPolicy, DeviceRequest, Kubelet, Rejection, TopologyPolicy};
use proptest::prelude::*;

fn set(ids: impl IntoIterator<Item = u32>) -> BitSet {
    ids.into_iter().collect()
}

/// Two sockets with the NUMA ids 0 and 8.
fn cores(per_socket: u32, threads: u32) -> impl Iterator<Item = Core> {
    (0..2 * per_socket).map(move |core| {
        let socket = 8 * (core / per_socket);
        Core { socket, numa_node: socket, cpus: (core * threads..(core + 1) * threads).collect() }
    })
}

fn whole_cores(topology_policy: TopologyPolicy) -> Config {
    Config { reserved: set(0..4), whole_cores_only: true, topology_policy, ..Config::default() }
}

fn ac922(policy: TopologyPolicy) -> Kubelet {
    Kubelet::new(cores(16, 4), [], whole_cores(policy))
}

/// There are two linked GPUs on each socket.
fn admit(kubelet: &Kubelet, held: &BitSet, cpus: u32, free_gpus: &[u32], count: u32) -> Result<Admission, Rejection> {
    let (free, link) = (set(free_gpus.iter().copied()), |one: u32, other: u32| u32::from(one / 2 == other / 2));
    let gpus =
        DeviceRequest { count, numa_nodes: &[Some(0), Some(0), Some(8), Some(8)], free: &free, link: Some(&link) };
    kubelet.admit(held, cpus, &[gpus])
}

#[test]
fn with_no_topology_policy_the_fuller_socket_comes_first_even_if_that_splits_a_pod() {
    let kubelet = ac922(TopologyPolicy::None);
    assert_eq!(admit(&kubelet, &set([]), 4, &[2, 3], 1).unwrap().cpus, set(4..8));
    assert_eq!(kubelet.admit(&set(4..60), 8, &[]).unwrap().cpus, set(60..68));
}

#[test]
fn a_whole_free_socket_goes_first_to_a_pod_that_needs_as_much() {
    let cpus = ac922(TopologyPolicy::None).admit(&set([]), 68, &[]).unwrap().cpus;
    assert_eq!(cpus, set((4..8).chain(64..128)));
}

#[test]
fn single_threads_fill_cores_that_are_in_use_before_breaking_another() {
    let kubelet = Kubelet::new(cores(4, 2), [], Config { reserved: set([0]), ..Config::default() });
    assert_eq!(kubelet.admit(&set([6]), 4, &[]).unwrap().cpus, set(2..6));
    assert_eq!(kubelet.admit(&set([6]), 3, &[]).unwrap().cpus, set(1..4));
}

#[test]
fn a_topology_policy_puts_cores_beside_the_gpu() {
    for policy in [BestEffort, Restricted, SingleNumaNode] {
        let admission = admit(&ac922(policy), &set(4..12), 4, &[3], 1).unwrap();
        assert_eq!((admission.cpus, &admission.devices[0]), (set(64..68), &set([3])));
    }
}

#[test]
fn only_best_effort_takes_a_few_cores_with_the_gpus_of_both_sockets() {
    let all = |policy, cpus| admit(&ac922(policy), &set([]), cpus, &[0, 1, 2, 3], 4).map(|admission| admission.cpus);
    assert_eq!(all(BestEffort, 16), Ok(set(4..20)));
    assert_eq!(all(Restricted, 16), Err(Rejection::TopologyAffinity(Restricted)));
    assert!(all(Restricted, 68).is_ok());
    assert_eq!(all(SingleNumaNode, 68), Err(Rejection::TopologyAffinity(SingleNumaNode)));
}

#[test]
fn six_free_cpus_in_each_zone_do_not_make_eight_under_a_strict_policy() {
    let eight = |topology_policy| {
        let kubelet =
            Kubelet::new(cores(4, 2), [], Config { reserved: set(0..2), topology_policy, ..Config::default() });
        kubelet.admit(&set(8..10), 8, &[]).map(|admission| admission.cpus).map_err(Rejection::pod_reason)
    };
    assert_eq!(eight(BestEffort), Ok(set((2..8).chain(10..12))));
    assert_eq!([eight(Restricted), eight(SingleNumaNode)], [const { Err(Some("TopologyAffinityError")) }; 2]);
}

#[test]
fn whole_cores_only_rejects_part_of_a_core_and_counts_no_core_with_a_reserved_thread() {
    let kubelet = Kubelet::new(cores(2, 4), [], Config { reserved: set([0, 4, 8]), ..whole_cores(BestEffort) });
    assert_eq!(kubelet.admit(&set([]), 6, &[]), Err(Rejection::PartOfCore { requested: 6, threads: 4 }));
    assert_eq!(kubelet.admit(&set([]), 8, &[]), Err(Rejection::TooFewWholeCores { requested: 8, free: 4 }));
}

#[test]
fn the_ids_of_an_ac922s_gpu_memory_crash_a_kubelet_with_a_topology_policy() {
    let pinned = |policy| Kubelet::new(cores(16, 4), 252..256, whole_cores(policy)).admit(&set([]), 4, &[]);
    assert_eq!(pinned(BestEffort), Err(Rejection::Crash(255)));
    assert!(pinned(TopologyPolicy::None).is_ok());
}

#[test]
fn too_many_numa_nodes_are_refused_and_not_searched() {
    let cores = (0..32).map(|id| Core { socket: 0, numa_node: id, cpus: vec![id] });
    let kubelet = Kubelet::new(cores, [], Config { topology_policy: BestEffort, ..Config::default() });
    assert_eq!(kubelet.admit(&set([]), 16, &[]), Err(Rejection::TooManyNumaNodes));
}

#[test]
fn a_plugin_is_expected_to_pick_a_linked_pair() {
    let grant = admit(&ac922(TopologyPolicy::None), &set([]), 4, &[1, 2, 3], 2).unwrap().devices.remove(0);
    assert_eq!(grant, set([2, 3]));
}

#[test]
fn devices_alone_can_be_rejected_where_the_cpu_manager_is_off() {
    let config = Config { cpu_policy: CpuPolicy::None, topology_policy: Restricted, ..Config::default() };
    let kubelet = Kubelet::new(cores(16, 4), [], config);
    assert_eq!(admit(&kubelet, &set([]), 4, &[1, 2], 2), Err(Rejection::TopologyAffinity(Restricted)));
    assert_eq!(admit(&kubelet, &set([]), 4, &[1, 2], 1).unwrap().cpus, set([]));
}

#[test]
fn options_that_the_model_lacks_are_named() {
    let mut config = Config::default();
    for (name, value) in [
        ("full-pcpus-only", "true"),
        ("strict-cpu-reservation", "true"),
        ("align-by-socket", "false"),
        ("distribute-cpus-across-numa", "true"),
    ] {
        config.set_option(name, value);
    }
    assert!(config.whole_cores_only);
    assert_eq!(config.unmodelled, ["distribute-cpus-across-numa"]);
    assert!("packed".parse::<TopologyPolicy>().is_err() && "".parse() == Ok(TopologyPolicy::None));
}

proptest! {
    #[test]
    fn an_admitted_pod_gets_just_as_many_cpus_and_gpus_as_it_asks_for_and_only_free_ones(
        (per_socket, threads) in (1..80u32, 1..=4u32),
        policy in prop::sample::select(TopologyPolicy::ALL.to_vec()),
        held in prop::collection::vec(0..640u32, 0..200),
        (cpus, gpus) in (0..200u32, 0..4u32),
        free_gpus in prop::sample::subsequence(vec![0, 1, 2, 3], 0..=4),
    ) {
        let config = Config { reserved: set([0]), topology_policy: policy, ..Config::default() };
        let (kubelet, held) = (Kubelet::new(cores(per_socket, threads), [], config), set(held));
        let free = set(1..2 * per_socket * threads).difference(&held);
        match admit(&kubelet, &held, cpus, &free_gpus, gpus) {
            Ok(Admission { cpus: given, devices }) => {
                prop_assert_eq!((given.len(), given.overlap(&free)), (cpus, cpus));
                let given = &devices[0];
                prop_assert_eq!((given.len(), given.overlap(&set(free_gpus))), (gpus, gpus));
            }
            Err(Rejection::TopologyAffinity(_)) => prop_assert!([Restricted, SingleNumaNode].contains(&policy)),
            Err(_) => prop_assert!(cpus > free.len() || gpus as usize > free_gpus.len()),
        }
    }
}
