use std::os::unix::fs::symlink;

use hpcq_hardware::{Link, Topology, Vendor};

use crate::machine::{Machine, NVIDIA, THREE_D, VGA, ac922_matrix, matrix};

fn nodes(node: &Topology) -> Vec<Option<u32>> {
    node.gpus.iter().map(|gpu| gpu.numa_node).collect()
}

#[test]
fn consoles_audio_functions_switches_and_virtual_functions_are_not_gpus() {
    let machine = Machine::x86(1);
    let add = |address: &str, class, vendor| machine.device(&format!("pci0000:00/0000:{address}"), class, vendor, 0);
    add("00:02.0", VGA, "0x8086");
    add("01:00.0", VGA, "0x1a03");
    add("02:00.0", VGA, "0x102b");
    machine.write(&format!("{}/device", add("03:00.0", VGA, "0x1002")), "0x515e");
    add("04:00.0", VGA, NVIDIA);
    add("04:00.1", "0x040300", NVIDIA);
    symlink("../0000:04:00.0", machine.path(&add("04:00.4", THREE_D, NVIDIA)).join("physfn")).unwrap();
    add("05:00.0", "0x068000", NVIDIA);
    add("06:00.0", "0x120000", "0x1002");
    add("07:00.0", "0x038000", "0x8086");
    add("08:00.0", "0x120000", "0x8086");

    let found: Vec<_> =
        machine.read().gpus.into_iter().map(|gpu| (gpu.pci_address.unwrap(), gpu.vendor.unwrap())).collect();

    let expected = [("04", Vendor::NVIDIA), ("06", Vendor::AMD), ("07", Vendor::INTEL)];
    assert_eq!(found, expected.map(|(bus, vendor)| (format!("0000:{bus}:00.0"), vendor)));
}

#[test]
fn a_class_and_a_mask_are_enough_to_place_a_gpu() {
    let machine = Machine::x86(20);
    machine.write("../../bus/pci/devices/0007:00:00.0/class", VGA);
    machine.write("../../bus/pci/devices/0007:00:00.0/local_cpus", "0000,000000ff,fff00000");

    let node = machine.read();

    assert_eq!((node.gpus[0].numa_node, node.gpus[0].nearby_cpus.to_string()), (Some(1), "20-39".to_owned()));
    assert!(node.warnings[0].contains("vendor is missing"), "{:?}", node.warnings);
}

#[test]
fn a_device_with_a_nonsensical_file_is_refused() {
    for (file, text, cause) in [
        ("class", "0x03", "is not a PCI class"),
        ("vendor", "nvidia", "is not a PCI id"),
        ("numa_node", "5", "NUMA node 5 is not online"),
        ("local_cpus", "xyz", "is not a mask"),
    ] {
        let machine = Machine::x86(1);
        machine.write(&format!("{}/{file}", machine.device("pci0000:00/0000:01:00.0", VGA, NVIDIA, 0)), text);

        let message = machine.refusal();

        assert!(message.contains(&format!("0000:01:00.0/{file}: ")) && message.contains(cause), "{message}");
    }
}

#[test]
fn sysfs_gives_the_pcie_path_between_gpus() {
    let machine = Machine::x86(1);
    for (route, node) in [
        ("pci0000:00/0000:00:01.0/0000:01:00.0/0000:02:01.0/0000:03:00.0", 0),
        ("pci0000:00/0000:00:01.0/0000:01:00.0/0000:02:02.0/0000:04:00.0", 0),
        ("pci0000:00/0000:00:01.0/0000:01:00.0/0000:02:03.0/0000:05:00.0/0000:06:01.0/0000:07:00.0", 0),
        ("pci0000:00/0000:00:03.0/0000:08:00.0", 0),
        ("pci0000:40/0000:40:01.0/0000:41:00.0", 0),
        ("pci0000:80/0000:80:01.0/0000:81:00.0", 1),
        ("pci0000:c0/0000:c0:01.0/0000:c1:00.0", -1),
    ] {
        machine.device(route, THREE_D, NVIDIA, node);
    }

    let node = machine.read();

    let links: Vec<_> = (1..7).map(|gpu| node.link(gpu, 0).map_or("?".to_owned(), |link| link.to_string())).collect();
    assert_eq!(links, ["PIX", "PXB", "PHB", "NODE", "SYS", "?"]);
}

#[test]
fn a_matrix_is_paired_with_nvidias_gpus_alone_and_places_those_that_sysfs_cannot() {
    let machine = Machine::x86(2);
    for (bus, vendor) in [(3, NVIDIA), (1, "0x1002"), (2, NVIDIA)] {
        machine.device(&format!("pci0000:00/0000:0{bus}:00.0"), VGA, vendor, -1);
    }
    let text = matrix(2, |_, _| "NV2", |gpu| ["2-3,6-7\tN/A\t\tN/A", "\t0\t\tN/A"][gpu]);
    let mut node = machine.read();

    node.add_gpu_matrix(&text.parse().unwrap()).unwrap();

    assert_eq!(nodes(&node), [None, Some(1), Some(0)]);
    assert_eq!([node.link(0, 1), node.link(1, 2)], [Some(Link::HostBridge), Some(Link::NvLink(2))]);
}

#[test]
fn a_matrix_with_another_number_of_gpus_is_refused_and_changes_nothing() {
    let before = Machine::ac922().read();
    let mut node = before.clone();

    let outcome = node.add_gpu_matrix(&matrix(2, |_, _| "NV2", |_| "").parse().unwrap());

    assert!(outcome.unwrap_err().to_string().starts_with("the matrix has 2 GPUs but sysfs has 4 "));
    assert_eq!(node, before);
}

#[test]
fn affinities_that_the_node_cannot_have_are_ignored_with_a_warning() {
    let mut node = Machine::x86(2).read();

    node.add_gpu_matrix(&ac922_matrix().parse().unwrap()).unwrap();

    assert_eq!(nodes(&node), [Some(0), Some(0), None, None]);
    assert!(node.warnings[0].contains("affinities for GPU 2-3 contradict sysfs"), "{:?}", node.warnings);
}

#[test]
fn where_a_matrix_and_sysfs_disagree_on_a_numa_node_sysfs_is_believed() {
    let mut node = Machine::ac922().read();

    node.add_gpu_matrix(&matrix(4, |_, _| "NV1", |_| "0-63\t0\t\tN/A").parse().unwrap()).unwrap();

    assert_eq!(nodes(&node), [0, 0, 8, 8].map(Some));
    assert_eq!(node.link(0, 3), Some(Link::NvLink(1)));
    assert!(node.warnings[0].contains("GPU 2-3"), "{:?}", node.warnings);
}
