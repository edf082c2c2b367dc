//! The scripts that administrators run around jobs: on the node, and before each task.

use hpcq_types::Seconds;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::invalid::require;
use crate::validation::{text, time};
use crate::{IntOrString, Invalid};

/// Each pod carries its script, and a longer one can call a file.
const SCRIPT_BYTES: usize = 8 << 10;

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeHook {
    /// Shell text of at most 8 KiB, which `/bin/sh` runs. A first line such as `#!/bin/bash` names another program
    /// that takes `-c`.
    #[schemars(length(min = 1, max = SCRIPT_BYTES))]
    pub script: String,
    /// The container image that it runs in.
    #[schemars(transform = &text::IMAGE)]
    pub image: String,
    /// How long the script may run before it is killed and counts as failed, such as `90s`. Left out, 5 minutes.
    #[schemars(transform = &time::SPAN_WITH_UNIT)]
    pub time_limit: Option<IntOrString>,
    /// Runs it privileged, among the node's processes and on its network, with the node's files under `/host`.
    pub host_access: Option<bool>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TaskProlog {
    /// Shell text of at most 8 KiB. Lines that it prints as `export NAME=VALUE`, `unset NAME` and `print TEXT` set
    /// and remove the task's variables, and write to its output. If it fails, so does the task.
    #[schemars(length(min = 1, max = SCRIPT_BYTES))]
    pub script: String,
    /// How long it may run before it is killed and counts as failed, such as `10s`. Left out, 1 minute.
    #[schemars(transform = &time::SPAN_WITH_UNIT)]
    pub time_limit: Option<IntOrString>,
}

impl NodeHook {
    pub fn check(&self) -> Result<(), Invalid> {
        text::IMAGE.check("image", &self.image)?;
        check(&self.script, &self.time_limit)
    }

    pub fn limit(&self) -> Seconds {
        limit(&self.time_limit).unwrap_or(Seconds(300))
    }
}

impl TaskProlog {
    pub fn check(&self) -> Result<(), Invalid> {
        check(&self.script, &self.time_limit)
    }

    pub fn limit(&self) -> Seconds {
        limit(&self.time_limit).unwrap_or(Seconds(60))
    }
}

fn limit(time_limit: &Option<IntOrString>) -> Option<Seconds> {
    time::span_with_unit("timeLimit", time_limit).ok().flatten().filter(|limit| limit.0 > 0)
}

fn check(script: &str, time_limit: &Option<IntOrString>) -> Result<(), Invalid> {
    require(!script.trim().is_empty(), "script", "must not be empty; write what to run, such as script: nvidia-smi")?;
    require(script.len() <= SCRIPT_BYTES, "script", "must be at most 8 KiB; call the rest from a file")?;
    require(!script.contains('\0'), "script", "must not hold a NUL character")?;
    let limit = time::span_with_unit("timeLimit", time_limit)?;
    require(limit.is_none_or(|limit| (1..=time::DAY.0).contains(&limit.0)), "timeLimit", "must be from 1s to 1d")
}
