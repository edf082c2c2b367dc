//! Starting, preempting, ending and charging attempts.

use hpcq_sched::{Preemption, Start};
use hpcq_types::{Attempt, AttemptId, Charge, Phase, Share};

use super::record::{Ending, Fate, Run};
use super::state::{Finish, Simulation};

/// Two QOSes that may preempt each other could trade places for ever. A task is not requeued past this.
const MOST_ATTEMPTS: u32 = 1000;

impl Simulation {
    pub(super) fn start(&mut self, start: &Start) {
        let (now, task, terms) = (self.snapshot.now, start.task, &start.terms);
        let (Some(true_run), Some(job)) = (self.true_runs.get_mut(&task.job), self.snapshot.jobs.get(&task.job)) else {
            return;
        };
        let number = true_run.attempts.entry(task.index).or_default();
        *number += 1;
        let id = AttemptId { task, number: *number };
        let finish = match (true_run.run_time > terms.time_limit, true_run.fails) {
            (true, _) => Finish { at: now + terms.time_limit, ending: Ending::Timeout },
            (false, true) => Finish { at: now + true_run.run_time, ending: Ending::Failed },
            (false, false) => Finish { at: now + true_run.run_time, ending: Ending::Completed },
        };
        let partition = self.snapshot.partitions.get(&terms.partition);
        let attempt = Attempt {
            id,
            user: job.user.clone(),
            terms: terms.clone(),
            shares: start.shares.clone(),
            gpu_resource: partition.map(|partition| partition.gpu_resource.clone()).unwrap_or_default(),
            started: Some(now),
            phase: Phase::Active,
            committed: terms.rate.over(terms.time_limit),
        };
        self.snapshot.attempts.insert(id, attempt);
        self.schedule(id, finish);
        self.update(task.job, |job| {
            job.tasks.pending.remove(task.index);
            job.tasks.last_start = Some(now);
        });
    }

    /// A victim uses all of its grace time, and then obeys TERM at once.
    pub(super) fn preempt(&mut self, preemption: &Preemption) {
        let id = preemption.victim;
        let Some(victim) = self.snapshot.attempts.get_mut(&id) else { return };
        let at = self.snapshot.now + preemption.grace;
        let gone_by = at + self.snapshot.settings.kill_grace;
        victim.phase = Phase::Stopping { gone_by, preemptor: Some(preemption.preemptor) };
        if self.endings.get(&id).is_some_and(|finish| at < finish.at) {
            let ending =
                if preemption.requeue && id.number < MOST_ATTEMPTS { Ending::Requeued } else { Ending::Preempted };
            self.schedule(id, Finish { at, ending });
        }
    }

    fn schedule(&mut self, id: AttemptId, finish: Finish) {
        if let Some(earlier) = self.endings.insert(id, finish) {
            self.ends_by_time.remove(&(earlier.at, id));
        }
        self.ends_by_time.insert((finish.at, id));
    }

    pub(super) fn end(&mut self, id: AttemptId) {
        let (Some(attempt), Some(finish)) = (self.snapshot.attempts.remove(&id), self.endings.remove(&id)) else {
            return;
        };
        if matches!(attempt.phase, Phase::Stopping { preemptor: Some(_), .. }) {
            // A preemptor's claim is kept in its victim, so that must outlive its room by a cycle. Otherwise the victim
            // could take the room back, and be preempted again and again.
            self.snapshot.attempts.insert(id, Attempt { shares: Vec::new(), committed: Charge(0), ..attempt.clone() });
            self.gone_victims.push(id);
        }
        let (start, terms) = (attempt.started.unwrap_or(finish.at), attempt.terms);
        let usage = self.snapshot.usage.entry(terms.account.clone()).or_default();
        usage.record(&attempt.user, start, finish.at - start, terms.rate, self.snapshot.settings.half_life);

        let (job, index) = (id.task.job, id.task.index);
        let cores = attempt.shares.iter().map(|share: &Share| u64::from(share.cores)).sum();
        if let Some(record) = self.records.get_mut(&job) {
            record.runs.push(Run { index, start, end: finish.at, cores, terms, ending: finish.ending });
        }
        let mut finished = false;
        self.update(job, |job| {
            let tasks = &mut job.tasks;
            match finish.ending {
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
