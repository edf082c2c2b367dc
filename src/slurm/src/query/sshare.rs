//! `sshare`

use std::collections::HashMap;
use std::rc::Rc;

use hpcq_protocol::records::{Config, List, Policy, Share, State};
use itertools::Itertools;
use serde_json::{Value, json};

use super::columns::{Cell, count, text};
use super::document::{self, Document};
use super::filter::Filter;
use super::given::{COMMON, VERBOSE, valued};
use super::json::values::{self, TRES, joined, limit, optional, set};
use super::row::Row;
use super::table::{self, Field, Table, field};
use super::{Caller, Given, Source, admits};
use crate::options::definition::option;
use crate::options::{Definition, Syntax};

const DEFAULT: &str = "Account,User,RawShares,NormShares,RawUsage,EffectvUsage,FairShare";
const LONG: &str =
    "Account,User,RawShares,NormShares,RawUsage,NormUsage,EffectvUsage,FairShare,LevelFS,GrpTRESMins,TRESRunMins";

pub const SYNTAX: Syntax =
    Syntax { command: "sshare", prefix: "SSHARE_", tables: &[OPTIONS, table::OPTIONS, document::OPTIONS, COMMON] };

const OPTIONS: &[Definition] = &[
    valued("accounts", 'A', "NAMES", "Only these accounts"),
    option("all", "Every user").short('a'),
    option("long", "More fields").short('l'),
    option("Users", "No lines for accounts themselves").short('U'),
    valued("users", 'u', "USERS", "These logins, namespaces or uids; by default you"),
    option("partition", "Add the column Partition, which is blank since shares do not depend on it").short('m'),
    VERBOSE,
];

#[derive(Default)]
struct Line {
    /// `None` is the root.
    share: Option<Share>,
    /// How many of the lines that are shown it is under.
    indent: usize,
    /// Of the whole cluster.
    usage: f64,
    cluster: Rc<str>,
    /// The accounts from the top down to its own.
    lineage: Vec<String>,
    /// Its budgets, in minutes.
    budgets: Vec<(&'static str, u64)>,
    /// For each of [`TRES`], what its running jobs hold times the minutes that they have left.
    committed: [u64; TRES.len()],
}

impl Line {
    fn core_hours(&self) -> f64 {
        self.share.as_ref().map_or(self.usage, |share| share.usage_core_hours)
    }

    fn normalized_usage(&self) -> Option<f64> {
        self.share.as_ref().map(|share| if self.usage > 0.0 { share.usage_core_hours / self.usage } else { 0.0 })
    }

    fn level(&self) -> Option<f64> {
        self.share.as_ref().map(|it| if it.shares == 0 { 0.0 } else { it.normalized_shares / it.effective_usage })
    }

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
    field("RawUsage", 11, |line, _| text(format!("{:.0}", line.core_hours() * 3600.0))),
    field("NormUsage", 11, |line, _| line.normalized_usage().map(fraction).unwrap_or_default()),
    field("EffectvUsage", 13, |line, _| fraction(line.share.as_ref().map_or(1.0, |share| share.effective_usage))),
    field("FairShare", 10, |line, _| line.cell(|share| share.factor.map(fraction))),
    field("LevelFS", 10, |line, _| line.level().map(fraction).unwrap_or_default()),
    field("Cluster", 10, |line, _| text(&*line.cluster)),
    field("GrpTRESMins", 30, |line, _| text(line.budgets.iter().map(|(name, most)| format!("{name}={most}")).join(","))),
    // Usage is kept only as it was billed.
    field("GrpTRESRaw", 30, |line, _| text(format!("billing={:.0}", line.core_hours() * 60.0))),
    field("ID", 6, |_, _| Cell::default()),
    field("Partition", 12, |_, _| Cell::default()),
    field("TRESRunMins", 30, |line, _| {
        text(TRES.iter().zip(line.committed).map(|((name, _), minutes)| format!("{name}={minutes}")).join(","))
    }),
];

pub fn fields() -> String {
    let names = Vec::from_iter(FIELDS.iter().map(|field| field.name).sorted());
    names.chunks(4).map(|four| four.iter().map(|name| format!("{name:<17}")).join(" ") + "\n").collect()
}

pub async fn print<Queue: Source>(queue: &Queue, given: &Given, caller: &Caller) -> Result<String, Queue::Error> {
    let List::<Share> { items: shares } = queue.get("shares").await?;
    given.without_operands()?;
    let format = if given.has("long") { LONG } else { DEFAULT };
    let format = if given.has("partition") { format.replace("User,", "User,Partition,") } else { format.into() };
    let table = Table::new(FIELDS, given, &format)?;
    let cluster: Rc<str> = match given.wants_document() || table.has("Cluster") {
        true => queue.get::<Config>("config").await?.cluster.into(),
        false => "".into(),
    };
    let (accounts, users) = (given.list("accounts"), given.list("users"));
    let top = shares.iter().filter(|share| share.depth == 0);
    let usage = top.fold(0.0, |sum, share| sum + share.usage_core_hours);
    let has_root = accounts.is_empty() && !given.has("Users");
    let blank = || Line { usage, cluster: cluster.clone(), ..Line::default() };
    let mut lines = Vec::from_iter(has_root.then(blank));
    let (mut lineage, mut lineages) = (Vec::new(), HashMap::new());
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
        lineage.truncate(share.depth as usize);
        if share.user.is_none() {
            lineage.push(share.slurm_name.clone());
            lineages.insert(share.slurm_name.clone(), lineage.clone());
        }
        lines.extend(is_shown.then(|| Line { share: Some(share), indent, lineage: lineage.clone(), ..blank() }));
    }
    let document = Document::asked(given, caller);
    if document.is_some() || table.has("GrpTRESMins") {
        add_budgets(&mut lines, &queue.get("policy").await?);
    }
    if document.is_some() || table.has("TRESRunMins") {
        let rows = Filter::default().rows(queue.records(&[], false).await?, false);
        rows.iter().for_each(|row| add_committed(&mut lines, &lineages, row, caller));
    }
    Ok(match document {
        Some(document) => {
            let shares = Vec::from_iter(lines.iter().map(as_json));
            document.write(&cluster, caller, json!({"shares": {"shares": shares, "total_shares": 0}}))
        }
        None => table.print(&lines, caller),
    })
}

fn add_budgets(lines: &mut [Line], policy: &Policy) {
    let general = policy.associations.iter().filter(|it| it.partition.is_none());
    let by_owner: HashMap<_, _> =
        general.map(|it| ((&it.account, it.user.as_ref().map(|it| &it.namespace)), it)).collect();
    for line in lines {
        let Some(own) = line.share.as_ref().and_then(|it| by_owner.get(&(&it.slurm_name, it.user.as_ref())).copied())
        else {
            continue;
        };
        let budgets = [("billing", own.budget_core_hours), ("gres/gpu", own.budget_gpu_hours)];
        line.budgets =
            budgets.into_iter().filter_map(|(name, hours)| Some((name, (hours? * 60.0).round() as u64))).collect();
    }
}

/// Counts a running task on its user's line, and on those of its account and all above.
fn add_committed(lines: &mut [Line], lineages: &HashMap<String, Vec<String>>, row: &Row, caller: &Caller) {
    let Some(account) = row.part.account.as_ref().filter(|_| row.part.state == State::Running) else { return };
    let left = row.part.time_limit_seconds.unwrap_or(0).saturating_sub(row.elapsed(caller).unwrap_or(0)).div_ceil(60);
    let (size, billing) = (row.size(), row.part.billing.unwrap_or(0.0) as u64);
    let held = [size.cpus, size.memory_megabytes.unwrap_or(0), 0, size.nodes, billing, 0, 0, 0, size.gpus, 0, 0];
    let counts = |share: &Share| match &share.user {
        Some(user) => *user == row.job.user.namespace && share.slurm_name == *account,
        None => lineages.get(account).is_some_and(|above| above.contains(&share.slurm_name)),
    };
    for line in lines.iter_mut().filter(|line| line.share.as_ref().is_none_or(counts)) {
        for (sum, amount) in line.committed.iter_mut().zip(held) {
            *sum = sum.saturating_add(amount.saturating_mul(left));
        }
    }
}

fn as_json(line: &Line) -> Value {
    let share = line.share.as_ref();
    let user = share.and_then(|share| share.identity.as_ref());
    let mut names =
        ["", "root"].into_iter().chain(line.lineage.iter().chain(user.map(|it| &it.login)).map(String::as_str));
    let (name, parent) = (names.next_back(), names.next_back());
    let for_each = |value: &dyn Fn(usize, &str) -> Value| {
        Vec::from_iter(
            TRES.iter().enumerate().map(|(place, (name, _))| json!({"name": name, "value": value(place, name)})),
        )
    };
    let tres = json!({
        "run_seconds": for_each(&|place, _| set(line.committed[place].saturating_mul(60))),
        "group_minutes": for_each(&|_, name| limit(line.budgets.iter().find(|it| it.0 == name).map(|it| it.1))),
        "usage": for_each(&|_, name| json!(if name == "billing" { line.core_hours() * 3600.0 } else { 0.0 })),
    });
    // Slurm's stand-in for infinity.
    let level = values::fraction(line.level().map(|level| level.min(u64::MAX as f64)));
    joined([
        json!({
            "id": 0, "cluster": *line.cluster, "name": name, "parent": parent, "partition": "", "tres": tres,
            "type": [if user.is_some() { "USER" } else { "ASSOCIATION" }], "shares": optional(share.map(|it| it.shares)),
        }),
        json!({
            "shares_normalized": set(share.map_or(0.0, |it| it.normalized_shares)), "usage": (line.core_hours() * 3600.0).round() as u64,
            "effective_usage": set(share.map_or(1.0, |it| it.effective_usage)), "usage_normalized": values::fraction(line.normalized_usage()),
            "fairshare": {"factor": set(share.and_then(|it| it.factor).unwrap_or(0.0)), "level": level},
        }),
    ])
}
