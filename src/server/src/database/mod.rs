//! Connections to SQLite or PostgreSQL, and the turns that writers take.

mod schema;
pub(crate) mod sql;

use std::ops::{Deref, DerefMut};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use sqlx::any::{AnyConnectOptions, AnyPoolOptions};
use sqlx::pool::PoolConnection;
use sqlx::{Any, AnyConnection, AnyPool, ConnectOptions, Executor};
use tokio::sync::{Mutex, OwnedMutexGuard};

use self::sql::{script, sql};
use crate::error::{Error, Result};

pub const FILE_NAME: &str = "history.sqlite";
const READERS: u32 = 8;
const CONNECT_WITHIN: Duration = Duration::from_secs(10);

/// The pod may have no folder for temporary files.
const SQLITE_SETTINGS: &str = "PRAGMA busy_timeout = 20000; PRAGMA temp_store = MEMORY";
const SQLITE_WRITER_SETTINGS: &str = "PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 67108864;
    PRAGMA wal_autocheckpoint = 4000; PRAGMA cache_size = -32768";
/// Every statement has an index. A plan that was prepared while its table was small must use it too.
const POSTGRESQL_SETTINGS: &str = "SET enable_seqscan = off; SET jit = off; SET client_min_messages = warning";
/// A replica that is cut off while it holds a lock must not stop the others for long.
const POSTGRESQL_WRITER_SETTINGS: &str = "SET idle_in_transaction_session_timeout = '60s'";

/// The writers of one kind take turns, among all replicas. So a transaction may read, decide and then write.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Writer {
    /// What the controller and administrators hand over. It is on disk when the commit returns.
    Records = 1,
    /// What jobs report. A power cut may lose the last moments, which spares each report a wait for the disk.
    Reports = 2,
}

#[derive(Clone)]
pub struct Database {
    options: Arc<AnyConnectOptions>,
    /// SQLite's folder.
    folder: Option<Arc<PathBuf>>,
    readers: AnyPool,
    records: Arc<Mutex<Option<AnyConnection>>>,
    /// For SQLite, which has one writer, this is `records` again.
    reports: Arc<Mutex<Option<AnyConnection>>>,
    /// Reports queue here first, so that a record waits for at most one of them.
    reports_turn: Arc<Mutex<()>>,
}

/// Unless it is committed its connection is closed, which undoes it whatever state an error left it in.
pub(crate) struct Transaction {
    connection: AnyConnection,
    place: OwnedMutexGuard<Option<AnyConnection>>,
    _turn: Option<OwnedMutexGuard<()>>,
}

/// SQLite's file system, in bytes.
#[derive(Clone, Copy)]
pub struct Disk {
    pub size: u64,
    pub free: u64,
}

impl Database {
    /// Nothing is opened until it is needed.
    pub fn sqlite(folder: &Path) -> Result<Self> {
        let unusable = |error| Error::Invalid(format!("cannot use the folder {}: {error}", folder.display()));
        let folder = std::fs::create_dir_all(folder).and_then(|()| folder.canonicalize()).map_err(unusable)?;
        let encode = |byte: &u8| if *byte == b'/' { "/".into() } else { format!("%{byte:02x}") };
        let path: String = folder.as_os_str().as_bytes().iter().map(encode).collect();
        Self::new(&format!("sqlite://{path}/{FILE_NAME}?mode=rwc"), Some(folder))
    }

    pub fn postgresql(url: &str) -> Result<Self> {
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            return Err(Error::Invalid("the database's URL must start with postgres:// or postgresql://".into()));
        }
        Self::new(url, None)
    }

    fn new(url: &str, folder: Option<PathBuf>) -> Result<Self> {
        sqlx::any::install_default_drivers();
        let malformed = |error| Error::Invalid(format!("the database's URL is malformed: {error}"));
        let options = url.parse::<AnyConnectOptions>().map_err(malformed)?.disable_statement_logging();
        let settings = if folder.is_some() { SQLITE_SETTINGS } else { POSTGRESQL_SETTINGS };
        let readers = AnyPoolOptions::new()
            .max_connections(READERS)
            .acquire_timeout(CONNECT_WITHIN)
            .after_connect(move |connection, _| Box::pin(async move { connection.execute(settings).await.map(drop) }))
            .connect_lazy_with(options.clone());
        let records = Arc::<Mutex<_>>::default();
        let reports = if folder.is_some() { records.clone() } else { Arc::default() };
        let (options, folder) = (Arc::new(options), folder.map(Arc::new));
        Ok(Self { options, folder, readers, records, reports, reports_turn: Arc::default() })
    }

    pub fn is_sqlite(&self) -> bool {
        self.folder.is_some()
    }

    fn either<Choice>(&self, sqlite: Choice, postgresql: Choice) -> Choice {
        if self.is_sqlite() { sqlite } else { postgresql }
    }

    /// Brings the schema up to date, or says why the database cannot be used.
    pub async fn migrate(&self) -> Result<()> {
        let mut transaction = self.write(Writer::Records).await?;
        schema::migrate(&mut transaction, self.is_sqlite()).await?;
        transaction.commit().await
    }

    /// Whether it answers, with this release's schema. It waits for no writer.
    pub async fn is_current(&self) -> bool {
        let version = async { schema::version(&mut *self.read().await?).await };
        matches!(tokio::time::timeout(Duration::from_secs(2), version).await, Ok(Ok(schema::VERSION)))
    }

    async fn connect(&self) -> Result<AnyConnection> {
        let connection = tokio::time::timeout(CONNECT_WITHIN, self.options.connect()).await;
        let mut connection = connection.map_err(|_| Error::Timeout)??;
        script(&mut connection, self.either(SQLITE_SETTINGS, POSTGRESQL_SETTINGS)).await?;
        Ok(connection)
    }

    pub(crate) async fn read(&self) -> Result<PoolConnection<Any>> {
        Ok(self.readers.acquire().await?)
    }

    /// A connection of its own, which sees no later write.
    pub(crate) async fn snapshot(&self) -> Result<AnyConnection> {
        let mut connection = self.connect().await?;
        script(&mut connection, self.either("BEGIN", "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")).await?;
        Ok(connection)
    }

    pub(crate) async fn write(&self, writer: Writer) -> Result<Transaction> {
        let (turn, place, sqlite, postgresql) = match writer {
            Writer::Records => (None, &self.records, "FULL", ""),
            Writer::Reports => {
                let turn = self.reports_turn.clone().lock_owned().await;
                (Some(turn), &self.reports, "NORMAL", "SET LOCAL synchronous_commit = off;")
            }
        };
        let begin = self.either(
            format!("PRAGMA synchronous = {sqlite}; BEGIN IMMEDIATE"),
            // The first number spells "hpcq".
            format!("BEGIN; {postgresql} SELECT pg_advisory_xact_lock(1752195953, {})", writer as i32),
        );
        let mut place = place.clone().lock_owned().await;
        // A connection that was kept may have been closed by a restart of the database.
        if let Some(mut connection) = place.take()
            && script(&mut connection, &begin).await.is_ok()
        {
            return Ok(Transaction { connection, place, _turn: turn });
        }
        let mut connection = self.connect().await?;
        script(&mut connection, self.either(SQLITE_WRITER_SETTINGS, POSTGRESQL_WRITER_SETTINGS)).await?;
        script(&mut connection, &begin).await?;
        Ok(Transaction { connection, place, _turn: turn })
    }

    /// The bytes that it takes on disk, without the write-ahead log.
    pub async fn size(&self) -> Result<i64> {
        let statement = self.either(
            "SELECT page_count * page_size FROM pragma_page_count(), pragma_page_size()",
            "SELECT pg_database_size(current_database())",
        );
        let (bytes,) = sql(statement).one(&mut *self.read().await?).await?;
        Ok(bytes)
    }

    pub fn disk(&self) -> Option<Disk> {
        let found = rustix::fs::statvfs(self.folder.as_ref()?.as_path()).ok()?;
        let bytes = |blocks: u64| blocks.saturating_mul(found.f_frsize);
        Some(Disk { size: bytes(found.f_blocks), free: bytes(found.f_bavail) })
    }

    /// For what a job reports. It is refused while under a tenth of SQLite's disk, and under 1 GiB, is free.
    pub(crate) async fn write_report(&self) -> Result<Transaction> {
        let mut transaction = self.write(Writer::Reports).await?;
        let Some(Disk { size, free }) = self.disk() else { return Ok(transaction) };
        let reserve = (size / 10).min(1 << 30);
        if free < reserve {
            let unused = sql("SELECT freelist_count * page_size FROM pragma_freelist_count(), pragma_page_size()");
            let (unused,): (i64,) = unused.one(&mut transaction).await?;
            // The file's unused pages are room too, but the write-ahead log needs some outside it.
            if free < reserve / 4 || free + unused.unsigned_abs() < reserve {
                return transaction.commit().await.and(Err(Error::NoRoom));
            }
        }
        Ok(transaction)
    }
}

impl Transaction {
    pub async fn commit(mut self) -> Result<()> {
        script(&mut self.connection, "COMMIT").await?;
        *self.place = Some(self.connection);
        Ok(())
    }
}

impl Deref for Transaction {
    type Target = AnyConnection;

    fn deref(&self) -> &AnyConnection {
        &self.connection
    }
}

impl DerefMut for Transaction {
    fn deref_mut(&mut self) -> &mut AnyConnection {
        &mut self.connection
    }
}
