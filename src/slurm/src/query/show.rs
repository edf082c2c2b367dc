//! What `scontrol show` prints.

use jiff::Timestamp;

use super::columns::or_null;
use super::records::{Cluster, Node, NodeState, Partition, Per, Record};
use super::rows::{Filter, Row, to_json};
use super::sinfo::list;
use super::{Caller, Given, JobName, admits, job_fields, json, megabytes, printable, same_name};
use crate::options::Error;
use crate::{hostlist, time};

pub(super) fn unknown_job() -> Error {
    Error::new("slurm_load_jobs error: Invalid job id specified", "there is no such job; it may have expired")
}

fn paragraph(lines: Vec<String>, given: &Given) -> String {
    let lines: Vec<_> = lines.iter().map(|line| printable(line)).collect();
    if given.has("oneliner") { lines.join(" ") + "\n" } else { lines.join("\n   ") + "\n\n" }
}

fn null(value: &Option<String>) -> String {
    or_null(value).text
}

fn span(seconds: Option<u64>, absent: &str) -> String {
    seconds.map_or(absent.into(), time::format_padded)
}

fn per(unit: Per) -> &'static str {
    match unit {
        Per::Node => "Node",
        Per::Cpu => "CPU",
        Per::Gpu => "GPU",
    }
}

pub fn jobs(names: Vec<JobName>, records: Vec<Record>, given: &Given, caller: &Caller) -> Result<String, Error> {
    let mut filter = Filter::default();
    filter.jobs.extend(names);
    match filter.rows(records, false) {
        rows if rows.is_empty() && !filter.jobs.is_empty() => Err(unknown_job()),
        rows if given.has("json") => Ok(to_json(&rows)),
        rows if rows.is_empty() => Ok("No jobs in the system\n".into()),
        rows => Ok(rows.iter().map(|row| paragraph(job(row, given, caller), given)).collect()),
    }
}

fn job(row: &Row, given: &Given, caller: &Caller) -> Vec<String> {
    let (job, part, size) = (&*row.job, &*row.part, row.size());
    let date = |moment: Option<Timestamp>| moment.map_or("Unknown".into(), |moment| caller.date(moment));
    let throttle = job.throttle.map(|most| format!(" ArrayTaskThrottle={most}")).unwrap_or_default();
    let array = row.task_text().map(|tasks| format!(" ArrayJobId={} ArrayTaskId={tasks}{throttle}", job.id));
    let (priority, elapsed) = (job_fields::priority(row), span(row.elapsed(caller), "N/A"));
    let (limit, least) = (span(part.time_limit_seconds, "Partition_Limit"), span(job.time_min_seconds, "N/A"));
    let mut lines = vec![
        format!("JobId={}{} JobName={}", row.id, array.unwrap_or_default(), job.name),
        format!("UserId={}({}) GroupId={gid}({gid})", job.user.login, job.user.uid, gid = job.user.gid),
        format!("Priority={priority} Nice={} Account={} QOS={}", job.nice, null(&part.account), null(&part.qos)),
        format!("JobState={} Reason={} Dependency={}", part.state.names()[0], row.reason(), null(&job.dependency)),
        format!(
            "Requeue={} Restarts={} BatchFlag=1 ExitCode={}",
            u8::from(job.requeue),
            part.restarts,
            row.exit_code()
        ),
        format!("RunTime={elapsed} TimeLimit={limit} TimeMin={least}"),
        format!("SubmitTime={} EligibleTime={}", date(Some(job.submitted)), date(job.begin.or(Some(job.submitted)))),
        format!("StartTime={} EndTime={}", date(part.start), date(row.end())),
        format!("Partition={}", null(&part.partition)),
        format!("ReqNodeList={} ExcNodeList={}", null(&job.required_nodes), null(&job.excluded_nodes)),
        format!("NodeList={}", null(&part.node_list)),
    ];
    lines.extend(job_fields::first_host(row).map(|host| format!("BatchHost={host}")));
    lines.push(format!(
        "NumNodes={} NumCPUs={} NumTasks={} CPUs/Task={}",
        size.nodes, size.cpus, job.tasks, job.cpus_per_task
    ));
    lines.push(format!("TRES={}", row.resources(size)));
    let placement = job.private.iter().filter(|_| given.has("details")).flat_map(|own| &own.placement);
    let placement = placement.filter(|[nodes, ..]| job.array.is_none() || part.node_list.as_ref() == Some(nodes));
    lines.extend(placement.map(|[nodes, cpus, gpus]| {
        let gres = if gpus.is_empty() { String::new() } else { format!("gpu(IDX:{gpus})") };
        format!("  Nodes={nodes} CPU_IDs={cpus} GRES={gres}")
    }));
    lines.extend(job.memory_megabytes.map(|(amount, unit)| format!("MinMemory{}={}", per(unit), megabytes(amount))));
    lines.push(format!("Features={} OverSubscribe={}", null(&job.features), if job.exclusive { "NO" } else { "OK" }));
    let own = job.private.clone().unwrap_or_default();
    let optional = [
        ("Reservation", job.reservation.clone()),
        ("Command", own.command),
        ("WorkDir", own.directory),
        ("Comment", own.comment),
        ("StdErr", own.error),
        ("StdIn", own.input),
        ("StdOut", own.output),
        ("TresPerNode", job.gres.as_ref().map(|gres| format!("gres:{gres}"))),
    ];
    lines.extend(optional.into_iter().filter_map(|(key, value)| Some(format!("{key}={}", value?))));
    lines.push(format!("HpcJob={}/{}", job.user.namespace, job.object_name));
    lines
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

fn node(node: &Node) -> Vec<String> {
    let busy = match node.allocated {
        held if held.nodes == 0 => "IDLE",
        held if held.cpus < node.usable_cpus => "MIXED",
        _ => "ALLOCATED",
    };
    let state = match node.state {
        NodeState::Down => "DOWN".into(),
        NodeState::Draining | NodeState::Drained => format!("{busy}+DRAIN"),
        NodeState::Maintenance => format!("{busy}+MAINTENANCE+RESERVED"),
        NodeState::Reserved => format!("{busy}+RESERVED"),
        NodeState::Planned => format!("{busy}+PLANNED"),
        NodeState::Mixed | NodeState::Allocated | NodeState::Idle => busy.to_owned(),
    };
    let (held, held_memory) = (node.allocated, node.allocated.memory_megabytes.unwrap_or(0));
    let resources = |cpus: u64, memory: u64, gpus: u64| {
        let gpus = if gpus > 0 { format!(",gres/gpu={gpus}") } else { String::new() };
        if cpus == 0 && memory == 0 { String::new() } else { format!("cpu={cpus},mem={}{gpus}", megabytes(memory)) }
    };
    let mut lines = vec![
        format!("NodeName={} Arch={} CoresPerSocket={}", node.name, null(&node.architecture), node.cores_per_socket),
        format!("CPUAlloc={} CPUEfctv={} CPUTot={}", held.cpus, node.usable_cpus, node.cpus),
        format!("AvailableFeatures={}", list(&node.features).text),
        format!("ActiveFeatures={}", list(&node.features).text),
        format!("Gres={}", list(&node.gres).text),
        format!("RealMemory={} AllocMem={held_memory} Sockets={} Boards=1", node.memory_megabytes, node.sockets),
        format!("State={state} ThreadsPerCore={}", node.threads_per_core),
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
    let mut lines = vec![
        format!("PartitionName={}", partition.name),
        format!("AllowAccounts={} AllowQos={}", allowed(&partition.accounts), allowed(&partition.qoses)),
        format!("Default={default} QoS={}", qos.unwrap_or("N/A")),
        format!("DefaultTime={} GraceTime={}", span(partition.default_time_seconds, "NONE"), partition.grace_seconds),
        format!(
            "MaxNodes={most} MaxTime={} MinNodes={}",
            span(partition.max_time_seconds, "UNLIMITED"),
            least.unwrap_or(0)
        ),
        format!("Nodes={}", if hosts.is_empty() { "(null)".into() } else { hostlist::compress(&hosts) }),
        format!("PriorityJobFactor={} PriorityTier={tier} OverSubscribe={sharing}", partition.priority),
        format!("PreemptMode={}", partition.preempt_mode),
        format!("State={} TotalCPUs={cpus} TotalNodes={}", partition.state.to_ascii_uppercase(), nodes.len()),
    ];
    lines.extend(partition.default_memory_megabytes.map(|(amount, unit)| format!("DefMemPer{}={amount}", per(unit))));
    lines
}
