//! Accepts connections. Jobs reach the server directly, so a connection's time and memory are bounded.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::sync::OwnedSemaphorePermit;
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

/// A connection's place among those of its address, in each request's extensions. Work that outlives the connection
/// holds on to it, or else a caller could pile up such work by hanging up.
pub type Slot = Arc<OwnedSemaphorePermit>;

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
        let (slot, routes) = (Slot::new(permit), TowerToHyperService::new(routes.clone()));
        let service = service_fn(move |mut request: Request<Incoming>| {
            request.extensions_mut().insert(slot.clone());
            routes.call(request)
        });
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEADERS_WITHIN)
            .max_buf_size(buffer_bytes)
            .serve_connection(TokioIo::new(stream), service);
        tokio::spawn(async move {
            // It fails when the caller goes away or speaks no HTTP, which is their affair.
            connection.await.ok();
        });
    }
}
