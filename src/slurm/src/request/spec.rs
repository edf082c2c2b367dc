//! The spec that is being built.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use crate::options::Setting;

/// An HpcJob's spec, holding only what was asked for.
///
/// It is JSON because the typed `HpcJobSpec` needs Kubernetes' crates, which the launcher, a user of this crate, must
/// not link. A test holds the table's fields to the CRD.
#[derive(Clone, Debug, Default)]
pub struct JobSpec {
    pub fields: Map<String, Value>,
    /// The option that each field comes from.
    pub sources: BTreeMap<String, Setting>,
}

impl JobSpec {
    pub(crate) fn set(&mut self, field: &str, value: impl Into<Value>, source: &Setting) {
        self.fields.insert(field.to_owned(), value.into());
        self.sources.insert(field.to_owned(), source.clone());
    }

    pub(super) fn set_default(&mut self, field: &str, value: impl Into<Value>, source: &Setting) {
        if !self.fields.contains_key(field) {
            self.set(field, value, source);
        }
    }

    pub(super) fn number(&self, field: &str) -> Option<u64> {
        self.fields.get(field)?.as_u64()
    }

    /// The fewest nodes and the most.
    pub(super) fn nodes(&self) -> Option<(u64, u64)> {
        self.number("nodes").map(|count| (count, count)).or_else(|| {
            let (least, most) = self.fields.get("nodes")?.as_str()?.split_once('-')?;
            least.parse().ok().zip(most.parse().ok())
        })
    }

    pub(super) fn least_nodes(&self) -> u64 {
        self.nodes().map_or(1, |(least, _)| least)
    }

    pub(super) fn tasks(&self) -> Option<u64> {
        self.number("tasks").or_else(|| Some(self.number("tasksPerNode")?.saturating_mul(self.least_nodes())))
    }

    pub(super) fn least_tasks_per_node(&self) -> u64 {
        let most_nodes = self.nodes().map_or(1, |(_, most)| most);
        self.number("tasksPerNode").or_else(|| Some(self.number("tasks")? / most_nodes)).unwrap_or(1).max(1)
    }
}
