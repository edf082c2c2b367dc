//! The changes that `sacctmgr` and `scontrol` make to accounts, QOSes, partitions, reservations and nodes.
//!
//! Each write is made with the caller's own rights, and on condition that its object is as it was read. The API server
//! tries all of them before any is made, so one that it refuses leaves the others unmade too.

use std::collections::BTreeSet;
use std::io;
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use futures::{StreamExt, stream};
use hpcq_api::{Account, Partition, Qos, Reservation};
use hpcq_protocol::records::Config;
use hpcq_slurm::edit::{ANNOTATIONS, Edit, Kind, Objects, Write};
use hpcq_slurm::options::Error;
use hpcq_slurm::query::sacctmgr::Descriptions;
use hpcq_slurm::query::{Caller, Given, Source};
use itertools::Itertools;
use k8s_openapi::api::core::v1::{Namespace, Node};
use kube::api::{ApiResource, DeleteParams, DynamicObject, ListParams, Patch, PatchParams, PostParams, Preconditions};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

use super::client::{DENIED, Queue};
use crate::cluster::{list, plain};
use crate::console::{print, say};

/// How often a command is worked out again because somebody else has changed one of its objects.
const TRIES: usize = 50;
const AT_ONCE: usize = 16;

pub async fn run(queue: &Queue, command: &str, edit: &Edit, given: &Given, caller: &Caller) -> Result<ExitCode> {
    let (client, is_sacctmgr) = (&queue.client, command == "sacctmgr");
    let refused = |error| match error {
        kube::Error::Api(status) if status.code == 403 => {
            Error::new(format!("{}: {DENIED}", edit.denial()), status.message.trim()).into()
        }
        other => plain(other),
    };
    let cluster = if is_sacctmgr { queue.get::<Config>("config").await?.cluster } else { String::new() };
    let mut objects = Objects::live(caller.now.clone(), read(client, edit).await.map_err(refused)?);
    let mut must_ask = is_sacctmgr && !given.has("immediate");
    let (mut made, mut has_answered) = (BTreeSet::new(), false);
    for _ in 0..TRIES {
        // What has been written stays in `objects` as it was, so that the command means the same each time.
        let mut outcome = edit.apply(&objects, &cluster).map_err(|error| after(&made, error.into()))?;
        let is_success = !outcome.writes.is_empty();
        outcome.writes.retain(|write| !made.contains(&(write.kind, write.name.clone())));
        let mut failures = send_all(client, &outcome.writes, true, &mut BTreeSet::new()).await;
        if failures.is_empty() && is_success && std::mem::take(&mut must_ask) {
            print(&outcome.answer)?;
            has_answered = true;
            if !is_confirmed()? {
                print(" Changes Discarded\n")?;
                return Ok(ExitCode::SUCCESS);
            }
        }
        if failures.is_empty() {
            failures = send_all(client, &outcome.writes, false, &mut made).await;
        }
        if failures.is_empty() {
            outcome.warnings.iter().for_each(|text| say(command, format_args!("Warning: {text}")));
            print(&hpcq_types::bytes::printable(if has_answered { "" } else { &outcome.answer }))?;
            return Ok(if is_success { ExitCode::SUCCESS } else { ExitCode::FAILURE });
        }
        for (write, error) in failures {
            let is_stale = |code| code == 409 || code == 404 && !write.before.is_null();
            if !matches!(&error, kube::Error::Api(status) if is_stale(status.code)) {
                return Err(after(&made, refused(error)));
            }
            match api(client, write.kind).get_opt(&write.name).await.map_err(|error| after(&made, refused(error)))? {
                Some(object) => objects.insert(write.kind, shortened(write.kind, object)),
                None => objects.forget(write.kind, &write.name),
            }
        }
    }
    Err(after(&made, anyhow!("others keep changing the same objects; try again")))
}

/// The description and the organization of each Account or QOS, by Slurm's name. A caller who may not list them gets none.
pub async fn descriptions(client: &Client, of_qoses: bool) -> Descriptions {
    let listed = list(&api(client, if of_qoses { Kind::Qos } else { Kind::Account }), "").await;
    let describe = |object: DynamicObject| {
        let name = object.data["spec"]["slurmName"].as_str().map_or_else(|| object.name_any(), String::from);
        (name, ANNOTATIONS.map(|(_, annotation)| object.annotations().get(annotation).cloned()))
    };
    listed.into_iter().flatten().map(describe).collect()
}

/// Says which objects were changed before the command failed.
fn after(made: &BTreeSet<(Kind, String)>, error: anyhow::Error) -> anyhow::Error {
    if made.is_empty() {
        return error;
    }
    let cause = error.to_string().replace("\nNothing has changed.", "");
    anyhow!(
        "{cause}\nOnly these have been changed: {}",
        made.iter().map(|(kind, name)| format!("{kind} {name}")).join(", ")
    )
}

fn is_confirmed() -> io::Result<bool> {
    print("Would you like to commit changes?\n(N/y): \n")?;
    let mut line = String::new();
    io::stdin().read_line(&mut line)?;
    Ok(line.trim_start().starts_with(['y', 'Y']))
}

fn api(client: &Client, kind: Kind) -> Api<DynamicObject> {
    let resource = match kind {
        Kind::Namespace => ApiResource::erase::<Namespace>(&()),
        Kind::Node => ApiResource::erase::<Node>(&()),
        Kind::Qos => ApiResource::erase::<Qos>(&()),
        Kind::Account => ApiResource::erase::<Account>(&()),
        Kind::Partition => ApiResource::erase::<Partition>(&()),
        Kind::Reservation => ApiResource::erase::<Reservation>(&()),
    };
    Api::all_with(client.clone(), &resource)
}

/// Only what a command may read or change.
fn shortened(kind: Kind, DynamicObject { metadata, mut data, .. }: DynamicObject) -> Value {
    let mut object = json!({"metadata": {"name": metadata.name, "resourceVersion": metadata.resource_version}});
    for (field, map) in [("labels", metadata.labels), ("annotations", metadata.annotations)] {
        object["metadata"][field] = json!(map.unwrap_or_default());
    }
    if !matches!(kind, Kind::Namespace | Kind::Node) {
        object["spec"] = data.get_mut("spec").map_or_else(|| json!({}), Value::take);
    }
    object
}

async fn read(client: &Client, edit: &Edit) -> kube::Result<Vec<(Kind, Value)>> {
    let mut objects = Vec::new();
    for kind in edit.kinds() {
        let mut parameters = ListParams::default().limit(500);
        loop {
            let page = match api(client, kind).list(&parameters).await {
                Err(kube::Error::Api(status)) if status.code == 403 && kind == Kind::Namespace => break,
                Err(kube::Error::Api(status)) if status.code == 403 && kind == Kind::Account => {
                    for name in edit.named_accounts().ok_or(kube::Error::Api(status))? {
                        objects.push((kind, shortened(kind, api(client, kind).get(&name).await?)));
                    }
                    break;
                }
                page => page?,
            };
            objects.extend(page.items.into_iter().map(|object| (kind, shortened(kind, object))));
            parameters.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if parameters.continue_token.is_none() {
                break;
            }
        }
    }
    Ok(objects)
}

/// Returns those that failed. Each kind goes after those that it may refer to, and not at all if one of those failed.
async fn send_all<'a>(
    client: &Client,
    writes: &'a [Write],
    dry_run: bool,
    made: &mut BTreeSet<(Kind, String)>,
) -> Vec<(&'a Write, kube::Error)> {
    let mut failures = Vec::new();
    for writes in writes.chunk_by(|one, next| one.kind == next.kind) {
        let send = async |write: &'a Write| (write, send(client, write, dry_run).await);
        for (write, answer) in stream::iter(writes).map(send).buffered(AT_ONCE).collect::<Vec<_>>().await {
            match answer {
                Ok(()) => drop(made.insert((write.kind, write.name.clone()))),
                Err(error) => failures.push((write, error)),
            }
        }
        if !failures.is_empty() {
            break;
        }
    }
    failures
}

/// One that changes nothing is still tried, so that a caller who lacks the right is told so.
async fn send(client: &Client, write: &Write, dry_run: bool) -> kube::Result<()> {
    let api = api(client, write.kind);
    if write.before.is_null() {
        let object = serde_json::from_value(write.after.clone()).map_err(kube::Error::SerdeError)?;
        api.create(&PostParams { dry_run, ..PostParams::default() }, &object).await.map(drop)
    } else if write.after.is_null() {
        let resource_version = write.before["metadata"]["resourceVersion"].as_str().map(String::from);
        let preconditions = Some(Preconditions { resource_version, uid: None });
        api.delete(&write.name, &DeleteParams { dry_run, preconditions, ..DeleteParams::default() }).await.map(drop)
    } else if dry_run || write.before != write.after {
        let parameters = PatchParams { dry_run, ..PatchParams::default() }.validation_strict();
        api.patch(&write.name, &parameters, &Patch::Merge(write.patch())).await.map(drop)
    } else {
        Ok(())
    }
}
