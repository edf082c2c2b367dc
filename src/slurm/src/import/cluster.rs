//! The lines of slurm.conf that are about the whole cluster.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::keys::notes::{Effect, Error, Notes};
use crate::keys::objects::Objects;
use crate::keys::partition::{DEFAULT_MEMORY, ONE_TASK, note_unused_memory};
use crate::keys::record::{Pair, Record};
use crate::keys::spec::put;
use crate::keys::table;

/// The starts of keys that only set up Slurm's own daemons and plugins, which Kubernetes takes the place of.
const DAEMON_KEYS: &str = "accountingstoragebackup accountingstorageexternal accountingstoragehost \
    accountingstorageparam accountingstoragepass accountingstorageport accountingstoragetype accountingstorageuser \
    auth backup communication controladdr controlmachine credtype cryptotype debugflags grestypes jobacctgathertype \
    jobcredential logtimeformat messagetimeout plugindir proctracktype slurmctld slurmd slurmsched slurmuser \
    srunportrange statesavelocation taskplugin topologyplugin treewidth";
/// What hpcq has in place of some keys, and whether jobs are less limited until it is set up.
const ELSEWHERE: [(&str, Effect, &str); 11] = [
    ("JobSubmitPlugins|CliFilterPlugins", Effect::Loosens, "write its rules as SubmissionRules"),
    ("MaxMemPerCPU|MaxMemPerNode|MaxTasksPerNode", Effect::Loosens, "a SubmissionRule can refuse such jobs"),
    ("VSizeFactor", Effect::Loosens, "hpcq limits only the memory that a job uses"),
    ("MaxJobCount|MaxArraySize|MaxStepCount", Effect::Dropped, "hpcq guards itself with jobs.maxCount and maxSize"),
    ("MinJobAge", Effect::Dropped, "see the setting jobs.keepFinishedFor"),
    ("MailProg|MailDomain", Effect::Dropped, "see the settings under mail"),
    ("HealthCheckProgram", Effect::Dropped, "the agent has a health check of its own"),
    ("SuspendProgram|ResumeProgram", Effect::Dropped, "an autoscaler starts and stops nodes"),
    ("PrologSlurmctld|EpilogSlurmctld", Effect::Dropped, "hooks run only on nodes and in jobs"),
    ("TaskEpilog|SrunProlog|SrunEpilog", Effect::Dropped, "inside a job there is only a task prolog"),
    ("AccountingStorageTRES", Effect::Dropped, "the history counts CPUs, memory, nodes, GPUs and billing"),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Preemption {
    Off,
    ByPartition,
    ByQos,
}

pub(super) struct Cluster {
    pub settings: Value,
    /// The fields that a Partition has unless its own line says otherwise.
    pub partition: Value,
    pub preemption: Preemption,
    /// Null for jobs that are never preempted.
    pub preempt_mode: Value,
    /// A budget's `renew`, and the months between two renewals.
    pub renewal: Option<(&'static str, i8)>,
    /// In seconds.
    pub exempt_time: Option<u64>,
    pub packs_threads: bool,
}

pub(super) fn read(mut record: Record, objects: &Objects, notes: &mut Notes) -> Result<Cluster, Error> {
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
    read_privacy(&mut record, &mut settings, notes);

    let mut partition = json!({});
    put(&mut partition, "defaults.requeue", record.take("JobRequeue").map(|pair| pair.is_yes()).transpose()?);
    let mut inherited = record.split_off(&format!("{DEFAULT_MEMORY}|PreemptMode"));
    note_unused_memory(&inherited, notes);
    let (select, parameters) = (record.take("SelectType"), record.take("SelectTypeParameters"));
    let packs_threads = !parameters.iter().any(|pair| pair.items().any(|item| item.eq_ignore_ascii_case(ONE_TASK)));
    if select.is_none() && parameters.is_none() {
        notes.general(
            "there is no SelectType, so jobs get whole nodes as in Slurm 22.05; to share them, remove exclusive",
        );
    }
    let is_linear = select.map_or(parameters.is_none(), |pair| pair.is(&["select/linear", "linear"]));
    put(&mut partition, "exclusive", is_linear.then_some(true));
    inherited.pairs.extend(parameters.filter(|_| !is_linear));
    table::apply(&table::PARTITION, &mut inherited, &mut partition, objects, notes)?;
    let preempt_mode = partition["preemptMode"].clone();

    let preemption = match record.take("PreemptType").filter(|pair| !pair.is(&["preempt/none"])) {
        None => Preemption::Off,
        Some(pair) if pair.is(&["preempt/partition_prio"]) => Preemption::ByPartition,
        Some(pair) if pair.is(&["preempt/qos"]) => Preemption::ByQos,
        Some(pair) => return Err(pair.error("write preempt/none, preempt/partition_prio or preempt/qos")),
    };
    if let Some(flags) = record.take("PriorityFlags") {
        for flag in flags.items() {
            match flag.to_ascii_uppercase().as_str() {
                "MAX_TRES" => partition["billing"]["mode"] = "WeightedMax".into(),
                "MAX_TRES_GRES" => flags.add_about(notes, Effect::Dropped, flag, "a job pays for all that it has"),
                "FAIR_TREE" => {}
                _ => flags.skip(notes, flag),
            }
        }
    }
    let renewal = record.take("PriorityUsageResetPeriod").map_or(Ok(None), |pair| renewal(&pair, notes))?;
    let exempt_time = record.span("PreemptExemptTime")?.filter(|span| *span > 0);
    finish(record, notes);
    Ok(Cluster { settings, partition, preemption, preempt_mode, renewal, exempt_time, packs_threads })
}

fn renewal(pair: &Pair, notes: &mut Notes) -> Result<Option<(&'static str, i8)>, Error> {
    let renewal = [("Monthly", 1), ("Quarterly", 3), ("Yearly", 12)].into_iter().find(|(name, _)| pair.is(&[name]));
    match renewal {
        Some(_) => pair.note(notes, "renews each budget, at midnight UTC, and leaves fair share's usage as it is"),
        None if pair.is(&["daily", "weekly"]) => pair.add(notes, Effect::Dropped, "a budget renews at most monthly"),
        None if pair.is(&["none", "now"]) => {}
        None => return Err(pair.error("write NONE, NOW, DAILY, WEEKLY, MONTHLY, QUARTERLY or YEARLY")),
    }
    Ok(renewal)
}

fn read_privacy(record: &mut Record, settings: &mut Value, notes: &mut Notes) {
    let Some(pair) = record.take("PrivateData") else { return };
    for item in pair.lowercase_items() {
        match item.as_str() {
            "jobs" | "usage" => settings["privateData"][item] = true.into(),
            "none" => {}
            _ => pair.skip(notes, &item),
        }
    }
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
        pair.add(notes, Effect::Dropped, "hpcq always backfills");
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

fn finish(mut record: Record, notes: &mut Notes) {
    if let Some(pair) = record.take("AccountingStorageEnforce")
        && !pair.lowercase_items().iter().any(|item| ["limits", "safe", "all"].contains(&item.as_str()))
    {
        pair.add(notes, Effect::Dropped, "hpcq enforces every limit that is imported");
    }
    for (keys, effect, advice) in ELSEWHERE {
        let pairs = record.split_off(keys).pairs.into_iter().filter(|pair| !pair.is_neutral() && !pair.is(&["0"]));
        pairs.for_each(|pair| pair.add(notes, effect, advice));
    }
    let is_of_daemons = |pair: &mut Pair| {
        let key = pair.key.to_ascii_lowercase();
        DAEMON_KEYS.split_whitespace().any(|start| key.starts_with(start))
            && !key.ends_with("prolog")
            && !key.ends_with("epilog")
    };
    let keys = record.pairs.extract_if(.., is_of_daemons).map(|pair| pair.key).dedup().join(", ");
    if !keys.is_empty() {
        notes.general(format!("these set up Slurm's own daemons, whose work Kubernetes does: {keys}"));
    }
    record.finish(notes, Effect::Dropped);
}
