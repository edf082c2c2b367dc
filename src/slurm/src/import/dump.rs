//! Slurm's accounting database, from `sacctmgr dump`, from sacctmgr's commands, or from `sacctmgr -P show qos`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use hpcq_types::text::excerpt;
use itertools::Itertools;

use super::conf;
use crate::keys::notes::Error;
use crate::keys::objects::ROOT;
use crate::keys::record::{Pair, Record, spells};
use crate::options::Origin;

const KINDS: [&str; 5] = ["cluster", "parent", "account", "user", "qos"];
/// The columns with a limit or a price that `sacctmgr show qos` prints in every version since 22.05.
const LIMIT_COLUMNS: &str = "UsageFactor GrpTRES GrpTRESMins GrpTRESRunMins GrpJobs GrpSubmit GrpWall MaxTRES \
    MaxTRESPerNode MaxTRESMins MaxWall MaxTRESPU MaxJobsPU MaxSubmitPU MaxTRESPA MaxJobsPA MaxSubmitPA MinTRES";
const FILLER_WORDS: [&str; 4] = ["sacctmgr", "-i", "--immediate", "where"];

#[derive(Clone, Debug, Default)]
pub(super) struct Entity {
    pub record: Record,
    pub origin: Origin,
}

/// Names are in lower case, as Slurm keeps them.
#[derive(Debug, Default)]
pub(super) struct Database {
    pub qoses: BTreeMap<String, Entity>,
    /// Each but the root has the key `Parent`. The cluster's limits are the root's.
    pub accounts: BTreeMap<String, Entity>,
    /// By user, then account, then partition.
    pub users: BTreeMap<(String, String, Option<String>), Entity>,
    /// By user.
    pub default_accounts: BTreeMap<String, String>,
    /// By account.
    pub coordinators: BTreeMap<String, BTreeSet<String>>,
    /// The first line of a dump. Unlike commands, a dump comes from a database whose QOS `normal` may have been changed.
    pub dump: Option<Origin>,
    /// Whether a dump has the QOSes, and with them all their limits.
    pub has_dumped_qoses: bool,
    /// The columns of limits that a table of QOSes lacks.
    pub missing_columns: Vec<Pair>,
}

fn merge<Key: Ord>(entities: &mut BTreeMap<Key, Entity>, key: Key, record: Record, origin: &Origin) {
    entities.entry(key).or_insert_with(|| Entity { origin: origin.clone(), ..Entity::default() }).record.absorb(record);
}

impl Database {
    pub fn read(&mut self, path: &Path, text: &str) -> Result<(), Error> {
        let mut parent = ROOT.to_owned();
        let mut columns: Option<Vec<String>> = None;
        let lines = conf::lines(path, text, &['\'', '"']);
        let is_header =
            |line: &str| line.contains('|') && line.split('|').any(|it| it.trim().eq_ignore_ascii_case("name"));
        if lines.iter().all(|(_, line)| is_header(line)) {
            return Err(Error(format!("{} has no accounts or QOSes; export it again", path.display())));
        }
        for (origin, line) in lines {
            let dumped = line.split_once('-').map(|(kind, rest)| (kind.trim().to_ascii_lowercase(), rest));
            if let Some(columns) = &columns {
                self.add_row(columns, &line, &origin)?;
            } else if is_header(&line) {
                let titles = columns.insert(line.split('|').map(|it| it.replace([' ', '\t', '_'], "")).collect());
                let missing =
                    LIMIT_COLUMNS.split(' ').filter(|it| !titles.iter().any(|title| spells(it, title))).join(",");
                self.missing_columns.extend((!missing.is_empty()).then(|| Pair::new("Columns", &missing, &origin)));
            } else if let Some((kind, rest)) = dumped.filter(|(kind, _)| KINDS.contains(&kind.as_str())) {
                let (name, mut record) = dumped_line(rest, &origin)?;
                self.dump.get_or_insert_with(|| origin.clone());
                self.has_dumped_qoses |= kind == "qos";
                match kind.as_str() {
                    "parent" => parent = name,
                    "cluster" => merge(&mut self.accounts, ROOT.to_owned(), record, &origin),
                    "qos" => merge(&mut self.qoses, name, record, &origin),
                    "user" => self.add_user(&name, &parent, record, &origin),
                    _ => {
                        record.pairs.push(Pair::new("Parent", &parent, &origin));
                        merge(&mut self.accounts, name, record, &origin);
                    }
                }
            } else {
                self.add_command(&line, &origin)?;
            }
        }
        Ok(())
    }

    /// A row of the table of QOSes.
    fn add_row(&mut self, columns: &[String], line: &str, origin: &Origin) -> Result<(), Error> {
        let cells: Vec<_> = line.split('|').map(str::trim).collect();
        if cells.iter().all(|cell| cell.is_empty()) {
            return Ok(());
        }
        if cells.len() != columns.len() {
            let text = format!("the row has {} cells, and the header {}", cells.len(), columns.len());
            return Err(Error::new(origin, text));
        }
        let filled = columns.iter().zip(cells).filter(|(_, cell)| !cell.is_empty());
        let mut record = Record { pairs: filled.map(|(key, cell)| Pair::new(key, cell, origin)).collect() };
        let name = record.take("Name").ok_or_else(|| Error::new(origin, "the row has no name"))?;
        merge(&mut self.qoses, name.value.to_ascii_lowercase(), record, origin);
        Ok(())
    }

    /// Each with its account and its partition.
    fn associations_of(&self, name: &str) -> Vec<(String, Option<String>)> {
        let keys = self.users.range((name.to_owned(), String::new(), None)..).map(|(key, _)| key.clone());
        keys.take_while(|(user, ..)| user == name).map(|(_, account, partition)| (account, partition)).collect()
    }

    fn add_user(&mut self, user: &str, account: &str, mut record: Record, origin: &Origin) {
        // A user's first account is the default until another is named.
        let default = self.default_accounts.entry(user.to_owned()).or_insert_with(|| account.to_owned());
        if let Some(pair) = record.take("DefaultAccount") {
            *default = pair.value.to_ascii_lowercase();
        }
        for account in record.take("Coordinator").iter().flat_map(Pair::lowercase_items) {
            self.coordinators.entry(account).or_default().insert(user.to_owned());
        }
        let partitions = record.take("Partition|Partitions");
        let mut partitions = Vec::from_iter(partitions.iter().flat_map(Pair::items).map(|name| Some(name.to_owned())));
        partitions.resize(partitions.len().max(1), None);
        for partition in partitions {
            merge(&mut self.users, (user.to_owned(), account.to_owned(), partition), record.clone(), origin);
        }
    }

    /// `accounts` narrows the associations to change, as does the key `Partition`.
    fn modify_user(&mut self, user: &str, accounts: Option<&Pair>, record: &Record, origin: &Origin) -> bool {
        let mut chosen = self.associations_of(user);
        chosen.retain(|(account, _)| accounts.is_none_or(|list| list.lowercase_items().contains(account)));
        for (account, partition) in &chosen {
            let mut record = record.clone();
            if !record.has("Partition|Partitions") {
                record.pairs.extend(partition.as_ref().map(|name| Pair::new("Partition", name, origin)));
            }
            self.add_user(user, account, record, origin);
        }
        !chosen.is_empty()
    }

    /// `add account chem,bio Fairshare=40` or `modify user where name=user-a set MaxJobs=4`.
    fn add_command(&mut self, line: &str, origin: &Origin) -> Result<(), Error> {
        let unknown = || {
            let forms = "a line of sacctmgr dump, an add or modify command, or the header of sacctmgr -P show qos";
            Error::new(origin, format!("{:?} is not {forms}", excerpt(line)))
        };
        let mut words = line.split_whitespace().filter(|word| !FILLER_WORDS.contains(word));
        let (verb, kind) = words.by_ref().map(str::to_ascii_lowercase).next_tuple().ok_or_else(unknown)?;
        let rest = words.join(" ");
        let has_key = rest.split(' ').next().is_some_and(|first| first.contains('='));
        let named = if has_key { rest } else { format!("Name={rest}") };
        let (chosen, changes) = match (verb.as_str(), named.split_once(" set ")) {
            ("add" | "create", _) => (named.as_str(), None),
            ("modify" | "update", Some((chosen, changes))) => (chosen, Some(changes)),
            _ => return Err(unknown()),
        };
        let mut record = conf::pairs(chosen, origin)?;
        let names = record.take(&format!("Name|Names|{kind}")).ok_or_else(unknown)?.lowercase_items();
        let mut accounts = if kind != "account" { record.take("Account|Accounts") } else { None };
        record.take("Cluster|Clusters");
        record.absorb(conf::pairs(changes.unwrap_or_default(), origin)?);
        if changes.is_none() && accounts.is_none() {
            accounts = record.clone().take("DefaultAccount");
        }
        for name in names {
            match kind.as_str() {
                "cluster" => merge(&mut self.accounts, ROOT.to_owned(), record.clone(), origin),
                "qos" => merge(&mut self.qoses, name, record.clone(), origin),
                "account" => merge(&mut self.accounts, name, record.clone(), origin),
                "coordinator" => {
                    for account in accounts.iter().flat_map(Pair::lowercase_items) {
                        self.coordinators.entry(account).or_default().insert(name.clone());
                    }
                }
                "user" if changes.is_some() && self.modify_user(&name, accounts.as_ref(), &record, origin) => {}
                "user" => {
                    let accounts = accounts.as_ref().map(Pair::lowercase_items).unwrap_or_default();
                    if accounts.is_empty() {
                        return Err(Error::new(origin, format!("user {name} has no account; add Account=NAME")));
                    }
                    accounts.iter().for_each(|account| self.add_user(&name, account, record.clone(), origin));
                }
                _ => return Err(unknown()),
            }
        }
        Ok(())
    }
}

/// Reads a name and its settings from the end of a line such as `Account - 'chem':Fairshare=40`.
fn dumped_line(text: &str, origin: &Origin) -> Result<(String, Record), Error> {
    let mut fields = fields(text).ok_or_else(|| Error::new(origin, "the line lacks a closing quote"))?.into_iter();
    let name = fields.next().filter(|name| !name.is_empty());
    let pair = |field: String| match field.split_once('=') {
        Some((key, value)) => Ok(Pair::new(key.trim(), value.trim(), origin)),
        None => Err(Error::new(origin, format!("{:?} is not Key=value", excerpt(&field)))),
    };
    let pairs = fields.filter(|field| !field.is_empty()).map(pair).collect::<Result<_, _>>()?;
    let name = name.ok_or_else(|| Error::new(origin, "the line lacks a name, as in Account - 'chem'"))?;
    Ok((name.to_ascii_lowercase(), Record { pairs }))
}

/// Splits at colons, but not in quotes, in a time or in `gres/gpu:v100=1`. `None` if a quote stays open.
fn fields(text: &str) -> Option<Vec<String>> {
    let (mut fields, mut field, mut quote) = (Vec::new(), String::new(), None);
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        let in_value = |field: &str| field.rsplit([',', '=', ':']).next().is_some_and(|last| last.starts_with("gres/"));
        match character {
            _ if quote == Some(character) => quote = None,
            '\'' | '"' if quote.is_none() => quote = Some(character),
            ':' if quote.is_none() && !characters.peek().is_some_and(char::is_ascii_digit) && !in_value(&field) => {
                fields.push(std::mem::take(&mut field));
            }
            _ => field.push(character),
        }
    }
    quote.is_none().then(|| fields.iter().chain([&field]).map(|field| field.trim().to_owned()).collect())
}
