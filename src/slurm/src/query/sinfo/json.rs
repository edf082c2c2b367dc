//! sinfo's lines in Slurm's schema.

use std::collections::HashMap;

use hpcq_protocol::records::{Cluster, Node};
use serde_json::{Value, json};

use super::line::{Line, cpu_use, node_use};
use crate::query::cluster_values as values;
use crate::query::json::cluster::{node_state, partition};
use crate::query::json::values::{each, infinite, joined, set, text};

/// Nodes share an item only if they agree in all of these fields.
pub const SPLIT_BY: &str = "PartitionName,StateComplete,SocketCoreThread,CPUs,Memory,AllocMem,Disk,Weight,Features,Gres,\
    GresUsed,Reason,Reservation";

pub fn lines(lines: &[Line], cluster: &Cluster) -> Value {
    let partitions: HashMap<_, _> =
        cluster.partitions.iter().map(|it| (&it.name, partition(it, &cluster.nodes))).collect();
    let items =
        lines.iter().map(|line| joined([nodes(line), json!({"partition": partitions.get(&line.partition.name)})]));
    json!({"sinfo": Vec::from_iter(items)})
}

fn nodes(line: &Line) -> Value {
    let none = Node::default();
    let first = line.nodes.first().map_or(&none, |node| node);
    let range = |read: fn(&Node) -> u64| json!({"minimum": line.range(read).0, "maximum": line.range(read).1});
    let tally = |[allocated, idle, other, total]: [u64; 4]| json!({"allocated": allocated, "idle": idle, "other": other, "total": total});
    let (names, free) = (Vec::from_iter(line.nodes.iter().map(|node| &node.name)), line.range(values::free_memory));
    let load = json!({"load": each("minimum maximum", 0), "per_node": {"max": infinite()}});
    let memory = json!({
        "free": {"minimum": set(free.0), "maximum": set(free.1)}, "allocated": first.allocated.memory_megabytes.unwrap_or(0),
    });
    joined([
        json!({
            "nodes": joined([tally(line.tally(node_use)), json!({"hostnames": [], "addresses": [], "nodes": names})]),
            "cpus": joined([tally(line.tally(cpu_use)), range(|node| node.cpus), load]),
            "memory": joined([range(|node| node.memory_megabytes), memory]), "sockets": range(|node| node.sockets),
            "cores": range(|node| node.cores_per_socket), "threads": range(|node| node.threads_per_core),
            "disk": range(|node| node.tmp_megabytes), "weight": range(|node| node.weight.unwrap_or(1).into()),
        }),
        json!({
            "node": {"state": if names.is_empty() { vec!["UNKNOWN".into()] } else { node_state(first) }},
            "features": each("total active", first.features.join(",")), "reservation": text(&first.reservation),
            "gres": {"total": first.gres.join(","), "used": first.gres_used.join(",")},
            "reason": {"description": text(&first.reason), "time": 0}, "reason_set_by_user": values::closed_by(first).unwrap_or_default(),
            "port": 0, "resource_spec": {"cpus": "", "memory": 0},
        }),
        each("cluster comment extra", ""),
    ])
}
