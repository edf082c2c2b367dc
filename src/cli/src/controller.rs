//! `hpcq controller`

use std::path::PathBuf;

use crate::daemon::{self, Addresses, LogFormat, address};

#[derive(clap::Args)]
pub struct Arguments {
    /// Cluster-wide settings, as YAML; reloaded when the file changes
    #[arg(long, value_name = "FILE")]
    settings: Option<PathBuf>,
    /// hpcq's own image, from which job pods take the launcher
    #[arg(long, value_name = "IMAGE", default_value = concat!("localhost/hpcq:", env!("CARGO_PKG_VERSION")))]
    launcher_image: String,
    /// Serve /metrics, /healthz and /readyz here, such as 127.0.0.1:8080
    #[arg(long, value_name = "ADDR", value_parser = address)]
    metrics_addr: Option<Addresses>,
    /// Serve the read-only queue API here
    #[arg(long, value_name = "ADDR", value_parser = address)]
    queue_addr: Option<Addresses>,
    /// The PriorityClass for jobs that may not be preempted
    #[arg(long, value_name = "NAME")]
    priority_class: Option<String>,
    /// Let every user read policy, by filling the chart's ClusterRoleBindings hpcq-users-N
    #[arg(long)]
    bind_viewers: bool,
    /// Keep ended jobs for the history server that is behind this Service
    #[arg(long, value_name = "NAME")]
    history_service: Option<String>,
    /// RUST_LOG sets the level
    #[arg(long, value_enum, default_value_t = LogFormat::Text)]
    log_format: LogFormat,
    /// The pod that this runs in, which is labelled while it leads
    #[arg(long, env = "POD_NAME", value_name = "NAME")]
    pod_name: Option<String>,
}

pub async fn run(arguments: Arguments) -> anyhow::Result<()> {
    let stopping = daemon::start(arguments.log_format)?;
    let options = hpcq_controller::Options {
        settings: arguments.settings,
        launcher_image: arguments.launcher_image,
        metrics_address: arguments.metrics_addr.unwrap_or_default(),
        queue_address: arguments.queue_addr.unwrap_or_default(),
        pod_name: arguments.pod_name,
        chart: hpcq_controller::Chart {
            priority_class: arguments.priority_class,
            has_viewer_bindings: arguments.bind_viewers,
            history_service: arguments.history_service,
        },
    };
    Ok(hpcq_controller::run(hpcq_client::cluster::connect().await?, options, stopping).await?)
}
