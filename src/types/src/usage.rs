//! What an account has been charged. The controller stores this as JSON, so the field names are a stored format.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Charge, Instant, Name, Rate, Seconds};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Usage {
    pub consumed: Charge,
    /// By UTC month, such as `2027-03`.
    pub months: BTreeMap<String, Charge>,
    pub users: BTreeMap<Name, UserUsage>,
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
    /// Adds the charge for running at `rate` for `span`. Charges may be recorded in any order.
    pub fn record(&mut self, user: &Name, start: Instant, span: Seconds, rate: Rate, half_life: Seconds) {
        let (end, charge) = (start + span, rate.over(span));
        self.consumed = self.consumed + charge;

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
