//! The Adjustment kind.

use hpcq_types::{self as types, Instant, Seconds};
use itertools::Itertools;
use kube::CustomResource;
use schemars::transform::Transform;
use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::invalid::require;
use crate::validation::number::SIGNED_HOURS;
use crate::validation::{Rule, text, time};
use crate::{IntOrString, Invalid, Validate};

const NEEDS_AMOUNT: &str = "set coreHours, gpuHours or fairShareCoreHours, such as coreHours: -120 for a refund";
const NEEDS_USER: &str = "needs the user whose usage it is, such as user: user-a";
const NEEDS_TEXT: &str = "must not be empty, such as reason: the file system was down, with author: user-a";
const IS_FINAL: &str = "cannot be changed; to undo an Adjustment, create its opposite, such as coreHours: 120 for -120";
/// A little more than the longest job.
const LONGEST: Seconds = Seconds(400 * 86_400);

/// What to add to an account's consumption, or to take off it, and why.
#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "hpcq.io", version = "v1alpha1", kind = "Adjustment", shortname = "adj")]
#[kube(status = "AdjustmentStatus", derive = "PartialEq", derive = "Default")]
#[kube(
    doc = "A refund, or usage from elsewhere. Each name is applied to an account once, and deleting it undoes nothing."
)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = rules)]
pub struct AdjustmentSpec {
    /// The Account's own name, not its `slurmName`.
    #[schemars(transform = &text::REFERENCE)]
    pub account: String,
    /// The Accounts above it for which it counts too, by their own names. Left out, those that are above it when it is
    /// applied.
    #[schemars(transform = &text::NAMES)]
    pub above: Option<Vec<String>>,
    /// The namespace of the user against whose cap it also counts.
    #[schemars(transform = &text::NAMESPACE)]
    pub user: Option<String>,
    /// Added to the core-hours consumed. Below zero, a refund.
    #[schemars(transform = &SIGNED_HOURS)]
    pub core_hours: Option<f64>,
    /// Added to the GPU-hours consumed. Below zero, a refund.
    #[schemars(transform = &SIGNED_HOURS)]
    pub gpu_hours: Option<f64>,
    /// Added to the usage that fair share counts for `user`. It fades from `time`, plus `duration`.
    #[schemars(transform = &SIGNED_HOURS)]
    pub fair_share_core_hours: Option<f64>,
    /// When the usage was, which decides its budget period, such as `2027-03-02T08:00:00Z`. Left out, when the
    /// Adjustment was created.
    #[schemars(transform = &time::INSTANT)]
    pub time: Option<String>,
    /// Spreads the amounts evenly over this long from `time`, such as `8h`. At most 400 days.
    #[schemars(transform = &time::SPAN)]
    pub duration: Option<IntOrString>,
    /// Why it is made.
    #[schemars(transform = &text::LINE)]
    pub reason: String,
    /// Who decided it.
    #[schemars(transform = &text::LINE)]
    pub author: String,
}

/// What the controller has done with it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct AdjustmentStatus {
    /// The account's ledger has it.
    pub applied: bool,
    /// Why it is not applied.
    pub message: Option<String>,
}

fn rules(schema: &mut Schema) {
    let has_amount = "has(self.coreHours) || has(self.gpuHours) || has(self.fairShareCoreHours)";
    Rule::new(has_amount, NEEDS_AMOUNT).at("coreHours").transform(schema);
    Rule::new("!has(self.fairShareCoreHours) || has(self.user)", NEEDS_USER).at("fairShareCoreHours").transform(schema);
    Rule::new("self.reason != ''", NEEDS_TEXT).at("reason").transform(schema);
    Rule::new("self.author != ''", NEEDS_TEXT).at("author").transform(schema);
    Rule::new("self == oldSelf", IS_FINAL).transform(schema);
}

impl Validate for Adjustment {
    type Output = types::Adjustment;

    fn read_spec(&self) -> Result<types::Adjustment, Invalid> {
        let spec = &self.spec;
        text::REFERENCE.check("account", &spec.account)?;
        for (field, line) in [("reason", &spec.reason), ("author", &spec.author)] {
            text::LINE.check(field, line)?;
            require(!line.is_empty(), field, NEEDS_TEXT)?;
        }
        let has_amount = spec.core_hours.or(spec.gpu_hours).or(spec.fair_share_core_hours).is_some();
        require(has_amount, "coreHours", NEEDS_AMOUNT)?;
        require(spec.fair_share_core_hours.is_none() || spec.user.is_some(), "fairShareCoreHours", NEEDS_USER)?;
        // Only a manifest that no API server has seen lacks a time of creation.
        let created = self.metadata.creation_timestamp.as_ref().map_or_else(jiff::Timestamp::now, |time| time.0);
        let start = time::instant("time", &spec.time)?.unwrap_or(Instant(created.as_second()));
        let duration = time::span("duration", &spec.duration)?.unwrap_or_default();
        require(duration <= LONGEST, "duration", "must be at most 400 days, such as 8h")?;
        let amount = |field, hours| {
            SIGNED_HOURS.read(field, hours).map(|hours| (hours.unwrap_or_default() * 3_600_000.0).round() as i64)
        };
        let above = text::NAMES.read("above", &spec.above)?;
        let is_distinct = above.iter().flatten().map(|name| &**name).chain([&*spec.account]).all_unique();
        require(is_distinct, "above", "must not repeat a name, or have the account itself, such as [science, centre]")?;
        Ok(types::Adjustment {
            above,
            user: text::NAMESPACE.name("user", &spec.user)?,
            start,
            end: start + duration,
            cores: amount("coreHours", spec.core_hours)?,
            gpus: amount("gpuHours", spec.gpu_hours)?,
            fair_share: amount("fairShareCoreHours", spec.fair_share_core_hours)?,
        })
    }
}
