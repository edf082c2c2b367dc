//! `saldo -r`: what was charged, by day, user and account.

use hpcq_protocol::history::{Dimension, UsageQuery, UsageRow};
use jiff::ToSpan;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use super::style::Style;
use super::{Caller, Given, HistorySource, invalid, own_json, printable};
use crate::options::Error;

const HEADERS: [&str; 5] = ["date", "username", "account", "localClusterCons", "num.jobs"];

/// Days are in UTC, as the ledgers' months are. As in the balances, only attempts that have ended count.
pub async fn print(history: &impl HistorySource, given: &Given, caller: &Caller) -> Result<String, Error> {
    given.without_operands()?;
    if given.has("gpu") {
        return Err(Error::new("error: -g is for balances", "use sreport -T gres/gpu for the use of GPUs"));
    }
    let today = caller.now.with_time_zone(TimeZone::UTC).date();
    let last = given.text("end").map_or(Ok(today), |text| days(text).map(|(_, last)| last))?;
    let first = given.text("start").map_or(Ok(last.first_of_month()), |text| days(text).map(|(first, _)| first))?;
    if first > last {
        return Err(invalid("period", &format!("{first} to {last}"), "it must not end before it starts"));
    }
    let midnight = |day: Date| {
        let moment = day.to_zoned(TimeZone::UTC).map(|moment| moment.timestamp());
        moment.map_err(|error| invalid("date", &day.to_string(), error.to_string()))
    };
    let (accounts, mut users) = (given.list("account"), given.list("user"));
    if accounts.is_empty() && users.is_empty() {
        users.push(caller.namespace.clone());
    }
    let (since, until) = (midnight(first)?, midnight(last.saturating_add(1.day()))?);
    let by = [Dimension::Day, Dimension::User, Dimension::Account].into();
    let mut rows = history.history_usage(&UsageQuery { since, until, users, accounts, by }).await?;
    let login = |row: &UsageRow| row.user.clone().unwrap_or_default().1;
    rows.sort_by_cached_key(|row| (row.day, login(row), row.account.clone()));
    if given.has("json") {
        return Ok(own_json("usage", rows));
    }

    let style = Style::new(given);
    let hours = |charge: u64| match (&style, charge / 1000) {
        (Style::Ruled, seconds) => format!("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60),
        _ => format!("{:.4}", charge as f64 / 3_600_000.0),
    };
    let cells = |row: &UsageRow| {
        let day = row.day.map(|day| day.strftime("%Y%m%d").to_string()).unwrap_or_default();
        let account = printable(row.account.as_deref().unwrap_or_default());
        [day, printable(&login(row)), account, hours(row.charge), row.attempts.to_string()]
    };
    let mut lines: Vec<_> = rows.iter().map(cells).collect();
    let has_header = !given.has("noheader");
    if style == Style::Ruled && has_header {
        let charge = rows.iter().map(|row| row.charge).fold(0, u64::saturating_add);
        lines.push(["Total".into(), String::new(), String::new(), hours(charge), String::new()]);
    }
    let widths = [0, 1, 2, 3, 4].map(|place| {
        let widest = lines.iter().map(|line| line[place].chars().count()).fold(HEADERS[place].len(), usize::max);
        widest.cast_signed() * if place < 3 { -1 } else { 1 }
    });
    let header = has_header.then(|| style.header(HEADERS.into_iter().zip(widths)));
    Ok(header.into_iter().chain(lines.into_iter().map(|line| style.line(line.into_iter().zip(widths)))).collect())
}

/// The first and last of the days that `20270302`, `2027-03-02`, `202703` or `2027-03` names.
fn days(text: &str) -> Result<(Date, Date), Error> {
    let digits = text.replace('-', "");
    let days = match (digits.len(), text.len()) {
        (6, 6 | 7) => Date::strptime("%Y%m%d", digits + "01").ok().map(|first| (first, first.last_of_month())),
        (8, 8 | 10) => Date::strptime("%Y%m%d", digits).ok().map(|day| (day, day)),
        _ => None,
    };
    days.ok_or_else(|| invalid("date", text, "write a day as 20270302, or a month as 202703"))
}
