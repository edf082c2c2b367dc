//! No licence is given out more often than the cluster has it, now or later.

use std::collections::BTreeMap;

use hpcq_types::{Attempt, AttemptId, Instant, Name, Phase, Seconds};

use super::ends::{end_under_plan, expected_end};
use super::space::Space;
use super::suspension::suspended_ends;
use super::{Claim, Findings, Rule};
use crate::model::{Plan, Snapshot};

/// Some of one licence, for a time.
#[derive(Clone, Copy)]
struct Hold<'a> {
    count: u32,
    from: Instant,
    until: Instant,
    claim: Option<&'a Claim<'a>>,
    attempt: Option<AttemptId>,
}

/// Who holds the licences that the plan gives out.
pub(super) struct LicenseHolds<'a> {
    snapshot: &'a Snapshot,
    /// Starts, then bookings in the order that they were made, then attempts.
    holds: BTreeMap<&'a Name, Vec<Hold<'a>>>,
}

impl<'a> LicenseHolds<'a> {
    pub(super) fn new(snapshot: &'a Snapshot, plan: &Plan, claims: &'a [Claim<'a>]) -> Self {
        let mut holds = BTreeMap::<_, Vec<_>>::new();
        for claim in claims {
            for (name, &count) in claim.job.request.licenses.iter().filter(|(_, count)| **count > 0) {
                let hold = Hold { count, from: claim.from, until: claim.until, claim: Some(claim), attempt: None };
                holds.entry(name).or_default().push(hold);
            }
        }
        let graces: BTreeMap<AttemptId, Seconds> = plan.preemptions.iter().map(|it| (it.victim, it.grace)).collect();
        let suspended = suspended_ends(snapshot, plan);
        for attempt in snapshot.attempts.values().filter(|it| it.phase != Phase::Ended && !it.shares.is_empty()) {
            for (name, &count) in attempt.terms.licenses.iter().filter(|(_, count)| **count > 0) {
                let Some(holds) = holds.get_mut(name) else { continue };
                let until = end_under_plan(snapshot, attempt, graces.get(&attempt.id));
                let until = suspended.get(&attempt.id).copied().unwrap_or(until);
                holds.push(Hold { count, from: snapshot.now, until, claim: None, attempt: Some(attempt.id) });
            }
        }
        Self { snapshot, holds }
    }

    pub(super) fn check(&self, found: &mut Findings) {
        for (name, holds) in &self.holds {
            for at in self.overdrawn(name, holds) {
                // Every start that has a part in it, so that dropping them is enough. Failing that, the bookings.
                let users =
                    || holds.iter().filter(|hold| (hold.from..hold.until).contains(&at)).filter_map(|it| it.claim);
                let any_start = users().any(|claim| claim.is_start);
                for claim in users().filter(|claim| claim.is_start == any_start) {
                    let wait = (at - self.snapshot.now).0;
                    found.add(claim.job.id, Rule::Space, format!("holds licence {name}, which runs out in {wait} s"));
                }
            }
        }
    }

    /// Whether every preemptor would still have its licences if `victim` ran on.
    pub(super) fn could_spare(&self, victim: &Attempt, space: &Space) -> bool {
        let is_preemptor = |hold: &Hold| hold.claim.is_some_and(|claim| space.is_booked_preemptor(claim));
        let mut held = self.holds.iter().filter(|(_, holds)| holds.iter().any(|hold| hold.attempt == Some(victim.id)));
        held.all(|(name, holds)| {
            (0..holds.len()).filter(|own| is_preemptor(&holds[*own])).all(|own| {
                let kept = holds.iter().enumerate().filter_map(|(position, &hold)| match hold.claim {
                    None if hold.attempt == Some(victim.id) => {
                        Some(Hold { until: expected_end(self.snapshot, victim), ..hold })
                    }
                    // Another preemptor's licences are kept for it from now on.
                    Some(_) if position != own && is_preemptor(&hold) => Some(Hold { from: self.snapshot.now, ..hold }),
                    // A booking that was made later could go later still.
                    Some(_) if position > own => None,
                    _ => Some(hold),
                });
                let overdrawn = self.overdrawn(name, &kept.collect::<Vec<_>>());
                !overdrawn.iter().any(|at| (holds[own].from..holds[own].until).contains(at))
            })
        })
    }

    /// Each time at which a hold begins and more is held than the cluster has.
    fn overdrawn(&self, name: &Name, holds: &[Hold]) -> Vec<Instant> {
        let mut changes = BTreeMap::<Instant, (i64, bool)>::new();
        for hold in holds.iter().filter(|hold| hold.from < hold.until) {
            let begun = changes.entry(hold.from).or_default();
            *begun = (begun.0 + i64::from(hold.count), true);
            changes.entry(hold.until).or_default().0 -= i64::from(hold.count);
        }
        let mut free = i64::from(self.snapshot.settings.licenses.get(name).copied().unwrap_or(0));
        changes.retain(|_, (taken, begins)| {
            free -= *taken;
            *begins && free < 0
        });
        changes.into_keys().collect()
    }
}
