//! An account's place in the tree, and a user's own entries in it.

use hpcq_types::{Account, Member, Name, Partition, PartitionTerms};

use super::means;
use crate::model::Snapshot;

/// The account and those above it, nearest first and each once. It is empty if the account is gone.
pub(super) fn lineage<'a>(snapshot: &'a Snapshot, account: &Name) -> Vec<&'a Account> {
    let accounts = &snapshot.accounts;
    let (mut found, mut next) = (Vec::<&Account>::new(), accounts.get(account));
    while let Some(account) = next.filter(|account| !found.iter().any(|it| it.name == account.name)) {
        found.push(account);
        next = account.parent.as_ref().and_then(|name| {
            let by_slurm_name = || accounts.values().find(|account| account.slurm_name.as_ref() == Some(name));
            let respelt = || accounts.values().find(|account| means(name, *account, accounts));
            accounts.get(name).or_else(by_slurm_name).or_else(respelt)
        });
    }
    found
}

pub(super) fn terms_in<'a>(
    snapshot: &Snapshot,
    member: &'a Member,
    partition: &Partition,
) -> Option<&'a PartitionTerms> {
    member.partitions.iter().find(|terms| means(&terms.partition, partition, &snapshot.partitions))
}
