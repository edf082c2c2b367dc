use std::fs;
use std::process::Command;

use hpcq_hardware::{IdSet, Topology};

use crate::machine::Machine;

/// Sockets, NUMA nodes, cores and CPUs.
fn counts(node: &Topology) -> [usize; 4] {
    [node.sockets().len(), node.numa_nodes.len(), node.cores().count(), node.cpus().len()]
}

#[test]
fn the_gpu_memory_of_an_ac922_counts_as_neither_numa_nodes_nor_memory() {
    let node = Machine::ac922().read();

    assert_eq!(counts(&node), [2, 2, 32, 128]);
    assert_eq!(node.memory_bytes(), Some(256 << 30));
    assert_eq!(node.cpuless_numa_nodes.iter().map(|node| node.id).collect::<Vec<_>>(), [252, 253, 254, 255]);
    assert_eq!(node.warnings, [""; 0]);
}

#[test]
fn offline_cpus_do_not_count_though_other_lists_have_them() {
    let machine = Machine::ac922();
    machine.write("cpu/online", "0-1,4-5");
    machine.remove("cpu/cpu2/topology");

    let node = machine.read();

    assert_eq!(counts(&node), [1, 1, 2, 4]);
    assert_eq!(node.gpus[0].nearby_cpus.to_string(), "0-1,4-5");
    assert_eq!(node.gpus[3].numa_node, None);
}

#[test]
fn threads_that_are_far_apart_make_one_core() {
    let node = Machine::x86(4).read();

    assert_eq!(counts(&node), [2, 2, 8, 16]);
    assert_eq!(node.numa_nodes[1].cores[0].cpus.to_string(), "4,12");
}

#[test]
fn two_dies_of_a_socket_may_repeat_core_ids_and_have_sparse_numa_ids() {
    let machine = Machine::new(&[(0, 0), (2, 0), (33, 1), (72, 1)], 3, |core| IdSet::from_iter([core]));
    fs::write(machine.path("cpu/online"), "0-11\n\0").unwrap();

    assert_eq!(counts(&machine.read()), [2, 4, 12, 12]);
}

#[test]
fn sockets_without_numbers_are_told_apart_by_their_cpus() {
    let machine = Machine::x86(1);
    for cpu in 0..4 {
        machine.write(&format!("cpu/cpu{cpu}/topology/physical_package_id"), -1);
        machine.write(&format!("cpu/cpu{cpu}/topology/core_siblings_list"), ["0,2", "1,3"][cpu % 2]);
    }

    assert_eq!(counts(&machine.read()), [2, 2, 2, 4]);
}

#[test]
fn a_kernel_without_numa_has_one_node_over_all_sockets() {
    let machine = Machine::x86(2);
    machine.remove("node");

    let node = machine.read();

    assert_eq!(counts(&node), [2, 1, 4, 8]);
    assert!(node.warnings[0].contains("system/node is missing"), "{:?}", node.warnings);
    assert!(hpcq_hardware::draw(&node, &[]).contains("Sockets 0-1"));
}

#[test]
fn a_missing_meminfo_makes_the_total_unknown_and_not_smaller() {
    let machine = Machine::x86(1);
    machine.remove("node/node1/meminfo");

    let node = machine.read();

    assert_eq!(node.memory_bytes(), None);
    assert!(node.warnings[0].contains("node1/meminfo is missing"), "{:?}", node.warnings);
}

#[test]
fn a_cpu_that_says_it_is_online_but_is_not_listed_gets_a_warning() {
    let machine = Machine::x86(1);
    machine.write("cpu/online", "0-2");
    machine.write("cpu/cpu3/online", 1);

    assert!(machine.read().warnings[0].contains("cpu3/online disagrees"));
}

#[test]
fn nonsense_is_refused_with_the_file_and_the_cause() {
    let huge = "0,".repeat(600_000);
    for (file, text, cause) in [
        ("cpu/online", "", "lists no CPU"),
        ("cpu/online", "3-0", "\"3-0\" is not a list"),
        ("cpu/online", "0-4294967295", "ids up to 65535"),
        ("cpu/online", "\x1b[2J", "\"\\u{1b}[2J\" is not a list"),
        ("cpu/online", &huge, "larger than 1 MiB"),
        ("cpu/cpu0/topology/thread_siblings_list", "2", "does not list CPU 0 itself"),
        ("cpu/cpu2/topology/thread_siblings_list", "2", "disagrees with the same file of CPU 0"),
        ("cpu/cpu1/topology/thread_siblings_list", "1-2", "disagrees with the same file of CPU 0"),
        ("cpu/cpu2/topology/physical_package_id", "1", "disagrees with the same file of CPU 0"),
        ("cpu/cpu0/topology/physical_package_id", "one", "\"one\" is not an id"),
        ("node/online", "0", "has the online CPUs 1,3"),
        ("node/node1/cpulist", "0-3", "lists CPU 0, which another NUMA node has too"),
        ("node/node0/cpulist", "0", "only some threads of the core with CPUs 0,2"),
        ("node/node0/meminfo", "Node 0 MemTotal: 18446744073709551615 kB", "is not a table"),
    ] {
        let machine = Machine::x86(1);
        machine.write(file, text);

        let message = machine.refusal();

        assert!(message.contains(&format!("{file}: ")) && message.contains(cause), "{message}");
    }
}

#[test]
fn a_file_that_the_counts_need_must_be_there_and_not_be_a_pipe() {
    for file in ["cpu/online", "cpu/cpu3/topology/thread_siblings_list", "node/online", "node/node1/cpulist"] {
        let machine = Machine::x86(1);
        machine.remove(file);
        assert!(machine.refusal().contains(&format!("{file}: No such file")), "{}", machine.refusal());

        assert!(Command::new("mkfifo").arg(machine.path(file)).status().unwrap().success());
        assert!(machine.refusal().ends_with(&format!("{file}: not a regular file")), "{}", machine.refusal());
    }
}
