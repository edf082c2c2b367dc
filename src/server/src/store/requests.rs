//! What a job's owner handed in and later changed, and the pieces of scripts.

use std::collections::BTreeMap;

use hpcq_protocol::history::{Change, Request, Submission, Viewer};
use hpcq_protocol::packing;
use hpcq_protocol::payload::MAX_SCRIPT_BYTES;
use sqlx::AnyConnection;

use super::codec;
use super::keys::{Digest, now};
use crate::database::sql::{Value, insert, marks, sql};
use crate::database::{Database, Writer};
use crate::error::{Error, Result};

fn piece_key(namespace: &str, name: &str) -> Digest {
    Digest::of(&format!("{namespace}/{name}"))
}

/// Each comes with the time at which the server first got it, and replaces one that it got no later.
pub async fn store_submissions(connection: &mut AnyConnection, submissions: Vec<(i64, Submission)>) -> Result<()> {
    let latest =
        BTreeMap::from_iter(submissions.into_iter().map(|it| (Digest::of_job(it.1.job_id, &it.1.job_uid), it)));
    let (mut rows, mut uses) = (Vec::new(), Vec::new());
    for (job, (updated, submission)) in latest {
        let pieces = submission.script_pieces.iter().map(|name| piece_key(&submission.namespace, name));
        uses.extend(pieces.map(|piece| vec![job.into(), piece.into()]));
        rows.push(vec![job.into(), updated.into(), codec::encode(&submission).into()]);
    }
    let conflict = "ON CONFLICT (job) DO UPDATE SET updated = excluded.updated, body = excluded.body
        WHERE submissions.updated <= excluded.updated";
    insert(connection, "submissions (job, updated, body)", rows, conflict).await?;
    insert(connection, "piece_uses (job, piece)", uses, "ON CONFLICT DO NOTHING").await
}

pub async fn store_changes(connection: &mut AnyConnection, changes: Vec<Change>) -> Result<()> {
    let row = |it: Change| {
        vec![Digest::of_job(it.job_id, &it.job_uid).into(), it.generation.into(), codec::encode(&it).into()]
    };
    let rows = changes.into_iter().map(row).collect();
    insert(connection, "changes (job, generation, body)", rows, "ON CONFLICT DO NOTHING").await
}

pub async fn put_piece(connection: &mut AnyConnection, piece: Digest, data: Vec<u8>) -> Result<()> {
    let (row, conflict) =
        (vec![piece.into(), now().into(), data.into()], "ON CONFLICT (piece) DO UPDATE SET updated = excluded.updated");
    insert(connection, "pieces (piece, updated, data)", vec![row], conflict).await
}

/// `data` is that of the user's Secret with this name.
pub async fn store_piece(database: &Database, namespace: &str, name: &str, data: Vec<u8>) -> Result<()> {
    let mut transaction = database.write(Writer::Records).await?;
    put_piece(&mut transaction, piece_key(namespace, name), data).await?;
    transaction.commit().await
}

pub async fn remove_from(connection: &mut AnyConnection, tables: &[&str], jobs: &[Digest]) -> Result<()> {
    for table in if jobs.is_empty() { &[] } else { tables } {
        let values = Vec::from_iter(jobs.iter().copied().map(Value::from));
        sql(format!("DELETE FROM {table} WHERE job IN ({})", marks(jobs.len())))
            .bind_all(values)
            .run(connection)
            .await?;
    }
    Ok(())
}

async fn submission(connection: &mut AnyConnection, viewer: &Viewer, job: Digest) -> Result<Option<Submission>> {
    let select = sql("SELECT body FROM submissions WHERE job = ?").bind(job);
    let (body,): (Vec<u8>,) = select.optional(connection).await?.unwrap_or_default();
    Ok(codec::decode_optional::<Submission>(&body)?.filter(|it| viewer.sees_private(&it.namespace)))
}

pub async fn request(database: &Database, viewer: &Viewer, id: u64, uid: &str) -> Result<Request> {
    let (job, connection) = (Digest::of_job(id, uid), &mut *database.read().await?);
    let mut request = Request { submission: submission(connection, viewer, job).await?, changes: Vec::new() };
    // An owner can change a job without end, so only the latest changes are given.
    let select = sql("SELECT body FROM changes WHERE job = ? ORDER BY generation DESC LIMIT 1000").bind(job);
    for (body,) in select.all::<(Vec<u8>,)>(connection).await?.iter().rev() {
        request.changes.extend(Some(codec::decode::<Change>(body)?).filter(|it| viewer.sees_private(&it.namespace)));
    }
    request.changes.sort_by_key(|change| change.at);
    if request.submission.is_none() && request.changes.is_empty() {
        return Err(Error::Missing("the history has no request of that job".into()));
    }
    Ok(request)
}

/// The bytes that were submitted.
pub async fn script(database: &Database, viewer: &Viewer, id: u64, uid: &str) -> Result<Vec<u8>> {
    let missing = || Error::Missing("the history has no script of that job".into());
    let connection = &mut *database.read().await?;
    let submission = submission(connection, viewer, Digest::of_job(id, uid)).await?.ok_or_else(missing)?;
    if submission.script_pieces.is_empty() {
        return submission.spec["script"].as_str().map(hpcq_types::bytes::from_text).ok_or_else(missing);
    }
    let mut script = Vec::new();
    for name in &submission.script_pieces {
        let select = sql("SELECT data FROM pieces WHERE piece = ?").bind(piece_key(&submission.namespace, name));
        let (data,): (Vec<u8>,) = select.optional(connection).await?.ok_or_else(missing)?;
        script.extend(packing::decompress(&data, MAX_SCRIPT_BYTES - script.len()).map_err(Error::damaged)?);
    }
    Ok(script)
}
