//! `hpcq ledger`

pub mod backup;
mod merge;
mod restore;

use std::path::PathBuf;

use anyhow::Context;

use self::backup::{back_up, parse};
use super::cluster::{Cluster, Installation};
use super::text::read_text;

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

pub async fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Backup { file, installation } => back_up(&Cluster::connect(&installation).await?, file).await,
        Command::Restore { file, dry_run, installation } => {
            let backup = parse(&read_text(&file)?).with_context(|| format!("cannot restore {}", file.display()))?;
            restore::run(&Cluster::connect(&installation).await?, &backup, dry_run).await
        }
    }
}
