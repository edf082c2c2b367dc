//! What the order `ShortFirst` adds to a cycle.
//!
//! Each booking that backfill must respect keeps cores idle until limits that are mostly too long. So only a few jobs
//! are protected: for each pool the first in the queue and the oldest, and any that starves or may preempt.

use std::ptr;

use foldhash::{HashMap, HashSet};
use hpcq_types::{Instant, Order, TaskId};

use super::Cycle;
use super::queue::Queue;
use super::schedule::Pass;
use crate::policy::Choice;
use crate::reason::Reason;

impl<'a> Cycle<'a> {
    /// Only one job a pool, so that a long queue is still ordered by QOS and fair share.
    pub(super) fn promote_seniors(&self, queue: &mut Queue<'a>) {
        let (now, settings) = (self.snapshot.now, &self.snapshot.settings);
        if settings.order != Order::ShortFirst {
            return;
        }
        let mut oldest = HashMap::<usize, (Instant, usize)>::default();
        for (position, turn) in queue.turns.iter().enumerate() {
            if now - turn.standing.waiting_since >= settings.seniority_age
                && let Ok(choice) = &turn.route(&self.router).choice
                && let to_beat = oldest.get(&choice.shape.pool.id).map_or(Instant::NEVER, |(earliest, _)| *earliest)
                && turn.standing.waiting_since < to_beat
                && let since = turn.job.passed_over_since(now)
                && now - since >= settings.seniority_age
                && since < to_beat
                && queue.has_ready_task(turn)
                && turn.candidate().is_none_or(|position| queue.candidates[position].throttled().is_none())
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
        for position in 0..queue.turns.len() {
            if self.bookings_left == 0 || self.tries_left == 0 {
                return;
            }
            let turn = queue.turns[position];
            let is_worth_it = turn.route(&self.cycle.router).choice.as_ref().is_ok_and(|choice| {
                matches!(choice.settled.get(), Some(Reason::Priority { .. }))
                    && !hopeless.contains(&ptr::from_ref(choice))
            });
            if !is_worth_it {
                continue;
            }
            let candidate = queue.candidate(position, &self.cycle.router);
            let routes = candidate.routes.clone();
            let index = candidate.ready.first().filter(|_| candidate.lacks_estimate());
            let (Some(index), Ok(choice)) = (index, &routes[turn.place()].choice) else { continue };
            let task = TaskId { job: candidate.job.id, index };
            self.cycle.recall_promise(task);
            self.tries_left -= 1;
            match self.cycle.precheck(choice).and_then(|()| self.cycle.find_slot(choice, Instant::NEVER)) {
                Ok(slot) => self.book(candidate, task, turn.place(), choice, slot),
                Err(_) => drop(hopeless.insert(ptr::from_ref(choice))),
            }
        }
    }
}
