//! A claim's partition, QOS, account and time limit are what the job asked for, and are open to it.

use hpcq_types::{Access, Account, Name, Partition, PartitionState, Seconds};

use super::{Claim, Verdict, means, require};
use crate::model::Snapshot;

pub(super) fn check(snapshot: &Snapshot, claim: &Claim) -> Verdict {
    let (request, terms, partition) = (&claim.job.request, claim.terms, claim.partition);
    let account = snapshot.accounts.get(&terms.account);
    let account = account.ok_or_else(|| format!("is charged to {}, which is no account", terms.account))?;
    let asked = request.account.as_ref().is_none_or(|name| means(name, account, &snapshot.accounts));
    require!(asked && account.users.contains(&claim.job.user), "may not charge {}", account.name)?;

    require!(asked_for_partition(snapshot, claim), "did not ask for partition {}", partition.name)?;
    require!(partition.state != PartitionState::Down, "is placed in {}, which is down", partition.name)?;
    require!(is_open(snapshot, &partition.access, claim), "may not use partition {}", partition.name)?;
    require!(request.has_image || partition.defaults.image.is_some(), "has no image")?;
    require!(terms.exclusive || !(request.exclusive || partition.gives_whole_nodes()), "must have whole nodes")?;

    if let Some(name) = &terms.qos {
        require!(claim.qos.is_some(), "has no QOS {name}")?;
    }
    qos_is_right(snapshot, claim)?;
    time_limit(claim)
}

fn asked_for_partition(snapshot: &Snapshot, claim: &Claim) -> bool {
    let request = &claim.job.request;
    let named = |partition: &Partition| match request.partitions.as_slice() {
        [] => partition.default,
        names => names.iter().any(|name| means(name, partition, &snapshot.partitions)),
    };
    let mut twins = snapshot.partitions.values().filter(|it| named(it)).filter_map(|it| it.interactive_twin.as_ref());
    named(claim.partition)
        || request.interactive && twins.any(|twin| means(twin, claim.partition, &snapshot.partitions))
}

fn qos_is_right(snapshot: &Snapshot, claim: &Claim) -> Verdict {
    let asked = claim.job.request.qos.as_ref().or(claim.partition.defaults.qos.as_ref());
    let Some(qos) = claim.qos else {
        return require!(asked.is_none() && claim.partition.allowed_qoses.is_none(), "runs without a QOS");
    };
    let is_this = |name: &Name| means(name, qos, &snapshot.qoses);
    require!(asked.is_some_and(is_this), "did not ask for QOS {}", qos.name)?;
    let allowed = claim.partition.allowed_qoses.as_ref().is_none_or(|names| names.iter().any(is_this));
    require!(allowed && is_open(snapshot, &qos.access, claim), "may not use QOS {}", qos.name)
}

fn time_limit(claim: &Claim) -> Verdict {
    let (request, given) = (&claim.job.request, claim.terms.time_limit);
    // Defaults and "unlimited" yield to the maxima, which are checked with the other limits.
    let Some(asked) = request.time.filter(|time| *time < Seconds::LONGEST) else { return Ok(()) };
    let least = request.time_min.unwrap_or(asked).min(asked);
    require!((least..=asked.max(Seconds(1))).contains(&given), "asked for {} s and got {} s", asked.0, given.0)
}

fn is_open(snapshot: &Snapshot, access: &Access, claim: &Claim) -> bool {
    access.users.as_ref().is_none_or(|users| users.contains(&claim.job.user))
        && access.accounts.as_ref().is_none_or(|names| lists_account(snapshot, names, &claim.terms.account))
}

/// Whether `names` has this account or one above it.
pub(super) fn lists_account(snapshot: &Snapshot, names: &[Name], account: &Name) -> bool {
    let parent = |child: &&Account| {
        let name = child.parent.as_ref()?;
        let by_slurm_name = || snapshot.accounts.values().find(|account| account.slurm_name.as_ref() == Some(name));
        let respelt = || snapshot.accounts.values().find(|account| means(name, *account, &snapshot.accounts));
        snapshot.accounts.get(name).or_else(by_slurm_name).or_else(respelt)
    };
    // The bound ends a cycle of parents.
    let mut lineage = std::iter::successors(snapshot.accounts.get(account), parent).take(snapshot.accounts.len());
    lineage.any(|it| names.iter().any(|name| means(name, it, &snapshot.accounts) || it.parent.as_ref() == Some(name)))
}
