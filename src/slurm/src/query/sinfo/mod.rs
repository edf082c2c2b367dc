//! `sinfo`

mod json;
mod line;
mod states;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use hpcq_protocol::records::{Cluster, NodeState};
use itertools::Itertools;

use self::line::{FIELDS, Line, SIZES, TOTALS};
use self::states::Wanted;
use super::columns::{Field, Layout, Order, all_letters};
use super::document::{self, Document};
use super::given::{COMMON, VERBOSE, hosts, valued};
use super::{Caller, Given, Source, admits, show};
use crate::options::definition::option;
use crate::options::{Definition, Error, Syntax, values};

pub const SYNTAX: Syntax = Syntax { command: "sinfo", prefix: "SINFO_", tables: &[OPTIONS, document::OPTIONS, COMMON] };

const OPTIONS: &[Definition] = &[
    option("all", "Every partition, as always").short('a'),
    option("dead", "Only nodes that are down").short('d'),
    option("exact", "Group only nodes of the same size").short('e'),
    option("federation", "This cluster, as it is in no federation"),
    valued("Format", 'O', "FIELDS", "The columns by name, such as NodeList:30,Gres").key("format"),
    valued("format", 'o', "FORMAT", "The columns by letter, such as \"%P %G\"").variable("FORMAT"),
    option("future", "Also nodes in the state FUTURE, of which there are none").short('F'),
    option("hide", "Leave out hidden partitions, of which there are none"),
    option("iterate", "Repeat every so many seconds").short('i').takes("SECONDS", values::count),
    option("list-reasons", "Why nodes are down or drained").short('R'),
    option("long", "More columns").short('l'),
    option("noconvert", "Amounts in megabytes, as always"),
    option("Node", "One line for each node in each partition").short('N'),
    valued("nodes", 'n', "HOSTS", "Only these nodes"),
    option("noheader", "Print no header").short('h'),
    valued("partition", 'p', "NAMES", "Only these partitions").variable("PARTITION"),
    option("reservation", "List the reservations").short('T'),
    option("responding", "Only nodes that are not down").short('r'),
    valued("sort", 'S', "LETTERS", "The order, such as P,-t").variable("SORT"),
    valued("states", 't', "STATES", "Only nodes in these states"),
    option("summarize", "One line for each partition").short('s'),
    VERBOSE,
];

pub async fn print<Queue: Source>(queue: &Queue, given: &Given, caller: &Caller) -> Result<String, Queue::Error> {
    given.without_operands()?;
    if given.has("all") && given.last("partition").is_some_and(|it| it.origin == Default::default()) {
        let headline = "error: Conflicting options, -a and -p, specified. Please choose one or the other.";
        return Err(Error::new(headline, "leave out -a, since no partition is hidden").into());
    }
    let document = Document::asked(given, caller);
    let (format, order) = match ["summarize", "Node", "list-reasons", "long"].map(|key| given.has(key)) {
        _ if document.is_some() => ("%P", "#P,-t"),
        [true, ..] => ("%#P %.5a %.10l %.16F %N", "#P"),
        [_, true, _, false] => ("%#N %.6D %.#P %6t", ""),
        [_, true, _, true] => ("%#N %.6D %.#P %.11T %4c %.8z %.6m %.8d %.6w %.8f %20E", ""),
        [_, _, true, false] => ("%20E %9u %19H %N", "E"),
        [_, _, true, true] => ("%20E %12U %19H %6t %N", "E"),
        [.., true] => ("%#P %.5a %.10l %.10s %.4r %.8h %.10g %.6D %.11T %.11i %N", "#P,-t"),
        _ => ("%#P %.5a %.10l %.6D %.6t %N", "#P,-t"),
    };
    let (states, wanted) = (Wanted::new(given)?, given.list("partition"));
    // Slurm puts a space after each field that has a capital letter.
    let all =
        all_letters(FIELDS).map(|it| format!("%{it}{}", if it.is_ascii_uppercase() { " " } else { "" })).join("|");
    let (mut layout, mistakes) = Layout::lenient(FIELDS, given, format, &all, "job")?;
    mistakes.into_iter().for_each(|mistake| queue.complain(mistake));
    layout.is_dated |= given.has("long");
    let hosts = BTreeSet::from_iter(hosts("node name", &given.joined("nodes"))?);
    let sort = given.text("sort").unwrap_or(order);
    let order = Order::parse(FIELDS, sort.strip_prefix("#P").unwrap_or(sort))?;

    let mut cluster: Cluster = queue.get("cluster").await?;
    let whole = if document.is_some() { cluster.clone() } else { Cluster::default() };
    cluster.partitions.retain(|partition| admits(&wanted, &partition.name));
    cluster.nodes.retain(|node| {
        (hosts.is_empty() || hosts.contains(&node.name))
            && states.admits(node)
            && !given.has(if node.state == NodeState::Down { "responding" } else { "dead" })
            && node.partitions.iter().any(|name| admits(&wanted, name))
    });
    if given.has("reservation") {
        return Ok(show::reservation_table(&cluster.reservations, !given.has("noheader"), caller));
    }
    let partitions: Vec<_> = cluster.partitions.into_iter().map(Rc::new).collect();
    let mut lines = Vec::new();
    for (place, node) in (0..).zip(cluster.nodes.into_iter().map(Rc::new)) {
        let own = partitions.iter().filter(|partition| node.partitions.contains(&partition.name));
        lines.extend(own.map(|partition| Line { partition: partition.clone(), nodes: vec![node.clone()], place }));
    }
    let splits = |name: &str| !TOTALS.contains(&name) && (given.has("exact") || !SIZES.contains(&name));
    let keys: Vec<_> = match document {
        Some(_) => FIELDS.iter().filter(|field| json::SPLIT_BY.split(',').contains(&field.name)).collect(),
        None => layout.columns.iter().map(|column| column.field).filter(|field| splits(field.name)).collect(),
    };
    let has_partitions = keys.iter().any(|field| field.header == "PARTITION");
    if !given.has("Node") {
        let used: BTreeSet<_> = lines.iter().map(|line| line.partition.name.clone()).collect();
        lines = group(lines, &keys, caller);
        let empty = partitions.iter().filter(|partition| has_partitions && !used.contains(&partition.name));
        lines.extend(empty.map(|partition| Line { partition: partition.clone(), nodes: Vec::new(), place: 0 }));
    }
    order.sort(&mut lines, caller);
    // `#P` is the order in which the cluster lists its partitions.
    if sort.starts_with("#P") && has_partitions {
        lines.sort_by_cached_key(|line| partitions.iter().position(|it| Rc::ptr_eq(it, &line.partition)));
    }
    match document {
        Some(document) => document.print(queue, caller, json::lines(&lines, &whole)).await,
        None => Ok(layout.print(&lines, caller)),
    }
}

/// Joins lines of one node each, which come in the order of a sorted host list, where they look alike.
fn group(singles: Vec<Line>, keys: &[&Field<Line>], caller: &Caller) -> Vec<Line> {
    let (mut lines, mut places) = (Vec::<Line>::new(), BTreeMap::new());
    for single in singles {
        let key: Vec<_> = keys.iter().map(|field| (field.read)(&single, caller)).collect();
        let place = *places.entry(key).or_insert(lines.len());
        match lines.get_mut(place) {
            Some(line) => line.nodes.extend(single.nodes),
            None => lines.push(single),
        }
    }
    // A node of several partitions counts once.
    lines.iter_mut().for_each(|line| line.nodes.dedup_by(|left, right| Rc::ptr_eq(left, right)));
    lines
}
