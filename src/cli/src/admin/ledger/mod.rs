//! `hpcq ledger`

mod merge;
mod restore;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use hpcq_controller::store::{self, COUNTER_NAME, Counter, Ledger};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::ListParams;
use kube::{Client, ResourceExt};
use serde::{Deserialize, Serialize};

use super::{Installation, read_text};
use crate::cluster::{self, plain};

const FORMAT: u32 = 1;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Save every account's usage and the job id counter, as JSON
    Backup {
        /// A file that does not exist yet; by default standard output
        file: Option<PathBuf>,
        #[command(flatten)]
        installation: Installation,
    },
    /// Bring back what a backup holds and the cluster has lost. No figure goes down
    Restore {
        /// The backup, or - for standard input
        file: PathBuf,
        /// Say what would happen, and change nothing
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        installation: Installation,
    },
}

/// A stored format.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Backup {
    format: u32,
    taken: Timestamp,
    job_ids: Counter,
    ledgers: Vec<Ledger>,
}

pub async fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Backup { file, installation } => back_up(file.as_deref(), &installation).await,
        Command::Restore { file, dry_run, installation } => {
            let backup = parse(&read_text(&file)?).with_context(|| format!("cannot restore {}", file.display()))?;
            restore::run(&cluster::connect().await?, &installation, &backup, dry_run).await
        }
    }
}

fn parse(text: &str) -> anyhow::Result<Backup> {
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
pub struct Books {
    pub counter: Option<Counter>,
    pub ledgers: Vec<Ledger>,
    /// A sentence for each object that cannot be read.
    pub damaged: Vec<String>,
}

impl Books {
    pub async fn read(client: &Client, installation: &Installation) -> anyhow::Result<Self> {
        let objects = installation.api::<ConfigMap>(client).list(&ListParams::default().labels(store::LABEL)).await;
        let mut books = Self::default();
        for object in objects.map_err(plain)? {
            let name = object.name_any();
            let read = if name == COUNTER_NAME {
                store::read(&object).map(|counter| books.counter = Some(counter))
            } else {
                // The controller, too, passes over a copy under another name.
                let is_in_use = |ledger: &Ledger| store::ledger_name(&ledger.account) == name;
                store::read(&object).map(|ledger| books.ledgers.extend(Some(ledger).filter(is_in_use)))
            };
            books.damaged.extend(read.err().map(|cause| format!("ConfigMap {name} cannot be read: {cause}")));
        }
        Ok(books)
    }
}

async fn back_up(file: Option<&Path>, installation: &Installation) -> anyhow::Result<()> {
    let client = cluster::connect().await?;
    let Books { counter, ledgers, damaged } = Books::read(&client, installation).await?;
    if counter.is_none() && ledgers.is_empty() && damaged.is_empty() {
        installation.settings(&client).await?.with_context(|| installation.absent())?;
    }
    let backup = Backup { format: FORMAT, taken: Timestamp::now(), job_ids: counter.unwrap_or_default(), ledgers };
    let text = serde_json::to_string_pretty(&backup)? + "\n";
    match file.filter(|file| file.as_os_str() != "-") {
        // A backup that is made after a loss must not replace the one from before it.
        Some(file) => std::fs::File::create_new(file)
            .and_then(|mut new| new.write_all(text.as_bytes()).and_then(|()| new.sync_all()))
            .with_context(|| format!("cannot create {}", file.display()))?,
        None => std::io::stdout().write_all(text.as_bytes())?,
    }
    ensure!(damaged.is_empty(), "the backup is incomplete: {}", damaged.join("; "));
    eprintln!("hpcq: saved the job id counter and the ledgers of {} accounts", backup.ledgers.len());
    Ok(())
}
