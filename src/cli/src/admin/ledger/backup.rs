//! A backup's file, and the stored ledgers that it is taken from.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use hpcq_client::cluster::plain;
use hpcq_controller::store::{self, COUNTER_NAME, Counter, Ledger};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use kube::api::ListParams;
use serde::{Deserialize, Serialize};

use crate::admin::cluster::Cluster;

const FORMAT: u32 = 1;

/// A stored format.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Backup {
    pub format: u32,
    pub taken: Timestamp,
    pub job_ids: Counter,
    pub ledgers: Vec<Ledger>,
}

pub fn parse(text: &str) -> Result<Backup> {
    #[derive(Deserialize)]
    struct Header {
        format: u32,
    }
    const FOREIGN: &str = "it is not a whole file from `hpcq ledger backup`";
    let Header { format } = serde_json::from_str(text).context(FOREIGN)?;
    ensure!(format == FORMAT, "its format is {format}, which a newer hpcq wrote");
    serde_json::from_str(text).context(FOREIGN)
}

/// The controller's own objects, as they were at one instant.
#[derive(Default)]
pub struct Ledgers {
    pub counter: Option<Counter>,
    pub ledgers: Vec<Ledger>,
    /// A sentence for each object that cannot be read.
    pub damaged: Vec<String>,
}

impl Ledgers {
    pub async fn read(cluster: &Cluster) -> Result<Self> {
        let mut ledgers = Self::default();
        for object in
            cluster.own::<ConfigMap>().list(&ListParams::default().labels(store::LABEL)).await.map_err(plain)?
        {
            let name = object.name_any();
            let read = if name == COUNTER_NAME {
                store::read(&object).map(|counter| ledgers.counter = Some(counter))
            } else {
                // The controller, too, passes over a copy under another name.
                let is_in_use = |ledger: &Ledger| store::ledger_name(&ledger.account) == name;
                store::read(&object).map(|ledger| ledgers.ledgers.extend(Some(ledger).filter(is_in_use)))
            };
            ledgers.damaged.extend(read.err().map(|cause| format!("ConfigMap {name} cannot be read: {cause}")));
        }
        Ok(ledgers)
    }
}

pub async fn back_up(cluster: &Cluster, file: Option<PathBuf>) -> Result<()> {
    let Ledgers { counter, ledgers, damaged } = Ledgers::read(cluster).await?;
    if counter.is_none() && ledgers.is_empty() && damaged.is_empty() {
        cluster.settings().await?.with_context(|| cluster.not_installed())?;
    }
    let backup = Backup { format: FORMAT, taken: Timestamp::now(), job_ids: counter.unwrap_or_default(), ledgers };
    let text = serde_json::to_string_pretty(&backup)? + "\n";
    match file.filter(|file| file.as_os_str() != "-") {
        // A backup that is made after a loss must not replace the one from before it.
        Some(file) => std::fs::File::create_new(&file)
            .and_then(|mut new| new.write_all(text.as_bytes()).and_then(|()| new.sync_all()))
            .with_context(|| format!("cannot create {}", file.display()))?,
        None => std::io::stdout().write_all(text.as_bytes())?,
    }
    ensure!(damaged.is_empty(), "the backup is incomplete: {}", damaged.join("; "));
    eprintln!("hpcq: saved the job id counter and the ledgers of {} accounts", backup.ledgers.len());
    Ok(())
}
