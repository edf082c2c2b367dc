//! Users: who they are, their volumes, and what the site, a partition and an account give their jobs.
//!
//! This file takes in the objects. `restrictions` applies them to waiting jobs, and `writes` makes what is missing.

mod access;
mod provided;
mod restrictions;
#[cfg(test)]
mod tests;
mod writes;

use std::collections::{BTreeMap, HashMap, HashSet};

use hpcq_api::{Environment, PartitionSpec, Provision};
use hpcq_types::Name;

use self::access::Access;
use self::provided::ProvidedClaims;
use super::{Context, Jobs};
use crate::attempt::Attempt;
use crate::observe::storage::{ClaimView, ClassView, VolumeView};
use crate::observe::{Change, NamespaceRule, Refusals, UserView};
use crate::submission::Rule;
use crate::tenancy::Tenancy;

#[derive(Default)]
pub struct Users {
    tenancy: Tenancy,
    outdated: Outdated,
    /// The claims to make, by namespace and name. Each stays until the watch shows it, so a failed write is made again.
    missing_claims: BTreeMap<(Name, String), Provision>,
    access: Access,
    pub provided: ProvidedClaims,
}

/// Whose waiting jobs have to be looked at again.
#[derive(Default)]
struct Outdated {
    everybody: bool,
    users: HashSet<Name>,
}

impl Users {
    pub fn new(site: Environment, has_viewer_bindings: bool) -> Self {
        let tenancy = Tenancy { site, ..Tenancy::default() };
        Self { tenancy, access: Access::new(has_viewer_bindings), ..Self::default() }
    }

    pub fn tenancy(&self) -> &Tenancy {
        &self.tenancy
    }

    pub fn set_site(&mut self, site: Environment) {
        self.tenancy.site = site;
        self.provided.policy_changed();
        self.outdated.everybody = true;
    }

    pub fn allow_user_namespaces(&mut self, are_allowed: bool) {
        self.outdated.everybody |= self.tenancy.user_namespaces != are_allowed;
        self.tenancy.user_namespaces = are_allowed;
    }

    pub(super) fn set_partition(&mut self, name: Name, spec: Option<PartitionSpec>) {
        if replace(&mut self.tenancy.partitions, name, spec) {
            self.outdated.everybody = true;
            self.provided.policy_changed();
        }
    }

    pub(super) fn set_account(&mut self, name: Name, environment: Option<Environment>) {
        if replace(&mut self.tenancy.accounts, name, environment) {
            self.outdated.everybody = true;
            self.provided.policy_changed();
        }
    }

    pub(super) fn set_submission_rule(&mut self, name: &str, rule: Option<Rule>) {
        self.tenancy.submission_rules.set(name, rule);
    }

    pub fn post_claim_changes(&mut self, context: &mut Context) {
        self.provided.post(&self.tenancy, context);
    }

    pub fn change_user(&mut self, change: Change<UserView>, jobs: &mut Jobs) {
        match change {
            Change::Gone(name) => {
                self.tenancy.users.remove(name.as_str());
                self.access.forget_namespace(&name);
                jobs.queue_limits.see_namespace(&name.into(), Refusals::default());
            }
            Change::Seen(user) => {
                jobs.queue_limits.see_namespace(&user.name, user.refusals);
                if self.tenancy.users.get(&user.name) != Some(&user.identity) {
                    self.outdated.users.insert(user.name.clone());
                    self.tenancy.users.insert(user.name, user.identity);
                }
            }
        }
    }

    pub fn change_claim(&mut self, change: Change<ClaimView>) {
        match change {
            Change::Gone(uid) => self.outdated.users.extend(self.tenancy.storage.forget_claim(&uid)),
            Change::Seen(claim) => {
                self.outdated.users.insert(claim.namespace.clone());
                self.provided.claim_changed(&claim.namespace);
                self.tenancy.storage.see_claim(*claim);
            }
        }
    }

    pub fn change_volume(&mut self, change: Change<VolumeView>) {
        let volumes = &mut self.tenancy.storage.volumes;
        let (before, after) = match change {
            Change::Gone(name) => (volumes.remove(&name), None),
            Change::Seen(volume) => (volumes.insert(volume.name.clone(), (*volume).clone()), Some(*volume)),
        };
        for volume in before.into_iter().chain(after) {
            // A free volume could go to anybody's claim.
            self.outdated.everybody |= volume.claim.is_none();
            self.outdated.users.extend(volume.claim.map(|(user, _)| user));
        }
    }

    pub fn change_class(&mut self, change: Change<ClassView>) {
        match change {
            Change::Gone(name) => self.tenancy.storage.classes.remove(&name),
            Change::Seen(class) => self.tenancy.storage.classes.insert(class.name.clone(), *class),
        };
        self.provided.policy_changed();
        self.outdated.everybody = true;
    }

    pub fn change_rule(&mut self, change: Change<NamespaceRule>) {
        if let Change::Seen(rule) = &change {
            self.provided.rules_changed(&rule.namespace);
        }
        let changed = match change {
            Change::Seen(rule) => self.tenancy.rules.see(*rule),
            Change::Gone(uid) => self.tenancy.rules.forget(&uid),
        };
        changed.into_iter().for_each(|namespace| self.access.rules_changed(namespace));
    }

    /// A plan has given an attempt its nodes.
    pub fn note_start(&mut self, attempt: &Attempt) {
        self.access.protect(&attempt.user);
        self.note_claims_moved(attempt);
    }

    /// An attempt has come or gone. If it mounts a claim of one node, that decides where its user's other jobs can run.
    pub fn note_claims_moved(&mut self, attempt: &Attempt) {
        let mut claims = attempt.claims.iter().filter_map(|name| self.tenancy.storage.claim(&attempt.user, name));
        if claims.any(ClaimView::is_for_one_node) {
            self.outdated.users.insert(attempt.user.clone());
        }
    }
}

/// Returns whether that is a change.
fn replace<T: PartialEq>(all: &mut HashMap<Name, T>, name: Name, value: Option<T>) -> bool {
    let changed = all.get(&name) != value.as_ref();
    match value {
        Some(value) => all.insert(name, value),
        None => all.remove(&name),
    };
    changed
}
