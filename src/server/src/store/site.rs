//! Who may see what, as the controller last said.

use std::sync::{Arc, Mutex, PoisonError};

use hpcq_protocol::history::Site;
use sqlx::AnyConnection;

use super::{codec, nodes};
use crate::database::Database;
use crate::database::sql::sql;
use crate::error::Result;

/// The latest holds.
pub async fn store(connection: &mut AnyConnection, site: &Site) -> Result<()> {
    let upsert = "INSERT INTO site (id, since, body) VALUES (1, ?, ?)
        ON CONFLICT (id) DO UPDATE SET since = excluded.since, body = excluded.body WHERE site.since <= excluded.since";
    if sql(upsert).bind(site.at.as_microsecond()).bind(codec::encode(site)).run(connection).await? > 0 {
        nodes::keep_only(connection, &site.nodes, site.at).await?;
    }
    Ok(())
}

/// Reads the site for each caller, since another replica may have changed it, but decodes it only when it is new.
#[derive(Default)]
pub struct SiteCache(Mutex<(Vec<u8>, Arc<Site>)>);

impl SiteCache {
    pub async fn current(&self, database: &Database) -> Result<Arc<Site>> {
        let select = sql("SELECT body FROM site WHERE id = ?").bind(1_i64);
        let (body,): (Vec<u8>,) = select.optional(&mut *database.read().await?).await?.unwrap_or_default();
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if known.0 != body {
            let site = codec::decode_optional(&body)?.unwrap_or_default();
            *known = (body, Arc::new(site));
        }
        Ok(known.1.clone())
    }
}
