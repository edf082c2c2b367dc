//! What was used in a report's period: by attempts that have ended, and by those that still run.

use std::ops::ControlFlow;

use hpcq_protocol::history::{Dimension, Entry, NodeStanding, Query, UsageQuery, UsageRow};
use jiff::Timestamp;

use super::request::Request;
use super::tres::Tres;
use crate::options::Error;
use crate::query::events::Span;
use crate::query::period::Period;
use crate::query::{HistorySource, Source, merged};

/// Summed by the server, which is fast. Several rows may have the same dimensions.
pub async fn rows<Queue: Source + HistorySource>(
    queue: &Queue,
    request: &Request,
    by: &[Dimension],
) -> Result<Vec<UsageRow>, Queue::Error> {
    let (Period { since, until }, users) = (request.period, request.only.users.clone());
    let query = UsageQuery { since, until, users, accounts: Vec::new(), by: by.iter().copied().collect() };
    let mut rows = queue.history_usage(&query).await.map_err(Error::from)?;
    rows.extend(unfinished(queue, request).await?.filter_map(|entry| of(&entry, request.period)));
    Ok(rows)
}

/// Each attempt or wait that may reach into the period, for what the server does not sum.
pub async fn each_entry<Queue: Source + HistorySource>(
    queue: &Queue,
    request: &Request,
    mut each: impl FnMut(Entry),
) -> Result<(), Queue::Error> {
    let (since, until) = (Some(request.period.since), Some(request.period.until));
    let query = Query { since, until, users: request.only.users.clone(), ..Query::default() };
    let pass = |entry| {
        each(entry);
        ControlFlow::Continue(())
    };
    queue.history_entries(&query, pass).await.map_err(Error::from)?;
    unfinished(queue, request).await?.for_each(each);
    Ok(())
}

/// Ask for these after the history, so that an attempt which ends in between does not count twice.
async fn unfinished<Queue: Source>(
    queue: &Queue,
    request: &Request,
) -> Result<impl Iterator<Item = Entry>, Queue::Error> {
    let mut records = queue.records(&[], false).await?;
    records.retain(|record| record.job.user.is_among(&request.only.users));
    records.iter_mut().for_each(|record| record.parts.retain(|part| !part.state.is_finished()));
    let now = request.now;
    Ok(records.into_iter().flat_map(merged::as_entries).map(move |entry| merged::so_far(entry, now)))
}

/// `None` if it did not run in the period.
pub fn of(entry: &Entry, period: Period) -> Option<UsageRow> {
    let (size, start, end) = (entry.part.allocated?, entry.part.start?, entry.part.end?);
    let (overlap, user) = (period.overlap(start, end), &entry.job.user);
    let share = |whole: u64| (u128::from(whole) * u128::from(overlap) / u128::from(entry.elapsed().max(1))) as u64;
    let seconds = share(entry.held_seconds());
    (overlap > 0 || (period.since..period.until).contains(&start)).then(|| UsageRow {
        day: None,
        account: entry.part.account.clone(),
        user: Some((user.namespace.clone(), user.login.clone())),
        cpus: Some(size.cpus),
        attempts: 1,
        cpu_seconds: seconds.saturating_mul(size.cpus),
        gpu_seconds: seconds.saturating_mul(size.gpus),
        node_seconds: seconds.saturating_mul(size.nodes),
        megabyte_seconds: seconds.saturating_mul(size.memory_megabytes.unwrap_or(0)),
        charge: share(entry.charge),
    })
}

/// Adds the figures, and leaves the dimensions.
pub fn add(sum: &mut UsageRow, row: &UsageRow) {
    for (sum, more) in [
        (&mut sum.attempts, row.attempts),
        (&mut sum.cpu_seconds, row.cpu_seconds),
        (&mut sum.gpu_seconds, row.gpu_seconds),
        (&mut sum.node_seconds, row.node_seconds),
        (&mut sum.megabyte_seconds, row.megabyte_seconds),
        (&mut sum.charge, row.charge),
    ] {
        *sum = sum.saturating_add(more);
    }
}

/// What nodes that were in the cluster had in the period, up to `now`.
pub fn capacity<'a>(spans: impl IntoIterator<Item = &'a Span>, tres: Tres, period: Period, now: Timestamp) -> u64 {
    let present = spans.into_iter().filter(|span| span.event.standing != NodeStanding::Removed);
    let had = |Span { event, end }: &Span| {
        period.overlap(event.at, end.unwrap_or(now)).saturating_mul(tres.count(event.size))
    };
    present.map(had).fold(0, u64::saturating_add)
}
