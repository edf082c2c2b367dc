//! Stores a batch, all of it or none.

use hpcq_protocol::history::Item;
use sqlx::AnyConnection;

use super::keys::now;
use super::{entries, nodes, requests, site};
use crate::database::{Database, Writer};
use crate::error::Result;

/// Gives the number of entries that were new.
pub async fn store_items(database: &Database, items: Vec<Item>) -> Result<u64> {
    let mut transaction = database.write(Writer::Records).await?;
    let stored = store(&mut transaction, items, true).await?;
    transaction.commit().await?;
    Ok(stored)
}

/// `has_pods`: the attempts have just ended, so their pods may still be there.
pub async fn store(connection: &mut AnyConnection, items: Vec<Item>, has_pods: bool) -> Result<u64> {
    let (mut ended, mut submissions, mut changes) = (Vec::new(), Vec::new(), Vec::new());
    for item in items {
        match item {
            Item::Entry(entry) => ended.push(*entry),
            Item::Submission(submission) => submissions.push((now(), *submission)),
            Item::Change(change) => changes.push(change),
            Item::Node(event) => nodes::store(connection, &event).await?,
            Item::Site(site) => site::store(connection, &site).await?,
        }
    }
    requests::store_submissions(connection, submissions).await?;
    requests::store_changes(connection, changes).await?;
    entries::store(connection, ended, has_pods).await
}
