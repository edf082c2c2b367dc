//! Partitions and nodes as sinfo shows them.

use std::collections::{BTreeMap, HashSet};

use hpcq_protocol::records::{self, Cluster, NodeState};
use hpcq_sched::{self as sched, Node, Pinning, covers};
use hpcq_types::{
    Attempt, FEATURE_LABEL_PREFIX, IndexSet, Partition, PartitionState, PreemptMode, Reservation, Seconds, Share,
};
use itertools::Itertools;

use super::View;
use crate::clock;
use crate::describe;
use crate::describe::sizes::{held, megabytes};

/// What attempts hold of one node.
type Holdings<'a> = Vec<(&'a Attempt, &'a Share)>;

pub fn of(view: &View) -> Cluster {
    let attempts = view.snapshot.attempts.values();
    let shares = attempts.flat_map(|attempt| attempt.shares.iter().map(move |share| (attempt, share)));
    let mut holdings = shares.into_group_map_by(|(_, share)| share.node.clone());
    let booked: HashSet<_> = view.plan.bookings.iter().flat_map(|it| &it.shares).map(|it| &it.node).collect();
    let describe = |node: &Node| {
        node_record(view, node, holdings.remove(&node.name).unwrap_or_default(), booked.contains(&node.name))
    };
    let mut nodes: Vec<_> = view.snapshot.nodes.values().filter_map(describe).collect();
    nodes.sort_by_cached_key(|node| host_order(&node.name));
    let mut partitions: Vec<_> =
        view.snapshot.partitions.values().map(|it| partition_record(view, it, &nodes)).collect();
    partitions.sort_by_key(|partition| !partition.default);
    let reservations = view.snapshot.reservations.values().filter_map(|it| reservation_record(view, it)).collect();
    let licenses = describe::licenses::of(&view.snapshot);
    Cluster { partitions, nodes, licenses, reservations }
}

/// With the times of its next occurrence. `None` if it is over.
fn reservation_record(view: &View, reservation: &Reservation) -> Option<records::Reservation> {
    let (start, end) = reservation.next_occurrence(view.snapshot.now)?;
    let (count, days) = (reservation.count.as_ref(), reservation.repeat.as_ref().map(|repeat| repeat.days));
    let nodes = view.snapshot.nodes.values().filter(|node| covers(reservation, node));
    let mut nodes: Vec<String> = nodes.map(|node| hpcq_types::short_name(&node.name).into()).collect();
    nodes.sort_by_cached_key(|name| host_order(name));
    Some(records::Reservation {
        name: reservation.slurm_name.as_ref().unwrap_or(&reservation.name).to_string(),
        start: clock::timestamp(start),
        end: clock::timestamp(end),
        nodes,
        accounts: reservation.accounts.iter().map(|name| view.account_name(name)).collect(),
        users: reservation.users.iter().map(|name| view.user(name).login).collect(),
        repeat: days,
        counted: count.is_some(),
        fixed: count.is_some_and(|count| !count.replaces),
        magnetic: reservation.magnetic,
    })
}

fn partition_record(view: &View, partition: &Partition, nodes: &[records::Node]) -> records::Partition {
    let name = view.partition_name(&partition.name);
    let (limits, defaults) = (&partition.job_limits, &partition.defaults);
    let default_time = defaults.time.or(limits.max_time.is_none().then_some(hpcq_types::Defaults::TIME));
    let default_memory = hpcq_types::Request::default().memory_with(defaults, partition.gives_whole_nodes());
    let state = match partition.state {
        PartitionState::Up => "up",
        PartitionState::Down => "down",
        PartitionState::Draining => "drain",
    };
    records::Partition {
        billing: nodes.iter().filter(|it| it.partitions.contains(&name)).map(|it| billing(partition, it)).sum(),
        name,
        default: partition.default,
        state: state.into(),
        max_time_seconds: limits.max_time.map(|limit| limit.0),
        default_time_seconds: default_time.map(|limit| limit.0),
        default_qos: defaults.qos.as_deref().map(|name| view.qos_name(name)),
        default_memory_megabytes: megabytes(default_memory),
        min_nodes: limits.minimum.nodes,
        max_nodes: limits.maximum.nodes,
        priority_tier: partition.priority_tier,
        priority: partition.priority,
        preempt_mode: preempt_mode(partition.preemption.mode),
        grace_seconds: partition.preemption.grace.0,
        exclusive: partition.gives_whole_nodes(),
        oversubscribe: partition.oversubscribe,
        oversubscribes_on_request: partition.oversubscribes_on_request,
        accounts: partition.access.accounts.as_ref().map(|all| all.iter().map(|it| view.account_name(it)).collect()),
        groups: partition.access.groups.as_ref().map(|all| all.iter().map(ToString::to_string).collect()),
        qos: partition.qos.as_deref().map(|name| view.qos_name(name)),
        qoses: partition.allowed_qoses.as_ref().map(|all| all.iter().map(|it| view.qos_name(it)).collect()),
    }
}

/// `None` if it is in no partition.
fn node_record(view: &View, node: &Node, holdings: Holdings, booked: bool) -> Option<records::Node> {
    let in_use = |(attempt, share): &(&Attempt, &Share)| match attempt.lends_cores_of(share) {
        true => records::Size { cpus: 0, ..held(share) },
        false => held(share),
    };
    let mut allocated = holdings.iter().map(in_use).reduce(records::Size::and).unwrap_or_default();
    let is_taken_whole =
        holdings.iter().any(|(attempt, share)| attempt.terms.exclusive && !attempt.lends_cores_of(share));
    let mut partitions = Some(describe::node::partitions(&view.snapshot, node)).filter(|all| !all.is_empty())?;
    partitions.sort_by_key(|partition| !partition.default);
    let cores = &node.topology.cores;
    let cpus: u64 = cores.iter().map(|core| core.cpus.len() as u64).sum();
    let threads = cores.first().map_or(1, |core| core.cpus.len().max(1) as u64);
    let sockets = cores.iter().map(|core| core.socket).unique().count().max(1) as u64;
    let usable_cpus = match node.report.as_ref().map(|report| report.pinning) {
        Some(Pinning::Agent) => cpus.saturating_sub(u64::from(node.system_cores) * threads + node.foreign_cpus.len()),
        _ => node.allocatable.millicpus.saturating_sub(node.foreign.millicpus) / 1000 / threads * threads,
    };
    if holdings.iter().any(|(_, share)| share.oversubscribed.is_some()) {
        allocated.cpus = allocated.cpus.min(usable_cpus);
    }
    let reason = describe::node::why_closed(node, &partitions);
    let now = clock::now();
    let is_in_force = |it: &&Reservation| covers(it, node) && it.spans(now, Seconds(0));
    let reservation = view.snapshot.reservations.values().find(is_in_force);
    let state = match (allocated.nodes > 0, reservation) {
        _ if node.state == sched::NodeState::Down => NodeState::Down,
        (true, _) if reason.is_some() => NodeState::Draining,
        (false, _) if reason.is_some() => NodeState::Drained,
        (true, _) if is_taken_whole || allocated.cpus >= usable_cpus => NodeState::Allocated,
        (true, _) => NodeState::Mixed,
        (false, Some(it)) if it.is_for_maintenance() => NodeState::Maintenance,
        (false, Some(_)) => NodeState::Reserved,
        (false, None) if booked => NodeState::Planned,
        (false, None) => NodeState::Idle,
    };
    let features = node.labels.keys().filter_map(|label| label.strip_prefix(FEATURE_LABEL_PREFIX));
    let (gpus, gres, gres_used) = gpus(node, &holdings, allocated.gpus);
    let by_socket = cores.iter().into_group_map_by(|core| core.socket).into_iter().sorted_by_key(|(socket, _)| *socket);
    let first_cpus =
        by_socket.map(|(_, cores)| IndexSet::from_iter(cores.iter().filter_map(|it| it.cpus.first().copied())));
    let record = records::Node {
        name: hpcq_types::short_name(&node.name).into(),
        partitions: partitions.iter().map(|partition| view.partition_name(&partition.name)).collect(),
        state,
        reason,
        architecture: node.architecture().map(String::from),
        sockets,
        cores_per_socket: cores.len() as u64 / sockets,
        threads_per_core: threads,
        cpus,
        usable_cpus,
        weight: Some(node.weight()).filter(|weight| *weight != 1),
        memory_megabytes: node.allocatable.memory_bytes >> 20,
        features: features.filter(|feature| node.has_feature(feature)).map(String::from).collect(),
        gres,
        gres_used,
        gpus,
        allocated,
        billing: None,
        reservation: reservation.map(|it| it.slurm_name.as_ref().unwrap_or(&it.name).to_string()),
        first_cpus: first_cpus.map(|cpus| cpus.kernel_list()).collect(),
        tmp_megabytes: node.allocatable.tmp_bytes >> 20,
    };
    let dearest = partitions.iter().filter_map(|partition| billing(partition, &record)).reduce(f64::max);
    Some(records::Node { billing: dearest, ..record })
}

fn billing(partition: &Partition, node: &records::Node) -> Option<f64> {
    let memory_megabytes = Some(node.memory_megabytes);
    let size = records::Size { nodes: 1, cpus: node.cpus, gpus: node.gpus, memory_megabytes };
    describe::billing::of_whole(partition, size, (node.cpus / node.threads_per_core) as f64)
}

pub fn preempt_mode(mode: PreemptMode) -> String {
    match mode {
        PreemptMode::Never => "OFF".into(),
        PreemptMode::Requeue => "REQUEUE".into(),
        PreemptMode::Cancel => "CANCEL".into(),
        PreemptMode::Suspend => "SUSPEND".into(),
    }
}

/// A sort key that puts `n9` before `n10`, for names that are in alphabetical order already.
fn host_order(name: &str) -> (String, usize) {
    (name.trim_end_matches(|last: char| last.is_ascii_digit()).to_owned(), name.len())
}

/// How many it has; each model as `gpu:v100:4(S:0-1)`; and what is held of each, as `gpu:v100:2(IDX:0-1)`.
fn gpus(node: &Node, holdings: &Holdings, held: u64) -> (u64, Vec<String>, Vec<String>) {
    let all = describe::placement::gpu_models(node);
    let mut models: BTreeMap<String, [IndexSet; 2]> = BTreeMap::new();
    for (index, (model, numa_node)) in (0..).zip(&all) {
        let [indexes, sockets] = models.entry(model.clone()).or_default();
        indexes.insert(index);
        sockets.extend(node.topology.cores.iter().find(|it| Some(it.numa_node) == *numa_node).map(|it| it.socket));
    }
    let layouts = holdings.iter().filter_map(|(_, share)| share.layout.as_ref());
    let taken = layouts.fold(IndexSet::new(), |taken, layout| taken | &layout.gpus);
    let describe = |(model, [indexes, sockets]): (&String, &[IndexSet; 2])| {
        let near = if sockets.is_empty() { String::new() } else { format!("(S:{})", sockets.kernel_list()) };
        let taken = &taken & indexes;
        // On a node with no agent, only the count is known.
        let count = if models.len() == 1 { taken.len().max(held) } else { taken.len() };
        let which = if taken.is_empty() { "N/A".into() } else { taken.kernel_list() };
        (format!("gpu:{model}{}{near}", indexes.len()), format!("gpu:{model}{count}(IDX:{which})"))
    };
    let (gres, used) = models.iter().map(describe).unzip();
    (all.len() as u64, gres, used)
}
