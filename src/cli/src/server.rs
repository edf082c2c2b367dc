//! `hpcq server`

use std::path::PathBuf;

use anyhow::bail;
use hpcq_server::Database;

use crate::daemon::{self, Addresses, LogFormat, address};

/// It may hold a password, so it is no flag, which `ps` and `--help` would show.
const URL_VARIABLE: &str = "HPCQ_DATABASE_URL";

#[derive(clap::Args)]
pub struct Arguments {
    /// Cluster-wide settings, as YAML; reloaded when the file changes
    #[arg(long, value_name = "FILE")]
    settings: Option<PathBuf>,
    /// Keep the history in an SQLite file in this folder, unless HPCQ_DATABASE_URL names a PostgreSQL database
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// Serve /metrics, /healthz and /readyz here, such as 127.0.0.1:8080
    #[arg(long, value_name = "ADDR", value_parser = address)]
    metrics_addr: Option<Addresses>,
    /// Answer readers of the history here
    #[arg(long, value_name = "ADDR", value_parser = address)]
    history_addr: Option<Addresses>,
    /// Take the reports of launchers and agents here
    #[arg(long, value_name = "ADDR", value_parser = address)]
    reports_addr: Option<Addresses>,
    /// RUST_LOG sets the level
    #[arg(long, value_enum, default_value_t = LogFormat::Text)]
    log_format: LogFormat,
}

pub async fn run(arguments: Arguments) -> anyhow::Result<()> {
    let stopping = daemon::start(arguments.log_format)?;
    let url = std::env::var_os(URL_VARIABLE).map(|url| url.to_string_lossy().trim().to_owned());
    let database = match (url, arguments.data_dir) {
        (Some(url), _) => Database::postgresql(&url).map_err(|error| anyhow::anyhow!("{URL_VARIABLE}: {error}"))?,
        (None, Some(folder)) => Database::sqlite(&folder)?,
        (None, None) => bail!("give --data-dir for SQLite, or set {URL_VARIABLE} for PostgreSQL"),
    };
    let options = hpcq_server::Options {
        settings: arguments.settings,
        database,
        metrics_address: arguments.metrics_addr.unwrap_or_default(),
        history_address: arguments.history_addr.unwrap_or_default(),
        reports_address: arguments.reports_addr.unwrap_or_default(),
    };
    hpcq_server::run(hpcq_client::cluster::connect().await?, options, stopping).await
}
