//! Answers a [`UsageQuery`]: whole days from the rollups, and the parts of days at its ends from the entries.

use std::collections::{BTreeMap, HashMap};

use futures::Stream;
use hpcq_protocol::history::{Dimension, UsageQuery, UsageRow, Viewer};
use itertools::Itertools;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use sqlx::AnyConnection;

use super::associations::{self, Association};
use super::rollups::BLOCK_DAYS;
use super::run::{self, DAY, Run, Sums};
use crate::database::Database;
use crate::database::sql::{sql, sum};
use crate::error::{Error, Result};

/// The database sorts the rollups of one statement in memory.
const BLOCKS_AT_ONCE: i64 = 16;
/// More associations than this are picked out here rather than by the database.
const MOST_LISTED: usize = 500;

/// By association, and by CPUs or else 0.
type Totals = HashMap<(i64, i64), Sums>;

struct Report {
    database: Database,
    query: UsageQuery,
    /// Those that count.
    owners: HashMap<i64, Association>,
    /// What is left to report, in seconds.
    from: i64,
    to: i64,
}

/// With [`Dimension::Day`] each day is a page. Otherwise there is only one.
pub async fn usage(
    database: Database,
    viewer: Viewer,
    query: UsageQuery,
) -> Result<impl Stream<Item = Result<Vec<UsageRow>>> + Send> {
    if query.until < query.since {
        return Err(Error::Invalid(format!("the period ends at {}, before its start at {}", query.until, query.since)));
    }
    let mut connection = database.read().await?;
    // A filter would single out a hidden user as surely as a row of their own.
    let is_total =
        query.by.iter().all(|by| *by == Dimension::Day) && query.users.is_empty() && query.accounts.is_empty();
    let mut owners = associations::of_users(&mut connection, &query.users).await?;
    owners.retain(|_, owner| {
        is_total
            || owner.is_among(&query.users, &query.accounts) && viewer.sees_usage(&owner.namespace, owner.account())
    });
    let known = sql("SELECT COALESCE((SELECT MIN(first_day) FROM rollups WHERE days = 1), 0),
        COALESCE((SELECT MAX(first_day) FROM rollups WHERE days = 1), -1)");
    let (first_day, last_day): (i64, i64) = known.one(&mut connection).await?;
    let (from, to) = (query.since.as_second().max(first_day * DAY), query.until.as_second().min((last_day + 1) * DAY));
    let report = Report { database, query, owners, from, to };
    Ok(futures::stream::try_unfold(
        report,
        |mut report| async move { Ok(report.page().await?.map(|page| (page, report))) },
    ))
}

impl Report {
    fn is_by(&self, dimension: Dimension) -> bool {
        self.query.by.contains(&dimension)
    }

    async fn page(&mut self) -> Result<Option<Vec<UsageRow>>> {
        if self.from >= self.to || self.owners.is_empty() {
            return Ok(None);
        }
        let from = self.from;
        let to = if self.is_by(Dimension::Day) { self.to.min(next(from, DAY)) } else { self.to };
        let (connection, mut totals) = (&mut *self.database.read().await?, Totals::new());
        while self.from < to {
            let (is_first, block) = (self.from == from, BLOCK_DAYS * DAY);
            let whole = |length: i64| if self.from % length == 0 { (to - self.from) / length } else { 0 };
            // The first period is read alone, since only there do attempts count that began earlier.
            let most = |count: i64| if is_first { 1 } else { count };
            let (end, part) = if whole(block) > 0 {
                let end = self.from + block * whole(block).min(most(BLOCKS_AT_ONCE));
                (end, self.rolled_up(connection, BLOCK_DAYS, end).await?)
            } else if whole(DAY) > 0 {
                let end = (self.from + DAY * most(whole(DAY))).min(next(self.from, block));
                (end, self.rolled_up(connection, 1, end).await?)
            } else {
                let end = to.min(next(self.from, DAY));
                (end, self.part_of_day(connection, end).await?)
            };
            for (key, mut sums) in part {
                let Sums([attempts, continued, ..]) = &mut sums;
                *attempts -= if is_first { 0 } else { *continued };
                totals.entry(key).or_default().add(sums);
            }
            self.from = end;
        }
        Ok(Some(self.rows(from, totals)))
    }

    fn owners_condition(&self) -> String {
        if self.owners.len() > MOST_LISTED {
            return String::new();
        }
        format!("AND association IN ({})", self.owners.keys().join(", "))
    }

    async fn rolled_up(&self, connection: &mut AnyConnection, days: i64, end: i64) -> Result<Totals> {
        let (cpus, group) = if self.is_by(Dimension::Cpus) { ("cpus", ", cpus") } else { ("0", "") };
        let select = format!(
            "SELECT association, {cpus}, {} FROM rollups WHERE days = {days} AND first_day >= {} AND first_day < {} {}
            GROUP BY association {group}",
            Sums::COLUMNS.map(sum).join(", "),
            self.from / DAY,
            end / DAY,
            self.owners_condition(),
        );
        let mut totals = Totals::new();
        let take = |row: (i64, i64, i64, i64, i64, i64, i64, i64, i64)| {
            totals.insert((row.0, row.1), Sums([row.2, row.3, row.4, row.5, row.6, row.7, row.8]));
        };
        sql(select).each(connection, take).await?;
        Ok(totals)
    }

    async fn part_of_day(&self, connection: &mut AnyConnection, end: i64) -> Result<Totals> {
        let (owners, mut totals) = (self.owners_condition(), Totals::new());
        for range in run::periods(self.from, end) {
            let take = |columns: run::Columns| {
                let run = Run::from(columns);
                let key = (run.association, if self.is_by(Dimension::Cpus) { run.cpus } else { 0 });
                if let Some(sums) = run.within(self.from, end) {
                    totals.entry(key).or_default().add(sums);
                }
            };
            let select = format!("SELECT {} FROM entries WHERE {range} AND started < {end} {owners}", run::COLUMNS);
            sql(select).each(connection, take).await?;
        }
        Ok(totals)
    }

    fn rows(&self, from: i64, totals: Totals) -> Vec<UsageRow> {
        let mut rows = BTreeMap::<_, Sums>::new();
        for ((owner, cpus), sums) in totals {
            let Some(owner) = self.owners.get(&owner) else { continue };
            let account = owner.account().filter(|_| self.is_by(Dimension::Account));
            let user = self.is_by(Dimension::User).then_some((&owner.namespace, &owner.login));
            rows.entry((account, user, self.is_by(Dimension::Cpus).then_some(cpus))).or_default().add(sums);
        }
        let day = Timestamp::from_second(from).ok().filter(|_| self.is_by(Dimension::Day));
        let day = day.map(|start| TimeZone::UTC.to_datetime(start).date());
        let rows = rows.into_iter().map(|((account, user, cpus), sums)| {
            let [attempts, _, cpu_seconds, gpu_seconds, node_seconds, megabyte_seconds, charge] =
                sums.0.map(|sum| sum.max(0).unsigned_abs());
            UsageRow {
                day,
                account: account.map(String::from),
                user: user.map(|(namespace, login)| (namespace.clone(), login.clone())),
                cpus: cpus.map(i64::unsigned_abs),
                attempts,
                cpu_seconds,
                gpu_seconds,
                node_seconds,
                megabyte_seconds,
                charge,
            }
        });
        rows.collect()
    }
}

/// The first multiple of `length` after `time`.
fn next(time: i64, length: i64) -> i64 {
    (time.div_euclid(length) + 1) * length
}
