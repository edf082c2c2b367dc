//! A claim's nodes are of one architecture that the job can run on, and as close together as it requires.

use std::collections::BTreeSet;

use hpcq_types::{ARCHITECTURE_LABEL, Share, Strictness};

use super::{Claim, Verdict, require};
use crate::model::Snapshot;

pub(super) fn check(snapshot: &Snapshot, claim: &Claim) -> Verdict {
    let (request, defaults) = (&claim.job.request, &claim.partition.defaults);
    let label = |share: &Share, key: &str| snapshot.nodes.get(&share.node)?.labels.get(key).map(String::as_str);
    let architectures: BTreeSet<_> = claim.shares.iter().map(|share| label(share, ARCHITECTURE_LABEL)).collect();
    require!(architectures.len() <= 1, "is on several architectures")?;
    if let Some(own) = architectures.first() {
        let asked = request.architecture.as_deref().is_none_or(|asked| *own == Some(asked));
        require!(asked, "is on an architecture that it did not ask for")?;
        let image = &defaults.architectures;
        let runs = request.has_image || image.is_empty() || image.iter().any(|name| *own == Some(name));
        require!(runs, "is on an architecture that its image lacks")?;
    }

    let (own, default, levels) = (&request.locality, &defaults.locality, &snapshot.settings.topology_labels);
    let level = own.level.as_ref().or(default.level.as_ref()).or(levels.last());
    let is_required = own.network.or(default.network) == Some(Strictness::Required);
    let Some((level, most)) = level.zip(own.domains.or(default.domains)).filter(|_| is_required) else { return Ok(()) };
    claim.parts().try_for_each(|(_, shares)| {
        let spanned = shares.iter().map(|share| label(share, level)).collect::<BTreeSet<_>>().len();
        require!(spanned <= most.max(1) as usize, "spans {spanned} of {level}, and allows {most}")
    })
}
