//! The queue of one cycle, with an entry for each job in each partition that it lists.

use std::borrow::Cow;

use hpcq_types::{Instant, Job};

use super::candidate::{Candidate, WaitReason};
use crate::dependency::Readiness;
use crate::number::to_u32;
use crate::policy::{JobFactors, QueueKey, Route, Router, RoutesId};
use crate::reason::Reason;

pub struct Queue<'a> {
    /// One for each job in each partition that it lists, in the order in which they are tried.
    pub entries: Vec<Entry<'a>>,
    pub candidates: Vec<Candidate<'a>>,
    /// A user who is over their fair share has a long queue in it.
    pub is_flooded: bool,
}

/// One job in one partition. It holds all that most entries need, because reading each `job` of a long queue would miss
/// the CPU's cache.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub order: QueueKey,
    pub job: &'a Job,
    pub factors: JobFactors,
    pub routes: RoutesId,
    /// The index of its own among those routes.
    pub route: u32,
    /// An index into [`Queue::candidates`]. A plain job (one accepted task in one partition, with nothing holding it
    /// back) has none until it is tried.
    pub candidate: Option<u32>,
}

impl<'a> Entry<'a> {
    /// Its index among the job's routes.
    pub fn place(&self) -> usize {
        self.route as usize
    }

    pub fn route<'r>(&self, router: &'r Router<'a>) -> &'r Route<'a> {
        &router.get(self.routes)[self.place()]
    }

    pub fn candidate(&self) -> Option<usize> {
        self.candidate.map(|position| position as usize)
    }

    pub fn waits(&self, reason: Reason, start: Option<Instant>) -> WaitReason {
        WaitReason { route: self.place(), reason, start }
    }

    /// The reason of a plain job that need not be tried, because an equal one has found no room. That is nearly all of
    /// a long queue.
    pub fn known_reason<'r>(&self, router: &'r Router<'a>) -> Option<&'r Reason> {
        let settled = self.route(router).choice.as_ref().ok()?.wait_reason.get();
        settled.filter(|reason| {
            self.candidate.is_none() && matches!(reason, Reason::Priority { .. } | Reason::Licenses { .. })
        })
    }
}

impl<'a> Queue<'a> {
    /// The candidate of the entry at this position, which is made if it has none yet.
    pub fn candidate(&mut self, position: usize, router: &Router<'a>) -> &mut Candidate<'a> {
        let entry = &mut self.entries[position];
        if entry.candidate.is_none() {
            let readiness = Readiness { ready: Cow::Borrowed(&entry.job.tasks.pending), others: None };
            let mut candidate = Candidate::new(entry.job, router.get(entry.routes).clone(), readiness);
            candidate.wait = entry.known_reason(router).map(|reason| entry.waits(reason.clone(), None));
            entry.candidate = Some(to_u32(self.candidates.len()));
            self.candidates.push(candidate);
        }
        &mut self.candidates[entry.candidate().unwrap_or_default()]
    }

    pub fn has_ready_task(&self, entry: &Entry) -> bool {
        entry.candidate().is_none_or(|position| !self.candidates[position].ready.is_empty())
    }
}
