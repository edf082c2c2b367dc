//! `scontrol update NodeName=`: a Node's drain and its labels.

use hpcq_types::text::excerpt;
use itertools::Itertools;

use super::request::Session;
use crate::keys::objects::Kind;
use crate::keys::record::Pair;
use crate::keys::spec::set_at;
use crate::keys::table;
use crate::options::{Error, Origin};

const DRAIN: &str = "hpcq.io/drain";
const LONGEST_REASON: usize = 256;

/// The Nodes in a host list, which may have short names, or be `ALL`.
pub(super) fn resolve(session: &Session, list: &Pair) -> Result<Vec<String>, Error> {
    if list.is(&["all"]) {
        return Ok(session.objects.names(Kind::Node));
    }
    let find = |name: String| {
        let advice = format!("{} is no node, or the short name of several; see sinfo -N", excerpt(&name));
        let unknown = || Error::new(session.request.failure("Invalid node name specified"), advice);
        session.objects.find(Kind::Node, &name).ok_or_else(unknown)
    };
    list.hosts()?.into_iter().map(find).collect()
}

pub(super) fn edit(session: &mut Session) -> Result<String, Error> {
    let list = session.request.chosen.pairs.iter().map(|pair| &pair.value).join(",");
    let names = resolve(session, &Pair::new("NodeName", &list, &Origin::CommandLine))?;
    if names.is_empty() {
        return Err(Error::new(
            session.request.failure("Invalid node name specified"),
            "name a node, such as NodeName=gpu01",
        ));
    }
    let drain = drain(session, &names)?;
    for name in &names {
        let mut metadata = session.objects.get(Kind::Node, name)["metadata"].clone();
        let mut changes = session.request.changes.clone();
        table::apply(&table::NODE, &mut changes, &mut metadata, &session.objects, &mut session.notes)?;
        if let Some(pair) = changes.pairs.first() {
            return Err(pair.error("only a list takes += and -=").into());
        } else if let Some(reason) = &drain {
            set_at(&mut metadata, &["annotations", DRAIN], reason.clone().map(Into::into));
        }
        session.objects.change(Kind::Node, name)["metadata"] = metadata;
    }
    Ok(String::new())
}

/// The reason to drain the nodes for, or none to resume them, if the command says either.
fn drain(session: &mut Session, names: &[String]) -> Result<Option<Option<String>>, Error> {
    let (state, reason) = (session.request.changes.take("State"), session.request.changes.take("Reason"));
    let reason = reason.map(|pair| pair.value).filter(|text| !text.is_empty());
    if reason.as_ref().is_some_and(|text| text.chars().count() > LONGEST_REASON || text.contains(char::is_control)) {
        return Err(Error::new(
            "error: Invalid Reason",
            format!("write one line of at most {LONGEST_REASON} characters"),
        ));
    }
    let is_drained =
        |name: &&String| !session.objects.get(Kind::Node, name)["metadata"]["annotations"][DRAIN].is_null();
    let drained = names.iter().filter(is_drained).count();
    let Some(state) = state else {
        if reason.is_some() && drained < names.len() {
            return Err(Error::new("error: hpcq cannot honour Reason", "only a drained node has one; add State=DRAIN"));
        }
        return Ok(reason.map(Some));
    };
    match state.value.to_ascii_lowercase().as_str() {
        "drain" | "drained" | "draining" | "fail" | "down" if reason.is_none() => {
            let headline = "You must specify a reason when DOWNING or DRAINING a node. Request denied";
            Err(Error::new(headline, "add Reason=TEXT"))
        }
        "drain" | "drained" | "draining" | "fail" => Ok(Some(reason)),
        "down" => {
            state.note(&mut session.notes, "drains the nodes, and their jobs run on; end those with scancel");
            Ok(Some(reason))
        }
        "resume" if drained == 0 => {
            let advice = "it is not drained; sinfo -R says what else keeps jobs off a node";
            Err(Error::new(session.request.failure("Invalid node state transition"), advice))
        }
        "resume" | "undrain" | "idle" => Ok(Some(None)),
        _ => {
            let advice = "Request aborted\nValid states are: DRAIN DOWN FAIL RESUME UNDRAIN IDLE";
            Err(Error::new(format!("Invalid input: State={}", excerpt(&state.value)), advice))
        }
    }
}
