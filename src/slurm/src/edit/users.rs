//! `sacctmgr add`, `modify` and `delete user`: who is in each Account, and on what terms.

use hpcq_types::text::excerpt;
use itertools::Itertools;

use super::request::{Session, Verb};
use crate::keys::association::Member;
use crate::keys::objects::{Kind, Objects};
use crate::keys::spec::{items, set, texts};
use crate::keys::table::{BUDGET, SHARES};
use crate::options::Error;

pub(super) fn edit(session: &mut Session) -> Result<String, Error> {
    match session.request.verb {
        Verb::Add => add(session),
        Verb::Modify => modify(session),
        Verb::Delete => delete(session),
    }
}

/// Each user in each account, and then in each partition for which they have terms there.
pub(super) fn members(objects: &Objects) -> Vec<Member> {
    let mut members = Vec::new();
    for (account, object) in objects.of_kind(Kind::Account) {
        let member = |namespace: &str, partition: Option<&str>| Member {
            account: account.to_owned(),
            namespace: namespace.to_owned(),
            partition: partition.map(String::from),
        };
        members.extend(texts(&object["spec"]["namespaces"]).map(|namespace| member(namespace, None)));
        let entries = items(&object["spec"]["userPartitions"]).iter();
        members.extend(entries.filter_map(|it| Some(member(it["namespace"].as_str()?, it["partition"].as_str()))));
    }
    members
}

fn accounts_of(namespace: &str, objects: &Objects) -> Vec<Member> {
    let member =
        |account: &str| Member { account: account.to_owned(), namespace: namespace.to_owned(), partition: None };
    objects.of_kind(Kind::Account).map(|(account, _)| member(account)).filter(|it| it.is_listed(objects)).collect()
}

fn references(session: &Session, key: &str, kind: Kind) -> Result<Option<Vec<String>>, Error> {
    let reference = |name: &String| {
        session
            .objects
            .reference(kind, name)
            .map_err(|problem| Error::new(format!("error: {problem}"), "Nothing has changed."))
    };
    session.request.condition(key).map(|names| names.iter().map(reference).collect()).transpose()
}

fn lines(session: &Session, heading: &str, members: &[Member]) -> String {
    let line = |Member { account, namespace, partition }: &Member| {
        let user = session.objects.slurm_name(Kind::Namespace, namespace);
        let partition = hpcq_types::text::optional(" P = ", partition.as_ref(), "");
        format!("{} U = {user:<9}{partition}\n", session.association(account))
    };
    format!(" {heading}\n{}", members.iter().map(line).join(""))
}

fn add(session: &mut Session) -> Result<String, Error> {
    let default = session.request.changes.take("DefaultAccount").map(|pair| pair.value);
    let given =
        session.request.condition("Account").filter(|names| !names.is_empty()).or(default.clone().map(|it| vec![it]));
    let given = given.ok_or_else(|| Error::new("Need name of account or wckey to add.", "add Account=NAME"))?;
    let account = |name: &String| {
        let headline = format!("No account {} on cluster {}", excerpt(name), session.cluster);
        session.objects.find(Kind::Account, name).ok_or_else(|| Error::new(headline, "Nothing added."))
    };
    let accounts: Vec<_> = given.iter().map(account).try_collect()?;
    let named = references(session, "Partition", Kind::Partition)?.unwrap_or_default();
    let partitions = if named.is_empty() { vec![None] } else { named.into_iter().map(Some).collect() };
    // An account's manager sees no namespaces, and may change none of the user's other accounts.
    let is_administrator = session.objects.of_kind(Kind::Namespace).next().is_some();
    let (mut added, mut new_users) = (Vec::new(), Vec::new());
    for namespace in references(session, "Name", Kind::Namespace)?.unwrap_or_default() {
        let (earlier, count) = (accounts_of(&namespace, &session.objects), added.len());
        for (account, partition) in accounts.iter().cloned().cartesian_product(partitions.clone()) {
            let member = Member { account, namespace: namespace.clone(), partition };
            if member.add(&mut session.objects) {
                member.set(&mut session.request.changes.clone(), &mut session.objects, &mut session.notes)?;
                added.push(member);
            }
        }
        let Some(first) = added.get(count) else { continue };
        // As in Slurm, a user's first account stays the default.
        let needs_default =
            is_administrator && earlier.len() < 2 && accounts_of(&namespace, &session.objects).len() > 1;
        let kept = needs_default.then(|| earlier.first().unwrap_or(first).account.clone());
        if let Some(account) = default.clone().or(kept) {
            set_default(session, &namespace, &account)?;
        }
        if is_administrator && session.objects.get(Kind::Namespace, &namespace).is_null() {
            session.notes.general(format!("there is no namespace {namespace} yet; make it with hpcq user add"));
        }
        new_users.extend(earlier.is_empty().then_some(namespace));
    }
    Ok(match (added.is_empty(), new_users.is_empty()) {
        // The last line is Slurm 22.05's, which scripts look for.
        (true, _) => "Request didn't affect anything\nNothing added.\n Nothing new added.\n".to_owned(),
        (_, true) => lines(session, "Associations =", &added),
        _ => session.listed("Adding User(s)", Kind::Namespace, &new_users) + &lines(session, "Associations =", &added),
    })
}

fn set_default(session: &mut Session, namespace: &str, given: &str) -> Result<(), Error> {
    let objects = &mut session.objects;
    let (default, members) = (objects.find(Kind::Account, given), accounts_of(namespace, objects));
    let is_default = |member: &Member| Some(&member.account) == default.as_ref();
    if !members.iter().any(is_default) {
        let headline =
            format!("Can't modify because these users aren't associated with new default account '{}'", excerpt(given));
        return Err(Error::new(headline, format!("add {namespace} to that account first")));
    }
    for member in members {
        if is_default(&member) || member.entry(objects)["default"] == true {
            member.change_entry(objects, |entry| set(entry, "default", is_default(&member).then_some(true)));
        }
    }
    Ok(())
}

fn chosen(session: &mut Session) -> Result<Vec<Member>, Error> {
    let users = references(session, "Name", Kind::Namespace)?;
    let (accounts, partitions) = (session.matching("Account", Kind::Account), session.request.condition("Partition"));
    let objects = &session.objects;
    let own_name = |name: &String| objects.find(Kind::Partition, name).unwrap_or_else(|| name.clone());
    let has_partition = |member: &Member, wanted: &Vec<String>| match &member.partition {
        Some(own) => wanted.iter().any(|name| own_name(name) == own_name(own)),
        None => wanted.is_empty(),
    };
    let mut members = members(objects);
    members.retain(|member| {
        users.as_ref().is_none_or(|users| users.contains(&member.namespace))
            && accounts.as_ref().is_none_or(|accounts| accounts.contains(&member.account))
            && partitions.as_ref().is_none_or(|wanted| has_partition(member, wanted))
    });
    Ok(members)
}

fn users_of(members: &[Member]) -> Vec<String> {
    members.iter().map(|member| member.namespace.clone()).unique().collect()
}

fn modify(session: &mut Session) -> Result<String, Error> {
    let members = chosen(session)?;
    if members.is_empty() {
        return Ok(" Modified user associations...\n  Nothing modified\n".to_owned());
    }
    let mut answer = String::new();
    if let Some(default) = session.request.changes.take("DefaultAccount") {
        let users = users_of(&members);
        users.iter().try_for_each(|user| set_default(session, user, &default.value))?;
        answer = session.listed("Modified users...", Kind::Namespace, &users);
    }
    if session.request.changes.pairs.is_empty() {
        return Ok(answer);
    }
    for member in &members {
        let mut changes = session.request.changes.clone();
        if member.partition.is_some() && members.contains(&member.everywhere()) {
            changes.split_off(&format!("{SHARES}|{BUDGET}"));
        }
        member.set(&mut changes, &mut session.objects, &mut session.notes)?;
    }
    Ok(answer + &lines(session, "Modified user associations...", &members))
}

fn delete(session: &mut Session) -> Result<String, Error> {
    let members = chosen(session)?;
    let answer = match session.request.chosen.has("Account|Partition") {
        _ if members.is_empty() => " Nothing deleted\n".to_owned(),
        true => lines(session, "Deleting user associations...", &members),
        false => session.listed("Deleting users...", Kind::Namespace, &users_of(&members)),
    };
    let defaults = defaults(&members, &session.objects);
    members.iter().for_each(|member| member.remove(&mut session.objects));
    keep_defaults(&defaults, &session.objects)?;
    Ok(answer)
}

/// Those of these that are in their user's default account.
pub(super) fn defaults(members: &[Member], objects: &Objects) -> Vec<Member> {
    members.iter().map(Member::everywhere).filter(|member| member.entry(objects)["default"] == true).collect()
}

/// Fails if a user has lost one of these default accounts, and still has others.
pub(super) fn keep_defaults(defaults: &[Member], objects: &Objects) -> Result<(), Error> {
    let is_lost = |member: &&Member| !member.is_listed(objects) && !accounts_of(&member.namespace, objects).is_empty();
    let Some(Member { account, namespace, .. }) = defaults.iter().find(is_lost) else { return Ok(()) };
    let advice = format!("{account} is that of {namespace}; set another DefaultAccount first");
    Err(Error::new("Error with request: You can not remove the default account of a user", advice))
}
