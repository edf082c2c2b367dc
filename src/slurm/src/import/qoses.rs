//! QOSes, and which of them are open to all.

use std::collections::BTreeSet;
use std::collections::btree_map::Entry;

use serde_json::json;

use super::cluster::{self, Cluster, Preemption};
use super::dump::{Database, Entity};
use crate::keys::association::{NORMAL, QOS_LIST, changes, replaces};
use crate::keys::notes::{Effect, Error, Notes};
use crate::keys::objects::{Kind, Objects, ROOT};
use crate::keys::record::{Pair, spells};
use crate::keys::spec::{clear, put, texts};
use crate::keys::{names, table};
use crate::options::Origin;

const UNDEFINED: &str = "no file has its limits; give the output of sacctmgr -P show qos with --accounts";

/// Makes each QOS, with no terms yet. Those in the root's list are open to all, and the others only by a grant.
pub(super) fn create(database: &mut Database, objects: &mut Objects, notes: &mut Notes) {
    if database.accounts.is_empty() {
        return;
    }
    let associations = database.accounts.values().chain(database.users.values());
    let lists = associations.flat_map(|entity| &entity.record.pairs);
    for pair in lists.filter(|pair| spells(QOS_LIST, pair.name()) || spells("DefaultQOS", &pair.key)) {
        for name in changes(pair).map(|(name, _)| name.to_ascii_lowercase()).filter(|name| name != NORMAL) {
            if let Entry::Vacant(unknown) = database.qoses.entry(name.clone()) {
                Pair::new("QOS", &name, &pair.origin).add(notes, Effect::Loosens, UNDEFINED);
                unknown.insert(Entity::default());
            }
        }
    }
    if let Some(dump) = database.dump.as_ref().filter(|_| !database.qoses.contains_key(NORMAL)) {
        Pair::new("QOS", NORMAL, dump).add(notes, Effect::Loosens, UNDEFINED);
    }
    for missing in database.missing_columns.iter().filter(|_| !database.has_dumped_qoses) {
        missing.add(
            notes,
            Effect::Loosens,
            "the table lacks these; export it with sacctmgr -P show qos, and no format=",
        );
    }
    database.qoses.entry(NORMAL.to_owned()).or_default();

    let mut open = BTreeSet::from([NORMAL.to_owned()]);
    for list in database.accounts.entry(ROOT.to_owned()).or_default().record.split_off(QOS_LIST).pairs {
        if replaces(&list) {
            open.clear();
        }
        for (name, is_granted) in changes(&list).map(|(name, is_granted)| (name.to_ascii_lowercase(), is_granted)) {
            if is_granted {
                open.insert(name)
            } else {
                open.remove(&name)
            };
        }
    }
    // In Slurm, an association's only QOS is its default.
    let root = database.accounts.entry(ROOT.to_owned()).or_default();
    if let Some(only) = open.first().filter(|only| open.len() == 1 && *only != NORMAL) {
        root.record.pairs.insert(0, Pair::new("DefaultQOS", only, &root.origin));
    }
    for (slurm_name, name) in names::distinct(database.qoses.keys()) {
        objects.create(Kind::Qos, &name, &slurm_name);
        put(objects.change(Kind::Qos, &name), "spec.allowAccounts", (!open.contains(&slurm_name)).then(|| json!([])));
    }
}

pub(super) fn read(
    database: &mut Database,
    cluster: &Cluster,
    objects: &mut Objects,
    notes: &mut Notes,
) -> Result<Vec<(Kind, String, Origin)>, Error> {
    let mut made = Vec::new();
    for (slurm_name, Entity { mut record, origin }) in std::mem::take(&mut database.qoses) {
        let Some(name) = objects.find(Kind::Qos, &slurm_name) else { continue };
        table::set(&table::QOS, Kind::Qos, &name, &mut record, objects, notes)?;
        record.take("ID");
        record.finish(notes, Effect::Loosens);
        made.push((Kind::Qos, name, origin));
    }
    let named = objects.of_kind(Kind::Qos).flat_map(|(_, qos)| texts(&qos["spec"]["preempts"]));
    let victims: BTreeSet<_> = named.filter_map(|name| objects.find(Kind::Qos, name)).collect();
    let by_qos = cluster.preemption == Preemption::ByQos;
    for (_, name, _) in &made {
        let spec = &mut objects.change(Kind::Qos, name)["spec"];
        put(spec, "preemptMode", cluster.preempt_mode.as_str().filter(|_| spec.get("preemptMode").is_none()));
        put(spec, "minRunTime", cluster.exempt_time.filter(|_| spec.get("minRunTime").is_none()).map(cluster::seconds));
        if !by_qos || !victims.contains(name) || spec.get("preemptMode").is_none_or(|mode| mode == "Never") {
            ["preemptMode", "graceTime", "minRunTime"].into_iter().for_each(|field| clear(spec, field));
        }
        if !by_qos {
            clear(spec, "preempts");
        }
    }
    Ok(made)
}
