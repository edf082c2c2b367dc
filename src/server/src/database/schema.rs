//! Numbered migrations. One that has been released never changes.

use sqlx::{AnyConnection, AssertSqlSafe, Executor};

use super::sql::{script, sql};
use crate::error::{Error, Result};

const MIGRATIONS: [&str; 3] = [
    include_str!("../../migrations/0001_history.sql"),
    include_str!("../../migrations/0002_step_bytes.sql"),
    include_str!("../../migrations/0003_search_indexes.sql"),
];
pub const VERSION: i64 = MIGRATIONS.len() as i64;

/// The migrations' words, and what SQLite and PostgreSQL call each.
const WORDS: [[&str; 3]; 3] = [
    ["BYTES", "BLOB", "BYTEA"],
    ["ROW_KEY", "INTEGER PRIMARY KEY AUTOINCREMENT", "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY"],
    ["CLUSTERED", "WITHOUT ROWID", ""],
];

pub async fn version(connection: &mut AnyConnection) -> Result<i64> {
    let (version,) = sql("SELECT COALESCE(MAX(version), 0) FROM migrations").one(connection).await?;
    Ok(version)
}

/// Runs in a transaction. It writes nothing to a database that is up to date, which may be full.
pub async fn migrate(connection: &mut AnyConnection, is_sqlite: bool) -> Result<()> {
    script(connection, "CREATE TABLE IF NOT EXISTS migrations (version BIGINT NOT NULL PRIMARY KEY)").await?;
    let found = version(connection).await?;
    if found > VERSION {
        return Err(Error::NewerSchema(found, VERSION));
    }
    for (version, text) in (1_i64..).zip(MIGRATIONS).skip(found.max(0) as usize) {
        let mut text = text.to_owned();
        for [word, sqlite, postgresql] in WORDS {
            text = text.replace(word, if is_sqlite { sqlite } else { postgresql });
        }
        // With no time limit, since a migration may rewrite a large table.
        connection.execute(AssertSqlSafe(text)).await?;
        sql("INSERT INTO migrations (version) VALUES (?)").bind(version).run(connection).await?;
    }
    Ok(())
}
