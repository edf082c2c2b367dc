//! What `squeue --steps` can print.

use hpcq_protocol::history::StepId;

use super::Caller;
use super::columns::{Cell, Field, count, field, or_null, ranked, text};
use super::job_fields::span;
use super::steps::Running;

#[rustfmt::skip]
pub const FIELDS: &[Field<Running>] = &[
    field('A', "NumTasks", "TASKS", |it, _| count(it.step.tasks)),
    // This header and that of tres-per-job are mixed up in Slurm.
    field('b', "tres-per-node", "TRES_PER_JOB", |_, _| or_null(&None)),
    field('i', "StepID", "STEPID", name),
    field('j', "StepName", "NAME", |it, _| text(&it.step.name)),
    field('l', "TimeLimit", "TIME_LIMIT", |it: &Running, _| span(it.step.time_limit_seconds, "UNLIMITED")).uncut(),
    field('M', "TimeUsed", "TIME", |it: &Running, caller| span(Some(it.elapsed(caller)), "")).uncut(),
    field('N', "Nodes", "NODELIST", |it, _| text(&it.step.node_list)),
    field('P', "Partition", "PARTITION", |it, _| or_null(&it.task.part.partition)),
    field('S', "StartTime", "START_TIME", |it, caller| ranked(it.step.start.as_second(), caller.date(it.step.start))),
    field('u', "UserName", "USER", |it, _| text(&it.task.job.user.login)),
    field('U', "UserID", "UID", |it, _| count(it.task.job.user.uid)),
    field(' ', "ArrayJobID", "ARRAY_JOB_ID", |it, _| count(it.index().map_or(0, |_| it.task.job.id))),
    field(' ', "ArrayTaskID", "ARRAY_TASK_ID", |it, _| it.index().map_or(text("N/A"), count)),
    field(' ', "Cluster", "CLUSTER", |it, _| text(&it.task.job.cluster)),
    field(' ', "CPUFreq", "CPU_FREQ", |it, _| text(if it.step.id == StepId::Batch { "0-0:0" } else { "Unknown-Unknown:Unknown" })),
    field(' ', "JobID", "JOB_ID", |it, _| count(it.task.id)),
    field(' ', "NumCPUs", "NUM_CPUS", |it, _| count(it.cpus())),
    field(' ', "StepState", "STATE", |it, _| text(it.state())),
    blank("StdErr", "STDERR"), blank("StdIn", "STDIN"), blank("StdOut", "STDOUT"),
    null("Container", "CONTAINER"), null("ContainerID", "CONTAINERID"), null("ContainerType", "CONTAINERTYPE"),
    null("Network", "NETWORK"), null("ResvPorts", "RESV_PORTS"),
    null("cpus-per-tres", "CPUS_PER_TRES"), null("mem-per-tres", "MEM_PER_TRES"), null("tres-bind", "TRES_BIND"),
    null("tres-freq", "TRES_FREQ"), null("tres-per-job", "TRES_PER_STEP"), null("tres-per-socket", "TRES_PER_SOCKET"),
    null("tres-per-step", "TRES_PER_STEP"), null("tres-per-task", "TRES_PER_TASK"),
];

/// For what a step does not report.
const fn null(name: &'static str, header: &'static str) -> Field<Running> {
    field(' ', name, header, |_, _| or_null(&None))
}

const fn blank(name: &'static str, header: &'static str) -> Field<Running> {
    field(' ', name, header, |_, _| Cell::default())
}

/// A job's script sorts after its other steps.
fn name(running: &Running, _: &Caller) -> Cell {
    let place = if let StepId::Number(number) = running.step.id { number } else { u32::MAX };
    ranked((i128::from(running.task.id) << 32) | i128::from(place), running.name())
}
