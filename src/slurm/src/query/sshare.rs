//! `sshare`

use hpcq_protocol::records::Share;

use super::columns::{Cell, count, text};
use super::given::{COMMON, JSON, valued};
use super::table::{self, Field, Table, field};
use super::{Caller, Given, admits, json};
use crate::options::definition::{ignored, option, refused};
use crate::options::{Definition, Error, Syntax};

const DEFAULT: &str = "Account,User,RawShares,NormShares,RawUsage,EffectvUsage,FairShare";
const LONG: &str = "Account,User,RawShares,NormShares,RawUsage,NormUsage,EffectvUsage,FairShare,LevelFS";

pub const SYNTAX: Syntax = Syntax { command: "sshare", prefix: "SSHARE_", tables: &[OPTIONS, table::OPTIONS, COMMON] };

const OPTIONS: &[Definition] = &[
    valued("accounts", 'A', "NAMES", "Only these accounts"),
    option("all", "Every user").short('a'),
    JSON,
    option("long", "Add NormUsage and LevelFS").short('l'),
    option("Users", "No lines for accounts themselves").short('U'),
    valued("users", 'u', "USERS", "These logins, namespaces or uids; by default you"),
    ignored("verbose", "there is no more to tell").short('v'),
    refused("partition", "shares do not depend on the partition").short('m'),
];

struct Line {
    /// `None` is the root.
    share: Option<Share>,
    /// How many of the lines that are shown it is under.
    indent: usize,
    /// Of the whole cluster.
    usage: f64,
}

impl Line {
    fn cell(&self, read: impl Fn(&Share) -> Option<Cell>) -> Cell {
        self.share.as_ref().and_then(read).unwrap_or_default()
    }
}

fn fraction(value: f64) -> Cell {
    text(format!("{value:.6}"))
}

#[rustfmt::skip]
const FIELDS: &[Field<Line>] = &[
    field("Account", -20, |line, _| text(line.share.as_ref().map_or("root".into(), |share| {
        format!("{}{}", " ".repeat(line.indent), share.account)
    }))),
    field("User", 10, |line, _| line.cell(|share| Some(text(&share.user.as_ref()?.login)))),
    field("RawShares", 10, |line, _| line.cell(|share| Some(count(share.shares)))),
    field("NormShares", 11, |line, _| fraction(line.share.as_ref().map_or(0.0, |share| share.normalized_shares))),
    field("RawUsage", 11, |line, _| {
        text(format!("{:.0}", line.share.as_ref().map_or(line.usage, |share| share.usage_core_hours) * 3600.0))
    }),
    field("NormUsage", 11, |line, _| {
        line.cell(|share| Some(fraction(if line.usage > 0.0 { share.usage_core_hours / line.usage } else { 0.0 })))
    }),
    field("EffectvUsage", 13, |line, _| fraction(line.share.as_ref().map_or(1.0, |share| share.effective_usage))),
    field("FairShare", 10, |line, _| line.cell(|share| share.factor.map(fraction))),
    field("LevelFS", 10, |line, _| line.cell(|share| {
        Some(fraction(if share.shares == 0 { 0.0 } else { share.normalized_shares / share.effective_usage }))
    })),
];

pub fn fields() -> String {
    table::list_fields(FIELDS)
}

pub fn print(given: &Given, shares: Vec<Share>, caller: &Caller) -> Result<String, Error> {
    given.without_operands()?;
    let table = Table::new(FIELDS, given, if given.has("long") { LONG } else { DEFAULT })?;
    let (accounts, users) = (given.list("accounts"), given.list("users"));
    let top = shares.iter().filter(|share| share.depth == 0);
    let usage = top.fold(0.0, |sum, share| sum + share.usage_core_hours);
    let has_root = accounts.is_empty() && !given.has("Users");
    let mut lines = Vec::from_iter(has_root.then_some(Line { share: None, indent: 0, usage }));
    // Whether each account above this line is shown.
    let mut above = Vec::new();
    for share in shares {
        let is_wanted = match &share.user {
            None => !given.has("Users"),
            Some(user) if users.is_empty() => given.has("all") || user.namespace == caller.namespace,
            Some(user) => user.is_among(&users),
        };
        let is_shown = is_wanted && admits(&accounts, &share.account);
        above.truncate(share.depth as usize);
        let indent = usize::from(has_root) + above.iter().filter(|is_shown| **is_shown).count();
        above.push(is_shown);
        lines.extend(is_shown.then_some(Line { share: Some(share), indent, usage }));
    }
    if given.has("json") {
        return Ok(json("shares", Vec::from_iter(lines.into_iter().filter_map(|line| line.share))));
    }
    Ok(table.print(&lines, caller))
}
