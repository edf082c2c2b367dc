//! What the controller writes for users: their claims, the bindings of those, and their access.

use serde_json::json;

use super::Users;
use crate::observe::storage::SELECTED_NODE;
use crate::outbox::{Effect, Outbox, Target};
use crate::owners::{Attempts, Context};
use crate::tenancy::Binding;
use crate::writes::Write;

impl Users {
    /// Binds the late claims of attempts that are starting. Each write is taken as done until it fails.
    pub fn post_bindings(&mut self, attempts: &Attempts, context: &mut Context) {
        for attempt in attempts.all().values().filter(|attempt| attempt.started.is_none() && attempt.stop.is_none()) {
            for name in &attempt.claims {
                let storage = &mut self.tenancy.storage;
                let node = attempt.pods.get(&0).and_then(|head| context.planner.snapshot().nodes.get(&head.share.node));
                let Some((claim, node)) = storage.claim(&attempt.user, name).zip(node) else { continue };
                let (namespace, uid) = (attempt.user.to_string(), claim.uid.clone());
                let (target, write) = match storage.binding(claim, node) {
                    None => continue,
                    Some(Binding::Provision) => {
                        let patch = json!({"metadata": {"uid": uid, "annotations": {SELECTED_NODE: node.name}}});
                        (Target::Claim(uid), Write::PatchClaim { namespace, name: name.clone(), patch })
                    }
                    Some(Binding::Volume(volume)) => {
                        let owner = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "namespace": namespace, "name": name, "uid": uid});
                        // Kubernetes frees such a volume again if its claim ends up with another.
                        let annotations = json!({"pv.kubernetes.io/bound-by-controller": "yes"});
                        let metadata = json!({"resourceVersion": volume.version, "annotations": annotations});
                        let patch = json!({"metadata": metadata, "spec": {"claimRef": owner}});
                        (Target::Volume(volume.name.clone()), Write::PatchVolume { name: volume.name.clone(), patch })
                    }
                };
                if !context.outbox.is_free(&target) {
                    continue;
                }
                match &target {
                    Target::Claim(uid) => storage
                        .claim_by_uid(uid)
                        .into_iter()
                        .for_each(|claim| claim.selected_node = Some(node.name.to_string())),
                    Target::Volume(volume) => storage.volumes.get_mut(volume).into_iter().for_each(|volume| {
                        (volume.claim, volume.assumed) = (Some((attempt.user.clone(), name.clone())), true)
                    }),
                    _ => {}
                }
                self.outdated.everybody = true;
                context.outbox.post(target, Effect::Stored, write);
            }
        }
    }

    /// Makes the claims that waiting jobs lack, where a mount's `provision` says how.
    pub fn post_missing_claims(&mut self, outbox: &mut Outbox) {
        self.missing_claims.retain(|(user, name), provision| {
            let is_missing = self.tenancy.users.contains_key(user) && self.tenancy.storage.claim(user, name).is_none();
            let target = Target::NewClaim(user.clone(), name.clone());
            if is_missing
                && outbox.is_free(&target)
                && let Ok(manifests) = provision.manifests(user, name)
            {
                outbox.post(target, Effect::Created, Write::CreateClaim { namespace: user.to_string(), manifests });
            }
            is_missing
        });
    }

    pub fn post_access(&mut self, outbox: &mut Outbox) {
        self.access.post(&self.tenancy.rules, outbox);
    }

    /// Takes back what was assumed of a write, so that it is made again.
    pub fn write_failed(&mut self, target: &Target) {
        let storage = &mut self.tenancy.storage;
        match target {
            Target::Claim(uid) => storage.claim_by_uid(uid).into_iter().for_each(|claim| claim.selected_node = None),
            Target::Volume(name) => {
                let assumed = storage.volumes.get_mut(name).filter(|volume| volume.assumed);
                assumed.into_iter().for_each(|volume| volume.claim = None);
            }
            _ => self.access.write_failed(target),
        }
    }
}
