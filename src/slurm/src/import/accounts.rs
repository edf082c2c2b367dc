//! Slurm's associations, as Accounts and as who may use each QOS.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde_json::{Value, json};

use super::cluster::Cluster;
use super::dump::{Database, Entity, ROOT};
use super::output::{Error, Manifest, Notes, put};
use super::record::{Pair, Record};
use super::{limits, names, qoses};

/// A longer chain of parents is taken for a loop.
const MAX_DEPTH: usize = 64;

#[derive(Default)]
pub(super) struct Accounting {
    pub accounts: Vec<Manifest>,
    /// By Slurm's name.
    pub qoses: BTreeMap<String, Manifest>,
    /// For each account: itself, its parent, and so on up to the root.
    pub lineages: BTreeMap<String, Vec<String>>,
    pub default_qos: Option<String>,
}

/// What an association hands down to those below it.
#[derive(Clone)]
struct Inherited {
    limits: Value,
    qoses: BTreeSet<String>,
    default_qos: Option<String>,
}

impl Inherited {
    fn apply(&mut self, record: &mut Record, notes: &mut Notes) -> Result<(), Error> {
        let mut own = json!({});
        limits::inherited(record, &mut own, notes)?;
        for (field, value) in own.as_object().into_iter().flatten() {
            match value.as_object() {
                Some(group) => group.iter().for_each(|(limit, value)| self.limits[field][limit] = value.clone()),
                None => self.limits[field] = value.clone(),
            }
        }
        self.default_qos =
            record.take("DefaultQOS").map(|pair| pair.value.to_ascii_lowercase()).or(self.default_qos.take());
        let is_list =
            |pair: &mut Pair| ["qos", "qoslevel"].contains(&pair.key.to_ascii_lowercase().trim_end_matches(['+', '-']));
        for pair in record.pairs.extract_if(.., is_list) {
            if !pair.key.ends_with(['+', '-']) && !pair.value.starts_with(['+', '-']) && !pair.value.is_empty() {
                self.qoses.clear();
            }
            for item in pair.lowercase_items() {
                let name = item.trim_start_matches(['+', '-']);
                if pair.key.ends_with('-') || item.starts_with('-') {
                    self.qoses.remove(name)
                } else {
                    self.qoses.insert(name.to_owned())
                };
            }
        }
        Ok(())
    }
}

pub(super) fn read(database: Database, cluster: &Cluster, notes: &mut Notes) -> Result<Accounting, Error> {
    let Database { qoses, mut accounts, mut users } = database;
    users.retain(|(user, account), _| user != ROOT || account != ROOT);
    if users.is_empty() {
        notes.general("no user has an account, and a job needs one; give the output of sacctmgr dump with --accounts");
        if accounts.is_empty() && qoses.is_empty() {
            return Ok(Accounting::default());
        }
    }
    accounts.entry(ROOT.to_owned()).or_default();
    let lineages = lineages(&mut accounts)?;
    let account_names = names::distinct(accounts.keys());
    let namespaces = names::distinct(users.keys().map(|(user, _)| user));
    for (user, namespace) in namespaces.iter().filter(|(user, namespace)| user != namespace) {
        notes.general(format!("user {user} is the namespace {namespace}"));
    }

    let start = Inherited { limits: json!({}), qoses: BTreeSet::from([qoses::NORMAL.to_owned()]), default_qos: None };
    let (mut by_account, mut specs) = (BTreeMap::<&str, Inherited>::new(), BTreeMap::new());
    let parents: BTreeSet<_> = lineages.values().filter_map(|lineage| lineage.get(1)).collect();
    for (name, lineage) in lineages.iter().sorted_by_key(|(_, lineage)| lineage.len()) {
        let Entity { mut record, origin } = accounts.remove(name).unwrap_or_default();
        let mut inherited = lineage.get(1).and_then(|parent| by_account.get(parent.as_str())).unwrap_or(&start).clone();
        inherited.apply(&mut record, notes)?;
        let mut spec = inherited.limits.clone();
        put(&mut spec, "parent", lineage.get(1).filter(|parent| *parent != ROOT).cloned());
        put(&mut spec, "shares", shares(&mut record, notes)?);
        limits::group(&mut record, &mut spec, "total", notes)?;
        put(&mut spec, "budget.coreHours", budget(&mut record, notes)?);
        if parents.contains(name) && (spec.get("total").is_some() || spec.get("budget").is_some()) {
            let text = format!("the Grp limits of {name} bind its own jobs only, not those of the accounts below it");
            notes.add(&origin, text);
        }
        record.take("Description|Organization|Comment|Classification");
        record.finish(notes);
        by_account.insert(name, inherited);
        specs.insert(name.clone(), (spec, origin));
    }

    let (mut associations, mut defaults) = (Vec::new(), BTreeMap::<String, (BTreeSet<String>, Option<String>)>::new());
    for ((user, account), Entity { mut record, origin }) in users {
        let (Some((spec, _)), Some(inherited), Some(namespace)) =
            (specs.get_mut(&account), by_account.get(account.as_str()), namespaces.get(&user))
        else {
            return Err(Error::new(&origin, format!("user {user} is in the account {account}, which no line defines")));
        };
        let mut own = Inherited { limits: json!({}), ..inherited.clone() };
        own.apply(&mut record, notes)?;
        put(&mut own.limits, "shares", shares(&mut record, notes)?);
        limits::group(&mut record, &mut own.limits, "perUser", notes)?;
        push(&mut spec["namespaces"], namespace.as_str().into());
        if own.limits != json!({}) {
            own.limits["namespace"] = namespace.as_str().into();
            push(&mut spec["users"], own.limits);
        }
        let (open, default) = defaults.entry(user).or_default();
        open.insert(account.clone());
        *default = record.take("DefaultAccount").map(|pair| pair.value.to_ascii_lowercase()).or(default.take());
        record.take("Comment");
        record.finish(notes);
        let only_qos = own.qoses.iter().exactly_one().ok().cloned();
        let default = own.default_qos.or(only_qos).unwrap_or_else(|| qoses::NORMAL.to_owned());
        associations.push(qoses::Association { namespace: namespace.clone(), account, qoses: own.qoses, default });
    }
    for account in choose_defaults(&defaults, notes) {
        specs.get_mut(account).into_iter().for_each(|(spec, _)| spec["default"] = true.into());
    }

    // The root is only the top of the tree, unless somebody charges it.
    specs.retain(|name, (spec, _)| name != ROOT || spec.get("namespaces").is_some());
    let mut accounts = Vec::new();
    for (name, (spec, origin)) in specs {
        accounts.push(Manifest::new("Account", account_names.get(&name).unwrap_or(&name), &name, spec, &origin));
    }
    let (qoses, default_qos) = qoses::read(qoses, &associations, cluster, notes)?;
    Ok(Accounting { accounts, qoses, lineages, default_qos: Some(default_qos) })
}

fn push(list: &mut Value, item: Value) {
    match list.as_array_mut() {
        Some(items) => items.push(item),
        None => *list = json!([item]),
    }
}

fn lineages(accounts: &mut BTreeMap<String, Entity>) -> Result<BTreeMap<String, Vec<String>>, Error> {
    let parent = |entity: &mut Entity| {
        entity.record.take("Parent").map_or(ROOT.to_owned(), |pair| pair.value.to_ascii_lowercase())
    };
    let parents: BTreeMap<_, _> = accounts.iter_mut().map(|(name, entity)| (name.clone(), parent(entity))).collect();
    let lineage = |(name, Entity { origin, .. }): (&String, &Entity)| {
        let mut lineage = vec![name.clone()];
        while let Some(last) = lineage.last().filter(|last| *last != ROOT) {
            if lineage.len() > MAX_DEPTH {
                return Err(Error::new(origin, format!("the parents of {name} form a loop")));
            }
            let unknown = || Error::new(origin, format!("{name} is under the account {last}, which no line defines"));
            lineage.push(parents.get(last).ok_or_else(unknown)?.clone());
        }
        Ok((name.clone(), lineage))
    };
    accounts.iter().map(lineage).collect()
}

/// The fair-share weight, unless it is the default of 1.
fn shares(record: &mut Record, notes: &mut Notes) -> Result<Option<u32>, Error> {
    // A dump writes `parent` as the largest number.
    match record.take("Fairshare|Share|Shares") {
        Some(pair) if pair.is(&["parent", "2147483647"]) => {
            pair.note(notes, "is not carried over: it has one share of its own");
            Ok(None)
        }
        pair => Ok(pair.map_or(Ok(None), |pair| pair.number())?.filter(|shares| *shares != 1)),
    }
}

/// `GrpTRESMins` in hours: its limit on billing, or else its limit on CPUs.
fn budget(record: &mut Record, notes: &mut Notes) -> Result<Option<f64>, Error> {
    let Some(list) = record.take("GrpTRESMins") else { return Ok(None) };
    let items = list.lowercase_items();
    let find = |name: &str| items.iter().find_map(|item| Some((item, item.strip_prefix(name)?)));
    let chosen = find("billing=").or_else(|| find("cpu="));
    items.iter().filter(|item| chosen.is_none_or(|(used, _)| used != *item)).for_each(|item| list.skip(notes, item));
    let Some((_, minutes)) = chosen.filter(|(_, minutes)| *minutes != "-1") else { return Ok(None) };
    let minutes: u64 = minutes.parse().map_err(|_| list.error("write whole minutes, such as billing=60000"))?;
    list.note(notes, "becomes a budget with nothing spent, in which usage never fades");
    Ok(Some((minutes as f64 / 60.0 * 1000.0).round() / 1000.0))
}

/// The accounts to mark as `default`. Slurm has a default account for each user, and hpcq a mark on the account.
fn choose_defaults<'a>(
    users: &'a BTreeMap<String, (BTreeSet<String>, Option<String>)>,
    notes: &mut Notes,
) -> BTreeSet<&'a String> {
    let with_a_choice = || users.iter().filter(|(_, (open, _))| open.len() > 1);
    let marked: BTreeSet<_> = with_a_choice().filter_map(|(_, (_, default))| default.as_ref()).collect();
    for (user, (open, default)) in with_a_choice() {
        if !open.iter().filter(|account| marked.contains(account)).eq(default) || default.is_none() {
            notes.general(format!("the default account of {user} is not carried over; they can set SBATCH_ACCOUNT"));
        }
    }
    marked
}
