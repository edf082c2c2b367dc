//! Writes a user's objects.

use std::time::Duration;

use anyhow::{Context, ensure};
use hpcq_api::Account;
use hpcq_api::provision::PROVIDED_LABEL;
use hpcq_client::cluster::plain;
use hpcq_controller::prepare_volume;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

use super::manifests::Storage;
use crate::admin::claims::is_member;
use crate::admin::text::say;

const TRIES: u32 = 20;
/// How often to try a write while Kubernetes counts what a new quota covers, which takes a while on a busy cluster.
const TRIES_FOR_A_NEW_QUOTA: u32 = 240;

pub async fn object(client: &Client, manifest: &Value) -> anyhow::Result<()> {
    let text = |pointer| manifest.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
    let (group, version) = text("/apiVersion").split_once('/').unwrap_or(("", text("/apiVersion")));
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, text("/kind")));
    let api = match text("/metadata/namespace") {
        "" => Api::<DynamicObject>::all_with(client.clone(), &resource),
        namespace => Api::namespaced_with(client.clone(), namespace, &resource),
    };
    let (name, parameters, patch) =
        (text("/metadata/name"), PatchParams::apply("hpcq").force(), Patch::Apply(manifest));
    let label = format!("{}/{name}", text("/kind").to_lowercase());
    patiently(|| api.patch(name, &parameters, &patch)).await.with_context(|| format!("cannot apply {label}"))?;
    say(&format!("{label} applied"));
    Ok(())
}

/// Tries again while a changed quota has yet to take effect, or another writer came first.
async fn patiently<Answer, Request>(request: impl Fn() -> Request) -> anyhow::Result<Answer>
where
    Request: Future<Output = kube::Result<Answer>>,
{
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

pub async fn new_storage(client: &Client, storage: &Storage) -> anyhow::Result<()> {
    if let Some(volume) = &storage.volume {
        let name = volume["metadata"]["name"].as_str().unwrap_or_default();
        object(client, volume).await?;
        patiently(|| prepare_volume(client, name)).await?;
    }
    object(client, &storage.claim).await
}

/// A claim that exists holds somebody's files, so it is never replaced.
pub async fn existing_storage(
    client: &Client,
    storage: &Storage,
    claim: &PersistentVolumeClaim,
    resize: bool,
    adopt: bool,
) -> anyhow::Result<()> {
    let (name, is_provided) = (&storage.name, claim.labels().contains_key(PROVIDED_LABEL));
    ensure!(
        is_provided || adopt,
        "the claim {name} exists and may be of the user's own making; delete it, or give --adopt to keep it as it is"
    );
    let mut patch = json!({"metadata": {"labels": {PROVIDED_LABEL: "true"}}});
    if resize {
        ensure!(
            storage.volume.is_none(),
            "Kubernetes cannot resize the claim {name}, and does not enforce its size; set the file system's own quota"
        );
        patch["spec"] = json!({"resources": storage.claim["spec"]["resources"]});
    }
    let claims = Api::<PersistentVolumeClaim>::namespaced(client.clone(), &claim.namespace().unwrap_or_default());
    let (parameters, patch) = (PatchParams::default(), Patch::Merge(patch));
    patiently(|| claims.patch(name, &parameters, &patch))
        .await
        .with_context(|| format!("cannot change claim {name}"))?;
    say(&format!("persistentvolumeclaim/{name} {}", if resize { "resized" } else { "kept" }));
    Ok(())
}

pub async fn membership(client: &Client, name: &str, namespace: &str) -> anyhow::Result<()> {
    let accounts = Api::<Account>::all(client.clone());
    let join = || async {
        let account = accounts.get(name).await?;
        if is_member(&account, namespace) {
            return Ok(());
        }
        let members = [account.spec.namespaces.clone().unwrap_or_default(), vec![namespace.into()]].concat();
        let patch =
            json!({"metadata": {"resourceVersion": account.resource_version()}, "spec": {"namespaces": members}});
        accounts.patch(name, &PatchParams::default(), &Patch::Merge(patch)).await.map(drop)
    };
    patiently(join).await.with_context(|| format!("cannot add {namespace} to account {name}"))?;
    say(&format!("account/{name} lists {namespace}"));
    Ok(())
}
