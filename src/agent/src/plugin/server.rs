//! Serves one resource to the kubelet, which takes one socket for each.

use std::convert::Infallible;
use std::future::ready;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use tokio::net::UnixListener;
use tokio::sync::watch;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::{UnixListenerStream, WatchStream};
use tonic::body::Body;
use tonic::server::Grpc;
use tonic::{Request, Response, Status};
use tonic_prost::ProstCodec;
use tower::service_fn;

use super::messages::{ContainerRequest, Grant, Registration};
use super::offer::Offer;
use crate::channel::set;
use crate::grpc::{Connection, List};

const POLL: Duration = Duration::from_millis(500);
/// How soon after registering the kubelet must have asked for the list of devices.
const TIMEOUT: Duration = Duration::from_secs(10);

/// Dropping it ends the kubelet's list, which withdraws the resource.
pub struct Server {
    offer: watch::Sender<Offer>,
    socket: PathBuf,
    task: tokio::task::JoinHandle<()>,
}

#[derive(Clone)]
struct Service {
    offer: watch::Receiver<Offer>,
    /// Each open list holds a weak reference to this, so that they can be counted.
    lists: Arc<()>,
}

impl Server {
    pub fn start(directory: &Path, resource: &str, offer: Offer) -> Self {
        let endpoint = format!("{}.sock", resource.replace(['.', '/'], "-"));
        let (socket, (offer, receiver)) = (directory.join(&endpoint), watch::channel(offer));
        let registration = Registration { version: "v1beta1".into(), endpoint, resource: resource.into() };
        let directory = directory.to_owned();
        let task = tokio::spawn(async move {
            let mut last_error = String::new();
            loop {
                let service = Service { offer: receiver.clone(), lists: Arc::default() };
                let error = serve(&directory, &registration, service).await.err();
                let error = error.map(|error| format!("{error:#}")).unwrap_or_default();
                if !error.is_empty() && error != last_error {
                    tracing::warn!(resource = registration.resource, error, "cannot offer a resource");
                }
                last_error = error;
                tokio::time::sleep(POLL).await;
            }
        });
        Self { offer, socket, task }
    }

    pub fn update(&self, offer: Offer) {
        set(&self.offer, offer);
    }

    pub fn is_healthy(&self) -> bool {
        self.offer.borrow().grant.is_ok()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
        // A kubelet that restarted has removed it already.
        let _ = std::fs::remove_file(&self.socket);
    }
}

/// Registers, and serves until the kubelet has forgotten the plugin, as it does when it restarts.
async fn serve(directory: &Path, registration: &Registration, service: Service) -> anyhow::Result<()> {
    let socket = directory.join(&registration.endpoint);
    // If one that is in the way stays, binding says so.
    let _ = std::fs::remove_file(&socket);
    let listener = UnixListener::bind(&socket).with_context(|| format!("cannot listen on {}", socket.display()))?;
    let lists = service.lists.clone();
    let answers = service_fn(move |call| service.clone().answer(call));
    let registered = async {
        let kubelet = Connection::to(&directory.join("kubelet.sock"))?;
        let () = kubelet.call("/v1beta1.Registration/Register", registration.clone()).await?;
        tracing::info!(resource = registration.resource, "registered with the kubelet");
        let since = Instant::now();
        while socket.exists() && (Arc::weak_count(&lists) > 0 || since.elapsed() < TIMEOUT) {
            tokio::time::sleep(POLL).await;
        }
        Ok(())
    };
    let server = tonic::transport::Server::builder();
    tokio::select! {
        served = server.serve_with_incoming(answers, UnixListenerStream::new(listener)) => Ok(served?),
        outcome = registered => outcome,
    }
}

impl Service {
    async fn answer(self, call: http::Request<Body>) -> Result<http::Response<Body>, Infallible> {
        Ok(match call.uri().path() {
            "/v1beta1.DevicePlugin/GetDevicePluginOptions" => {
                let no_options = service_fn(|_: Request<()>| ready(Ok(Response::new(()))));
                Grpc::new(ProstCodec::default()).unary(no_options, call).await
            }
            "/v1beta1.DevicePlugin/ListAndWatch" => {
                let list = service_fn(|_: Request<()>| {
                    let counted = Arc::downgrade(&self.lists);
                    let lists = WatchStream::new(self.offer.clone()).map(move |offer| {
                        let _held_by_the_stream = &counted;
                        Ok(List(offer.devices))
                    });
                    ready(Ok(Response::new(lists)))
                });
                Grpc::new(ProstCodec::default()).server_streaming(list, call).await
            }
            "/v1beta1.DevicePlugin/Allocate" => {
                let grant =
                    service_fn(|request: Request<_>| ready(self.allocate(request.get_ref()).map(Response::new)));
                Grpc::new(ProstCodec::default()).unary(grant, call).await
            }
            other => Status::unimplemented(other).into_http(),
        })
    }

    fn allocate(&self, List(containers): &List<ContainerRequest>) -> Result<List<Grant>, Status> {
        let offer = self.offer.borrow();
        let mut ids = containers.iter().flat_map(|container| &container.ids);
        if let Some(unknown) = ids.find(|id| offer.devices.iter().all(|device| device.id != **id)) {
            return Err(Status::not_found(format!("there is no device {unknown}")));
        }
        let grant =
            offer.grant.clone().map_err(|problem| Status::unavailable(format!("the GPU is unhealthy: {problem}")))?;
        Ok(List(vec![grant; containers.len()]))
    }
}
