//! The controller's own objects: a ledger for each account, and the job id counter.
//!
//! Each is JSON in a ConfigMap that no Helm release or Account owns, and changes only by a conditional write.

use std::collections::{BTreeMap, BTreeSet};

use hpcq_types::{Adjustment, Charge, Name, Usage};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::ObjectMeta;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::text::shorten;

/// Selects all of them.
pub const LABEL: &str = "hpcq.io/store";
pub const COUNTER_NAME: &str = "hpcq-job-ids";
const DATA_KEY: &str = "data.json";
const FORMAT: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ledger {
    pub account: Name,
    pub usage: Usage,
    /// Attempts that are in `usage` while a pod of theirs still has its finalizer.
    pub charged: BTreeSet<String>,
    /// What each of those was charged. The history takes it from here, so that the two agree whoever leads.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub amounts: BTreeMap<String, Charge>,
    /// Names the histories that it holds, so that a restore can tell a ledger that began afresh from one that went on.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub origins: BTreeSet<String>,
    /// The Adjustments that are in `usage`, by name, which is shortened if it is long.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub adjustments: BTreeMap<String, Adjustment>,
}

impl Ledger {
    /// Beyond so many, a ledger forgets Adjustments that have been deleted.
    pub const MOST_ADJUSTMENTS: usize = 1500;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Counter {
    /// No job has a higher id.
    pub reserved_through: u64,
}

#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("it has no key {DATA_KEY}")]
    Empty,
    #[error("its format is {0}, which a newer hpcq wrote")]
    Newer(u32),
    #[error("{DATA_KEY} is damaged: {0}")]
    Damaged(#[from] serde_json::Error),
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    content: T,
}

pub fn ledger_name(account: &str) -> String {
    shorten(&format!("hpcq-ledger-{account}"), 253)
}

pub fn read<T: DeserializeOwned>(object: &ConfigMap) -> Result<T, Unreadable> {
    let text = object.data.as_ref().and_then(|data| data.get(DATA_KEY)).ok_or(Unreadable::Empty)?;
    #[derive(Deserialize)]
    struct Anything {}
    match serde_json::from_str::<Versioned<Anything>>(text)?.format {
        FORMAT => Ok(serde_json::from_str::<Versioned<T>>(text)?.content),
        other => Err(Unreadable::Newer(other)),
    }
}

/// The object to store, on condition that the stored one still has `version`, or is absent if that is `None`.
pub fn object(name: &str, version: Option<String>, content: &impl Serialize) -> ConfigMap {
    let text = serde_json::json!(Versioned { format: FORMAT, content }).to_string();
    ConfigMap {
        metadata: ObjectMeta {
            name: Some(name.into()),
            resource_version: version,
            labels: Some(BTreeMap::from([(LABEL.into(), "true".into())])),
            ..ObjectMeta::default()
        },
        data: Some(BTreeMap::from([(DATA_KEY.into(), text)])),
        ..ConfigMap::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn holding(text: &str) -> ConfigMap {
        ConfigMap { data: Some(BTreeMap::from([(DATA_KEY.into(), text.into())])), ..ConfigMap::default() }
    }

    #[test]
    fn a_ledger_of_the_first_format_is_read_whole_and_written_back() {
        let stored = holding(
            r#"{"format":1,"account":"chem","charged":["u/0/1"],"usage":{"consumed":7200000,
            "months":{"2027-03":7200000},"users":{"user-a":{"consumed":7200000,"decayed":3600000,"decayedAt":9}}}}"#,
        );

        let ledger: Ledger = read(&stored).unwrap();

        assert_eq!(ledger.usage.consumed, Charge::from_core_hours(2.0));
        assert_eq!(ledger.usage.months["2027-03"], ledger.usage.users["user-a"].consumed);
        assert_eq!(ledger.usage.users["user-a"].decayed, Charge::from_core_hours(1.0));
        assert!(ledger.charged.contains("u/0/1"));
        assert_eq!(read::<Ledger>(&object("any", None, &ledger)).unwrap(), ledger);
    }

    #[test]
    fn a_newer_format_is_refused_rather_than_misread() {
        assert!(matches!(read::<Counter>(&holding(r#"{"format":2,"other":1}"#)), Err(Unreadable::Newer(2))));
        assert_eq!(read::<Counter>(&holding(r#"{"format":1,"reservedThrough":100}"#)).unwrap().reserved_through, 100);
    }
}
