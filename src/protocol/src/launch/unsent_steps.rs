//! Steps that the history server did not take before their pod ended. They wait in the pod's status, beside its report.

use std::io;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};

use super::report::Report;
use crate::history::{REPORT_BYTES, Step};
use crate::packing;

/// A kubelet cuts each container's message to 4 KiB, and those of a pod to 12 KiB together.
const MOST_BYTES: usize = 3000;
/// Even steps that are all alike do not fit in greater numbers.
const MOST_STEPS: usize = 128;

/// It also reads as a plain [`Report`], and the other way round.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ReportWithSteps {
    #[serde(flatten)]
    pub report: Report,
    /// JSON, under gzip, in Base64.
    unsent_steps: Option<String>,
}

impl ReportWithSteps {
    /// With the first of the steps, as many as fit, and their count.
    pub fn new(report: Report, steps: &[Step]) -> (Self, usize) {
        let with = |count: usize| {
            let packed = packing::compress(&serde_json::to_vec(&steps[..count]).unwrap_or_default(), "");
            Self { report: report.clone(), unsent_steps: (count > 0).then(|| BASE64_STANDARD.encode(packed)) }
        };
        let fits = |count: &usize| serde_json::to_vec(&with(*count)).is_ok_and(|json| json.len() <= MOST_BYTES);
        let count = Vec::from_iter(1..=steps.len().min(MOST_STEPS)).partition_point(fits);
        (with(count), count)
    }

    pub fn steps(&self) -> io::Result<Vec<Step>> {
        let Some(text) = &self.unsent_steps else { return Ok(Vec::new()) };
        let packed = BASE64_STANDARD.decode(text).map_err(io::Error::other)?;
        Ok(serde_json::from_slice(&packing::decompress(&packed, REPORT_BYTES)?)?)
    }
}
