//! Each node's drains and outages.

use std::collections::BTreeSet;

use futures::Stream;
use hpcq_protocol::history::{NodeEvent, NodeStanding};
use jiff::Timestamp;
use sqlx::AnyConnection;

use super::codec;
use super::keys::cut;
use crate::database::Database;
use crate::database::sql::{insert, sql};
use crate::error::Result;

const LONGEST_NAME: usize = 253;
const EVENTS_AT_ONCE: usize = 2000;
/// Of the row `e`: it is its node's last event before a time.
const IS_LAST_BEFORE: &str = "e.since = (SELECT MAX(since) FROM node_events WHERE node = e.node AND since < ?)";

/// An event that repeats the one before it is dropped.
pub async fn store(connection: &mut AnyConnection, event: &NodeEvent) -> Result<()> {
    let (node, at) = (cut(&event.node, LONGEST_NAME), event.at.as_microsecond());
    let select = sql("SELECT body FROM node_events WHERE node = ? AND since <= ? ORDER BY since DESC LIMIT 1");
    let (body,): (Vec<u8>,) = select.bind(node).bind(at).optional(connection).await?.unwrap_or_default();
    let is_same =
        |last: NodeEvent| (last.standing, &last.reason, last.size) == (event.standing, &event.reason, event.size);
    if codec::decode_optional(&body)?.is_some_and(is_same) {
        return Ok(());
    }
    let row = vec![node.into(), at.into(), codec::encode(event).into()];
    let conflict = "ON CONFLICT (node, since) DO UPDATE SET body = excluded.body";
    insert(connection, "node_events (node, since, body)", vec![row], conflict).await
}

/// Every node but these is removed from `at` on.
pub async fn keep_only(connection: &mut AnyConnection, nodes: &BTreeSet<String>, at: Timestamp) -> Result<()> {
    let select =
        "SELECT e.body FROM (SELECT node, MAX(since) AS since FROM node_events WHERE since <= ? GROUP BY node) AS l
        JOIN node_events e ON e.node = l.node AND e.since = l.since";
    for (body,) in sql(select).bind(at.as_microsecond()).all::<(Vec<u8>,)>(connection).await? {
        let last: NodeEvent = codec::decode(&body)?;
        if last.standing != NodeStanding::Removed && !nodes.contains(&last.node) {
            store(connection, &NodeEvent { at, standing: NodeStanding::Removed, reason: None, ..last }).await?;
        }
    }
    Ok(())
}

/// Keeps each node's last event before `time`, which says how it stood then.
pub async fn remove_before(connection: &mut AnyConnection, time: i64) -> Result<u64> {
    let old = format!(
        "SELECT node, since FROM node_events e WHERE since < ? AND NOT {IS_LAST_BEFORE} LIMIT {EVENTS_AT_ONCE}"
    );
    sql(format!("DELETE FROM node_events WHERE (node, since) IN ({old})")).bind(time).bind(time).run(connection).await
}

/// Pages of the events between the two times, and of each node's last one before them, by node and time.
pub fn node_events(
    database: Database,
    since: Timestamp,
    until: Timestamp,
) -> impl Stream<Item = Result<Vec<NodeEvent>>> + Send {
    let (since, until) = (since.as_microsecond(), until.as_microsecond());
    futures::stream::try_unfold((database, String::new(), i64::MIN), move |(database, node, after)| async move {
        let select = format!(
            "SELECT node, since, body FROM node_events e WHERE (node, since) > (?, ?) AND since <= ?
            AND (since >= ? OR {IS_LAST_BEFORE}) ORDER BY node, since LIMIT {EVENTS_AT_ONCE}"
        );
        let select = sql(select).bind(node.as_str()).bind(after).bind(until).bind(since).bind(since);
        let mut rows: Vec<(String, i64, Vec<u8>)> = select.all(&mut *database.read().await?).await?;
        let events = rows.iter().map(|(_, _, body)| codec::decode(body)).collect::<Result<Vec<NodeEvent>>>()?;
        Ok(rows.pop().map(|(node, after, _)| (events, (database, node, after))))
    })
}
