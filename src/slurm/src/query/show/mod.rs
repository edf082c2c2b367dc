//! What `scontrol show` prints.

mod job;
mod layout;
mod site;

use hpcq_protocol::records::{Cluster, Node, NodeState, Partition, Record};
use hpcq_types::hostlist;

use self::layout::{paragraph, per, span};
pub(super) use self::site::reservation_table;
pub use self::site::{config, reservations};
use super::columns::list;
use super::filter::Filter;
use super::row::to_json;
use super::{Caller, Given, JobName, admits, commas, json, megabytes, same_name};
use crate::options::Error;

pub(super) fn unknown_job() -> Error {
    Error::new("slurm_load_jobs error: Invalid job id specified", "there is no such job; it may have expired")
}

pub fn jobs(names: Vec<JobName>, records: Vec<Record>, given: &Given, caller: &Caller) -> Result<String, Error> {
    let mut filter = Filter::default();
    filter.jobs.extend(names);
    match filter.rows(records, false) {
        rows if rows.is_empty() && !filter.jobs.is_empty() => Err(unknown_job()),
        rows if given.has("json") => Ok(to_json(&rows)),
        rows if rows.is_empty() => Ok("No jobs in the system\n".into()),
        rows => Ok(rows.iter().map(|row| paragraph(job::lines(row, given, caller), given)).collect()),
    }
}

pub fn nodes(names: &[String], cluster: &Cluster, given: &Given) -> Result<String, Error> {
    let find = |name: &String| {
        let found = cluster.nodes.iter().find(|node| node.name == *name);
        found.ok_or_else(|| Error::new(format!("Node {name} not found"), "sinfo -N lists the nodes"))
    };
    let nodes: Vec<_> = if names.is_empty() {
        cluster.nodes.iter().collect()
    } else {
        names.iter().map(find).collect::<Result<_, _>>()?
    };
    Ok(if given.has("json") {
        json("nodes", nodes)
    } else {
        nodes.into_iter().map(|it| paragraph(node(it), given)).collect()
    })
}

/// Such as `IDLE+DRAIN`.
pub(super) fn node_state(node: &Node) -> String {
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

fn node(node: &Node) -> Vec<String> {
    let (held, held_memory) = (node.allocated, node.allocated.memory_megabytes.unwrap_or(0));
    let architecture = match node.architecture.as_deref() {
        Some("amd64") => "x86_64",
        Some("arm64") => "aarch64",
        other => other.unwrap_or("(null)"),
    };
    let free = node.memory_megabytes.saturating_sub(held_memory);
    let resources = |cpus: u64, memory: u64, gpus: u64| {
        let gpus = if gpus > 0 { format!(",gres/gpu={gpus}") } else { String::new() };
        if cpus == 0 && memory == 0 { String::new() } else { format!("cpu={cpus},mem={}{gpus}", megabytes(memory)) }
    };
    let mut lines = vec![
        format!("NodeName={} Arch={architecture} CoresPerSocket={}", node.name, node.cores_per_socket),
        format!("CPUAlloc={} CPUEfctv={} CPUTot={} CPULoad=N/A", held.cpus, node.usable_cpus, node.cpus),
        format!("AvailableFeatures={}", list(&node.features).text),
        format!("ActiveFeatures={}", list(&node.features).text),
        format!("Gres={}", list(&node.gres).text),
        format!("NodeAddr={0} NodeHostName={0}", node.name),
        format!(
            "RealMemory={} AllocMem={held_memory} FreeMem={free} Sockets={} Boards=1",
            node.memory_megabytes, node.sockets
        ),
        format!(
            "State={} ThreadsPerCore={} TmpDisk=0 Weight=1 Owner=N/A MCS_label=N/A",
            node_state(node),
            node.threads_per_core
        ),
        format!("Partitions={}", node.partitions.join(",")),
        format!("CfgTRES={}", resources(node.cpus, node.memory_megabytes, node.gpus)),
        format!("AllocTRES={}", resources(held.cpus, held_memory, held.gpus)),
    ];
    lines.extend(node.reason.as_ref().map(|reason| format!("Reason={reason}")));
    lines
}

pub fn partitions(names: &[String], cluster: &Cluster, given: &Given) -> Result<String, Error> {
    if let Some(name) = names.iter().find(|name| !cluster.partitions.iter().any(|it| same_name(name, &it.name))) {
        return Err(Error::new(format!("Partition {name} not found"), "sinfo -s lists the partitions"));
    }
    let chosen = cluster.partitions.iter().filter(|partition| admits(names, &partition.name));
    if given.has("json") {
        return Ok(json("partitions", chosen.collect::<Vec<_>>()));
    }
    Ok(chosen.map(|chosen| paragraph(partition(chosen, &cluster.nodes), given)).collect())
}

fn partition(partition: &Partition, nodes: &[Node]) -> Vec<String> {
    let nodes: Vec<_> = nodes.iter().filter(|node| node.partitions.contains(&partition.name)).collect();
    let hosts: Vec<_> = nodes.iter().map(|node| &node.name).collect();
    let allowed = |names: &Option<Vec<String>>| names.as_ref().map_or("ALL".into(), |names| names.join(","));
    let (most, least) = (partition.max_nodes.map_or("UNLIMITED".into(), |most| most.to_string()), partition.min_nodes);
    let (tier, cpus) = (partition.priority_tier, nodes.iter().map(|node| node.cpus).sum::<u64>());
    let (default, qos) = (if partition.default { "YES" } else { "NO" }, partition.default_qos.as_deref());
    let sharing = if partition.exclusive { "EXCLUSIVE" } else { "NO" };
    let memory = partition.default_memory_megabytes;
    let memory = memory.map_or("Node=UNLIMITED".into(), |(amount, unit)| format!("{}={amount}", per(unit)));
    let gpus = nodes.iter().map(|node| node.gpus).sum::<u64>();
    let resources = commas([
        Some(format!("cpu={cpus},mem={}", megabytes(nodes.iter().map(|node| node.memory_megabytes).sum()))),
        Some(format!("node={}", nodes.len())),
        (gpus > 0).then(|| format!("gres/gpu={gpus}")),
    ]);
    vec![
        format!("PartitionName={}", partition.name),
        format!(
            "AllowGroups=ALL AllowAccounts={} AllowQos={}",
            allowed(&partition.accounts),
            allowed(&partition.qoses)
        ),
        format!("AllocNodes=ALL Default={default} QoS={}", qos.unwrap_or("N/A")),
        format!(
            "DefaultTime={} DisableRootJobs=NO ExclusiveUser=NO GraceTime={} Hidden=NO",
            span(partition.default_time_seconds, "NONE"),
            partition.grace_seconds
        ),
        format!(
            "MaxNodes={most} MaxTime={} MinNodes={} LLN=NO MaxCPUsPerNode=UNLIMITED",
            span(partition.max_time_seconds, "UNLIMITED"),
            least.unwrap_or(0)
        ),
        format!("Nodes={}", if hosts.is_empty() { "(null)".into() } else { hostlist::compress(&hosts) }),
        format!(
            "PriorityJobFactor={} PriorityTier={tier} RootOnly=NO ReqResv=NO OverSubscribe={sharing}",
            partition.priority
        ),
        format!("OverTimeLimit=NONE PreemptMode={}", partition.preempt_mode),
        format!(
            "State={} TotalCPUs={cpus} TotalNodes={} SelectTypeParameters=NONE",
            partition.state.to_ascii_uppercase(),
            nodes.len()
        ),
        "JobDefaults=(null)".into(),
        format!("DefMemPer{memory} MaxMemPerNode=UNLIMITED"),
        format!("TRES={resources}"),
    ]
}
