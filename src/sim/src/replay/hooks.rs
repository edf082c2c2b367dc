//! Prologs and epilogs, with which an attempt enters and leaves the snapshot. Each takes its whole time limit, and
//! succeeds.

use std::collections::BTreeSet;

use hpcq_sched::Snapshot;
use hpcq_types::{Attempt, AttemptId, Charge, Instant, Phase};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Hook {
    Prolog,
    Epilog,
}

#[derive(Default)]
pub struct Hooks {
    /// When each will end.
    running: BTreeSet<(Instant, AttemptId, Hook)>,
    /// Victims that have gone since the last cycle.
    gone_victims: Vec<AttemptId>,
}

impl Hooks {
    /// Gives the time at which the attempt's tasks start.
    pub fn run_prolog(&mut self, snapshot: &mut Snapshot, attempt: Attempt) -> Instant {
        let prolog = snapshot.partitions.get(&attempt.terms.partition).map(|partition| partition.prolog);
        let end = snapshot.now + prolog.unwrap_or_default();
        self.run(snapshot, attempt, Hook::Prolog, end);
        end
    }

    /// For an attempt that has ended and is charged. It keeps its shares until its hooks are over.
    pub fn run_epilog(&mut self, snapshot: &mut Snapshot, attempt: Attempt, ended: Instant) {
        let gone_by = self.over_at(snapshot, &attempt, ended);
        let preemptor = if let Phase::Stopping { preemptor, .. } = attempt.phase { preemptor } else { None };
        let phase = Phase::Stopping { gone_by, preemptor };
        let attempt = Attempt { phase, committed: Charge(0), committed_gpus: Charge(0), ..attempt };
        self.run(snapshot, attempt, Hook::Epilog, gone_by);
    }

    /// When an attempt's hooks are over, if its tasks end at `end`. Nothing cuts a prolog short.
    pub fn over_at(&self, snapshot: &Snapshot, attempt: &Attempt, end: Instant) -> Instant {
        let find_prolog = || self.running.iter().find(|(_, id, _)| *id == attempt.id);
        let prolog = attempt.started.is_none().then(find_prolog).flatten();
        let epilog = snapshot.partitions.get(&attempt.terms.partition).map(|partition| partition.epilog);
        prolog.map_or(end, |(over, ..)| end.max(*over)) + epilog.unwrap_or_default()
    }

    pub fn next_event(&self, now: Instant) -> Option<Instant> {
        if self.gone_victims.is_empty() { self.running.first().map(|(at, ..)| *at) } else { Some(now) }
    }

    /// Ends the hooks that are over by the snapshot's time.
    pub fn advance(&mut self, snapshot: &mut Snapshot) {
        for victim in self.gone_victims.drain(..) {
            snapshot.attempts.remove(&victim);
        }
        while let Some(&(at, id, hook)) = self.running.first().filter(|(at, ..)| *at <= snapshot.now) {
            self.running.pop_first();
            self.end(snapshot, at, id, hook);
        }
    }

    fn run(&mut self, snapshot: &mut Snapshot, attempt: Attempt, hook: Hook, end: Instant) {
        let id = attempt.id;
        snapshot.attempts.insert(id, attempt);
        match end > snapshot.now {
            true => _ = self.running.insert((end, id, hook)),
            false => self.end(snapshot, end, id, hook),
        }
    }

    fn end(&mut self, snapshot: &mut Snapshot, at: Instant, id: AttemptId, hook: Hook) {
        let Some(attempt) = snapshot.attempts.get_mut(&id) else { return };
        match (hook, attempt.phase) {
            (Hook::Prolog, Phase::Active) => (attempt.started, attempt.can_suspend) = (Some(at), true),
            (Hook::Prolog, _) => {}
            // A preemptor's claim is kept in its victim, so that must outlive its room by a cycle. Otherwise the victim
            // could take the room back, and be preempted again and again.
            (Hook::Epilog, Phase::Stopping { preemptor: Some(_), .. }) => {
                attempt.shares.clear();
                self.gone_victims.push(id);
            }
            (Hook::Epilog, _) => _ = snapshot.attempts.remove(&id),
        }
    }
}
