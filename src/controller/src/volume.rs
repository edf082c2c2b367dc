//! Makes a provided volume ready for its claim.

use std::time::Duration;

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use kube::api::{Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::json;

const LOOKS: u32 = 40;
const PAUSE: Duration = Duration::from_millis(50);

/// A claim that Kubernetes sees before it has taken in the volume is bound only at its next round, 15 s later.
pub async fn prepare_volume(client: &Client, name: &str) -> kube::Result<()> {
    release(client, name).await?;
    for _ in 0..LOOKS {
        let status = Api::<PersistentVolume>::all(client.clone()).get(name).await?.status;
        if matches!(status.and_then(|status| status.phase).as_deref(), Some("Available" | "Bound")) {
            break;
        }
        tokio::time::sleep(PAUSE).await;
    }
    Ok(())
}

/// A volume that outlived its claim waits for that very one, by its uid.
///
/// The controller and `hpcq user add` may both be making the claim. One that loses its volume is never bound again, so
/// the uid stays if its claim exists.
async fn release(client: &Client, name: &str) -> kube::Result<()> {
    let volumes = Api::<PersistentVolume>::all(client.clone());
    let volume = volumes.get(name).await?;
    let version = volume.resource_version();
    let Some(owner) = volume.spec.and_then(|spec| spec.claim_ref).filter(|it| it.uid.is_some()) else { return Ok(()) };
    let claims = Api::<PersistentVolumeClaim>::namespaced(client.clone(), &owner.namespace.unwrap_or_default());
    if claims.get_opt(&owner.name.unwrap_or_default()).await?.is_some_and(|claim| claim.uid() == owner.uid) {
        return Ok(());
    }
    let spec = json!({"claimRef": {"uid": null, "resourceVersion": null}});
    let patch = Patch::Merge(json!({"metadata": {"resourceVersion": version}, "spec": spec}));
    volumes.patch_metadata(name, &PatchParams::default(), &patch).await.map(drop)
}
