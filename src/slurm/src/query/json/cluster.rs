//! Nodes, partitions, reservations and licences, for sinfo and `scontrol show`.

use hpcq_protocol::records::{License, Node, NodeState, Partition, Per, Reservation};
use hpcq_types::hostlist;
use serde_json::{Value, json};

use super::values::{each, flags, infinite, joined, limit, minutes, moment, optional, set, text, unset};
use crate::query::SLURM_VERSION;
use crate::query::cluster_values::{self as values, Totals};

pub fn node_state(node: &Node) -> Vec<String> {
    let flags = (node.state == NodeState::Down).then_some("NOT_RESPONDING");
    values::node_state(node).split('+').chain(flags).map(String::from).collect()
}

pub fn node(node: &Node) -> Value {
    let held = node.allocated;
    let energy = each("average_watts base_consumed_energy consumed_energy previous_consumed_energy last_collected", 0);
    joined([
        json!({
            "name": node.name, "hostname": node.name, "address": node.name, "partitions": node.partitions,
            "architecture": values::architecture(node).unwrap_or_default(), "version": SLURM_VERSION,
            "state": node_state(node), "reason": text(&node.reason), "reservation": text(&node.reservation),
            "reason_set_by_user": values::closed_by(node).unwrap_or_default(), "weight": node.weight.unwrap_or(1),
        }),
        json!({
            "boards": 1, "sockets": node.sockets, "cores": node.cores_per_socket, "threads": node.threads_per_core,
            "cpus": node.cpus, "effective_cpus": node.usable_cpus, "real_memory": node.memory_megabytes,
            "temporary_disk": node.tmp_megabytes, "features": node.features, "active_features": node.features,
            "gres": node.gres.join(","), "gres_used": node.gres_used.join(","), "gres_drained": "N/A",
        }),
        json!({
            "alloc_cpus": held.cpus, "alloc_idle_cpus": node.usable_cpus.saturating_sub(held.cpus),
            "alloc_memory": held.memory_megabytes.unwrap_or(0), "free_mem": set(values::free_memory(node)),
            "tres": values::configured(node), "tres_used": values::allocated(node),
            "energy": joined([energy, json!({"current_watts": set(0)})]), "cert_flags": [],
            "next_state_after_reboot": ["INVALID"], "suspend_time": infinite(),
        }),
        each("burstbuffer_network_address cluster_name comment extra gpu_spec instance_id instance_type mcs_label", ""),
        each("operating_system owner specialized_cpus topology", ""),
        each("cpu_binding cpu_load port res_cores_per_gpu specialized_cores specialized_memory", 0),
        each(
            "boot_time last_busy reason_changed_at resume_after slurmd_start_time tls_cert_last_renewal",
            moment(None),
        ),
    ])
}

pub fn partition(partition: &Partition, nodes: &[Node]) -> Value {
    let totals = Totals::of(partition, nodes);
    let allowed = |names: &Option<Vec<String>>| names.as_deref().unwrap_or_default().join(",");
    let (per_cpu, per_node) = match partition.default_memory_megabytes {
        Some((amount, Per::Cpu)) => (set(amount), unset()),
        Some((amount, Per::Node)) => (unset(), set(amount)),
        Some((_, Per::Gpu)) | None => (unset(), set(0)),
    };
    let defaults = json!({
        "memory_per_cpu": 0, "partition_memory_per_cpu": per_cpu, "partition_memory_per_node": per_node,
        "time": optional(partition.default_time_seconds.map(|seconds| seconds.div_ceil(60))),
        "job": text(&values::job_defaults(partition)),
    });
    let sharers = partition.oversubscribe.unwrap_or(0);
    let maximums = json!({
        "cpus_per_node": infinite(), "cpus_per_socket": infinite(), "memory_per_cpu": 0, "partition_memory_per_cpu": unset(),
        "partition_memory_per_node": set(0), "nodes": limit(partition.max_nodes), "shares": sharers,
        "oversubscribe": {"jobs": sharers, "flags": flags([(sharers > 0 && !partition.oversubscribes_on_request, "force")])},
        "time": minutes(partition.max_time_seconds), "over_time_limit": unset(),
    });
    let preempt_mode = if partition.preempt_mode == "OFF" { "CLUSTER_GLOBAL" } else { &partition.preempt_mode };
    joined([
        json!({
            "name": partition.name, "flags": flags([(partition.default, "DEFAULT")]), "defaults": defaults, "maximums": maximums,
            "minimums": {"nodes": partition.min_nodes.unwrap_or(0)}, "cpus": {"task_binding": [], "total": totals.size.cpus},
            "nodes": {"allowed_allocation": "", "configured": totals.hosts, "total": totals.size.nodes},
            "tres": {"billing_weights": "", "configured": totals.resources},
        }),
        json!({
            "accounts": {"allowed": allowed(&partition.accounts), "deny": ""}, "groups": {"allowed": allowed(&partition.groups)},
            "qos": {"allowed": allowed(&partition.qoses), "deny": "", "assigned": text(&partition.qos)},
            "priority": {"job_factor": partition.priority, "tier": partition.priority_tier},
            "grace_time": partition.grace_seconds, "preempt_mode": [preempt_mode],
        }),
        json!({
            "partition": {
                "exclusive": values::exclusive(partition), "oversubscribe": values::oversubscribe(partition),
                "state": [partition.state.to_ascii_uppercase()],
            },
            "select_type": ["NONE"], "timeouts": each("resume suspend", unset()), "suspend_time": unset(),
        }),
        each("alternate cluster node_sets topology", ""),
    ])
}

pub fn reservation(reservation: &Reservation, nodes: &[Node]) -> Value {
    let (cores, cpus) = values::reserved(reservation, nodes);
    joined([
        json!({
            "name": reservation.name, "start_time": moment(Some(reservation.start)), "end_time": moment(Some(reservation.end)),
            "accounts": reservation.accounts.join(","), "users": reservation.users.join(","),
            "flags": values::reservation_flags(reservation), "node_count": reservation.nodes.len(),
            "node_list": hostlist::compress(&reservation.nodes), "core_count": cores, "tres": format!("cpu={cpus}"),
            "core_specializations": [], "max_start_delay": 0, "purge_completed": {"time": unset()},
        }),
        each("burst_buffer features groups licenses partition", ""),
    ])
}

pub fn license(License { name, total, used }: &License) -> Value {
    joined([
        json!({"LicenseName": name, "Total": total, "Used": used, "Free": total.saturating_sub(*used), "Remote": false, "Nodes": ""}),
        each("Reserved LastConsumed LastDeficit LastUpdate", 0),
    ])
}
