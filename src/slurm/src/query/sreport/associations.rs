//! The reports on accounts and their users.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use hpcq_protocol::history::{Dimension, UsageRow};
use itertools::Itertools;

use super::layout::{Line, Sheet, Value};
use super::request::{Conditions, Report, Request};
use super::tree::Tree;
use super::tres::Tres;
use super::usage;
use crate::query::{HistorySource, Source, admits, events};

/// The use of one account, by its path from the root, and of one login or QOS in it. With neither, it is that of the
/// account and all below it. This order is the tree's.
type Sums = BTreeMap<(Vec<String>, Option<String>), UsageRow>;

struct Row {
    account: String,
    /// A login or a QOS.
    member: String,
    used: UsageRow,
}

pub async fn report<Queue: Source + HistorySource>(
    queue: &Queue,
    request: &Request,
    tree: &Tree,
) -> Result<Sheet, Queue::Error> {
    let mut own = Sums::new();
    let mut add = |row: &UsageRow, member| {
        usage::add(own.entry((tree.path(row.account.as_deref()), Some(member))).or_default(), row);
    };
    if request.report == Report::AccountsByQos {
        let add_entry = |entry| {
            if let Some(row) = usage::of(&entry, request.period) {
                add(&row, entry.part.qos.unwrap_or_default());
            }
        };
        usage::each_entry(queue, request, add_entry).await?;
    } else {
        let rows = usage::rows(queue, request, &[Dimension::Account, Dimension::User]).await?;
        rows.iter().for_each(|row| add(row, row.user.clone().unwrap_or_default().1));
    }
    let rows = match request.report {
        Report::AccountsByUser | Report::AccountsByQos => by_account(own, request),
        Report::TopUsage => {
            let first = request.tres.first().copied().unwrap_or(Tres::Cpu);
            by_use(own, &request.only, first).into_iter().take(request.only.top_count).collect()
        }
        _ => by_use(own, &request.only, Tres::Cpu),
    };

    let (period, now) = (request.period, request.now);
    let spans = if request.unit.has_percent { events::spans(queue, period.since, now).await? } else { Vec::new() };
    let totals: Vec<_> = request.tres.iter().map(|&tres| (tres, usage::capacity(&spans, tres, period, now))).collect();
    let line = |(row, (tres, total)): (&Row, &(Tres, u64))| {
        let fields = [
            ("Accounts", Value::Text(row.account.clone())),
            (if request.report == Report::AccountsByQos { "QOS" } else { "Login" }, Value::Text(row.member.clone())),
            ("TresName", Value::Text(tres.to_string())),
            ("Used", Value::Time(tres.seconds(&row.used), *total)),
            // As in Slurm where nothing measures it.
            ("Energy", Value::Time(0, 0)),
        ];
        Line { fields: fields.into(), ..Line::default() }
    };
    Ok(Sheet { lines: rows.iter().cartesian_product(&totals).map(line).collect(), ..Sheet::default() })
}

/// Each wanted account with all below it. With `Users=`, only those users' lines.
fn by_account(own: Sums, Request { report, only, .. }: &Request) -> Vec<Row> {
    let by_qos = *report == Report::AccountsByQos;
    let has_sums = by_qos || only.users.is_empty();
    let mut sums = Sums::new();
    for ((path, member), used) in own {
        let Some(top) = path.iter().position(|account| admits(&only.accounts, account)) else { continue };
        for end in (top..path.len()).filter(|_| has_sums) {
            usage::add(sums.entry((path[top..=end].to_vec(), member.clone().filter(|_| by_qos))).or_default(), &used);
        }
        if !by_qos {
            sums.insert((path[top..].to_vec(), member), used);
        }
    }
    let row = |((path, member), used): ((Vec<String>, Option<String>), UsageRow)| {
        let depth = path.len() - 1 + usize::from(member.is_some() && !by_qos);
        let indent = " ".repeat(if only.tree && has_sums { depth } else { 0 });
        Row { account: indent + path.last().map_or("", String::as_str), member: member.unwrap_or_default(), used }
    };
    let mut rows: Vec<_> = sums.into_iter().map(row).collect();
    if !has_sums {
        rows.sort_by(|left, right| left.member.cmp(&right.member));
    }
    rows
}

/// Each user in each wanted account, the one that used most first. As in Slurm, accounts below those do not count.
fn by_use(own: Sums, only: &Conditions, tres: Tres) -> Vec<Row> {
    let mut users: BTreeMap<_, (BTreeSet<Vec<String>>, UsageRow)> = BTreeMap::new();
    for ((path, login), used) in own {
        if path.last().is_some_and(|account| admits(&only.accounts, account)) {
            let (paths, sum) = users.entry((login, (!only.group).then(|| path.clone()))).or_default();
            usage::add(sum, &used);
            paths.insert(path);
        }
    }
    let rows = users.into_iter().map(|((login, _), (paths, used))| {
        let account = paths.iter().filter_map(|path| path.last()).join(", ");
        Row { account, member: login.unwrap_or_default(), used }
    });
    rows.sorted_by_key(|row| Reverse(tres.seconds(&row.used))).collect()
}
