//! Makes the claims that waiting jobs lack, where a mount's `provision` says how.

use std::collections::BTreeMap;

use hpcq_api::Provision;
use hpcq_types::Name;

use super::State;
use crate::outbox::{Effect, Target};
use crate::writes::Write;

/// By namespace and name. Each stays until the watch shows it, so a write that fails is made again.
#[derive(Default)]
pub struct MissingClaims(pub BTreeMap<(Name, String), Provision>);

impl State {
    pub(super) fn post_missing_claims(&mut self) {
        let (tenancy, outbox) = (&self.tenancy, &mut self.outbox);
        self.missing_claims.0.retain(|(user, name), provision| {
            let is_missing = tenancy.users.contains_key(user) && tenancy.storage.claim(user, name).is_none();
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
}
