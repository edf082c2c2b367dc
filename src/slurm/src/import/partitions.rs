//! `PartitionName` lines, as Partitions.

use std::collections::BTreeSet;
use std::rc::Rc;

use itertools::Itertools;
use serde_json::Value;

use super::cluster::{self, Cluster, Preemption};
use super::nodes::Nodes;
use crate::keys::association::NORMAL;
use crate::keys::form::thousandths;
use crate::keys::notes::{Effect, Error, Notes};
use crate::keys::objects::{Kind, Objects};
use crate::keys::partition::{self, MAX_NAMED_NODES};
use crate::keys::record::{Pair, Record, with_defaults};
use crate::keys::spec::{clear, put};
use crate::keys::{names, table};
use crate::options::Origin;

const MOST_PARTITIONS: usize = 5000;

pub(super) struct Imported {
    pub name: String,
    pub origin: Origin,
    /// Those of a core, if all its nodes have as many.
    threads: Option<u32>,
}

impl Imported {
    /// Slurm prices a thread. Where the nodes are alike, that is a price for a core, which is hpcq's usual unit.
    pub fn price_cores(&self, objects: &mut Objects) {
        let weights = &mut objects.change(Kind::Partition, &self.name)["spec"]["billing"]["weights"];
        if let Some((price, threads)) = weights["cpu"].as_f64().zip(self.threads) {
            weights["core"] = thousandths(price * f64::from(threads)).into();
            clear(weights, "cpu");
        }
    }
}

pub(super) fn read(
    lines: Vec<Record>,
    by_label: bool,
    cluster: &Cluster,
    nodes: &mut Nodes,
    objects: &mut Objects,
    notes: &mut Notes,
) -> Result<Vec<Imported>, Error> {
    let partitions: Vec<_> = with_defaults(lines, "PartitionName").collect();
    if let Some((name, _)) = partitions.get(MOST_PARTITIONS) {
        return Err(name.error(format!("there are more than {MOST_PARTITIONS} partitions")));
    } else if let Some((name, _)) = partitions.iter().duplicates_by(|(name, _)| name.value.clone()).next() {
        return Err(name.error("the partition is defined twice"));
    }
    let object_names = names::distinct(partitions.iter().map(|(name, _)| &name.value));
    let mut imported = Vec::<Imported>::new();
    let mut default = None;
    for (pair, mut line) in partitions {
        let name = object_names.get(&pair.value).unwrap_or(&pair.value);
        let members = line.take("Nodes").map(|list| nodes.select(&list)).transpose()?.unwrap_or_default();
        let mut spec = cluster.partition.clone();
        put(&mut spec, "slurmName", (*name != pair.value).then_some(&*pair.value));
        spec["nodeSelector"] = selector(name, &members, by_label, nodes);
        put(&mut spec, "genericResources", Some(nodes.generic_resources(&members)).filter(|list| !list.is_empty()));
        put(&mut spec, "defaults.qos", objects.find(Kind::Qos, NORMAL));
        if !line.has("TRESBillingWeights") {
            line.pairs.push(Pair::new("TRESBillingWeights", "", &pair.origin));
        }
        partition::note_unused_memory(&line, notes);
        table::apply(&table::PARTITION, &mut line, &mut spec, objects, notes)?;
        line.finish(notes, Effect::Loosens);
        add_slurms_defaults(&mut spec, cluster);
        if let Some(qos) = spec["qos"].as_str().filter(|qos| objects.find(Kind::Qos, qos).is_none()) {
            Pair::new("QOS", qos, &pair.origin).add(notes, Effect::Loosens, "no file defines that QOS; see --accounts");
            clear(&mut spec, "qos");
        }
        // Of several defaults, Slurm takes the last.
        if let Some(earlier) = (spec["default"] == true).then(|| default.replace(name.clone())).flatten() {
            clear(objects.change(Kind::Partition, &earlier), "spec.default");
        }

        let threads: BTreeSet<_> = members.iter().map(|place| nodes.all[*place].threads_per_core).dedup().collect();
        let by_core = spec.get("allocationUnit").is_none_or(|unit| unit == "Core") && spec.get("exclusive").is_none();
        if cluster.packs_threads && by_core && threads.last() > Some(&1) {
            pair.note(notes, "now gives each task a core, as with CR_ONE_TASK_PER_CORE; --ntasks-per-core packs more");
        }
        objects.create(Kind::Partition, name, &pair.value);
        objects.change(Kind::Partition, name)["spec"] = spec;
        let threads = threads.into_iter().exactly_one().ok();
        imported.push(Imported { name: name.clone(), origin: pair.origin, threads });
    }
    Ok(imported)
}

fn selector(name: &str, members: &Rc<[usize]>, by_label: bool, nodes: &mut Nodes) -> Value {
    if by_label || !(1..=MAX_NAMED_NODES).contains(&members.len()) {
        nodes.label_partition(members.clone(), partition::label(name));
        return partition::select_by_label(name);
    }
    partition::select_by_name(nodes.hosts(members))
}

/// Writes out what Slurm does for the keys that a line leaves out, where hpcq would do otherwise.
fn add_slurms_defaults(spec: &mut Value, cluster: &Cluster) {
    // A job that asks for no amount of memory gets all of a node's.
    let has_memory = ["memory", "memoryPerCpu", "memoryPerGpu"].iter().any(|form| !spec["defaults"][form].is_null());
    put(
        spec,
        "defaults.memory",
        (!has_memory && spec.get("allocateMemory").is_none_or(|it| it == true)).then_some("all"),
    );
    // One that asks for no time gets all that it may have, and hpcq would give it an hour.
    let is_unbounded = spec.get("maxTime").is_none() && spec.pointer("/defaults/time").is_none();
    put(spec, "defaults.time", is_unbounded.then_some("UNLIMITED"));
    put(spec, "preemptMode", cluster.preempt_mode.as_str().filter(|_| spec.get("preemptMode").is_none()));
    if cluster.preemption == Preemption::ByPartition && spec.get("preemptMode").is_some_and(|mode| mode != "Never") {
        put(spec, "minRunTime", cluster.exempt_time.map(cluster::seconds));
    } else {
        clear(spec, "preemptMode");
        clear(spec, "graceTime");
    }
}
