//! What `sacctmgr show` can print.

use std::rc::Rc;

use hpcq_protocol::records::{Association, Qos};
use hpcq_types::{Amounts, GroupLimits, time};
use itertools::Itertools;

use crate::query::cluster_values::Totals;
use crate::query::columns::{Cell, count, text};
use crate::query::job_fields::or_blank;
use crate::query::json::policy::RPC_VERSION;
use crate::query::table::{Field, field};
use crate::query::{commas, megabytes};

/// One line of any listing. That of a QOS has its limits in `assoc` too, so that one field serves both.
#[derive(Default)]
pub struct Line {
    pub cluster: Rc<str>,
    pub assoc: Association,
    pub qos: Option<Qos>,
    pub texts: [String; 2],
    /// Such as `/science/physics/0-alice/`.
    pub lineage: String,
    /// What its account is indented by.
    pub indent: usize,
    /// On the cluster's line, all its nodes.
    pub nodes: Option<Totals>,
}

#[rustfmt::skip]
pub const FIELDS: &[Field<Line>] = &[
    field("Account", 10, |line: &Line, _| text(" ".repeat(line.indent) + &line.assoc.account)),
    field("Admin", 9, |_: &Line, _| text("None")).also("AdminLevel"),
    field("Cluster", 10, |line, _| text(&*line.cluster)),
    field("Def Acct", 10, |line: &Line, _| or_blank(&line.assoc.default_account)).also("DefaultAccount"),
    field("Def QOS", 9, |line: &Line, _| or_blank(&line.assoc.default_qos)).also("DefaultQOS"),
    field("Descr", 20, |line: &Line, _| text(&line.texts[0])).also("Description"),
    // Every limit is enforced as with this flag.
    field("Flags", 20, |line, _| line.qos.as_ref().map_or(text("None"), |qos| text(if qos.overrides_partition_qos { "DenyOnLimit,OverPartQOS" } else { "DenyOnLimit" }))),
    field("GraceTime", 10, |line, _| line.of_qos(|qos| text(time::format_padded(qos.grace_seconds)))),
    field("GrpJobs", 7, |line, _| number(line.assoc.limits.total.running_jobs)),
    field("GrpSubmit", 9, |line: &Line, _| number(line.assoc.limits.total.submitted_jobs)).also("GrpSubmitJobs"),
    field("GrpTRES", 13, |line, _| resources(&line.assoc.limits.total)),
    field("GrpTRESMins", 13, |line, _| {
        let budgets = [("billing", line.assoc.budget_core_hours), ("gres/gpu", line.assoc.budget_gpu_hours)];
        let minutes = budgets.map(|(name, hours)| hours.map(|hours| format!("{name}={:.0}", hours * 60.0)));
        or_blank(&minutes.into_iter().flatten().reduce(|first, second| format!("{first},{second}")))
    }),
    unset("GrpTRESRunMins", 13), unset("GrpWall", 11), unset("MaxCPUMins", 11),
    field("MaxCPUs", 8, |line, _| number(line.assoc.limits.per_job.amounts.cpus)),
    field("MaxJobs", 7, |line, _| number(line.assoc.limits.per_user.running_jobs)),
    field("MaxJobsPA", 9, |line: &Line, _| number(line.assoc.limits.per_account.running_jobs)).also("MaxJobsPerAccount"),
    field("MaxJobsPU", 9, |line: &Line, _| number(line.assoc.limits.per_user.running_jobs)).also("MaxJobsPerUser"),
    field("MaxNodes", 8, |line, _| number(line.assoc.limits.per_job.amounts.nodes)),
    field("MaxSubmit", 9, |line: &Line, _| number(line.assoc.limits.per_user.submitted_jobs)).also("MaxSubmitJobs"),
    field("MaxSubmitPA", 11, |line: &Line, _| number(line.assoc.limits.per_account.submitted_jobs)).also("MaxSubmitJobsPerAccount"),
    field("MaxSubmitPU", 11, |line: &Line, _| number(line.assoc.limits.per_user.submitted_jobs)).also("MaxSubmitJobsPerUser"),
    field("MaxTRES", 13, |line: &Line, _| resources(&line.assoc.limits.per_job)).also("MaxTRESPerJob"),
    unset("MaxTRESMins", 13),
    field("MaxTRESPA", 13, |line: &Line, _| resources(&line.assoc.limits.per_account)).also("MaxTRESPerAccount"),
    unset("MaxTRESPerNode", 14),
    field("MaxTRESPU", 13, |line: &Line, _| resources(&line.assoc.limits.per_user)).also("MaxTRESPerUser"),
    field("MaxWall", 11, |line: &Line, _| or_blank(&line.assoc.limits.max_time_seconds.map(time::format_padded))).also("MaxWallDurationPerJob"),
    field("MinTRES", 13, |line: &Line, _| resources(&line.assoc.limits.min_per_job)).also("MinTRESPerJob"),
    field("Name", 10, |line, _| line.of_qos(|qos| text(&qos.name))),
    field("Org", 20, |line: &Line, _| text(&line.texts[1])).also("Organization"),
    field("ParentName", 10, |line, _| text(line.assoc.parent.as_deref().unwrap_or(if line.assoc.user.is_none() { "root" } else { "" }))),
    field("Partition", 10, |line, _| or_blank(&line.assoc.partition)),
    field("Preempt", 10, |line, _| line.of_qos(|qos| text(qos.preempts.join(",")))),
    unset("PreemptExemptTime", 19),
    field("PreemptMode", 11, |line, _| line.of_qos(|qos| text(qos.preempt_mode.as_deref().unwrap_or("cluster").to_lowercase()))),
    field("Priority", 10, |line, _| line.of_qos(|qos| count(qos.priority))),
    field("QOS", 20, |line: &Line, _| text(line.assoc.qoses.join(","))).also("QOSLevel"),
    field("Share", 9, |line: &Line, _| count(line.assoc.shares)).also("FairShare"),
    field("UsageFactor", 11, |line, _| line.of_qos(|qos| text(format!("{:.6}", qos.usage_factor)))),
    unset("UsageThres", 10).also("UsageThreshold"),
    field("User", 10, |line, _| line.assoc.user.as_ref().map(|user| text(&user.login)).unwrap_or_default()),
    field("GrpCPUs", 8, |line, _| number(line.assoc.limits.total.amounts.cpus)),
    field("GrpMem", 7, |line, _| or_blank(&line.assoc.limits.total.amounts.memory_bytes.map(|bytes| megabytes(bytes >> 20)))),
    field("GrpNodes", 8, |line, _| number(line.assoc.limits.total.amounts.nodes)),
    field("Lineage", -20, |line, _| text(&line.lineage)),
    field("MaxCPUsPU", 9, |line: &Line, _| number(line.assoc.limits.per_user.amounts.cpus)).also("MaxCPUsPerUser"),
    field("MaxNodesPU", 10, |line: &Line, _| number(line.assoc.limits.per_user.amounts.nodes)).also("MaxNodesPerUser"),
    field("MinCPUs", 8, |line: &Line, _| number(line.assoc.limits.min_per_job.amounts.cpus)).also("MinCPUsPerJob"),
    field("FedState", 12, |_, _| text("NA")),
    field("FedStateRaw", 11, |_, _| count(0)),
    field("NodeCount", 9, |line, _| number(line.nodes.as_ref().map(|all| all.size.nodes))),
    field("RPC", 5, |_, _| count(RPC_VERSION)),
    field("TRES", 20, |line, _| or_blank(&line.nodes.as_ref().map(|all| all.resources.split(',').sorted().join(",")))),
    unset("NodeName", -15).also("NodeNames"), unset("Class", 9).also("Classification"), unset("Comment", 20),
    unset("ControlHost", 15), unset("ControlPort", 12), unset("Coord Accounts", 20).also("Coordinators"),
    unset("Def WCKey", 10).also("DefaultWCKey"), unset("Features", 20), unset("Federation", 10), unset("GrpCPUMins", 11),
    unset("GrpJobsAccrue", 13), unset("ID", 6), unset("LimitFactor", 11), unset("MaxJobsAccrue", 13),
    unset("MaxJobsAccruePA", 15), unset("MaxJobsAccruePU", 15), unset("MaxTRESRunMinsPA", 16), unset("MaxTRESRunMinsPU", 16),
    unset("MinPrioThres", 12).also("MinPrioThreshold"), unset("ParentID", 8), unset("QOS_RAW", 10).also("QosRaw"),
];

/// A field for a setting that hpcq lacks.
const fn unset(name: &'static str, width: isize) -> Field<Line> {
    field(name, width, |_, _| Cell::default())
}

impl Line {
    fn of_qos(&self, read: impl Fn(&Qos) -> Cell) -> Cell {
        self.qos.as_ref().map(read).unwrap_or_default()
    }
}

fn number(limit: Option<u64>) -> Cell {
    limit.map(count).unwrap_or_default()
}

/// A list of TRES, such as `cpu=4,mem=8G`.
fn resources(limits: &GroupLimits) -> Cell {
    let Amounts { nodes, cores, cpus, gpus, memory_bytes, tasks, ref gpus_by_type } = limits.amounts;
    let item = |name: &str, limit: Option<u64>| limit.map(|limit| format!("{name}={limit}"));
    let memory = memory_bytes.map(|bytes| format!("mem={}", megabytes(bytes >> 20)));
    let (cores, cpus, gpus) = (item("core", cores), item("cpu", cpus), item("gres/gpu", gpus));
    let typed =
        gpus_by_type.iter().map(|(model, most)| format!("gres/gpu:{model}={most}")).reduce(|all, one| all + "," + &one);
    text(commas([cores, cpus, gpus, typed, memory, item("node", nodes), item("task", tasks)]))
}

/// Of `show tres`.
pub const TRES_FIELDS: &[Field<(&str, u32)>] = &[
    field("Type", 8, |(name, _), _| text(name.split('/').next().unwrap_or_default())),
    field("Name", 15, |(name, _), _| text(name.split('/').nth(1).unwrap_or_default())),
    field("ID", 6, |(_, id), _| count(*id)),
];
