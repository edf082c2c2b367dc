//! What `scontrol show` prints.

mod cluster;
mod config;
mod job;
mod licenses;

use hpcq_protocol::records::Cluster;
use serde::Serialize;

pub(super) use self::cluster::{node_state, reservation_table};
use super::filter::Filter;
use super::row::to_json;
use super::{Caller, Given, JobName, Source, admits, json, printable, same_name};
use crate::options::Error;

/// What to show. An empty list means all.
#[derive(Debug, PartialEq)]
pub enum Entity {
    Jobs(Vec<JobName>),
    Nodes(Vec<String>),
    Partitions(Vec<String>),
    Reservations(Vec<String>),
    Licenses(Vec<String>),
    Config,
}

pub(super) fn unknown_job() -> Error {
    Error::new("slurm_load_jobs error: Invalid job id specified", "there is no such job; it may have expired")
}

impl Entity {
    pub async fn print<Api: Source>(self, queue: &Api, given: &Given, caller: &Caller) -> Result<String, Api::Error> {
        Ok(match self {
            Self::Jobs(names) => {
                let mut records = queue.records(&names, false).await?;
                queue.add_private(&mut records).await?;
                let filter = Filter::only(names);
                match filter.rows(records, false) {
                    rows if rows.is_empty() && !filter.jobs.is_empty() => return Err(unknown_job().into()),
                    rows if given.has("json") => to_json(&rows),
                    rows if rows.is_empty() => "No jobs in the system\n".into(),
                    rows => rows.iter().map(|row| paragraph(job::lines(row, given, caller), given)).collect(),
                }
            }
            Self::Nodes(names) => {
                let Cluster { nodes, .. } = queue.get("cluster").await?;
                let missing = |name| Error::new(format!("Node {name} not found"), "sinfo -N lists the nodes");
                let find = |name: &String| nodes.iter().find(|node| node.name == *name);
                let named = names.iter().map(|name| find(name).ok_or_else(|| missing(name)));
                let chosen = if names.is_empty() { nodes.iter().collect() } else { named.collect::<Result<_, _>>()? };
                records("nodes", chosen, given, cluster::node)
            }
            Self::Partitions(names) => {
                let Cluster { partitions, nodes, .. } = queue.get("cluster").await?;
                if let Some(name) = names.iter().find(|name| !partitions.iter().any(|it| same_name(name, &it.name))) {
                    let advice = "sinfo -s lists the partitions";
                    return Err(Error::new(format!("Partition {name} not found"), advice).into());
                }
                let chosen = partitions.iter().filter(|partition| admits(&names, &partition.name)).collect();
                records("partitions", chosen, given, |partition| cluster::partition(partition, &nodes))
            }
            Self::Reservations(names) => {
                let Cluster { reservations, .. } = queue.get("cluster").await?;
                let chosen: Vec<_> = reservations.iter().filter(|it| admits(&names, &it.name)).collect();
                if let Some(name) = names.first().filter(|_| chosen.is_empty()) {
                    let advice = "sinfo -T lists the reservations";
                    return Err(Error::new(format!("Reservation {name} not found"), advice).into());
                }
                if chosen.is_empty() && !given.has("json") {
                    return Ok(cluster::NO_RESERVATIONS.into());
                }
                records("reservations", chosen, given, |reservation| cluster::reservation(reservation, caller))
            }
            Self::Licenses(names) => {
                let Cluster { licenses, .. } = queue.get("cluster").await?;
                licenses::print(licenses, &names, given)?
            }
            Self::Config => config::print(&queue.get("config").await?, given, caller),
        })
    }
}

/// As JSON under `key`, or else as a paragraph each.
fn records<Item: Serialize>(key: &str, all: Vec<&Item>, given: &Given, lines: impl Fn(&Item) -> Vec<String>) -> String {
    if given.has("json") { json(key, all) } else { all.into_iter().map(|it| paragraph(lines(it), given)).collect() }
}

fn paragraph(lines: Vec<String>, given: &Given) -> String {
    let lines: Vec<_> = lines.iter().map(|line| printable(line)).collect();
    if given.has("oneliner") { lines.join(" ") + "\n" } else { lines.join("\n   ") + "\n\n" }
}
