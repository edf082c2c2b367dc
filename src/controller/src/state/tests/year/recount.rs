//! What each budget should show, from the pods' times alone. It uses nothing of the planner or the ledgers.

use jiff::ToSpan;
use jiff::civil::Date;
use serde_json::Value;

/// Thousandths of a core-second, and of a GPU-second.
pub type Amounts = [i64; 2];
const HOUR: i64 = 3_600_000;

/// One attempt.
#[derive(Clone, Debug)]
pub struct Run {
    pub pod: String,
    pub node: String,
    pub user: String,
    /// Its account, and those that were above that when it started.
    pub accounts: Vec<String>,
    pub rates: Amounts,
    pub start: i64,
    pub end: i64,
    pub is_over: bool,
    /// Its node failed.
    pub is_lost: bool,
    /// By an Adjustment.
    pub is_refunded: bool,
}

impl Run {
    pub fn cost_between(&self, from: i64, to: i64) -> Amounts {
        self.rates.map(|rate| rate * (self.end.min(to) - self.start.max(from)).max(0))
    }
}

pub fn midnight(day: Date) -> i64 {
    day.to_zoned(jiff::tz::TimeZone::UTC).unwrap().timestamp().as_second()
}

/// Whether a status has this amount. It rounds to a millionth of an hour, which is 3.6 thousandths of a second.
pub fn is_shown(hours: &Value, amount: i64) -> bool {
    (hours.as_f64().unwrap() * HOUR as f64 - amount as f64).abs() <= 2.0
}

/// One period of a budget.
#[derive(Debug)]
pub struct Period {
    pub start: Date,
    pub total: [Option<i64>; 2],
    pub consumed: Amounts,
}

/// The periods of a budget in a manifest that have begun by `now`, for the runs that it `pays_for`.
pub fn periods(budget: &Value, runs: &[Run], now: i64, pays_for: impl Fn(&Run) -> bool) -> Vec<Period> {
    let day = |field: &str| budget[field].as_str().map(|text| text.parse::<Date>().unwrap());
    let (first, last) = (day("start").unwrap(), day("end"));
    let months = match budget["renew"].as_str() {
        Some("Monthly") => 1,
        Some("Quarterly") => 3,
        Some(_) => 12,
        None => 1200,
    };
    let grants = ["coreHours", "gpuHours"].map(|field| budget[field].as_i64().map(|hours| hours * HOUR));
    let (mut periods, mut carried) = (Vec::new(), [0; 2]);
    for number in 0.. {
        let [start, next] = [number, number + 1].map(|number: i32| first + (number * months).months());
        if midnight(start) > now {
            break;
        }
        let end = last.map_or(next, |last| next.min(last + 1.day()));
        let paid = runs.iter().filter(|run| pays_for(run) && !run.is_lost && !run.is_refunded);
        let costs = paid.map(|run| run.cost_between(midnight(start), midnight(end)));
        let consumed = costs.fold([0; 2], |sum, cost| [sum[0] + cost[0], sum[1] + cost[1]]);
        let total = [0, 1].map(|unit| grants[unit].map(|grant| grant + carried[unit]));
        if budget["carryOver"] == true {
            carried = [0, 1].map(|unit| total[unit].map_or(0, |total| total - consumed[unit]));
        }
        periods.push(Period { start, total, consumed });
    }
    periods
}

impl Period {
    pub fn is_overspent(&self) -> bool {
        (0..2).any(|unit| self.total[unit].is_some_and(|total| self.consumed[unit] > total))
    }

    /// `shown` is a period in an Account's status.
    pub fn is_shown_by(&self, shown: &Value) -> bool {
        let has_total = |unit: usize, field: &str| self.total[unit].is_none_or(|total| is_shown(&shown[field], total));
        shown["start"] == self.start.to_string()
            && is_shown(&shown["consumedCoreHours"], self.consumed[0])
            && is_shown(&shown["consumedGpuHours"], self.consumed[1])
            && has_total(0, "coreHours")
            && has_total(1, "gpuHours")
    }
}
