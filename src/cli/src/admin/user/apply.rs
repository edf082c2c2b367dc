//! Writes a user's objects.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use hpcq_api::Account;
use hpcq_api::provision::{FOLLOWS, FOLLOWS_ALL_BUT_SIZE, FOLLOWS_NOTHING, Manifests, OUTDATED, PROVIDED_LABEL};
use hpcq_client::cluster::plain;
use hpcq_controller::prepare_volume;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use super::arguments::Add;
use crate::admin::claims::is_member;
use crate::admin::cluster::Cluster;
use crate::admin::text::say;

const TRIES: u32 = 20;
/// How often to try a write while Kubernetes counts what a new quota covers, which takes a while on a busy cluster.
const TRIES_FOR_A_NEW_QUOTA: u32 = 240;

pub async fn object(cluster: &Cluster, manifest: &Value) -> Result<()> {
    let text = |pointer| manifest.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
    let (group, version) = text("/apiVersion").split_once('/').unwrap_or(("", text("/apiVersion")));
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, text("/kind")));
    let api = match text("/metadata/namespace") {
        "" => Api::<DynamicObject>::all_with(cluster.client.clone(), &resource),
        namespace => Api::namespaced_with(cluster.client.clone(), namespace, &resource),
    };
    let name = text("/metadata/name");
    let label = format!("{}/{name}", text("/kind").to_lowercase());
    let apply = async || api.patch(name, &PatchParams::apply("hpcq").force(), &Patch::Apply(manifest)).await;
    with_retries(apply).await.with_context(|| format!("cannot apply {label}"))?;
    say(&format!("{label} applied"));
    Ok(())
}

/// Tries again while a changed quota has yet to take effect, or another writer came first.
async fn with_retries<Answer>(request: impl AsyncFn() -> kube::Result<Answer>) -> Result<Answer> {
    for tried in 1..TRIES_FOR_A_NEW_QUOTA {
        match request().await {
            Err(kube::Error::Api(status)) if status.message.contains("status unknown for quota: ") => {}
            Err(kube::Error::Api(status))
                if tried < TRIES && (status.code == 409 || status.message.contains(" quota: ")) => {}
            answer => return answer.map_err(plain),
        }
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
    request().await.map_err(plain)
}

pub async fn new_claim(cluster: &Cluster, wanted: &Manifests) -> Result<()> {
    if let Some(volume) = &wanted.volume {
        let name = volume["metadata"]["name"].as_str().unwrap_or_default();
        object(cluster, volume).await?;
        with_retries(async || prepare_volume(&cluster.client, name).await).await?;
    }
    object(cluster, &wanted.claim).await
}

/// A claim that exists holds somebody's files, so it is never replaced.
pub async fn old_claim(cluster: &Cluster, claim: &PersistentVolumeClaim, wanted: &Manifests, add: &Add) -> Result<()> {
    let name = claim.name_any();
    ensure!(
        add.adopt || claim.labels().contains_key(PROVIDED_LABEL),
        "the claim {name} exists and may be of the user's own making; delete it, or give --adopt to keep it as it is"
    );
    let size = |claim: &Value| claim["spec"]["resources"]["requests"]["storage"].clone();
    let is_sized = add.size.iter().any(|(sized, _)| *sized == name);
    let resize = is_sized && size(&wanted.claim) != size(&json!(claim));
    let mut patch = json!({"metadata": {"labels": {PROVIDED_LABEL: "true"}}});
    let is_adopted = !claim.labels().contains_key(PROVIDED_LABEL);
    if is_adopted || is_sized && claim.annotations().get(FOLLOWS).is_none_or(|follows| follows != FOLLOWS_NOTHING) {
        let follows = if is_adopted { FOLLOWS_NOTHING } else { FOLLOWS_ALL_BUT_SIZE };
        patch["metadata"]["annotations"] = json!({FOLLOWS: follows});
    }
    if resize {
        ensure!(
            wanted.volume.is_none(),
            "Kubernetes cannot resize the claim {name}, and does not enforce its size; set the file system's own quota"
        );
        patch["spec"] = json!({"resources": wanted.claim["spec"]["resources"]});
    }
    let claims = cluster.within::<PersistentVolumeClaim>(&claim.namespace().unwrap_or_default());
    let change = async || claims.patch(&name, &PatchParams::default(), &Patch::Merge(&patch)).await;
    with_retries(change).await.with_context(|| format!("cannot change claim {name}"))?;
    say(&format!("persistentvolumeclaim/{name} {}", if resize { "resized" } else { "kept" }));
    if let Some(reason) = claim.annotations().get(OUTDATED).filter(|_| !is_sized) {
        eprintln!("hpcq: the claim {name} is outdated: {reason}");
    }
    Ok(())
}

pub async fn membership(cluster: &Cluster, name: &str, namespace: &str) -> Result<()> {
    let accounts = cluster.all::<Account>();
    let join = async || {
        let account = accounts.get(name).await?;
        if is_member(&account, namespace) {
            return Ok(());
        }
        let members = [account.spec.namespaces.clone().unwrap_or_default(), vec![namespace.into()]].concat();
        let patch =
            json!({"metadata": {"resourceVersion": account.resource_version()}, "spec": {"namespaces": members}});
        accounts.patch(name, &PatchParams::default(), &Patch::Merge(patch)).await.map(drop)
    };
    with_retries(join).await.with_context(|| format!("cannot add {namespace} to account {name}"))?;
    say(&format!("account/{name} lists {namespace}"));
    Ok(())
}
