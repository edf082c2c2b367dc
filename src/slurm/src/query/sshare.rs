//! `sshare`

use hpcq_protocol::records::{List, Share};

use super::columns::{Cell, count, text};
use super::given::{COMMON, JSON, valued};
use super::table::{self, Field, Table, field};
use super::{Caller, Given, Source, admits, json};
use crate::options::definition::{ignored, option, refused};
use crate::options::{Definition, Syntax};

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
    field("Account", -20, |line, _| {
        text(" ".repeat(line.indent) + line.share.as_ref().map_or("root", |share| &share.slurm_name))
    }),
    field("User", 10, |line, _| line.cell(|share| Some(text(&share.identity.as_ref()?.login)))),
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

pub async fn print<Queue: Source>(queue: &Queue, given: &Given, caller: &Caller) -> Result<String, Queue::Error> {
    let List::<Share> { items: shares } = queue.get("shares").await?;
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
        let is_wanted = match &share.identity {
            None => !given.has("Users"),
            Some(user) if users.is_empty() => given.has("all") || user.namespace == caller.namespace,
            Some(user) => user.is_among(&users),
        };
        let is_shown = is_wanted && admits(&accounts, &share.slurm_name);
        above.truncate(share.depth as usize);
        let indent = usize::from(has_root) + above.iter().filter(|is_shown| **is_shown).count();
        above.push(is_shown);
        lines.extend(is_shown.then_some(Line { share: Some(share), indent, usage }));
    }
    if given.has("json") {
        return Ok(json("shares", Vec::from_iter(lines.into_iter().filter_map(|line| line.share).map(as_json))));
    }
    Ok(table.print(&lines, caller))
}

/// `--json` knows accounts and users only as Slurm does.
fn as_json(share: Share) -> serde_json::Value {
    serde_json::json!({
        "account": share.slurm_name,
        "user": share.identity,
        "depth": share.depth,
        "shares": share.shares,
        "normalizedShares": share.normalized_shares,
        "usageCoreHours": share.usage_core_hours,
        "effectiveUsage": share.effective_usage,
        "factor": share.factor,
    })
}
