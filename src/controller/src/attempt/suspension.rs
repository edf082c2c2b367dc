//! An attempt's way from running to frozen and back.
//!
//! The controller orders each change through an annotation on the Node, and believes only the agents' reports of it. So
//! cores are lent, and time goes uncharged, only while nothing of the job can run.

use hpcq_api::nodes::{FREEZE, KILL};
use hpcq_protocol::launch::{SuspensionStage as Stage, Suspensions};
use hpcq_types::{Instant, Name, Seconds, TaskId};

/// How long the agents have to freeze all of an attempt's pods. After that it runs on.
const FREEZE_TIMEOUT: Seconds = Seconds(30);
/// How long it is then left alone.
const PAUSE_AFTER_TIMEOUT: Seconds = Seconds(300);

#[derive(Clone, Debug, Default)]
pub struct Suspension {
    /// As its pods store it. `None` if it has never been suspended.
    pub record: Option<Suspensions>,
    /// An administrator wants it suspended.
    pub is_kept: bool,
    obstacle: Option<Obstacle>,
    /// When this leader last saw all its pods frozen.
    last_frozen: Option<Instant>,
    timed_out: Option<Instant>,
}

#[derive(Clone, Debug, derive_more::Display)]
enum Obstacle {
    #[display("no agent on {_0} can freeze it; see its NodeReport")]
    NoFreezer(Name),
    #[display("its nodes' agents did not freeze it within {} s; see their logs", FREEZE_TIMEOUT.0)]
    TimedOut,
}

/// What the agents report of an attempt's pods.
#[derive(Default)]
pub struct Reports {
    pub any_frozen: bool,
    pub any_running: bool,
    /// A node that has no agent, or one that cannot freeze.
    pub without_freezer: Option<Name>,
}

impl Suspension {
    fn stage(&self) -> Stage {
        self.record.unwrap_or_default().stage
    }

    /// Moves to a stage. One that follows a suspension comes with the time at which that ended.
    fn enter(&mut self, stage: Stage, ended: Option<Instant>) {
        let Suspensions { serial, seconds, .. } = self.record.unwrap_or_default();
        let seconds = ended.map_or(seconds, |ended| self.length(ended));
        self.record = Some(Suspensions { serial: serial.saturating_add(1), seconds, stage });
    }

    /// Takes in what another leader stored on one of its pods.
    pub fn see(&mut self, stored: Option<Suspensions>) {
        self.record = self.record.into_iter().chain(stored).max_by_key(|record| record.serial);
    }

    /// Returns true if the agents must be told again to freeze it, because somebody has thawed it.
    pub fn follow(&mut self, reports: Reports, is_stopped: bool, now: Instant) -> bool {
        let is_frozen = !reports.any_running && reports.without_freezer.is_none();
        let is_thawed = !reports.any_frozen && reports.without_freezer.is_none();
        self.timed_out.take_if(|at| now >= *at + PAUSE_AFTER_TIMEOUT);
        self.obstacle = reports.without_freezer.map(Obstacle::NoFreezer).or(self.timed_out.map(|_| Obstacle::TimedOut));
        self.last_frozen = self.last_frozen.max(is_frozen.then_some(now));
        match self.stage() {
            Stage::Running if self.is_kept && !is_stopped => self.suspend(None, now),
            // First, since the last leader may have lent its cores and not lived to store that it was frozen.
            Stage::Freezing { preemptor, .. } if is_frozen => self.enter(Stage::Frozen { since: now, preemptor }, None),
            Stage::Freezing { preemptor, .. } if is_stopped || preemptor.is_none() && !self.is_kept => {
                self.enter(Stage::Running, None)
            }
            Stage::Freezing { ordered, .. } if now >= ordered + FREEZE_TIMEOUT => {
                (self.timed_out, self.obstacle) = (Some(now), Some(Obstacle::TimedOut));
                self.enter(Stage::Running, None);
            }
            Stage::Frozen { since, preemptor } if reports.any_running && !is_stopped => {
                self.enter(Stage::Freezing { ordered: now, preemptor }, self.last_frozen.max(Some(since)));
                return true;
            }
            Stage::Thawing { .. } if is_thawed => self.enter(Stage::Running, Some(now)),
            _ => {}
        }
        false
    }

    /// A frozen attempt may be suspended again, for another preemptor.
    pub fn suspend(&mut self, preemptor: Option<TaskId>, now: Instant) {
        match self.stage() {
            Stage::Running if self.obstacle.is_none() => self.enter(Stage::Freezing { ordered: now, preemptor }, None),
            Stage::Frozen { since, .. } => self.enter(Stage::Frozen { since, preemptor }, None),
            _ => {}
        }
    }

    pub fn resume(&mut self, now: Instant) {
        if let Stage::Frozen { since, .. } = self.stage() {
            self.enter(Stage::Thawing { since, ordered: now }, None);
        }
    }

    /// For how long it was suspended before `until`. A thaw that nobody saw is taken to have followed its order at once.
    pub fn length(&self, until: Instant) -> Seconds {
        let present = match self.stage() {
            Stage::Frozen { since, .. } => until - since,
            Stage::Thawing { since, ordered } => {
                self.last_frozen.map_or(ordered, |at| at.max(ordered)).min(until) - since
            }
            Stage::Running | Stage::Freezing { .. } => Seconds(0),
        };
        self.record.unwrap_or_default().seconds + present
    }

    pub fn is_suspended(&self) -> bool {
        matches!(self.stage(), Stage::Frozen { .. } | Stage::Thawing { .. })
    }

    pub fn is_possible(&self) -> bool {
        self.obstacle.is_none() && !matches!(self.stage(), Stage::Thawing { .. })
    }

    /// Its present suspension, and the length of the others. If it is not active, all up to `until` are others.
    pub fn for_planner(&self, is_active: bool, until: Instant) -> (Option<hpcq_types::Suspension>, Seconds) {
        let (since, preemptor) = match self.stage() {
            Stage::Freezing { preemptor, .. } if is_active => (None, preemptor),
            Stage::Frozen { since, preemptor } if is_active => (Some(since), preemptor),
            _ => return (None, self.length(until)),
        };
        let earlier = self.record.unwrap_or_default().seconds;
        (Some(hpcq_types::Suspension { since, preemptor, is_kept: self.is_kept }), earlier)
    }

    /// What its agents are to do. One that is stopped while frozen must not run again, since its cores may be lent.
    pub fn order(&self, is_stopped: bool) -> Option<&'static str> {
        match self.stage() {
            Stage::Frozen { .. } if is_stopped => Some(KILL),
            Stage::Freezing { .. } | Stage::Frozen { .. } => Some(FREEZE),
            Stage::Running | Stage::Thawing { .. } => None,
        }
    }

    /// A reason code and its sentence, if there is something to tell.
    pub fn note(&self) -> Option<(&'static str, String)> {
        const RESUMES: &str = "it resumes by itself when its cores are free";
        match (self.stage(), self.obstacle.as_ref().filter(|_| self.is_kept)) {
            (Stage::Running, Some(obstacle)) => Some(("SuspendFailed", format!("runs on, since {obstacle}"))),
            (Stage::Frozen { .. }, _) if self.is_kept => {
                Some(("SuspendedByAdmin", "suspended by an administrator; ask one to resume it".into()))
            }
            (Stage::Frozen { preemptor: Some(by), .. }, _) => {
                Some(("Preempted", format!("suspended for job {}; {RESUMES}", by.job)))
            }
            (Stage::Frozen { .. }, _) => Some(("Resources", format!("no longer kept suspended; {RESUMES}"))),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reports(any_frozen: bool, any_running: bool) -> Reports {
        Reports { any_frozen, any_running, without_freezer: None }
    }

    /// Ordered at 10, and seen frozen at 12.
    fn frozen() -> Suspension {
        let mut suspension = Suspension { is_kept: true, ..Suspension::default() };
        suspension.follow(reports(false, true), false, Instant(10));
        suspension.follow(reports(true, true), false, Instant(11));
        assert_eq!((suspension.order(false), suspension.length(Instant(99))), (Some(FREEZE), Seconds(0)));
        suspension.follow(reports(true, false), false, Instant(12));
        suspension
    }

    #[test]
    fn time_is_free_only_while_every_pod_is_seen_frozen() {
        let mut suspension = Suspension { is_kept: false, ..frozen() };
        suspension.resume(Instant(100));
        suspension.follow(reports(true, false), false, Instant(103));
        suspension.follow(reports(true, true), false, Instant(110));
        assert!(!suspension.is_possible() && suspension.order(false).is_none());
        suspension.follow(reports(false, true), false, Instant(120));

        assert_eq!((suspension.length(Instant(999)), suspension.is_possible()), (Seconds(91), true));
    }

    #[test]
    fn a_new_leader_goes_by_the_newest_record_and_counts_no_thawed_time_as_suspended() {
        let (before, mut after, mut found) = (frozen(), frozen(), Suspension::default());
        after.resume(Instant(100));
        [before.record, after.record, None, before.record].into_iter().for_each(|record| found.see(record));

        found.follow(reports(false, true), false, Instant(500));

        assert_eq!(found.length(Instant(999)), Seconds(88));
    }

    #[test]
    fn a_job_that_is_found_thawed_pays_again_and_is_frozen_anew() {
        let mut suspension = frozen();
        suspension.follow(reports(true, false), false, Instant(50));

        assert!(suspension.follow(reports(false, true), false, Instant(60)));

        assert_eq!((suspension.order(false), suspension.length(Instant(999))), (Some(FREEZE), Seconds(38)));
    }

    #[test]
    fn a_job_that_cannot_be_frozen_runs_on_and_says_why() {
        let mut suspension = Suspension { is_kept: true, ..Suspension::default() };
        let flat = Reports { without_freezer: Some("node-1".into()), ..Reports::default() };
        suspension.follow(flat, false, Instant(0));
        assert!(suspension.record.is_none() && suspension.note().unwrap().1.contains("no agent on node-1"));

        for now in [10, 40, 41] {
            suspension.follow(reports(false, true), false, Instant(now));
        }

        assert!(suspension.order(false).is_none() && suspension.note().unwrap().1.contains("within 30 s"));
    }

    #[test]
    fn a_frozen_job_that_is_stopped_is_killed_as_it_is_and_pays_no_more() {
        let mut suspension = frozen();

        suspension.follow(reports(false, true), true, Instant(50));

        assert_eq!((suspension.order(true), suspension.length(Instant(52))), (Some(KILL), Seconds(40)));
    }
}
