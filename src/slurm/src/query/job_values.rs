//! What squeue, `scontrol show job` and their JSON all say of a job.

use hpcq_protocol::records::{Flag, Job, Per, Private, State};
use itertools::Itertools;
use jiff::Timestamp;

use super::row::Row;
use super::{Caller, commas};

/// As `strsignal` has them, from 1.
const SIGNALS: &str = "Hangup,Interrupt,Quit,Illegal instruction,Trace/breakpoint trap,Aborted,Bus error,\
    Floating point exception,Killed,User defined signal 1,Segmentation fault,User defined signal 2,Broken pipe,\
    Alarm clock,Terminated";

/// Tools take 0 for a held job, so any other has at least 1.
pub fn priority(row: &Row) -> i64 {
    let is_held = row.is_held() && row.started().is_none();
    if is_held { 0 } else { row.part.priority.map_or(1, |priority| priority.total.max(1)) }
}

/// The code, or the signal that killed its script.
pub fn reason(row: &Row) -> String {
    let Some(signal) = row.signal().filter(|_| row.reason() == "NonZeroExitCode") else { return row.reason().into() };
    let name = SIGNALS.split(',').nth(signal as usize - 1).map_or(format!("Signal {signal}"), String::from);
    format!("RaisedSignal:{signal}({name})")
}

/// An array's tasks, cut to the length in `SLURM_BITSTR_LEN` if there is one.
pub fn task_text(row: &Row, caller: &Caller) -> Option<String> {
    let text = row.task_text()?;
    let (tasks, throttle) = text.split_at(text.find('%').unwrap_or(text.len()));
    match caller.variable("SLURM_BITSTR_LEN").and_then(|most| most.parse::<usize>().ok()) {
        Some(most @ 4..) if row.is_group && tasks.len() + 3 > most => {
            Some(format!("{}...{throttle}", &tasks[..most - 4]))
        }
        _ => Some(text),
    }
}

/// Such as `41`, `41_3` or `41_[3-5%2]`.
pub fn name(row: &Row, caller: &Caller) -> String {
    task_text(row, caller).filter(|_| row.is_group).map_or_else(|| row.name(), |it| format!("{}_[{it}]", row.job.id))
}

/// Since when its age has counted.
pub fn accrues_since(row: &Row, caller: &Caller) -> Option<Timestamp> {
    row.eligible().filter(|since| *since <= caller.now.timestamp())
}

/// The planner looks at each eligible job in every cycle.
pub fn last_planned(row: &Row, caller: &Caller) -> Option<Timestamp> {
    match row.part.state {
        State::Pending if accrues_since(row, caller).is_some() => Some(caller.now.timestamp()),
        _ => row.started().or(Some(row.job.submitted)),
    }
}

pub fn preempted(row: &Row) -> Option<Timestamp> {
    row.part.end.filter(|_| row.part.state == State::Preempted)
}

pub fn seconds_before_suspension(row: &Row, caller: &Caller) -> u64 {
    row.part.suspended_since.and_then(|_| row.elapsed(caller)).unwrap_or(0)
}

/// The fewest CPUs that the job needs on any one node.
pub fn least_cpus(row: &Row) -> u64 {
    let tasks = row.job.tasks_per_node.filter(|_| !row.job.has(Flag::Overcommit)).unwrap_or(1);
    (u64::from(row.job.cpus_per_task) * u64::from(tasks)).max(row.job.min_cpus.unwrap_or(0).into())
}

/// The most nodes that a waiting job takes, if it has said so or has counted its tasks.
pub fn max_nodes(row: &Row) -> Option<u64> {
    let job = &row.job;
    let most = job.max_nodes.map(u64::from).or(job.has(Flag::Tasks).then_some(job.tasks));
    most.filter(|_| row.part.state == State::Pending)
}

pub fn exclusive(job: &Job) -> &'static str {
    let kinds = [(job.exclusive, "NODE"), (job.has(Flag::ExclusiveUser), "USER"), (job.has(Flag::ExclusiveMcs), "MCS")];
    kinds.into_iter().find_map(|(is_it, name)| is_it.then_some(name)).unwrap_or("NO")
}

pub fn oversubscribe(job: &Job) -> &'static str {
    if job.has(Flag::Oversubscribe) { "YES" } else { "NO" }
}

pub fn licenses_held(row: &Row) -> Option<String> {
    row.job.licenses.clone().filter(|_| row.part.node_list.is_some())
}

/// What it asked for in all, and for each node, socket and task.
pub fn tres_per(job: &Job) -> [Option<String>; 4] {
    let named = |gres: &Option<String>, sign: char| {
        let item = |item: &str| item.rsplit_once(':').map(|(name, count)| format!("gres/{name}{sign}{count}"));
        Some(gres.as_ref()?.split(',').filter_map(item).join(","))
    };
    let cpus = job.has(Flag::Cpus).then(|| format!("cpu={}", job.cpus_per_task));
    let per_task = Some(commas([cpus, named(&job.gres_per_task, '=')])).filter(|text| !text.is_empty());
    [named(&job.gres_per_job, ':'), named(&job.gres, ':'), named(&job.gres_per_socket, ':'), per_task]
}

pub fn memory_per_gpu(job: &Job) -> Option<String> {
    job.memory_megabytes.filter(|(_, per)| *per == Per::Gpu).map(|(amount, _)| format!("gres/gpu:{amount}"))
}

pub fn tres_bind(row: &Row) -> Option<String> {
    row.private(|own| &own.gpu_bind).map(|binding| format!("gres/gpu:{binding}"))
}

/// With `ALL` spelt out.
pub fn mail_types(own: &Private) -> Vec<String> {
    let all = own.mail_type.as_deref().unwrap_or_default().to_ascii_uppercase();
    let all = all.replace("ALL", "INVALID_DEPEND,BEGIN,END,FAIL,REQUEUE,STAGE_OUT");
    all.split(',').filter(|name| !["", "NONE"].contains(name)).unique().map(String::from).collect()
}
