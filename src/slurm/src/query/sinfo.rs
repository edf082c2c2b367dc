//! `sinfo`

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use hpcq_protocol::records::{Cluster, Node, NodeState, Partition};
use hpcq_types::hostlist;
use hpcq_types::text::excerpt;
use itertools::Itertools;

use super::columns::{Cell, Field, Layout, Order, count, field, list, ranked, text};
use super::given::{COMMON, JSON, ONE_CLUSTER, hosts, valued};
use super::job_fields::span;
use super::{Caller, Given, SLURM_VERSION, Source, admits, show};
use crate::options::definition::{ignored, option, refused};
use crate::options::{Definition, Error, Syntax, values};

pub const SYNTAX: Syntax = Syntax { command: "sinfo", prefix: "SINFO_", tables: &[OPTIONS, COMMON] };

const OPTIONS: &[Definition] = &[
    option("all", "Every partition, as always").short('a'),
    option("dead", "Only nodes that are down").short('d'),
    option("exact", "Group only nodes of the same size").short('e'),
    valued("Format", 'O', "FIELDS", "The columns by name, such as NodeList:30,Gres").key("format"),
    valued("format", 'o', "FORMAT", "The columns by letter, such as \"%P %G\"").variable("FORMAT"),
    option("hide", "Leave out hidden partitions, of which there are none"),
    option("iterate", "Repeat every so many seconds").short('i').takes("SECONDS", values::count),
    JSON,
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
    ignored("verbose", "there is no more to tell").short('v'),
    refused("federation", ONE_CLUSTER),
    refused("yaml", "use --json"),
];

/// Nodes that look alike in the chosen columns. A partition with no nodes has a line too.
struct Line {
    partition: Rc<Partition>,
    nodes: Vec<Rc<Node>>,
}

/// Fields that are about all of a line's nodes, and so never split it.
const TOTALS: [&str; 5] = ["Nodes", "NodeList", "NodeAI", "NodeAIOT", "CPUsState"];
/// Fields that give the least value with a `+`, and split a line only with `--exact`.
const SIZES: [&str; 6] = ["CPUs", "Memory", "Sockets", "Cores", "Threads", "SocketCoreThread"];

#[rustfmt::skip]
const FIELDS: &[Field<Line>] = &[
    field('a', "Available", "AVAIL", |line, _| text(&line.partition.state)),
    field('A', "NodeAI", "NODES(A/I)", |line, _| slashed(&line.tally(node_use)[..2])),
    field('b', "features_act", "ACTIVE_FEATURES", |line, _| line.each(|node| list(&node.features))),
    field('B', "MaxCPUsPerNode", "MAX_CPUS_PER_NODE", |_, _| text("UNLIMITED")),
    field('c', "CPUs", "CPUS", |line, _| line.least(|node| node.cpus)),
    field('C', "CPUsState", "CPUS(A/I/O/T)", |line, _| slashed(&line.tally(cpu_use))),
    field('d', "Disk", "TMP_DISK", |_, _| count(0)),
    field('D', "Nodes", "NODES", |line, _| count(line.nodes.len() as u64)),
    field('e', "FreeMem", "FREE_MEM", |line, _| {
        line.each(|node| count(node.memory_megabytes.saturating_sub(node.allocated.memory_megabytes.unwrap_or(0))))
    }),
    field('E', "Reason", "REASON", |line, _| line.each(|node| text(node.reason.as_deref().unwrap_or("none")))),
    field('f', "Features", "AVAIL_FEATURES", |line, _| line.each(|node| list(&node.features))),
    field('F', "NodeAIOT", "NODES(A/I/O/T)", |line, _| slashed(&line.tally(node_use))),
    field('g', "Groups", "GROUPS", |_, _| text("all")),
    field('G', "Gres", "GRES", |line, _| line.each(|node| list(&node.gres))),
    field('h', "OverSubscribe", "OVERSUBSCRIBE", |line, _| text(line.partition.sharing())),
    field('H', "TimeStamp", "TIMESTAMP", |_, _| text("Unknown")),
    field('I', "PriorityJobFactor", "PRIO_JOB_FACTOR", |line, _| count(line.partition.priority)),
    field('l', "Time", "TIMELIMIT", |line, _| span(line.partition.max_time_seconds, "infinite")),
    field('L', "DefaultTime", "DEFAULTTIME", |line, _| span(line.partition.default_time_seconds, "n/a")),
    field('m', "Memory", "MEMORY", |line, _| line.least(|node| node.memory_megabytes)),
    field('M', "PreemptMode", "PREEMPT_MODE", |line, _| text(&line.partition.preempt_mode)),
    field('n', "NodeHost", "HOSTNAMES", |line, _| line.hosts()),
    field('N', "NodeList", "NODELIST", |line: &Line, _| line.hosts()).at_least(9),
    field('o', "NodeAddr", "NODE_ADDR", |line, _| line.hosts()),
    field('O', "CPUsLoad", "CPU_LOAD", |_, _| text("N/A")),
    field('p', "PriorityTier", "PRIO_TIER", |line, _| count(line.partition.priority_tier)),
    field('P', "Partition", "PARTITION", |line, _| {
        text(format!("{}{}", line.partition.name, if line.partition.default { "*" } else { "" }))
    }),
    field('r', "Root", "ROOT", |_, _| text("no")),
    field('R', "PartitionName", "PARTITION", |line, _| text(&line.partition.name)),
    field('s', "Size", "JOB_SIZE", |line, _| match (line.partition.min_nodes.unwrap_or(1), line.partition.max_nodes) {
        (least, Some(most)) if least == most => count(least),
        (least, most) => ranked(least, format!("{least}-{}", most.map_or("infinite".into(), |most| most.to_string()))),
    }),
    field('S', "AllocNodes", "ALLOCNODES", |_, _| text("all")),
    field('t', "StateCompact", "STATE", |line, _| line.each(|node| state(node, 1))),
    field('T', "StateLong", "STATE", |line, _| line.each(|node| state(node, 0))),
    field('u', "User", "USER", |_, _| text("Unknown")),
    field('U', "UserLong", "USER", |_, _| text("Unknown")),
    field('v', "Version", "VERSION", |_, _| text(SLURM_VERSION)),
    field('V', "Cluster", "CLUSTER", |_, _| text("N/A")),
    field('w', "Weight", "WEIGHT", |line, _| line.each(|node| count(node.weight.unwrap_or(1)))),
    field('X', "Sockets", "SOCKETS", |line, _| line.least(|node| node.sockets)),
    field('Y', "Cores", "CORES", |line, _| line.least(|node| node.cores_per_socket)),
    field('Z', "Threads", "THREADS", |line, _| line.least(|node| node.threads_per_core)),
    field('z', "SocketCoreThread", "S:C:T", |line, _| {
        let (sockets, cores) = (line.least(|node| node.sockets), line.least(|node| node.cores_per_socket));
        text(format!("{}:{}:{}", sockets.text, cores.text, line.least(|node| node.threads_per_core).text))
    }),
    field(' ', "AllocMem", "ALLOCMEM", |line, _| line.each(|node| count(node.allocated.memory_megabytes.unwrap_or(0)))),
    field(' ', "GresUsed", "GRES_USED", |line, _| line.each(|node| if node.gres_used.is_empty() { text("gpu:0") } else { list(&node.gres_used) })),
    field(' ', "StateComplete", "STATECOMPLETE", |line, _| line.each(|node| text(show::node_state(node).to_lowercase()))),
];

impl Line {
    /// The value of a field by which lines are split, and on which all of a line's nodes therefore agree.
    fn each(&self, read: fn(&Node) -> Cell) -> Cell {
        self.nodes.first().map_or_else(|| text("n/a"), |node| read(node))
    }

    fn least(&self, read: fn(&Node) -> u64) -> Cell {
        let values: BTreeSet<_> = self.nodes.iter().map(|node| read(node)).collect();
        let least = values.first().copied().unwrap_or(0);
        ranked(least, format!("{least}{}", if values.len() > 1 { "+" } else { "" }))
    }

    fn hosts(&self) -> Cell {
        text(hostlist::compress(&self.nodes.iter().map(|node| &node.name).collect::<Vec<_>>()))
    }

    /// Allocated, idle, other and total.
    fn tally(&self, read: fn(&Node) -> [u64; 3]) -> [u64; 4] {
        let sum = |place: usize| self.nodes.iter().map(|node| read(node)[place]).sum::<u64>();
        [sum(0), sum(1), sum(2), sum(0) + sum(1) + sum(2)]
    }
}

fn is_out(node: &Node) -> bool {
    matches!(node.state, NodeState::Down | NodeState::Drained | NodeState::Draining | NodeState::Maintenance)
}

fn node_use(node: &Node) -> [u64; 3] {
    let is_busy = node.allocated.nodes > 0 && node.state != NodeState::Down;
    [is_busy, !is_busy && !is_out(node), !is_busy && is_out(node)].map(u64::from)
}

fn cpu_use(node: &Node) -> [u64; 3] {
    let allocated = node.allocated.cpus.min(node.cpus);
    let idle = if is_out(node) { 0 } else { node.usable_cpus.min(node.cpus).saturating_sub(allocated) };
    [allocated, idle, node.cpus - allocated - idle]
}

fn slashed(counts: &[u64]) -> Cell {
    ranked(counts.first().copied().unwrap_or(0), counts.iter().join("/"))
}

/// Slurm's long and short names, in the order of [`NodeState`].
const STATES: [[&str; 2]; 9] = [
    ["planned", "plnd"],
    ["maint", "maint"],
    ["down", "down"],
    ["draining", "drng"],
    ["drained", "drain"],
    ["reserved", "resv"],
    ["mixed", "mix"],
    ["allocated", "alloc"],
    ["idle", "idle"],
];

fn state(node: &Node, form: usize) -> Cell {
    ranked(-(node.state as i8), STATES[node.state as usize][form])
}

fn is_in_state(node: &Node, name: &str) -> bool {
    let wider: &[&str] = match node.state {
        NodeState::Draining => &["drain", "alloc", "allocated"],
        NodeState::Planned | NodeState::Drained | NodeState::Reserved | NodeState::Maintenance => &["idle"],
        NodeState::Mixed => &["alloc", "allocated"],
        NodeState::Down => &["no_respond"],
        _ => &[],
    };
    name == "all" || STATES[node.state as usize].contains(&name) || wider.contains(&name)
}

/// The states that `--states` names, in lower case. None means any.
fn wanted_states(given: &Given) -> Result<Vec<String>, Error> {
    let states: Vec<_> = given.list("states").iter().map(|name| name.to_ascii_lowercase()).collect();
    let others = ["all", "no_respond", "comp", "completing", "fail", "future", "unk", "unknown"];
    if let Some(name) = states.iter().find(|name| !STATES.iter().flatten().chain(&others).any(|known| known == name)) {
        let advice = format!("write {}", STATES.map(|names| names[1]).join(", "));
        return Err(Error::new(format!("error: Bad state string: {:?}", excerpt(name)), advice));
    }
    Ok(if states.is_empty() && given.has("list-reasons") { vec!["down".into(), "drain".into()] } else { states })
}

pub async fn print<Queue: Source>(queue: &Queue, given: &Given, caller: &Caller) -> Result<String, Queue::Error> {
    given.without_operands()?;
    let (format, order) = match ["summarize", "Node", "list-reasons", "long"].map(|key| given.has(key)) {
        [true, ..] => ("%#P %.5a %.10l %.16F %N", "#P"),
        [_, true, _, false] => ("%#N %.6D %.#P %6t", ""),
        [_, true, _, true] => ("%#N %.6D %.#P %.11T %4c %.8z %.6m %.8d %.6w %.8f %20E", ""),
        [_, _, true, false] => ("%20E %9u %19H %N", "E"),
        [_, _, true, true] => ("%20E %12u %19H %6t %N", "E"),
        [.., true] => ("%#P %.5a %.10l %.10s %.4r %.8h %.10g %.6D %.11T %N", "#P,-t"),
        _ => ("%#P %.5a %.10l %.6D %.6t %N", "#P,-t"),
    };
    let (states, wanted) = (wanted_states(given)?, given.list("partition"));
    let mut layout = Layout::choose(FIELDS, given, format)?;
    layout.is_dated |= given.has("long");
    let hosts = BTreeSet::from_iter(hosts("node name", &given.joined("nodes"))?);
    let sort = given.text("sort").unwrap_or(order);
    let order = Order::parse(FIELDS, sort.strip_prefix("#P").unwrap_or(sort))?;

    let mut cluster: Cluster = queue.get("cluster").await?;
    cluster.partitions.retain(|partition| admits(&wanted, &partition.name));
    cluster.nodes.retain(|node| {
        (hosts.is_empty() || hosts.contains(&node.name))
            && (states.is_empty() || states.iter().any(|name| is_in_state(node, name)))
            && !given.has(if node.state == NodeState::Down { "responding" } else { "dead" })
            && node.partitions.iter().any(|name| admits(&wanted, name))
    });
    if given.has("json") {
        return Ok(format!("{:#}\n", serde_json::json!(cluster)));
    }
    if given.has("reservation") {
        return Ok(show::reservation_table(&cluster.reservations, !given.has("noheader"), caller));
    }
    let partitions: Vec<_> = cluster.partitions.into_iter().map(Rc::new).collect();
    let mut lines = Vec::new();
    for node in cluster.nodes.into_iter().map(Rc::new) {
        let own = partitions.iter().filter(|partition| node.partitions.contains(&partition.name));
        lines.extend(own.map(|partition| Line { partition: partition.clone(), nodes: vec![node.clone()] }));
    }
    let has_partitions = layout.columns.iter().any(|column| column.field.header == "PARTITION");
    if !given.has("Node") {
        let used: BTreeSet<_> = lines.iter().map(|line| line.partition.name.clone()).collect();
        lines = group(lines, &layout, given.has("exact"), caller);
        let empty = partitions.iter().filter(|partition| has_partitions && !used.contains(&partition.name));
        lines.extend(empty.map(|partition| Line { partition: partition.clone(), nodes: Vec::new() }));
    }
    order.sort(&mut lines, caller);
    // `#P` is the order in which the cluster lists its partitions.
    if sort.starts_with("#P") && has_partitions {
        lines.sort_by_cached_key(|line| partitions.iter().position(|it| Rc::ptr_eq(it, &line.partition)));
    }
    Ok(layout.print(&lines, caller))
}

/// Joins lines of one node each, which come in the order of a sorted host list, where they look alike.
fn group(singles: Vec<Line>, layout: &Layout<Line>, exact: bool, caller: &Caller) -> Vec<Line> {
    let splits = |name: &str| !TOTALS.contains(&name) && (exact || !SIZES.contains(&name));
    let keys: Vec<_> = layout.columns.iter().filter(|column| splits(column.field.name)).collect();
    let (mut lines, mut places) = (Vec::<Line>::new(), BTreeMap::new());
    for single in singles {
        let key: Vec<_> = keys.iter().map(|column| (column.field.read)(&single, caller)).collect();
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
