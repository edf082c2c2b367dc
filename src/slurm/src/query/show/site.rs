//! The site's settings and reservations.

use hpcq_protocol::records::{Cluster, Config, Reservation};
use hpcq_types::{array, hostlist, time};

use super::layout::paragraph;
use crate::options::Error;
use crate::query::columns::list;
use crate::query::{Caller, Given, admits, json, printable};

const NO_RESERVATIONS: &str = "No reservations in the system\n";

/// `scontrol show config`, with only the keys that mean something in hpcq.
pub fn config(config: &Config, given: &Given, caller: &Caller) -> String {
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
        ("SLURM_VERSION", crate::query::SLURM_VERSION.into()),
    ];
    let lines: String = keys.iter().map(|(key, value)| format!("{key:<23} = {}\n", printable(value))).collect();
    format!("Configuration data as of {}\n{lines}", caller.date(caller.now.timestamp()))
}

/// Its state, start, end, length and nodes.
fn describe(reservation: &Reservation, caller: &Caller) -> [String; 5] {
    let Reservation { start, end, nodes, .. } = reservation;
    let state = if (*start..*end).contains(&caller.now.timestamp()) { "ACTIVE" } else { "INACTIVE" };
    let length = time::format_padded(end.as_second().abs_diff(start.as_second()));
    [state.into(), caller.date(*start), caller.date(*end), length, hostlist::compress(nodes)]
}

pub fn reservations(names: &[String], cluster: &Cluster, given: &Given, caller: &Caller) -> Result<String, Error> {
    let chosen: Vec<_> = cluster.reservations.iter().filter(|it| admits(names, &it.name)).collect();
    let lines = |it: &&Reservation| {
        let [state, start, end, length, nodes] = describe(it, caller);
        let flags = if it.accounts.is_empty() && it.users.is_empty() { "MAINT,SPEC_NODES" } else { "SPEC_NODES" };
        let (users, accounts) = (list(&it.users).text, list(&it.accounts).text);
        let lines = vec![
            format!("ReservationName={} StartTime={start} EndTime={end} Duration={length}", it.name),
            format!("Nodes={nodes} NodeCnt={} Flags={flags}", it.nodes.len()),
            format!("Users={users} Groups=(null) Accounts={accounts} Licenses=(null) State={state}"),
        ];
        paragraph(lines, given)
    };
    match names.first() {
        Some(name) if chosen.is_empty() => {
            Err(Error::new(format!("Reservation {name} not found"), "sinfo -T lists the reservations"))
        }
        _ if given.has("json") => Ok(json("reservations", chosen)),
        _ if chosen.is_empty() => Ok(NO_RESERVATIONS.into()),
        _ => Ok(chosen.iter().map(lines).collect()),
    }
}

/// For `sinfo -T`.
pub fn reservation_table(reservations: &[Reservation], header: bool, caller: &Caller) -> String {
    let width = reservations.iter().map(|it| it.name.len()).fold("RESV_NAME".len(), usize::max);
    let line = |name: &str, [state, start, end, length, nodes]: [String; 5]| {
        format!("{name:<width$}  {state:>8}  {start:>19}  {end:>19}  {length:>11}  {nodes}\n")
    };
    let titles = ["STATE", "START_TIME", "END_TIME", "DURATION", "NODELIST"].map(String::from);
    let lines = reservations.iter().map(|it| line(&it.name, describe(it, caller)));
    if reservations.is_empty() {
        return NO_RESERVATIONS.into();
    }
    header.then(|| line("RESV_NAME", titles)).into_iter().chain(lines).collect()
}
