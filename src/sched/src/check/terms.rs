//! A claim's partition, QOS, account and time limit are what the job asked for, and are open to it.

use hpcq_types::{Access, Account, Name, Partition, PartitionState, Qos, Seconds};

use super::{Claim, Referent, Verdict, require};
use crate::model::Snapshot;

pub(super) fn check(snapshot: &Snapshot, claim: &Claim) -> Verdict {
    let (request, terms, partition) = (&claim.job.request, claim.terms, claim.partition);
    let account = snapshot.accounts.get(&terms.account);
    let account = account.ok_or_else(|| format!("is charged to {}, which is no account", terms.account))?;
    let asked = request.account.as_ref().is_none_or(|name| account.is_meant_by(name, snapshot));
    require(asked && account.users.contains(&claim.job.user), || format!("may not charge {}", account.name))?;

    require(asked_for_partition(snapshot, claim), || format!("did not ask for partition {}", partition.name))?;
    require(partition.state != PartitionState::Down, || format!("is placed in {}, which is down", partition.name))?;
    require(is_open(snapshot, &partition.access, claim), || format!("may not use partition {}", partition.name))?;
    require(request.has_image || partition.defaults.image.is_some(), || "has no image".into())?;
    require(terms.exclusive || !(request.exclusive || partition.gives_whole_nodes()), || {
        "must have whole nodes".into()
    })?;

    let qos = terms.qos.as_ref().map(|name| snapshot.qoses.get(name).ok_or_else(|| format!("has no QOS {name}")));
    qos_is_right(snapshot, claim, qos.transpose()?)?;
    time_limit(claim)
}

fn asked_for_partition(snapshot: &Snapshot, claim: &Claim) -> bool {
    let request = &claim.job.request;
    let named = |partition: &Partition| match request.partitions.as_slice() {
        [] => partition.default,
        names => names.iter().any(|name| partition.is_meant_by(name, snapshot)),
    };
    let sends_here = |partition: &Partition| {
        let twin = partition.interactive_twin.as_ref();
        twin.is_some_and(|twin| claim.partition.is_meant_by(twin, snapshot))
    };
    named(claim.partition)
        || (request.interactive && snapshot.partitions.values().any(|other| named(other) && sends_here(other)))
}

fn qos_is_right(snapshot: &Snapshot, claim: &Claim, qos: Option<&Qos>) -> Verdict {
    let asked = claim.job.request.qos.as_ref().or(claim.partition.defaults.qos.as_ref());
    let Some(qos) = qos else {
        return require(asked.is_none() && claim.partition.allowed_qoses.is_none(), || "runs without a QOS".into());
    };
    let is_this = |name: &Name| qos.is_meant_by(name, snapshot);
    require(asked.is_some_and(is_this), || format!("did not ask for QOS {}", qos.name))?;
    let allowed = claim.partition.allowed_qoses.as_ref().is_none_or(|names| names.iter().any(is_this));
    require(allowed && is_open(snapshot, &qos.access, claim), || format!("may not use QOS {}", qos.name))
}

fn time_limit(claim: &Claim) -> Verdict {
    let (request, given) = (&claim.job.request, claim.terms.time_limit);
    // Defaults and "unlimited" yield to the maxima, which are checked with the other limits.
    let Some(asked) = request.time.filter(|time| *time < Seconds::LONGEST) else { return Ok(()) };
    let least = request.time_min.unwrap_or(asked).min(asked);
    require((least..=asked.max(Seconds(1))).contains(&given), || {
        format!("asked for {} s and got {} s", asked.0, given.0)
    })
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
        let respelt = || snapshot.accounts.values().find(|account| account.is_meant_by(name, snapshot));
        snapshot.accounts.get(name).or_else(by_slurm_name).or_else(respelt)
    };
    // The bound ends a cycle of parents.
    std::iter::successors(snapshot.accounts.get(account), parent).take(snapshot.accounts.len()).any(|account| {
        let is_listed = |name: &Name| account.is_meant_by(name, snapshot);
        names.iter().any(|name| is_listed(name) || account.parent.as_ref() == Some(name))
    })
}
