//! The site's settings.

use hpcq_protocol::records::{Config, License};
use hpcq_types::{array, time};
use itertools::Itertools;
use serde_json::{Value, json};

use crate::query::document::{ACCOUNTING, Document};
use crate::query::json::config::config as as_json;
use crate::query::json::values::{TRES, flags};
use crate::query::{Caller, Given, SLURM_VERSION, printable};

/// What stands for the host of slurmctld.
pub const CONTROLLER: &str = "hpcq";

pub fn is_up() -> String {
    format!("Slurmctld(primary) at {CONTROLLER} is UP\n")
}

/// A setting's text, and its JSON.
type Setting = (String, Value);

/// Those of Slurm's keys that mean something in hpcq, in its order.
fn settings(config: &Config, licenses: &[License]) -> Vec<(&'static str, Setting)> {
    let text = |text: &str| (text.to_owned(), json!(text));
    let list =
        |items: &[&str], none: &str| (if items.is_empty() { none.into() } else { items.join(",") }, json!(items));
    let count = |count: u32| (count.to_string(), json!(count));
    let amount = |amount: u64, unit: &str| (format!("{amount} {unit}"), json!(amount));
    let switch = |is_on: bool| (u8::from(is_on).to_string(), json!(is_on));
    let licenses = Vec::from_iter(licenses.iter().map(|it| format!("{}:{}", it.name, it.total)));
    let weights = config.weights;
    vec![
        ("AccountingStorageEnforce", list(&["associations", "limits", "qos"], "")),
        ("AccountingStorageTRES", list(&TRES.map(|(name, _)| name), "")),
        ("AccountingStorageType", text(ACCOUNTING)),
        ("AccountingStoreFlags", list(&["job_comment", "job_extra", "job_script"], "")),
        ("BatchStartTimeout", amount(config.start_deadline_seconds, "sec")),
        ("ClusterName", text(&config.cluster)),
        ("EnforcePartLimits", list(&["ALL"], "")),
        ("GresTypes", list(&["gpu"], "")),
        ("JobFileAppend", switch(false)),
        ("JobRequeue", switch(true)),
        ("KillOnBadExit", switch(false)),
        ("KillWait", amount(config.kill_grace_seconds, "sec")),
        ("Licenses", list(&licenses.iter().map(String::as_str).collect_vec(), "(null)")),
        // Tools take this both for the most tasks and for one more than the highest index.
        ("MaxArraySize", (array::MAX_TASKS.to_string(), json!(array::MAX_TASKS))),
        ("MinJobAge", amount(config.keep_finished_seconds, "sec")),
        ("MpiDefault", text("pmix")),
        ("OverTimeLimit", amount(0, "min")),
        ("PriorityDecayHalfLife", text(&time::format_padded(config.half_life_seconds))),
        ("PriorityFavorSmall", ("no".into(), json!(false))),
        ("PriorityMaxAge", text(&time::format_padded(config.max_age_seconds))),
        ("PriorityType", text(if config.by_arrival { "priority/basic" } else { "priority/multifactor" })),
        ("PriorityUsageResetPeriod", text("NONE")),
        ("PriorityWeightAge", count(weights.age)),
        ("PriorityWeightAssoc", count(0)),
        ("PriorityWeightFairShare", count(weights.fair_share)),
        ("PriorityWeightJobSize", count(weights.size)),
        ("PriorityWeightPartition", count(weights.partition)),
        ("PriorityWeightQOS", count(weights.qos)),
        ("PrivateData", list(&flags([(config.private_jobs, "jobs"), (config.private_usage, "usage")]), "none")),
        ("PropagateResourceLimits", list(&["ALL"], "")),
        ("SchedulerParameters", list(&[&format!("bf_max_job_test={}", config.backfill_depth)], "")),
        ("SchedulerType", text("sched/backfill")),
        ("SelectType", text("select/cons_tres")),
        ("SelectTypeParameters", list(&["CR_CORE_MEMORY"], "")),
        ("SlurmctldHost[0]", (CONTROLLER.into(), Value::Null)),
        ("SlurmdTimeout", amount(config.node_lost_after_seconds, "sec")),
        ("SLURM_VERSION", (SLURM_VERSION.into(), Value::Null)),
        ("SuspendTime", ("INFINITE".into(), Value::Null)),
        ("TmpFS", text("/tmp")),
        ("WaitTime", amount(0, "sec")),
    ]
}

pub fn print(config: &Config, licenses: &[License], given: &Given, caller: &Caller) -> String {
    let settings = settings(config, licenses).into_iter();
    if let Some(document) = Document::asked(given, caller) {
        // Those that are null have another place in the JSON, and one is spelt otherwise there.
        let known = settings.filter(|(_, (_, value))| !value.is_null());
        let known = known.map(|(key, (_, value))| (key.replace("FairShare", "Fairshare"), value)).collect();
        return document.write(&config.cluster, caller, as_json(Value::Object(known), CONTROLLER, caller));
    }
    let lines: String = settings.map(|(key, (text, _))| format!("{key:<23} = {}\n", printable(&text))).collect();
    format!("Configuration data as of {}\n{lines}\n{}", caller.date(caller.now.timestamp()), is_up())
}
