//! A line of sinfo, and what it can show.

use std::collections::BTreeSet;
use std::rc::Rc;

use hpcq_protocol::records::{Node, NodeState, Partition};
use hpcq_types::hostlist;
use itertools::Itertools;

use super::states::STATES;
use crate::query::columns::{Cell, Field, count, field, list, ranked, text};
use crate::query::job_fields::{or_blank, span};
use crate::query::{SLURM_VERSION, cluster_values as values};

/// Nodes that look alike in the chosen columns. A partition with no nodes has a line too.
pub struct Line {
    pub partition: Rc<Partition>,
    pub nodes: Vec<Rc<Node>>,
    /// That of its first node in a sorted host list of all.
    pub place: u64,
}

/// Fields that are about all of a line's nodes, and so never split it.
pub const TOTALS: [&str; 6] = ["FreeMem", "Nodes", "NodeList", "NodeAI", "NodeAIOT", "CPUsState"];
/// Fields that give the least value with a `+`, and split a line only with `--exact`.
pub const SIZES: [&str; 7] = ["Disk", "CPUs", "Memory", "Sockets", "Cores", "Threads", "SocketCoreThread"];

#[rustfmt::skip]
pub const FIELDS: &[Field<Line>] = &[
    field('a', "Available", "AVAIL", |line, _| text(&line.partition.state)),
    field('A', "NodeAI", "NODES(A/I)", |line, _| slashed(&line.tally(node_use)[..2])),
    field('b', "features_act", "ACTIVE_FEATURES", |line, _| line.each(|node| list(&node.features))),
    field('B', "MaxCPUsPerNode", "MAX_CPUS_PER_NODE", |_, _| text("UNLIMITED")),
    field('c', "CPUs", "CPUS", |line, _| line.least(|node| node.cpus)),
    field('C', "CPUsState", "CPUS(A/I/O/T)", |line, _| slashed(&line.tally(cpu_use))),
    field('d', "Disk", "TMP_DISK", |line, _| line.least(|node| node.tmp_megabytes)),
    field('D', "Nodes", "NODES", |line, _| count(line.nodes.len() as u64)),
    field('e', "FreeMem", "FREE_MEM", |line, _| match line.range(values::free_memory) {
        (least, most) if least == most => count(least),
        (least, most) => ranked(least, format!("{least}-{most}")),
    }),
    field('E', "Reason", "REASON", |line, _| line.each(|node| text(node.reason.as_deref().unwrap_or("none")))),
    field('f', "Features", "AVAIL_FEATURES", |line, _| line.each(|node| list(&node.features))),
    field('F', "NodeAIOT", "NODES(A/I/O/T)", |line, _| slashed(&line.tally(node_use))),
    field('g', "Groups", "GROUPS", |line, _| line.partition.groups.as_deref().map_or(text("all"), list)),
    field('G', "Gres", "GRES", |line, _| line.each(|node| list(&node.gres))),
    field('h', "OverSubscribe", "OVERSUBSCRIBE", |line, _| text(line.partition.sharing())),
    field('H', "TimeStamp", "TIMESTAMP", |_, _| text("Unknown")),
    field('i', "Reservation", "RESERVATION", |line, _| line.nodes.first().map(|node| or_blank(&node.reservation)).unwrap_or_default()),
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
    field('u', "User", "USER", |line, _| line.each(|node| text(values::closed_by(node).unwrap_or("Unknown")))),
    field('U', "UserLong", "USER", |line, _| line.each(|node| text(values::closed_by(node).map_or("Unknown", |_| "root(0)")))),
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
    field(' ', "GresUsed", "GRES_USED", |line, _| line.each(|node| list(&node.gres_used))),
    field(' ', "Comment", "COMMENT", |_, _| text("(null)")),
    field(' ', "Extra", "EXTRA", |_, _| text("(null)")),
    field(' ', "Port", "PORT", |_, _| count(0)),
    field(' ', "StateComplete", "STATECOMPLETE", |line, _| line.each(|node| text(values::node_state(node).to_lowercase()))),
];

impl Line {
    /// The value of a field by which lines are split, and on which all of a line's nodes therefore agree.
    fn each(&self, read: fn(&Node) -> Cell) -> Cell {
        self.nodes.first().map_or_else(|| text("n/a"), |node| read(node))
    }

    /// The least and the most.
    pub fn range(&self, read: fn(&Node) -> u64) -> (u64, u64) {
        self.nodes.iter().map(|node| read(node)).minmax().into_option().unwrap_or_default()
    }

    fn least(&self, read: fn(&Node) -> u64) -> Cell {
        let values: BTreeSet<_> = self.nodes.iter().map(|node| read(node)).collect();
        let least = values.first().copied().unwrap_or(0);
        ranked(least, format!("{least}{}", if values.len() > 1 { "+" } else { "" }))
    }

    fn hosts(&self) -> Cell {
        ranked(self.place, hostlist::compress(&self.nodes.iter().map(|node| &node.name).collect::<Vec<_>>()))
    }

    /// Allocated, idle, other and total.
    pub fn tally(&self, read: fn(&Node) -> [u64; 3]) -> [u64; 4] {
        let sum = |place: usize| self.nodes.iter().map(|node| read(node)[place]).sum::<u64>();
        [sum(0), sum(1), sum(2), sum(0) + sum(1) + sum(2)]
    }
}

fn is_out(node: &Node) -> bool {
    matches!(node.state, NodeState::Down | NodeState::Drained | NodeState::Draining | NodeState::Maintenance)
}

pub fn node_use(node: &Node) -> [u64; 3] {
    let is_busy = node.allocated.nodes > 0 && node.state != NodeState::Down;
    [is_busy, !is_busy && !is_out(node), !is_busy && is_out(node)].map(u64::from)
}

pub fn cpu_use(node: &Node) -> [u64; 3] {
    let allocated = node.allocated.cpus.min(node.cpus);
    let idle = if is_out(node) { 0 } else { node.usable_cpus.min(node.cpus).saturating_sub(allocated) };
    [allocated, idle, node.cpus - allocated - idle]
}

fn slashed(counts: &[u64]) -> Cell {
    ranked(counts.first().copied().unwrap_or(0), counts.iter().join("/"))
}

fn state(node: &Node, form: usize) -> Cell {
    ranked(-(node.state as i8), STATES[node.state as usize][form])
}
