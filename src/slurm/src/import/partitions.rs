//! `PartitionName` lines, as Partitions.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::accounts::Accounting;
use super::cluster::{self, Cluster, Preemption};
use super::dump::ROOT;
use super::names;
use super::nodes::{self, Nodes};
use super::output::{Error, Manifest, Notes, put};
use super::record::{Pair, Record, with_defaults};

/// The most nodes that a node selector can name.
const MAX_NAMED_NODES: usize = 1000;
const MOST_PARTITIONS: usize = 1000;

pub(super) fn read(
    lines: Vec<Record>,
    by_label: bool,
    cluster: &Cluster,
    nodes: &mut Nodes,
    accounting: &Accounting,
    notes: &mut Notes,
) -> Result<Vec<Manifest>, Error> {
    let mut partitions = Vec::<(Pair, Record)>::new();
    for (name, line) in with_defaults(lines, "PartitionName") {
        if partitions.len() == MOST_PARTITIONS {
            return Err(name.error(format!("there are more than {MOST_PARTITIONS} partitions")));
        } else if partitions.iter().any(|(other, _)| other.value == name.value) {
            return Err(name.error("the partition is defined twice"));
        }
        partitions.push((name, line));
    }
    let object_names = names::distinct(partitions.iter().map(|(name, _)| &name.value));
    let mut manifests = Vec::new();
    for (name, mut line) in partitions {
        let object_name = object_names.get(&name.value).unwrap_or(&name.value);
        let members = line.take("Nodes").map_or(Ok(Vec::new()), |list| nodes.select(&list))?;
        let mut spec = cluster.partition.clone();
        spec["nodeSelector"] = selector(object_name, &members, by_label, nodes);
        put(&mut spec, "genericResources", Some(nodes.generic_resources(&members)).filter(|list| !list.is_empty()));
        put(&mut spec, "defaults.qos", accounting.default_qos.clone());
        allocation(&mut line, &mut spec, cluster, notes)?;
        limits(&mut line, &mut spec, accounting, notes)?;
        ranking(&mut line, &mut spec, cluster, notes)?;
        access(&mut line, &mut spec, accounting, notes);

        let threads: BTreeSet<_> =
            members.iter().filter_map(|name| nodes.all.get(name)).map(|node| node.threads_per_core).collect();
        let fewest = threads.first().copied().unwrap_or(1);
        spec["billing"] = billing(line.take("TRESBillingWeights"), fewest, cluster.bills_largest, notes)?;
        if threads.len() > 1 {
            let effect = format!("each core is billed as {fewest} of Slurm's CPUs");
            name.note(notes, &format!("has nodes that differ in threads a core; {effect}"));
        }
        let by_core = spec.get("allocationUnit").is_none_or(|unit| unit == "Core") && spec.get("exclusive").is_none();
        if cluster.packs_threads && by_core && threads.last() > Some(&1) {
            name.note(notes, "now gives each task a core, as with CR_ONE_TASK_PER_CORE; --ntasks-per-core packs more");
        }
        line.finish(notes);
        manifests.push(Manifest::new("Partition", object_name, &name.value, spec, &name.origin));
    }
    Ok(manifests)
}

fn selector(partition: &str, members: &[String], by_label: bool, nodes: &mut Nodes) -> Value {
    if by_label || !(1..=MAX_NAMED_NODES).contains(&members.len()) {
        let label = format!("partition.hpcq.io/{partition}");
        nodes.change(members, |node| drop(node.labels.insert(label.clone(), "true".to_owned())));
        return json!({"matchLabels": {label: "true"}});
    }
    let hosts: Vec<_> = members.iter().filter_map(|name| nodes.all.get(name)).flat_map(|node| &node.names).collect();
    json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": hosts}]})
}

fn allocation(line: &mut Record, spec: &mut Value, cluster: &Cluster, notes: &mut Notes) -> Result<(), Error> {
    put(spec, "cpuBind", nodes::cpu_bind(line)?);
    if let Some(pair) = line.take("SelectTypeParameters") {
        cluster::allocation_unit(&pair, spec, notes);
    }
    match line.take("OverSubscribe|Shared") {
        Some(pair) if pair.is(&["exclusive"]) => spec["exclusive"] = true.into(),
        Some(pair) if !pair.is(&["no"]) => pair.note(notes, "is not carried over: no CPU is given to two jobs"),
        _ => {}
    }
    match cluster::default_memory(line, notes)?.or(cluster.memory.clone()) {
        Some((field, amount)) => spec["defaults"][field] = amount.into(),
        None if spec.get("allocateMemory") == Some(&Value::Bool(false)) => {}
        // In Slurm, a job that asks for no amount of memory gets all of a node's.
        None => spec["defaults"]["memory"] = "all".into(),
    }
    Ok(())
}

fn limits(line: &mut Record, spec: &mut Value, accounting: &Accounting, notes: &mut Notes) -> Result<(), Error> {
    put(spec, "maxTime", line.time_limit("MaxTime")?);
    // With neither, Slurm gives a job all the time that it may have, and hpcq would give it an hour.
    let unbounded = spec.get("maxTime").is_none().then(|| "UNLIMITED".to_owned());
    put(spec, "defaults.time", line.time_limit("DefaultTime")?.or(unbounded));
    put(spec, "perJob.nodes", line.number("MaxNodes")?);
    put(spec, "minPerJob.nodes", line.number("MinNodes")?.filter(|least| *least > 1));
    if spec.pointer("/perJob/nodes").is_some_and(|most| most == 1) {
        let megabytes = line.take("MaxMemPerNode").map_or(Ok(None), |pair| pair.memory())?;
        put(spec, "perJob.memory", megabytes.filter(|most| *most > 0).map(hpcq_types::memory::quantity));
    }
    let Some(pair) = line.take("QOS").filter(|pair| !pair.is(&["", "n/a"])) else { return Ok(()) };
    let Some(qos) = accounting.qoses.get(&pair.value.to_ascii_lowercase()).map(|qos| &qos.object["spec"]) else {
        pair.note(notes, "is not carried over: no file defines that QOS");
        return Ok(());
    };
    let seconds =
        |spec: &Value| spec.get("maxTime")?.as_str().and_then(|limit| hpcq_types::time::parse_span(limit).ok());
    if seconds(qos).is_some_and(|limit| seconds(spec).is_none_or(|own| limit < own)) {
        spec["maxTime"] = qos["maxTime"].clone();
    }
    for group in ["perJob", "minPerJob"] {
        for (limit, value) in qos[group].as_object().into_iter().flatten() {
            let (own, theirs) = (spec[group][limit].as_u64(), value.as_u64());
            let tighter = if group == "perJob" { theirs < own } else { theirs > own };
            if own.is_none() || tighter {
                spec[group][limit] = value.clone();
            }
        }
    }
    if ["perUser", "perAccount", "total"].iter().any(|group| qos.get(group).is_some()) {
        pair.note(notes, "gives the partition its limits on one job, but not those on several jobs together");
    }
    Ok(())
}

fn ranking(line: &mut Record, spec: &mut Value, cluster: &Cluster, notes: &mut Notes) -> Result<(), Error> {
    put(spec, "default", line.is_yes("Default")?.filter(|default| *default));
    let both = line.number("Priority")?;
    put(spec, "priorityTier", line.number("PriorityTier")?.or(both));
    put(spec, "priority", line.number("PriorityJobFactor")?.or(both));
    match line.take("State") {
        Some(pair) if pair.is(&["down"]) => spec["state"] = "Down".into(),
        Some(pair) if pair.is(&["drain", "inactive"]) => spec["state"] = "Draining".into(),
        Some(pair) if !pair.is(&["up"]) => return Err(pair.error("write UP, DOWN, DRAIN or INACTIVE")),
        _ => {}
    }
    let mode = cluster::preempt_mode(line, cluster.preempt_mode, notes)?;
    let grace = line.number("GraceTime")?.filter(|grace| *grace > 0);
    if cluster.preemption == Preemption::ByPartition && mode.is_some() {
        put(spec, "preemptMode", mode);
        put(spec, "graceTime", grace.map(cluster::seconds));
        put(spec, "minRunTime", cluster.exempt_time.map(cluster::seconds));
    }
    Ok(())
}

/// A restriction that cannot be carried over closes the partition, rather than opening it to all.
fn access(line: &mut Record, spec: &mut Value, accounting: &Accounting, notes: &mut Notes) {
    let mut restriction = |keys| line.take(keys).filter(|pair: &Pair| !pair.is(&["", "all", "no", "0"]));
    let mut lost: Vec<_> = ["AllowGroups", "RootOnly", "ReqResv"].into_iter().filter_map(&mut restriction).collect();
    match (restriction("AllowAccounts"), restriction("DenyAccounts")) {
        (Some(allowed), _) if allowed.lowercase_items().iter().any(|name| name == ROOT) => {}
        (Some(allowed), _) => spec["allowAccounts"] = allowed.lowercase_items().into(),
        (None, Some(denied)) if accounting.lineages.is_empty() => lost.push(denied),
        (None, Some(pair)) => {
            // An allowed account brings those below it, so one above a denied account must be left out too.
            let denied = pair.lowercase_items();
            let above: BTreeSet<_> = denied.iter().filter_map(|name| accounting.lineages.get(name)).flatten().collect();
            let is_open = |(name, lineage): &(&String, &Vec<String>)| {
                *name != ROOT && !above.contains(name) && !lineage.iter().any(|name| denied.contains(name))
            };
            spec["allowAccounts"] = accounting.lineages.iter().filter(is_open).map(|(name, _)| name.clone()).collect();
            pair.note(notes, "became a list of the accounts that are neither above nor below those");
        }
        (None, None) => {}
    }
    match (restriction("AllowQos"), restriction("DenyQos")) {
        (Some(allowed), _) => spec["allowQoses"] = allowed.lowercase_items().into(),
        (None, Some(denied)) if accounting.qoses.is_empty() => lost.push(denied),
        (None, Some(denied)) => {
            let denied = denied.lowercase_items();
            spec["allowQoses"] = accounting.qoses.keys().filter(|name| !denied.contains(name)).cloned().collect();
        }
        (None, None) => {}
    }
    for pair in lost {
        spec["allowUsers"] = json!([]);
        pair.note(notes, "is not carried over, so the partition is open to nobody; list its users in allowUsers");
    }
}

/// Reads `TRESBillingWeights`. Slurm bills each thread, and hpcq each core.
fn billing(list: Option<Pair>, threads: u32, largest: bool, notes: &mut Notes) -> Result<Value, Error> {
    let Some(list) = list.filter(|list| list.items().next().is_some()) else {
        return Ok(json!({"mode": "WeightedSum", "weights": {"core": f64::from(threads)}}));
    };
    let mut weights = json!({});
    for item in list.lowercase_items() {
        let bad = || list.error("write weights such as CPU=1.0,Mem=0.25G,GRES/gpu=2.0");
        let (name, weight) = item.split_once('=').ok_or_else(bad)?;
        let digits = weight.trim_end_matches(['k', 'm', 'g', 't']);
        let (field, scale) = match (name, &weight[digits.len()..]) {
            ("cpu", "") => ("core", f64::from(threads)),
            ("gres/gpu", "") => ("gpu", 1.0),
            ("mem", "k") => ("memoryGiB", 1024.0 * 1024.0),
            ("mem", "" | "m") => ("memoryGiB", 1024.0),
            ("mem", "g") => ("memoryGiB", 1.0),
            ("mem", "t") => ("memoryGiB", 1.0 / 1024.0),
            _ => {
                list.skip(notes, &item);
                continue;
            }
        };
        let weight = digits.parse::<f64>().ok().filter(|weight| (0.0..1e9).contains(weight)).ok_or_else(bad)?;
        weights[field] = (weight * scale).into();
    }
    Ok(json!({"mode": if largest { "WeightedMax" } else { "WeightedSum" }, "weights": weights}))
}
