//! The claim, and the volume, that a mount's `provision` makes for one user.

use serde_json::{Value, json};

use crate::{AccessMode, Identity, Invalid, Placeholders, Provision, SiteMount, size_bytes};

/// Marks a claim that users may not change, and its volume.
pub const PROVIDED_LABEL: &str = "hpcq.io/provided";
/// An annotation of such a claim, which says how far it follows changes to `provision`.
pub const FOLLOWS: &str = "hpcq.io/follows";
pub const FOLLOWS_PROVISION: &str = "provision";
/// An administrator has given this user a size of their own.
pub const FOLLOWS_ALL_BUT_SIZE: &str = "all-but-size";
pub const FOLLOWS_NOTHING: &str = "nothing";
/// An annotation of such a claim, with the reason why it is not as `provision` says.
pub const OUTDATED: &str = "hpcq.io/outdated";
/// A claim must ask for something, even of a volume that has no size.
const NOMINAL_SIZE: u64 = 1 << 30;

pub struct Manifests {
    /// Absent where a storage class makes the volume.
    pub volume: Option<Value>,
    pub claim: Value,
}

/// A namespace's name has no dot, so no two users' volumes get one name.
pub fn volume_name(namespace: &str, claim: &str) -> String {
    format!("hpcq-{namespace}.{claim}")
}

/// A size in whole mebibytes, spelt as the API server stores it.
pub fn quantity(bytes: u64) -> String {
    let (mut amount, mut unit) = (bytes.div_ceil(1 << 20), "Mi");
    for larger in ["Gi", "Ti", "Pi", "Ei"] {
        if amount.is_multiple_of(1024) {
            (amount, unit) = (amount / 1024, larger);
        }
    }
    format!("{amount}{unit}")
}

impl SiteMount {
    /// Whether the controller makes its claim when a job first needs it.
    ///
    /// Namespaces without a uid share one, so they get only a folder that the kubelet makes for each.
    pub fn is_made_on_demand(&self, identity: &Identity) -> bool {
        let is_own_folder =
            self.sub_path.as_ref().is_some_and(|path| path.contains("{user}") || path.contains("{namespace}"));
        self.provision.is_some() && (identity.has_own_uid || is_own_folder)
    }
}

impl Provision {
    /// The directory that it names: `PATH` on the nodes, or `SERVER:PATH`. `None` where a storage class decides.
    pub fn directory(&self) -> Option<String> {
        self.host_path.clone().or_else(|| self.nfs.as_ref().map(|nfs| format!("{}:{}", nfs.server, nfs.path)))
    }

    /// Whether each of a user's accounts gets a claim of its own.
    pub fn is_for_each_account(&self) -> bool {
        self.directory().is_some_and(|directory| directory.contains("{account}"))
    }

    pub fn filled(&self, values: Placeholders) -> Self {
        let mut filled = self.clone();
        for path in filled.host_path.iter_mut().chain(filled.nfs.as_mut().map(|nfs| &mut nfs.path)) {
            *path = values.fill(path);
        }
        filled
    }

    /// The claim and its volume. The placeholders must have been filled.
    pub fn manifests(&self, namespace: &str, name: &str) -> Result<Manifests, Invalid> {
        let size = json!({"storage": quantity(size_bytes("size", &self.size)?.unwrap_or(NOMINAL_SIZE))});
        let (mode, labels) = (self.access_mode.unwrap_or_default(), json!({PROVIDED_LABEL: "true"}));
        let mut claim = json!({
            "apiVersion": "v1", "kind": "PersistentVolumeClaim",
            "metadata": {"name": name, "namespace": namespace, "labels": labels, "annotations": {FOLLOWS: FOLLOWS_PROVISION}},
            "spec": {"accessModes": [mode], "resources": {"requests": size}},
        });
        if let Some(class) = &self.storage_class {
            claim["spec"]["storageClassName"] = json!(class);
        }
        // A missing directory is an error, or a node whose mount has failed would take the user's files on its own disk.
        let host = self.host_path.as_ref().map(|path| ("hostPath", json!({"path": path, "type": "Directory"})));
        let nfs = self.nfs.as_ref().map(|nfs| {
            ("nfs", json!({"server": nfs.server, "path": nfs.path, "readOnly": mode == AccessMode::ReadOnlyMany}))
        });
        let volume = host.or(nfs).map(|(kind, source)| {
            let volume = volume_name(namespace, name);
            (claim["spec"]["volumeName"], claim["spec"]["storageClassName"]) = (json!(volume), json!(""));
            json!({
                "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": volume, "labels": labels},
                "spec": {
                    "accessModes": [mode], "capacity": size, "persistentVolumeReclaimPolicy": "Retain", kind: source,
                    "claimRef": {"namespace": namespace, "name": name},
                },
            })
        });
        Ok(Manifests { volume, claim })
    }
}
