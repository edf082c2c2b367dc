//! The effects on jobs of each namespace's service account, limit ranges, quotas and role bindings.

use std::collections::{BTreeMap, HashMap};

use hpcq_types::Name;

use crate::observe::{NamespaceRule, RuleEffect};

/// Only objects that have some effect are kept.
#[derive(Default)]
pub struct NamespaceRules {
    /// By namespace, then by uid.
    effects: HashMap<Name, BTreeMap<String, RuleEffect>>,
    namespaces: HashMap<String, Name>,
}

impl NamespaceRules {
    /// Returns its namespace, if anything has changed there.
    pub fn see(&mut self, NamespaceRule { uid, namespace, effect }: NamespaceRule) -> Option<Name> {
        if effect == RuleEffect::default() {
            return self.forget(&uid);
        }
        self.namespaces.insert(uid.clone(), namespace.clone());
        let earlier = self.effects.entry(namespace.clone()).or_default().insert(uid, effect.clone());
        (earlier != Some(effect)).then_some(namespace)
    }

    pub fn forget(&mut self, uid: &str) -> Option<Name> {
        let namespace = self.namespaces.remove(uid)?;
        if self.effects.get_mut(&namespace).is_some_and(|all| all.remove(uid).is_some() && all.is_empty()) {
            self.effects.remove(&namespace);
        }
        Some(namespace)
    }

    pub fn of(&self, namespace: &str) -> impl Iterator<Item = &RuleEffect> {
        self.effects.get(namespace).into_iter().flat_map(BTreeMap::values)
    }

    pub fn namespaces(&self) -> impl Iterator<Item = &Name> {
        self.effects.keys()
    }
}
