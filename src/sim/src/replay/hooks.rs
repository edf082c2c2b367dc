//! Prologs and epilogs. Each takes its whole time limit, and succeeds.

use hpcq_types::{Attempt, AttemptId, Charge, Instant, Phase, Seconds};

use super::state::Simulation;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hook {
    Prolog,
    Epilog,
}

impl Simulation {
    /// Gives the time at which the attempt's tasks start.
    pub(super) fn run_prolog(&mut self, attempt: Attempt, prolog: Seconds) -> Instant {
        let (id, end) = (attempt.id, self.snapshot.now + prolog);
        self.snapshot.attempts.insert(id, attempt);
        match prolog {
            Seconds(0) => self.end_hook(end, id, Hook::Prolog),
            _ => _ = self.hooks.insert((end, id, Hook::Prolog)),
        }
        end
    }

    /// When its hooks are over, if its tasks end at `end`. Nothing cuts a prolog short.
    pub(super) fn hooks_over(&self, attempt: &Attempt, end: Instant) -> Instant {
        let find_prolog = || self.hooks.iter().find(|(_, id, _)| *id == attempt.id);
        let prolog = attempt.started.is_none().then(find_prolog).flatten();
        let epilog = self.snapshot.partitions.get(&attempt.terms.partition).map(|partition| partition.epilog);
        prolog.map_or(end, |(over, ..)| end.max(*over)) + epilog.unwrap_or_default()
    }

    /// For an attempt that has ended and is charged. It keeps its shares until its hooks are over.
    pub(super) fn run_epilog(&mut self, attempt: Attempt, end: Instant) {
        let (id, gone_by) = (attempt.id, self.hooks_over(&attempt, end));
        let preemptor = if let Phase::Stopping { preemptor, .. } = attempt.phase { preemptor } else { None };
        let phase = Phase::Stopping { gone_by, preemptor };
        self.snapshot
            .attempts
            .insert(id, Attempt { phase, committed: Charge(0), committed_gpus: Charge(0), ..attempt });
        match gone_by > end {
            true => _ = self.hooks.insert((gone_by, id, Hook::Epilog)),
            false => self.end_hook(end, id, Hook::Epilog),
        }
    }

    pub(super) fn end_hook(&mut self, at: Instant, id: AttemptId, hook: Hook) {
        let Some(attempt) = self.snapshot.attempts.get_mut(&id) else { return };
        match (hook, attempt.phase) {
            (Hook::Prolog, Phase::Active) => (attempt.started, attempt.can_suspend) = (Some(at), true),
            (Hook::Prolog, _) => {}
            // A preemptor's claim is kept in its victim, so that must outlive its room by a cycle. Otherwise the victim
            // could take the room back, and be preempted again and again.
            (Hook::Epilog, Phase::Stopping { preemptor: Some(_), .. }) => {
                attempt.shares.clear();
                self.gone_victims.push(id);
            }
            (Hook::Epilog, _) => _ = self.snapshot.attempts.remove(&id),
        }
    }
}
