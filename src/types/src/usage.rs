//! What an account has been charged. The controller stores this as JSON, so the field names are a stored format.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Adjustment, Budget, Charge, Instant, Name, NetCost, Rate, Seconds, Spending, Terms};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Usage {
    /// All that attempts were ever charged. Like the next two, it leaves out adjustments, and so equals the history.
    pub consumed: Charge,
    /// By UTC month, such as `2027-03`.
    pub months: BTreeMap<String, Charge>,
    pub users: BTreeMap<Name, UserUsage>,
    /// What budgets count: the same by day, for each place that the account has had in the tree.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub places: Vec<Place>,
    /// What users' caps count.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub members: BTreeMap<Name, Spending>,
    /// The budgets that the account has had, in order of their starts.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub budgets: Vec<Budget>,
    /// What periods had before their budget's amounts were changed, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub grants: Vec<Grant>,
}

/// The amounts of a budget's periods that ended by `until`, unless an earlier grant covers them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Grant {
    pub budget: Budget,
    pub until: Instant,
}

/// What an account spent while it had certain accounts above it. That stays theirs wherever it moves.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Place {
    pub above: Vec<Name>,
    pub spending: Spending,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct UserUsage {
    pub consumed: Charge,
    /// What fair share counts, as it stood at `decayed_at`.
    pub decayed: Charge,
    pub decayed_at: Instant,
    /// A running geometric mean of the user's run times, in which the latest counts as much as all before it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub typical_run: Option<Seconds>,
}

/// Shorter runs count as this long in `typical_run`, so that a few instant failures do not decide it.
const SHORTEST_RUN: Seconds = Seconds(10);

impl Usage {
    /// As [`Self::record_attempt`], for one with no GPU in an account with no parent.
    pub fn record(&mut self, user: &Name, start: Instant, span: Seconds, rate: Rate, half_life: Seconds) {
        self.record_attempt(user, &Terms { rate, ..Terms::default() }, start, span, half_life);
    }

    /// Adds the charge for running on these terms for `span`. Charges may be recorded in any order.
    pub fn record_attempt(&mut self, user: &Name, terms: &Terms, start: Instant, span: Seconds, half_life: Seconds) {
        let (rate, end, cost) = (terms.rate, start + span, terms.cost_of(span));
        let charge = cost.cores;
        self.consumed = self.consumed + charge;
        self.under(&terms.above).charged.spread(start, end, cost.into());
        self.members.entry(user.clone()).or_default().charged.spread(start, end, cost.into());

        let mut from = start;
        while from < end {
            let until = from.next_month().map_or(end, |next| next.min(end));
            let month = self.months.entry(from.month()).or_default();
            *month = *month + rate.over(until - from);
            from = until;
        }

        let user = self.users.entry(user.clone()).or_default();
        let at = user.decayed_at.max(end);
        let run = span.max(SHORTEST_RUN);
        let typical = user.typical_run.map_or(run, |typical| Seconds(typical.0.saturating_mul(run.0).isqrt()));
        *user = UserUsage {
            consumed: user.consumed + charge,
            decayed: user.decayed_by(at, half_life) + decay(charge, at - end, half_life),
            decayed_at: at,
            typical_run: if charge.0 > 0 { Some(typical) } else { user.typical_run },
        };
    }

    pub fn adjust(&mut self, adjustment: &Adjustment, now: Instant, half_life: Seconds) {
        let &Adjustment { ref user, ref above, start, end, cores, gpus, fair_share } = adjustment;
        self.under(above.as_deref().unwrap_or_default()).adjusted.spread(start, end, NetCost { cores, gpus });
        let Some(user) = user else { return };
        self.members.entry(user.clone()).or_default().adjusted.spread(start, end, NetCost { cores, gpus });
        if fair_share != 0 {
            let user = self.users.entry(user.clone()).or_default();
            // A later time would decay all the user's usage to that time at once.
            let end = end.min(now);
            let at = user.decayed_at.max(end);
            let before = user.decayed_by(at, half_life);
            let change = decay(Charge(fair_share.unsigned_abs()), at - end, half_life);
            (user.decayed, user.decayed_at) = (if fair_share < 0 { before - change } else { before + change }, at);
        }
    }

    /// What was spent with these accounts above.
    pub fn under(&mut self, above: &[Name]) -> &mut Spending {
        let known = self.places.iter().position(|place| place.above == above);
        let place = known.unwrap_or_else(|| {
            self.places.push(Place { above: above.to_vec(), ..Place::default() });
            self.places.len() - 1
        });
        &mut self.places[place].spending
    }
}

impl UserUsage {
    /// What fair share counts at `now`.
    pub fn decayed_by(&self, now: Instant, half_life: Seconds) -> Charge {
        decay(self.decayed, now - self.decayed_at, half_life)
    }
}

fn decay(charge: Charge, age: Seconds, half_life: Seconds) -> Charge {
    if half_life.0 == 0 || age.0 == 0 {
        return charge;
    }
    Charge((charge.0 as f64 * (-(age.0 as f64) / half_life.0 as f64).exp2() + 0.5) as u64)
}
