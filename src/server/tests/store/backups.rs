//! Backup, restore and retention, which each cover every table.

use futures::{StreamExt, TryStreamExt, stream};
use hpcq_protocol::history::{Change, Dimension, Item, NodeStanding, Query, Series, Site, Viewer};
use hpcq_server::store::{self, SiteCache, output};
use hpcq_server::{Database, Error};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::databases::{Postgresql, sqlite};
use crate::entries::{event, events, store_script, submission};
use crate::fixtures::*;
use crate::measured::{step, with_steps};

crate::on_both!(
    a_backup_brings_everything_to_either_database_however_often_it_is_restored,
    a_backup_that_is_cut_off_or_damaged_is_refused,
    a_backup_is_of_one_moment_and_holds_up_no_writer,
    output_goes_first_then_details_and_then_entries,
);

async fn fill(database: &Database) {
    let mut batch = items([job(1, "ann", 0, 2 * DAY), task(10), summary("11-19")]);
    batch.extend([
        submission(1, json!({"nodes": 1}), store_script(database, b"echo").await),
        Item::Change(Change { job_id: 1, job_uid: "uid-1".into(), ..Change::default() }),
        event("a", 1, NodeStanding::Down),
        event("a", 2, NodeStanding::Up),
        Item::Site(Site { at: at(3), nodes: ["a".into()].into(), ..Site::default() }),
    ]);
    store::store_items(database, batch).await.unwrap();
    let pod = pod(1, "ann", 0);
    store::store_steps(database, &pod, vec![step(0, Some(2))], Some(Series::new(at(1)))).await.unwrap();
    print(database, &pod, 0, b"one\n").await;
    print(database, &pod, 9, b"two\n").await;
    output::finish(database, &pod, 13).await.unwrap();
}

async fn everything(database: &Database) -> Value {
    let viewer = Viewer::administrator();
    json!([
        find(database, with_steps()).await,
        usage(database, 0, 9 * DAY, &[Dimension::Day, Dimension::User]).await,
        store::request(database, &viewer, 1, "uid-1").await.unwrap(),
        store::script(database, &viewer, 1, "uid-1").await.unwrap(),
        store::measured(database, &viewer, &key(1)).await.unwrap(),
        output::list(database, &viewer, 1, "uid-1", 0).await.unwrap(),
        output::size(database).await.unwrap(),
        log(database, &pod(1, "ann", 0)).await,
        events(database, 0, 9).await,
        SiteCache::default().current(database).await.unwrap(),
    ])
}

async fn restore(database: &Database, backup: &[u8]) -> Result<u64, Error> {
    store::restore(database, stream::iter(backup.chunks(1000).map(Ok))).await
}

async fn a_backup_brings_everything_to_either_database_however_often_it_is_restored(database: Database) {
    fill(&database).await;
    let (large, bytes) = (pod(2, "bob", 0), noise(3_000_000));
    print(&database, &large, 0, &bytes).await;
    let (backup, folder) = (store::backup(database.clone()).try_concat().await.unwrap(), tempfile::tempdir().unwrap());
    let parts: Vec<_> = store::split_backup(&backup[..]).collect::<Result<_, _>>().unwrap();
    assert!(parts.len() > 1);

    let server = Postgresql::shared();
    for target in [sqlite(folder.path()).await, server.new_database().await] {
        add(&target, [task(10)]).await;
        let mut stored = 0;
        for part in &parts {
            stored += restore(&target, part).await.unwrap();
        }
        assert!(log_from(&target, &large, 0, None).await == bytes);
        assert_eq!((stored, restore(&target, &backup).await.unwrap()), (2, 0));
        assert_eq!(everything(&target).await, everything(&database).await);
    }
}

async fn a_backup_that_is_cut_off_or_damaged_is_refused(database: Database) {
    fill(&database).await;
    let frames: Vec<Vec<u8>> = store::backup(database.clone()).try_collect().await.unwrap();
    let (whole, mut damaged) = (frames.concat(), frames.concat());
    damaged[whole.len() - 50] ^= 1;
    let newer = zstd::encode_all(&br#"{"backup":{"version":2}}"#[..], 1).unwrap();

    for (backup, cause) in [
        (&whole[..whole.len() - 1], "cut off"),
        (&frames[0][..], "cut off"),
        (&[][..], "cut off"),
        (&damaged[..], "damaged"),
        (&b"a text of some length"[..], "no backup"),
        (&newer[..], "upgrade hpcq"),
    ] {
        assert!(restore(&database, backup).await.unwrap_err().to_string().contains(cause), "{cause}");
        assert!(store::split_backup(backup).last().unwrap().unwrap_err().to_string().contains(cause), "{cause}");
    }
}

async fn a_backup_is_of_one_moment_and_holds_up_no_writer(database: Database) {
    let (pod, folder) = (pod(1, "ann", 0), tempfile::tempdir().unwrap());
    // More than the backup reads ahead.
    for offset in 0..10 {
        print(&database, &pod, offset << 20, &noise(1 << 20)).await;
    }
    let mut backup = Box::pin(store::backup(database.clone()));
    let start: Vec<u8> = backup.by_ref().take(2).try_concat().await.unwrap();

    print(&database, &pod, 10 << 20, &noise(1 << 20)).await;
    add(&database, [job(1, "ann", 0, 1)]).await;

    let target = sqlite(folder.path()).await;
    assert_eq!(restore(&target, &[start, backup.try_concat().await.unwrap()].concat()).await.unwrap(), 0);
    assert!(output::size(&target).await.unwrap() < 11 << 20);
    assert_eq!(log_from(&target, &pod, 0, None).await.len(), 10 << 20);
}

async fn output_goes_first_then_details_and_then_entries(database: Database) {
    fill(&database).await;
    store::store_items(&database, vec![submission(7, json!({"script": "waits"}), vec![])]).await.unwrap();
    let (viewer, pod) = (Viewer::administrator(), pod(1, "ann", 0));
    let keep = async |history| {
        let later = Timestamp::now().max(at(9 * DAY)) + SignedDuration::from_hours(30 * 24);
        store::remove_old(&database, &settings(history), later).await.unwrap();
    };
    let before = everything(&database).await;

    keep("{keepFor: 60000d, keepDetailsFor: 60000d}").await;
    assert_eq!(everything(&database).await, before);

    keep("{output: {keepFor: 20d}}").await;
    assert_eq!(
        log(&database, &pod).await,
        "hpcq: [13 bytes of output are not kept: they are older than the history keeps output]\n"
    );
    assert_eq!(output::size(&database).await.unwrap(), 0);
    assert!(store::script(&database, &viewer, 1, "uid-1").await.is_ok());

    keep("{keepDetailsFor: 20d}").await;
    assert!(find(&database, with_steps()).await[0].steps.is_empty());
    assert!(store::request(&database, &viewer, 1, "uid-1").await.unwrap().submission.is_none());

    keep("{keepFor: 20d}").await;
    assert!(find(&database, Query::default()).await.is_empty() && usage(&database, 0, 9 * DAY, &[]).await.is_empty());
    assert!(store::request(&database, &viewer, 1, "uid-1").await.is_err());
    assert!(output::list(&database, &viewer, 1, "uid-1", 0).await.unwrap().is_empty());
    assert_eq!(events(&database, 0, 9).await, ["a 2 Up"]);
    assert_eq!(store::script(&database, &viewer, 7, "uid-7").await.unwrap(), b"waits");
}
