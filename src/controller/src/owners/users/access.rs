//! The objects that every user needs: the right to read policy, and a disruption budget.

use std::collections::{BTreeSet, HashSet};

use hpcq_api::users::{PROTECTED_LABEL, QUOTA};
use hpcq_types::Name;
use k8s_openapi::api::core::v1::ResourceQuota;
use k8s_openapi::api::rbac::v1::ClusterRoleBinding;
use serde_json::json;

use crate::outbox::{Effect, Outbox, Target};
use crate::tenancy::NamespaceRules;
use crate::writes::{ObjectName, Write};

/// The chart makes so many ClusterRoleBindings, since one object holds only some thousands of users.
const VIEWER_BINDINGS: u8 = 8;
const DISRUPTION_BUDGET: &str = "hpcq-jobs";

/// The writes that are due. Each says all that its object should hold, so a new leader simply makes them again.
pub struct Access {
    binds_viewers: bool,
    viewer_bindings: BTreeSet<u8>,
    outdated_quotas: BTreeSet<Name>,
    budgets: BTreeSet<Name>,
    /// The namespaces whose budget this leader has seen to.
    with_budget: HashSet<Name>,
}

impl Access {
    pub fn new(binds_viewers: bool) -> Self {
        let viewer_bindings = (0..VIEWER_BINDINGS).filter(|_| binds_viewers).collect();
        Self {
            binds_viewers,
            viewer_bindings,
            outdated_quotas: BTreeSet::new(),
            budgets: BTreeSet::new(),
            with_budget: HashSet::new(),
        }
    }

    /// A job that must not be evicted is about to run there.
    pub fn protect(&mut self, namespace: &Name) {
        if self.with_budget.insert(namespace.clone()) {
            self.budgets.insert(namespace.clone());
        }
    }

    pub fn forget_namespace(&mut self, namespace: &str) {
        self.with_budget.remove(namespace);
        self.budgets.remove(namespace);
        self.outdated_quotas.remove(namespace);
    }

    pub fn rules_changed(&mut self, namespace: Name) {
        self.viewer_bindings.extend(self.binds_viewers.then(|| viewer_binding_of(&namespace)));
        self.outdated_quotas.insert(namespace);
    }

    pub fn post(&mut self, rules: &NamespaceRules, outbox: &mut Outbox) {
        self.viewer_bindings.retain(|number| {
            !outbox.post_if_free(Target::ViewerBinding(*number), Effect::Stored, || {
                let namespaces: BTreeSet<_> =
                    rules.namespaces().filter(|name| viewer_binding_of(name) == *number).collect();
                let users: Vec<_> =
                    namespaces.into_iter().flat_map(|name| rules.of(name)).flat_map(|rule| &rule.users).collect();
                let object = ObjectName::of::<ClusterRoleBinding>(None, &format!("hpcq-users-{number}"));
                Write::PatchForUsers { object, patch: json!({"subjects": users}) }
            })
        });
        self.outdated_quotas.retain(|namespace| {
            let object = || ObjectName::of::<ResourceQuota>(Some(namespace), QUOTA);
            let write =
                || Write::PatchForUsers { object: object(), patch: json!({"spec": {"hard": {"secrets": null}}}) };
            rules.of(namespace).any(|rule| rule.is_outdated_quota)
                && !outbox.post_if_free(Target::Quota(namespace.clone()), Effect::Stored, write)
        });
        self.budgets.retain(|namespace| {
            !outbox.post_if_free(Target::DisruptionBudget(namespace.clone()), Effect::Stored, || {
                // Kubernetes cannot work out `maxUnavailable: 0` for pods whose owner has no scale.
                let spec = json!({"minAvailable": i32::MAX, "selector": {"matchLabels": {PROTECTED_LABEL: "true"}}});
                let body = json!({"metadata": {"name": DISRUPTION_BUDGET}, "spec": spec});
                Write::CreateDisruptionBudget { namespace: namespace.to_string(), body }
            })
        });
    }

    pub fn write_failed(&mut self, target: &Target) {
        match target {
            Target::ViewerBinding(number) => self.viewer_bindings.extend([*number]),
            Target::Quota(namespace) => self.outdated_quotas.extend([namespace.clone()]),
            Target::DisruptionBudget(namespace) if self.with_budget.contains(namespace) => {
                self.budgets.insert(namespace.clone());
            }
            _ => {}
        }
    }
}

fn viewer_binding_of(namespace: &str) -> u8 {
    namespace.bytes().fold(0, u8::wrapping_add) % VIEWER_BINDINGS
}
