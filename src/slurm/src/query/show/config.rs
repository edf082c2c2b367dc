//! The site's settings.

use hpcq_protocol::records::Config;
use hpcq_types::{array, time};

use crate::query::{Caller, Given, SLURM_VERSION, json, printable};

/// With only those of Slurm's keys that mean something in hpcq.
pub fn print(config: &Config, given: &Given, caller: &Caller) -> String {
    if given.has("json") {
        return json("config", config);
    }
    let (weights, seconds) = (config.weights, |amount: u64| format!("{amount} sec"));
    let keys = [
        ("ClusterName", config.cluster.clone()),
        ("EnforcePartLimits", "ALL".into()),
        ("KillWait", seconds(config.kill_grace_seconds)),
        // Tools take this both for the most tasks and for one more than the highest index.
        ("MaxArraySize", array::MAX_TASKS.to_string()),
        ("MinJobAge", seconds(config.keep_finished_seconds)),
        ("PriorityDecayHalfLife", time::format_padded(config.half_life_seconds)),
        ("PriorityMaxAge", time::format_padded(config.max_age_seconds)),
        ("PriorityType", format!("priority/{}", if config.by_arrival { "basic" } else { "multifactor" })),
        ("PriorityWeightAge", weights.age.to_string()),
        ("PriorityWeightFairShare", weights.fair_share.to_string()),
        ("PriorityWeightJobSize", weights.size.to_string()),
        ("PriorityWeightPartition", weights.partition.to_string()),
        ("PriorityWeightQOS", weights.qos.to_string()),
        ("SchedulerParameters", format!("bf_max_job_test={}", config.backfill_depth)),
        ("SchedulerType", "sched/backfill".into()),
        ("SelectType", "select/cons_tres".into()),
        ("SlurmdTimeout", seconds(config.node_lost_after_seconds)),
        ("SLURM_VERSION", SLURM_VERSION.into()),
    ];
    let lines: String = keys.iter().map(|(key, value)| format!("{key:<23} = {}\n", printable(value))).collect();
    format!("Configuration data as of {}\n{lines}", caller.date(caller.now.timestamp()))
}
