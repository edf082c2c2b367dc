//! `sacctmgr add`, `modify` and `delete`, and `scontrol create`, `update` and `delete` for all but jobs.
//!
//! `words` reads a command line into a `request`. The file for its entity changes a copy of the cluster's objects,
//! through the table in `keys`. What then differs is a list of [`Write`]s, so a command that fails has written nothing.

mod accounts;
mod nodes;
mod partitions;
mod qoses;
mod request;
mod reservations;
mod users;
mod words;
mod write;

use self::request::{Entity, Request, Session};
pub use self::write::Write;
use crate::keys::names::object_name;
use crate::keys::notes::{Effect, Note, Notes};
pub use crate::keys::objects::{Kind, Objects};
pub use crate::keys::table::ANNOTATIONS;
use crate::options::Error;
use crate::query::Given;

pub struct Edit(Request);

#[derive(Debug)]
pub struct Outcome {
    /// For standard output, in Slurm's words.
    pub answer: String,
    /// Where the effect differs from Slurm's.
    pub warnings: Vec<String>,
    /// With none, the command found nothing to act on, and fails as it does in Slurm.
    pub writes: Vec<Write>,
}

impl Edit {
    /// `None` if the command line is for something else, such as `show`.
    pub fn of_sacctmgr(given: &Given) -> Result<Option<Self>, Error> {
        Ok(words::sacctmgr(given)?.map(Self))
    }

    pub fn of_scontrol(given: &Given) -> Result<Option<Self>, Error> {
        Ok(words::scontrol(&given.operands)?.map(Self))
    }

    /// The kinds that `apply` must be given. Namespaces may be left out by a caller who may not list them.
    pub fn kinds(&self) -> Vec<Kind> {
        let needs_nodes = self.0.changes.has("Nodes");
        match self.0.entity {
            Entity::Node => vec![Kind::Node],
            Entity::Cluster => Vec::new(),
            Entity::Account | Entity::Qos => vec![Kind::Qos, Kind::Account, Kind::Partition],
            Entity::User => vec![Kind::Namespace, Kind::Qos, Kind::Account, Kind::Partition],
            Entity::Partition => [Kind::Qos, Kind::Account, Kind::Partition]
                .into_iter()
                .chain(needs_nodes.then_some(Kind::Node))
                .collect(),
            Entity::Reservation => {
                let kinds = [Kind::Namespace, Kind::Account, Kind::Partition, Kind::Reservation];
                kinds.into_iter().chain(needs_nodes.then_some(Kind::Node)).collect()
            }
        }
    }

    /// The Accounts that a change of users is confined to, for a manager who may read only their own.
    pub fn named_accounts(&self) -> Option<Vec<String>> {
        Some(self.0.condition("Account")?.iter().map(|name| object_name(name)).collect())
    }

    /// What Slurm says to a caller who lacks the right.
    pub fn denial(&self) -> String {
        match self.0.entity {
            Entity::Node | Entity::Partition | Entity::Reservation => self.0.failure("Invalid user id"),
            _ => "Error with request".to_owned(),
        }
    }

    /// `cluster` is this cluster's name, which only sacctmgr needs.
    pub fn apply(&self, before: &Objects, cluster: &str) -> Result<Outcome, Error> {
        let mut session =
            Session { request: self.0.clone(), cluster, objects: before.clone(), notes: Notes::default() };
        session.check_cluster()?;
        let answer = match self.0.entity {
            Entity::Account => accounts::edit(&mut session)?,
            Entity::Cluster => format!(" This cluster {cluster} already exists.  Not adding.\n"),
            Entity::Node => nodes::edit(&mut session)?,
            Entity::Partition => partitions::edit(&mut session)?,
            Entity::Qos => qoses::edit(&mut session)?,
            Entity::Reservation => reservations::edit(&mut session)?,
            Entity::User => users::edit(&mut session)?,
        };
        let Session { objects, notes: Notes(notes), .. } = session;
        if let Some(Note { subject, detail, .. }) = notes.iter().find(|note| note.effect != Effect::Differs) {
            let advice = if detail.is_empty() { "hpcq has no such setting" } else { detail };
            return Err(Error::new(
                format!("error: hpcq cannot honour {subject}"),
                format!("{advice}\nNothing has changed."),
            ));
        }
        let mut warnings: Vec<_> = notes.iter().map(|note| note.warning().text).collect();
        warnings.dedup();
        let write = |(kind, name): (Kind, &str)| Write {
            kind,
            name: name.to_owned(),
            before: before.get(kind, name).clone(),
            after: objects.get(kind, name).clone(),
        };
        Ok(Outcome { answer, warnings, writes: objects.touched().map(write).collect() })
    }
}
