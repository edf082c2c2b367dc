//! What `hpcq controller` and `hpcq server` share: addresses, logs and signals.

use std::io::IsTerminal;
use std::net::{SocketAddr, ToSocketAddrs};

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tracing_subscriber::EnvFilter;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

/// The first that can be bound is used.
pub type Addresses = Vec<SocketAddr>;

/// Takes `:8080` for all interfaces, as other controllers do. An IPv6 socket takes IPv4 too, but a kernel may lack IPv6.
pub fn address(text: &str) -> Result<Addresses, String> {
    let hosts: &[&str] = if text.starts_with(':') { &["[::]", "0.0.0.0"] } else { &[""] };
    let found = hosts.iter().flat_map(|host| format!("{host}{text}").to_socket_addrs()).flatten();
    Some(Vec::from_iter(found))
        .filter(|found| !found.is_empty())
        .ok_or("expected HOST:PORT, such as 127.0.0.1:8080".into())
}

/// Starts the log. The answer becomes true at TERM or INT.
pub fn start(format: LogFormat) -> std::io::Result<watch::Receiver<bool>> {
    let filter = EnvFilter::builder().with_default_directive(tracing::Level::INFO.into()).from_env_lossy();
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr);
    match format {
        LogFormat::Text => logs.with_ansi(std::io::stderr().is_terminal()).init(),
        LogFormat::Json => logs.json().flatten_event(true).init(),
    }

    let (stop, stopping) = watch::channel(false);
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    tokio::spawn(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        stop.send_replace(true);
    });
    Ok(stopping)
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
