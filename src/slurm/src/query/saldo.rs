//! `saldo`, CINECA's command for the balances of accounts.

use hpcq_protocol::records::{Balance, List};

use super::columns::{Cell, Field, Layout, field, text};
use super::given::{COMMON, JSON, valued};
use super::style::CSV;
use super::{Caller, Given, Source, admits, own_json};
use crate::options::definition::option;
use crate::options::{Definition, Error, Syntax};

const FORMAT: &str = "%#a  %8s  %8e %.12t %.17l %.12c %.12p %.12q %.14m %.12r";
/// Monthly quotas are only in core-hours.
const GPU_FORMAT: &str = "%#a  %8s  %8e %.12t %.17l %.12c %.12p %.12r";

pub const SYNTAX: Syntax = Syntax { command: "saldo", prefix: "SALDO_", tables: &[OPTIONS, COMMON] };

const OPTIONS: &[Definition] = &[
    valued("account", 'a', "NAMES", "These accounts, whoever may use them"),
    option("balance", "List balances, as always").short('b'),
    option("gpu", "List balances in GPU-hours").short('g'),
    JSON,
    option("noheader", "Print no header").short('n'),
    valued("user", 'u', "USERS", "The accounts of these logins, namespaces or uids; by default yours"),
    option("report", "List what was charged by day, user and account; by default yours").short('r'),
    valued("start", 's', "DATE", "With -r, the first day or month; by default the first of the last day's month"),
    valued("end", 'e', "DATE", "With -r, the last day or month; by default today"),
    CSV,
];

const FIELDS: &[Field<Balance>] = &[
    field('a', "", "account", |balance, _| text(&balance.account)),
    field('s', "", "start", |balance, _| day(balance.start)),
    field('e', "", "end", |balance, _| day(balance.end)),
    field('t', "", "total", |balance, _| hours(balance.total)),
    field('l', "", "localClusterCons", |balance, _| hours(Some(balance.consumed))),
    field('c', "", "totConsumed", |balance, _| hours(Some(balance.consumed))),
    field('p', "", "totConsumed%", |balance, _| {
        let total = balance.total.filter(|total| *total > 0.0);
        text(total.map_or("-".into(), |total| format!("{:.1}", 100.0 * balance.consumed / total)))
    }),
    field('q', "", "monthTotal", |balance, _| hours(balance.month_total)),
    field('m', "", "monthConsumed", |balance, _| hours(Some(balance.month_consumed))),
    field('r', "", "committed", |balance, _| hours(Some(balance.committed))),
];

fn day(date: Option<jiff::civil::Date>) -> Cell {
    text(date.map_or("-".into(), |date| date.strftime("%Y%m%d").to_string()))
}

fn hours(amount: Option<f64>) -> Cell {
    text(amount.map_or("-".into(), |amount| format!("{amount:.0}")))
}

fn in_gpu_hours(balance: Balance) -> Balance {
    Balance { total: balance.gpu_total, consumed: balance.gpu_consumed, committed: balance.gpu_committed, ..balance }
}

pub async fn print<Queue: Source>(queue: &Queue, given: &Given, caller: &Caller) -> Result<String, Queue::Error> {
    let List::<Balance> { items: mut balances } = queue.get("accounts").await?;
    given.without_operands()?;
    if ["start", "end", "parsable"].iter().any(|key| given.has(key)) {
        return Err(Error::new("error: -s, -e and --csv are for the report", "add -r").into());
    }
    let (accounts, users) = (given.list("account"), given.list("user"));
    balances.retain(|balance| {
        let is_theirs = match (users.is_empty(), accounts.is_empty()) {
            (true, true) => balance.users.iter().any(|user| user.namespace == caller.namespace),
            (true, false) => true,
            (false, _) => balance.users.iter().any(|user| user.is_among(&users)),
        };
        is_theirs && admits(&accounts, &balance.account)
    });
    if given.has("json") {
        return Ok(own_json("accounts", balances));
    }
    if given.has("gpu") {
        balances = balances.into_iter().map(in_gpu_hours).collect();
        return Ok(Layout::choose(FIELDS, given, GPU_FORMAT)?.print(&balances, caller));
    }
    Ok(Layout::choose(FIELDS, given, FORMAT)?.print(&balances, caller))
}
