//! Who the users are, and which of them manage accounts.

use std::collections::{BTreeMap, BTreeSet};

use hpcq_api::Settings;
use hpcq_protocol::history::{Actor, Site};
use hpcq_sched::Snapshot;
use itertools::Itertools;
use k8s_openapi::api::rbac::v1::Subject;

use super::names;
use crate::tenancy::Tenancy;

/// Without its time and its nodes.
pub fn of(snapshot: &Snapshot, tenancy: &Tenancy, settings: &Settings) -> Site {
    let managed = settings.account_managers.iter().flat_map(|(account, managers)| {
        managers.iter().map(move |manager| (name(manager), names::account(snapshot, account)))
    });
    let managed = managed.into_group_map();
    // A token names a namespace and no person, so a manager is known by the namespace in which they are a user.
    let mut managers = BTreeMap::<_, BTreeSet<_>>::new();
    for namespace in tenancy.rules.namespaces().filter(|_| !managed.is_empty()) {
        for accounts in subjects(tenancy, namespace).filter_map(|subject| managed.get(&name(subject))) {
            managers.entry(namespace.to_string()).or_default().extend(accounts.iter().cloned());
        }
    }
    Site {
        cluster: settings.cluster_name.clone(),
        private_data: settings.private_data,
        users: tenancy.user_namespaces(snapshot).iter().map(ToString::to_string).collect(),
        managers,
        ..Site::default()
    }
}

/// Whoever changed a job in the namespace `owner`.
pub fn actor(tenancy: &Tenancy, owner: &str, username: &str) -> Actor {
    let is_owner = username.starts_with(&format!("system:serviceaccount:{owner}:"))
        || subjects(tenancy, owner).any(|subject| subject.kind == "User" && subject.name == username);
    let uid = match is_owner {
        true => Some(names::user(tenancy, owner).uid),
        false => subjects(tenancy, owner).all(|subject| subject.kind != "Group").then_some(0),
    };
    Actor { username: username.into(), uid }
}

fn subjects<'a>(tenancy: &'a Tenancy, namespace: &'a str) -> impl Iterator<Item = &'a Subject> {
    tenancy.rules.of(namespace).flat_map(|rule| &rule.users)
}

/// Without the API group, which the API server fills in.
fn name(subject: &Subject) -> (&str, Option<&str>, &str) {
    (&subject.kind, subject.namespace.as_deref().filter(|_| subject.kind == "ServiceAccount"), &subject.name)
}
