//! `hpcq controller`

use std::io::IsTerminal;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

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

#[derive(Clone, Copy, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

/// The first that can be bound is used.
type Addresses = Vec<SocketAddr>;

/// Takes `:8080` for all interfaces, as other controllers do. An IPv6 socket takes IPv4 too, but a kernel may lack IPv6.
fn address(text: &str) -> Result<Addresses, String> {
    let hosts: &[&str] = if text.starts_with(':') { &["[::]", "0.0.0.0"] } else { &[""] };
    let found = hosts.iter().flat_map(|host| format!("{host}{text}").to_socket_addrs()).flatten();
    Some(Vec::from_iter(found))
        .filter(|found| !found.is_empty())
        .ok_or("expected HOST:PORT, such as 127.0.0.1:8080".into())
}

pub async fn run(arguments: Arguments) -> anyhow::Result<()> {
    let filter = EnvFilter::builder().with_default_directive(tracing::Level::INFO.into()).from_env_lossy();
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr);
    match arguments.log_format {
        LogFormat::Text => logs.with_ansi(std::io::stderr().is_terminal()).init(),
        LogFormat::Json => logs.json().flatten_event(true).init(),
    }

    let (stop, stopping) = tokio::sync::watch::channel(false);
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    tokio::spawn(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        stop.send_replace(true);
    });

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bare_port_is_tried_for_both_families_first() {
        let texts = |text| Vec::from_iter(address(text).unwrap().iter().map(SocketAddr::to_string));

        assert_eq!(texts(":8080"), ["[::]:8080", "0.0.0.0:8080"]);
        assert_eq!(texts("[::1]:8080"), ["[::1]:8080"]);
    }
}
