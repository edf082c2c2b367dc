//! What the controller writes for users: their claims, the bindings of those, and their access.

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use serde_json::json;

use super::Users;
use crate::observe::storage::{SELECTED_NODE, VolumeView};
use crate::outbox::{Effect, Outbox, Target};
use crate::owners::{Attempts, Context};
use crate::tenancy::Binding;
use crate::writes::{Object, Operation, Write};

impl Users {
    /// Binds the late claims of attempts that are starting. Each write is taken as done until it fails.
    pub fn post_bindings(&mut self, attempts: &Attempts, context: &mut Context) {
        for attempt in attempts.all().values().filter(|attempt| attempt.started.is_none() && attempt.stop.is_none()) {
            for name in &attempt.claims {
                let storage = &mut self.tenancy.storage;
                let node = attempt.pods.get(&0).and_then(|head| context.planner.snapshot().nodes.get(&head.share.node));
                let Some((claim, node)) = storage.claim(&attempt.user, name).zip(node) else { continue };
                let (user, uid) = (&attempt.user, &claim.uid);
                let (target, object, patch) = match storage.binding(claim, node) {
                    None => continue,
                    Some(Binding::Provision) => {
                        let patch = json!({"metadata": {"uid": uid, "annotations": {SELECTED_NODE: node.name}}});
                        (Target::Claim(uid.clone()), Object::of::<PersistentVolumeClaim>(Some(user), name), patch)
                    }
                    Some(Binding::Volume(VolumeView { name: volume, version, .. })) => {
                        let owner = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "namespace": user, "name": name, "uid": uid});
                        // Kubernetes frees such a volume again if its claim ends up with another.
                        let annotations = json!({"pv.kubernetes.io/bound-by-controller": "yes"});
                        let metadata = json!({"resourceVersion": version, "annotations": annotations});
                        let patch = json!({"metadata": metadata, "spec": {"claimRef": owner}});
                        (Target::Volume(volume.clone()), Object::of::<PersistentVolume>(None, volume), patch)
                    }
                };
                if !context.outbox.post_if_free(target.clone(), Write::Patch(Operation::BindClaim, object, patch)) {
                    continue;
                }
                match &target {
                    Target::Claim(uid) if let Some(claim) = storage.claim_by_uid(uid) => {
                        claim.selected_node = Some(node.name.to_string());
                    }
                    Target::Volume(volume) if let Some(volume) = storage.volumes.get_mut(volume) => {
                        volume.claim = Some((user.clone(), name.clone()));
                        volume.assumed = true;
                    }
                    _ => {}
                }
                self.outdated.everybody = true;
            }
        }
    }

    /// Makes the claims that waiting jobs lack, where a mount's `provision` says how, and then what `access` lists.
    pub fn post_provisions(&mut self, outbox: &mut Outbox) {
        self.missing_claims.retain(|(user, name), provision| {
            let is_missing = self.tenancy.users.contains_key(user) && self.tenancy.storage.claim(user, name).is_none();
            let target = Target::NewClaim(user.clone(), name.clone());
            if is_missing
                && outbox.is_free(&target)
                && let Ok(manifests) = provision.manifests(user, name)
            {
                outbox.post(target, Effect::Created, Write::CreateClaim(user.to_string(), manifests));
            }
            is_missing
        });
        self.access.post(&self.tenancy.rules, outbox);
    }

    /// Takes back what was assumed of a write, so that it is made again.
    pub fn write_failed(&mut self, target: &Target) {
        let storage = &mut self.tenancy.storage;
        match target {
            Target::Claim(uid) if let Some(claim) = storage.claim_by_uid(uid) => claim.selected_node = None,
            Target::Volume(name) if let Some(volume) = storage.volumes.get_mut(name).filter(|it| it.assumed) => {
                volume.claim = None
            }
            Target::ViewerBinding(_) | Target::Quota(_) | Target::DisruptionBudget(_) => {
                self.access.write_failed(target)
            }
            _ => {}
        }
    }
}
