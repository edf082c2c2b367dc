//! What the order `ShortFirst` adds to a cycle.
//!
//! Each booking that backfill must respect keeps cores idle, going by time limits that are mostly too long. So only a
//! few jobs are booked during the pass: for each pool the first in the queue and the oldest, and any job that starves
//! or may preempt. While a user floods the queue, so is the first job of each user ahead, or the flood would take each
//! core as it came free.

use std::ptr;

use foldhash::{HashMap, HashSet};
use hpcq_types::{Instant, Order, Seconds, TaskId, scale};
use itertools::Itertools;

use super::book::find_slot;
use super::cycle::Cycle;
use super::demote::FEW_TASKS;
use super::pass::{Pass, Trial};
use super::queue::{Entry, Queue};
use crate::reason::Reason;

/// How many users get a booking for the sake of a flood behind them.
const USERS_AHEAD_OF_A_FLOOD: usize = 16;

/// Moves each pool's oldest job to the front, once it is past the seniority age. Only one, so that a long queue is
/// still ordered by QOS and fair share.
///
/// A flood's jobs all grow old, so its user must wait a seniority age for each [`FEW_TASKS`] of them. That wins no more
/// starts than a short queue would, and still ends the wait of a wide job that the user's small ones keep passing.
pub fn promote_seniors<'a>(cycle: &Cycle<'a>, queue: &mut Queue<'a>) {
    let (now, settings) = (cycle.snapshot.now, &cycle.snapshot.settings);
    if settings.order != Order::ShortFirst {
        return;
    }
    let old_tasks = old_tasks_of_floods(cycle, queue);
    let age_needed = |entry: &Entry| {
        let old = entry.factors.fairness.is_flooding().then(|| old_tasks.get(&*entry.job.user)).flatten();
        Seconds(scale(settings.seniority_age.0, old.map_or(FEW_TASKS, |old| FEW_TASKS.max(*old)), FEW_TASKS))
    };
    let mut oldest = HashMap::<usize, (Instant, usize)>::default();
    for (position, entry) in queue.entries.iter().enumerate() {
        if now - entry.factors.waiting_since >= settings.seniority_age
            && let Ok(choice) = &entry.route(&cycle.router).choice
            && let to_beat = oldest.get(&choice.shape.pool.id).map_or(Instant::NEVER, |(earliest, _)| *earliest)
            && entry.factors.waiting_since < to_beat
            && let since = entry.job.passed_over_since(now)
            && since < to_beat
            && now - since >= age_needed(entry)
            && queue.has_ready_task(entry)
            && entry.candidate().is_none_or(|position| queue.candidates[position].throttled().is_none())
            && choice.wait_reason.get().is_none()
            && cycle.precheck(choice).is_ok()
        {
            oldest.insert(choice.shape.pool.id, (since, position));
        }
    }
    oldest.into_values().for_each(|(_, position)| queue.entries[position].order.promote());
}

/// How many ready tasks past the seniority age each flooding user has.
fn old_tasks_of_floods<'a>(cycle: &Cycle<'a>, queue: &Queue<'a>) -> HashMap<&'a str, u64> {
    let (now, age) = (cycle.snapshot.now, cycle.snapshot.settings.seniority_age);
    let is_old = |entry: &&Entry| entry.factors.fairness.is_flooding() && now - entry.factors.waiting_since >= age;
    let mut tasks = HashMap::<&str, u64>::default();
    // A job has an entry in each of its partitions, and they are next to each other.
    for entry in queue.entries.iter().filter(is_old).dedup_by(|one, other| one.order.job() == other.order.job()) {
        let ready = entry.candidate().map_or(1, |position| queue.candidates[position].ready.len());
        *tasks.entry(&entry.job.user).or_default() += ready;
    }
    tasks
}

/// Whether a job that cannot start is booked at once, which keeps later jobs from delaying it.
pub fn protects(pass: &Pass, trial: Trial) -> bool {
    pass.cycle.snapshot.settings.order != Order::ShortFirst
        || trial.entry.order.is_promoted()
        || pass
            .protected_users
            .as_ref()
            .is_some_and(|users| users.len() < USERS_AHEAD_OF_A_FLOOD && !users.contains(&*trial.entry.job.user))
        || match pass.cycle.lacks_license(trial.choice) {
            Some(Reason::Licenses { name, .. }) => !pass.protected_licenses.contains(&name),
            _ => !pass.protected_pools.contains(&trial.choice.shape.pool.id),
        }
}

/// Notes that a job is booked for its weighted priority. One that waits for a licence leaves its pool's booking to a job
/// that waits for nodes.
pub fn note_booking<'a>(pass: &mut Pass<'_, 'a>, trial: Trial<'_, 'a>) {
    if let Some(users) = &mut pass.protected_users {
        users.insert(&trial.entry.job.user);
    }
    if !trial.entry.order.is_promoted() {
        match pass.cycle.lacks_license(trial.choice) {
            Some(Reason::Licenses { name, .. }) => pass.protected_licenses.insert(name),
            _ => pass.protected_pools.insert(trial.choice.shape.pool.id),
        };
    }
}

/// Books the other jobs near the head of the queue once every start is decided, to give them an estimate.
pub fn book_for_estimates<'a>(pass: &mut Pass<'_, 'a>, queue: &mut Queue<'a>) {
    let settings = &pass.cycle.snapshot.settings;
    if settings.order != Order::ShortFirst || !settings.estimates {
        return;
    }
    let mut unbookable = HashSet::default();
    for position in 0..queue.entries.len() {
        if pass.bookings_left == 0 || pass.tries_left == 0 {
            return;
        }
        let entry = queue.entries[position];
        let is_worth_it = entry.route(&pass.cycle.router).choice.as_ref().is_ok_and(|choice| {
            matches!(choice.wait_reason.get(), Some(Reason::Priority { .. } | Reason::Licenses { .. }))
                && !unbookable.contains(&ptr::from_ref(choice))
        });
        if !is_worth_it {
            continue;
        }
        let candidate = queue.candidate(position, &pass.cycle.router);
        let routes = candidate.routes.clone();
        let lacks_estimate = candidate.wait.as_ref().is_some_and(|wait| wait.start.is_none() && wait.is_for_room());
        let index = candidate.ready.first().filter(|_| lacks_estimate);
        let (Some(index), Ok(choice)) = (index, &routes[entry.place()].choice) else { continue };
        let task = TaskId { job: candidate.job.id, index };
        pass.cycle.load_previous_booking(task);
        pass.tries_left -= 1;
        match pass.cycle.precheck(choice).and_then(|()| find_slot(pass.cycle, choice, Instant::NEVER)) {
            Ok(slot) => pass.book(candidate, Trial { task, entry: &entry, choice }, slot),
            Err(_) => drop(unbookable.insert(ptr::from_ref(choice))),
        }
    }
}
