//! What the launcher and a step's PMIx server say to each other, as lines of JSON on the server's standard input.
//!
//! Both come from one image, so unlike the rest of this crate these forms may change.

use std::path::PathBuf;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};
use serde_with::serde_conv;

/// The server's file, which lies beside the launcher's.
pub const PROGRAM: &str = "hpcq-pmix";
/// The server is rank 0 of this namespace.
pub const SERVER_NAMESPACE: &str = "hpcq-pmix";

/// The first line to the server.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setup {
    pub namespace: String,
    /// Such as `41.2`.
    pub step_id: String,
    /// Each node's name and ranks.
    pub nodes: Vec<(String, Vec<u32>)>,
    /// An index into `nodes`.
    pub own_node: usize,
    pub process_mapping: Option<String>,
    /// For the step's temporary files on this node.
    pub directory: PathBuf,
}

/// An `id` pairs a request with its answer.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum ToServer {
    /// The answer to any request of the server's. No data means failure.
    Answer { id: u64, data: Option<Data> },
    /// Another node wants what this local rank has put.
    Supply { id: u64, rank: u32 },
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum FromServer {
    /// It listens on the loopback address.
    Ready {
        port: u16,
    },
    /// It cannot serve, and exits.
    Failed(String),
    Connected {
        rank: u32,
    },
    Finalized {
        id: u64,
        rank: u32,
    },
    Aborted {
        rank: u32,
        exit_code: i32,
    },
    /// Text for the user. Open MPI 5 sends its warnings and errors this way.
    Log {
        id: u64,
        text: String,
    },
    /// The node's own are at a fence among these ranks, in order, or among all if there are none.
    /// The answer is the data of all their nodes, joined in any order.
    Fence {
        id: u64,
        ranks: Vec<u32>,
        data: Data,
    },
    /// A task wants what a rank on another node has put. PMIx calls this direct modex.
    Fetch {
        id: u64,
        rank: u32,
    },
    /// The answer to [`ToServer::Supply`].
    Supplied {
        id: u64,
        data: Option<Data>,
    },
}

/// Bytes that only OpenPMIx reads.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Data(#[serde(with = "AsBase64")] pub Vec<u8>);

serde_conv!(AsBase64, Vec<u8>, |bytes| BASE64_STANDARD.encode(bytes), |text: String| BASE64_STANDARD.decode(text));

pub fn line(message: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(message).unwrap_or_default();
    line.push(b'\n');
    line
}
