//! Statements that both databases take. They are written with `?` for each value.

use std::time::Duration;

use futures::TryStreamExt;
use itertools::Itertools;
use sqlx::any::{AnyArguments, AnyRow};
use sqlx::query::Query;
use sqlx::{Any, AnyConnection, AssertSqlSafe, Executor, FromRow};

use crate::error::{Error, Result};

/// A database that hangs must not hang its callers.
const PATIENCE: Duration = Duration::from_secs(60);
const ROWS_AT_ONCE: usize = 200;

#[derive(Clone)]
pub enum Value {
    Integer(i64),
    Text(String),
    Bytes(Vec<u8>),
}

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Self::Integer(number)
    }
}

impl From<bool> for Value {
    fn from(flag: bool) -> Self {
        Self::Integer(flag.into())
    }
}

impl From<&str> for Value {
    /// PostgreSQL refuses NUL in a text.
    fn from(text: &str) -> Self {
        Self::Text(text.replace('\0', "\u{fffd}"))
    }
}

impl From<Vec<u8>> for Value {
    fn from(bytes: Vec<u8>) -> Self {
        Self::Bytes(bytes)
    }
}

pub trait Columns: for<'row> FromRow<'row, AnyRow> + Send {}
impl<Tuple: for<'row> FromRow<'row, AnyRow> + Send> Columns for Tuple {}

pub struct Sql {
    text: String,
    values: Vec<Value>,
}

/// Only our own words and integers may be formatted into `text`. Anything else is bound.
pub fn sql(text: impl Into<String>) -> Sql {
    Sql { text: text.into(), values: Vec::new() }
}

/// `?, ?, ?`
pub fn marks(count: usize) -> String {
    std::iter::repeat_n("?", count).join(", ")
}

/// `{before} VALUES (...), (...) {after}`, in as many statements as the rows need.
pub fn with_rows(before: &str, rows: Vec<Vec<Value>>, after: &str) -> Vec<Sql> {
    let statement = |rows: Vec<Vec<Value>>| {
        let list = rows.iter().map(|row| format!("({})", marks(row.len()))).join(", ");
        sql(format!("{before} VALUES {list} {after}")).bind_all(rows.into_iter().flatten())
    };
    rows.into_iter().chunks(ROWS_AT_ONCE).into_iter().map(|rows| statement(rows.collect())).collect()
}

pub async fn insert(connection: &mut AnyConnection, into: &str, rows: Vec<Vec<Value>>, conflict: &str) -> Result<()> {
    for statement in with_rows(&format!("INSERT INTO {into}"), rows, conflict) {
        statement.run(connection).await?;
    }
    Ok(())
}

/// Runs statements that have no values and give no rows.
pub async fn script(connection: &mut AnyConnection, text: &str) -> Result<()> {
    patiently(connection.execute(AssertSqlSafe(text.to_owned()))).await.map(drop)
}

pub async fn patiently<Output>(work: impl Future<Output = sqlx::Result<Output>>) -> Result<Output> {
    Ok(tokio::time::timeout(PATIENCE, work).await.map_err(|_| Error::Timeout)??)
}

impl Sql {
    pub fn bind(mut self, value: impl Into<Value>) -> Self {
        self.values.push(value.into());
        self
    }

    pub fn bind_all(mut self, values: impl IntoIterator<Item = Value>) -> Self {
        self.values.extend(values);
        self
    }

    fn query(self, connection: &AnyConnection) -> Query<'static, Any, AnyArguments> {
        let mut text = self.text;
        if connection.backend_name() == "PostgreSQL" {
            let numbered = |(place, part)| if place == 0 { String::from(part) } else { format!("${place}{part}") };
            text = text.split('?').enumerate().map(numbered).collect();
        }
        // The others are made for one use, and would push these out of the cache of prepared statements.
        let is_reused = (1..=24).contains(&self.values.len());
        let query = sqlx::query::<Any>(AssertSqlSafe(text)).persistent(is_reused);
        self.values.into_iter().fold(query, |query, value| match value {
            Value::Integer(number) => query.bind(number),
            Value::Text(text) => query.bind(text),
            Value::Bytes(bytes) => query.bind(bytes),
        })
    }

    /// Gives the number of rows that it changed.
    pub async fn run(self, connection: &mut AnyConnection) -> Result<u64> {
        let query = self.query(connection);
        Ok(patiently(connection.execute(query)).await?.rows_affected())
    }

    pub async fn rows(self, connection: &mut AnyConnection) -> Result<Vec<AnyRow>> {
        let query = self.query(connection);
        patiently(connection.fetch_all(query)).await
    }

    /// Holds one row at a time.
    pub async fn each<Row: Columns>(
        self,
        connection: &mut AnyConnection,
        mut take: impl FnMut(Row) + Send,
    ) -> Result<()> {
        let query = self.query(connection);
        let mut rows = connection.fetch(query);
        patiently(async {
            while let Some(row) = rows.try_next().await? {
                take(Row::from_row(&row)?);
            }
            Ok(())
        })
        .await
    }

    pub async fn all<Row: Columns>(self, connection: &mut AnyConnection) -> Result<Vec<Row>> {
        let mut all = Vec::new();
        self.each(connection, |row| all.push(row)).await?;
        Ok(all)
    }

    pub async fn optional<Row: Columns>(self, connection: &mut AnyConnection) -> Result<Option<Row>> {
        Ok(self.all(connection).await?.pop())
    }

    pub async fn one<Row: Columns>(self, connection: &mut AnyConnection) -> Result<Row> {
        self.optional(connection).await?.ok_or(Error::Database(sqlx::Error::RowNotFound))
    }
}

/// PostgreSQL's own sum has a type that SQLite lacks.
pub fn sum(column: &str) -> String {
    format!("CAST(COALESCE(SUM({column}), 0) AS BIGINT)")
}
