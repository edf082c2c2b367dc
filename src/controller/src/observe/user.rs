//! A Namespace as a user.

use hpcq_api::{Identity, Invalid};
use hpcq_sched::Name;
use k8s_openapi::api::core::v1::Namespace;
use kube::ResourceExt;

#[derive(Debug)]
pub struct UserView {
    pub name: Name,
    pub identity: Result<Identity, Invalid>,
}

impl UserView {
    pub fn of(namespace: Namespace) -> Self {
        let name = namespace.name_any();
        Self { identity: Identity::read(&name, namespace.annotations()), name: name.into() }
    }
}
