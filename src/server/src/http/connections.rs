//! Accepts connections. Jobs reach the server directly, so a connection's time and memory are bounded.

use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tracing::warn;

use super::shares::Shares;

/// An idle connection is closed after this too.
const HEADERS_WITHIN: Duration = Duration::from_secs(30);
/// The API server's proxy, or a node that hides its pods' addresses, speaks for many.
const CONNECTIONS_FOR_AN_ADDRESS: usize = 512;

pub struct Port {
    pub routes: Router,
    /// What a connection may buffer, which bounds a request's headers.
    pub buffer_bytes: usize,
}

pub async fn serve(listener: TcpListener, Port { routes, buffer_bytes }: Port) {
    let connections = Shares::new(CONNECTIONS_FOR_AN_ADDRESS, "this address");
    loop {
        let (stream, peer) = match listener.accept().await {
            Ok(accepted) => accepted,
            Err(error) => {
                warn!(%error, "cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(200)).await;
                continue;
            }
        };
        let Ok(permit) = connections.of(peer.ip()).try_acquire_owned() else { continue };
        stream.set_nodelay(true).ok();
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEADERS_WITHIN)
            .max_buf_size(buffer_bytes)
            .serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes.clone()));
        tokio::spawn(async move {
            // It fails when the caller goes away or speaks no HTTP, which is their affair.
            connection.await.ok();
            drop(permit);
        });
    }
}
