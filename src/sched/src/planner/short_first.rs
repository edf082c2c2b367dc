//! What the order `ShortFirst` adds to a cycle.
//!
//! Each booking that backfill must respect keeps cores idle until limits that are mostly too long. So only a few jobs
//! are protected: for each pool the first in the queue and the oldest, and any that starves or may preempt.

use std::ptr;

use foldhash::{HashMap, HashSet};

use super::Cycle;
use super::queue::Queue;
use super::schedule::Pass;
use crate::model::{Instant, Job, Order, TaskId};
use crate::policy::Choice;
use crate::reason::Reason;

impl Job {
    /// An array that has just started a task is not being passed over.
    pub(super) fn passed_over_since(&self) -> Instant {
        self.tasks.last_start.map_or(self.waiting_since(), |start| start.max(self.waiting_since()))
    }
}

impl<'a> Cycle<'a> {
    /// Only one job a pool, so that a long queue is still ordered by QOS and fair share.
    pub(super) fn promote_seniors(&self, queue: &mut Queue<'a>) {
        let (now, settings) = (self.snapshot.now, &self.snapshot.settings);
        if settings.order != Order::ShortFirst {
            return;
        }
        let mut oldest = HashMap::<usize, (Instant, usize)>::default();
        for (position, turn) in queue.turns.iter().enumerate() {
            let candidate = &queue.jobs[turn.job];
            let since = candidate.job.passed_over_since();
            if now - since >= settings.seniority_age
                && let Ok(choice) = &candidate.routes[turn.route].choice
                && oldest.get(&choice.shape.pool.id).is_none_or(|(earliest, _)| since < *earliest)
                && !candidate.ready.is_empty()
                && candidate.throttled().is_none()
                && choice.settled.get().is_none()
                && self.precheck(choice).is_ok()
            {
                oldest.insert(choice.shape.pool.id, (since, position));
            }
        }
        oldest.into_values().for_each(|(_, position)| queue.turns[position].order.promote());
    }
}

impl<'a> Pass<'_, 'a> {
    /// Whether a job that cannot start is booked at its turn, which keeps later jobs from delaying it.
    pub(super) fn protects(&self, choice: &Choice) -> bool {
        self.cycle.snapshot.settings.order != Order::ShortFirst
            || self.is_promoted_turn
            || !self.protected_pools.contains(&choice.shape.pool.id)
    }

    /// Books the other jobs near the head of the queue once every start is decided, to give them an estimate.
    pub(super) fn forecast(&mut self, queue: &mut Queue<'a>) {
        let settings = &self.cycle.snapshot.settings;
        if settings.order != Order::ShortFirst || !settings.forecasts {
            return;
        }
        let mut hopeless = HashSet::default();
        for turn in &queue.turns {
            if self.bookings_left == 0 || self.tries_left == 0 {
                return;
            }
            let candidate = &mut queue.jobs[turn.job];
            let routes = candidate.routes.clone();
            let (Some(index), Ok(choice)) = (candidate.ready.first(), &routes[turn.route].choice) else { continue };
            let lacks_only_room = matches!(choice.settled.get(), Some(Reason::Priority { .. }));
            if !lacks_only_room || !candidate.lacks_estimate() || hopeless.contains(&ptr::from_ref(choice)) {
                continue;
            }
            let task = TaskId { job: candidate.job.id, index };
            self.cycle.recall_promise(task);
            self.tries_left -= 1;
            match self.cycle.precheck(choice).and_then(|()| self.cycle.find_slot(choice, Instant::NEVER)) {
                Ok(slot) => self.book(candidate, task, turn.route, choice, slot),
                Err(_) => drop(hopeless.insert(ptr::from_ref(choice))),
            }
        }
    }
}
