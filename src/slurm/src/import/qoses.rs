//! QOSes, and who is granted them.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde_json::{Value, json};

use super::cluster::{self, Cluster, Preemption};
use super::dump::Entity;
use super::output::{Error, Manifest, Notes, put};
use super::record::Record;
use super::{limits, names};

/// Every Slurm database has it.
pub(super) const NORMAL: &str = "normal";

/// One user in one account, with the QOSes that they may use there.
pub(super) struct Association {
    pub namespace: String,
    pub account: String,
    pub qoses: BTreeSet<String>,
    pub default: String,
}

/// The manifests by Slurm's name, and the QOS that most users have by default.
pub(super) fn read(
    mut qoses: BTreeMap<String, Entity>,
    associations: &[Association],
    cluster: &Cluster,
    notes: &mut Notes,
) -> Result<(BTreeMap<String, Manifest>, String), Error> {
    let default = most_common_default(associations, notes);
    for name in associations.iter().flat_map(|association| &association.qoses).chain([&default]) {
        if !qoses.contains_key(name) && name != NORMAL {
            let advice = "give the output of sacctmgr -P show qos with --accounts";
            notes.general(format!("QOS {name} is made with no limits; {advice}"));
        }
        qoses.entry(name.clone()).or_default();
    }
    let preempts = |entity: &Entity| entity.record.clone().take("Preempt").map(|pair| pair.lowercase_items());
    let victims: BTreeSet<_> = qoses.values().filter_map(preempts).flatten().collect();
    let object_names = names::distinct(qoses.keys());
    let mut manifests = BTreeMap::new();
    for ((name, Entity { mut record, origin }), object_name) in qoses.into_iter().zip(object_names.values()) {
        let mut spec = read_spec(&mut record, notes)?;
        preemption(&mut record, &mut spec, victims.contains(&name), cluster, notes)?;
        access(&name, associations, &mut spec, notes);
        record.take("Description|ID");
        record.finish(notes);
        manifests.insert(name.clone(), Manifest::new("QOS", object_name, &name, spec, &origin));
    }
    Ok((manifests, default))
}

fn most_common_default(associations: &[Association], notes: &mut Notes) -> String {
    let counts = associations.iter().counts_by(|association| association.default.as_str());
    let common = counts.into_iter().max_by_key(|(name, count)| (*count, *name == NORMAL, *name));
    let common = common.map_or(NORMAL, |(name, _)| name);
    for Association { namespace, default, .. } in associations.iter().filter(|other| other.default != common) {
        let change = format!("the default QOS of {namespace} is {common}, as for all, and not {default}");
        notes.general(format!("{change}; they can set SBATCH_QOS"));
    }
    common.to_owned()
}

/// A QOS's priority, limits and flags.
fn read_spec(record: &mut Record, notes: &mut Notes) -> Result<Value, Error> {
    let mut spec = json!({});
    put(&mut spec, "priority", record.number("Priority")?.filter(|priority| *priority > 0));
    limits::of_qos(record, &mut spec, notes)?;
    if let Some(pair) = record.take("UsageFactor") {
        let factor = pair.value.parse::<f64>().ok().filter(|factor| factor.is_finite());
        let factor = factor.ok_or_else(|| pair.error("write a number, such as 0.5"))?;
        put(&mut spec, "usageFactor", (factor >= 0.0 && factor != 1.0).then_some(factor));
    }
    let known = ["PartitionTimeLimit", "PartitionMaxNodes", "PartitionMinNodes", "DenyOnLimit"];
    // DenyOnLimit is what hpcq does for every QOS.
    for flag in record.flags("Flags", &known, notes).into_iter().filter(|flag| *flag != "DenyOnLimit") {
        spec[if flag == "PartitionTimeLimit" { "liftsPartitionTime" } else { "liftsPartitionSize" }] = true.into();
    }
    Ok(spec)
}

fn preemption(
    record: &mut Record,
    spec: &mut Value,
    is_victim: bool,
    cluster: &Cluster,
    notes: &mut Notes,
) -> Result<(), Error> {
    let preempts = record.take("Preempt").map(|pair| pair.lowercase_items()).filter(|names| !names.is_empty());
    let mode = cluster::preempt_mode(record, cluster.preempt_mode, notes)?;
    // sacctmgr takes seconds here, and prints a clock.
    let grace = match record.clone().take("GraceTime") {
        Some(pair) if pair.value.contains(':') => record.span("GraceTime")?,
        _ => record.number("GraceTime")?.map(u64::from),
    };
    let exempt = record.span("PreemptExemptTime")?.or(cluster.exempt_time);
    if cluster.preemption == Preemption::ByQos {
        put(spec, "preempts", preempts);
        if is_victim && mode.is_some() {
            put(spec, "preemptMode", mode);
            put(spec, "graceTime", grace.filter(|grace| *grace > 0).map(cluster::seconds));
            put(spec, "minRunTime", exempt.map(cluster::seconds));
        }
    }
    Ok(())
}

/// Slurm allows a QOS to a user in an account, and hpcq to a list of users and a list of accounts.
fn access(name: &str, associations: &[Association], spec: &mut Value, notes: &mut Notes) {
    let (granted, denied): (Vec<_>, Vec<_>) =
        associations.iter().partition(|association| association.qoses.contains(name));
    if denied.is_empty() {
        return;
    }
    let users: BTreeSet<_> = granted.iter().map(|association| &association.namespace).collect();
    let accounts: BTreeSet<_> = granted.iter().map(|association| &association.account).collect();
    spec["allowUsers"] = json!(users);
    let elsewhere: Vec<_> = denied.iter().filter(|association| users.contains(&association.namespace)).collect();
    put(spec, "allowAccounts", (!elsewhere.is_empty()).then(|| json!(accounts)));
    for Association { namespace, account, .. } in elsewhere.iter().filter(|it| accounts.contains(&it.account)) {
        notes.general(format!("{namespace} may now use QOS {name} in the account {account} too"));
    }
}
