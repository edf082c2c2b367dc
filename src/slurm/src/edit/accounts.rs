//! `sacctmgr add`, `modify` and `delete account`.

use super::request::{Session, Verb};
use super::users;
use crate::keys::association::set_account;
use crate::keys::objects::{Kind, ROOT};
use crate::keys::spec::put;
use crate::options::Error;

pub(super) fn edit(session: &mut Session) -> Result<String, Error> {
    match session.request.verb {
        Verb::Add => add(session),
        Verb::Modify => modify(session),
        Verb::Delete => delete(session),
    }
}

fn add(session: &mut Session) -> Result<String, Error> {
    let (mut added, mut existing) = (Vec::new(), String::new());
    let root = session.objects.find(Kind::Account, ROOT);
    for given in session.request.names().iter().map(|name| name.to_ascii_lowercase()) {
        if session.objects.find(Kind::Account, &given).is_some() {
            existing += &format!(" Already existing account {given} on cluster {}\n", session.cluster);
            continue;
        }
        let name = session.create(Kind::Account, &given)?;
        put(session.objects.change(Kind::Account, &name), "spec.parent", root.clone());
        set(session, &name)?;
        added.push(name);
    }
    if added.is_empty() {
        // Slurm 22.05 says only this, and scripts look for it.
        return Ok(existing + " Nothing new added.\n");
    }
    let associations: String = added.iter().map(|name| session.association(name) + "\n").collect();
    Ok(session.listed("Adding Account(s)", Kind::Account, &added) + &existing + " Associations =\n" + &associations)
}

fn set(session: &mut Session, name: &str) -> Result<(), Error> {
    set_account(name, &mut session.request.changes.clone(), &mut session.objects, &mut session.notes)?;
    if session.objects.lineage(name).iter().skip(1).any(|above| above == name) {
        let headline = format!("error: The requested parent account is {name} or a child of it");
        return Err(Error::new(headline, "give the child another parent first"));
    }
    Ok(())
}

fn chosen(session: &mut Session) -> Vec<String> {
    let mut names = session.matching("Name", Kind::Account).unwrap_or_else(|| session.objects.names(Kind::Account));
    if let Some(parents) = session.request.condition("Parent") {
        let objects = &session.objects;
        let parents: Vec<_> = parents.into_iter().map(|it| objects.find(Kind::Account, &it).unwrap_or(it)).collect();
        names.retain(|name| parents.contains(objects.lineage(name).get(1).unwrap_or(&ROOT.to_owned())) && name != ROOT);
    }
    names
}

fn modify(session: &mut Session) -> Result<String, Error> {
    let names = chosen(session);
    names.iter().try_for_each(|name| set(session, name))?;
    let mut terms = session.request.changes.clone();
    terms.take("Description|Organization");
    let line = |name: &String| {
        let parent = session.objects.spec(Kind::Account, name)["parent"].as_str().unwrap_or(ROOT);
        format!("{} of {parent}\n", session.association(name).trim_end())
    };
    Ok(match (names.is_empty(), terms.pairs.is_empty()) {
        (true, _) => " Modified account associations...\n  Nothing modified\n".to_owned(),
        (_, true) => session.listed("Modified accounts...", Kind::Account, &names),
        _ => names.iter().map(line).fold(" Modified account associations...\n".to_owned(), |text, line| text + &line),
    })
}

/// As in Slurm, the accounts below go too.
fn delete(session: &mut Session) -> Result<String, Error> {
    let named = chosen(session);
    let mut names = session.objects.names(Kind::Account);
    names.retain(|name| session.objects.lineage(name).iter().any(|above| named.contains(above)));
    if names.is_empty() {
        return Ok(" Nothing deleted\n".to_owned());
    } else if named.iter().any(|name| name == ROOT) {
        return Err(Error::new(
            "You are not allowed to remove the root account.",
            "every account below it would go too",
        ));
    }
    let leaving = users::members(&session.objects).into_iter().filter(|member| names.contains(&member.account));
    let defaults = users::defaults(&leaving.collect::<Vec<_>>(), &session.objects);
    let answer = session.listed("Deleting accounts...", Kind::Account, &names);
    names.iter().for_each(|name| session.objects.remove(Kind::Account, name));
    users::keep_defaults(&defaults, &session.objects)?;
    Ok(answer)
}
