//! A Namespace as a user.

use std::sync::Arc;

use hpcq_api::users::{QUEUE_FULL, SECRETS_FULL};
use hpcq_api::{Identity, Invalid};
use hpcq_types::Name;
use k8s_openapi::api::core::v1::Namespace;
use kube::ResourceExt;

#[derive(Debug)]
pub struct UserView {
    pub name: Name,
    pub identity: Result<Identity, Invalid>,
    pub refusals: Refusals,
}

/// The reasons for which admission refuses more jobs, and more Secrets of the user's own.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Refusals {
    pub jobs: Option<String>,
    pub secrets: Option<String>,
}

impl UserView {
    pub fn of(namespace: Namespace) -> Self {
        let name = namespace.name_any();
        let [jobs, secrets] = [QUEUE_FULL, SECRETS_FULL].map(|key| namespace.annotations().get(key).cloned());
        let jobs = jobs.filter(|_| namespace.labels().contains_key(QUEUE_FULL));
        let identity = Identity::read(&name, namespace.annotations());
        Self { name: name.into(), identity, refusals: Refusals { jobs, secrets } }
    }

    pub fn groups(&self) -> Option<Arc<[Name]>> {
        self.identity.as_ref().ok().map(Identity::group_references)
    }
}
