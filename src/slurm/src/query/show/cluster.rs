//! The keys of a node, a partition and a reservation, on the lines and in the order that Slurm has them.

use hpcq_protocol::records::{Node, Partition, Per, Reservation};
use hpcq_types::hostlist;
use hpcq_types::time::format_padded;

use crate::query::cluster_values::{self as values, Totals};
use crate::query::columns::{list, or_null};
use crate::query::{Caller, SLURM_VERSION};

pub const NO_RESERVATIONS: &str = "No reservations in the system\n";

/// The spaces at the ends of some lines are Slurm's.
pub fn node(node: &Node, details: bool) -> Vec<String> {
    let Node { name, sockets, threads_per_core: threads, memory_megabytes: memory, allocated: held, .. } = node;
    let architecture = values::architecture(node).map(|name| format!("Arch={name} ")).unwrap_or_default();
    let (state, weight, disk) = (values::node_state(node), node.weight.unwrap_or(1), node.tmp_megabytes);
    let (held_memory, free) = (held.memory_megabytes.unwrap_or(0), values::free_memory(node));
    let mut lines = vec![
        format!("NodeName={name} {architecture}CoresPerSocket={} ", node.cores_per_socket),
        format!("CPUAlloc={} CPUEfctv={} CPUTot={} CPULoad=N/A", held.cpus, node.usable_cpus, node.cpus),
        format!("AvailableFeatures={}", list(&node.features)),
        format!("ActiveFeatures={}", list(&node.features)),
        format!("Gres={}", list(&node.gres)),
    ];
    if details {
        lines.extend(["GresDrain=N/A".into(), format!("GresUsed={}", list(&node.gres_used))]);
    }
    lines.extend([
        format!("NodeAddr={name} NodeHostName={name} Version={SLURM_VERSION}"),
        format!("RealMemory={memory} AllocMem={held_memory} FreeMem={free} Sockets={sockets} Boards=1"),
        format!("State={state} ThreadsPerCore={threads} TmpDisk={disk} Weight={weight} Owner=N/A MCS_label=N/A"),
        format!("Partitions={} ", node.partitions.join(",")),
        "BootTime=None SlurmdStartTime=None".into(),
        "LastBusyTime=Unknown ResumeAfterTime=None SuspendTime=INFINITE".into(),
        format!("CfgTRES={}", values::configured(node)),
        format!("AllocTRES={}", values::allocated(node)),
        "CurrentWatts=0 AveWatts=0".into(),
    ]);
    lines.extend(node.reason.as_ref().map(|reason| format!("Reason={reason}")));
    lines.extend(node.reservation.as_ref().map(|name| format!("ReservationName={name}")));
    lines
}

pub fn partition(partition: &Partition, all: &[Node]) -> Vec<String> {
    let Partition { name, priority, priority_tier: tier, grace_seconds: grace, .. } = partition;
    let Totals { hosts, size, resources } = Totals::of(partition, all);
    let allowed = |names: &Option<Vec<String>>| names.as_ref().map_or("ALL".into(), |names| names.join(","));
    let (accounts, qoses) = (allowed(&partition.accounts), allowed(&partition.qoses));
    let default = if partition.default { "YES" } else { "NO" };
    let default_time = partition.default_time_seconds.map_or("NONE".into(), format_padded);
    let max_time = partition.max_time_seconds.map_or("UNLIMITED".into(), format_padded);
    let min_nodes = partition.min_nodes.unwrap_or(0);
    let max_nodes = partition.max_nodes.map_or("UNLIMITED".into(), |most| most.to_string());
    let (exclusive, sharing) = (values::exclusive(partition), values::oversubscribe(partition));
    let state = partition.state.to_ascii_uppercase();
    let default_memory = partition.default_memory_megabytes.filter(|(_, per)| *per != Per::Gpu);
    let default_memory = default_memory.map_or("Node=UNLIMITED".into(), |(amount, per)| format!("{per}={amount}"));
    let most_cpus = "MaxCPUsPerNode=UNLIMITED MaxCPUsPerSocket=UNLIMITED";
    vec![
        format!("PartitionName={name}"),
        format!("AllowGroups={} AllowAccounts={accounts} AllowQos={qoses}", allowed(&partition.groups)),
        format!("AllocNodes=ALL Default={default} QoS={}", partition.qos.as_deref().unwrap_or("N/A")),
        format!("DefaultTime={default_time} DisableRootJobs=NO Exclusive={exclusive} GraceTime={grace} Hidden=NO"),
        format!("MaxNodes={max_nodes} MaxTime={max_time} MinNodes={min_nodes} LLN=NO {most_cpus}"),
        format!("Nodes={}", if hosts.is_empty() { "(null)" } else { &hosts }),
        format!("PriorityJobFactor={priority} PriorityTier={tier} RootOnly=NO ReqResv=NO OverSubscribe={sharing}"),
        format!("OverTimeLimit=NONE PreemptMode={}", partition.preempt_mode),
        format!("State={state} TotalCPUs={} TotalNodes={} SelectTypeParameters=NONE", size.cpus, size.nodes),
        format!("JobDefaults={}", or_null(&values::job_defaults(partition))),
        format!("DefMemPer{default_memory} MaxMemPerNode=UNLIMITED"),
        format!("TRES={resources}"),
    ]
}

/// Its state, start, end, length and nodes.
fn describe(Reservation { start, end, nodes, .. }: &Reservation, caller: &Caller) -> [String; 5] {
    let state = if (*start..*end).contains(&caller.now.timestamp()) { "ACTIVE" } else { "INACTIVE" };
    let length = format_padded(end.as_second().abs_diff(start.as_second()));
    [state.into(), caller.date(*start), caller.date(*end), length, hostlist::compress(nodes)]
}

pub fn reservation(reservation: &Reservation, all: &[Node], caller: &Caller) -> Vec<String> {
    let Reservation { name, users, accounts, .. } = reservation;
    let [state, start, end, length, nodes] = describe(reservation, caller);
    let (count, (cores, cpus)) = (reservation.nodes.len(), values::reserved(reservation, all));
    let (users, accounts, flags) = (list(users), list(accounts), values::reservation_flags(reservation).join(","));
    vec![
        format!("ReservationName={name} StartTime={start} EndTime={end} Duration={length}"),
        format!("Nodes={nodes} NodeCnt={count} CoreCnt={cores} Features=(null) PartitionName=(null) Flags={flags}"),
        format!("TRES=cpu={cpus}"),
        "AllowedPartitions=(null) QOS=(null)".into(),
        format!("Users={users} Groups=(null) Accounts={accounts} Licenses=(null) State={state} BurstBuffer=(null)"),
        "MaxStartDelay=(null)".into(),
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
