//! What a partition's jobs cost.

use std::collections::BTreeMap;

use hpcq_types as types;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::Invalid;
use crate::validation::number::FACTOR;
use crate::validation::{Rule, list, text};

const MOST_GPU_TYPES: usize = 32;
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
    /// For each hardware thread of the cores held, as Slurm prices a CPU. It adds to `core`.
    #[schemars(transform = &FACTOR)]
    pub cpu: Option<f64>,
    /// For a GiB of memory.
    #[serde(rename = "memoryGiB")]
    #[schemars(transform = &FACTOR)]
    pub memory_gibibyte: Option<f64>,
    /// For a GPU.
    #[schemars(transform = &FACTOR)]
    pub gpu: Option<f64>,
    /// For a GPU of one type, in place of `gpu`.
    #[serde(rename = "gpuTypes")]
    #[schemars(length(max = MOST_GPU_TYPES))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub gpu_types: Option<Vec<GpuWeight>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GpuWeight {
    /// As a job names it, such as `a100`.
    #[serde(rename = "type")]
    #[schemars(transform = &text::GPU_TYPE)]
    pub model: String,
    /// Core-hours for an hour of one such GPU.
    #[schemars(transform = &FACTOR)]
    pub weight: f64,
}

fn weights_match_mode() -> Rule {
    Rule::new("has(self.weights) == (self.?mode.orValue('') in ['WeightedSum', 'WeightedMax'])", WEIGHTS)
}

impl Billing {
    pub(crate) fn read_cpu_weight(&self) -> Result<u64, Invalid> {
        let weight = self.weights.as_ref().and_then(|weights| weights.cpu);
        Ok(FACTOR.thousandths("weights.cpu", weight)?.unwrap_or_default())
    }

    pub(crate) fn read_gpu_weights(&self) -> Result<BTreeMap<types::Name, u64>, Invalid> {
        let Some(weights) = &self.weights else { return Ok(BTreeMap::new()) };
        let read = |GpuWeight { model, weight }: &GpuWeight| {
            text::GPU_TYPE.check("type", model)?;
            Ok((types::Name::from(model.as_str()), FACTOR.thousandths("weight", Some(*weight))?.unwrap_or_default()))
        };
        Ok(list(MOST_GPU_TYPES, "weights.gpuTypes", &weights.gpu_types, read)?.into_iter().collect())
    }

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
