//! Changes by hand to the order of the queue: an administrator's priority, and a job that its owner wants first.

use std::cmp::Reverse;

use foldhash::HashMap;
use hpcq_types::Name;

use super::cycle::Cycle;
use super::queue::{Entry, Queue};
use crate::model::Priority;
use crate::policy::QueueKey;

/// A user, with a partition, a QOS and an account.
type Group<'a> = (&'a Name, [Option<&'a Name>; 3]);

pub fn adjust<'a>(cycle: &Cycle<'a>, queue: &mut Queue<'a>) {
    set_priorities(cycle, queue);
    lower_behind_top_jobs(cycle, queue);
}

pub fn has_set_priority(entry: &Entry) -> bool {
    set_priority(entry).is_some()
}

fn set_priority(entry: &Entry) -> Option<u32> {
    entry.job.adjustment.as_ref()?.priority
}

fn priority<'a>(cycle: &Cycle<'a>, entry: &Entry<'a>) -> Priority {
    cycle.router.priorities.of_job(entry.factors, entry.route(&cycle.router))
}

/// Gives an entry this priority, through its nice value. Its wait no longer counts, or it could be promoted for that.
fn set_total<'a>(cycle: &Cycle<'a>, entry: &mut Entry<'a>, total: i64) {
    (entry.factors.waiting_since, entry.factors.nice) = (cycle.snapshot.now, 0);
    entry.factors.nice = priority(cycle, entry).total() - total;
}

fn set_priorities<'a>(cycle: &Cycle<'a>, queue: &mut Queue<'a>) {
    let (mut set, mut highest_other) = (Vec::new(), HashMap::<u32, i64>::default());
    for (position, entry) in queue.entries.iter().enumerate() {
        if let Some(total) = set_priority(entry) {
            set.push((position, total));
        } else if queue.has_ready_task(entry) {
            let priority = priority(cycle, entry);
            let highest = highest_other.entry(priority.tier).or_insert(i64::MIN);
            *highest = priority.total().max(*highest);
        }
    }
    for (position, total) in set {
        let entry = &mut queue.entries[position];
        set_total(cycle, entry, total.into());
        // Made afresh, since the order `Arrival` heeds no nice value.
        let Priority { tier, over_quota, .. } = priority(cycle, entry);
        entry.order =
            QueueKey::of(entry.job, &Priority { tier, over_quota, nice: -i64::from(total), ..Priority::default() });
        if highest_other.get(&tier).is_none_or(|highest| *highest < total.into()) {
            entry.order.put_first(total);
        }
    }
}

/// No job moves up. If a top job took another's place, a short job could win that place for a long one.
fn lower_behind_top_jobs<'a>(cycle: &Cycle<'a>, queue: &mut Queue<'a>) {
    let group = |entry: &Entry<'a>| -> Group<'a> {
        let route = entry.route(&cycle.router);
        let terms =
            [route.partition.map(|it| &it.name), route.qos.map(|it| &it.name), route.account.map(|it| &it.name)];
        (&entry.job.user, terms)
    };
    // A job that is held, or waits for another, keeps none back.
    let top = |entry: &Entry| entry.job.adjustment.as_ref()?.top.filter(|_| queue.has_ready_task(entry));
    let movable = queue.entries.iter().enumerate().filter(|(_, entry)| !has_set_priority(entry));
    let mut ranked: Vec<_> = movable.map(|(position, entry)| (top(entry), position)).collect();
    ranked.sort_by_key(|(top, _)| Reverse(*top));

    let mut last_top = HashMap::<Group, (QueueKey, i64)>::default();
    for (top, position) in ranked {
        let entry = &mut queue.entries[position];
        // A negative nice is an administrator's, which the owner may not undo.
        if let Some(&(key, total)) = last_top.get(&group(entry)).filter(|_| entry.job.nice >= 0) {
            // One that is behind it already must not be promoted past it either.
            let (own_key, own_total) = (entry.order, priority(cycle, entry).total());
            set_total(cycle, entry, own_total.min(total - 1));
            if own_key < key {
                entry.order.put_behind(key);
            }
        }
        if top.is_some() {
            last_top.insert(group(entry), (entry.order, priority(cycle, entry).total()));
        }
    }
}
