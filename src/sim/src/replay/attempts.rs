//! Starting, preempting, ending and charging attempts.

use hpcq_sched::{Preemption, Start};
use hpcq_types::{Attempt, AttemptId, Instant, Phase, Suspension};

use super::record::{Ending, Fate, Run};
use super::state::Simulation;

/// Two QOSes that may preempt each other could trade places for ever. A task is not requeued past this.
const MOST_ATTEMPTS: u32 = 1000;

impl Simulation {
    pub(super) fn start(&mut self, start: &Start) {
        let (now, task, terms) = (self.snapshot.now, start.task, &start.terms);
        let Some(submission) = self.unsettled.get(&task.job) else { return };
        let number = *self.starts.entry(task).and_modify(|starts| *starts += 1).or_insert(1);
        let id = AttemptId { task, number };
        let ending = match (submission.run_time > terms.time_limit, submission.fails) {
            (true, _) => Ending::Timeout,
            (false, true) => Ending::Failed,
            (false, false) => Ending::Completed,
        };
        let run_time = submission.run_time.min(terms.time_limit);
        let partition = self.snapshot.partitions.get(&terms.partition);
        let attempt = Attempt {
            id,
            user: submission.job.user.clone(),
            terms: terms.clone(),
            shares: start.shares.clone(),
            gpu_resource: partition.map(|partition| partition.gpu_resource.clone()).unwrap_or_default(),
            committed: terms.rate.over(terms.time_limit),
            committed_gpus: terms.gpu_rate.over(terms.time_limit),
            ..Attempt::default()
        };
        let started = self.hooks.run_prolog(&mut self.snapshot, attempt);
        self.endings.insert((started + run_time, id), ending);
        self.update(task.job, |job| {
            job.tasks.pending.remove(task.index);
            job.tasks.last_start = Some(now);
        });
    }

    /// A victim uses all of its grace time, and then obeys TERM at once. A suspension takes no time.
    pub(super) fn preempt(&mut self, preemption: &Preemption) {
        let id = preemption.victim;
        let at = self.snapshot.now + preemption.grace;
        let killed = at + self.snapshot.settings.kill_grace;
        let gone_by =
            self.snapshot.attempts.get(&id).map_or(killed, |victim| self.hooks.over_at(&self.snapshot, victim, killed));
        let Some(victim) = self.snapshot.attempts.get_mut(&id) else { return };
        if preemption.suspend {
            let now = self.snapshot.now;
            let suspension = victim.suspension.get_or_insert(Suspension { since: Some(now), ..Suspension::default() });
            suspension.preemptor = Some(preemption.preemptor);
            let ending = self.endings.extract_if(.., |(_, other), _| *other == id).next();
            return self.frozen.extend(ending.map(|((end, _), ending)| (id, (end - now, ending))));
        }
        victim.phase = Phase::Stopping { gone_by, preemptor: Some(preemption.preemptor) };
        if let Some(&later) = self.endings.keys().find(|(end, other)| *other == id && at < *end) {
            let requeue = preemption.requeue && id.number < MOST_ATTEMPTS;
            self.endings.remove(&later);
            self.endings.insert((at, id), if requeue { Ending::Requeued } else { Ending::Preempted });
        }
    }

    pub(super) fn resume(&mut self, id: AttemptId) {
        let now = self.snapshot.now;
        let (Some(attempt), Some((left, ending))) = (self.snapshot.attempts.get_mut(&id), self.frozen.remove(&id))
        else {
            return;
        };
        let since = attempt.suspension.take().and_then(|suspension| suspension.since).unwrap_or(now);
        attempt.suspended_for = attempt.suspended_for + (now - since);
        self.endings.insert((now + left, id), ending);
    }

    pub(super) fn end(&mut self, id: AttemptId, end: Instant, ending: Ending) {
        let Some(attempt) = self.snapshot.attempts.remove(&id) else { return };
        let (run_time, suspended) = (attempt.run_time(end), attempt.suspended_for);
        let (start, terms) = (attempt.started.unwrap_or(end), attempt.terms.clone());
        let usage = self.snapshot.usage.entry(terms.account.clone()).or_default();
        usage.record_attempt(&attempt.user, &terms, start, run_time, self.snapshot.settings.half_life);

        let (job, index) = (id.task.job, id.task.index);
        let cores = attempt.shares.iter().map(|share| u64::from(share.cores)).sum();
        if let Some(record) = self.records.get_mut(&job) {
            record.runs.push(Run { index, start, end, suspended, cores, terms, ending });
        }
        self.hooks.run_epilog(&mut self.snapshot, attempt, end);
        let mut finished = false;
        self.update(job, |job| {
            let tasks = &mut job.tasks;
            match ending {
                Ending::Completed => tasks.succeeded.insert(index),
                Ending::Requeued => tasks.pending.insert(index),
                Ending::Failed | Ending::Timeout | Ending::Preempted => tasks.failed.insert(index),
            };
            finished = tasks.succeeded.len() + tasks.failed.len() >= tasks.all.len();
        });
        if finished {
            self.settle(job, Fate::Ran);
        }
    }
}
