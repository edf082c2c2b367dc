//! The objects that keys are set in and refer to, found by the names that Slurm has for them.

use std::collections::{BTreeMap, BTreeSet};

use hpcq_types::text::excerpt;
use itertools::Itertools;
use jiff::Zoned;
use serde_json::{Value, json};

use super::names::{object_name, same};
use super::spec::put;

pub(crate) const ROOT: &str = "root";
/// A longer chain of parents is taken for a loop.
const MAX_DEPTH: usize = 64;
const LOGIN: &str = "hpcq.io/login";

/// In the order in which they are written, so that a name refers to something that exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub enum Kind {
    Namespace,
    Node,
    #[strum(to_string = "QOS")]
    Qos,
    Account,
    Partition,
    Reservation,
}

#[derive(Clone, Debug, Default)]
pub struct Objects {
    /// Times are read in its zone.
    pub(crate) now: Zoned,
    /// They are a cluster's, so a name that none of them has is a mistake. An import may lack some of its files.
    pub(crate) are_live: bool,
    all: BTreeMap<(Kind, String), Value>,
    /// An object's own name, by its `slurmName` or its login.
    second_names: BTreeMap<(Kind, String), String>,
    touched: BTreeSet<(Kind, String)>,
}

impl Objects {
    /// A cluster's objects, as its API server lists them.
    pub fn live(now: Zoned, listed: impl IntoIterator<Item = (Kind, Value)>) -> Self {
        let mut objects = Self { now, are_live: true, ..Self::default() };
        listed.into_iter().for_each(|(kind, object)| objects.insert(kind, object));
        objects
    }

    pub(crate) fn empty(now: Zoned) -> Self {
        Self { now, ..Self::default() }
    }

    /// Replaces any of the same name.
    pub fn insert(&mut self, kind: Kind, object: Value) {
        let name = object["metadata"]["name"].as_str().unwrap_or_default().to_owned();
        if let Some(second) = second_name(&object) {
            self.second_names.insert((kind, second.to_owned()), name.clone());
        }
        self.all.insert((kind, name), object);
    }

    pub(crate) fn create(&mut self, kind: Kind, name: &str, slurm_name: &str) {
        let mut object =
            json!({"apiVersion": "hpcq.io/v1alpha1", "kind": kind.to_string(), "metadata": {"name": name}, "spec": {}});
        put(&mut object, "spec.slurmName", (name != slurm_name).then_some(slurm_name));
        self.insert(kind, object);
        self.touched.insert((kind, name.to_owned()));
    }

    /// For one that somebody else has deleted.
    pub fn forget(&mut self, kind: Kind, name: &str) {
        self.all.remove(&(kind, name.to_owned()));
        self.second_names.retain(|(other, _), own| *other != kind || own != name);
    }

    pub(crate) fn remove(&mut self, kind: Kind, name: &str) {
        self.forget(kind, name);
        self.touched.insert((kind, name.to_owned()));
    }

    /// Null if there is none.
    pub fn get(&self, kind: Kind, name: &str) -> &Value {
        self.all.get(&(kind, name.to_owned())).unwrap_or(&Value::Null)
    }

    pub(crate) fn spec(&self, kind: Kind, name: &str) -> &Value {
        &self.get(kind, name)["spec"]
    }

    pub(crate) fn change(&mut self, kind: Kind, name: &str) -> &mut Value {
        self.touched.insert((kind, name.to_owned()));
        self.all.entry((kind, name.to_owned())).or_default()
    }

    /// Those that were created, removed or set, even to what they were.
    pub(crate) fn touched(&self) -> impl Iterator<Item = (Kind, &str)> {
        self.touched.iter().map(|(kind, name)| (*kind, name.as_str()))
    }

    pub(crate) fn of_kind(&self, kind: Kind) -> impl Iterator<Item = (&str, &Value)> {
        let from_first = self.all.range((kind, String::new())..);
        from_first.take_while(move |((other, _), _)| *other == kind).map(|((_, name), object)| (name.as_str(), object))
    }

    pub(crate) fn names(&self, kind: Kind) -> Vec<String> {
        self.of_kind(kind).map(|(name, _)| name.to_owned()).collect()
    }

    /// The name of the object that Slurm calls this. An exact match goes before one in another spelling.
    pub(crate) fn find(&self, kind: Kind, given: &str) -> Option<String> {
        let key = (kind, given.to_owned());
        if let Some(name) = self.second_names.get(&key) {
            return Some(name.clone());
        } else if self.all.contains_key(&key) {
            return Some(key.1);
        }
        let is_meant = |(name, object): &(&str, &Value)| match kind {
            Kind::Node => hpcq_types::short_name(name) == given,
            _ => same(second_name(object).unwrap_or(name), given),
        };
        self.of_kind(kind).filter(is_meant).exactly_one().ok().map(|(name, _)| name.to_owned())
    }

    pub(crate) fn slurm_name<'a>(&'a self, kind: Kind, name: &'a str) -> &'a str {
        second_name(self.get(kind, name)).unwrap_or(name)
    }

    /// What a field holds to refer to the object that Slurm calls this.
    pub(crate) fn reference(&self, kind: Kind, given: &str) -> Result<String, String> {
        let is_plain = |character: char| character.is_ascii_alphanumeric() || character == '_';
        match (self.find(kind, given), kind) {
            (Some(name), Kind::Namespace | Kind::Node) => Ok(name),
            (Some(name), _) => Ok(self.slurm_name(kind, &name).to_owned()),
            (None, Kind::Namespace)
                if !given.starts_with(is_plain) || !given.chars().all(|it| is_plain(it) || ".-@$".contains(it)) =>
            {
                Err(format!("{:?} is not a login", excerpt(given)))
            }
            // A user may be given an account before they are given a namespace.
            (None, Kind::Namespace) => match self.get(kind, &object_name(given)) {
                Value::Null => Ok(object_name(given)),
                _ => Err(format!("the namespace {} is another user's; add {given} first", object_name(given))),
            },
            (None, _) if self.are_live => Err(format!("there is no {kind} {}", excerpt(given))),
            (None, Kind::Partition) => Ok(given.to_owned()),
            (None, _) => Ok(given.to_ascii_lowercase()),
        }
    }

    /// An Account's name, its parent's, and so on.
    pub(crate) fn lineage(&self, account: &str) -> Vec<String> {
        let parent = |name: &String| self.find(Kind::Account, self.spec(Kind::Account, name)["parent"].as_str()?);
        std::iter::successors(Some(account.to_owned()), parent).take(MAX_DEPTH).collect()
    }
}

fn second_name(object: &Value) -> Option<&str> {
    object["spec"]["slurmName"].as_str().or(object["metadata"]["annotations"][LOGIN].as_str())
}
