//! A claim's partition, QOS, account and time limit are what the job asked for, and are open to it.

use hpcq_types::{Access, Account, Name, Partition, PartitionState, Qos, Seconds};

use super::lineage::{lineage, terms_in};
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
    require!(may_use_partition(snapshot, claim, account), "may not use partition {}", partition.name)?;
    let has_its_qos = partition.qos.as_ref().is_none_or(|name| qos_named(snapshot, name).is_some());
    require!(has_its_qos, "is placed in {}, whose QOS does not exist", partition.name)?;
    require!(terms.licenses == request.licenses, "does not hold the licences that it asked for")?;
    let keeps_apart = (terms.isolation, &terms.mcs_label) == (request.isolation, &request.mcs_label);
    require!(keeps_apart, "does not keep the neighbours away that it asked to")?;
    require!(request.has_image || partition.defaults.image.is_some(), "has no image")?;
    require!(terms.exclusive || !(request.exclusive || partition.gives_whole_nodes()), "must have whole nodes")?;

    if let Some(name) = &terms.qos {
        require!(claim.qos.is_some(), "has no QOS {name}")?;
    }
    qos_is_right(snapshot, claim, account)?;
    default_account_is_right(snapshot, claim, account)?;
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

fn may_use_partition(snapshot: &Snapshot, claim: &Claim, account: &Account) -> bool {
    let own = account.members.get(&claim.job.user).and_then(|member| member.allowed_partitions.as_ref());
    own.is_none_or(|names| names.iter().any(|name| means(name, claim.partition, &snapshot.partitions)))
        && is_open(snapshot, &claim.partition.access, claim, account)
}

pub(super) fn qos_named<'a>(snapshot: &'a Snapshot, name: &Name) -> Option<&'a Qos> {
    snapshot.qoses.get(name).or_else(|| snapshot.qoses.values().find(|qos| means(name, *qos, &snapshot.qoses)))
}

fn partition_allows(snapshot: &Snapshot, partition: &Partition, qos: Option<&Qos>) -> bool {
    let is_this = |name: &Name| qos.is_some_and(|qos| means(name, qos, &snapshot.qoses));
    partition.allowed_qoses.as_ref().is_none_or(|names| names.iter().any(is_this))
}

/// The name of the QOS that the job must have if it charges this account.
fn due_qos<'a>(snapshot: &'a Snapshot, claim: &Claim<'a>, account: &'a Account) -> Option<&'a Name> {
    if let Some(named) = &claim.job.request.qos {
        return Some(named);
    }
    let member = account.members.get(&claim.job.user);
    let here = member.and_then(|member| terms_in(snapshot, member, claim.partition));
    let own = here.map(|terms| &terms.default_qos).into_iter().chain(member.map(|member| &member.default_qos));
    let default = own.chain(lineage(snapshot, &account.name).into_iter().map(|it| &it.default_qos)).flatten().next();
    match (default, &claim.partition.defaults.qos) {
        (Some(name), Some(_)) if partition_allows(snapshot, claim.partition, qos_named(snapshot, name)) => default,
        (_, usual) => usual.as_ref().or(default),
    }
}

fn qos_is_right(snapshot: &Snapshot, claim: &Claim, account: &Account) -> Verdict {
    let (asked, allowed) = (due_qos(snapshot, claim, account), partition_allows(snapshot, claim.partition, claim.qos));
    let Some(qos) = claim.qos else { return require!(asked.is_none() && allowed, "runs without a QOS") };
    require!(asked.is_some_and(|name| means(name, qos, &snapshot.qoses)), "did not ask for QOS {}", qos.name)?;
    require!(allowed && may_use_qos(snapshot, qos, claim, account), "may not use QOS {}", qos.name)
}

/// A job that names no account does not pass over its user's own default, if that is open to it.
fn default_account_is_right(snapshot: &Snapshot, claim: &Claim, charged: &Account) -> Verdict {
    let user = &claim.job.user;
    let is_default = |account: &&Account| account.members.get(user).is_some_and(|member| member.default);
    if claim.job.request.account.is_some() || claim.job.request.reservation.is_some() || is_default(&charged) {
        return Ok(());
    }
    let is_usable = |account: &&Account| {
        let qos = due_qos(snapshot, claim, account).map(|name| qos_named(snapshot, name));
        account.users.contains(user)
            && may_use_partition(snapshot, claim, account)
            && partition_allows(snapshot, claim.partition, qos.flatten())
            && qos.is_none_or(|qos| qos.is_some_and(|qos| may_use_qos(snapshot, qos, claim, account)))
    };
    let passed_over = snapshot.accounts.values().filter(is_default).find(is_usable);
    passed_over.map_or(Ok(()), |default| Err(format!("is not charged to its user's default, {}", default.name)))
}

fn time_limit(claim: &Claim) -> Verdict {
    let (request, given) = (&claim.job.request, claim.terms.time_limit);
    // Defaults and "unlimited" yield to the maxima, which are checked with the other limits.
    let Some(asked) = request.time.filter(|time| *time < Seconds::LONGEST) else { return Ok(()) };
    let least = request.time_min.unwrap_or(asked).min(asked);
    require!((least..=asked.max(Seconds(1))).contains(&given), "asked for {} s and got {} s", asked.0, given.0)
}

fn may_use_qos(snapshot: &Snapshot, qos: &Qos, claim: &Claim, account: &Account) -> bool {
    let member = account.members.get(&claim.job.user);
    let own = member.map(|member| terms_in(snapshot, member, claim.partition).map_or(&member.qoses, |it| &it.qoses));
    let mut grants = own.into_iter().chain(lineage(snapshot, &account.name).into_iter().map(|it| &it.qoses)).flatten();
    match grants.find(|(name, _)| means(name, qos, &snapshot.qoses)) {
        Some((_, is_granted)) => *is_granted,
        None => is_open(snapshot, &qos.access, claim, account),
    }
}

fn is_open(snapshot: &Snapshot, access: &Access, claim: &Claim, account: &Account) -> bool {
    let is_in = |group: &Name| snapshot.unix_groups.get(&claim.job.user).is_some_and(|own| own.contains(group));
    access.users.as_ref().is_none_or(|users| users.contains(&claim.job.user))
        && access.groups.as_ref().is_none_or(|groups| groups.iter().any(is_in))
        && access.accounts.as_ref().is_none_or(|names| lists_account(snapshot, names, &account.name))
}

/// Whether `names` has this account or one above it.
pub(super) fn lists_account(snapshot: &Snapshot, names: &[Name], account: &Name) -> bool {
    let mut lineage = lineage(snapshot, account).into_iter();
    lineage.any(|it| names.iter().any(|name| means(name, it, &snapshot.accounts) || it.parent.as_ref() == Some(name)))
}
