//! `scontrol create`, `update` and `delete PartitionName=`.

use std::collections::BTreeSet;

use serde_json::Value;

use super::nodes;
use super::request::{Session, Verb};
use crate::keys::objects::{Kind, Objects};
use crate::keys::partition::{self, HOST_NAME, MAX_NAMED_NODES, select_by_label, select_by_name};
use crate::keys::record::Pair;
use crate::keys::spec::{clear, get, put, set_at, texts};
use crate::keys::table;
use crate::options::Error;

/// What Slurm sets for the whole cluster, or has no key for. A new partition has these as the default one
/// does, or else the first.
const OF_THE_CLUSTER: [&str; 8] = [
    "defaults.image",
    "defaults.architectures",
    "defaults.qos",
    "tolerations",
    "allocationUnit",
    "allocateMemory",
    "prolog",
    "epilog",
];

pub(super) fn edit(session: &mut Session) -> Result<String, Error> {
    let given = session.request.names().concat();
    let invalid = |advice| Error::new(session.request.failure("Invalid partition name specified"), advice);
    let name = match (session.request.verb, session.objects.find(Kind::Partition, &given)) {
        _ if given.is_empty() || given.eq_ignore_ascii_case("default") => {
            return Err(invalid("give it a name of its own"));
        }
        (Verb::Add, Some(_)) => return Err(invalid("it exists already; change it with scontrol update")),
        (Verb::Add, None) => create(session, &given)?,
        (_, None) => return Err(invalid("there is no such partition; see sinfo")),
        (Verb::Modify, Some(name)) => name,
        (Verb::Delete, Some(name)) => {
            session.objects.remove(Kind::Partition, &name);
            return Ok(String::new());
        }
    };
    for list in session.request.changes.split_off("Nodes").pairs {
        set_nodes(session, &name, &list)?;
    }
    partition::note_unused_memory(&session.request.changes, &mut session.notes);
    session.set(&table::PARTITION, Kind::Partition, &name)?;
    if session.request.changes.has("Default") && session.objects.spec(Kind::Partition, &name)["default"] == true {
        for other in defaults(&session.objects).into_iter().filter(|other| *other != name) {
            clear(&mut session.objects.change(Kind::Partition, &other)["spec"], "default");
        }
    }
    Ok(String::new())
}

fn defaults(objects: &Objects) -> Vec<String> {
    let marked = objects.of_kind(Kind::Partition).filter(|(_, partition)| partition["spec"]["default"] == true);
    marked.map(|(name, _)| name.to_owned()).collect()
}

fn create(session: &mut Session, given: &str) -> Result<String, Error> {
    let model = defaults(&session.objects).into_iter().chain(session.objects.names(Kind::Partition)).next();
    let model = model.map(|name| session.objects.spec(Kind::Partition, &name).clone());
    let name = session.create(Kind::Partition, given)?;
    let spec = &mut session.objects.change(Kind::Partition, &name)["spec"];
    for (model, field) in model.iter().flat_map(|model| OF_THE_CLUSTER.map(|field| (model, field))) {
        put(spec, field, Some(get(model, field).clone()).filter(|value| !value.is_null()));
    }
    Ok(name)
}

/// A partition names its nodes, unless they are too many or have its label already.
fn set_nodes(session: &mut Session, name: &str, list: &Pair) -> Result<(), Error> {
    if list.sign().is_none() && list.is(&["all"]) {
        clear(&mut session.objects.change(Kind::Partition, name)["spec"], "nodeSelector");
        return Ok(());
    }
    let (objects, label) = (&session.objects, partition::label(name));
    let labels = |node: &str| &objects.get(Kind::Node, node)["metadata"]["labels"];
    let host = |node: &str| labels(node)[HOST_NAME].as_str().unwrap_or(node).to_owned();
    let nodes = objects.names(Kind::Node);
    let labelled: BTreeSet<_> = nodes.iter().filter(|node| labels(node)[&label] == "true").map(|it| host(it)).collect();
    let selector = &objects.spec(Kind::Partition, name)["nodeSelector"];
    let named = &selector["matchExpressions"][0]["values"];
    let is_by_label = *selector == select_by_label(name);
    let given: BTreeSet<_> = nodes::resolve(session, list)?.iter().map(|node| host(node)).collect();
    let old = match selector {
        Value::Null => nodes.iter().map(|node| host(node)).collect(),
        _ if is_by_label => labelled.clone(),
        _ if *selector == select_by_name(named) => texts(named).map(String::from).collect(),
        _ if list.sign().is_none() => BTreeSet::new(),
        _ => {
            return Err(list.error("it chooses its nodes by their labels; change those, or give all its Nodes").into());
        }
    };
    let hosts = match list.sign() {
        None => given,
        Some('+') => &old | &given,
        Some(_) => &old - &given,
    };
    if (1..=MAX_NAMED_NODES).contains(&hosts.len()) && (!is_by_label || labelled.is_empty()) {
        session.objects.change(Kind::Partition, name)["spec"]["nodeSelector"] = select_by_name(hosts);
        return Ok(());
    }
    let wrong = nodes.iter().filter(|node| hosts.contains(&host(node)) != labelled.contains(&host(node)));
    for (node, is_member) in wrong.map(|node| (node, hosts.contains(&host(node)))).collect::<Vec<_>>() {
        let metadata = &mut session.objects.change(Kind::Node, node)["metadata"];
        set_at(metadata, &["labels", &label], is_member.then(|| "true".into()));
    }
    session.objects.change(Kind::Partition, name)["spec"]["nodeSelector"] = select_by_label(name);
    Ok(())
}
