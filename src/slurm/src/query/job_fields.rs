//! What squeue can print.

use jiff::Timestamp;

use super::columns::{Cell, Field, count, field, or_null, ranked, text};
use super::records::State;
use super::rows::Row;
use super::{Caller, megabytes};
use crate::time;

/// Those that come from the HpcJob itself, and so only for the caller's own.
pub const PRIVATE: [&str; 6] = ["Command", "WorkDir", "Comment", "StdIn", "StdOut", "StdErr"];

#[rustfmt::skip]
pub const FIELDS: &[Field<Row>] = &[
    field('a', "Account", "ACCOUNT", |row, _| or_null(&row.part.account)),
    field('A', "JobID", "JOBID", |row, _| count(row.id)),
    field('b', "tres-per-node", "TRES_PER_NODE", |row, _| gres(row)),
    field('B', "BatchHost", "EXEC_HOST", |row, _| text(first_host(row).unwrap_or("n/a".into()))),
    field('c', "MinCpus", "MIN_CPUS", |row, _| count(row.job.cpus_per_task)),
    field('C', "NumCPUs", "CPUS", |row, _| count(row.size().cpus)),
    field('D', "NumNodes", "NODES", |row, _| count(row.size().nodes)),
    field('e', "EndTime", "END_TIME", |row, caller| date(row.end(), caller)),
    field('E', "Dependency", "DEPENDENCY", |row, _| or_null(&row.job.dependency)),
    field('f', "Feature", "FEATURES", |row, _| or_null(&row.job.features)),
    field('F', "ArrayJobID", "ARRAY_JOB_ID", |row, _| count(row.job.id)),
    field('G', "GroupID", "GROUP", |row, _| count(row.job.user.gid)),
    field('h', "OverSubscribe", "OVER_SUBSCRIBE", |row, _| text(if row.job.exclusive { "NO" } else { "OK" })),
    field('i', "JobArrayID", "JOBID", name),
    field('j', "Name", "NAME", |row, _| text(&row.job.name)),
    field('k', "Comment", "COMMENT", |row, _| or_null(&row.private(|own| &own.comment))),
    field('K', "ArrayTaskID", "ARRAY_TASK_ID", |row, _| {
        ranked(row.tasks.first().unwrap_or(0), row.task_text().unwrap_or("N/A".into()))
    }),
    field('l', "TimeLimit", "TIME_LIMIT", |row, _| span(row.part.time_limit_seconds, "NOT_SET")),
    field('L', "TimeLeft", "TIME_LEFT", |row, caller| {
        span(row.part.time_limit_seconds.map(|limit| limit.saturating_sub(row.elapsed(caller).unwrap_or(0))), "NOT_SET")
    }),
    field('m', "MinMemory", "MIN_MEMORY", |row, _| memory(row)),
    field('M', "TimeUsed", "TIME", |row, caller| span(row.elapsed(caller), "N/A")),
    field('n', "ReqNodes", "REQ_NODES", |row, _| or_blank(&row.job.required_nodes)),
    field('N', "NodeList", "NODELIST", |row, _| or_blank(&row.part.node_list)),
    field('o', "Command", "COMMAND", |row, _| or_null(&row.private(|own| &own.command))),
    field('p', "Priority", "PRIORITY", |row, _| {
        ranked(priority(row), format!("{:.14}", priority(row) as f64 / f64::from(u32::MAX)))
    }),
    field('P', "Partition", "PARTITION", |row, _| or_null(&row.part.partition)),
    field('q', "QOS", "QOS", |row, _| or_null(&row.part.qos)),
    field('Q', "PriorityLong", "PRIORITY", |row, _| count(priority(row))),
    field('r', "Reason", "REASON", |row, _| text(row.reason())),
    field('R', "ReasonList", "NODELIST(REASON)", |row, _| match (&row.part.node_list, row.part.state) {
        (None, _) | (_, State::Pending | State::Failed | State::Timeout) => text(format!("({})", row.reason())),
        (Some(nodes), _) => text(nodes),
    }),
    field('S', "StartTime", "START_TIME", |row, caller| date(row.part.start, caller)),
    field('t', "StateCompact", "ST", |row, _| ranked(row.part.state as u8, row.part.state.names()[1])),
    field('T', "State", "STATE", |row, _| ranked(row.part.state as u8, row.part.state.names()[0])),
    field('u', "UserName", "USER", |row, _| text(&row.job.user.login)),
    field('U', "UserID", "UID", |row, _| count(row.job.user.uid)),
    field('v', "Reservation", "RESERVATION", |row, _| or_null(&row.job.reservation)),
    field('V', "SubmitTime", "SUBMIT_TIME", |row, caller| date(Some(row.job.submitted), caller)),
    field('x', "ExcNodes", "EXC_NODES", |row, _| or_blank(&row.job.excluded_nodes)),
    field('y', "Nice", "NICE", |row, _| count(row.job.nice)),
    // A booking's nodes change from one plan to the next, so none are promised.
    field('Y', "SchedNodes", "SCHEDNODES", |_, _| or_null(&None)),
    field('Z', "WorkDir", "WORK_DIR", |row, _| or_null(&row.private(|own| &own.directory))),
    field(' ', "cpus-per-task", "CPUS_PER_TASK", |row, _| count(row.job.cpus_per_task)),
    field(' ', "EligibleTime", "ELIGIBLE_TIME", |row, caller| date(row.job.begin.or(Some(row.job.submitted)), caller)),
    field(' ', "exit_code", "EXIT_CODE", |row, _| text(row.exit_code())),
    field(' ', "Gres", "TRES_PER_NODE", |row, _| gres(row)),
    field(' ', "MinTime", "TIME_MIN", |row, _| span(row.job.time_min_seconds, "N/A")),
    field(' ', "NumTasks", "TASKS", |row, _| count(row.job.tasks)),
    field(' ', "Requeue", "REQUEUE", |row, _| count(row.job.requeue)),
    field(' ', "RestartCnt", "RESTART_COUNT", |row, _| count(row.part.restarts)),
    field(' ', "StdErr", "STDERR", |row, _| or_null(&row.private(|own| &own.error))),
    field(' ', "StdIn", "STDIN", |row, _| or_null(&row.private(|own| &own.input))),
    field(' ', "StdOut", "STDOUT", |row, _| or_null(&row.private(|own| &own.output))),
    field(' ', "tres", "TRES_ALLOC", |row, _| text(row.resources(row.size()))),
    field(' ', "tres-alloc", "TRES_ALLOC", |row, _| text(row.resources(row.size()))),
];

pub fn name(row: &Row, _: &Caller) -> Cell {
    ranked((i128::from(row.job.id) << 32) | i128::from(row.tasks.first().unwrap_or(0)), row.name())
}

pub fn or_blank(value: &Option<String>) -> Cell {
    text(value.as_deref().unwrap_or_default())
}

pub fn priority(row: &Row) -> i64 {
    row.part.priority.map_or(0, |priority| priority.total)
}

pub fn first_host(row: &Row) -> Option<String> {
    crate::hostlist::expand(row.part.node_list.as_deref()?).ok()?.into_iter().next()
}

fn gres(row: &Row) -> Cell {
    text(row.job.gres.as_ref().map_or("N/A".into(), |gres| format!("gres:{gres}")))
}

fn memory(row: &Row) -> Cell {
    let size = row.size();
    let held = size.memory_megabytes.and_then(|total| total.checked_div(size.nodes));
    let amount = row.job.memory_megabytes.map(|(amount, _)| amount).or(held);
    amount.map_or_else(|| text("0"), |amount| ranked(amount, megabytes(amount)))
}

/// What is not known sorts last.
fn date(moment: Option<Timestamp>, caller: &Caller) -> Cell {
    moment.map_or_else(|| ranked(i64::MAX, "N/A"), |moment| ranked(moment.as_second(), caller.date(moment)))
}

pub fn span(seconds: Option<u64>, absent: &str) -> Cell {
    seconds.map_or_else(|| ranked(u64::MAX, absent), |seconds| ranked(seconds, time::format(seconds)))
}
