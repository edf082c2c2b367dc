//! Past usage, as Adjustments that count for budgets and for fair share.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};

use super::conf::{self, Reader};
use super::sshare::{self, COMMAND, Row};
use crate::keys::association::Member;
use crate::keys::notes::{Effect, Error, Notes};
use crate::keys::objects::{Kind, Objects, ROOT};
use crate::keys::record::Pair;
use crate::keys::spec::{items, put};
use crate::options::Origin;

/// An Account's name, and a user's namespace or else none.
type Owner = (String, Option<String>);

#[derive(Clone, Default)]
struct Used {
    billing_seconds: u64,
    gpu_minutes: u64,
    origin: Origin,
}

pub(super) fn read(
    path: Option<&Path>,
    read: Reader,
    objects: &Objects,
    notes: &mut Notes,
) -> Result<Vec<(Value, Origin)>, Error> {
    let Some(path) = path else {
        if budgets(objects).next().is_some() {
            notes.general(format!("budgets start with nothing spent; give the output of {COMMAND} with --usage"));
        }
        return Ok(Vec::new());
    };
    let rows = sshare::rows(path, &conf::text(path, &Origin::CommandLine, read)?)?;
    let has_gpus = rows.iter().all(|row| row.gpu_minutes.is_some());
    let totals = totals(rows, objects)?;
    for (owner, budget) in budgets(objects) {
        let subject = owner.1.iter().fold(owner.0.clone(), |account, user| format!("{user} in {account}"));
        let lacks =
            |key| (Pair::new(key, "", &Origin::CommandLine), format!("{} lacks it; use {COMMAND}", path.display()));
        let missing = match totals.contains_key(&owner) {
            false => Some(lacks("RawUsage")),
            true => (!has_gpus && !budget["gpuHours"].is_null()).then(|| lacks("GrpTRESRaw")),
        };
        if let Some((pair, advice)) = missing {
            pair.add_about(notes, Effect::Loosens, &format!("what {subject} has spent"), &advice);
        }
    }
    // An account's row counts all below it, and so does an Adjustment. What is left over is that of former users.
    let mut own = totals.clone();
    for ((account, user), used) in &totals {
        let above = objects.lineage(account).into_iter().skip(usize::from(user.is_none())).map(|name| (name, None));
        let nearest = above.into_iter().find(|owner| totals.contains_key(owner));
        if let Some(above) = nearest.and_then(|owner| own.get_mut(&owner)) {
            above.billing_seconds = above.billing_seconds.saturating_sub(used.billing_seconds);
            above.gpu_minutes = above.gpu_minutes.saturating_sub(used.gpu_minutes);
        }
    }
    let spent = own.into_iter().filter(|(_, used)| used.billing_seconds > 0 || used.gpu_minutes > 0);
    Ok(spent.map(|(owner, used)| (adjustment(owner, &used, objects), used.origin)).collect())
}

fn budgets(objects: &Objects) -> impl Iterator<Item = (Owner, &Value)> {
    objects.of_kind(Kind::Account).flat_map(|(name, account)| {
        let holders = [&account["spec"]].into_iter().chain(items(&account["spec"]["users"]));
        let limited = holders.filter(|it| ["coreHours", "gpuHours"].iter().any(|unit| !it["budget"][unit].is_null()));
        limited.map(move |it| ((name.to_owned(), it["namespace"].as_str().map(String::from)), &it["budget"]))
    })
}

/// A user has a row for each partition that they have an association for.
fn totals(rows: Vec<Row>, objects: &Objects) -> Result<BTreeMap<Owner, Used>, Error> {
    let mut totals = BTreeMap::<Owner, Used>::new();
    for Row { account, user, billing_seconds, gpu_minutes, origin } in rows {
        let name = match objects.find(Kind::Account, &account) {
            Some(name) => name,
            None if account == ROOT => continue,
            None => {
                return Err(Error::new(&origin, format!("no file defines the account {account:?}; see --accounts")));
            }
        };
        let member = |namespace| Member { account: name.clone(), namespace, partition: None };
        let namespace = match user.map(|user| objects.find(Kind::Namespace, &user).map(member)) {
            Some(Some(member)) if member.is_listed(objects) => Some(member.namespace),
            Some(_) => continue,
            None if totals.contains_key(&(name.clone(), None)) => {
                return Err(Error::new(&origin, format!("the account {account} is listed twice")));
            }
            None => None,
        };
        let used = totals.entry((name, namespace)).or_insert_with(|| Used { origin, ..Used::default() });
        used.billing_seconds = used.billing_seconds.saturating_add(billing_seconds);
        used.gpu_minutes = used.gpu_minutes.saturating_add(gpu_minutes.unwrap_or(0));
    }
    Ok(totals)
}

fn adjustment((account, user): Owner, used: &Used, objects: &Objects) -> Value {
    let hours = |amount: u64, in_an_hour: f64| (amount > 0).then(|| (amount as f64 / in_an_hour * 1e6).round() / 1e6);
    let name = user.iter().fold(format!("slurm-usage.{account}"), |start, user| format!("{start}.{user}"));
    let time = objects.now.timestamp().strftime("%FT%TZ").to_string();
    let mut spec = json!({"account": account, "time": time, "reason": "usage under Slurm", "author": "hpcq import"});
    put(&mut spec, "coreHours", hours(used.billing_seconds, 3600.0));
    put(&mut spec, "gpuHours", hours(used.gpu_minutes, 60.0));
    put(&mut spec, "fairShareCoreHours", hours(used.billing_seconds, 3600.0).filter(|_| user.is_some()));
    // The controller may see it before it sees the accounts' parents.
    put(&mut spec, "above", Some(objects.lineage(&account).split_off(1)).filter(|above| !above.is_empty()));
    put(&mut spec, "user", user);
    json!({"apiVersion": "hpcq.io/v1alpha1", "kind": "Adjustment", "metadata": {"name": name}, "spec": spec})
}
