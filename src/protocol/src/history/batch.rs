//! What the controller hands to the server. Storing an item twice changes nothing.

use std::collections::BTreeMap;
use std::io;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;

use super::entry::{Actor, Entry};
use super::privacy::Site;
use crate::packing;
use crate::records::Size;

/// Above what a batch of the largest jobs unpacks to.
const MOST_UNPACKED_BYTES: usize = 16 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Item {
    Entry(Box<Entry>),
    Submission(Box<Submission>),
    Change(Change),
    Node(NodeEvent),
    Site(Site),
}

/// What a job's owner handed in. Only they and administrators may read it. A later one replaces an earlier.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Submission {
    pub job_id: u64,
    pub job_uid: String,
    pub namespace: String,
    /// The HpcJob's spec, without any variables. A `script` that it holds itself is here.
    pub spec: Value,
    /// Otherwise the names of the script's [pieces](crate::payload::Piece), in order. Each travels by itself.
    pub script_pieces: Vec<String>,
}

/// An edit of a job's spec, or an extension of its time limit.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Change {
    pub job_id: u64,
    pub job_uid: String,
    pub namespace: String,
    /// The object's generation after it, which names it among the job's changes. An extension has none, and takes
    /// the negative of the new limit in seconds.
    pub generation: i64,
    pub at: Timestamp,
    /// Kubernetes records no author, so this is known only if one of hpcq's commands made the change.
    pub by: Option<Actor>,
    /// The new value of each field, or null.
    pub fields: BTreeMap<String, Value>,
}

/// How a node stands from `at` until its next event. One that repeats the node's latest is dropped.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeEvent {
    /// Its name in Kubernetes.
    pub node: String,
    pub at: Timestamp,
    pub standing: NodeStanding,
    pub reason: Option<String>,
    /// What it has for jobs.
    pub size: Size,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum NodeStanding {
    #[default]
    Up,
    Drained,
    Down,
    /// It has left the cluster, or every partition.
    Removed,
}

/// A batch, from its items as lines of JSON.
pub fn pack(lines: &[u8]) -> Vec<u8> {
    packing::compress(lines, "")
}

pub fn unpack(batch: &[u8]) -> io::Result<Vec<Item>> {
    let lines = packing::decompress(batch, MOST_UNPACKED_BYTES)?;
    Ok(serde_json::Deserializer::from_slice(&lines).into_iter().collect::<Result<_, _>>()?)
}
