//! What sacct can print, on a job's line and on its script's.

use hpcq_protocol::records::{Size, State};
use hpcq_types::time;
use jiff::Timestamp;

use super::columns::{Cell, count, text};
use super::job_fields::or_blank;
use super::row::Row;
use super::table::{Field, field};
use super::{Caller, megabytes};

pub struct Line {
    pub row: Row,
    /// It is the line of the step `.batch`, and not of the job.
    pub is_script: bool,
    /// `K`, `M`, `G`, `T` or `P`, in place of the unit that suits each amount.
    pub unit: Option<char>,
}

/// In Slurm's order, which decides what a shortened name means.
#[rustfmt::skip]
pub const FIELDS: &[Field<Line>] = &[
    field("Account", 10, |line, _| or_blank(&line.row.part.account)),
    blank("AdminComment", 15),
    field("AllocCPUS", 10, |line, _| raw(line.size().map(|size| size.cpus))),
    field("AllocNodes", 10, |line, _| raw(if line.size_is_unknown() { line.nodes() } else { Some(line.allocated().map_or(0, |size| size.nodes)) })),
    field("AllocTRES", 10, |line, _| or_blank(&line.allocated().map(|size| line.resources(size)))),
    blank("AveCPU", 10), blank("AveCPUFreq", 10), blank("AveDiskRead", 14), blank("AveDiskWrite", 14),
    blank("AvePages", 10), blank("AveRSS", 10), blank("AveVMSize", 10),
    field("Cluster", 10, |line, _| text(&line.row.job.cluster)),
    field("Comment", 14, |line, _| line.of_job(|row| or_blank(&row.private(|own| &own.comment)))),
    field("Constraints", 19, |line, _| line.of_job(|row| or_blank(&row.job.features))),
    blank("ConsumedEnergy", 14), blank("ConsumedEnergyRaw", 17),
    field("CPUTime", 10, |line, caller| span(line.cpu_seconds(caller))),
    field("CPUTimeRAW", 10, |line, caller| raw(line.cpu_seconds(caller))),
    blank("DerivedExitCode", 15),
    field("Elapsed", 10, |line, caller| span(line.row.elapsed(caller))),
    field("ElapsedRaw", 10, |line, caller| raw(line.row.elapsed(caller))),
    field("Eligible", 19, |line, caller| date(line.unless_script(line.row.eligible()), caller)),
    field("End", 19, |line, caller| date(line.row.part.end.filter(|_| line.row.has_times()), caller)),
    field("ExitCode", 8, |line, _| text(line.exit_code())),
    field("GID", 6, |line, _| line.of_job(|row| count(row.job.user.gid))),
    field("Group", 9, |line, _| line.of_job(|row| text(row.job.user.group()))),
    field("JobID", -12, |line, _| line.step(line.row.name())),
    field("JobIDRaw", -12, |line, _| line.step(line.row.id.to_string())),
    field("JobName", 10, |line, _| text(if line.is_script { "batch" } else { &line.row.job.name })),
    blank("MaxDiskRead", 12), blank("MaxDiskReadNode", 15), blank("MaxDiskReadTask", 15),
    blank("MaxDiskWrite", 12), blank("MaxDiskWriteNode", 16), blank("MaxDiskWriteTask", 16),
    blank("MaxPages", 8), blank("MaxPagesNode", 12), blank("MaxPagesTask", 14),
    blank("MaxRSS", 10), blank("MaxRSSNode", 10), blank("MaxRSSTask", 10),
    blank("MaxVMSize", 10), blank("MaxVMSizeNode", 14), blank("MaxVMSizeTask", 14),
    blank("MinCPU", 10), blank("MinCPUNode", 10), blank("MinCPUTask", 10),
    field("NCPUS", 10, |line, _| raw(line.size().map(|size| size.cpus))),
    field("NNodes", 8, |line, _| raw(line.nodes())),
    field("NodeList", 15, |line, _| {
        let nodes = if line.is_script { line.row.first_host() } else { line.row.part.node_list.clone() };
        text(nodes.unwrap_or("None assigned".into()))
    }),
    field("NTasks", 8, |line, _| raw(line.is_script.then_some(1))),
    field("Partition", 10, |line, _| line.of_job(|row| or_blank(&row.part.partition))),
    field("Priority", 10, |line, _| line.row.part.priority.map(|priority| count(priority.total)).unwrap_or_default()),
    field("QOS", 10, |line, _| line.of_job(|row| or_blank(&row.part.qos))),
    field("Reason", 22, |line, _| line.of_job(|row| text(row.reason()))),
    unknown("ReqCPUFreq", 10), unknown("ReqCPUFreqGov", 13), unknown("ReqCPUFreqMax", 13), unknown("ReqCPUFreqMin", 13),
    field("ReqCPUS", 8, |line, _| raw(line.requested().map(|size| size.cpus))),
    field("ReqMem", 10, |line, _| {
        line.of_job(|row| or_blank(&row.job.requested.memory_megabytes.map(|amount| line.memory(amount))))
    }),
    field("ReqNodes", 8, |line, _| raw(line.requested().map(|size| size.nodes))),
    field("ReqTRES", 10, |line, _| line.of_job(|row| text(line.resources(row.job.requested)))),
    field("Reservation", 20, |line, _| line.of_job(|row| or_blank(&row.job.reservation))),
    field("Reserved", 10, |line, caller| line.of_job(|row| span(row.waited(row.eligible(), caller)))),
    field("Start", 19, |line, caller| match line.row.started() {
        None if line.row.part.state.is_finished() && line.row.has_times() => text("None"),
        start => date(start, caller),
    }),
    field("State", 10, |line, _| text(line.state().names()[0])),
    field("Submit", 19, |line, caller| date(line.unless_script(Some(line.row.job.submitted)), caller)),
    field("Suspended", 10, |_, _| span(Some(0))),
    blank("SystemComment", 15), blank("SystemCPU", 10),
    field("Timelimit", 10, |line, _| line.of_job(|row| span(row.part.time_limit_seconds))),
    field("TimelimitRaw", 10, |line, _| line.of_job(|row| raw(row.part.time_limit_seconds.map(|limit| limit.div_ceil(60))))),
    blank("TotalCPU", 10),
    blank("TRESUsageInAve", 14), blank("TRESUsageInMax", 14), blank("TRESUsageInMaxNode", 18),
    blank("TRESUsageInMaxTask", 18), blank("TRESUsageInMin", 14), blank("TRESUsageInMinNode", 18),
    blank("TRESUsageInMinTask", 18), blank("TRESUsageInTot", 14),
    blank("TRESUsageOutAve", 15), blank("TRESUsageOutMax", 15), blank("TRESUsageOutMaxNode", 19),
    blank("TRESUsageOutMaxTask", 19), blank("TRESUsageOutMin", 15), blank("TRESUsageOutMinNode", 19),
    blank("TRESUsageOutMinTask", 19), blank("TRESUsageOutTot", 15),
    field("UID", 6, |line, _| line.of_job(|row| count(row.job.user.uid))),
    field("User", 9, |line, _| line.of_job(|row| text(&row.job.user.login))),
    blank("UserCPU", 10), blank("WCKey", 10),
    field("WorkDir", 20, |line, _| line.of_job(|row| or_blank(&row.private(|own| &own.directory)))),
];

/// A field of measured use, which hpcq lacks. So does a Slurm with no plugin for it, and scripts cope with blanks.
const fn blank(name: &'static str, width: isize) -> Field<Line> {
    field(name, width, |_, _| Cell::default())
}

/// A field for a CPU frequency, which no job can ask for.
const fn unknown(name: &'static str, width: isize) -> Field<Line> {
    field(name, width, |_, _| text("Unknown"))
}

impl Line {
    fn of_job(&self, read: impl Fn(&Row) -> Cell) -> Cell {
        if self.is_script { Cell::default() } else { read(&self.row) }
    }

    /// `moment` on the job's line. On the script's it is the start, since a step is submitted as it starts.
    fn unless_script(&self, moment: Option<Timestamp>) -> Option<Timestamp> {
        if self.is_script { self.row.started() } else { moment }
    }

    fn step(&self, job: String) -> Cell {
        text(if self.is_script { job + ".batch" } else { job })
    }

    /// As Slurm's database has it: a job that has started is `RUNNING` until it ends. Tools take any other for an end.
    fn state(&self) -> State {
        match self.row.part.state {
            State::Configuring | State::Completing => State::Running,
            State::Timeout | State::Preempted | State::NodeFail if self.is_script => State::Cancelled,
            State::Failed if self.is_script && self.row.signal().is_some() => State::Cancelled,
            state => state,
        }
    }

    /// On the job's line, one that was stopped has neither a code nor a signal.
    fn exit_code(&self) -> String {
        match (self.is_script, self.row.part.state) {
            // Nobody saw the script end.
            (true, State::NodeFail) => String::new(),
            (false, State::NodeFail) => "1:0".into(),
            (true, _) | (false, State::Failed | State::OutOfMemory) => self.row.script_exit_code(),
            (false, _) => "0:0".into(),
        }
    }

    /// It ran, and what it was given is not kept.
    fn size_is_unknown(&self) -> bool {
        self.row.part.state.is_finished() && !self.row.part.never_ran && self.row.part.allocated.is_none()
    }

    fn size(&self) -> Option<Size> {
        let part = &self.row.part;
        let known = if self.is_script { part.on_first_node } else { part.allocated };
        known.or_else(|| (!self.size_is_unknown()).then(|| self.row.size()))
    }

    fn nodes(&self) -> Option<u64> {
        let listed = if self.is_script { 1 } else { self.row.size().nodes };
        self.size().map(|size| size.nodes).or(self.row.part.node_list.is_some().then_some(listed))
    }

    fn requested(&self) -> Option<Size> {
        if self.is_script { self.size() } else { Some(self.row.job.requested) }
    }

    fn allocated(&self) -> Option<Size> {
        self.size().filter(|_| self.row.part.node_list.is_some() || self.row.part.allocated.is_some())
    }

    fn cpu_seconds(&self, caller: &Caller) -> Option<u64> {
        Some(self.row.elapsed(caller)?.saturating_mul(self.size()?.cpus))
    }

    fn memory(&self, amount: u64) -> String {
        let Some(unit) = self.unit else { return megabytes(amount) };
        let power = "KMGTP".find(unit).unwrap_or(1);
        super::scaled(amount as f64 * 1024_f64.powi(1 - power as i32), unit)
    }

    fn resources(&self, size: Size) -> String {
        super::commas([
            self.row.part.billing.filter(|_| !self.is_script).map(|billing| format!("billing={}", billing.floor())),
            Some(format!("cpu={}", size.cpus)),
            (size.gpus > 0).then(|| format!("gres/gpu={}", size.gpus)),
            size.memory_megabytes.map(|amount| format!("mem={}", self.memory(amount))),
            Some(format!("node={}", size.nodes)),
        ])
    }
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
