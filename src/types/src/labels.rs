//! How nodes are named and chosen: labels, selectors, taints and tolerations.

use std::collections::BTreeMap;

use derive_more::Display;

use crate::text::optional;

/// A label under this prefix, unless its value is `false`, gives its node a feature for constraints.
pub const FEATURE_LABEL_PREFIX: &str = "feature.hpcq.io/";
/// `NAME` or `NAME.TYPE` after this prefix is a label that counts a generic resource.
pub const GRES_LABEL_PREFIX: &str = "gres.hpcq.io/";
/// A whole number. Jobs take the nodes of the lowest weight first, and a node without it has 1.
pub const WEIGHT_LABEL: &str = "hpcq.io/weight";
pub const ARCHITECTURE_LABEL: &str = "kubernetes.io/arch";

/// It displays as `kubectl taint` takes it.
#[derive(Clone, Debug, Default, Display, PartialEq, Eq)]
#[display("{key}{}{value}:{effect}", if value.is_empty() { "" } else { "=" })]
pub struct Taint {
    pub key: String,
    pub value: String,
    pub effect: String,
}

/// A Kubernetes label selector. With no requirement it selects every node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Selector(pub Vec<Requirement>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Requirement {
    In(String, Vec<String>),
    NotIn(String, Vec<String>),
    Exists(String),
    DoesNotExist(String),
}

/// A Kubernetes toleration. `None` matches anything. It displays as a taint, without those parts.
#[derive(Clone, Debug, Default, Display, PartialEq, Eq)]
#[display(
    "{}{}{}",
    key.as_deref().unwrap_or("*"),
    optional("=", value.as_ref().filter(|value| !value.is_empty()), ""),
    optional(":", effect.as_ref(), "")
)]
pub struct Toleration {
    pub key: Option<String>,
    pub value: Option<String>,
    pub effect: Option<String>,
}

/// A node's name in host lists: its first DNS label.
pub fn short_name(node: &str) -> &str {
    node.split('.').next().unwrap_or(node)
}

impl Selector {
    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.0.iter().all(|requirement| match requirement {
            Requirement::In(key, values) => labels.get(key).is_some_and(|value| values.contains(value)),
            Requirement::NotIn(key, values) => !labels.get(key).is_some_and(|value| values.contains(value)),
            Requirement::Exists(key) => labels.contains_key(key),
            Requirement::DoesNotExist(key) => !labels.contains_key(key),
        })
    }
}

impl Toleration {
    pub fn tolerates(&self, taint: &Taint) -> bool {
        let allows = |own: &Option<String>, theirs: &str| own.as_deref().is_none_or(|own| own == theirs);
        allows(&self.key, &taint.key) && allows(&self.value, &taint.value) && allows(&self.effect, &taint.effect)
    }
}
