//! What the cluster already holds of a user, so that adding them again undoes nothing.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use hpcq_api::Identity;
use hpcq_api::users::{QUOTA, USER_ROLE};
use hpcq_client::cluster::{list, plain};
use k8s_openapi::api::core::v1::{Namespace, PersistentVolumeClaim, Pod, ResourceQuota, ServiceAccount};
use k8s_openapi::api::rbac::v1::{RoleBinding, Subject};
use kube::ResourceExt;

use super::manifests::USER_LABEL;
use crate::admin::cluster::Cluster;

#[derive(Default)]
pub struct Present {
    pub annotations: BTreeMap<String, String>,
    pub subjects: Option<Vec<Subject>>,
    pub quota: BTreeMap<String, String>,
    pub claims: BTreeMap<String, PersistentVolumeClaim>,
}

impl Present {
    pub async fn read(cluster: &Cluster, name: &str, adopt: bool) -> Result<Self> {
        let found = cluster.all::<Namespace>().get_opt(name).await.map_err(plain)?;
        let Some(Namespace { metadata, .. }) = found else { return Ok(Self::default()) };
        ensure!(metadata.deletion_timestamp.is_none(), "the namespace {name} is being deleted; try again later");
        if !adopt && !metadata.labels.is_some_and(|labels| labels.contains_key(USER_LABEL)) {
            refuse_if_occupied(cluster, name).await?;
        }
        let binding = cluster.within::<RoleBinding>(name).get_opt(USER_ROLE).await.map_err(plain)?;
        let quota = cluster.within::<ResourceQuota>(name).get_opt(QUOTA).await.map_err(plain)?;
        let hard = quota.and_then(|quota| quota.spec?.hard).unwrap_or_default();
        let claims = list(&cluster.within::<PersistentVolumeClaim>(name), "").await?;
        Ok(Self {
            annotations: metadata.annotations.unwrap_or_default(),
            subjects: binding.map(|binding| binding.subjects.unwrap_or_default()),
            quota: hard.into_iter().map(|(resource, amount)| (resource, amount.0)).collect(),
            claims: claims.into_iter().map(|claim| (claim.name_any(), claim)).collect(),
        })
    }
}

/// A login that happens to name an application's namespace must not hand that application over.
async fn refuse_if_occupied(cluster: &Cluster, name: &str) -> Result<()> {
    let pods = list(&cluster.within::<Pod>(name), "!hpcq.io/job").await?;
    let accounts = list(&cluster.within::<ServiceAccount>(name), "").await?;
    let pod = pods.first().map(|pod| format!("pod {}", pod.name_any()));
    let account = accounts.iter().map(ResourceExt::name_any).find(|account| account != "default");
    let Some(occupant) = pod.or(account.map(|account| format!("service account {account}"))) else { return Ok(()) };
    bail!(
        "the namespace {name} holds the {occupant}, and its user could enter its pods and read its secrets; \
         give another with --namespace, or --adopt to go on"
    )
}

/// Two people with one uid can read each other's files.
pub async fn refuse_shared_uid(cluster: &Cluster, user: &Identity) -> Result<()> {
    for namespace in list(&cluster.all::<Namespace>(), USER_LABEL).await? {
        let Ok(Identity { uid, login, .. }) = Identity::read(&namespace.name_any(), namespace.annotations()) else {
            continue;
        };
        ensure!(
            uid != user.uid || login == user.login || namespace.metadata.deletion_timestamp.is_some(),
            "{login} has uid {uid} already, and the two could read each other's files; give --share-uid to go on"
        );
    }
    Ok(())
}
