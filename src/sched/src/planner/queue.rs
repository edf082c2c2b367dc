//! The order in which jobs are tried.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashSet;
use hpcq_types::{Eligibility, IndexSet, Instant, Job, JobId, Phase, Qos};

use super::Cycle;
use super::candidate::{Candidate, Verdict};
use super::review::Review;
use crate::cluster::{narrow, planned_end};
use crate::dependency::{Dependencies, Gate};
use crate::model::{Priority, Waiting};
use crate::policy::{Catalog, Named, Order, Route, Router, RoutesId, Standing};
use crate::reason::Reason;

pub struct Queue<'a> {
    /// A job has a turn in each partition that it lists.
    pub turns: Vec<Turn<'a>>,
    pub candidates: Vec<Candidate<'a>>,
    /// Where it changed.
    pub eligibility: Vec<(JobId, Eligibility)>,
}

/// Turns visit jobs in no order of memory, so this holds all that most of them need, and `job` is seldom read.
#[derive(Clone, Copy)]
pub struct Turn<'a> {
    pub order: Order,
    pub job: &'a Job,
    pub standing: Standing,
    routes: RoutesId,
    route: u32,
    /// A plain job, which is one accepted task in one partition that nothing holds back, has none until it is tried.
    candidate: Option<u32>,
}

impl<'a> Turn<'a> {
    /// Its place among the job's routes.
    pub fn place(&self) -> usize {
        self.route as usize
    }

    pub fn route<'r>(&self, router: &'r Router<'a>) -> &'r Route<'a> {
        &router.get(self.routes)[self.place()]
    }

    pub fn candidate(&self) -> Option<usize> {
        self.candidate.map(|position| position as usize)
    }

    /// Why a plain job need not be tried, if one like it has found no room. That is nearly all of a long queue.
    pub fn behind<'r>(&self, router: &'r Router<'a>) -> Option<&'r Reason> {
        let settled = self.route(router).choice.as_ref().ok()?.settled.get();
        settled.filter(|reason| self.candidate.is_none() && matches!(reason, Reason::Priority { .. }))
    }
}

impl<'a> Queue<'a> {
    /// The candidate whose turn is at this position.
    pub fn candidate(&mut self, position: usize, router: &Router<'a>) -> &mut Candidate<'a> {
        let turn = &mut self.turns[position];
        if turn.candidate.is_none() {
            let gate = Gate { ready: Cow::Borrowed(&turn.job.tasks.pending), others: None };
            let mut candidate = Candidate::new(turn.job, router.get(turn.routes).clone(), gate);
            candidate.verdict =
                turn.behind(router).map(|reason| Verdict { route: 0, reason: reason.clone(), start: None });
            turn.candidate = Some(narrow(self.candidates.len()));
            self.candidates.push(candidate);
        }
        &mut self.candidates[turn.candidate().unwrap_or_default()]
    }

    pub fn has_ready_task(&self, turn: &Turn) -> bool {
        turn.candidate().is_none_or(|position| !self.candidates[position].ready.is_empty())
    }
}

impl<'a> Cycle<'a> {
    pub(super) fn order(
        &mut self,
        jobs: &[&'a Job],
        dependencies: &Dependencies<'a>,
        review: &mut Review,
    ) -> Queue<'a> {
        let mut queue =
            Queue { turns: Vec::with_capacity(jobs.len()), candidates: Vec::new(), eligibility: Vec::new() };
        let (now, entangled) = (self.snapshot.now, self.entangled_jobs());
        for &job in jobs {
            review.note_job(job, dependencies);
            let (id, standing) = (self.router.find(&mut self.cluster, job), Standing::of(job, now));
            let (routes, gate) = (self.router.get(id), self.gate(job, dependencies));
            queue.eligibility.extend(new_eligibility(job, &gate, now).map(|new| (job.id, new)));
            let is_free = gate.others.is_none() && !gate.ready.is_empty() && !entangled.contains(&job.id);
            let is_plain = is_free && job.accepted && job.array.is_none() && routes.len() == 1;
            let candidate = (!is_plain).then(|| narrow(queue.candidates.len()));
            if !is_plain {
                queue.candidates.push(Candidate::new(job, routes.clone(), gate));
            }
            for (place, route) in (0..).zip(routes.iter()) {
                let order = Order::of(job, &self.router.priorities.of_job(standing, route));
                queue.turns.push(Turn { order, job, standing, routes: id, route: place, candidate });
            }
        }
        self.hold_back_lingering(&mut queue);
        self.promote_seniors(&mut queue);
        queue.turns.sort_unstable_by(|one, other| one.order.cmp(&other.order).then(one.route.cmp(&other.route)));
        self.put_preemptors_first(&mut queue);
        queue
    }

    /// Those that have an attempt that is stopping, or wait for one as its preemptor.
    fn entangled_jobs(&self) -> HashSet<JobId> {
        let tasks = self.snapshot.attempts.values().flat_map(|attempt| match attempt.phase {
            Phase::Stopping { preemptor, .. } => [Some(attempt.id.task), preemptor],
            _ => [None, None],
        });
        tasks.flatten().map(|task| task.job).collect()
    }

    fn gate(&self, job: &'a Job, dependencies: &Dependencies<'a>) -> Gate<'a> {
        let later = |at: Option<Instant>| at.filter(|at| *at > self.snapshot.now);
        let closed = |reason| Gate { ready: Cow::Owned(IndexSet::new()), others: Some(reason) };
        if job.held || job.blocked {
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
                && let Ok(position) = queue.candidates.binary_search_by_key(&attempt.id.task.job, |it| it.job.id)
                && let candidate = &mut queue.candidates[position]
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
        let route = |turn: &Turn<'a>| turn.route(&self.router);
        let mut first_preemptible = BTreeMap::new();
        for (position, turn) in queue.turns.iter().enumerate().filter(|(_, turn)| queue.has_ready_task(turn)) {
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

    /// A job that no node suits should say so now, and not when its time has come. As in Slurm, a held one need not.
    fn misfit_behind_gate(&self, candidate: &Candidate<'a>, gate: &Reason, route: usize) -> Option<Reason> {
        let misfit = |route: &Route<'a>| {
            let choice = route.choice.as_ref().ok()?;
            let misfit = choice.shape.misfit(&self.cluster)?.clone();
            let is_lasting = misfit.is_lasting();
            is_lasting.then(|| Reason::Unfit { partition: choice.partition.label(), need: choice.shape.need(), misfit })
        };
        let will_open = matches!(gate, Reason::Held | Reason::BeginTime { .. } | Reason::Dependency(_));
        let applies = will_open && !candidate.job.held && candidate.routes.iter().all(|it| misfit(it).is_some());
        applies.then(|| misfit(&candidate.routes[route])).flatten()
    }

    /// The reason of each job that still has a pending task, at its first turn.
    pub(super) fn explain(&self, mut queue: Queue<'a>, review: &mut Review) -> Vec<Waiting> {
        let mut waiting = Vec::with_capacity(queue.turns.len());
        for turn in &queue.turns {
            let own = |reason| Verdict { route: turn.place(), reason, start: None };
            let verdict = match turn.candidate().map(|position| &mut queue.candidates[position]) {
                None => turn.behind(&self.router).cloned().map(own),
                Some(it) => it.verdict.take().or_else(|| {
                    let reason = *it.held_back.take()?;
                    Some(own(self.misfit_behind_gate(it, &reason, turn.place()).unwrap_or(reason)))
                }),
            };
            let Some(verdict) = verdict else { continue };
            review.note_reason(&verdict.reason);
            let route = &self.router.get(turn.routes)[verdict.route];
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
                    ..self.router.priorities.of_job(turn.standing, route)
                },
            });
        }
        waiting
    }
}

fn new_eligibility(job: &Job, gate: &Gate, now: Instant) -> Option<Eligibility> {
    // The pause after a failed start is none of its owner's doing.
    let is_barred = gate.ready.is_empty() && !matches!(gate.others, Some(Reason::Retry { .. }));
    let was_barred = job.eligibility == Eligibility::Barred;
    (is_barred != was_barred).then_some(if is_barred { Eligibility::Barred } else { Eligibility::Since(now) })
}
