//! The store, on SQLite and on a real PostgreSQL. Each test has a database of its own.

mod backups;
mod databases;
mod day;
mod entries;
mod fixtures;
mod measured;
mod outages;
mod output;
mod ports;
mod usage;

/// Runs each of these functions as a test on both databases.
#[macro_export]
macro_rules! on_both {
    ($($test:ident),* $(,)?) => {
        mod sqlite {
            $(#[tokio::test]
            async fn $test() {
                let _server = $crate::databases::Postgresql::keep_shared();
                let folder = tempfile::tempdir().unwrap();
                super::$test($crate::databases::sqlite(folder.path()).await).await;
            })*
        }

        mod postgresql {
            $(#[tokio::test]
            async fn $test() {
                let server = $crate::databases::Postgresql::shared();
                super::$test(server.new_database().await).await;
            })*
        }
    };
}
