//! What a partition's jobs cost.

use hpcq_types as types;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::Invalid;
use crate::validation::Rule;
use crate::validation::number::FACTOR;

const WEIGHTS: &str = "WeightedSum and WeightedMax need weights and no other mode takes them, \
    such as {mode: WeightedSum, weights: {core: 1}}";

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(transform = weights_match_mode())]
pub struct Billing {
    /// How each node of a job is priced. `LargestShare` (the default): the largest of the job's shares of the node's
    /// cores, memory and GPUs, times the node's physical cores. `WeightedSum`: the sum of the weighted amounts.
    /// `WeightedMax`: the largest of them. `Free`: nothing, and spent or expired accounts may still run here.
    pub mode: Option<BillingMode>,
    /// Core-hours for an hour of each resource, to three decimal places. A weight that is left out is 0.
    pub weights: Option<BillingWeights>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum BillingMode {
    #[default]
    LargestShare,
    WeightedSum,
    WeightedMax,
    Free,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BillingWeights {
    /// For a physical core.
    #[schemars(transform = &FACTOR)]
    pub core: Option<f64>,
    /// For a GiB of memory.
    #[serde(rename = "memoryGiB")]
    #[schemars(transform = &FACTOR)]
    pub memory_gibibyte: Option<f64>,
    /// For a GPU.
    #[schemars(transform = &FACTOR)]
    pub gpu: Option<f64>,
}

fn weights_match_mode() -> Rule {
    Rule::new("has(self.weights) == (self.?mode.orValue('') in ['WeightedSum', 'WeightedMax'])", WEIGHTS)
}

impl Billing {
    pub(crate) fn read(&self) -> Result<types::Billing, Invalid> {
        let weight = |field, value| FACTOR.thousandths(field, value).map(Option::unwrap_or_default);
        match (self.mode.unwrap_or_default(), &self.weights) {
            (BillingMode::LargestShare, None) => Ok(types::Billing::LargestShare),
            (BillingMode::Free, None) => Ok(types::Billing::Free),
            (mode @ (BillingMode::WeightedSum | BillingMode::WeightedMax), Some(weights)) => {
                Ok(types::Billing::Weighted {
                    core: weight("weights.core", weights.core)?,
                    memory_gibibyte: weight("weights.memoryGiB", weights.memory_gibibyte)?,
                    gpu: weight("weights.gpu", weights.gpu)?,
                    largest_only: mode == BillingMode::WeightedMax,
                })
            }
            _ => Err(Invalid::new("weights", WEIGHTS)),
        }
    }
}
