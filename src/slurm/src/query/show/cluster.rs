//! The keys of a node, a partition and a reservation, on the lines and in the order that Slurm has them.

use hpcq_protocol::records::{Node, NodeState, Partition, Reservation};
use hpcq_types::time::format_padded;
use hpcq_types::{RepeatDays, hostlist};

use crate::query::columns::list;
use crate::query::{Caller, megabytes};

pub const NO_RESERVATIONS: &str = "No reservations in the system\n";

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

/// The end of a list of resources.
fn gres(gpus: u64) -> String {
    if gpus > 0 { format!(",gres/gpu={gpus}") } else { String::new() }
}

pub fn node(node: &Node) -> Vec<String> {
    let Node { name, sockets, threads_per_core: threads, memory_megabytes: memory, allocated: held, .. } = node;
    let architecture = match node.architecture.as_deref() {
        Some("amd64") => "x86_64",
        Some("arm64") => "aarch64",
        other => other.unwrap_or("(null)"),
    };
    let weight = node.weight.unwrap_or(1);
    let held_memory = held.memory_megabytes.unwrap_or(0);
    let free = memory.saturating_sub(held_memory);
    let resources = |cpus, memory, gpus| match (cpus, memory) {
        (0, 0) => String::new(),
        _ => format!("cpu={cpus},mem={}{}", megabytes(memory), gres(gpus)),
    };
    let mut lines = vec![
        format!("NodeName={name} Arch={architecture} CoresPerSocket={}", node.cores_per_socket),
        format!("CPUAlloc={} CPUEfctv={} CPUTot={} CPULoad=N/A", held.cpus, node.usable_cpus, node.cpus),
        format!("AvailableFeatures={}", list(&node.features)),
        format!("ActiveFeatures={}", list(&node.features)),
        format!("Gres={}", list(&node.gres)),
        format!("NodeAddr={name} NodeHostName={name}"),
        format!("RealMemory={memory} AllocMem={held_memory} FreeMem={free} Sockets={sockets} Boards=1"),
        format!(
            "State={} ThreadsPerCore={threads} TmpDisk=0 Weight={weight} Owner=N/A MCS_label=N/A",
            node_state(node)
        ),
        format!("Partitions={}", node.partitions.join(",")),
        format!("CfgTRES={}", resources(node.cpus, *memory, node.gpus)),
        format!("AllocTRES={}", resources(held.cpus, held_memory, held.gpus)),
    ];
    lines.extend(node.reason.as_ref().map(|reason| format!("Reason={reason}")));
    lines
}

pub fn partition(partition: &Partition, all: &[Node]) -> Vec<String> {
    let Partition { name, priority, priority_tier: tier, grace_seconds: grace, .. } = partition;
    let nodes: Vec<_> = all.iter().filter(|node| node.partitions.contains(name)).collect();
    let total = |read: fn(&Node) -> u64| nodes.iter().map(|node| read(node)).sum::<u64>();
    let (count, cpus, memory) = (nodes.len(), total(|node| node.cpus), total(|node| node.memory_megabytes));
    let hosts: Vec<_> = nodes.iter().map(|node| &node.name).collect();
    let allowed = |names: &Option<Vec<String>>| names.as_ref().map_or("ALL".into(), |names| names.join(","));
    let (accounts, qoses) = (allowed(&partition.accounts), allowed(&partition.qoses));
    let default = if partition.default { "YES" } else { "NO" };
    let default_time = partition.default_time_seconds.map_or("NONE".into(), format_padded);
    let max_time = partition.max_time_seconds.map_or("UNLIMITED".into(), format_padded);
    let min_nodes = partition.min_nodes.unwrap_or(0);
    let max_nodes = partition.max_nodes.map_or("UNLIMITED".into(), |most| most.to_string());
    let sharing = partition.sharing();
    let state = partition.state.to_ascii_uppercase();
    let default_memory = partition.default_memory_megabytes.map(|(amount, per)| format!("{per}={amount}"));
    vec![
        format!("PartitionName={name}"),
        format!("AllowGroups={} AllowAccounts={accounts} AllowQos={qoses}", allowed(&partition.groups)),
        format!(
            "AllocNodes=ALL Default={default} QoS={}",
            partition.qos.as_deref().or(partition.default_qos.as_deref()).unwrap_or("N/A")
        ),
        format!("DefaultTime={default_time} DisableRootJobs=NO ExclusiveUser=NO GraceTime={grace} Hidden=NO"),
        format!("MaxNodes={max_nodes} MaxTime={max_time} MinNodes={min_nodes} LLN=NO MaxCPUsPerNode=UNLIMITED"),
        format!("Nodes={}", if hosts.is_empty() { "(null)".into() } else { hostlist::compress(&hosts) }),
        format!("PriorityJobFactor={priority} PriorityTier={tier} RootOnly=NO ReqResv=NO OverSubscribe={sharing}"),
        format!("OverTimeLimit=NONE PreemptMode={}", partition.preempt_mode),
        format!("State={state} TotalCPUs={cpus} TotalNodes={count} SelectTypeParameters=NONE"),
        "JobDefaults=(null)".into(),
        format!("DefMemPer{} MaxMemPerNode=UNLIMITED", default_memory.as_deref().unwrap_or("Node=UNLIMITED")),
        format!("TRES=cpu={cpus},mem={},node={count}{}", megabytes(memory), gres(total(|node| node.gpus))),
    ]
}

/// Its state, start, end, length and nodes.
fn describe(Reservation { start, end, nodes, .. }: &Reservation, caller: &Caller) -> [String; 5] {
    let state = if (*start..*end).contains(&caller.now.timestamp()) { "ACTIVE" } else { "INACTIVE" };
    let length = format_padded(end.as_second().abs_diff(start.as_second()));
    [state.into(), caller.date(*start), caller.date(*end), length, hostlist::compress(nodes)]
}

pub fn reservation(reservation: &Reservation, caller: &Caller) -> Vec<String> {
    let Reservation { name, users, accounts, .. } = reservation;
    let [state, start, end, length, nodes] = describe(reservation, caller);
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
    let flags = flags.iter().filter(|(is_set, _)| *is_set).map(|(_, flag)| *flag).collect::<Vec<_>>().join(",");
    vec![
        format!("ReservationName={name} StartTime={start} EndTime={end} Duration={length}"),
        format!("Nodes={nodes} NodeCnt={} Flags={flags}", reservation.nodes.len()),
        format!("Users={} Groups=(null) Accounts={} Licenses=(null) State={state}", list(users), list(accounts)),
    ]
}

/// For `sinfo -T`.
pub fn reservation_table(reservations: &[Reservation], header: bool, caller: &Caller) -> String {
    if reservations.is_empty() {
        return NO_RESERVATIONS.into();
    }
    let width = reservations.iter().map(|it| it.name.len()).fold("RESV_NAME".len(), usize::max);
    let line = |name: &str, [state, start, end, length, nodes]: [String; 5]| {
        format!("{name:<width$}  {state:>8}  {start:>19}  {end:>19}  {length:>11}  {nodes}\n")
    };
    let titles = ["STATE", "START_TIME", "END_TIME", "DURATION", "NODELIST"].map(String::from);
    let lines = reservations.iter().map(|it| line(&it.name, describe(it, caller)));
    header.then(|| line("RESV_NAME", titles)).into_iter().chain(lines).collect()
}
