//! `hpcq topology`, as an administrator runs it.

use std::fs::{self, File};
use std::process::{Command, Output};

use serde_json::{Value, json};
use tempfile::TempDir;

const MATRIX: &str = "\tGPU0\tGPU1\tCPU Affinity\nGPU0\t X \tNV2\t0-1\nGPU1\tNV2\t X \t2-3\n";

/// Two sockets, each with a core of two threads and a GPU; a NUMA node of GPU memory; and `matrix.txt`.
fn node() -> TempDir {
    let root = TempDir::new().unwrap();
    let write = |name: &str, text: &str| {
        let path = root.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    };
    let system = |name: &str, text: &str| write(&format!("sys/devices/system/{name}"), text);
    system("cpu/online", "0-3\n");
    system("node/online", "0,8,255\n");
    for (id, cpus) in [("0", "0-1"), ("8", "2-3"), ("255", "")] {
        system(&format!("node/node{id}/cpulist"), cpus);
        system(&format!("node/node{id}/meminfo"), &format!("Node {id} MemTotal: 4 kB\n"));
        for cpu in cpus.split_terminator('-') {
            system(&format!("cpu/cpu{cpu}/topology/thread_siblings_list"), cpus);
            system(&format!("cpu/cpu{cpu}/topology/physical_package_id"), id);
        }
    }
    for (domain, numa_node) in [("0004", "0"), ("0035", "8")] {
        for (name, text) in [("class", "0x030200"), ("vendor", "0x10de"), ("numa_node", numa_node)] {
            write(&format!("sys/bus/pci/devices/{domain}:04:00.0/{name}"), text);
        }
    }
    write("matrix.txt", MATRIX);
    root
}

/// Runs in the node's directory, with its matrix on standard input.
fn topology(root: &TempDir, arguments: &str) -> Output {
    Command::new(env!("CARGO_BIN_EXE_hpcq"))
        .arg("topology")
        .args(arguments.split_whitespace())
        .current_dir(root)
        .stdin(File::open(root.path().join("matrix.txt")).unwrap())
        .output()
        .unwrap()
}

fn report(output: &Output) -> Value {
    assert!(output.status.success(), "{output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
fn the_json_has_the_counts_and_the_detail() {
    let expected = json!({
        "sockets": 2, "cores": 2, "cpus": 4, "numaNodes": 2, "memoryBytes": 8192, "cpuList": "0-3",
        "numa": [
            {"id": 0, "socket": 0, "memoryBytes": 4096, "cpuList": "0-1", "cores": [{"socket": 0, "cpuList": "0-1"}]},
            {"id": 8, "socket": 8, "memoryBytes": 4096, "cpuList": "2-3", "cores": [{"socket": 8, "cpuList": "2-3"}]},
        ],
        "cpulessNuma": [{"id": 255, "memoryBytes": 4096}],
        "gpus": [
            {"index": 0, "pciAddress": "0004:04:00.0", "vendor": "NVIDIA", "numaNode": 0, "cpuList": "0-1"},
            {"index": 1, "pciAddress": "0035:04:00.0", "vendor": "NVIDIA", "numaNode": 8, "cpuList": "2-3"},
        ],
        "gpuLinks": [{"gpus": [0, 1], "link": "NV2", "nvlinks": 2}],
        "gpuLinkSource": "matrix",
        "warnings": [],
    });
    for matrix in ["matrix.txt", "-"] {
        assert_eq!(report(&topology(&node(), &format!("--root . --json --gpu-matrix {matrix}"))), expected);
    }
}

#[test]
fn without_json_the_node_is_drawn() {
    let drawing = String::from_utf8(topology(&node(), "--root .").stdout).unwrap();

    assert!(drawing.starts_with("2 sockets, 2 NUMA nodes, 2 cores, 4 CPUs"), "{drawing}");
    assert!(drawing.contains("GPU1  0035:04:00.0  NVIDIA"), "{drawing}");
}

#[test]
fn without_a_root_this_machine_is_read() {
    let cpus = report(&topology(&node(), "--json"))["cpuList"].clone();

    assert_eq!(cpus, fs::read_to_string("/sys/devices/system/cpu/online").unwrap().trim());
}

#[test]
fn a_warning_goes_to_standard_error_and_leaves_the_json_valid() {
    let root = node();
    fs::remove_file(root.path().join("sys/devices/system/node/node8/meminfo")).unwrap();

    let output = topology(&root, "--root . --json");

    assert_eq!(report(&output)["memoryBytes"], Value::Null);
    assert!(String::from_utf8_lossy(&output.stderr).contains("node8/meminfo is missing"), "{output:?}");
}

#[test]
fn bad_input_is_named_and_nothing_is_printed() {
    let root = node();
    fs::write(root.path().join("matrix.txt"), MATRIX.replacen("NV2", "fast", 1)).unwrap();
    for (arguments, message) in [
        ("--root absent", "hpcq: absent/sys/devices/system/cpu/online: No such file"),
        ("--root . --gpu-matrix absent.txt", "hpcq: absent.txt: No such file"),
        ("--root . --gpu-matrix matrix.txt", "hpcq: matrix.txt: line 2: \"FAST\" is not a link"),
        ("--root . --gpu-matrix -", "hpcq: standard input: line 2: "),
    ] {
        let output = topology(&root, arguments);

        assert_eq!((output.status.code(), output.stdout.len()), (Some(1), 0), "{output:?}");
        assert!(String::from_utf8_lossy(&output.stderr).starts_with(message), "{output:?}");
    }
}

#[test]
fn a_node_is_named_alone_and_a_path_is_not_taken_for_one() {
    for (arguments, message) in [("node-1 --root .", "cannot be used with"), ("./sys", "give it to --root")] {
        let output = topology(&node(), arguments);

        assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains(message), "{output:?}");
    }
}
