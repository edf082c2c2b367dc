//! Which claim a site's mount means for one job, and how it is made if it is missing.

use hpcq_api::provision::volume_name;
use hpcq_api::{Placeholders, Provision, SiteMount};

use super::Storage;
use crate::text::{cut, digest};

/// Leaves room for a digest, and for the namespace in the name of the claim's volume.
const LONGEST_STEM: usize = 160;

impl Storage {
    /// The mount's own claim, unless that leads to another directory than this job's, as for another account or under
    /// another partition. Then it is a claim that is named after the directory.
    pub fn claim_for(&self, mount: &SiteMount, values: Placeholders) -> Option<(String, Option<Provision>)> {
        let name = mount.claim_name()?;
        let Some(declared) = &mount.provision else { return Some((name.into(), None)) };
        let provision = declared.filled(values);
        let Some(directory) = provision.directory() else { return Some((name.into(), Some(provision))) };
        let volume = volume_name(values.namespace, name);
        let is_right = match (self.claim(values.namespace, name), self.volumes.get(&volume)) {
            // An administrator made it by hand, for every job of the user.
            (Some(claim), _) if claim.volume.as_ref() != Some(&volume) => !declared.is_for_each_account(),
            (_, Some(found)) => found.directory.as_ref() == Some(&directory),
            (_, None) => !declared.is_for_each_account(),
        };
        let stem = cut(name, LONGEST_STEM).trim_end_matches(['-', '.']);
        Some((if is_right { name.into() } else { format!("{stem}-{}", digest(&directory)) }, Some(provision)))
    }
}
