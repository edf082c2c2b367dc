//! How much of the past is kept, and for how long.

use hpcq_types::Seconds;
use serde::Deserialize;

use crate::invalid::require;
use crate::validation::time;
use crate::{IntOrString, Invalid, size_bytes};

const DAY: u64 = 86_400;

/// A span of zero means for ever.
#[derive(Clone, Debug, PartialEq)]
pub struct HistorySettings {
    pub keep_for: Seconds,
    /// Steps, series, requests and scripts.
    pub keep_details_for: Seconds,
    /// The most that may wait for the server in etcd.
    pub backlog_bytes: u64,
    pub output: OutputSettings,
}

#[derive(Clone, Debug, PartialEq)]
pub struct OutputSettings {
    pub keep_for: Seconds,
    pub bytes_per_job: u64,
    pub bytes_per_user: u64,
    pub bytes: u64,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "a map such as {keepFor: 1095d}")]
pub(crate) struct HistoryFile {
    keep_for: Option<IntOrString>,
    keep_details_for: Option<IntOrString>,
    max_backlog: Option<String>,
    output: Option<OutputFile>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "a map such as {maxSizePerUser: 1Gi}")]
struct OutputFile {
    keep_for: Option<IntOrString>,
    max_size_per_job: Option<String>,
    max_size_per_user: Option<String>,
    max_size: Option<String>,
}

impl HistoryFile {
    pub fn read(self) -> Result<HistorySettings, Invalid> {
        Ok(HistorySettings {
            keep_for: span("keepFor", &self.keep_for)?.unwrap_or_default(),
            keep_details_for: span("keepDetailsFor", &self.keep_details_for)?.unwrap_or_default(),
            backlog_bytes: size_bytes("maxBacklog", &self.max_backlog)?.unwrap_or(128 << 20),
            output: self.output.unwrap_or_default().read().map_err(|error| error.within("output"))?,
        })
    }
}

impl OutputFile {
    fn read(self) -> Result<OutputSettings, Invalid> {
        let output = OutputSettings {
            keep_for: span("keepFor", &self.keep_for)?.unwrap_or(Seconds(90 * DAY)),
            bytes_per_job: size_bytes("maxSizePerJob", &self.max_size_per_job)?.unwrap_or(128 << 20),
            bytes_per_user: size_bytes("maxSizePerUser", &self.max_size_per_user)?.unwrap_or(1 << 30),
            bytes: size_bytes("maxSize", &self.max_size)?.unwrap_or(8 << 30),
        };
        require(output.bytes_per_job <= output.bytes_per_user, "maxSizePerUser", "must be at least maxSizePerJob")?;
        require(output.bytes_per_user <= output.bytes, "maxSize", "must be at least maxSizePerUser")?;
        Ok(output)
    }
}

/// Other spans stop at a year. Whole days may go further here.
fn span(field: &str, value: &Option<IntOrString>) -> Result<Option<Seconds>, Invalid> {
    match value {
        Some(IntOrString::String(text)) if let Some(Ok(days)) = text.strip_suffix('d').map(str::parse::<u16>) => {
            Ok(Some(Seconds(u64::from(days) * DAY)))
        }
        other => time::span_with_unit(field, other),
    }
}
