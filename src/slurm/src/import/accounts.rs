//! Slurm's associations, as Accounts.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use jiff::tz::TimeZone;
use serde_json::json;

use super::cluster::Cluster;
use super::dump::{Database, Entity};
use crate::keys::association::{Member, set_account};
use crate::keys::names;
use crate::keys::notes::{Effect, Error, Notes};
use crate::keys::objects::{Kind, Objects, ROOT};
use crate::keys::spec::{clear, items, put};
use crate::keys::table::SHARES;
use crate::options::Origin;

/// With more users than this whose default it is, an account is marked as a whole, since it has room for only 1,000
/// entries.
const MOST_MARKED_USERS: usize = 200;

/// Makes the tree of accounts, with no terms yet, and gives each user a namespace.
pub(super) fn create(database: &mut Database, objects: &mut Objects, notes: &mut Notes) -> Result<(), Error> {
    database.users.retain(|(user, account, _), _| user != ROOT || account != ROOT);
    if database.users.is_empty() {
        notes.general("no user has an account, and a job needs one; give the output of sacctmgr dump with --accounts");
        if database.accounts.is_empty() && database.qoses.is_empty() {
            return Ok(());
        }
    }
    let root = database.accounts.entry(ROOT.to_owned()).or_default();
    root.record.take(&format!("Parent|{SHARES}"));
    let account_names = names::distinct(database.accounts.keys());
    for (slurm_name, Entity { record, origin }) in &mut database.accounts {
        let parent = record.take("Parent").map_or(ROOT.to_owned(), |pair| pair.value.to_ascii_lowercase());
        if !account_names.contains_key(&parent) {
            return Err(Error::new(
                origin,
                format!("{slurm_name} is under the account {parent}, which no line defines"),
            ));
        }
        let name = account_names.get(slurm_name).unwrap_or(slurm_name);
        objects.create(Kind::Account, name, slurm_name);
        put(objects.change(Kind::Account, name), "spec.parent", (name != ROOT).then_some(parent));
    }
    for ((slurm_name, Entity { origin, .. }), name) in database.accounts.iter().zip(account_names.values()) {
        if objects.lineage(name).last().is_none_or(|top| top != ROOT) {
            return Err(Error::new(origin, format!("the parents of {slurm_name} form a loop")));
        }
    }
    for (user, namespace) in names::distinct(database.users.keys().map(|(user, ..)| user)) {
        if user != namespace {
            notes.general(format!("user {user} is the namespace {namespace}"));
        }
        objects
            .insert(Kind::Namespace, json!({"metadata": {"name": namespace, "annotations": {"hpcq.io/login": user}}}));
    }
    Ok(())
}

pub(super) fn read(
    database: &mut Database,
    cluster: &Cluster,
    objects: &mut Objects,
    notes: &mut Notes,
) -> Result<Vec<(Kind, String, Origin)>, Error> {
    let accounts = std::mem::take(&mut database.accounts).into_iter();
    let mut accounts: Vec<_> =
        accounts.filter_map(|(name, it)| Some((objects.find(Kind::Account, &name)?, it))).collect();
    let mut made: Vec<_> = accounts.iter().map(|(name, it)| (Kind::Account, name.clone(), it.origin.clone())).collect();
    // A grant of a QOS is written only where it differs from the parent's, so parents go first.
    accounts.sort_by_cached_key(|(name, _)| objects.lineage(name).len());
    for (name, Entity { mut record, .. }) in accounts {
        set_account(&name, &mut record, objects, notes)?;
        record.finish(notes, Effect::Loosens);
    }
    let mut memberships = BTreeMap::<String, BTreeSet<Member>>::new();
    for ((user, account, partition), Entity { mut record, origin }) in std::mem::take(&mut database.users) {
        let (Some(account), Some(namespace)) =
            (objects.find(Kind::Account, &account), objects.find(Kind::Namespace, &user))
        else {
            return Err(Error::new(&origin, format!("user {user} is in the account {account}, which no line defines")));
        };
        let partition = partition.map(|name| objects.reference(Kind::Partition, &name).unwrap_or(name));
        let member = Member { account, namespace, partition };
        member.add(objects);
        member.set(&mut record, objects, notes)?;
        record.finish(notes, Effect::Loosens);
        memberships.entry(user).or_default().insert(member.everywhere());
    }
    mark_defaults(&memberships, &database.default_accounts, objects, notes);

    // The root is only the top of the tree, unless it has terms or users of its own.
    if *objects.spec(Kind::Account, ROOT) == json!({}) {
        objects.remove(Kind::Account, ROOT);
        made.retain(|(_, name, _)| name != ROOT);
        for (_, name, _) in &made {
            if objects.spec(Kind::Account, name)["parent"] == ROOT {
                clear(objects.change(Kind::Account, name), "spec.parent");
            }
        }
    }
    if let Some(renewal) = cluster.renewal {
        made.iter().for_each(|(_, name, _)| renew(name, renewal, objects));
    }
    Ok(made)
}

/// Only a user with several accounts needs a default.
fn mark_defaults(
    memberships: &BTreeMap<String, BTreeSet<Member>>,
    defaults: &BTreeMap<String, String>,
    objects: &mut Objects,
    notes: &mut Notes,
) {
    let mut marked = Vec::new();
    for (user, members) in memberships.iter().filter(|(_, members)| members.len() > 1) {
        let default = defaults.get(user).and_then(|name| objects.find(Kind::Account, name));
        match members.iter().find(|member| Some(&member.account) == default.as_ref()) {
            Some(member) => marked.push(member),
            None => notes.general(format!("{user} is not in their default account, so their jobs must name one")),
        }
    }
    let counts = marked.iter().counts_by(|member| &member.account).into_iter();
    let common = counts.filter(|(_, count)| *count > MOST_MARKED_USERS).max_by_key(|(name, count)| (*count, *name));
    let common = common.map(|(name, _)| name);
    for member in &marked {
        if Some(&member.account) == common {
            objects.change(Kind::Account, &member.account)["spec"]["default"] = true.into();
        } else {
            member.change_entry(objects, |entry| entry["default"] = true.into());
        }
    }
}

/// Slurm's periods follow the calendar. A user's budget renews with the account's, so that needs periods too.
fn renew(name: &str, (renewal, months): (&str, i8), objects: &mut Objects) {
    let today = objects.now.with_time_zone(TimeZone::UTC);
    let start = format!("{}-{:02}-01", today.year(), (today.month() - 1) / months * months + 1);
    let spec = &mut objects.change(Kind::Account, name)["spec"];
    let users = spec.get("users").map(items).unwrap_or_default();
    if spec.get("budget").is_some() || users.iter().any(|user| user.get("budget").is_some()) {
        put(spec, "budget.start", Some(start));
        put(spec, "budget.renew", Some(renewal));
    }
}

/// The namespaces that manage each Account. A coordinator also manages the accounts below theirs.
pub(super) fn managers(database: &Database, objects: &Objects, notes: &mut Notes) -> BTreeMap<String, Vec<String>> {
    let mut managers = BTreeMap::new();
    for (name, _) in objects.of_kind(Kind::Account).filter(|_| !database.coordinators.is_empty()) {
        let above = objects.lineage(name);
        let logins = above.iter().filter_map(|name| database.coordinators.get(objects.slurm_name(Kind::Account, name)));
        let users = logins.flatten().filter_map(|login| objects.reference(Kind::Namespace, login).ok());
        managers.extend(Some((name.to_owned(), users.sorted().dedup().collect_vec())).filter(|(_, it)| !it.is_empty()));
    }
    if !managers.is_empty() {
        notes.general("coordinators are in rbac.accountManagers; check that Kubernetes knows them by those names");
    }
    managers
}
