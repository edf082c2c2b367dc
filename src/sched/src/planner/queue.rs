//! The order in which jobs are tried, and what has become of each.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::rc::Rc;

use super::Cycle;
use crate::cluster::{HolderId, planned_end};
use crate::dependency::{Dependencies, Gate};
use crate::model::{IndexSet, Instant, Job, JobId, Phase, Priority, Qos, Waiting};
use crate::policy::{Catalog, Order, Route, Standing};
use crate::reason::Reason;

pub struct Queue<'a> {
    /// In order of id.
    pub jobs: Vec<Candidate<'a>>,
    /// A job has a turn in each partition that it lists.
    pub turns: Vec<Turn>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Turn {
    pub order: Order,
    pub job: usize,
    pub route: usize,
}

/// Turns visit jobs in no order of memory, so this holds all that most turns need, and `job` is seldom read.
pub struct Candidate<'a> {
    pub job: &'a Job,
    standing: Standing,
    /// It is one accepted task in one partition, and nothing holds it back.
    pub is_plain: bool,
    pub routes: Rc<[Route<'a>]>,
    /// The tasks that may still be tried.
    pub ready: Cow<'a, IndexSet>,
    /// Why the pending tasks outside `ready` wait.
    held_back: Option<Box<Reason>>,
    pub started: u64,
    /// Tasks that have room held for them while their victims stop.
    pub preempting: u64,
    /// The booking of the first task in `ready`: its place among the bookings, and its holder.
    pub booking: Option<(usize, HolderId)>,
    verdict: Option<Verdict>,
}

/// Why a job waits in one of its partitions.
pub struct Verdict {
    pub route: usize,
    pub reason: Reason,
    pub start: Option<Instant>,
}

impl Verdict {
    /// Lower is closer to running.
    fn distance(&self) -> (bool, bool, Instant) {
        let preempting = matches!(self.reason, Reason::Preempting { .. });
        let queued =
            matches!(self.reason, Reason::Priority { .. } | Reason::Resources { .. } | Reason::Locality { .. })
                || self.start.is_some();
        (!preempting, !queued, self.start.unwrap_or(Instant::NEVER))
    }
}

impl Candidate<'_> {
    /// Of several verdicts, the most hopeful stands.
    pub fn waits(&mut self, verdict: Verdict) {
        if self.verdict.as_ref().is_none_or(|earlier| verdict.distance() < earlier.distance()) {
            self.verdict = Some(verdict);
        }
    }

    /// Takes a task out of those to be tried. What was found so far was about that task.
    pub fn take(&mut self, index: u32) {
        self.ready.to_mut().remove(index);
        self.is_plain = false;
        self.verdict.take_if(|verdict| !matches!(verdict.reason, Reason::Preempting { .. }));
    }

    /// It waits for room, and has not been booked.
    pub fn lacks_estimate(&self) -> bool {
        self.verdict.as_ref().is_some_and(|verdict| {
            verdict.start.is_none() && matches!(verdict.reason, Reason::Priority { .. } | Reason::Resources { .. })
        })
    }

    pub fn throttled(&self) -> Option<Reason> {
        let (limit, tasks) = (self.job.array?.throttle?, &self.job.tasks);
        let running = tasks.unfinished().saturating_sub(tasks.pending.len()) + self.started + self.preempting;
        (running >= limit.into()).then_some(Reason::ArrayThrottle { limit })
    }
}

impl<'a> Cycle<'a> {
    pub(super) fn order(&mut self, jobs: &[&'a Job], dependencies: &Dependencies<'a>) -> Queue<'a> {
        let mut queue = Queue { jobs: Vec::with_capacity(jobs.len()), turns: Vec::with_capacity(jobs.len()) };
        for &job in jobs {
            let (routes, standing) = (self.router.routes(&mut self.cluster, job), job.standing());
            for (position, route) in routes.iter().enumerate() {
                let order = Order::of(job, &self.router.priorities.of_job(standing, route));
                queue.turns.push(Turn { order, job: queue.jobs.len(), route: position });
            }
            let Gate { ready, others: held_back } = self.gate(job, dependencies);
            let (started, preempting) = (0, 0);
            queue.jobs.push(Candidate {
                job,
                standing,
                is_plain: job.accepted && job.array.is_none() && routes.len() == 1 && !ready.is_empty(),
                routes,
                ready,
                held_back: held_back.map(Box::new),
                started,
                preempting,
                booking: None,
                verdict: None,
            });
        }
        self.hold_back_lingering(&mut queue);
        self.promote_seniors(&mut queue);
        queue.turns.sort_unstable();
        self.put_preemptors_first(&mut queue);
        queue
    }

    fn gate(&self, job: &'a Job, dependencies: &Dependencies<'a>) -> Gate<'a> {
        let later = |at: Option<Instant>| at.filter(|at| *at > self.snapshot.now);
        let closed = |reason| Gate { ready: Cow::Owned(IndexSet::new()), others: Some(reason) };
        if job.held {
            return closed(Reason::Held);
        }
        let gate = dependencies.gate(job);
        match (later(job.begin), later(job.retry_at)) {
            _ if gate.ready.is_empty() => gate,
            (Some(at), _) => closed(Reason::BeginTime { at }),
            (_, Some(at)) => closed(Reason::Retry { at }),
            _ => gate,
        }
    }

    /// Two attempts of one task would write the same files, so the next waits until the last has gone or is stuck.
    fn hold_back_lingering(&self, queue: &mut Queue<'a>) {
        for attempt in self.snapshot.attempts.values() {
            let stopping = matches!(attempt.phase, Phase::Stopping { .. }) && !attempt.shares.is_empty();
            if stopping
                && planned_end(attempt, self.snapshot) != Instant::NEVER
                && let Some(position) = queue.position(attempt.id.task.job)
                && let candidate = &mut queue.jobs[position]
                && candidate.ready.contains(attempt.id.task.index)
            {
                candidate.take(attempt.id.task.index);
                candidate.held_back = Some(Box::new(Reason::Cleaning));
            }
        }
    }

    /// Moves each job ahead of the waiting jobs of its tier that its QOS could preempt. Otherwise a requeued victim
    /// of higher priority would take its room back and be preempted again.
    fn put_preemptors_first(&self, queue: &mut Queue<'a>) {
        if self.snapshot.qoses.values().all(|qos| qos.preempts.is_empty()) {
            return;
        }
        let catalog = Catalog(self.snapshot);
        let route = |turn: &Turn| &queue.jobs[turn.job].routes[turn.route];
        let mut first_preemptible = BTreeMap::new();
        for (position, turn) in
            queue.turns.iter().enumerate().filter(|(_, turn)| !queue.jobs[turn.job].ready.is_empty())
        {
            if let Ok(choice) = &route(turn).choice
                && let Some(qos) = choice.qos
                && choice.is_preemptible()
            {
                first_preemptible.entry((choice.partition.priority_tier, &qos.name)).or_insert(position);
            }
        }

        let mut below = BTreeMap::new();
        let mut place = |position: usize, tier: u32, qos: &'a Qos| {
            let lower = below.entry(&qos.name).or_insert_with(|| {
                let mut lower = catalog.below(qos);
                lower.retain(|lower| catalog.below(lower).iter().all(|lowest| lowest.name != qos.name));
                lower
            });
            let firsts = lower.iter().filter_map(|lower| first_preemptible.get(&(tier, &lower.name)).copied());
            (firsts.fold(position, usize::min), Reverse(lower.len()))
        };
        let mut placed = Vec::with_capacity(queue.turns.len());
        for (position, turn) in queue.turns.iter().enumerate() {
            let Route { qos, priority, .. } = route(turn);
            placed.push((qos.map_or((position, Reverse(0)), |qos| place(position, priority.tier, qos)), *turn));
        }
        placed.sort_by_key(|(place, _)| *place);
        queue.turns = placed.into_iter().map(|(_, turn)| turn).collect();
    }

    /// The reason of each job that still has a pending task, at its first turn.
    pub(super) fn explain(&self, mut queue: Queue<'a>) -> Vec<Waiting> {
        let mut waiting = Vec::with_capacity(queue.jobs.len());
        for turn in queue.turns {
            let candidate = &mut queue.jobs[turn.job];
            let held_back =
                candidate.held_back.take().map(|reason| Verdict { route: turn.route, reason: *reason, start: None });
            let Some(verdict) = candidate.verdict.take().or(held_back) else { continue };
            let route = &candidate.routes[verdict.route];
            waiting.push(Waiting {
                job: turn.order.job(),
                reason: verdict.reason,
                estimated_start: verdict.start,
                partition: route.partition.map(|partition| partition.name.clone()),
                qos: route.qos.map(|qos| qos.name.clone()),
                account: route.account.map(|account| account.name.clone()),
                time_limit: route.time_limit,
                priority: Priority {
                    starving: turn.order.is_promoted(),
                    ..self.router.priorities.of_job(candidate.standing, route)
                },
            });
        }
        waiting
    }
}

impl Queue<'_> {
    pub fn position(&self, job: JobId) -> Option<usize> {
        self.jobs.binary_search_by_key(&job, |candidate| candidate.job.id).ok()
    }
}
