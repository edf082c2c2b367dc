//! `hpcq pin-volume`, which runs before the history server when its database is in a folder of a node.
//!
//! Every node would offer such a folder, empty. So this ties the volume to the first node that it is used on.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use hpcq_client::cluster::{connect, plain};
use k8s_openapi::api::core::v1::{Node, PersistentVolume};
use kube::api::{Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::json;

/// A kubelet matches a volume's affinity against its node's labels, and not its name.
const HOST_LABEL: &str = "kubernetes.io/hostname";
/// This file tells the folder that has been used from one that the kubelet has just made.
const MARK: &str = "pinned";

#[derive(clap::Args)]
pub struct Arguments {
    /// The PersistentVolume
    #[arg(long)]
    volume: String,
    /// Where it is mounted
    #[arg(long)]
    folder: PathBuf,
    /// The uid and gid that are to own it
    #[arg(long)]
    owner: u32,
    /// The node that this runs on
    #[arg(long, env = "NODE_NAME")]
    node: String,
}

pub async fn run(Arguments { volume: name, folder, owner, node }: Arguments) -> Result<()> {
    let client = connect().await?;
    let volumes = Api::<PersistentVolume>::all(client.clone());
    let volume = volumes.get(&name).await.map_err(plain)?;
    let is_pinned = volume.spec.as_ref().is_some_and(|spec| spec.node_affinity.is_some());
    ensure!(
        !is_pinned || folder.join(MARK).try_exists()?,
        "the folder of the volume {name} has lost its files on node {node}. Put them back; or, to start with an empty \
         history, delete the Deployment hpcq-server, the claim hpcq-history and every volume named hpcq-history.*, and run \
         `helm upgrade`"
    );
    prepare(&folder, owner).with_context(|| format!("cannot prepare the folder of the volume {name}"))?;
    if is_pinned {
        return Ok(());
    }
    let found = Api::<Node>::all(client).get_metadata(&node).await.map_err(plain)?;
    let host = found.labels().get(HOST_LABEL).with_context(|| format!("node {node} lacks the label {HOST_LABEL}"))?;
    let term = json!({"matchExpressions": [{"key": HOST_LABEL, "operator": "In", "values": [host]}]});
    let patch = json!({
        "metadata": {"resourceVersion": volume.resource_version()},
        "spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}},
    });
    volumes.patch(&name, &PatchParams::default(), &Patch::Merge(patch)).await.map(drop).map_err(plain)
}

fn prepare(folder: &Path, owner: u32) -> std::io::Result<()> {
    // A full disk must not keep a server from starting, so a mark that exists is left alone.
    if !folder.join(MARK).try_exists()? {
        File::create_new(folder.join(MARK))?.sync_all()?;
    }
    fs::set_permissions(folder, Permissions::from_mode(0o700))?;
    chown(folder, Some(owner), Some(owner))?;
    File::open(folder)?.sync_all()
}
