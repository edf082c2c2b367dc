//! Each of Slurm's keys for a partition, a QOS, an association, a reservation or a node, and the field that it sets.

use std::sync::LazyLock;

use hpcq_types::policy_limits::{LIMITS, Scope};
use hpcq_types::{FEATURE_LABEL_PREFIX, WEIGHT_LABEL};
use serde_json::Value;

use super::form::{self, Done, Field};
use super::notes::Notes;
use super::objects::{Kind, Objects};
use super::record::{Record, spells};
use super::{partition, reservation, tres};

pub(crate) struct Key {
    /// Joined by `|`.
    pub spellings: &'static str,
    path: String,
    read: fn(&mut Field) -> Done,
    /// It takes `+=` and `-=`.
    takes_sign: bool,
}

pub(crate) type Table = LazyLock<Vec<Key>>;

fn key(spellings: &'static str, path: &str, read: fn(&mut Field) -> Done) -> Key {
    Key { spellings, path: path.to_owned(), read, takes_sign: false }
}

fn list(spellings: &'static str, path: &str, read: fn(&mut Field) -> Done) -> Key {
    Key { takes_sign: true, ..key(spellings, path, read) }
}

/// The limits of some scopes that are plain numbers, each scope with its group of fields.
fn counts(groups: &'static [(Scope, &'static str)]) -> impl Iterator<Item = Key> {
    LIMITS.iter().filter_map(|(measure, scope, _, spellings)| {
        let (_, group) = groups.iter().find(|(wanted, _)| wanted == scope)?;
        Some(key((*spellings)?, &format!("{group}.{}", <&str>::from(measure)), form::count))
    })
}

const RULE: &str = "a SubmissionRule can refuse such jobs";
const RUN_MINUTES: &str = "limit what runs at once with GrpTRES and MaxWall";
pub(crate) const SHARES: &str = "Fairshare|Share|Shares";
pub(crate) const BUDGET: &str = "GrpTRESMins|GrpCPUMins";
const MAX_WALL: &str = "MaxWall|MaxWallDuration|MaxWallDurationPerJob";
const MAX_TRES: &str = "MaxTRES|MaxTRESPerJob|MaxTRESPJ";

/// In the order in which they are set, since some depend on those before them.
#[rustfmt::skip]
pub(crate) static PARTITION: Table = LazyLock::new(|| vec![
    key("Default", "default", form::yes),
    key("State", "state", partition::state),
    key("Priority", "priority", partition::priority),
    key("PriorityTier", "priorityTier", form::count),
    key("PriorityJobFactor", "priority", form::count),
    key("PreemptMode", "preemptMode", form::preempt_mode),
    key("GraceTime", "graceTime", form::seconds),
    key("MaxTime", "maxTime", form::time_limit),
    key("DefaultTime", "defaults.time", form::time_limit),
    key("MaxNodes", "perJob.nodes", form::count),
    key("MinNodes", "minPerJob.nodes", form::above_one),
    key("MaxMemPerNode", "perJob.memory", partition::memory_per_node),
    key("DefMemPerGPU", "defaults.memoryPerGpu", partition::default_memory),
    key("DefMemPerNode", "defaults.memory", partition::default_memory),
    key("DefMemPerCPU", "defaults.memoryPerCpu", partition::default_memory),
    key("QOS", "qos", |field| field.name(Kind::Qos)),
    list("AllowAccounts", "allowAccounts", |field| field.allowed(Some(Kind::Account))),
    list("AllowQos", "allowQoses", |field| field.allowed(Some(Kind::Qos))),
    list("AllowGroups", "allowGroups", |field| field.allowed(None)),
    key("DenyAccounts", "allowAccounts", |field| partition::denied(field, Kind::Account)),
    key("DenyQos", "allowQoses", |field| partition::denied(field, Kind::Qos)),
    key("RootOnly", "", partition::closed),
    key("ReqResv", "", partition::closed),
    key("SelectTypeParameters", "", partition::allocation_unit),
    key("OverSubscribe|Shared", "oversubscribe", partition::oversubscribe),
    key("CpuBind", "cpuBind", partition::cpu_bind),
    key("TRESBillingWeights", "billing", tres::prices),
    key("MaxMemPerCPU|MaxCPUsPerNode|MaxCPUsPerSocket", RULE, form::lacking_unless_zero),
    key("ExclusiveUser|ExclusiveTopo", "OverSubscribe=EXCLUSIVE keeps all jobs apart", form::lacking_unless_zero),
    key("AllocNodes", "Kubernetes decides who may submit, from wherever they are", form::dropped),
    key("PowerDownOnIdle|ResumeTimeout|SuspendTime|SuspendTimeout", "an autoscaler does that", form::dropped),
    key("Alternate|DefCpuPerGPU|Hidden|JobDefaults|LLN|OverTimeLimit|Topology", "", form::dropped),
    // No job ever runs as root.
    key("DisableRootJobs", "", |_| Ok(())),
]);

#[rustfmt::skip]
pub(crate) static QOS: Table = LazyLock::new(|| vec![
    key("Priority", "priority", form::above_zero),
    key("UsageFactor", "usageFactor", form::factor),
    list("Flags", "", form::qos_flags),
    list("Preempt", "preempts", |field| field.list(Kind::Qos)),
    key("PreemptMode", "preemptMode", form::preempt_mode),
    key("GraceTime", "graceTime", form::seconds),
    key("PreemptExemptTime", "minRunTime", form::span),
    key(MAX_WALL, "maxTime", form::time_limit),
    key(MAX_TRES, "perJob", tres::limits),
    key("MinTRES|MinTRESPerJob", "minPerJob", tres::limits),
    key("GrpTRES", "total", tres::limits),
    key("MaxTRESPU|MaxTRESPerUser", "perUser", tres::limits),
    key("MaxTRESPA|MaxTRESPerAccount", "perAccount", tres::limits),
    key(BUDGET, "only an account or a user has a budget", form::lacking),
    key("MaxTRESRunMinsPU|MaxTRESRunMinsPerUser|MaxTRESRunMinsPA|MaxTRESRunMinsPerAccount", RUN_MINUTES, form::lacking),
    key("UsageThreshold|UsageThres|LimitFactor", "", form::lacking_unless_zero),
    key("MaxJobsAccruePU|MaxJobsAccruePerUser|MaxJobsAccruePA|MaxJobsAccruePerAccount", AGE, form::dropped),
].into_iter().chain(lacking_limits()).chain(counts(&[
    (Scope::QosJob, "perJob"), (Scope::QosTotal, "total"), (Scope::QosUser, "perUser"), (Scope::QosAccount, "perAccount"),
])).collect());

const AGE: &str = "every waiting job gains age";

/// Those that QOSes and associations both have in Slurm.
fn lacking_limits() -> [Key; 6] {
    [
        key("GrpWall", "give an account a budget with GrpTRESMins", form::lacking),
        key("GrpTRESRunMins|GrpCPURunMins", RUN_MINUTES, form::lacking),
        key("MaxTRESMins|MaxTRESMinsPerJob|MaxCPUMins|MaxCPUMinsPerJob|MaxTRESPerNode|MaxTRESPN", RULE, form::lacking),
        key("GrpJobsAccrue|MaxJobsAccrue", AGE, form::dropped),
        key("MinPrioThreshold|MinPrioThresh", "", form::dropped),
        key("RawUsage", "an Adjustment takes usage off, and a budget's new period starts from zero", form::lacking),
    ]
}

/// What an account and a user both have. The `Grp` limits of a user are those on all of the user's jobs.
fn association(grp: &'static [(Scope, &'static str); 1]) -> Vec<Key> {
    let keys = [
        key(SHARES, "shares", form::shares),
        key("DefaultQOS|DefQOS", "defaultQos", |field| field.name(Kind::Qos)),
        key(MAX_WALL, "maxTime", form::time_limit),
        key(MAX_TRES, "perJob", tres::limits),
        key("GrpTRES", grp[0].1, tres::limits),
        key("GrpTRESMins", "budget", tres::budget),
        key("GrpCPUMins", "budget", tres::cpu_budget),
        key("Priority", "priority comes from a QOS, a partition and fair share", form::dropped),
        key("Comment|Classification|DefaultWCKey|WCKeys|WCKey|Flags", "", form::dropped),
    ];
    let max = counts(&[(Scope::AccountJob, "perJob"), (Scope::AccountUser, "perUser")]);
    keys.into_iter().chain(lacking_limits()).chain(max).chain(counts(grp)).collect()
}

pub(crate) static ACCOUNT: Table = LazyLock::new(|| {
    let mut keys = association(&[(Scope::AccountTotal, "total")]);
    keys.push(key("Parent", "parent", form::parent));
    keys
});

pub(crate) static USER: Table = LazyLock::new(|| {
    let mut keys = association(&[(Scope::AccountTotal, "perUser")]);
    keys.push(key("AdminLevel", "bind the ClusterRole hpcq-administrator to an administrator", form::dropped));
    keys
});

#[rustfmt::skip]
pub(crate) static RESERVATION: Table = LazyLock::new(|| vec![
    key("StartTime", "start", reservation::moment),
    key("EndTime", "end", reservation::moment),
    list("Duration", "duration", reservation::duration),
    list("Nodes", "nodeList", reservation::nodes),
    key("NodeCnt|NodeCount", "nodeCount", reservation::count),
    key("CoreCnt|CoreCount", "coreCount", reservation::count),
    key("PartitionName", "partition", |field| field.name(Kind::Partition)),
    key("Features", "nodeSelector", reservation::features),
    list("Users", "users", reservation::holders),
    list("Accounts", "accounts", reservation::holders),
    list("Flags", "", reservation::flags),
    list("Groups", "list its Users or Accounts", form::dropped),
    key("Licenses|BurstBuffer|Watts|TRES|TRESPerNode", "a Reservation has only nodes", form::lacking),
    key("QOS|AllowedPartitions", "list its Users or Accounts", form::lacking),
    key("MaxStartDelay|Comment", "", form::dropped),
]);

/// These set a node's `labels`.
#[rustfmt::skip]
pub(crate) static NODE: Table = LazyLock::new(|| vec![
    list("Features|AvailableFeatures|ActiveFeatures|Feature", FEATURE_LABEL_PREFIX, form::features),
    key("Weight", WEIGHT_LABEL, form::number_label),
    key("CoreSpecCount", "hpcq.io/system-cores", form::number_label),
    key("CpuBind", "hpcq.io/cpu-bind", form::cpu_bind_label),
]);

/// Takes from `record` each key that the table has, and sets its field in `spec`.
pub(crate) fn apply(
    table: &Table,
    record: &mut Record,
    spec: &mut Value,
    objects: &Objects,
    notes: &mut Notes,
) -> Done {
    for key in table.iter() {
        for pair in record.pairs.extract_if(.., |pair| spells(key.spellings, pair.name())) {
            if let Some(sign) = pair.sign().filter(|_| !key.takes_sign) {
                return Err(pair.error(format!("Invalid operator '{sign}='; only a list takes it")));
            }
            (key.read)(&mut Field { pair: &pair, path: &key.path, spec, objects, notes })?;
        }
    }
    Ok(())
}

/// The same for an object's own spec. Its description and organization become annotations.
pub(crate) fn set(
    table: &Table,
    kind: Kind,
    name: &str,
    record: &mut Record,
    objects: &mut Objects,
    notes: &mut Notes,
) -> Done {
    let mut spec = objects.spec(kind, name).clone();
    apply(table, record, &mut spec, objects, notes)?;
    let slurm_name = objects.slurm_name(kind, name).to_owned();
    let object = objects.change(kind, name);
    object["spec"] = spec;
    for (key, annotation) in ANNOTATIONS.iter().filter(|_| matches!(kind, Kind::Account | Kind::Qos)) {
        if let Some(pair) = record.take(key) {
            // Slurm fills in the name where there is no description.
            let text = (!pair.is(&["", &slurm_name])).then(|| pair.value.into());
            super::spec::set_at(object, &["metadata", "annotations", annotation], text);
        }
    }
    Ok(())
}

/// The keys that only describe an account or a QOS, and the annotations that keep them.
pub const ANNOTATIONS: [(&str, &str); 2] =
    [("Description", "hpcq.io/description"), ("Organization", "hpcq.io/organization")];
