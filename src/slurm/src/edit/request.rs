//! What a command asks for, and the state that it works on.

use hpcq_types::text::excerpt;

use crate::keys::names::object_name;
use crate::keys::notes::{self, Notes};
use crate::keys::objects::{Kind, Objects};
use crate::keys::record::Record;
use crate::keys::table::{self, Table};
use crate::options::Error;
use crate::query::this_cluster;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Verb {
    Add,
    Modify,
    Delete,
}

#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub(super) enum Entity {
    Account,
    Cluster,
    Node,
    Partition,
    Qos,
    Reservation,
    User,
}

#[derive(Clone)]
pub(super) struct Request {
    pub verb: Verb,
    pub entity: Entity,
    /// The conditions, each under one spelling: `Name`, `Account`, `Partition`, `Parent` or `Cluster`.
    pub chosen: Record,
    /// Each is a key that the entity has.
    pub changes: Record,
}

impl Request {
    /// The items of a condition, if it is given.
    pub fn condition(&self, key: &str) -> Option<Vec<String>> {
        let mut pairs = self.chosen.pairs.iter().filter(|pair| pair.key == key).peekable();
        pairs.peek()?;
        Some(pairs.flat_map(|pair| pair.items()).map(String::from).collect())
    }

    pub fn names(&self) -> Vec<String> {
        self.condition("Name").unwrap_or_default()
    }

    /// How scontrol words a refusal by Slurm's controller.
    pub fn failure(&self, cause: &str) -> String {
        let (entity, name) = (self.entity, excerpt(&self.names().join(",")));
        match (self.verb, entity) {
            (Verb::Add, _) => format!("Error creating the {entity}: {cause}"),
            (Verb::Modify, _) => format!("slurm_update error: {cause}"),
            (Verb::Delete, Entity::Partition) => format!("delete_partition PartitionName={name}: {cause}"),
            (Verb::Delete, _) => format!("delete_reservation ReservationName={name}: {cause}"),
        }
    }
}

pub(super) struct Session<'a> {
    pub request: Request,
    pub cluster: &'a str,
    pub objects: Objects,
    pub notes: Notes,
}

impl From<notes::Error> for Error {
    fn from(error: notes::Error) -> Self {
        Self::new(format!("error: {error}"), "Nothing has changed.")
    }
}

impl Session<'_> {
    pub fn check_cluster(&self) -> Result<(), Error> {
        let key = if self.request.entity == Entity::Cluster { "Name" } else { "Cluster" };
        this_cluster(&self.request.condition(key).unwrap_or_default().join(","), self.cluster)
    }

    /// The objects that a condition names, or `None` if it is not given. A name that matches nothing is noted.
    pub fn matching(&mut self, key: &str, kind: Kind) -> Option<Vec<String>> {
        let mut found = Vec::new();
        for given in self.request.condition(key)? {
            match self.objects.find(kind, &given) {
                Some(name) if found.contains(&name) => {}
                Some(name) => found.push(name),
                None => self.notes.general(format!("there is no {kind} {}", excerpt(&given))),
            }
        }
        Some(found)
    }

    /// Makes an object that Slurm calls this, and returns its own name.
    pub fn create(&mut self, kind: Kind, slurm_name: &str) -> Result<String, Error> {
        let name = object_name(slurm_name);
        if !self.objects.get(kind, &name).is_null() {
            let advice = format!("its {kind} would be called {name}, as another is already; choose another name");
            return Err(Error::new(format!("error: Invalid name: {}", excerpt(slurm_name)), advice));
        }
        self.objects.create(kind, &name, slurm_name);
        Ok(name)
    }

    /// Sets those of the changes that the table has.
    pub fn set(&mut self, table: &Table, kind: Kind, name: &str) -> Result<(), Error> {
        Ok(table::set(table, kind, name, &mut self.request.changes.clone(), &mut self.objects, &mut self.notes)?)
    }

    /// A heading, and under it each object as Slurm calls it.
    pub fn listed(&self, heading: &str, kind: Kind, names: &[String]) -> String {
        names
            .iter()
            .fold(format!(" {heading}\n"), |text, name| text + "  " + self.objects.slurm_name(kind, name) + "\n")
    }

    /// The start of the line by which sacctmgr names an association.
    pub fn association(&self, account: &str) -> String {
        format!("  C = {:<10} A = {:<20}", self.cluster, self.objects.slurm_name(Kind::Account, account))
    }
}
