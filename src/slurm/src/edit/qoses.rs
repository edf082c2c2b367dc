//! `sacctmgr add`, `modify` and `delete qos`.

use serde_json::{Value, json};

use super::request::{Session, Verb};
use crate::keys::objects::{Kind, Objects};
use crate::keys::spec::{get, items, set_at};
use crate::keys::table;
use crate::options::Error;

pub(super) fn edit(session: &mut Session) -> Result<String, Error> {
    let verb = session.request.verb;
    let names =
        if verb == Verb::Add { create(session)? } else { session.matching("Name", Kind::Qos).unwrap_or_default() };
    let (heading, nothing) = match verb {
        Verb::Add => ("Adding QOS(s)", " Nothing new added.\n"),
        Verb::Modify => ("Modified qos...", "  Nothing modified\n"),
        Verb::Delete => ("Deleting QOS(s)...", "  Nothing deleted\n"),
    };
    let answer = if names.is_empty() { nothing.to_owned() } else { session.listed(heading, Kind::Qos, &names) };
    for name in &names {
        if verb == Verb::Delete {
            delete(&mut session.objects, name)?;
        } else {
            session.set(&table::QOS, Kind::Qos, name)?;
        }
    }
    Ok(answer)
}

/// As in Slurm, nobody may use a new QOS until it is granted.
fn create(session: &mut Session) -> Result<Vec<String>, Error> {
    let mut names = Vec::new();
    for given in session.request.names().iter().map(|name| name.to_ascii_lowercase()) {
        if session.objects.find(Kind::Qos, &given).is_none() {
            let name = session.create(Kind::Qos, &given)?;
            session.objects.change(Kind::Qos, &name)["spec"]["allowAccounts"] = json!([]);
            names.push(name);
        }
    }
    Ok(names)
}

/// An Account's spec, and its entries for users.
fn associations(spec: &Value) -> impl Iterator<Item = &Value> {
    [spec].into_iter().chain(items(&spec["users"])).chain(items(&spec["userPartitions"]))
}

fn delete(objects: &mut Objects, name: &str) -> Result<(), Error> {
    let spellings = [name.to_owned(), objects.slurm_name(Kind::Qos, name).to_owned()];
    let is_this = |field: &Value| spellings.iter().any(|spelling| field == spelling);
    let has_as_default = |account: &Value| associations(&account["spec"]).any(|it| is_this(&it["defaultQos"]));
    if let Some((account, _)) = objects.of_kind(Kind::Account).find(|(_, account)| has_as_default(account)) {
        let advice = format!("{name} is a default in the account {account}; set another DefaultQOS first");
        return Err(Error::new("Associations listed below have these as their Default QOS.", advice));
    }
    let is_used = |partition: &Value| ["spec.qos", "spec.defaults.qos"].iter().any(|it| is_this(get(partition, it)));
    if let Some((partition, _)) = objects.of_kind(Kind::Partition).find(|(_, partition)| is_used(partition)) {
        let advice = "change the partition's qos or defaults.qos first";
        return Err(Error::new(format!("error: QOS {name} is in use by the partition {partition}"), advice));
    }
    // A grant that stayed would be that of any later QOS of the same name.
    for account in objects.names(Kind::Account) {
        let names_this = |it: &Value| spellings.iter().any(|spelling| !it["qoses"][spelling].is_null());
        if associations(objects.spec(Kind::Account, &account)).any(names_this) {
            let spec = &mut objects.change(Kind::Account, &account)["spec"];
            let forget = |it: &mut Value| spellings.iter().for_each(|spelling| set_at(it, &["qoses", spelling], None));
            forget(spec);
            for list in ["users", "userPartitions"] {
                spec.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten().for_each(forget);
            }
        }
    }
    objects.remove(Kind::Qos, name);
    Ok(())
}
