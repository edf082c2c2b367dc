//! A kubelet device plugin that offers stand-in GPUs, as a vendor's would. A container finds its own in `STANDIN_GPUS`.
//!
//! Its arguments are the GPUs' NUMA ids.

mod gpus;
mod messages;
mod service;

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use http::uri::PathAndQuery;
use tokio::net::UnixListener;
use tokio_stream::wrappers::UnixListenerStream;
use tonic::transport::{Endpoint, Server};
use tonic_prost::ProstCodec;

use crate::gpus::Gpus;
use crate::messages::RegisterRequest;

const FOLDER: &str = "/var/lib/kubelet/device-plugins";
const SOCKET: &str = "standin-gpu.sock";
const RESOURCE: &str = "nvidia.com/gpu";
const POLL: Duration = Duration::from_millis(500);

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let numa_ids = std::env::args().skip(1).map(|id| id.parse()).collect::<Result<_, _>>();
    let gpus = Gpus::new(numa_ids.context("each argument must be a NUMA id")?)?;
    let answer = tower::service_fn(move |call| service::answer(gpus.clone(), call));
    let socket = Path::new(FOLDER).join(SOCKET);
    loop {
        let listener = UnixListener::bind(&socket).with_context(|| format!("cannot listen on {}", socket.display()))?;
        let calls = UnixListenerStream::new(listener);
        tokio::select! {
            served = Server::builder().serve_with_incoming(answer.clone(), calls) => served?,
            () = stay_registered(&socket) => {}
        }
    }
}

/// Returns once `socket` is gone: a kubelet that starts removes every plugin's socket, and forgets the plugins.
async fn stay_registered(socket: &Path) {
    let mut registered = false;
    while socket.exists() {
        if !registered {
            match register().await {
                Ok(()) => registered = true,
                Err(error) => eprintln!("waiting for the kubelet: {error:#}"),
            }
        }
        tokio::time::sleep(POLL).await;
    }
}

async fn register() -> Result<()> {
    let channel = Endpoint::try_from(format!("unix://{FOLDER}/kubelet.sock"))?.connect().await?;
    let mut kubelet = tonic::client::Grpc::new(channel);
    kubelet.ready().await?;
    let request =
        RegisterRequest { version: "v1beta1".into(), endpoint: SOCKET.into(), resource_name: RESOURCE.into() };
    let path = PathAndQuery::from_static("/v1beta1.Registration/Register");
    kubelet.unary::<_, (), _>(tonic::Request::new(request), path, ProstCodec::default()).await?;
    eprintln!("registered {RESOURCE}");
    Ok(())
}
