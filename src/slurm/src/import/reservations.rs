//! What `scontrol show reservation` printed, as Reservations.

use std::path::Path;

use hpcq_types::hostlist;
use itertools::Itertools;

use super::conf::{self, Reader};
use super::nodes::Nodes;
use crate::keys::notes::{Effect, Error, Notes};
use crate::keys::objects::{Kind, Objects};
use crate::keys::record::{Pair, Record};
use crate::keys::{names, reservation, table};
use crate::options::Origin;

/// Slurm prints these for every reservation, the last of them near its end.
const ALWAYS_PRINTED: [&str; 7] = ["StartTime", "EndTime", "Nodes", "Flags", "Users", "Accounts", "State"];

pub(super) fn read(
    path: &Path,
    read: Reader,
    nodes: &mut Nodes,
    objects: &mut Objects,
    notes: &mut Notes,
) -> Result<Vec<(Kind, String, Origin)>, Error> {
    let listed = conf::listing(path, "ReservationName", "No reservations", read)?;
    if let Some((name, _)) = listed.iter().duplicates_by(|(name, _)| name.value.clone()).next() {
        return Err(name.error("the reservation is listed twice"));
    }
    let object_names = names::distinct(listed.iter().map(|(name, _)| &name.value));
    let mut made = Vec::new();
    for (pair, mut record) in listed {
        if let Some(key) = ALWAYS_PRINTED.iter().find(|key| !record.has(key)) {
            return Err(pair.error(format!("it has no {key}; export the file again")));
        } else if record.clone().take("Nodes").is_some_and(|list| list.is_unset()) {
            pair.add(notes, Effect::Loosens, "it has no nodes, and a Reservation has nothing else");
            continue;
        }
        keep_what_was_asked(&mut record, nodes)?;
        let name = object_names.get(&pair.value).unwrap_or(&pair.value);
        objects.create(Kind::Reservation, name, &pair.value);
        let mut spec = objects.spec(Kind::Reservation, name).clone();
        table::apply(&table::RESERVATION, &mut record, &mut spec, objects, notes)?;
        reservation::finish(&mut spec, objects, &pair.origin)?;
        objects.change(Kind::Reservation, name)["spec"] = spec;
        record.finish(notes, Effect::Loosens);
        made.push((Kind::Reservation, name.clone(), pair.origin));
    }
    Ok(made)
}

/// A listing has the nodes, their number and their cores, whichever of them was asked for. Its flags tell which.
fn keep_what_was_asked(record: &mut Record, nodes: &mut Nodes) -> Result<(), Error> {
    let flags = record.clone().take("Flags").map(|flags| flags.lowercase_items()).unwrap_or_default();
    let has_flag = |wanted: &[&str]| flags.iter().any(|flag| wanted.contains(&flag.as_str()));
    let has_single_cores = record.has("CoreIDs");
    let (list, node_count, core_count) = (record.take("Nodes"), record.take("NodeCnt"), record.take("CoreCnt"));
    record.take("Duration|State|TRES|NodeName|CoreIDs");
    let count = if has_single_cores { core_count } else { node_count };
    match (list, count) {
        (Some(_), _) if has_flag(&["all_nodes"]) => drop(record.take("PartitionName|Features")),
        (_, Some(count)) if !has_flag(&["spec_nodes", "part_nodes", "static"]) => record.pairs.push(count),
        (Some(list), count) => {
            record.take("PartitionName|Features");
            let places = nodes.select(&list)?;
            record.pairs.push(Pair { value: hostlist::compress(&nodes.hosts(&places)), ..list });
            record.pairs.extend(count.filter(|_| has_single_cores));
        }
        (None, _) => {}
    }
    Ok(())
}
