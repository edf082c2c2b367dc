//! Chooses the nodes of reservations that give only a count.
//!
//! The choice is part of the snapshot, so that it stays as it is from plan to plan. Whoever keeps the snapshot calls
//! [`choose_reserved_nodes`] after a change to nodes or policy.

use foldhash::{HashMap, HashSet};
use hpcq_types::{Instant, Name, Partition, Reservation, ReservedCount};
use itertools::Itertools;

use crate::assign::Machines;
use crate::catalog::find;
use crate::cluster::{Hardware, covers, matches, outage, planned_end};
use crate::model::{Node, Snapshot};

/// Brings each count's nodes up to date, and returns whether any changed. A reservation keeps the nodes that it has
/// unless they fail, cease to match or are too many.
pub fn choose_reserved_nodes(snapshot: &mut Snapshot) -> bool {
    let counted = snapshot.reservations.values().filter(|held| held.count.is_some());
    let by_start = counted.filter_map(|held| Some((held.next_occurrence(snapshot.now)?.0, held.name.clone())));
    let mut changed = false;
    for (start, name) in by_start.sorted() {
        let Some(chosen) = choose(snapshot, &snapshot.reservations[&name], start) else { continue };
        if let Some(count) = snapshot.reservations.get_mut(&name).and_then(|held| held.count.as_mut()) {
            changed |= count.chosen != chosen;
            count.chosen = chosen;
        }
    }
    changed
}

/// A node that matches a reservation.
struct Candidate<'a> {
    node: &'a Node,
    cores: u64,
    /// It takes jobs.
    is_up: bool,
    in_default_partition: bool,
}

/// Works out what nodes are to one count.
struct Candidates<'a> {
    partitions: Vec<&'a Partition>,
    machines: Machines<'a>,
}

impl<'a> Candidates<'a> {
    fn new(snapshot: &'a Snapshot, count: &ReservedCount) -> Self {
        let partitions = match &count.partition {
            Some(name) => find(&snapshot.partitions, name).into_iter().collect(),
            None => snapshot.partitions.values().collect(),
        };
        Self { partitions, machines: Machines::default() }
    }

    /// `None` if it is in none of the partitions.
    fn get(&mut self, node: &'a Node) -> Option<Candidate<'a>> {
        let mut own = self.partitions.iter().filter(|partition| partition.selector.matches(&node.labels));
        let first = own.clone().next()?;
        let hardware =
            Hardware::of(node, self.machines.get(node).as_deref(), &first.gpu_resource, first.overhead, false);
        Some(Candidate {
            node,
            cores: hardware.usable.cores.into(),
            in_default_partition: own.clone().any(|partition| partition.default),
            is_up: own.any(|partition| outage(node, partition).is_none()),
        })
    }
}

/// Some nodes, and their cores.
#[derive(Default)]
struct Taken<'a> {
    nodes: Vec<(&'a Name, u64)>,
    cores: u64,
}

impl<'a> Taken<'a> {
    fn is_enough(&self, count: &ReservedCount) -> bool {
        self.nodes.len() >= count.nodes as usize && self.cores >= count.cores.into()
    }

    fn fill(&mut self, count: &ReservedCount, from: impl IntoIterator<Item = (&'a Name, u64)>) {
        for (name, cores) in from {
            if self.is_enough(count) {
                return;
            }
            self.cores += cores;
            self.nodes.push((name, cores));
        }
    }

    /// A large node may have made small ones needless.
    fn drop_needless(&mut self, count: &ReservedCount) {
        for place in (0..self.nodes.len()).rev() {
            if self.nodes.len() > count.nodes as usize && self.cores - self.nodes[place].1 >= count.cores.into() {
                self.cores -= self.nodes.remove(place).1;
            }
        }
    }
}

fn choose(snapshot: &Snapshot, held: &Reservation, start: Instant) -> Option<Vec<Name>> {
    let count = held.count.as_ref()?;
    let mut candidates = Candidates::new(snapshot, count);
    let own_jobs = snapshot.attempts.values().filter(|attempt| attempt.terms.reservation.as_ref() == Some(&held.name));
    let in_use: HashSet<&Name> = own_jobs.flat_map(|attempt| &attempt.shares).map(|share| &share.node).collect();

    let (mut sound, mut failed) = (Vec::new(), Vec::new());
    for name in count.chosen.iter().sorted_by_key(|name| !in_use.contains(name)) {
        let Some(node) = snapshot.nodes.get(name) else {
            // A node that was deleted may register again.
            sound.extend((!count.replaces).then_some((name, 0)));
            continue;
        };
        if let Some(it) = candidates.get(node).filter(|_| matches(held, node)) {
            let kept = if it.is_up || !count.replaces { &mut sound } else { &mut failed };
            kept.push((name, it.cores));
        }
    }
    let mut taken = Taken::default();
    taken.fill(count, sound);
    if !taken.is_enough(count) {
        let others =
            snapshot.reservations.values().filter(|it| it.name != held.name && overlap(held, it, snapshot.now));
        let (maintenance, rivals): (Vec<_>, Vec<_>) = others.partition(|other| other.is_for_maintenance());
        let is_in = |all: &[&Reservation], node: &Node| all.iter().any(|other| covers(other, node));
        let busy_until = busy_until(snapshot);
        let open =
            snapshot.nodes.values().filter(|node| matches(held, node) && !covers(held, node) && !is_in(&rivals, node));
        let open = open.filter_map(|node| candidates.get(node)).filter(|it| it.is_up && it.cores > 0);
        let ranked = open.sorted_by_cached_key(|Candidate { node, in_default_partition, .. }| {
            let free_at = busy_until.get(&node.name).map_or(start, |until| start.max(*until)).max(snapshot.now);
            let place = (!in_use.contains(&node.name), is_in(&maintenance, node), !in_default_partition);
            (place, free_at, node.weight(), node.topology.gpus.len())
        });
        taken.fill(count, ranked.map(|it| (&it.node.name, it.cores)));
    }
    taken.drop_needless(count);
    // With nothing to replace it, a node is kept for when it comes back.
    taken.fill(count, failed);
    Some(taken.nodes.into_iter().map(|(name, _)| name.clone()).sorted().collect())
}

fn busy_until(snapshot: &Snapshot) -> HashMap<&Name, Instant> {
    let mut busy = HashMap::<&Name, Instant>::default();
    for attempt in snapshot.attempts.values() {
        let end = planned_end(attempt, snapshot);
        for share in &attempt.shares {
            busy.entry(&share.node).and_modify(|until| *until = end.max(*until)).or_insert(end);
        }
    }
    busy
}

/// Whether they are ever under way at once, from now on. A fortnight of occurrences shows every way that they can meet.
fn overlap(one: &Reservation, other: &Reservation, now: Instant) -> bool {
    let from = now.max(one.start).max(other.start);
    let meets = |(start, end): (Instant, Instant)| other.next_occurrence(start.max(from)).is_some_and(|it| it.0 < end);
    one.occurrences(from).take(15).any(meets)
}

/// What a count lacks, for the reservation's status.
pub(crate) fn shortfall(snapshot: &Snapshot, count: &ReservedCount) -> Option<String> {
    let mut candidates = Candidates::new(snapshot, count);
    let chosen = count.chosen.iter().filter_map(|name| candidates.get(snapshot.nodes.get(name)?));
    let (nodes, cores) = chosen.filter(|it| it.is_up).fold((0, 0), |(nodes, cores), it| (nodes + 1, cores + it.cores));
    let (has, wanted, what) =
        if count.cores > 0 { (cores, count.cores, "cores") } else { (nodes, count.nodes, "nodes") };
    let cause = match count.replaces {
        true => "no other matching node is up and outside other reservations; it takes one as soon as there is",
        false => "its nodes are not replaced, or too few match",
    };
    (has < wanted.into()).then(|| format!("only {has} of its {wanted} {what} can take jobs: {cause}"))
}
