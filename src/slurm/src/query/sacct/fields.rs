//! What sacct can print, on a job's line and on a step's.

use hpcq_protocol::records::{Private, Size};
use hpcq_types::time;
use jiff::Timestamp;

use super::line::{Ending, Line};
use super::units::MEGABYTES;
use super::usage::Figure::{Average, Least, LeastNode, LeastTask, Most, MostNode, MostTask, Total};
use super::usage::Kind::{Cpu, Pages, Read, Resident, Virtual, Written};
use super::usage::{IN, OUT, disk, list, one};
use crate::query::columns::{Cell, count, text};
use crate::query::job_fields::or_blank;
use crate::query::row::Row;
use crate::query::table::{Field, field};
use crate::query::{Caller, commas};

/// In Slurm's order, which decides what a shortened name means.
#[rustfmt::skip]
pub const FIELDS: &[Field<Line>] = &[
    field("Account", 10, |line, _| or_blank(&line.row.part.account)),
    blank("AdminComment", 15),
    field("AllocCPUS", 10, |line, _| raw(line.allocated().map(|size| size.cpus))),
    field("AllocNodes", 10, |line, _| raw(line.allocated().map(|size| size.nodes).or(line.nodes()))),
    field("AllocTRES", 10, |line, _| or_blank(&line.allocated().filter(|size| size.nodes > 0).map(|size| resources(line, size)))),
    blank("AssocID", 7),
    field("AveCPU", 10, |line, _| one(line, Cpu, Average)),
    blank("AveCPUFreq", 10),
    field("AveDiskRead", 14, |line, _| disk(line, Read, Average)),
    field("AveDiskWrite", 14, |line, _| disk(line, Written, Average)),
    field("AvePages", 10, |line, _| one(line, Pages, Average)),
    field("AveRSS", 10, |line, _| one(line, Resident, Average)),
    field("AveVMSize", 10, |line, _| one(line, Virtual, Average)),
    blank("BlockID", 16),
    field("Cluster", 10, |line, _| text(&line.row.job.cluster)),
    field("Comment", 14, |line, _| private(line, |own| &own.comment)),
    field("Constraints", 19, |line, _| of_job(line, |row| or_blank(&row.job.features))),
    blank("ConsumedEnergy", 14), blank("ConsumedEnergyRaw", 17), blank("Container", 19),
    field("CPUTime", 10, |line, caller| span(cpu_seconds(line, caller))),
    field("CPUTimeRAW", 10, |line, caller| raw(cpu_seconds(line, caller))),
    blank("DBIndex", -21),
    field("DerivedExitCode", 15, |line, _| of_job(line, |_| ending(Some(line.derived_ending())))),
    field("Elapsed", 10, |line, caller| span(line.elapsed(caller))),
    field("ElapsedRaw", 10, |line, caller| raw(line.elapsed(caller))),
    field("Eligible", 19, |line, caller| date(line.eligible, caller)),
    field("End", 19, |line, caller| date(line.row.part.end.filter(|_| line.row.has_times()), caller)),
    field("Exclusive", 14, |line, _| of_job(line, |row| text(if row.job.exclusive { "NODE" } else { "NO" }))),
    field("ExitCode", 8, |line, _| ending(line.ending)),
    field("Extra", 14, |line, _| private(line, |own| &own.extra)),
    field("FailedNode", 8, |line, _| of_job(line, |_| or_blank(&line.failed_node()))),
    blank("Flags", 19),
    field("GID", 6, |line, _| of_job(line, |row| count(row.job.user.gid))),
    field("Group", 9, |line, _| of_job(line, |row| text(row.job.user.group()))),
    field("JobID", -12, |line, _| text(line.name(false))),
    field("JobIDRaw", -12, |line, _| text(line.name(true))),
    field("JobName", 10, |line, _| text(line.step.as_ref().map_or(&line.row.job.name, |step| &step.name))),
    blank("Layout", 9),
    field("Licenses", 10, |line, _| of_job(line, |row| or_blank(&row.job.licenses))),
    field("MaxDiskRead", 12, |line, _| disk(line, Read, Most)),
    field("MaxDiskReadNode", 15, |line, _| one(line, Read, MostNode)),
    field("MaxDiskReadTask", 15, |line, _| one(line, Read, MostTask)),
    field("MaxDiskWrite", 12, |line, _| disk(line, Written, Most)),
    field("MaxDiskWriteNode", 16, |line, _| one(line, Written, MostNode)),
    field("MaxDiskWriteTask", 16, |line, _| one(line, Written, MostTask)),
    field("MaxPages", 8, |line, _| one(line, Pages, Most)),
    field("MaxPagesNode", 12, |line, _| one(line, Pages, MostNode)),
    field("MaxPagesTask", 14, |line, _| one(line, Pages, MostTask)),
    field("MaxRSS", 10, |line, _| one(line, Resident, Most)),
    field("MaxRSSNode", 10, |line, _| one(line, Resident, MostNode)),
    field("MaxRSSTask", 10, |line, _| one(line, Resident, MostTask)),
    field("MaxVMSize", 10, |line, _| one(line, Virtual, Most)),
    field("MaxVMSizeNode", 14, |line, _| one(line, Virtual, MostNode)),
    field("MaxVMSizeTask", 14, |line, _| one(line, Virtual, MostTask)),
    field("McsLabel", 12, |line, _| of_job(line, |row| or_blank(&row.job.mcs_label))),
    field("MinCPU", 10, |line, _| one(line, Cpu, Least)),
    field("MinCPUNode", 10, |line, _| one(line, Cpu, LeastNode)),
    field("MinCPUTask", 10, |line, _| one(line, Cpu, LeastTask)),
    field("NCPUS", 10, |line, _| raw(line.allocated().map(|size| size.cpus))),
    field("NNodes", 8, |line, _| raw(line.nodes())),
    field("NodeList", 15, |line, _| text(line.row.part.node_list.as_deref().unwrap_or("None assigned"))),
    field("NTasks", 8, |line, _| raw(line.step.as_ref().map(|step| step.tasks))),
    blank("OriginalSLUID", 14),
    field("OverSubscribe", 14, |line, _| of_job(line, |_| text("NO"))),
    field("Partition", 10, |line, _| of_job(line, |row| or_blank(&row.part.partition))),
    field("Planned", 10, planned),
    field("PlannedCPU", 10, |line, caller| span(planned_cpu_seconds(line, caller))),
    field("PlannedCPURAW", 13, |line, caller| raw(planned_cpu_seconds(line, caller))),
    field("Priority", 10, |line, _| of_job(line, |row| row.part.priority.map(|it| count(it.total)).unwrap_or_default())),
    field("QOS", 10, |line, _| of_job(line, |row| or_blank(&row.part.qos))),
    blank("QOSRAW", 6), blank("QOSREQ", 10),
    field("Reason", 22, |line, _| of_job(line, |_| text(line.reason()))),
    unknown("ReqCPUFreq", 10), unknown("ReqCPUFreqGov", 13), unknown("ReqCPUFreqMax", 13), unknown("ReqCPUFreqMin", 13),
    field("ReqCPUS", 8, |line, _| raw(requested(line).map(|size| size.cpus))),
    field("ReqMem", 10, |line, _| of_job(line, |row| or_blank(&memory(line, row.job.requested)))),
    field("ReqNodes", 8, |line, _| raw(requested(line).map(|size| size.nodes))),
    field("ReqTRES", 10, |line, _| of_job(line, |row| text(resources(line, row.job.requested)))),
    field("Reservation", 20, |line, _| of_job(line, |row| or_blank(&row.job.reservation))),
    blank("ReservationId", 8),
    field("ReqReservation", 20, |line, _| of_job(line, |row| or_blank(&row.job.reservation))),
    field("Restarts", 8, |line, _| of_job(line, |row| count(row.part.restarts))),
    field("SegmentSize", 11, |line, _| of_job(line, |row| row.job.segment_size.map(count).unwrap_or_default())),
    blank("SLUID", 14),
    field("Start", 19, |line, caller| match line.row.started() {
        None if line.row.part.state.is_finished() && line.row.has_times() => text("None"),
        start => date(start, caller),
    }),
    field("State", 10, |line, _| match line.entry.cancelled_by.as_ref().and_then(|actor| actor.uid) {
        Some(uid) if line.step.is_none() && line.state() == "CANCELLED" => text(format!("CANCELLED by {uid}")),
        _ => text(line.state()),
    }),
    field("StdErr", 20, |line, _| private(line, |own| &own.error)),
    field("StdIn", 20, |line, _| private(line, |own| &own.input)),
    field("StdOut", 20, |line, _| private(line, |own| &own.output)),
    // A step is submitted as it starts.
    field("Submit", 19, |line, caller| date(if line.step.is_some() { line.eligible } else { Some(line.row.job.submitted) }, caller)),
    field("SubmitLine", 20, |line, _| match &line.step {
        Some(step) => or_blank(&step.submit_line),
        None => private(line, |own| &own.submit_line),
    }),
    field("Suspended", 10, |line, caller| span(Some(line.suspended(caller)))),
    blank("SystemComment", 15),
    field("SystemCPU", 10, |line, _| cpu_time(line.cpu_milliseconds().1)),
    field("Timelimit", 10, |line, _| time_limit(line, time::format_padded)),
    field("TimelimitRaw", 10, |line, _| time_limit(line, |seconds| seconds.div_ceil(60).to_string())),
    field("TotalCPU", 10, |line, _| {
        let (user, system) = line.cpu_milliseconds();
        cpu_time(user.saturating_add(system))
    }),
    field("TRESUsageInAve", 14, |line, _| list(line, IN, Average)),
    field("TRESUsageInMax", 14, |line, _| list(line, IN, Most)),
    field("TRESUsageInMaxNode", 18, |line, _| list(line, IN, MostNode)),
    field("TRESUsageInMaxTask", 18, |line, _| list(line, IN, MostTask)),
    field("TRESUsageInMin", 14, |line, _| list(line, IN, Least)),
    field("TRESUsageInMinNode", 18, |line, _| list(line, IN, LeastNode)),
    field("TRESUsageInMinTask", 18, |line, _| list(line, IN, LeastTask)),
    field("TRESUsageInTot", 14, |line, _| list(line, IN, Total)),
    field("TRESUsageOutAve", 15, |line, _| list(line, OUT, Average)),
    field("TRESUsageOutMax", 15, |line, _| list(line, OUT, Most)),
    field("TRESUsageOutMaxNode", 19, |line, _| list(line, OUT, MostNode)),
    field("TRESUsageOutMaxTask", 19, |line, _| list(line, OUT, MostTask)),
    field("TRESUsageOutMin", 15, |line, _| list(line, OUT, Least)),
    field("TRESUsageOutMinNode", 19, |line, _| list(line, OUT, LeastNode)),
    field("TRESUsageOutMinTask", 19, |line, _| list(line, OUT, LeastTask)),
    field("TRESUsageOutTot", 15, |line, _| list(line, OUT, Total)),
    field("UID", 6, |line, _| of_job(line, |row| count(row.job.user.uid))),
    field("User", 9, |line, _| of_job(line, |row| text(&row.job.user.login))),
    field("UserCPU", 10, |line, _| cpu_time(line.cpu_milliseconds().0)),
    field("WCKey", 10, |line, _| of_job(line, |row| or_blank(&row.job.wckey))),
    blank("WCKeyID", 10),
    field("WorkDir", 20, |line, _| private(line, |own| &own.directory)),
    // What Slurm 22.05 calls the three Planned fields.
    field("Reserved", 10, planned).unlisted(),
    field("ResvCPU", 10, |line, caller| span(planned_cpu_seconds(line, caller))).unlisted(),
    field("ResvCPURAW", 10, |line, caller| raw(planned_cpu_seconds(line, caller))).unlisted(),
];

/// A field for something that hpcq lacks. So does a Slurm that is not set up for it, and scripts cope with blanks.
const fn blank(name: &'static str, width: isize) -> Field<Line> {
    field(name, width, |_, _| Cell::default())
}

/// A field for a CPU frequency, which no job can ask for.
const fn unknown(name: &'static str, width: isize) -> Field<Line> {
    field(name, width, |_, _| text("Unknown"))
}

fn of_job(line: &Line, read: impl Fn(&Row) -> Cell) -> Cell {
    if line.step.is_some() { Cell::default() } else { read(&line.row) }
}

fn private(line: &Line, read: fn(&Private) -> &Option<String>) -> Cell {
    of_job(line, |row| or_blank(&row.private(read)))
}

fn requested(line: &Line) -> Option<Size> {
    if line.step.is_some() { line.allocated() } else { Some(line.row.job.requested) }
}

fn cpu_seconds(line: &Line, caller: &Caller) -> Option<u64> {
    if line.step.is_none() && !line.entry.departures.is_empty() {
        return Some(line.entry.cpu_seconds());
    }
    Some(line.elapsed(caller)?.saturating_mul(line.allocated()?.cpus))
}

fn planned(line: &Line, caller: &Caller) -> Cell {
    of_job(line, |row| span(row.waited(line.eligible, caller)))
}

fn planned_cpu_seconds(line: &Line, caller: &Caller) -> Option<u64> {
    let waited = line.row.waited(line.eligible, caller).filter(|_| line.step.is_none())?;
    Some(waited.saturating_mul(line.row.job.requested.cpus))
}

/// Only an imported job can have run without one.
fn time_limit(line: &Line, write: fn(u64) -> String) -> Cell {
    match line.row.part.time_limit_seconds {
        Some(seconds) => text(write(seconds)),
        None if line.step.is_some() || !line.entry.imported => Cell::default(),
        None => text(if line.row.part.never_ran { "Partition_Limit" } else { "UNLIMITED" }),
    }
}

fn memory(line: &Line, size: Size) -> Option<String> {
    size.memory_megabytes.map(|amount| line.units.write(amount as f64, MEGABYTES))
}

fn resources(line: &Line, size: Size) -> String {
    let billing = line.row.part.billing.or(line.row.job.requested_billing);
    commas([
        billing.filter(|_| line.step.is_none()).map(|billing| format!("billing={}", billing.floor())),
        Some(format!("cpu={}", size.cpus)),
        (size.gpus > 0).then(|| format!("gres/gpu={}", size.gpus)),
        memory(line, size).map(|amount| format!("mem={amount}")),
        Some(format!("node={}", size.nodes)),
    ])
}

/// Under an hour it has milliseconds, unless it is 0.
fn cpu_time(milliseconds: u64) -> Cell {
    let seconds = milliseconds / 1000;
    match milliseconds {
        1..3_600_000 => text(format!("{:02}:{:02}.{:03}", seconds / 60, seconds % 60, milliseconds % 1000)),
        _ => span(Some(seconds)),
    }
}

fn ending(ending: Option<Ending>) -> Cell {
    or_blank(&ending.map(|(code, signal)| format!("{code}:{signal}")))
}

fn span(seconds: Option<u64>) -> Cell {
    or_blank(&seconds.map(time::format_padded))
}

fn raw(amount: Option<u64>) -> Cell {
    amount.map(count).unwrap_or_default()
}

fn date(moment: Option<Timestamp>, caller: &Caller) -> Cell {
    text(moment.map_or("Unknown".into(), |moment| caller.date(moment)))
}
