//! Claims, volumes and storage classes, as far as they decide where a job can run.

use std::collections::BTreeMap;

use hpcq_api::provision::{FOLLOWS, OUTDATED, PROVIDED_LABEL};
use hpcq_types::{Name, Requirement, Selector};
use k8s_openapi::api::core::v1::{NodeSelectorTerm, PersistentVolume, PersistentVolumeClaim};
use k8s_openapi::api::storage::v1::StorageClass;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::ResourceExt;
use kube::core::SelectorExt;

use super::quantity;

/// Tells a provisioner where to make a volume that waits for its first consumer.
pub const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
pub const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClaimView {
    pub uid: String,
    pub namespace: Name,
    pub name: String,
    /// The volume that it is bound to, or asks for by name.
    pub volume: Option<String>,
    pub bound: bool,
    pub deleting: bool,
    pub provided: bool,
    /// Its annotations [`FOLLOWS`] and [`OUTDATED`].
    pub follows: Option<String>,
    pub outdated: Option<String>,
    pub class: Option<String>,
    pub selector: Option<kube::core::Selector>,
    pub modes: Vec<String>,
    pub bytes: u64,
    pub selected_node: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct VolumeView {
    pub name: String,
    pub version: String,
    /// A node must match one of these, if there are any.
    pub nodes: Vec<Selector>,
    /// The namespace and name of the claim that it is meant for.
    pub claim: Option<(Name, String)>,
    /// `claim` is a write of ours that the watch has not shown yet.
    pub assumed: bool,
    pub available: bool,
    /// A pod's `fsGroup` has no effect on it.
    pub keeps_owners: bool,
    /// In the form of [`hpcq_api::Provision::directory`].
    pub directory: Option<String>,
    pub class: Option<String>,
    pub labels: BTreeMap<String, String>,
    pub modes: Vec<String>,
    pub bytes: u64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClassView {
    pub name: String,
    pub binds_late: bool,
    pub provisions: bool,
    pub expands: bool,
    pub nodes: Vec<Selector>,
}

fn storage(amounts: Option<BTreeMap<String, Quantity>>) -> u64 {
    amounts.and_then(|amounts| amounts.get("storage").map(quantity::whole)).unwrap_or(0)
}

impl ClaimView {
    pub fn of(claim: PersistentVolumeClaim) -> Self {
        let spec = claim.spec.clone().unwrap_or_default();
        Self {
            uid: claim.uid().unwrap_or_default(),
            namespace: claim.namespace().unwrap_or_default().into(),
            name: claim.name_any(),
            volume: spec.volume_name.filter(|name| !name.is_empty()),
            bound: claim.status.as_ref().and_then(|status| status.phase.as_deref()) == Some("Bound"),
            deleting: claim.metadata.deletion_timestamp.is_some(),
            provided: claim.labels().contains_key(PROVIDED_LABEL),
            follows: claim.annotations().get(FOLLOWS).cloned(),
            outdated: claim.annotations().get(OUTDATED).cloned(),
            class: spec.storage_class_name,
            selector: spec.selector.and_then(|selector| selector.try_into().ok()),
            modes: spec.access_modes.unwrap_or_default(),
            bytes: storage(spec.resources.and_then(|resources| resources.requests)),
            selected_node: claim.annotations().get(SELECTED_NODE).cloned(),
        }
    }

    pub fn is_for_one_node(&self) -> bool {
        !self.modes.iter().any(|mode| mode.ends_with("Many"))
    }
}

impl VolumeView {
    pub fn of(volume: PersistentVolume) -> Self {
        let (metadata, spec) = (volume.metadata, volume.spec.unwrap_or_default());
        let terms = spec.node_affinity.and_then(|affinity| affinity.required).map(|nodes| nodes.node_selector_terms);
        let mountable = spec.volume_mode.as_deref() != Some("Block") && metadata.deletion_timestamp.is_none();
        let export = spec.nfs.map(|nfs| format!("{}:{}", nfs.server, nfs.path));
        let directory = spec.host_path.map(|host| host.path).or(export);
        Self {
            name: metadata.name.unwrap_or_default(),
            version: metadata.resource_version.unwrap_or_default(),
            nodes: terms.into_iter().flatten().map(selector).collect(),
            claim: spec.claim_ref.and_then(|claim| Some((claim.namespace?.into(), claim.name?))),
            assumed: false,
            keeps_owners: directory.is_some(),
            directory,
            available: mountable && volume.status.and_then(|status| status.phase).as_deref() == Some("Available"),
            class: spec.storage_class_name,
            labels: metadata.labels.unwrap_or_default(),
            modes: spec.access_modes.unwrap_or_default(),
            bytes: storage(spec.capacity),
        }
    }

    pub fn is_meant_for(&self, claim: &ClaimView) -> bool {
        self.claim.as_ref().is_some_and(|(namespace, name)| *namespace == claim.namespace && *name == claim.name)
    }

    /// Whether it is free, and would do for the claim.
    pub fn suits(&self, claim: &ClaimView) -> bool {
        let free = self.available && self.claim.is_none();
        let selected = claim.selector.as_ref().is_none_or(|selector| selector.matches(&self.labels));
        let modes = claim.modes.iter().all(|mode| self.modes.contains(mode));
        free && selected && modes && self.class == claim.class && self.bytes >= claim.bytes
    }
}

impl ClassView {
    pub fn of(class: StorageClass) -> Self {
        let terms = class.allowed_topologies.into_iter().flatten();
        let labels = terms.map(|term| term.match_label_expressions.into_iter().flatten());
        Self {
            name: class.metadata.name.unwrap_or_default(),
            binds_late: class.volume_binding_mode.as_deref() == Some("WaitForFirstConsumer"),
            expands: class.allow_volume_expansion == Some(true),
            provisions: class.provisioner != "kubernetes.io/no-provisioner",
            nodes: labels.map(|all| Selector(all.map(|one| Requirement::In(one.key, one.values)).collect())).collect(),
        }
    }
}

fn selector(term: NodeSelectorTerm) -> Selector {
    let tests = term.match_expressions.into_iter().chain(term.match_fields).flatten();
    let requirement = |test: k8s_openapi::api::core::v1::NodeSelectorRequirement| {
        let key = if test.key == "metadata.name" { HOSTNAME_LABEL.into() } else { test.key };
        match test.operator.as_str() {
            "In" => Requirement::In(key, test.values.unwrap_or_default()),
            "NotIn" => Requirement::NotIn(key, test.values.unwrap_or_default()),
            "DoesNotExist" => Requirement::DoesNotExist(key),
            // Gt and Lt are left to the kubelet, which checks them as it mounts the volume.
            _ => Requirement::Exists(key),
        }
    };
    Selector(tests.map(requirement).collect())
}
