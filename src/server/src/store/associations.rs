//! A user in an account, by which entries and rollups are found.

use std::collections::HashMap;

use hpcq_protocol::history::Entry;
use itertools::Itertools;
use sqlx::AnyConnection;

use super::keys::{Digest, cut};
use crate::database::sql::{Value, insert, marks, sql};
use crate::error::{Error, Result};

const LONGEST_NAME: usize = 253;
const MOST_USERS_ASKED: usize = 5000;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Association {
    pub namespace: String,
    pub login: String,
    uid: i64,
    /// Empty if the job had none.
    account: String,
}

impl Association {
    pub fn of(entry: &Entry) -> Self {
        let (user, name) = (&entry.job.user, |text: &str| cut(text, LONGEST_NAME).to_owned());
        let account = name(entry.part.account.as_deref().unwrap_or_default());
        Self { namespace: name(&user.namespace), login: name(&user.login), uid: user.uid.into(), account }
    }

    /// A digest, so that no replica has to look it up.
    pub fn id(&self) -> i64 {
        Digest::of(&format!("{}\0{}\0{}\0{}", self.namespace, self.login, self.uid, self.account)).as_number()
    }

    pub fn account(&self) -> Option<&str> {
        Some(self.account.as_str()).filter(|account| !account.is_empty())
    }

    /// An empty list admits all.
    pub fn is_among(&self, users: &[String], accounts: &[String]) -> bool {
        let is_user = |user: &String| *user == self.login || *user == self.namespace || user.parse() == Ok(self.uid);
        (users.is_empty() || users.iter().any(is_user)) && is_named(self.account(), accounts)
    }
}

/// Whether `names` is empty or has that Slurm name, in any case and with `_` for `-`.
pub fn is_named(name: Option<&str>, names: &[String]) -> bool {
    let plain = |byte: u8| if byte == b'_' { b'-' } else { byte.to_ascii_lowercase() };
    let is_same = |other: &String| name.is_some_and(|name| name.bytes().map(plain).eq(other.bytes().map(plain)));
    names.is_empty() || names.iter().any(is_same)
}

pub async fn store(connection: &mut AnyConnection, associations: Vec<Association>) -> Result<()> {
    let row = |it: Association| {
        let [namespace, login, account] = [&it.namespace, &it.login, &it.account].map(|name| name.as_str().into());
        vec![it.id().into(), namespace, login, it.uid.into(), account]
    };
    let rows = associations.into_iter().unique().map(row).collect();
    insert(connection, "associations (id, namespace, login, uid, account)", rows, "ON CONFLICT DO NOTHING").await
}

/// By id. With no `users`, all.
pub async fn of_users(connection: &mut AnyConnection, users: &[String]) -> Result<HashMap<i64, Association>> {
    if users.len() > MOST_USERS_ASKED {
        return Err(Error::Invalid(format!("a question may name at most {MOST_USERS_ASKED} users")));
    }
    let names = Vec::from_iter(users.iter().map(|user| Value::from(user.as_str())));
    let uids = users.iter().filter_map(|user| user.parse().ok()).chain([-1_i64]).join(", ");
    let filter = match marks(users.len()) {
        marks if marks.is_empty() => marks,
        marks => format!("WHERE namespace IN ({marks}) OR login IN ({marks}) OR uid IN ({uids})"),
    };
    let select = sql(format!("SELECT id, namespace, login, uid, account FROM associations {filter}"));
    let mut found = HashMap::new();
    let take = |(id, namespace, login, uid, account): (i64, String, String, i64, String)| {
        found.insert(id, Association { namespace, login, uid, account });
    };
    select.bind_all(names.clone()).bind_all(names).each(connection, take).await?;
    Ok(found)
}
