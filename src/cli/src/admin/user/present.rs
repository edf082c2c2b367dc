//! What the cluster already holds of a user, so that adding them again undoes nothing.

use std::collections::BTreeMap;

use anyhow::{bail, ensure};
use hpcq_api::Identity;
use hpcq_api::users::{QUOTA, USER_ROLE};
use hpcq_client::cluster::{list, plain};
use k8s_openapi::api::core::v1::{Namespace, PersistentVolumeClaim, Pod, ResourceQuota, ServiceAccount};
use k8s_openapi::api::rbac::v1::{RoleBinding, Subject};
use kube::{Api, Client, ResourceExt};

use super::person::{Person, USER_LABEL};

#[derive(Default)]
pub struct Present {
    pub annotations: BTreeMap<String, String>,
    pub subjects: Option<Vec<Subject>>,
    pub quota: BTreeMap<String, String>,
    pub claims: Vec<PersistentVolumeClaim>,
}

impl Present {
    pub async fn read(client: &Client, name: &str, adopt: bool) -> anyhow::Result<Self> {
        let Some(namespace) = Api::<Namespace>::all(client.clone()).get_opt(name).await.map_err(plain)? else {
            return Ok(Self::default());
        };
        ensure!(
            namespace.metadata.deletion_timestamp.is_none(),
            "the namespace {name} is being deleted; try again later"
        );
        if !adopt && !namespace.labels().contains_key(USER_LABEL) {
            refuse_if_occupied(client, name).await?;
        }
        let binding = Api::<RoleBinding>::namespaced(client.clone(), name).get_opt(USER_ROLE).await.map_err(plain)?;
        let quota = Api::<ResourceQuota>::namespaced(client.clone(), name).get_opt(QUOTA).await;
        let hard = quota.map_err(plain)?.and_then(|quota| quota.spec?.hard).unwrap_or_default();
        Ok(Self {
            annotations: namespace.metadata.annotations.unwrap_or_default(),
            subjects: binding.map(|binding| binding.subjects.unwrap_or_default()),
            quota: hard.into_iter().map(|(resource, amount)| (resource, amount.0)).collect(),
            claims: list(&Api::namespaced(client.clone(), name), "").await?,
        })
    }
}

/// A login that happens to name an application's namespace must not hand that application over.
async fn refuse_if_occupied(client: &Client, name: &str) -> anyhow::Result<()> {
    let pods = list(&Api::<Pod>::namespaced(client.clone(), name), "!hpcq.io/job").await?;
    let accounts = list(&Api::<ServiceAccount>::namespaced(client.clone(), name), "").await?;
    let accounts = accounts.iter().map(ResourceExt::name_any).filter(|account| account != "default");
    let pods = pods.iter().map(|pod| format!("pod {}", pod.name_any()));
    if let Some(occupant) = pods.chain(accounts.map(|account| format!("service account {account}"))).next() {
        bail!(
            "the namespace {name} holds the {occupant}, and its user could enter its pods and read its secrets; \
             give another with --namespace, or --adopt to go on"
        );
    }
    Ok(())
}

/// Two people with one uid can read each other's files.
pub async fn refuse_shared_uid(client: &Client, person: &Person) -> anyhow::Result<()> {
    for namespace in list(&Api::<Namespace>::all(client.clone()), USER_LABEL).await? {
        let Ok(other) = Identity::read(&namespace.name_any(), namespace.annotations()) else { continue };
        let (uid, login) = (person.identity.uid, &other.login);
        if other.uid == uid && *login != person.identity.login && namespace.metadata.deletion_timestamp.is_none() {
            bail!(
                "{login} has uid {uid} already, and the two could read each other's files; give --share-uid to go on"
            );
        }
    }
    Ok(())
}
