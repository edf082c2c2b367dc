//! What a ledger should hold, given its backup. No charge is ever lost.

use std::collections::BTreeSet;

use hpcq_api::status::AccountStatus;
use hpcq_controller::store::Ledger;
use hpcq_types::{Adjustment, Budget, Charge, Seconds, Usage, UserUsage};

/// The error to allow for, since an Account's status is rounded to a millionth of a core-hour.
const ROUNDING: Charge = Charge(4);

#[derive(Debug, PartialEq)]
pub enum Outcome {
    /// The ledger holds all that the backup does.
    Kept,
    /// There was no ledger to read.
    Restored,
    /// The same, but the Account's status still showed later charges.
    RestoredWithStatus,
    /// The ledger began again from nothing, so the two hold different charges.
    Added,
    /// They share some history and the ledger lacks the rest, so which charges both hold is unknown.
    Raised,
}

pub fn merge(
    backup: &Ledger,
    live: Option<&Ledger>,
    status: Option<&AccountStatus>,
    half_life: Seconds,
) -> (Ledger, Outcome) {
    let Some(live) = live else {
        let is_ahead = |usage: &Usage| usage.consumed > backup.usage.consumed;
        return match status.map(|status| catch_up(&backup.usage, status)).filter(is_ahead) {
            Some(usage) => (Ledger { usage, ..backup.clone() }, Outcome::RestoredWithStatus),
            None => (backup.clone(), Outcome::Restored),
        };
    };
    let (ours, theirs) = (origins(live), origins(backup));
    let (usage, outcome) = if ours.is_disjoint(&theirs) {
        (combine(&live.usage, &backup.usage, half_life, std::ops::Add::add), Outcome::Added)
    } else if ours.is_superset(&theirs) && covers(&live.usage, &backup.usage) && lacking(live, backup).is_empty() {
        return (live.clone(), Outcome::Kept);
    } else {
        (combine(&live.usage, &backup.usage, half_life, Ord::max), Outcome::Raised)
    };
    let mut merged =
        Ledger { usage, origins: &ours | &theirs, charged: &live.charged | &backup.charged, ..live.clone() };
    for (key, applied) in lacking(live, backup) {
        // The users' figures for fair share, which have been combined, hold its part already.
        merged.usage.adjust(&Adjustment { fair_share: 0, ..applied.clone() }, applied.end, half_life);
        merged.adjustments.insert(key.clone(), applied.clone());
    }
    (merged, outcome)
}

/// The backup's Adjustments that the ledger never had. A full ledger may have had and forgotten them.
fn lacking<'a>(live: &Ledger, backup: &'a Ledger) -> Vec<(&'a String, &'a Adjustment)> {
    let is_full = live.adjustments.len() >= Ledger::MOST_ADJUSTMENTS;
    backup.adjustments.iter().filter(|(key, _)| !is_full && !live.adjustments.contains_key(*key)).collect()
}

/// The first release named no origins, so its ledgers all have the same one.
fn origins(ledger: &Ledger) -> BTreeSet<String> {
    if ledger.origins.is_empty() { BTreeSet::from([String::new()]) } else { ledger.origins.clone() }
}

fn covers(live: &Usage, backup: &Usage) -> bool {
    live.consumed >= backup.consumed
        && backup.months.iter().all(|(month, charge)| live.months.get(month).is_some_and(|own| own >= charge))
        && backup.users.iter().all(|(name, user)| live.users.get(name).is_some_and(|own| own.consumed >= user.consumed))
}

fn combine(live: &Usage, backup: &Usage, half_life: Seconds, join: fn(Charge, Charge) -> Charge) -> Usage {
    let mut usage = live.clone();
    for (month, charge) in &backup.months {
        let own = usage.months.entry(month.clone()).or_default();
        *own = join(*own, *charge);
    }
    for (name, user) in &backup.users {
        let own = usage.users.entry(name.clone()).or_default();
        let at = own.decayed_at.max(user.decayed_at);
        let decayed = join(own.decayed_by(at, half_life), user.decayed_by(at, half_life));
        let typical_run = own.typical_run.or(user.typical_run);
        *own = UserUsage { consumed: join(own.consumed, user.consumed), decayed, decayed_at: at, typical_run };
    }
    for place in &backup.places {
        usage.under(&place.above).charged.join(&place.spending.charged, join);
    }
    for (name, member) in &backup.members {
        usage.members.entry(name.clone()).or_default().charged.join(&member.charged, join);
    }
    let is_lacking = |budget: &&Budget| live.budgets.iter().all(|own| own.start != budget.start);
    backup.budgets.iter().filter(is_lacking).for_each(|budget| usage.note_budget(*budget));
    usage.grants.extend(backup.grants.iter().filter(|grant| !live.grants.contains(grant)));
    usage.grants.sort_by_key(|grant| grant.until);
    let by_user = usage.users.values().fold(Charge(0), |sum, user| sum + user.consumed);
    Usage { consumed: join(live.consumed, backup.consumed).max(by_user), ..usage }
}

/// Raises a backup's figures to those in an Account's status. That does not say when its charges were made, so fair
/// share takes them to be as old as the backup's last.
fn catch_up(backup: &Usage, status: &AccountStatus) -> Usage {
    let latest = backup.users.values().map(|user| user.decayed_at).max().unwrap_or_default();
    let new_user = UserUsage { decayed_at: latest, ..UserUsage::default() };
    let mut usage = backup.clone();
    for shown in &status.usage_by_month {
        let own = usage.months.entry(shown.month.clone()).or_default();
        let since = Some(Charge::from_core_hours(shown.core_hours) - *own).filter(|since| *since > ROUNDING);
        *own = *own + since.unwrap_or_default();
        usage.consumed = usage.consumed + since.unwrap_or_default();
    }
    for shown in &status.usage_by_user {
        let own = usage.users.entry(shown.namespace.as_str().into()).or_insert(new_user);
        let since = Charge::from_core_hours(shown.core_hours) - own.consumed;
        *own = UserUsage { consumed: own.consumed + since, decayed: own.decayed + since, ..*own };
    }
    usage
}

#[cfg(test)]
mod tests {
    use hpcq_types::{Instant, Rate};

    use super::*;

    const NO_DECAY: Seconds = Seconds(0);

    fn charged(mut ledger: Ledger, user: &str, hours: u64) -> Ledger {
        ledger.usage.record(&user.into(), Instant(0), Seconds(hours * 3600), Rate(1000), NO_DECAY);
        ledger
    }

    fn ledger(origin: Option<&str>, hours: u64) -> Ledger {
        charged(
            Ledger { origins: origin.map(String::from).into_iter().collect(), ..Ledger::default() },
            "user-a",
            hours,
        )
    }

    #[test]
    fn a_ledger_that_carried_on_is_left_alone() {
        let backup = ledger(Some("first"), 5);
        let live = charged(backup.clone(), "user-b", 2);

        assert_eq!(merge(&backup, Some(&live), None, NO_DECAY), (live, Outcome::Kept));
    }

    #[test]
    fn a_ledger_that_began_again_gains_the_backup_once() {
        for origin in [Some("first"), None] {
            let (backup, live) = (ledger(origin, 5), ledger(Some("second"), 7));

            let (merged, outcome) = merge(&backup, Some(&live), None, NO_DECAY);

            assert_eq!((hours(&merged), outcome), ([12.0; 4], Outcome::Added));
            assert_eq!(merge(&backup, Some(&merged), None, NO_DECAY).1, Outcome::Kept);
            assert_eq!(merge(&live, Some(&merged), None, NO_DECAY).1, Outcome::Kept);
        }
    }

    #[test]
    fn a_ledger_that_was_set_back_keeps_its_own_later_charges() {
        let old = ledger(Some("first"), 5);
        let (backup, live) = (charged(old.clone(), "user-a", 3), charged(old, "user-b", 2));

        let (merged, outcome) = merge(&backup, Some(&live), None, NO_DECAY);

        assert_eq!((merged.usage.consumed.core_hours(), outcome), (10.0, Outcome::Raised));
    }

    #[test]
    fn charges_that_only_the_accounts_status_remembers_are_kept() {
        let status = serde_json::json!({"consumedCoreHours": 8, "committedCoreHours": 0, "monthConsumedCoreHours": 8,
            "usageByMonth": [{"month": "1970-01", "coreHours": 8}], "usageByUser": [{"namespace": "user-a", "coreHours": 8}]});
        let status = serde_json::from_value(status).unwrap();

        let (merged, outcome) = merge(&ledger(Some("first"), 5), None, Some(&status), NO_DECAY);

        assert_eq!((hours(&merged), outcome), ([8.0; 4], Outcome::RestoredWithStatus));
    }

    #[test]
    fn days_and_adjustments_come_back_once() {
        let refunded = |mut ledger: Ledger, name: &str| {
            let refund = Adjustment { user: Some("user-a".into()), cores: -3_600_000, ..Adjustment::default() };
            ledger.usage.adjust(&refund, refund.end, NO_DECAY);
            ledger.adjustments.insert(name.into(), refund);
            ledger
        };
        let backup = refunded(refunded(ledger(Some("first"), 30), "night"), "deleted");
        let lives = [(refunded(ledger(Some("second"), 7), "night"), 35.0), (ledger(Some("first"), 5), 28.0)];
        for (live, expected) in lives {
            let (merged, _) = merge(&backup, Some(&live), None, NO_DECAY);

            let counted = [&merged.usage.places[0].spending, &merged.usage.members["user-a"]];
            assert_eq!(counted.map(|it| it.within(Default::default()).cost().cores.core_hours()), [expected; 2]);
            assert_eq!(merge(&backup, Some(&merged), None, NO_DECAY).1, Outcome::Kept);
        }
    }

    fn hours(Ledger { usage, .. }: &Ledger) -> [f64; 4] {
        let user = usage.users["user-a"];
        [usage.consumed, usage.months["1970-01"], user.consumed, user.decayed].map(Charge::core_hours)
    }
}
