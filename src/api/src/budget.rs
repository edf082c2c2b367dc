//! What an Account, or one of its users, may spend.

use hpcq_types as types;
use schemars::transform::Transform;
use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::Invalid;
use crate::invalid::require;
use crate::validation::number::CORE_HOURS;
use crate::validation::{Rule, time};

const IN_ORDER: &str = "must not be before start, such as start: 2027-01-01 with end: 2027-12-31";
const NEEDS_QUOTA: &str =
    "needs coreHours, start and end, such as {coreHours: 39000, start: 2027-01-01, end: 2027-12-31}";
const NEEDS_START: &str = "needs the first day of the first period, such as {start: 2027-01-01, renew: Quarterly}";
const NEEDS_RENEWAL: &str = "needs periods, such as {start: 2027-01-01, renew: Quarterly, carryOver: true}";

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = rules)]
pub struct Budget {
    /// The core-hours that it may spend in each period. A job starts only if its whole time limit is affordable. Left
    /// out, unlimited.
    #[schemars(transform = &CORE_HOURS)]
    pub core_hours: Option<f64>,
    /// The GPU-hours that it may spend in each period, whatever the GPUs cost in core-hours. Left out, unlimited.
    #[schemars(transform = &CORE_HOURS)]
    pub gpu_hours: Option<f64>,
    /// Its first day, in UTC, such as `2027-01-01`. What was consumed before does not count.
    #[schemars(transform = &time::DATE)]
    pub start: Option<String>,
    /// Its last day, in UTC, such as `2027-12-31`. That day is included.
    #[schemars(transform = &time::DATE)]
    pub end: Option<String>,
    /// `Monthly`, `Quarterly` or `Yearly`: how often a new period begins, counted from `start`. Left out, the dates are
    /// one period.
    pub renew: Option<Renewal>,
    /// Adds what each period leaves unspent to the next.
    pub carry_over: Option<bool>,
    /// Gives it a monthly quota of `coreHours` times 30, over the days of the period. Its priority falls as it
    /// uses the quota, and past the quota its jobs go behind those of every account that has some left.
    pub linearize: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Renewal {
    Monthly,
    Quarterly,
    Yearly,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct UserBudget {
    /// Left out, only the account's budget limits them.
    #[schemars(transform = &CORE_HOURS)]
    pub core_hours: Option<f64>,
    /// Left out, only the account's budget limits them.
    #[schemars(transform = &CORE_HOURS)]
    pub gpu_hours: Option<f64>,
}

fn rules(schema: &mut Schema) {
    let in_order = "!has(self.start) || !has(self.end) || self.start <= self.end + 'T00:00:00Z'";
    let has_quota = "!self.?linearize.orValue(false) || \
        has(self.coreHours) && has(self.start) && (has(self.end) || has(self.renew))";
    Rule::new(in_order, IN_ORDER).at("end").transform(schema);
    Rule::new(has_quota, NEEDS_QUOTA).at("linearize").transform(schema);
    Rule::new("!has(self.renew) || has(self.start)", NEEDS_START).at("renew").transform(schema);
    Rule::new("!self.?carryOver.orValue(false) || has(self.renew)", NEEDS_RENEWAL).at("carryOver").transform(schema);
}

fn cap(core_hours: Option<f64>, gpu_hours: Option<f64>) -> Result<types::Cap, Invalid> {
    let read = |field, hours| CORE_HOURS.read(field, hours).map(|hours| hours.map(types::Charge::from_core_hours));
    Ok(types::Cap { cores: read("coreHours", core_hours)?, gpus: read("gpuHours", gpu_hours)? })
}

impl Budget {
    pub(crate) fn read(&self) -> Result<Option<types::Budget>, Invalid> {
        let types::Cap { cores: total, gpus: gpu_total } = cap(self.core_hours, self.gpu_hours)?;
        let (start, last_day) = (time::midnight("start", &self.start)?, time::midnight("end", &self.end)?);
        require(last_day.is_none() || start <= last_day, "end", IN_ORDER)?;
        let (linearize, carry_over) = (self.linearize.unwrap_or_default(), self.carry_over.unwrap_or_default());
        let has_length = start.is_some() && (last_day.is_some() || self.renew.is_some());
        require(!linearize || total.is_some() && has_length, "linearize", NEEDS_QUOTA)?;
        require(self.renew.is_none() || start.is_some(), "renew", NEEDS_START)?;
        require(!carry_over || self.renew.is_some(), "carryOver", NEEDS_RENEWAL)?;
        let renew = self.renew.map(|renew| match renew {
            Renewal::Monthly => types::Renewal::Monthly,
            Renewal::Quarterly => types::Renewal::Quarterly,
            Renewal::Yearly => types::Renewal::Yearly,
        });
        let end = last_day.map(|midnight| midnight + time::DAY);
        Ok(Some(types::Budget { total, gpu_total, start, end, linearize, renew, carry_over }))
    }
}

impl UserBudget {
    pub(crate) fn read(&self) -> Result<types::Cap, Invalid> {
        cap(self.core_hours, self.gpu_hours)
    }
}
