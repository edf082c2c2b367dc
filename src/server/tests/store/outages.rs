//! A database that is stopped, full or of a newer release.

use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use hpcq_protocol::history::Query;
use hpcq_server::store::{self, output};
use hpcq_server::{Database, Error, FILE_NAME};
use sqlx::{AnyConnection, Connection, Executor};

use crate::databases::{Postgresql, is_root, sqlite};
use crate::fixtures::*;

const DISK_VARIABLE: &str = "HPCQ_TEST_DISK";

#[tokio::test]
async fn a_database_that_was_stopped_says_so_and_is_used_again_when_it_is_back() {
    let server = Postgresql::start(&std::env::temp_dir());
    let database = server.new_database().await;
    add(&database, [job(1, "ann", 0, 1)]).await;
    // A single check gives up after a moment, which a loaded machine may miss.
    let is_current = async { while !database.is_current().await {} };
    tokio::time::timeout(Duration::from_secs(60), is_current).await.unwrap();

    server.run("pg_ctl", &["stop", "--mode", "immediate"]);
    let error = store::store_items(&database, items([job(2, "ann", 0, 1)])).await.unwrap_err();
    assert!(!error.is_permanent() && !database.is_current().await, "{error}");

    server.run("pg_ctl", &["start", "--log", "log"]);
    assert_eq!(add(&database, [job(1, "ann", 0, 1), job(2, "ann", 0, 1)]).await, 1);
    assert_eq!(ids(&database, Query::default()).await, [1, 2]);
}

/// Runs the test again with mounts of its own, and a disk of 128 MiB. Gives that disk, or `None` when that run is done.
fn on_a_small_disk(test: &str) -> Option<std::path::PathBuf> {
    if let Some(disk) = std::env::var_os(DISK_VARIABLE) {
        return Some(disk.into());
    }
    let (folder, mut command) = (tempfile::tempdir().unwrap(), Command::new("unshare"));
    command.args(if is_root() { &[][..] } else { &["--user", "--map-current-user", "--keep-caps"] });
    let script = format!(r#"mount -t tmpfs -o size=128m none "${DISK_VARIABLE}" && exec "$0" --exact "outages::$1""#);
    command.args(["--mount", "sh", "-c", &script]).arg(std::env::current_exe().unwrap()).arg(test);
    let output = command.env(DISK_VARIABLE, folder.path()).output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(text.contains("1 passed"), "{text}");
    None
}

/// Fills the disk but for `room` bytes, until the file is dropped.
fn fill(disk: &Path, room: u64) -> std::fs::File {
    let mut file = tempfile::tempfile_in(disk).unwrap();
    while file.write_all(&[1; 4096]).is_ok() {}
    file.set_len(file.metadata().unwrap().len() - room).unwrap();
    file
}

async fn loses_nothing_while_full(database: &Database, disk: &Path) {
    let batch = || items((2..=1000).map(|id| job(id, "ann", 0, 1)));
    add(database, [job(1, "ann", 0, 1)]).await;
    assert_eq!(ids(database, Query::default()).await, [1]);

    let filler = fill(disk, 0);
    for _ in 0..2 {
        let error = store::store_items(database, batch()).await.unwrap_err();
        assert!(
            !error.is_permanent() && ["full", "No space"].iter().any(|it| error.to_string().contains(it)),
            "{error}"
        );
    }
    assert_eq!(ids(database, Query::default()).await, [1]);

    drop(filler);
    assert_eq!(store::store_items(database, batch()).await.unwrap(), 999);
    assert_eq!(usage(database, 0, DAY, &[]).await[0].charge, 1000 * 2000);
    assert!(database.size().await.unwrap() > 100_000);
}

#[tokio::test]
async fn a_full_sqlite_loses_nothing_and_output_leaves_room_for_entries() {
    let Some(disk) = on_a_small_disk("a_full_sqlite_loses_nothing_and_output_leaves_room_for_entries") else { return };
    let database = sqlite(&disk).await;
    loses_nothing_while_full(&database, &disk).await;

    let _filler = fill(&disk, 8 << 20);
    let refused = output::append(&database, &settings("{}").output, &pod(1, "ann", 0), 0, b"x", false).await;

    assert!(matches!(refused, Err(Error::NoRoom)));
    assert_eq!(add(&database, [job(5000, "ann", 0, 1)]).await, 1);
}

#[tokio::test]
async fn a_full_postgresql_loses_nothing() {
    let Some(disk) = on_a_small_disk("a_full_postgresql_loses_nothing") else { return };
    let server = Postgresql::start(&disk);

    loses_nothing_while_full(&server.new_database().await, &disk).await;
}

#[tokio::test]
async fn a_database_of_a_newer_release_is_refused() {
    let server = Postgresql::shared();
    let (folder, url) = (tempfile::tempdir().unwrap(), server.new_url());
    let file = format!("sqlite://{}", folder.path().join(FILE_NAME).display());

    for (database, url) in [(sqlite(folder.path()).await, file), (Database::postgresql(&url).unwrap(), url)] {
        database.migrate().await.unwrap();
        AnyConnection::connect(&url).await.unwrap().execute("INSERT INTO migrations VALUES (999)").await.unwrap();

        assert!(!database.is_current().await);
        assert!(matches!(database.migrate().await, Err(Error::NewerSchema(999, _))));
    }
}

#[tokio::test]
async fn no_error_shows_the_password_of_a_bad_url() {
    for url in ["mysql://hpcq:secret@/history", "postgresql://hpcq:secret@[/history"] {
        let error = Database::postgresql(url).err().unwrap().to_string();

        assert!(error.contains("URL") && !error.contains("secret"), "{error}");
    }
}
