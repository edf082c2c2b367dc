//! A snapshot, and the changes that a controller would make to it.

use std::collections::BTreeMap;
use std::sync::Arc;

use hpcq_types::{
    Account, Attempt, AttemptId, Instant, Job, JobId, Order, Partition, Phase, Qos, Reservation, Seconds, Settings,
    Suspension, TaskId,
};

use super::{GPU, JobBuilder, NodeBuilder, Planned, date, hours, names, node};
use crate::model::{Node, Plan, Snapshot};

#[derive(Clone)]
pub struct Site {
    pub snapshot: Snapshot,
    next_id: u64,
    /// How many attempts each task has had.
    attempts: BTreeMap<TaskId, u32>,
    /// Whether each victim is requeued once it has exited.
    victims: BTreeMap<AttemptId, bool>,
}

impl Site {
    /// Nodes of one core, so that each job has its nodes to itself.
    pub fn with_nodes(count: u32) -> Self {
        Self::with(count, node())
    }

    /// At 2027-03-02 14:00 UTC with Slurm's order and no kill grace: nodes `n1`, `n2` and so on, the default partition `main` over all
    /// of them, and the default account `general` for `user-a`, `user-b` and `user-c`.
    pub fn with(count: u32, node: NodeBuilder) -> Self {
        let settings = Settings { kill_grace: Seconds(0), order: Order::Priority, ..Settings::default() };
        let mut site =
            Self::from_snapshot(Snapshot { now: date("2027-03-02") + hours(14), settings, ..Snapshot::default() });
        site.add_nodes("n", count, node);
        site.partition("main").default = true;
        site.account("general").default = true;
        site
    }

    pub fn from_snapshot(snapshot: Snapshot) -> Self {
        let next_id = snapshot.jobs.values().next_back().map_or(1, |job| job.id.0 + job.tasks.all.len());
        let attempts = snapshot.attempts.keys().map(|id| (id.task, id.number)).collect();
        Self { snapshot, next_id, attempts, victims: BTreeMap::new() }
    }

    /// Named by the prefix and a number from 1, padded so that names sort as numbers do.
    pub fn add_nodes(&mut self, prefix: &str, count: u32, node: NodeBuilder) {
        let width = count.to_string().len();
        for number in 1..=count {
            let node = node.clone().named(&format!("{prefix}{number:0width$}"));
            self.snapshot.nodes.insert(node.name.clone(), node);
        }
    }

    pub fn now(&self) -> Instant {
        self.snapshot.now
    }

    pub fn settings(&mut self) -> &mut Settings {
        &mut self.snapshot.settings
    }

    pub fn node(&mut self, name: &str) -> &mut Node {
        self.snapshot.nodes.get_mut(name).expect("a node of that name")
    }

    /// A new one has every node.
    pub fn partition(&mut self, name: &str) -> &mut Partition {
        let new = Partition { name: name.into(), gpu_resource: GPU.into(), ..Partition::default() };
        self.snapshot.partitions.entry(name.into()).or_insert(new)
    }

    pub fn qos(&mut self, name: &str) -> &mut Qos {
        self.snapshot.qoses.entry(name.into()).or_insert(Qos { name: name.into(), ..Qos::default() })
    }

    /// A new one has one share, and is open to `user-a`, `user-b` and `user-c`.
    pub fn account(&mut self, name: &str) -> &mut Account {
        let users = names(&["user-a", "user-b", "user-c"]);
        let new = Account { name: name.into(), users, shares: 1, ..Account::default() };
        self.snapshot.accounts.entry(name.into()).or_insert(new)
    }

    /// Every node, for maintenance, beginning `after` now.
    pub fn reserve(&mut self, name: &str, after: Seconds, span: Seconds) -> &mut Reservation {
        let start = self.now() + after;
        let new = Reservation { name: name.into(), start, end: start + span, ..Reservation::default() };
        self.snapshot.reservations.entry(name.into()).insert_entry(new).into_mut()
    }

    pub fn job(&mut self, id: JobId) -> &mut Job {
        Arc::make_mut(self.snapshot.jobs.get_mut(&id).expect("a job of that id"))
    }

    /// The first attempt of the job that has not gone.
    pub fn attempt(&mut self, job: JobId) -> &mut Attempt {
        self.snapshot.attempts.values_mut().find(|attempt| attempt.id.task.job == job).expect("a running job")
    }

    pub fn is_running(&self, job: JobId) -> bool {
        self.snapshot.attempts.values().any(|attempt| attempt.id.task.job == job && attempt.phase == Phase::Active)
    }

    pub fn submit(&mut self, job: impl Into<JobBuilder>) -> JobId {
        let id = JobId(self.next_id);
        let job = job.into().build(id, self.now());
        self.next_id += job.tasks.all.len();
        self.snapshot.jobs.insert(id, Arc::new(job));
        id
    }

    /// Submits a job and applies a plan, in which it must start.
    #[track_caller]
    pub fn run(&mut self, job: impl Into<JobBuilder>) -> JobId {
        let id = self.submit(job);
        self.step().start(id);
        id
    }

    /// Submits a job to a copy of the site, and plans there.
    #[track_caller]
    pub fn trial(&self, job: impl Into<JobBuilder>) -> (JobId, Planned) {
        let mut copy = self.clone();
        (copy.submit(job), copy.plan())
    }

    /// What would become of one more job: `starts`, `waits: CODE` or `refused: CODE`.
    #[track_caller]
    pub fn fate(&self, job: impl Into<JobBuilder>) -> String {
        let (id, plan) = self.trial(job);
        match (plan.refuses(id), plan.waits_for(id)) {
            (Some(code), _) => format!("refused: {code}"),
            (_, Some(code)) => format!("waits: {code}"),
            _ => "starts".to_owned(),
        }
    }

    #[track_caller]
    pub fn plan(&self) -> Planned {
        let plan = crate::plan(&self.snapshot);
        let violations = crate::check(&self.snapshot, &plan);
        assert!(violations.is_empty(), "the checker finds {violations:#?} in {plan:#?}");
        Planned { plan, now: self.now() }
    }

    /// Plans, and applies the plan.
    #[track_caller]
    pub fn step(&mut self) -> Planned {
        let plan = self.plan();
        self.apply(&plan);
        plan
    }

    /// Tasks begin to run at once. Victims keep their room until [`Site::finish`] or [`Site::advance_to_next_end`].
    pub fn apply(&mut self, plan: &Plan) {
        let now = self.now();
        self.snapshot.remember_bookings(plan);
        plan.accepted.iter().for_each(|id| self.job(*id).accepted = true);
        plan.outcomes.iter().for_each(|(id, outcomes)| self.job(*id).outcomes = outcomes.clone());
        plan.eligibility.iter().for_each(|(id, eligibility)| self.job(*id).eligibility = *eligibility);
        plan.rejected.keys().for_each(|id| self.cancel(*id));
        for start in &plan.starts {
            let number = *self.attempts.entry(start.task).and_modify(|number| *number += 1).or_insert(1);
            let job = self.job(start.task.job);
            job.tasks.pending.remove(start.task.index);
            job.tasks.last_start = Some(now);
            let attempt = Attempt {
                id: AttemptId { task: start.task, number },
                user: job.user.clone(),
                terms: start.terms.clone(),
                shares: start.shares.clone(),
                gpu_resource: self.snapshot.partitions[&start.terms.partition].gpu_resource.clone(),
                started: Some(now),
                phase: Phase::Active,
                committed: start.terms.rate.over(start.terms.time_limit),
                committed_gpus: start.terms.gpu_rate.over(start.terms.time_limit),
                can_suspend: true,
                ..Attempt::default()
            };
            self.snapshot.attempts.insert(attempt.id, attempt);
        }
        for preemption in &plan.preemptions {
            let gone_by = now + preemption.grace + self.snapshot.settings.kill_grace;
            let victim = self.snapshot.attempts.get_mut(&preemption.victim).expect("a running victim");
            if preemption.suspend {
                victim.suspension.get_or_insert_default().preemptor = Some(preemption.preemptor);
                continue;
            }
            victim.phase = Phase::Stopping { gone_by, preemptor: Some(preemption.preemptor) };
            self.victims.insert(preemption.victim, preemption.requeue);
        }
        for id in plan.resumed(now) {
            let attempt = self.snapshot.attempts.get_mut(&id).expect("a suspended attempt");
            let since = attempt.suspension.take().and_then(|suspension| suspension.since).expect("a frozen attempt");
            attempt.suspended_for = attempt.suspended_for + (now - since);
        }
    }

    /// The agents report the attempts frozen that were to be.
    pub fn freeze(&mut self) {
        let now = self.now();
        for suspension in self.snapshot.attempts.values_mut().filter_map(|attempt| attempt.suspension.as_mut()) {
            suspension.since.get_or_insert(now);
        }
    }

    /// As `scontrol suspend` does.
    pub fn suspend(&mut self, job: JobId) {
        self.attempt(job).suspension = Some(Suspension { since: Some(self.now()), preemptor: None, is_kept: true });
    }

    /// Moves the clock, and ends nothing.
    pub fn advance(&mut self, span: Seconds) {
        self.snapshot.now = self.now() + span;
    }

    /// Moves the clock to when the next attempts reach their limits or are due to have stopped, and finishes them.
    /// Returns false if nothing runs.
    pub fn advance_to_next_end(&mut self) -> bool {
        let now = self.now();
        let end = |attempt: &Attempt| match attempt.phase {
            Phase::Stopping { gone_by, .. } => gone_by,
            _ if attempt.suspension.is_some() => Instant::NEVER,
            _ => attempt.started.unwrap_or(now) + attempt.suspended_for + attempt.terms.time_limit,
        };
        let Some(next) = self.snapshot.attempts.values().map(end).min().filter(|at| *at < Instant::NEVER) else {
            return false;
        };
        self.snapshot.now = next.max(now);
        self.end(true, |attempt| end(attempt) == next);
        true
    }

    /// The job's attempts exit and are charged. They succeed, unless they are victims.
    pub fn finish(&mut self, job: JobId) {
        self.end(true, |attempt| attempt.id.task.job == job);
    }

    pub fn fail(&mut self, job: JobId) {
        self.end(false, |attempt| attempt.id.task.job == job);
    }

    pub fn finish_task(&mut self, job: JobId, index: u32) {
        self.end(true, |attempt| attempt.id.task == TaskId { job, index });
    }

    pub fn fail_task(&mut self, job: JobId, index: u32) {
        self.end(false, |attempt| attempt.id.task == TaskId { job, index });
    }

    pub fn cancel(&mut self, job: JobId) {
        self.fail(job);
        let now = self.now();
        let tasks = &mut self.job(job).tasks;
        tasks.failed |= std::mem::take(&mut tasks.pending);
        tasks.last_start.get_or_insert(now);
    }

    /// Drops the job's record, as expiry or deletion does.
    pub fn forget(&mut self, job: JobId) {
        self.snapshot.jobs.remove(&job);
    }

    fn end(&mut self, succeeded: bool, which: impl Fn(&Attempt) -> bool) {
        let (now, half_life) = (self.now(), self.snapshot.settings.half_life);
        let ended: Vec<_> = self.snapshot.attempts.extract_if(.., |_, attempt| which(attempt)).collect();
        for (id, attempt) in ended {
            let run_time = attempt.run_time(now);
            let Attempt { user, terms, started, .. } = attempt;
            let started = started.unwrap_or(now);
            let usage = self.snapshot.usage.entry(terms.account.clone()).or_default();
            usage.record_attempt(&user, &terms, started, run_time, half_life);
            let requeued = self.victims.remove(&id);
            let Some(job) = self.snapshot.jobs.get_mut(&id.task.job) else { continue };
            let tasks = &mut Arc::make_mut(job).tasks;
            match requeued {
                Some(true) => tasks.pending.insert(id.task.index),
                None if succeeded => tasks.succeeded.insert(id.task.index),
                _ => tasks.failed.insert(id.task.index),
            };
        }
    }
}
