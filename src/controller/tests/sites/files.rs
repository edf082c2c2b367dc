use std::fs;

use hpcq_controller::site::{self, SiteError};
use hpcq_sched::Snapshot;
use hpcq_types::Order;

use crate::repository;

const PARTITION: &str =
    "apiVersion: hpcq.io/v1alpha1\nkind: Partition\nmetadata: {name: batch}\nspec:\n  maxTime: 1:30:00\n";
const NODES: &str = "[[nodes]]\nnames = 'n[1-3]'\nsockets = 2\ncoresPerSocket = 4\nmemory = '16G'\n";

/// A site of one partition and three nodes, with these files added or replaced.
fn load(files: &[(&str, &str)]) -> Result<Snapshot, SiteError> {
    let directory = tempfile::tempdir().unwrap();
    for (name, text) in [("a.yaml", PARTITION), ("nodes.toml", NODES)].iter().chain(files) {
        fs::write(directory.path().join(name), text).unwrap();
    }
    site::load(directory.path())
}

#[track_caller]
fn assert_blames(file: &str, text: &str, cause: &str) {
    let message = load(&[(file, text)]).unwrap_err().to_string();
    assert!(message.contains(&format!("/{file}: ")) && message.contains(cause), "{message}");
}

#[test]
fn a_group_becomes_equal_nodes_with_gpus_spread_over_their_sockets() {
    let site = load(&[("nodes.toml", &format!("{NODES}threadsPerCore = 2\ngpus = 4\ngpuType = 'v100'\n"))]).unwrap();
    let node = &site.nodes["n3"];
    assert_eq!((site.nodes.len(), node.topology.cores.len()), (3, 8));
    assert_eq!((node.allocatable.millicpus, node.allocatable.memory_bytes), (16_000, 16 << 30));
    assert_eq!((node.allocatable.devices["nvidia.com/gpu"], &*node.labels["hpcq.io/gpu-type"]), (4, "v100"));
    assert_eq!(node.topology.gpus.iter().filter_map(|gpu| gpu.numa_node).collect::<Vec<_>>(), [0, 0, 1, 1]);
}

#[test]
fn a_gpus_model_may_come_from_nvidias_label() {
    let nodes = format!("{NODES}gpus = 1\nlabels = {{ 'nvidia.com/gpu.product' = 'Tesla-K20m' }}\n");
    let site = load(&[("nodes.toml", &nodes)]).unwrap();
    assert_eq!(site.nodes["n1"].topology.gpus[0].model.as_deref(), Some("Tesla-K20m"));
}

#[test]
fn settings_come_from_the_charts_values() {
    let site = load(&[("helm.values", "replicas: 1\nsettings: {scheduling: {order: Arrival}}")]).unwrap();
    assert_eq!(site.settings.order, Order::Arrival);
}

#[test]
fn files_saved_on_windows_read_the_same() {
    let saved = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let (clean, site) =
        (load(&[]).unwrap(), load(&[("a.yaml", &saved(PARTITION)), ("nodes.toml", &saved(NODES))]).unwrap());
    assert_eq!((site.partitions, site.nodes), (clean.partitions, clean.nodes));
}

#[test]
fn other_kinds_empty_documents_and_other_files_are_passed_over() {
    let namespace = "---\n---\napiVersion: v1\nkind: Namespace\nmetadata: {name: user-a}\n---\n";
    assert_eq!(load(&[("b.yml", namespace), ("README.md", ": : :")]).unwrap().partitions.len(), 1);
}

#[test]
fn a_wrong_manifest_is_named_with_its_object_and_field() {
    let changed = |from, to| PARTITION.replace(from, to);
    assert_blames("a.yaml", &changed("maxTime", "maxtime"), "Partition batch: spec.maxtime: is not a known field");
    assert_blames("a.yaml", &format!("{PARTITION}  perJob: {{node: 2}}"), "spec.perJob.node: is not a known field");
    assert_blames("a.yaml", &format!("{PARTITION}  tolerations: [{{name: a}}]"), "name: is not a known field");
    assert_blames("a.yaml", &format!("{PARTITION}default: true"), "default: is not a known field");
    assert_blames("a.yaml", &format!("{PARTITION}  maxTime: 5"), "duplicate entry");
    assert_blames("a.yaml", &format!("{PARTITION}  priority: high"), "spec.priority: invalid type");
    assert_blames("a.yaml", &changed("1:30:00", "soon"), "spec.maxTime: \"soon\" must be");
    assert_blames("a.yaml", &changed("batch", "usr_prod"), "spec.slurmName");
    assert_blames("a.yaml", &changed("Partition", "Qos"), "must be Partition, QOS");
    assert_blames("a.yaml", &changed("v1alpha1", "v1"), "hpcq.io/v1alpha1");
    assert_blames("a.yaml", "just text", "document 1");
    assert_blames("b.yaml", PARTITION, "used twice");
}

#[test]
fn wrong_nodes_and_values_are_named() {
    assert_blames("nodes.toml", &format!("{NODES}gpu = 1"), "unknown field `gpu`");
    assert_blames("nodes.toml", &NODES.replace("16G", "16"), "nodes[0].memory");
    assert_blames("nodes.toml", &NODES.replace("= 4", "= 4000000000"), "from 1 to 8192");
    assert_blames("nodes.toml", &NODES.repeat(2), "n1 is listed twice");
    assert_blames("helm.values", "scheduling: {order: Arrival}", "settings: is required");
    assert_blames("helm.values", "settings: {scheduling: {maxAge: old}}", "settings.scheduling.maxAge");
}

#[test]
fn a_directory_with_no_partition_is_no_site() {
    assert!(load(&[("a.yaml", "")]).unwrap_err().to_string().contains("needs at least one"));
}

#[test]
fn the_examples_have_no_unknown_field() {
    let files =
        ["policy", "jobs"].iter().flat_map(|folder| fs::read_dir(repository().join("manifests").join(folder)).unwrap());
    let texts: Vec<_> = files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()).collect();
    let site = load(&[("a.yaml", &texts.join("---\n"))]).unwrap();
    assert!(site.partitions["batch"].default && site.reservations.len() == 1);
}
