//! Why the history could not do something. No message has the database's URL, which may hold a password.

pub type Result<Value, Cause = Error> = std::result::Result<Value, Cause>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the history's database failed: {0}")]
    Database(sqlx::Error),
    #[error("the history's database did not answer in time")]
    Timeout,
    #[error("the history's disk is nearly full, and the rest is kept for the records of jobs")]
    NoRoom,
    #[error("older output is still being removed to make room")]
    OverQuota,
    #[error("the database has version {0} of the schema, and this hpcq knows only up to {1}; upgrade hpcq")]
    NewerSchema(i64, i64),
    #[error("a row of the history cannot be read: {0}")]
    Damaged(String),
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Missing(String),
    #[error("that job belongs to another namespace")]
    NotOwner,
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        if matches!(error, sqlx::Error::PoolTimedOut) { Self::Timeout } else { Self::Database(error) }
    }
}

impl Error {
    pub(crate) fn damaged(cause: impl ToString) -> Self {
        Self::Damaged(cause.to_string())
    }

    /// The same input would fail again, however well the database is.
    pub fn is_permanent(&self) -> bool {
        let Self::Database(sqlx::Error::Database(error)) = self else { return matches!(self, Self::Invalid(_)) };
        // PostgreSQL's classes for bad data, a broken constraint and a value past its limits. SQLite's codes are shorter.
        error
            .code()
            .is_some_and(|code| code.len() == 5 && ["22", "23", "54"].iter().any(|class| code.starts_with(class)))
    }
}
