//! The keys that only a reservation has.

use hpcq_types::FEATURE_LABEL_PREFIX;
use hpcq_types::{hostlist, time};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::form::{Done, Field};
use super::names::is_label;
use super::notes::{Effect, Error};
use super::objects::{Kind, Objects};
use super::spec::{clear, put, set};
use crate::options::{Origin, begin};

const YEAR: u64 = 365 * 86_400;
const REPEATS: [(&str, &str); 4] =
    [("daily", "Daily"), ("weekday", "Weekdays"), ("weekend", "Weekends"), ("weekly", "Weekly")];
/// Flags for what every Reservation does, or that only say how its nodes were named.
const AS_ALWAYS: [&str; 6] = ["maint", "ignore_jobs", "overlap", "spec_nodes", "all_nodes", "part_nodes"];

pub(super) fn moment(field: &mut Field) -> Done {
    let (text, now) = (&field.pair.value, &field.objects.now);
    let is_relative = text.trim().to_ascii_lowercase().starts_with("now");
    let moment = if is_relative { begin::moment(text, now).map(|it| it.to_string()) } else { begin::parse(text, now) };
    let moment = moment.ok_or_else(|| field.pair.error(begin::FORMS))?;
    if field.path == "end" {
        clear(field.spec, "duration");
    }
    field.set(Some(moment))
}

pub(super) fn duration(field: &mut Field) -> Done {
    let pair = field.pair;
    let sign = pair.sign().or(pair.value.chars().next().filter(|sign| "+-".contains(*sign) && !pair.is_unset()));
    let given = match time::parse_span(pair.value.trim_start_matches(['+', '-'])) {
        _ if pair.is(&["-1", "unlimited", "infinite"]) => YEAR,
        span => span.map_err(|error| pair.error(error))?,
    };
    let length = match (sign, length(field.spec)) {
        (None, _) => given,
        (Some('+'), Some(old)) => old + given,
        (Some(_), Some(old)) if given < old => old - given,
        _ => return Err(pair.error("that leaves no time; give the whole duration")),
    };
    clear(field.spec, "end");
    field.set(Some(time::format_padded(length)))
}

fn length(spec: &Value) -> Option<u64> {
    let second = |field: &str| Some(spec[field].as_str()?.parse::<Timestamp>().ok()?.as_second());
    match &spec["duration"] {
        Value::Null => (second("end")? - second("start")?).try_into().ok(),
        Value::String(span) => time::parse_span(span).ok(),
        minutes => time::parse_span(&minutes.to_string()).ok(),
    }
}

pub(super) fn nodes(field: &mut Field) -> Done {
    let pair = field.pair;
    if pair.sign().is_none() && !pair.is_unset() {
        ["nodeCount", "coreCount", "nodeSelector"].into_iter().for_each(|other| clear(field.spec, other));
    }
    if pair.is_unset() || pair.is(&["all"]) {
        return field.set(None::<Value>);
    }
    let known = |name: String| field.reference(Kind::Node, &name);
    let names = pair.hosts()?.into_iter().map(known).collect::<Result<_, _>>()?;
    let old = match field.spec[field.path].as_str().map(hostlist::expand) {
        Some(Ok(old)) => old.into_iter().map(|name| known(name.clone()).unwrap_or(name)).collect(),
        _ if pair.sign().is_some() => return Err(pair.error("it has no list of nodes to change; give the whole list")),
        _ => Vec::new(),
    };
    let names = field.changed_list(old, names);
    if names.is_empty() {
        return Err(pair.error("that leaves no node; delete the reservation"));
    }
    field.set(Some(hostlist::compress(&names)))
}

pub(super) fn count(field: &mut Field) -> Done {
    if field.path == "coreCount" {
        field.pair.note(field.notes, "reserves as many whole nodes as it takes to have those cores");
    }
    ["nodeCount", "coreCount"].into_iter().for_each(|other| clear(field.spec, other));
    field.set(Some(field.pair.number()?.ok_or_else(|| field.pair.error("write a whole number, such as 4"))?))
}

pub(super) fn features(field: &mut Field) -> Done {
    let pair = field.pair;
    let features = Vec::from_iter(pair.value.split(['&', ',']).filter(|_| !pair.is_unset()));
    if !features.iter().all(|feature| is_label(feature)) {
        pair.add(field.notes, Effect::Dropped, "join features with & only");
        return Ok(());
    }
    let labels = features.iter().map(|feature| (format!("{FEATURE_LABEL_PREFIX}{feature}"), json!("true")));
    field.set((!features.is_empty()).then(|| json!({"matchLabels": Value::from_iter(labels)})))
}

/// As in Slurm, `Flags=` adds to those that it has.
pub(super) fn flags(field: &mut Field) -> Done {
    let pair = field.pair;
    for item in pair.items().filter(|_| !pair.is_unset()) {
        let is_on = pair.sign() != Some('-') && !item.starts_with('-');
        let flag = item.trim_start_matches(['+', '-']).to_ascii_lowercase();
        match (REPEATS.iter().find(|(name, _)| *name == flag), flag.as_str()) {
            (Some((_, days)), _) if is_on => field.spec["repeat"] = (*days).into(),
            (Some((_, days)), _) if field.spec["repeat"] == *days => clear(field.spec, "repeat"),
            (_, "magnetic") => set(field.spec, "magnetic", is_on.then_some(true)),
            (_, "static" | "static_alloc") => set(field.spec, "replaceNodes", is_on.then_some(false)),
            (_, "replace_down") => set(field.spec, "replaceNodes", (!is_on).then_some(false)),
            (_, flag) if !is_on || AS_ALWAYS.contains(&flag) => {}
            (_, "flex" | "no_hold_jobs_after_end" | "user_delete") => pair.skip(field.notes, item),
            (_, flag) if flag.starts_with("purge_comp") => pair.skip(field.notes, item),
            _ => pair.add_about(field.notes, Effect::Loosens, item, ""),
        }
    }
    Ok(())
}

/// Settles the fields that depend on several keys.
pub(crate) fn finish(spec: &mut Value, objects: &Objects, origin: &Origin) -> Done {
    if spec["nodeCount"].is_null() && spec["coreCount"].is_null() {
        let partition = spec["partition"].as_str().and_then(|name| objects.find(Kind::Partition, name));
        if let Some(name) = partition.filter(|_| spec["nodeList"].is_null()) {
            if !spec["nodeSelector"].is_null() {
                return Err(Error::new(origin, "give NodeCnt too, to choose a partition's nodes by their features"));
            }
            put(spec, "nodeSelector", objects.spec(Kind::Partition, &name).get("nodeSelector").cloned());
        }
        ["partition", "replaceNodes"].into_iter().for_each(|field| clear(spec, field));
    }
    if spec["repeat"].is_null() {
        clear(spec, "timeZone");
    } else if spec["timeZone"].is_null() {
        let (now, zone) = (&objects.now, objects.now.time_zone());
        let is_utc = now.offset().is_zero() && zone.following(now.timestamp()).next().is_none();
        if zone.iana_name().is_none() && !is_utc {
            return Err(Error::new(
                origin,
                "a reservation that repeats needs a zone with a name, as in TZ=Europe/Rome",
            ));
        }
        put(spec, "timeZone", zone.iana_name().filter(|name| !name.ends_with("UTC")));
    }
    if spec["accounts"].is_null() && spec["users"].is_null() {
        clear(spec, "magnetic");
    }
    Ok(())
}

/// Slurm admits a job that is in both lists, and hpcq one that is in either.
pub(super) fn holders(field: &mut Field) -> Done {
    field.list(if field.path == "users" { Kind::Namespace } else { Kind::Account })?;
    let adds = field.pair.sign() != Some('-') && !field.pair.is_unset();
    if adds && !field.spec["accounts"].is_null() && !field.spec["users"].is_null() {
        let advice = "with both Users and Accounts, a job in either would be admitted; give one of them";
        field.pair.add(field.notes, Effect::Loosens, advice);
    }
    Ok(())
}
