//! Slurm's associations. One of an account is an Account's spec, and one of a user is an entry in that.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde_json::{Value, json};

use super::form::Done;
use super::notes::{Effect, Error, Notes};
use super::objects::{Kind, Objects};
use super::record::{Pair, Record};
use super::spec::{self, items, texts};
use super::table::{self, ACCOUNT, BUDGET, SHARES, USER};

pub(crate) const QOS_LIST: &str = "QOS|QOSLevel";
/// Every Slurm database has it.
pub(crate) const NORMAL: &str = "normal";

/// A user in an account, in all partitions or in one. Each name is that of an object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Member {
    pub account: String,
    pub namespace: String,
    /// As an Account refers to it.
    pub partition: Option<String>,
}

pub(crate) fn set_account(name: &str, record: &mut Record, objects: &mut Objects, notes: &mut Notes) -> Done {
    let (lists, has_default) = (record.split_off(QOS_LIST), record.has("DefaultQOS|DefQOS"));
    table::set(&ACCOUNT, Kind::Account, name, record, objects, notes)?;
    if has_default || !lists.pairs.is_empty() {
        let mut spec = objects.spec(Kind::Account, name).clone();
        Grants { objects, lineage: objects.lineage(name), user: None }.set(&lists, &mut spec)?;
        objects.change(Kind::Account, name)["spec"] = spec;
    }
    Ok(())
}

impl Member {
    pub fn everywhere(&self) -> Self {
        Self { partition: None, ..self.clone() }
    }

    fn list(&self) -> &'static str {
        if self.partition.is_some() { "userPartitions" } else { "users" }
    }

    fn is_entry(&self, entry: &Value) -> bool {
        entry["namespace"] == *self.namespace && entry["partition"].as_str() == self.partition.as_deref()
    }

    /// Null if the Account has none.
    pub fn entry<'a>(&self, objects: &'a Objects) -> &'a Value {
        let entries = items(&objects.spec(Kind::Account, &self.account)[self.list()]);
        entries.iter().find(|entry| self.is_entry(entry)).unwrap_or(&Value::Null)
    }

    /// An entry in `users` that says nothing is left out. One for a partition still counts its jobs apart.
    pub fn change_entry(&self, objects: &mut Objects, change: impl FnOnce(&mut Value)) {
        let mut entry = self.entry(objects).clone();
        entry["namespace"] = self.namespace.as_str().into();
        spec::put(&mut entry, "partition", self.partition.clone());
        change(&mut entry);
        let spec = &mut objects.change(Kind::Account, &self.account)["spec"];
        match items(&spec[self.list()]).iter().position(|entry| self.is_entry(entry)) {
            _ if entry.as_object().is_none_or(|fields| fields.len() < 2) => {
                spec::remove_items(spec, self.list(), |entry| self.is_entry(entry));
            }
            Some(index) => spec[self.list()][index] = entry,
            None => spec::push(&mut spec[self.list()], entry),
        }
    }

    pub fn is_listed(&self, objects: &Objects) -> bool {
        texts(&objects.spec(Kind::Account, &self.account)["namespaces"]).any(|name| name == self.namespace)
    }

    /// Returns whether it is new. A user whose associations all have a partition may use only those.
    pub fn add(&self, objects: &mut Objects) -> bool {
        let is_listed = self.is_listed(objects);
        let is_confined = !is_listed || !self.everywhere().entry(objects)["allowPartitions"].is_null();
        if !is_listed {
            spec::push(&mut objects.change(Kind::Account, &self.account)["spec"]["namespaces"], &*self.namespace);
        }
        let Some(partition) = &self.partition else {
            if is_listed && is_confined {
                self.change_entry(objects, |entry| spec::clear(entry, "allowPartitions"));
            }
            return is_confined;
        };
        if !self.entry(objects).is_null() {
            return false;
        } else if is_confined {
            self.everywhere().change_entry(objects, |entry| {
                spec::remove_items(entry, "allowPartitions", |own| own == partition);
                spec::push(&mut entry["allowPartitions"], partition.as_str());
            });
        }
        self.change_entry(objects, |_| {});
        true
    }

    /// Without a partition, the user leaves the account altogether.
    pub fn remove(&self, objects: &mut Objects) {
        let allowed = self.everywhere().entry(objects)["allowPartitions"].clone();
        match &self.partition {
            Some(partition) if allowed != json!([partition]) => {
                self.change_entry(objects, |entry| *entry = Value::Null);
                let is_this = |own: &Value| own == partition;
                self.everywhere().change_entry(objects, |entry| spec::remove_items(entry, "allowPartitions", is_this));
            }
            _ => {
                let spec = &mut objects.change(Kind::Account, &self.account)["spec"];
                spec::remove_items(spec, "namespaces", |name| *name == *self.namespace);
                for list in ["users", "userPartitions"] {
                    spec::remove_items(spec, list, |entry| entry["namespace"] == *self.namespace);
                }
            }
        }
    }

    pub fn set(&self, record: &mut Record, objects: &mut Objects, notes: &mut Notes) -> Done {
        if self.partition.is_some() {
            self.set_for_whole_account(record, objects, notes)?;
        }
        let mut entry = self.entry(objects).clone();
        let (lists, has_default) = (record.split_off(QOS_LIST), record.has("DefaultQOS|DefQOS"));
        let lineage = objects.lineage(&self.account);
        // A user has one field where Slurm has two limits, so the tighter of them is kept.
        let mut tighter = Vec::new();
        for (grp, max, field) in [
            ("GrpJobs", "MaxJobs", "runningJobs"),
            ("GrpSubmit|GrpSubmitJobs", "MaxSubmit|MaxSubmitJobs", "submittedJobs"),
        ] {
            let inherited = lineage.iter().find_map(|it| objects.spec(Kind::Account, it)["perUser"][field].as_u64());
            let (grp, max) = (record.clone().number(grp)?, record.clone().number(max)?);
            let most = max.map(u64::from).or(inherited.filter(|_| grp.is_some()));
            tighter.extend([grp.map(u64::from), most].into_iter().flatten().min().map(|most| (field, most)));
        }
        table::apply(&USER, record, &mut entry, objects, notes)?;
        tighter.into_iter().for_each(|(field, most)| entry["perUser"][field] = most.into());
        if has_default || !lists.pairs.is_empty() {
            Grants { objects, lineage, user: Some(&self.namespace) }.set(&lists, &mut entry)?;
        }
        self.change_entry(objects, |stored| {
            entry["namespace"] = stored["namespace"].take();
            spec::put(&mut entry, "partition", self.partition.clone());
            *stored = entry;
        });
        Ok(())
    }

    /// A user has one share and one budget in an account, whatever the partition.
    fn set_for_whole_account(&self, record: &mut Record, objects: &mut Objects, notes: &mut Notes) -> Done {
        let (mut shared, budgets) = (record.split_off(SHARES), record.split_off(BUDGET));
        shared.pairs.retain(|pair| !pair.is(&["1"]));
        if self.everywhere().entry(objects)["allowPartitions"] != json!([self.partition]) {
            shared.pairs.iter().for_each(|pair| pair.note(notes, "holds for the user's jobs in every partition"));
        }
        for pair in budgets.pairs {
            pair.add(notes, Effect::Loosens, "a user's budget is for the whole account; set it with no Partition");
        }
        self.everywhere().set(&mut shared, objects, notes)
    }
}

/// Works out an association's `qoses`, which says only how it differs from what it would inherit.
struct Grants<'a> {
    objects: &'a Objects,
    /// The account and those above it.
    lineage: Vec<String>,
    user: Option<&'a str>,
}

impl Grants<'_> {
    /// The specs that it inherits from, nearest first.
    fn above(&self) -> impl Iterator<Item = &Value> {
        let accounts = self.lineage.iter().skip(usize::from(self.user.is_none()));
        accounts.map(|name| self.objects.spec(Kind::Account, name))
    }

    fn stated(&self, spec: &Value, qos: &str) -> Option<bool> {
        spec["qoses"][qos].as_bool().or(spec["qoses"][self.objects.slurm_name(Kind::Qos, qos)].as_bool())
    }

    /// `None` if that depends on a user or a group that is not known here.
    fn inherited(&self, qos: &str) -> Option<bool> {
        if let Some(stated) = self.above().find_map(|spec| self.stated(spec, qos)) {
            return Some(stated);
        }
        let lists = self.objects.spec(Kind::Qos, qos);
        let is_above = |name| self.objects.find(Kind::Account, name).is_some_and(|name| self.lineage.contains(&name));
        let has_account = lists["allowAccounts"].is_null() || texts(&lists["allowAccounts"]).any(is_above);
        let has_user = match &lists["allowUsers"] {
            Value::Null => Some(true),
            users => self.user.map(|user| texts(users).any(|name| name == user)),
        };
        if !has_account { Some(false) } else { has_user.filter(|has| !has || lists["allowGroups"].is_null()) }
    }

    fn state(&self, spec: &mut Value, qos: &str, is_granted: bool) {
        spec::set_at(spec, &["qoses", qos], None);
        let differs = self.inherited(qos) != Some(is_granted);
        spec::set_at(spec, &["qoses", self.objects.slurm_name(Kind::Qos, qos)], differs.then(|| is_granted.into()));
    }

    fn set(&self, lists: &Record, spec: &mut Value) -> Done {
        let all = self.objects.names(Kind::Qos);
        for pair in &lists.pairs {
            let changes = changes(pair).map(|(name, is_granted)| match self.objects.find(Kind::Qos, name) {
                Some(qos) => Ok((qos, is_granted)),
                None => Err(pair.error(format!("You gave a bad qos '{name}'"))),
            });
            let changes: Vec<_> = changes.try_collect()?;
            if pair.sign().is_none() && pair.is_unset() {
                spec::clear(spec, "qoses");
            } else if replaces(pair) {
                all.iter().for_each(|qos| self.state(spec, qos, false));
            }
            changes.iter().for_each(|(qos, is_granted)| self.state(spec, qos, *is_granted));
        }
        let is_granted = |qos: &&String| self.stated(spec, qos).or_else(|| self.inherited(qos)) != Some(false);
        let granted: BTreeSet<_> = all.iter().filter(is_granted).collect();
        let default = [&*spec].into_iter().chain(self.above()).find_map(|spec| spec["defaultQos"].as_str());
        // On a cluster where jobs need no QOS, a first grant must not become the default.
        let is_whole_list = !self.objects.are_live || lists.pairs.iter().any(replaces);
        match (default.and_then(|name| self.objects.find(Kind::Qos, name)), granted.iter().exactly_one()) {
            (Some(default), _) if self.objects.are_live && !granted.contains(&default) => {
                let text = format!("the association would have no access to its default QOS, {default}");
                return Err(Error(format!("{text}; grant that QOS, or set another DefaultQOS")));
            }
            // In Slurm, an association's only QOS is its default.
            (None, Ok(only)) if is_whole_list && *only != NORMAL => {
                spec["defaultQos"] = self.objects.slurm_name(Kind::Qos, only).into()
            }
            _ => {}
        }
        Ok(())
    }
}

/// Whether a list of QOSes takes the place of what was granted before.
pub(crate) fn replaces(list: &Pair) -> bool {
    list.sign().is_none() && !list.is_unset() && !list.value.starts_with(['+', '-'])
}

/// Each QOS in `QOS=a,b`, `QOS+=a`, `QOS-=a` or `QOS=+a,-b`, and whether it is granted.
pub(crate) fn changes(list: &Pair) -> impl Iterator<Item = (&str, bool)> {
    let is_granted = |item: &str| list.sign() != Some('-') && !item.starts_with('-');
    list.items().filter(|_| !list.is_unset()).map(move |item| (item.trim_start_matches(['+', '-']), is_granted(item)))
}
