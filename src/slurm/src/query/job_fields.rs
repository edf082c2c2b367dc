//! What squeue can print.

use hpcq_protocol::records::{Flag, State};
use hpcq_types::time;
use jiff::Timestamp;

use super::columns::{Cell, Field, count, field, or_null, ranked, text};
use super::job_values::{self, least_cpus, priority};
use super::row::Row;
use super::{Caller, files, megabytes};

/// The fields that are read from the HpcJob itself, and so are known only for the caller's own jobs.
pub const PRIVATE: [&str; 8] =
    ["AllocNodes", "Command", "WorkDir", "Comment", "StdIn", "StdOut", "StdErr", "tres-bind"];

#[rustfmt::skip]
pub const FIELDS: &[Field<Row>] = &[
    field('a', "Account", "ACCOUNT", |row, _| or_null(&row.part.account)),
    field('A', "JobID", "JOBID", |row, _| count(row.id)),
    field('b', "tres-per-node", "TRES_PER_NODE", |row, _| tres_per(row, 1)),
    field('B', "BatchHost", "EXEC_HOST", |row, _| text(row.first_host().unwrap_or("n/a".into()))),
    field('c', "MinCpus", "MIN_CPUS", |row, _| count(least_cpus(row))),
    field('C', "NumCPUs", "CPUS", |row, _| count(row.size().cpus)),
    field('d', "MinTmpDisk", "MIN_TMP_DISK", |row, _| row.job.tmp_megabytes.map_or(count(0), |amount| ranked(amount, megabytes(amount)))),
    field('D', "NumNodes", "NODES", |row, _| count(row.size().nodes)),
    field('e', "EndTime", "END_TIME", |row, caller| date(row.end(), caller)),
    field('E', "Dependency", "DEPENDENCY", |row, _| or_null(&row.job.dependency)),
    field('f', "Feature", "FEATURES", |row, _| or_null(&row.job.features)),
    field('F', "ArrayJobID", "ARRAY_JOB_ID", |row, _| count(row.job.id)),
    field('g', "GroupName", "GROUP", |row, _| text(row.job.user.group())),
    field('G', "GroupID", "GROUP", |row, _| count(row.job.user.gid)),
    field('h', "OverSubscribe", "OVER_SUBSCRIBE", |row, _| text(job_values::oversubscribe(&row.job))),
    field('H', "Sockets", "SOCKETS_PER_NODE", |row, _| text(or_any(row.job.shape[0]))),
    field('I', "Cores", "CORES_PER_SOCKET", |row, _| text(or_any(row.job.shape[1]))),
    field('J', "Threads", "THREADS_PER_CORE", |row, _| text(or_any(row.job.shape[2]))),
    field('i', "JobArrayID", "JOBID", name),
    field('j', "Name", "NAME", |row, _| text(&row.job.name)),
    field('k', "Comment", "COMMENT", |row, _| or_null(&row.private(|own| &own.comment))),
    field('K', "ArrayTaskID", "ARRAY_TASK_ID", |row, caller| {
        ranked(row.tasks.first().unwrap_or(0), job_values::task_text(row, caller).unwrap_or("N/A".into()))
    }),
    field('l', "TimeLimit", "TIME_LIMIT", |row: &Row, _| span(row.part.time_limit_seconds, "NOT_SET")).uncut(),
    field('L', "TimeLeft", "TIME_LEFT", |row: &Row, caller| {
        span(row.part.time_limit_seconds.map(|limit| limit.saturating_sub(row.elapsed(caller).unwrap_or(0))), "NOT_SET")
    }).uncut(),
    field('m', "MinMemory", "MIN_MEMORY", |row, _| memory(row)),
    field('M', "TimeUsed", "TIME", |row: &Row, caller| span(row.elapsed(caller), "N/A")).uncut(),
    field('n', "ReqNodes", "REQ_NODES", |row, _| or_blank(&row.job.required_nodes)),
    field('N', "NodeList", "NODELIST", |row, _| or_blank(&row.part.node_list)),
    field('o', "Command", "COMMAND", |row, _| or_null(&row.private(|own| &own.command))),
    field('O', "Contiguous", "CONTIGUOUS", |row, _| count(row.job.has(Flag::Contiguous))),
    field('p', "Priority", "PRIORITY", |row, _| {
        ranked(priority(row), format!("{:.14}", priority(row) as f64 / f64::from(u32::MAX)))
    }),
    field('P', "Partition", "PARTITION", |row, _| or_null(&row.part.partition)),
    field('q', "QOS", "QOS", |row, _| or_null(&row.part.qos)),
    field('Q', "PriorityLong", "PRIORITY", |row, _| count(priority(row))),
    field('r', "Reason", "REASON", |row, _| text(job_values::reason(row))),
    field('R', "ReasonList", "NODELIST(REASON)", |row, _| match (&row.part.node_list, row.part.state) {
        (_, State::Pending | State::Failed | State::Timeout | State::Deadline) => text(format!("({})", job_values::reason(row))),
        (nodes, _) => or_blank(nodes),
    }),
    field('s', "Sluid", "SLUID", |_, _| text("N/A")),
    field('S', "StartTime", "START_TIME", |row, caller| date(row.start(), caller)),
    field('t', "StateCompact", "ST", |row, _| ranked(row.part.state as u8, row.part.state.names()[1])),
    field('T', "State", "STATE", |row, _| ranked(row.part.state as u8, row.part.state.names()[0])),
    field('u', "UserName", "USER", |row, _| text(&row.job.user.login)),
    field('U', "UserID", "UID", |row, _| count(row.job.user.uid)),
    field('v', "Reservation", "RESERVATION", |row, _| or_null(&row.job.reservation)),
    field('V', "SubmitTime", "SUBMIT_TIME", |row, caller| date(Some(row.job.submitted), caller)),
    field('w', "WCKey", "WCKEY", |row, _| or_null(&row.job.wckey)),
    field('W', "Licenses", "LICENSES", |row, _| or_null(&row.job.licenses)),
    field('X', "CoreSpec", "CORE_SPEC", |row, _| or_absent(row.job.core_spec.or(row.job.thread_spec))),
    field('x', "ExcNodes", "EXC_NODES", |row, _| or_blank(&row.job.excluded_nodes)),
    field('y', "Nice", "NICE", |row, _| count(row.job.nice)),
    field('Y', "SchedNodes", "SCHEDNODES", |row, _| or_null(&row.part.scheduled_nodes)),
    field('z', "sct", "S:C:T", |row, _| text(row.job.shape.map(or_any).join(":"))),
    field('Z', "WorkDir", "WORK_DIR", |row, _| or_null(&row.private(|own| &own.directory))),
    field(' ', "BatchFlag", "BATCH_FLAG", |row, _| count(row.job.batch)),
    field(' ', "LicensesAlloc", "LICENSES_ALLOC", |row, _| or_null(&job_values::licenses_held(row))),
    field(' ', "Cluster", "CLUSTER", |row, _| text(&row.job.cluster)),
    field(' ', "Deadline", "DEADLINE", |row, caller| date(row.job.deadline, caller)),
    field(' ', "cpus-per-task", "CPUS_PER_TASK", |row, _| count(row.job.cpus_per_task)),
    field(' ', "EligibleTime", "ELIGIBLE_TIME", |row, caller| date(row.eligible(), caller)),
    field(' ', "exit_code", "EXIT_CODE", |row, _| text(row.script_exit_code())),
    field(' ', "Gres", "TRES_PER_NODE", |row, _| tres_per(row, 1)),
    field(' ', "MaxNodes", "MAX_NODES", |row, _| count(job_values::max_nodes(row).unwrap_or(row.size().nodes))),
    field(' ', "MinTime", "TIME_MIN", |row, _| span(row.job.time_min_seconds, "0:00")),
    field(' ', "NumTasks", "TASKS", |row, _| count(row.job.tasks)),
    field(' ', "NTPerNode", "NTASKS_PER_NODE", |row, _| count(row.job.tasks_per_node.unwrap_or(0))),
    field(' ', "PendingTime", "PENDING_TIME", |row, caller| {
        row.waited(Some(row.job.submitted), caller).map_or_else(|| text("N/A"), count)
    }),
    field(' ', "Requeue", "REQUEUE", |row, _| count(row.job.requeue)),
    field(' ', "RestartCnt", "RESTART_COUNT", |row, _| count(row.part.restarts)),
    field(' ', "StdErr", "STDERR", |row, _| stream(row, 2)),
    field(' ', "StdIn", "STDIN", |row, _| stream(row, 0)),
    field(' ', "StdOut", "STDOUT", |row, _| stream(row, 1)),
    field(' ', "tres", "TRES_ALLOC", resources),
    field(' ', "tres-alloc", "TRES_ALLOC", resources),
    field(' ', "tres-bind", "TRES_BIND", |row, _| or_absent(job_values::tres_bind(row))),
    field(' ', "tres-per-job", "TRES_PER_JOB", |row, _| tres_per(row, 0)),
    field(' ', "tres-per-socket", "TRES_PER_SOCKET", |row, _| tres_per(row, 2)),
    field(' ', "tres-per-task", "TRES_PER_TASK", |row, _| tres_per(row, 3)),
    field(' ', "AccrueTime", "ACCRUE_TIME", |row, caller| date(job_values::accrues_since(row, caller), caller)),
    field(' ', "AllocNodes", "ALLOC_NODES", |row, _| or_null(&row.private(|own| &own.host))),
    field(' ', "CronJob", "CRON_JOB", |row, _| text(if row.job.cron.is_some() { "Yes" } else { "No" })),
    field(' ', "DelayBoot", "DELAY_BOOT", |_, _| text("0:00")),
    field(' ', "DerivedEC", "DERIVED_EC", |row, _| text(format!("{}:{}", row.derived_ending.0, row.derived_ending.1))),
    field(' ', "Exclusive", "EXCLUSIVE", |row, _| text(job_values::exclusive(&row.job))),
    field(' ', "LastSchedEval", "LAST_SCHED_EVAL", |row, caller| date(job_values::last_planned(row, caller), caller)),
    field(' ', "MaxCPUs", "MAX_CPUS", |row, _| count(row.size().cpus)),
    field(' ', "MCSLabel", "MCSLABEL", |row, _| or_null(&row.job.mcs_label)),
    field(' ', "mem-per-tres", "MEM_PER_TRES", |row, _| or_absent(job_values::memory_per_gpu(&row.job))),
    field(' ', "NTPerCore", "NTASKS_PER_CORE", |row, _| or_absent(row.job.tasks_per_core)),
    field(' ', "NTPerSocket", "NTASKS_PER_SOCKET", |row, _| or_absent(row.job.tasks_per_socket)),
    field(' ', "PreemptTime", "PREEMPT_TIME", |row, caller| date(job_values::preempted(row), caller)),
    field(' ', "Prefer", "PREFER", |row, _| or_null(&row.job.prefer)),
    field(' ', "Profile", "PROFILE", |_, _| text("NotSet")),
    field(' ', "SegmentSize", "SEGMENT_SIZE", |row, _| or_absent(row.job.segment_size)),
    field(' ', "Wait4Switch", "WAIT4SWITCH", |_, _| text("0:00")),
    null("admin_comment", "ADMIN_COMMENT"), null("system_comment", "SYSTEM_COMMENT"), null("Network", "NETWORK"),
    null("BurstBuffer", "BURST_BUFFER"), null("BurstBufferState", "BURST_BUFFER_STATE"), null("ClusterFeature", "CLUSTER_FEATURES"),
    null("Container", "CONTAINER"), null("ContainerID", "CONTAINERID"), null("ContainerType", "CONTAINERTYPE"),
    absent("HetJobID", "HET_JOB_ID"), absent("HetJobIDSet", "HET_JOB_ID_SET"), absent("HetJobOffset", "HET_JOB_OFFSET"),
    absent("cpus-per-tres", "CPUS_PER_TRES"), absent("tres-freq", "TRES_FREQ"), absent("ResizeTime", "RESIZE_TIME"),
    zero("AllocSID", "ALLOC_SID"), zero("AssocID", "ASSOC_ID"), zero("Reboot", "REBOOT"), zero("ReqSwitch", "REQ_SWITCH"),
    zero("BoardsPerNode", "BOARDS_PER_NODE"), zero("NTPerBoard", "NTASKS_PER_BOARD"), zero("SPerBoard", "SOCKETS_PER_BOARD"),
    unfederated("Origin", "ORIGIN"), unfederated("OriginRaw", "ORIGIN_RAW"),
    unfederated("SiblingsActive", "ACTIVE_SIBLINGS"), unfederated("SiblingsActiveRaw", "ACTIVE_SIBLINGS_RAW"),
    // The last header is misspelt in Slurm.
    unfederated("SiblingsViable", "VIABLE_SIBLINGS"), unfederated("SiblingsViableRaw", "VIALBLE_SIBLINGS_RAW"),
];

/// What stands in for some fields, each under the option that asks for it.
#[rustfmt::skip]
pub const VARIANTS: &[(&str, Field<Row>)] = &[
    ("expand-patterns", field(' ', "StdIn", "STDIN", |row, _| or_null(&files::paths(row)[0]))),
    ("expand-patterns", field(' ', "StdOut", "STDOUT", |row, _| or_null(&files::paths(row)[1]))),
    ("expand-patterns", field(' ', "StdErr", "STDERR", |row, _| or_null(&files::paths(row)[2]))),
    ("noconvert", field('m', "MinMemory", "MIN_MEMORY", |row, _| text(format!("{}M", memory(row).rank)))),
];

fn resources(row: &Row, _: &Caller) -> Cell {
    text(row.allocated_resources().unwrap_or_else(|| row.requested_resources()))
}

fn name(row: &Row, caller: &Caller) -> Cell {
    ranked((i128::from(row.job.id) << 32) | i128::from(row.tasks.first().unwrap_or(0)), job_values::name(row, caller))
}

pub fn or_blank(value: &Option<String>) -> Cell {
    text(value.as_deref().unwrap_or_default())
}

pub fn or_any(count: Option<u32>) -> String {
    count.map_or("*".into(), |count| count.to_string())
}

fn stream(row: &Row, number: usize) -> Cell {
    or_null(&files::patterns(row)[number])
}

fn tres_per(row: &Row, place: usize) -> Cell {
    or_absent(job_values::tres_per(&row.job)[place].clone())
}

fn or_absent(value: Option<impl ToString>) -> Cell {
    text(value.map_or("N/A".into(), |value| value.to_string()))
}

/// For what no job has here.
const fn null(name: &'static str, header: &'static str) -> Field<Row> {
    field(' ', name, header, |_, _| or_null(&None))
}

const fn absent(name: &'static str, header: &'static str) -> Field<Row> {
    field(' ', name, header, |_, _| text("N/A"))
}

const fn zero(name: &'static str, header: &'static str) -> Field<Row> {
    field(' ', name, header, |_, _| count(0))
}

const fn unfederated(name: &'static str, header: &'static str) -> Field<Row> {
    field(' ', name, header, |_, _| text("NA"))
}

fn memory(row: &Row) -> Cell {
    let size = row.size();
    let held = size.memory_megabytes.and_then(|total| total.checked_div(size.nodes));
    let amount = row.job.memory_megabytes.map(|(amount, _)| amount).or(held);
    amount.map_or_else(|| text("0"), |amount| ranked(amount, megabytes(amount)))
}

/// A time, which sorts last if it is not known.
fn date(moment: Option<Timestamp>, caller: &Caller) -> Cell {
    moment.map_or_else(|| ranked(i64::MAX, "N/A"), |moment| ranked(moment.as_second(), caller.date(moment)))
}

pub fn span(seconds: Option<u64>, absent: &str) -> Cell {
    seconds.map_or_else(|| ranked(u64::MAX, absent), |seconds| ranked(seconds, time::format(seconds)))
}
