//! Reads the command lines of sacctmgr and scontrol.

use hpcq_types::text::excerpt;
use itertools::Itertools;

use super::request::{Entity, Request, Verb};
use crate::keys::association::QOS_LIST;
use crate::keys::record::{Pair, Record, spells};
use crate::keys::table::{self, Table};
use crate::options::{Error, Origin};
use crate::query::{Given, abbreviates, sacctmgr, scontrol};

const DESCRIPTIONS: [&str; 2] = ["Description", "Organization"];

fn refused(what: &str, advice: &str) -> Error {
    Error::new(format!("error: hpcq cannot honour {}", excerpt(what)), advice)
}

/// A word as `Key=value`. A shell leaves the quotes of `"QOS='a,b'"` in it.
fn pair(word: &str) -> Option<Pair> {
    let (key, value) = word.split_once('=')?;
    let unquoted = ['\'', '"'].into_iter().find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote));
    Some(Pair::new(key.trim(), unquoted.unwrap_or(value).trim(), &Origin::CommandLine))
}

/// The pair under its key's first spelling, if its key is one of these, or the start of only one.
fn recognise<'a>(pair: &Pair, keys: impl Iterator<Item = &'a str> + Clone) -> Option<Pair> {
    let typed = pair.name();
    let starts = |spellings: &&str| spellings.split('|').any(|spelling| abbreviates(typed, spelling, 3));
    let spelling = match keys.clone().find(|spellings| spells(spellings, typed)) {
        Some(spellings) => spellings.split('|').find(|spelling| spelling.eq_ignore_ascii_case(typed)),
        None => keys.filter(starts).exactly_one().ok()?.split('|').find(|spelling| abbreviates(typed, spelling, 3)),
    };
    Some(Pair { key: format!("{}{}", spelling?, &pair.key[typed.len()..]), ..pair.clone() })
}

fn spellings(table: &Table, more: &[&'static str]) -> Vec<&'static str> {
    table.iter().map(|key| key.spellings).chain(more.iter().copied()).collect()
}

/// The spelling that a request has for a condition of sacctmgr's.
fn condition(entity: Entity, verb: Verb, key: &str) -> Option<&'static str> {
    let is = |full, least| abbreviates(key, full, least);
    match entity {
        _ if is("names", 1) => Some("Name"),
        Entity::Cluster => None,
        _ if is("clusters", 2) => Some("Cluster"),
        Entity::User if is("users", 1) => Some("Name"),
        Entity::User if is("accounts", 2) || is("acct", 4) => Some("Account"),
        Entity::User if is("partitions", 3) => Some("Partition"),
        Entity::Account if is("accounts", 2) || is("acct", 4) => Some("Name"),
        Entity::Account if is("parents", 4) && verb != Verb::Add => Some("Parent"),
        Entity::Qos if is("qoslevel", 1) => Some("Name"),
        _ => None,
    }
}

pub(super) fn sacctmgr(given: &Given) -> Result<Option<Request>, Error> {
    let mut words = given.operands.iter().map(String::as_str);
    let typed = words.next().unwrap_or_default();
    let verb = match typed {
        word if abbreviates(word, "add", 3) || abbreviates(word, "create", 3) => Verb::Add,
        word if abbreviates(word, "modify", 1) || abbreviates(word, "update", 1) => Verb::Modify,
        word if abbreviates(word, "delete", 3) || abbreviates(word, "remove", 3) => Verb::Delete,
        _ => return Ok(None),
    };
    if given.has("readonly") {
        return Err(Error::new("Can't run this command in readonly mode.", "leave out --readonly"));
    }
    let (entity, keys) = match words.next().unwrap_or_default() {
        word if abbreviates(word, "accounts", 1) || abbreviates(word, "acct", 4) => {
            (Entity::Account, spellings(&table::ACCOUNT, &[QOS_LIST, DESCRIPTIONS[0], DESCRIPTIONS[1]]))
        }
        word if abbreviates(word, "qos", 1) => (Entity::Qos, spellings(&table::QOS, &DESCRIPTIONS[..1])),
        word if abbreviates(word, "users", 1) => (Entity::User, spellings(&table::USER, &[QOS_LIST, "DefaultAccount"])),
        word if abbreviates(word, "clusters", 2) && verb == Verb::Add => (Entity::Cluster, Vec::new()),
        word if abbreviates(word, "clusters", 2) => {
            return Err(refused("a change to a cluster", "set its limits on an account that is above all others"));
        }
        word if abbreviates(word, "coordinators", 2) => {
            return Err(refused("a change of coordinators", "they are in the chart's value rbac.accountManagers"));
        }
        word if abbreviates(word, "resources", 4) => {
            return Err(refused("a change of resources", "licences are in the chart's value settings.licenses"));
        }
        _ => return Err(Error::new(format!("No valid entity in {} command", excerpt(typed)), sacctmgr::COMMANDS)),
    };
    let mut request = Request { verb, entity, chosen: Record::default(), changes: Record::default() };
    let mut is_setting = false;
    for word in words {
        if spells("set|where", word) {
            is_setting = spells("set", word);
            continue;
        }
        let pair = pair(word).unwrap_or_else(|| Pair::new("Name", word, &Origin::CommandLine));
        let may_set = verb == Verb::Add || verb == Verb::Modify && is_setting;
        let condition = condition(entity, verb, &pair.key).filter(|_| verb == Verb::Add || !is_setting);
        match (condition, recognise(&pair, keys.iter().copied()).filter(|_| may_set)) {
            (Some(key), _) => request.chosen.pairs.push(Pair { key: key.to_owned(), ..pair }),
            (None, Some(change)) => request.changes.pairs.push(change),
            (None, None) if may_set => {
                return Err(Error::new(format!("Unknown option: {}", excerpt(word)), sacctmgr::COMMANDS));
            }
            (None, None) => {
                return Err(Error::new(format!("Unknown condition: {}", excerpt(word)), sacctmgr::COMMANDS));
            }
        }
    }
    let is_narrowed = request.chosen.pairs.iter().any(|pair| pair.key != "Cluster");
    let lacking = match verb {
        Verb::Add if request.names().is_empty() => &format!("Need name of {entity} to add."),
        Verb::Modify if request.changes.pairs.is_empty() => "You didn't give me anything to set",
        Verb::Modify if !is_narrowed => "No conditions given to modify, not executing.",
        Verb::Delete if !is_narrowed => "No conditions given to remove, not executing.",
        _ => return Ok(Some(request)),
    };
    Err(Error::new(lacking, sacctmgr::COMMANDS))
}

/// The entity whose name a key gives. A reservation also takes `PartitionName`, so it is looked for first.
fn named_entity(key: &str) -> Option<Entity> {
    match key {
        _ if abbreviates(key, "reservationname", 3) => Some(Entity::Reservation),
        _ if abbreviates(key, "partitionname", 3) => Some(Entity::Partition),
        _ if abbreviates(key, "nodename", 4) => Some(Entity::Node),
        _ => None,
    }
}

pub(super) fn scontrol(words: &[String]) -> Result<Option<Request>, Error> {
    let Some((typed, words)) = words.split_first() else { return Ok(None) };
    let verb = match typed {
        word if abbreviates(word, "create", 2) => Verb::Add,
        word if abbreviates(word, "update", 1) => Verb::Modify,
        word if abbreviates(word, "delete", 3) => Verb::Delete,
        _ => return Ok(None),
    };
    let key = |word: &String| word.split('=').next().unwrap_or_default().to_owned();
    if verb == Verb::Modify && words.iter().any(|word| abbreviates(&key(word), "jobid", 3)) {
        return Ok(None);
    }
    let entities: Vec<_> = words.iter().filter_map(|word| named_entity(&key(word))).collect();
    let entity = match [Entity::Reservation, Entity::Partition, Entity::Node]
        .into_iter()
        .find(|it| entities.contains(it))
    {
        Some(entity) => entity,
        None if verb == Verb::Modify => return Ok(None),
        None => return Err(Error::new(format!("No valid entity in {} command", excerpt(typed)), scontrol::COMMANDS)),
    };
    let keys = match (entity, verb) {
        (Entity::Node, Verb::Add) => return Err(refused("create NodeName", "a node is used once its kubelet joins")),
        (Entity::Node, Verb::Delete) => {
            return Err(refused("delete NodeName", "drain it, then use kubectl delete node"));
        }
        (_, Verb::Delete) => Vec::new(),
        (Entity::Node, _) => spellings(&table::NODE, &["State", "Reason"]),
        (Entity::Partition, _) => spellings(&table::PARTITION, &["Nodes"]),
        _ => spellings(&table::RESERVATION, &[]),
    };
    let mut request = Request { verb, entity, chosen: Record::default(), changes: Record::default() };
    for (place, word) in words.iter().enumerate() {
        let is_name = named_entity(&key(word)) == Some(entity);
        match pair(word) {
            None if is_name && place == 0 => {}
            None if place == 1 && !words[0].contains('=') => {
                request.chosen.pairs.push(Pair::new("Name", word, &Origin::CommandLine))
            }
            None => {
                return Err(Error::new(
                    format!("error: Invalid input: {}  Request aborted", excerpt(word)),
                    scontrol::COMMANDS,
                ));
            }
            Some(pair) if is_name => request.chosen.pairs.push(Pair { key: "Name".to_owned(), ..pair }),
            Some(pair) => request.changes.pairs.push(recognise(&pair, keys.iter().copied()).ok_or_else(|| {
                Error::new(format!("Update of this parameter is not supported: {}", excerpt(word)), "Request aborted")
            })?),
        }
    }
    if verb == Verb::Modify && request.changes.pairs.is_empty() {
        return Err(Error::new("No changes specified", scontrol::COMMANDS));
    } else if entity != Entity::Node && request.names().len() > 1 {
        return Err(Error::new(format!("error: Invalid {entity} name"), format!("name one {entity}")));
    }
    // As in Slurm, a new partition has no nodes unless it is given some.
    if (entity, verb) == (Entity::Partition, Verb::Add) {
        request.changes.pairs.insert(0, Pair::new("Nodes", "", &Origin::CommandLine));
    }
    Ok(Some(request))
}
