//! What both the text and the JSON say of nodes, partitions and reservations.

use std::collections::HashSet;

use hpcq_protocol::records::{Node, NodeState, Partition, Per, Reservation, Size};
use hpcq_types::{RepeatDays, hostlist};

use super::{commas, megabytes, resources};

/// Such as `IDLE+DRAIN`.
pub fn node_state(node: &Node) -> String {
    let busy = match node.allocated {
        held if held.nodes == 0 => "IDLE",
        held if held.cpus < node.usable_cpus => "MIXED",
        _ => "ALLOCATED",
    };
    match node.state {
        NodeState::Down => "DOWN".into(),
        NodeState::Draining | NodeState::Drained => format!("{busy}+DRAIN"),
        NodeState::Maintenance => format!("{busy}+MAINTENANCE+RESERVED"),
        NodeState::Reserved => format!("{busy}+RESERVED"),
        NodeState::Planned => format!("{busy}+PLANNED"),
        NodeState::Mixed | NodeState::Allocated | NodeState::Idle => busy.to_owned(),
    }
}

/// As `uname -m` has it.
pub fn architecture(node: &Node) -> Option<&str> {
    node.architecture.as_deref().map(|name| match name {
        "amd64" => "x86_64",
        "arm64" => "aarch64",
        other => other,
    })
}

/// Who gave it its reason. Only administrators and hpcq itself can, and to Slurm's commands they are root.
pub fn closed_by(node: &Node) -> Option<&'static str> {
    node.reason.as_ref().map(|_| "root")
}

/// What is not allocated.
pub fn free_memory(node: &Node) -> u64 {
    node.memory_megabytes.saturating_sub(node.allocated.memory_megabytes.unwrap_or(0))
}

/// `CfgTRES`
pub fn configured(node: &Node) -> String {
    of_node(node.cpus, node.memory_megabytes, node.billing, node.gpus)
}

/// `AllocTRES`
pub fn allocated(Node { allocated: held, .. }: &Node) -> String {
    match (held.cpus, held.memory_megabytes.unwrap_or(0)) {
        (0, 0) => String::new(),
        (cpus, memory) => of_node(cpus, memory, None, held.gpus),
    }
}

fn of_node(cpus: u64, memory: u64, billing: Option<f64>, gpus: u64) -> String {
    commas([
        Some(format!("cpu={cpus},mem={}", megabytes(memory))),
        billing.map(|billing| format!("billing={}", billing.floor())),
        (gpus > 0).then(|| format!("gres/gpu={gpus}")),
    ])
}

/// Some nodes together.
pub struct Totals {
    pub hosts: String,
    pub size: Size,
    /// Such as `cpu=64,mem=250G,node=4`.
    pub resources: String,
}

impl Totals {
    pub fn of(partition: &Partition, all: &[Node]) -> Self {
        Self::new(all.iter().filter(|node| node.partitions.contains(&partition.name)), partition.billing)
    }

    pub fn new<'a>(nodes: impl Iterator<Item = &'a Node> + Clone, billing: Option<f64>) -> Self {
        let whole =
            |it: &Node| Size { nodes: 1, cpus: it.cpus, gpus: it.gpus, memory_megabytes: Some(it.memory_megabytes) };
        let size = nodes.clone().map(whole).fold(Size { memory_megabytes: Some(0), ..Size::default() }, Size::and);
        let hosts = hostlist::compress(&Vec::from_iter(nodes.map(|node| &node.name)));
        Self { hosts, size, resources: resources(size, billing) }
    }
}

pub fn exclusive(partition: &Partition) -> &'static str {
    if partition.exclusive { "NODE" } else { "NO" }
}

pub fn oversubscribe(partition: &Partition) -> String {
    if partition.exclusive { "NO".into() } else { partition.sharing() }
}

pub fn job_defaults(partition: &Partition) -> Option<String> {
    let (amount, _) = partition.default_memory_megabytes.filter(|(_, per)| *per == Per::Gpu)?;
    Some(format!("DefMemPerGPU={amount}"))
}

/// Its cores, and its CPUs.
pub fn reserved(reservation: &Reservation, all: &[Node]) -> (u64, u64) {
    let names: HashSet<_> = reservation.nodes.iter().collect();
    let nodes = all.iter().filter(|node| names.contains(&node.name));
    (nodes.clone().map(|node| node.cpus / node.threads_per_core.max(1)).sum(), nodes.map(|node| node.cpus).sum())
}

pub fn reservation_flags(reservation: &Reservation) -> Vec<&'static str> {
    let Reservation { users, accounts, .. } = reservation;
    let flags = [
        (accounts.is_empty() && users.is_empty(), "MAINT"),
        (reservation.repeat == Some(RepeatDays::Daily), "DAILY"),
        (reservation.repeat == Some(RepeatDays::Weekdays), "WEEKDAY"),
        (reservation.repeat == Some(RepeatDays::Weekends), "WEEKEND"),
        (reservation.repeat == Some(RepeatDays::Weekly), "WEEKLY"),
        (!reservation.counted, "SPEC_NODES"),
        (reservation.fixed, "STATIC"),
        (reservation.magnetic, "MAGNETIC"),
    ];
    flags.into_iter().filter_map(|(is_set, flag)| is_set.then_some(flag)).collect()
}
