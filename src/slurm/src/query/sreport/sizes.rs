//! `job SizesByAccount`: each account's use, by the size of its jobs.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use hpcq_protocol::history::{Dimension, Entry, UsageRow};
use hpcq_types::hostlist;

use super::layout::{Line, Sheet, Value};
use super::request::{Conditions, Request};
use super::tree::Tree;
use super::tres::{Tres, percent};
use super::usage;
use crate::query::{HistorySource, JobName, Source, admits, past};

pub async fn report<Queue: Source + HistorySource>(
    queue: &Queue,
    request: &Request,
    tree: &Tree,
) -> Result<Sheet, Queue::Error> {
    let (only, tres) = (&request.only, request.tres.first().copied().unwrap_or(Tres::Cpu));
    let mut accounts: BTreeMap<String, BTreeMap<u64, u64>> = BTreeMap::new();
    let mut add = |row: &UsageRow, size: u64| {
        for account in lines_of(&tree.path(row.account.as_deref()), only) {
            let sum = accounts.entry(account).or_default().entry(size).or_default();
            *sum = sum.saturating_add(if only.job_count { row.attempts } else { tres.seconds(row) });
        }
    };
    let has_no_filter =
        only.partitions.is_empty() && only.nodes.is_empty() && only.jobs.is_empty() && only.gids.is_empty();
    if has_no_filter && matches!(tres, Tres::Cpu | Tres::Billing) {
        let rows = usage::rows(queue, request, &[Dimension::Account, Dimension::Cpus]).await?;
        rows.iter().for_each(|row| add(row, row.cpus.unwrap_or(0)));
    } else {
        let add_entry = |entry: Entry| {
            if let Some(row) = usage::of(&entry, request.period).filter(|_| is_wanted(&entry, only)) {
                add(&row, tres.count(entry.part.allocated.unwrap_or_default()));
            }
        };
        usage::each_entry(queue, request, add_entry).await?;
    }

    let groups = groups(only, accounts.values().flat_map(|sizes| sizes.keys().copied()).collect());
    let sum = |sizes: &BTreeMap<u64, u64>, group: &RangeInclusive<u64>| {
        sizes.range(group.clone()).fold(0, |sum: u64, (_, more)| sum.saturating_add(*more))
    };
    let whole = accounts.values().map(|sizes| sum(sizes, &(0..=u64::MAX))).fold(0, u64::saturating_add);
    let line = |(account, sizes): (&String, &BTreeMap<u64, u64>)| {
        let total = sum(sizes, &(0..=u64::MAX));
        let show = |amount: u64| if only.job_count { amount.to_string() } else { request.unit.show(amount, total) };
        let cells = groups.iter().map(|(group, _)| show(sum(sizes, group)));
        let further = cells.chain([show(total), percent(total, whole)]).collect();
        Line { fields: [("Accounts", Value::Text(account.clone()))].into(), further }
    };
    let noun = if request.names_tres { "TRES" } else { "CPUs" };
    let (width, total_width) = if request.unit.extra_width() > 0 { (20, 20) } else { (13, 11) };
    let mut further: Vec<_> = groups.iter().map(|(_, name)| (format!("{name} {noun}"), width)).collect();
    further.extend([("Total Count".into(), total_width), ("% of cluster".into(), 12)]);
    Ok(Sheet { further, lines: accounts.iter().map(line).collect() })
}

/// The accounts in whose lines a job counts, given the path to its own.
fn lines_of(path: &[String], only: &Conditions) -> Vec<String> {
    if only.flat {
        return path.last().filter(|account| admits(&only.accounts, account)).cloned().into_iter().collect();
    }
    let is_named =
        |place: &usize| if only.accounts.is_empty() { *place == 0 } else { admits(&only.accounts, &path[*place]) };
    let named = (0..path.len()).filter(is_named);
    named.filter_map(|place| path.get(place + usize::from(only.accounts_as_parents)).cloned()).collect()
}

fn is_wanted(entry: &Entry, only: &Conditions) -> bool {
    let hosts = || hostlist::expand(entry.part.node_list.as_deref().unwrap_or_default()).unwrap_or_default();
    let is_it = |name: &JobName| match &name.indexes {
        Some(indexes) => name.id == entry.job.id && !indexes.is_disjoint(&past::tasks_of(entry)),
        None => name.id == entry.job.id || name.id == entry.task_id,
    };
    admits(&only.partitions, entry.part.partition.as_deref().unwrap_or_default())
        && (only.nodes.is_empty() || hosts().iter().any(|host| only.nodes.contains(host)))
        && (only.jobs.is_empty() || only.jobs.iter().any(is_it))
        && (only.gids.is_empty() || only.gids.contains(&entry.job.user.gid.into()))
}

/// The sizes in each column, and its name.
fn groups(only: &Conditions, seen: BTreeSet<u64>) -> Vec<(RangeInclusive<u64>, String)> {
    let Some(bounds) = &only.grouping else {
        return seen.into_iter().map(|size| (size..=size, size.to_string())).collect();
    };
    let (mut groups, mut least) = (Vec::new(), 0);
    for &bound in bounds.iter().filter(|bound| **bound > 0) {
        groups.push((least..=bound - 1, format!("{least}-{}", bound - 1)));
        least = bound;
    }
    groups.push((least..=u64::MAX, format!(">= {least}")));
    groups
}
