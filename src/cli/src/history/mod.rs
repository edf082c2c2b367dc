//! `hpcq history`

mod backup;
mod import;

use std::path::PathBuf;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Save the whole history, with scripts and output
    Backup {
        /// A file that does not exist yet
        file: PathBuf,
    },
    /// Add what a backup holds and the history lacks. Nothing is removed
    Restore {
        /// The backup
        file: PathBuf,
    },
    /// Add a Slurm cluster's past jobs, from the output of its sacct
    Import(import::Arguments),
}

pub async fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Backup { file } => backup::back_up(&file).await,
        Command::Restore { file } => backup::restore(&file).await,
        Command::Import(arguments) => import::run(arguments).await,
    }
}
