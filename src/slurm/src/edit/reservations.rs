//! `scontrol create`, `update` and `delete ReservationName=`.

use super::request::{Session, Verb};
use crate::keys::notes::Effect;
use crate::keys::objects::Kind;
use crate::keys::{reservation, table};
use crate::options::{Error, Origin};

/// A new one needs one key of each of these.
const NEEDED: [(&str, &str); 4] = [
    ("StartTime", "A start time must be given."),
    ("EndTime|Duration", "An end time or duration must be given."),
    ("Users|Accounts|Groups|QOS|AllowedPartitions", "Either Users or Accounts must be specified."),
    (
        "Nodes|NodeCnt|NodeCount|CoreCnt|CoreCount|PartitionName|TRES|Licenses",
        "CoreCnt, Nodes or NodeCnt must be specified.",
    ),
];

pub(super) fn edit(session: &mut Session) -> Result<String, Error> {
    let given = session.request.names().concat();
    let fail = |cause, advice| Error::new(session.request.failure(cause), advice);
    let (name, answer) = match (session.request.verb, session.objects.find(Kind::Reservation, &given)) {
        (Verb::Add, Some(_)) => return Err(fail("Duplicate reservation name", "change it with scontrol update")),
        (Verb::Add, None) => create(session, given)?,
        (_, None) => return Err(fail("Requested reservation is invalid", "see scontrol show reservation")),
        (Verb::Modify, Some(name)) => (name, "Reservation updated.\n".to_owned()),
        (Verb::Delete, Some(name)) => {
            session.objects.remove(Kind::Reservation, &name);
            return Ok(String::new());
        }
    };
    // Left without a value, it would reserve every node.
    if let Some(list) = session.request.changes.clone().take("Nodes").filter(|list| list.is_unset())
        && !session.request.changes.has("NodeCnt|NodeCount|CoreCnt|CoreCount")
    {
        return Err(list.error("name some nodes, or write ALL").into());
    }
    session.set(&table::RESERVATION, Kind::Reservation, &name)?;
    let mut spec = session.objects.spec(Kind::Reservation, &name).clone();
    let is_counted = spec.get("nodeCount").or(spec.get("coreCount")).is_some();
    if let Some(flags) = session.request.changes.take("Flags|Flags+").filter(|_| !is_counted)
        && flags.lowercase_items().iter().any(|flag| flag == "replace_down")
    {
        flags.add_about(
            &mut session.notes,
            Effect::Dropped,
            "REPLACE_DOWN",
            "give NodeCnt or CoreCnt in place of Nodes",
        );
    }
    reservation::finish(&mut spec, &session.objects, &Origin::CommandLine)?;
    session.objects.change(Kind::Reservation, &name)["spec"] = spec;
    Ok(answer)
}

/// One with no name is called after its first user or account.
fn create(session: &mut Session, mut given: String) -> Result<(String, String), Error> {
    let changes = &session.request.changes;
    if let Some((_, text)) = NEEDED.iter().find(|(keys, _)| !changes.has(keys)) {
        return Err(Error::new(format!("error: {text}  No reservation created."), "see scontrol --help"));
    } else if given.is_empty() {
        let holders = changes.clone().take("Accounts").or_else(|| changes.clone().take("Users"));
        let first = holders.as_ref().and_then(|list| list.items().next()).unwrap_or("resv");
        let mut names = (1..u32::MAX).map(|number| format!("{first}_{number}"));
        given = names.find(|name| session.objects.find(Kind::Reservation, name).is_none()).unwrap_or_default();
    }
    Ok((session.create(Kind::Reservation, &given)?, format!("Reservation created: {given}\n")))
}
