//! What squeue can print.

use hpcq_protocol::records::State;
use hpcq_types::time;
use jiff::Timestamp;

use super::columns::{Cell, Field, count, field, or_null, ranked, text};
use super::row::Row;
use super::{Caller, files, megabytes};

/// The fields that are read from the HpcJob itself, and so are known only for the caller's own jobs.
pub const PRIVATE: [&str; 6] = ["Command", "WorkDir", "Comment", "StdIn", "StdOut", "StdErr"];

#[rustfmt::skip]
pub const FIELDS: &[Field<Row>] = &[
    field('a', "Account", "ACCOUNT", |row, _| or_null(&row.part.account)),
    field('A', "JobID", "JOBID", |row, _| count(row.id)),
    field('b', "tres-per-node", "TRES_PER_NODE", |row, _| gres(&row.job.gres)),
    field('B', "BatchHost", "EXEC_HOST", |row, _| text(row.first_host().unwrap_or("n/a".into()))),
    field('c', "MinCpus", "MIN_CPUS", |row, _| count(least_cpus(row))),
    field('C', "NumCPUs", "CPUS", |row, _| count(row.size().cpus)),
    field('d', "MinTmpDisk", "MIN_TMP_DISK", |_, _| count(0)),
    field('D', "NumNodes", "NODES", |row, _| count(row.size().nodes)),
    field('e', "EndTime", "END_TIME", |row, caller| date(row.end(), caller)),
    field('E', "Dependency", "DEPENDENCY", |row, _| or_null(&row.job.dependency)),
    field('f', "Feature", "FEATURES", |row, _| or_null(&row.job.features)),
    field('F', "ArrayJobID", "ARRAY_JOB_ID", |row, _| count(row.job.id)),
    field('g', "GroupName", "GROUP", |row, _| text(row.job.user.group())),
    field('G', "GroupID", "GROUP", |row, _| count(row.job.user.gid)),
    field('h', "OverSubscribe", "OVER_SUBSCRIBE", |row, _| text(if row.job.exclusive { "NO" } else { "OK" })),
    field('H', "Sockets", "SOCKETS_PER_NODE", |row, _| text(or_any(row.job.shape[0]))),
    field('I', "Cores", "CORES_PER_SOCKET", |row, _| text(or_any(row.job.shape[1]))),
    field('J', "Threads", "THREADS_PER_CORE", |row, _| text(or_any(row.job.shape[2]))),
    field('i', "JobArrayID", "JOBID", name),
    field('j', "Name", "NAME", |row, _| text(&row.job.name)),
    field('k', "Comment", "COMMENT", |row, _| or_null(&row.private(|own| &own.comment))),
    field('K', "ArrayTaskID", "ARRAY_TASK_ID", |row, _| {
        ranked(row.tasks.first().unwrap_or(0), row.task_text().unwrap_or("N/A".into()))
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
    field('O', "Contiguous", "CONTIGUOUS", |_, _| count(0)),
    field('p', "Priority", "PRIORITY", |row, _| {
        ranked(priority(row), format!("{:.14}", priority(row) as f64 / f64::from(u32::MAX)))
    }),
    field('P', "Partition", "PARTITION", |row, _| or_null(&row.part.partition)),
    field('q', "QOS", "QOS", |row, _| or_null(&row.part.qos)),
    field('Q', "PriorityLong", "PRIORITY", |row, _| count(priority(row))),
    field('r', "Reason", "REASON", |row, _| text(row.reason())),
    field('R', "ReasonList", "NODELIST(REASON)", |row, _| match (&row.part.node_list, row.part.state) {
        (_, State::Pending | State::Failed | State::Timeout) => text(format!("({})", row.reason())),
        (nodes, _) => or_blank(nodes),
    }),
    // Slurm prints nothing for this letter, but it still takes a column in `%all`.
    field('s', "", "", |_, _| text("")),
    field('S', "StartTime", "START_TIME", |row, caller| date(row.start(), caller)),
    field('t', "StateCompact", "ST", |row, _| ranked(row.part.state as u8, row.part.state.names()[1])),
    field('T', "State", "STATE", |row, _| ranked(row.part.state as u8, row.part.state.names()[0])),
    field('u', "UserName", "USER", |row, _| text(&row.job.user.login)),
    field('U', "UserID", "UID", |row, _| count(row.job.user.uid)),
    field('v', "Reservation", "RESERVATION", |row, _| or_null(&row.job.reservation)),
    field('V', "SubmitTime", "SUBMIT_TIME", |row, caller| date(Some(row.job.submitted), caller)),
    field('w', "WCKey", "WCKEY", |_, _| or_null(&None)),
    field('W', "Licenses", "LICENSES", |row, _| or_null(&row.job.licenses)),
    field('X', "CoreSpec", "CORE_SPEC", |_, _| text("N/A")),
    field('x', "ExcNodes", "EXC_NODES", |row, _| or_blank(&row.job.excluded_nodes)),
    field('y', "Nice", "NICE", |row, _| count(row.job.nice)),
    // The nodes planned for a waiting job change from one cycle to the next, so none are shown.
    field('Y', "SchedNodes", "SCHEDNODES", |_, _| or_null(&None)),
    field('z', "sct", "S:C:T", |row, _| text(row.job.shape.map(or_any).join(":"))),
    field('Z', "WorkDir", "WORK_DIR", |row, _| or_null(&row.private(|own| &own.directory))),
    field(' ', "BatchFlag", "BATCH_FLAG", |row, _| count(row.job.batch)),
    field(' ', "LicensesAlloc", "LICENSES_ALLOC", |row, _| or_null(&row.job.licenses.clone().filter(|_| row.part.node_list.is_some()))),
    field(' ', "Cluster", "CLUSTER", |row, _| text(&row.job.cluster)),
    field(' ', "Deadline", "DEADLINE", |_, _| text("N/A")),
    field(' ', "cpus-per-task", "CPUS_PER_TASK", |row, _| count(row.job.cpus_per_task)),
    field(' ', "EligibleTime", "ELIGIBLE_TIME", |row, caller| date(row.eligible(), caller)),
    // A wait status: the exit code times 256, plus the signal.
    field(' ', "exit_code", "EXIT_CODE", |row, _| row.ending().map(|(code, signal)| count(code.saturating_mul(256) | signal)).unwrap_or_default()),
    field(' ', "Gres", "TRES_PER_NODE", |row, _| gres(&row.job.gres)),
    field(' ', "MaxNodes", "MAX_NODES", |row, _| count(row.job.max_nodes.map_or(row.size().nodes, u64::from))),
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
    field(' ', "tres", "TRES_ALLOC", |row, _| text(row.resources())),
    field(' ', "tres-alloc", "TRES_ALLOC", |row, _| text(row.resources())),
    field(' ', "tres-per-job", "TRES_PER_JOB", |row, _| gres(&row.job.gres_per_job)),
    field(' ', "tres-per-task", "TRES_PER_TASK", |row, _| gres(&row.job.gres_per_task)),
];

fn name(row: &Row, _: &Caller) -> Cell {
    ranked((i128::from(row.job.id) << 32) | i128::from(row.tasks.first().unwrap_or(0)), row.name())
}

pub fn or_blank(value: &Option<String>) -> Cell {
    text(value.as_deref().unwrap_or_default())
}

/// The priority to show. Tools take 0 for a held job, and expect nothing below that.
pub fn priority(row: &Row) -> i64 {
    row.part.priority.filter(|_| !row.job.held).map_or(0, |priority| priority.total.max(0))
}

pub fn or_any(count: Option<u32>) -> String {
    count.map_or("*".into(), |count| count.to_string())
}

/// The fewest CPUs that the job needs on any one node.
pub fn least_cpus(row: &Row) -> u64 {
    u64::from(row.job.cpus_per_task) * u64::from(row.job.tasks_per_node.unwrap_or(1))
}

fn stream(row: &Row, number: usize) -> Cell {
    or_null(&files::patterns(row).map(|paths| paths[number].clone()))
}

fn gres(gres: &Option<String>) -> Cell {
    text(gres.as_ref().map_or("N/A".into(), |gres| format!("gres:{gres}")))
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
