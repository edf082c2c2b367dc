//! How a user's claims differ from what the mounts' `provision` says now.
//!
//! Kubernetes can change one thing in a claim: it can grow it. Any other change needs a new claim, and the old one
//! holds somebody's files. So that is left to an administrator, who is told.

use std::collections::HashMap;

use hpcq_api::provision::{FOLLOWS, FOLLOWS_ALL_BUT_SIZE, FOLLOWS_NOTHING, FOLLOWS_PROVISION, quantity, volume_name};
use hpcq_api::{Environment, Placeholders, Provision, SiteMount, size_bytes};
use hpcq_sched::{Catalog, Snapshot};
use hpcq_types::{Account, Name, Partition};

use super::{Storage, Tenancy};
use crate::observe::storage::ClaimView;

/// What is to be done about one claim.
#[derive(Debug, Default, PartialEq)]
pub struct Drift {
    /// The size to ask for.
    pub grow_to: Option<u64>,
    /// The difference that stays, and what to do about it.
    pub reason: Option<String>,
    /// It was made before claims said what they follow. It is as `provision` says, and so follows that from now on.
    pub starts_to_follow: bool,
}

/// The mounts that have a `provision`, at each level.
pub struct Declared<'a> {
    tenancy: &'a Tenancy,
    snapshot: &'a Snapshot,
    partitions: Vec<(&'a Partition, &'a Environment)>,
    accounts_of: HashMap<&'a Name, Vec<&'a Account>>,
}

fn provisioned(environment: &Environment) -> impl Iterator<Item = &SiteMount> {
    environment.mounts.iter().flatten().filter(|mount| mount.provision.is_some())
}

fn size(provision: &Provision) -> Option<u64> {
    Some(size_bytes("size", &provision.size).ok()??.div_ceil(1 << 20).saturating_mul(1 << 20))
}

impl<'a> Declared<'a> {
    pub fn new(tenancy: &'a Tenancy, snapshot: &'a Snapshot) -> Self {
        let environment = |name: &Name| tenancy.partitions.get(name)?.environment.as_ref();
        let partitions = snapshot.partitions.values().filter_map(|it| Some((it, environment(&it.name)?)));
        let mut accounts_of = HashMap::<_, Vec<_>>::new();
        for account in snapshot.accounts.values() {
            account.users.iter().for_each(|user| accounts_of.entry(user).or_default().push(account));
        }
        let partitions = partitions.filter(|(_, environment)| provisioned(environment).next().is_some()).collect();
        Self { tenancy, snapshot, partitions, accounts_of }
    }

    /// Each claim that the site provides for the user.
    pub fn drifts(&self, user: &Name) -> Vec<(&'a ClaimView, Drift)> {
        let storage = &self.tenancy.storage;
        let claims: Vec<_> = storage.claims_of(user).filter(|claim| claim.provided && !claim.deleting).collect();
        let Some(identity) = self.tenancy.identity(user).filter(|_| !claims.is_empty()) else { return Vec::new() };
        let (mut wanted, mut moved) = (HashMap::<String, (u8, Provision)>::new(), HashMap::new());
        for (level, account, environment) in self.levels(user) {
            let values = Placeholders { identity, namespace: user, account, job: 0 };
            for mount in provisioned(environment) {
                let Some((name, Some(provision))) = storage.claim_for(mount, values) else { continue };
                let elsewhere = mount.claim_name().filter(|own| *own != name).zip(provision.directory());
                moved.extend(elsewhere);
                // As for `hpcq user add`, the narrowest level counts, and there the largest size.
                if wanted.get(&name).is_none_or(|(other, earlier)| (*other, size(earlier)) < (level, size(&provision)))
                {
                    wanted.insert(name, (level, provision));
                }
            }
        }
        let drift = |claim: &ClaimView| match (wanted.get(&claim.name), moved.get(claim.name.as_str())) {
            _ if claim.follows.as_deref() == Some(FOLLOWS_NOTHING) => Drift::default(),
            (Some((_, provision)), _) => compare(storage, claim, provision),
            (None, Some(directory)) => stays(
                format!("its mount now names {directory}, so jobs get another claim, and no files were moved"),
                "move them and delete this claim",
                FOLLOWS_NOTHING,
            ),
            (None, None) => Drift::default(),
        };
        claims.into_iter().map(|claim| (claim, drift(claim))).collect()
    }

    /// The environments that the user's jobs can have, each with its level and the account that it comes with.
    fn levels(&self, user: &Name) -> Vec<(u8, &'a str, &'a Environment)> {
        let accounts = self.accounts_of.get(user).map_or(&[][..], Vec::as_slice);
        let mut levels = Vec::from_iter(accounts.is_empty().then_some((0, "-", &self.tenancy.site)));
        for account in accounts.iter().copied() {
            let is_open = |Partition { access, .. }: &Partition| {
                access.users.as_ref().is_none_or(|users| users.contains(user))
                    && access.accounts.as_ref().is_none_or(|names| Catalog(self.snapshot).lists(names, account))
            };
            let open = self.partitions.iter().filter(|(partition, _)| is_open(partition));
            levels.push((0, &account.name, &self.tenancy.site));
            levels.extend(open.map(|(_, environment)| (1, &*account.name, *environment)));
            levels.extend(self.tenancy.accounts.get(&account.name).map(|own| (2, &*account.name, own)));
        }
        levels
    }
}

fn stays(cause: String, remedy: &str, follows: &str) -> Drift {
    let reason = format!("{cause}; {remedy}, or annotate it with {FOLLOWS}={follows} to keep it as it is");
    Drift { reason: Some(reason), ..Drift::default() }
}

fn compare(storage: &Storage, claim: &ClaimView, provision: &Provision) -> Drift {
    let is_directory = claim.volume == Some(volume_name(&claim.namespace, &claim.name));
    let (class, mode) = (provision.storage_class.as_ref(), format!("{:?}", provision.access_mode.unwrap_or_default()));
    let unchangeable = match provision.directory() {
        Some(directory) if !is_directory => Some(format!("the directory {directory}")),
        None if is_directory || class.is_some_and(|class| claim.class.as_ref() != Some(class)) => {
            Some(class.map_or("the default storage class".into(), |class| format!("the storage class {class}")))
        }
        _ => (!claim.modes.contains(&mode)).then(|| format!("the access mode {mode}")),
    };
    if let Some(wanted) = unchangeable {
        let cause = format!("its mount asks for {wanted}, and Kubernetes cannot change that in a claim");
        return stays(cause, "save its files and delete it, to get a new one", FOLLOWS_NOTHING);
    }
    let has_own_size = claim.follows.as_deref() == Some(FOLLOWS_ALL_BUT_SIZE);
    let Some(bytes) = size(provision).filter(|bytes| *bytes != claim.bytes && !has_own_size) else {
        return Drift { starts_to_follow: claim.follows.is_none(), ..Drift::default() };
    };
    let expands = claim.class.as_ref().and_then(|name| storage.classes.get(name)).is_some_and(|class| class.expands);
    let follow = format!("annotate it with {FOLLOWS}={FOLLOWS_PROVISION}");
    let (obstacle, remedy) = if is_directory {
        ("Kubernetes neither changes nor enforces the size of a directory", "set the file system's own quota")
    } else if bytes < claim.bytes {
        ("Kubernetes cannot shrink a volume", "save its files and delete it, to get a new one")
    } else if !expands {
        ("its storage class does not allow expansion", "set allowVolumeExpansion there")
    } else if claim.follows.as_deref() != Some(FOLLOWS_PROVISION) {
        ("this size may have been chosen for the user", follow.as_str())
    } else {
        // Only a bound claim can grow, and its binding brings it here again.
        return Drift { grow_to: claim.bound.then_some(bytes), ..Drift::default() };
    };
    let cause = format!("it has {} and its mount asks for {}, but {obstacle}", quantity(claim.bytes), quantity(bytes));
    stays(cause, remedy, FOLLOWS_ALL_BUT_SIZE)
}
