//! Partitions that are too large to name their nodes.

use hpcq_slurm::import::{Sources, import};

#[test]
fn each_node_of_large_overlapping_partitions_gets_the_labels_of_its_own() {
    let text = "NodeName=n[0000-1499]\n\
        PartitionName=all Nodes=ALL\n\
        PartitionName=same Nodes=n[0000-1499]\n\
        PartitionName=most Nodes=n[0300-1499]\n\
        PartitionName=few Nodes=n[0000-0009]\n";

    let site = import(&Sources::default(), &|_| Ok(text.to_owned())).unwrap();

    let groups =
        site.nodes.iter().map(|group| (group.names.len(), Vec::from_iter(group.labels.keys().cloned()).join(" ")));
    assert_eq!(
        Vec::from_iter(groups),
        [
            (300, "partition.hpcq.io/all partition.hpcq.io/same".to_owned()),
            (1200, "partition.hpcq.io/all partition.hpcq.io/most partition.hpcq.io/same".to_owned()),
        ]
    );
}
