//! The lines of slurm.conf that are about the whole cluster.

use itertools::Itertools;
use serde_json::{Value, json};

use super::output::{Error, Notes, put};
use super::record::{Pair, Record};

/// The starts of keys about Slurm's own daemons, which Kubernetes takes the place of.
const DAEMON_KEYS: &str = "accountingstorage acctgather auth backup communication controladdr controlmachine credtype \
    cryptotype debugflags firstjobid grestypes inactivelimit jobacctgather jobcomp jobcredential launchparameters \
    logtimeformat mailprog maxjobcount maxjobid messagetimeout minjobage mpidefault mpiparams plugindir proctracktype \
    returntoservice slurmctld slurmd slurmsched slurmuser srunportrange statesavelocation switchtype taskplugin \
    topologyplugin treewidth unkillablestep waittime";
const ONE_TASK: &str = "CR_ONE_TASK_PER_CORE";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Preemption {
    Off,
    ByPartition,
    ByQos,
}

/// A value of `preemptMode`, or `None` for jobs that are never preempted.
pub(super) type PreemptMode = Option<&'static str>;

pub(super) struct Cluster {
    pub settings: Value,
    /// The fields that a Partition has unless its own line says otherwise.
    pub partition: Value,
    pub memory: Option<(&'static str, String)>,
    pub preemption: Preemption,
    pub preempt_mode: PreemptMode,
    /// In seconds.
    pub exempt_time: Option<u64>,
    /// A job pays for its most expensive resource, not for their sum.
    pub bills_largest: bool,
    pub packs_threads: bool,
}

pub(super) fn read(mut record: Record, notes: &mut Notes) -> Result<Cluster, Error> {
    let mut settings = json!({});
    put(&mut settings, "clusterName", record.take("ClusterName").map(|pair| pair.value.to_ascii_lowercase()));
    put(&mut settings, "jobs.killGrace", record.number("KillWait")?.map(seconds));
    put(&mut settings, "jobs.nodeLostAfter", record.number("SlurmdTimeout")?.filter(|wait| *wait > 0).map(seconds));
    if let Some(pair) = record.take("TaskPluginParam") {
        for item in pair.lowercase_items() {
            match item.trim_start_matches("autobind=") {
                unit @ ("none" | "threads" | "cores" | "sockets") => put(&mut settings, "jobs.cpuBind", Some(unit)),
                _ => pair.skip(notes, &item),
            }
        }
    }
    read_scheduling(&mut record, &mut settings, notes)?;

    let mut partition = json!({});
    put(&mut partition, "defaults.requeue", record.is_yes("JobRequeue")?);
    let memory = default_memory(&mut record, notes)?;
    let (select, parameters) = (record.take("SelectType"), record.take("SelectTypeParameters"));
    let packs_threads = !parameters.iter().any(|pair| pair.items().any(|item| item.eq_ignore_ascii_case(ONE_TASK)));
    if select.is_none() && parameters.is_none() {
        notes.general(
            "there is no SelectType, so jobs get whole nodes as in Slurm 22.05; to share them, remove exclusive",
        );
    }
    let is_linear = select.map_or(parameters.is_none(), |pair| pair.is(&["select/linear", "linear"]));
    match parameters {
        _ if is_linear => partition["exclusive"] = true.into(),
        Some(pair) => allocation_unit(&pair, &mut partition, notes),
        None => {}
    }

    let preemption = match record.take("PreemptType").filter(|pair| !pair.is(&["preempt/none"])) {
        None => Preemption::Off,
        Some(pair) if pair.is(&["preempt/partition_prio"]) => Preemption::ByPartition,
        Some(pair) if pair.is(&["preempt/qos"]) => Preemption::ByQos,
        Some(pair) => return Err(pair.error("write preempt/none, preempt/partition_prio or preempt/qos")),
    };
    let bills_largest = record.flags("PriorityFlags", &["MAX_TRES", "FAIR_TREE"], notes).contains(&"MAX_TRES");
    let preempt_mode = preempt_mode(&mut record, None, notes)?;
    let exempt_time = record.span("PreemptExemptTime")?.filter(|span| *span > 0);
    finish(record, notes);
    Ok(Cluster { settings, partition, memory, preemption, preempt_mode, exempt_time, bills_largest, packs_threads })
}

pub(super) fn seconds(count: impl Into<u64>) -> String {
    format!("{}s", count.into())
}

fn read_scheduling(record: &mut Record, settings: &mut Value, notes: &mut Notes) -> Result<(), Error> {
    // Slurm's weights are 0 unless set, and the chart's are not.
    let mut weights = json!({"quota": 0});
    let factors =
        [("Age", "age"), ("JobSize", "size"), ("Partition", "partition"), ("QOS", "qos"), ("Fairshare", "fairShare")];
    for (key, field) in factors {
        weights[field] = record.number(&format!("PriorityWeight{key}"))?.unwrap_or(0).into();
    }
    let has_no_weight = factors.iter().all(|(_, field)| weights[field] == 0);
    let is_basic = record.take("PriorityType").map_or(has_no_weight, |pair| pair.is(&["priority/basic"]));
    put(settings, "scheduling.order", Some(if is_basic { "Arrival" } else { "Priority" }));
    put(settings, "scheduling.weights", (!is_basic).then_some(weights));
    put(settings, "scheduling.maxAge", record.span("PriorityMaxAge")?.map(seconds));
    put(settings, "scheduling.halfLife", record.span("PriorityDecayHalfLife")?.map(seconds));
    if let Some(pair) = record.take("SchedulerType").filter(|pair| !pair.is(&["sched/backfill"])) {
        pair.note(notes, "is not carried over: hpcq always backfills");
    }
    if let Some(pair) = record.take("SchedulerParameters") {
        for item in pair.items() {
            match item.split_once('=').filter(|(key, _)| key.eq_ignore_ascii_case("bf_max_job_test")) {
                Some((key, depth)) => {
                    put(settings, "scheduling.backfillDepth", Pair::new(key, depth, &pair.origin).number()?)
                }
                None => pair.skip(notes, item),
            }
        }
    }
    Ok(())
}

/// Reads the default memory, per CPU, GPU or node, as a field of `defaults` and its value.
pub(super) fn default_memory(record: &mut Record, notes: &mut Notes) -> Result<Option<(&'static str, String)>, Error> {
    const FORMS: [(&str, &str); 3] =
        [("DefMemPerCPU", "memoryPerCpu"), ("DefMemPerNode", "memory"), ("DefMemPerGPU", "memoryPerGpu")];
    let mut memory = None;
    for (key, field) in FORMS {
        let Some(pair) = record.take(key) else { continue };
        let Some(megabytes) = pair.memory()?.filter(|amount| *amount > 0) else { continue };
        if memory.is_some() {
            pair.note(notes, "is not carried over: a partition has one default for memory");
        } else {
            memory = Some((field, hpcq_types::memory::quantity(megabytes)));
        }
    }
    Ok(memory)
}

/// Reads `SelectTypeParameters`.
pub(super) fn allocation_unit(pair: &Pair, spec: &mut Value, notes: &mut Notes) {
    for item in pair.items() {
        let lower = item.to_ascii_lowercase();
        let unit = match lower.trim_end_matches("_memory") {
            "cr_cpu" => "Thread",
            "cr_core" => "Core",
            "cr_socket" => "Socket",
            "cr_board" => "Board",
            "cr" => "Memory",
            _ if item.eq_ignore_ascii_case(ONE_TASK) => continue,
            _ => {
                pair.skip(notes, item);
                continue;
            }
        };
        spec["allocationUnit"] = unit.into();
        spec["allocateMemory"] = lower.ends_with("_memory").into();
    }
}

/// Reads `PreemptMode`, which may defer to the cluster's.
pub(super) fn preempt_mode(record: &mut Record, default: PreemptMode, notes: &mut Notes) -> Result<PreemptMode, Error> {
    let Some(pair) = record.take("PreemptMode").filter(|pair| !pair.is(&["", "cluster"])) else { return Ok(default) };
    let mut mode = None;
    for item in pair.items() {
        match item.to_ascii_lowercase().as_str() {
            "off" => {}
            "requeue" => mode = Some("Requeue"),
            "cancel" => mode = Some("Cancel"),
            "suspend" => pair.note(notes, "is not carried over: no job is suspended, so these are never preempted"),
            "gang" | "within" | "priority" => pair.skip(notes, item),
            _ => return Err(pair.error("write OFF, REQUEUE, CANCEL or SUSPEND")),
        }
    }
    Ok(mode)
}

fn finish(mut record: Record, notes: &mut Notes) {
    if let Some(pair) = record.take("AccountingStorageEnforce")
        && !pair.lowercase_items().iter().any(|item| ["limits", "safe", "all"].contains(&item.as_str()))
    {
        pair.note(notes, "is not carried over: hpcq enforces every limit that is imported");
    }
    let is_of_daemons = |pair: &mut Pair| {
        let key = pair.key.to_ascii_lowercase();
        DAEMON_KEYS.split_whitespace().any(|start| key.starts_with(start))
            && !key.ends_with("prolog")
            && !key.ends_with("epilog")
    };
    let keys = record.pairs.extract_if(.., is_of_daemons).map(|pair| pair.key).dedup().join(", ");
    if !keys.is_empty() {
        notes.general(format!("these are about Slurm's own daemons, and are not needed: {keys}"));
    }
    record.finish(notes);
}
