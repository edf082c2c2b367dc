//! Reads a file of manifests as strictly as the API server would.

use std::collections::BTreeMap;
use std::error::Error;

use hpcq_api::invalid::{deserialize, require};
use hpcq_api::validation::text;
use hpcq_api::{Account, Adjustment, HpcJob, Identity, Invalid, Partition, Qos, Reservation, Validate};
use hpcq_sched::Snapshot;
use hpcq_types::Name;
use kube::Resource;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::submission::Rule;

pub(super) fn add(site: &mut Snapshot, text: &str) -> Result<(), Box<dyn Error>> {
    for_each_object(text, |object| add_object(site, object))
}

pub(super) fn for_each_object(
    text: &str,
    mut take: impl FnMut(&Value) -> Result<(), Invalid>,
) -> Result<(), Box<dyn Error>> {
    for (document, number) in serde_yaml::Deserializer::from_str(text).zip(1..) {
        let mut yaml = serde_yaml::Value::deserialize(document)?;
        yaml.apply_merge()?;
        // By way of JSON, as kubectl goes, so that a number is not taken where a string belongs.
        let object: Value = serde_yaml::from_value(yaml)?;
        let objects = match (object["kind"].as_str(), object["items"].as_array()) {
            (Some("List"), Some(items)) => items.as_slice(),
            _ => std::slice::from_ref(&object),
        };
        for object in objects.iter().filter(|object| !object.is_null()) {
            let name = match (object["kind"].as_str(), object["metadata"]["name"].as_str()) {
                (Some(kind), Some(name)) => format!("{kind} {name}"),
                _ => format!("document {number}"),
            };
            take(object).map_err(|invalid| format!("{name}: {invalid}"))?;
        }
    }
    Ok(())
}

pub(super) fn add_object(site: &mut Snapshot, object: &Value) -> Result<(), Invalid> {
    let (version, kind) = (object["apiVersion"].as_str().unwrap_or_default(), object["kind"].as_str());
    let kinds = "must be Partition, QOS, Account, Reservation, Adjustment, SubmissionRule or HpcJob";
    let added = match kind {
        Some("Partition") => insert::<Partition>(&mut site.partitions, object),
        Some("QOS") => insert::<Qos>(&mut site.qoses, object),
        Some("Account") => insert::<Account>(&mut site.accounts, object),
        Some("Reservation") => insert::<Reservation>(&mut site.reservations, object),
        Some("Adjustment") => read::<Adjustment>(object).map(drop),
        Some("SubmissionRule") => read_rule(object).map(drop),
        Some("HpcJob") => read::<HpcJob>(object).map(drop),
        Some("Namespace") => return add_groups(site, &object["metadata"]),
        // Claims and the like are nothing to the planner.
        Some(_) if !version.is_empty() && !version.starts_with("hpcq.") => return Ok(()),
        _ => return Err(Invalid::new("kind", kinds)),
    };
    require(version == Partition::api_version(&()), "apiVersion", "must be hpcq.io/v1alpha1").and(added)
}

/// A Namespace matters to the planner only for its user's Unix groups.
fn add_groups(site: &mut Snapshot, metadata: &Value) -> Result<(), Invalid> {
    let name = metadata["name"].as_str().unwrap_or_default();
    let (annotations, _) = deserialize::<Option<BTreeMap<String, String>>>(&metadata["annotations"])
        .map_err(|error| error.within("metadata.annotations"))?;
    site.unix_groups.insert(name.into(), Identity::read(name, &annotations.unwrap_or_default())?.group_references());
    Ok(())
}

fn insert<Kind: DeserializeOwned + Validate>(
    objects: &mut BTreeMap<Name, Kind::Output>,
    object: &Value,
) -> Result<(), Invalid> {
    let name = object["metadata"]["name"].as_str().unwrap_or_default();
    text::OBJECT_NAME.check("metadata.name", name)?;
    let earlier = objects.insert(name.into(), read::<Kind>(object)?);
    require(earlier.is_none(), "metadata.name", "is used twice; give each object of a kind its own name")
}

pub(super) fn read_rule(object: &Value) -> Result<Rule, Invalid> {
    let rule = Rule::of(parse(object)?);
    rule.fault().cloned().map_or(Ok(rule), |fault| Err(Invalid::new("spec", fault.trim_start_matches("spec."))))
}

fn read<Kind: DeserializeOwned + Validate>(object: &Value) -> Result<Kind::Output, Invalid> {
    parse::<Kind>(object)?.validate()
}

pub(super) fn parse<Kind: DeserializeOwned>(object: &Value) -> Result<Kind, Invalid> {
    let (parsed, unknown) = deserialize::<Kind>(object)?;
    // The types imply these two and do not store them.
    match unknown.iter().find(|path| !["apiVersion", "kind"].contains(&path.as_str())) {
        Some(path) => Err(Invalid::new(path, "is not a known field; docs/reference/fields.md lists them")),
        None => Ok(parsed),
    }
}
