//! Keeps the claims that the site provides in step with their mounts' `provision`, or notes on each why it is not.

use std::collections::{BTreeSet, HashMap};

use hpcq_api::provision::{FOLLOWS, FOLLOWS_PROVISION, OUTDATED, quantity};
use hpcq_types::{Instant, Name, Seconds};
use k8s_openapi::api::core::v1::{ObjectReference, PersistentVolumeClaim};
use serde_json::{Value, json};

use crate::observe::storage::ClaimView;
use crate::outbox::Target;
use crate::owners::Context;
use crate::tenancy::{Declared, Drift, Tenancy};
use crate::text::cut;
use crate::writes::{Failure, Object, Operation, Write};

/// Each second, so that a change for all users never crowds out starts.
const WRITES_AT_ONCE: usize = 50;
/// Who is in which account bears on it too. That is known only as part of the whole site, which changes often.
const REVIEW_EVERY: Seconds = Seconds(60);

#[derive(Default)]
pub struct ProvidedClaims {
    is_everybody_due: bool,
    /// Each stays until the watch shows that none of their claims needs a write.
    due: BTreeSet<Name>,
    /// When everybody was last looked at, and the planner's version of the site then.
    reviewed: (Instant, u64),
    /// Why the API server would not grow a claim, by its namespace and then its uid.
    refusals: HashMap<Name, HashMap<String, String>>,
}

impl ProvidedClaims {
    pub fn policy_changed(&mut self) {
        self.is_everybody_due = true;
        self.refusals.clear();
    }

    pub fn claim_changed(&mut self, user: &Name) {
        self.due.insert(user.clone());
    }

    /// A quota that was in the way may have been raised.
    pub fn rules_changed(&mut self, user: &Name) {
        self.due.extend(self.refusals.remove(user).map(|_| user.clone()));
    }

    pub fn written(&mut self, user: &Name, uid: &str, failure: Option<Failure>) -> bool {
        if let Some(Failure::Refused(cause) | Failure::Invalid(cause)) = &failure {
            self.refusals.entry(user.clone()).or_default().entry(uid.into()).or_insert(cut(cause, 300).into());
        }
        failure.is_none()
    }

    pub fn post(&mut self, tenancy: &Tenancy, context: &mut Context) {
        let (now, version) = (context.now(), context.planner.site_version());
        if std::mem::take(&mut self.is_everybody_due)
            || version != self.reviewed.1 && now >= self.reviewed.0 + REVIEW_EVERY
        {
            self.due.extend(tenancy.users.keys().cloned());
            self.reviewed = (now, version);
        }
        if self.due.is_empty() {
            return;
        }
        let (declared, mut room) = (Declared::new(tenancy, context.planner.snapshot()), WRITES_AT_ONCE);
        self.due.retain(|user| {
            if room == 0 {
                return true;
            }
            let mut is_behind = false;
            for (claim, mut drift) in declared.drifts(user) {
                let refusal = self.refusals.get(user).and_then(|refusals| refusals.get(&claim.uid));
                if let Some((bytes, cause)) = drift.grow_to.zip(refusal) {
                    let reason = format!("it cannot grow to the {} that its mount asks for: {cause}", quantity(bytes));
                    drift = Drift { reason: Some(reason), ..Drift::default() };
                }
                let Some(patch) = patch(claim, &drift) else { continue };
                is_behind = true;
                let object = Object::of::<PersistentVolumeClaim>(Some(user), &claim.name);
                let target = Target::ProvidedClaim(user.clone(), claim.uid.clone());
                if context.outbox.post_if_free(target, Write::Patch(Operation::UpdateUser, object, patch)) {
                    room = room.saturating_sub(1);
                    drift.reason.iter().for_each(|reason| context.events.warning(reference(claim), "Outdated", reason));
                }
            }
            is_behind
        });
    }
}

/// `None` if the claim needs no write.
fn patch(claim: &ClaimView, drift: &Drift) -> Option<Value> {
    let mut patch = json!({"metadata": {"uid": claim.uid, "annotations": {OUTDATED: drift.reason}}});
    if drift.starts_to_follow {
        patch["metadata"]["annotations"][FOLLOWS] = FOLLOWS_PROVISION.into();
    }
    if let Some(bytes) = drift.grow_to {
        patch["spec"] = json!({"resources": {"requests": {"storage": quantity(bytes)}}});
    }
    (drift.starts_to_follow || drift.grow_to.is_some() || drift.reason != claim.outdated).then_some(patch)
}

fn reference(claim: &ClaimView) -> ObjectReference {
    ObjectReference {
        api_version: Some("v1".into()),
        kind: Some("PersistentVolumeClaim".into()),
        namespace: Some(claim.namespace.to_string()),
        name: Some(claim.name.clone()),
        uid: Some(claim.uid.clone()),
        ..ObjectReference::default()
    }
}
