//! The objects that every user needs: the right to read policy, and a disruption budget.

use std::collections::{BTreeSet, HashSet};

use hpcq_api::users::{PROTECTED_LABEL, QUOTA};
use hpcq_types::Name;
use itertools::Itertools;
use k8s_openapi::api::core::v1::ResourceQuota;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::rbac::v1::ClusterRoleBinding;
use serde_json::json;

use crate::outbox::{Effect, Outbox, Target};
use crate::tenancy::NamespaceRules;
use crate::writes::{Object, Operation, Write};

/// The chart makes this many ClusterRoleBindings, since one object holds only some thousands of users.
const VIEWER_BINDINGS: u8 = 8;
const DISRUPTION_BUDGET: &str = "hpcq-jobs";

#[derive(Default)]
pub struct Access {
    binds_viewers: bool,
    /// The objects to write. Each write says all that its object should hold, so a new leader simply makes it again.
    due: BTreeSet<Target>,
    /// The namespaces whose budget this leader has seen to.
    with_budget: HashSet<Name>,
}

impl Access {
    pub fn new(binds_viewers: bool) -> Self {
        let due = (0..VIEWER_BINDINGS).filter(|_| binds_viewers).map(Target::ViewerBinding).collect();
        Self { binds_viewers, due, with_budget: HashSet::new() }
    }

    /// A job that must not be evicted is about to run there.
    pub fn protect(&mut self, namespace: &Name) {
        if self.with_budget.insert(namespace.clone()) {
            self.due.insert(Target::DisruptionBudget(namespace.clone()));
        }
    }

    pub fn forget_namespace(&mut self, namespace: &str) {
        self.with_budget.remove(namespace);
        self.due.remove(&Target::Quota(namespace.into()));
    }

    pub fn rules_changed(&mut self, namespace: Name) {
        self.due.extend(self.binds_viewers.then(|| Target::ViewerBinding(viewer_binding_of(&namespace))));
        self.due.insert(Target::Quota(namespace));
    }

    pub fn post(&mut self, rules: &NamespaceRules, outbox: &mut Outbox) {
        for target in self.due.extract_if(.., |target| outbox.is_free(target)).collect::<Vec<_>>() {
            if let Some(write) = self.write(&target, rules) {
                outbox.post(target, Effect::Stored, write);
            }
        }
    }

    pub fn write_failed(&mut self, target: &Target) {
        self.due.insert(target.clone());
    }

    /// `None` if the object needs no write.
    fn write(&self, target: &Target, rules: &NamespaceRules) -> Option<Write> {
        match target {
            Target::ViewerBinding(number) => {
                let namespaces = rules.namespaces().filter(|name| viewer_binding_of(name) == *number).sorted();
                let users = namespaces.flat_map(|name| rules.of(name)).flat_map(|rule| &rule.users).collect_vec();
                let binding = Object::of::<ClusterRoleBinding>(None, &format!("hpcq-users-{number}"));
                Some(Write::Patch(Operation::UpdateUser, binding, json!({"subjects": users})))
            }
            Target::Quota(namespace) if rules.of(namespace).any(|rule| rule.is_outdated_quota) => {
                let quota = Object::of::<ResourceQuota>(Some(namespace), QUOTA);
                Some(Write::Patch(Operation::UpdateUser, quota, json!({"spec": {"hard": {"secrets": null}}})))
            }
            Target::DisruptionBudget(namespace) if self.with_budget.contains(namespace) => {
                let budget = Object::of::<PodDisruptionBudget>(Some(namespace), DISRUPTION_BUDGET);
                // With no bound it allows no eviction. `maxUnavailable: 0` needs an owner that has a scale. A high
                // `minAvailable` looks like an outage to monitoring, and costs a write for each new pod.
                let spec = json!({"selector": {"matchLabels": {PROTECTED_LABEL: "true"}}});
                let body = json!({"metadata": {"name": DISRUPTION_BUDGET}, "spec": spec});
                Some(Write::Create(Operation::UpdateUser, budget, body))
            }
            _ => None,
        }
    }
}

fn viewer_binding_of(namespace: &str) -> u8 {
    namespace.bytes().fold(0, u8::wrapping_add) % VIEWER_BINDINGS
}
