//! Answers the kubelet's calls.

use std::convert::Infallible;
use std::future::ready;

use tokio_stream::StreamExt;
use tonic::body::Body;
use tonic::server::Grpc;
use tonic::{Request, Response, Status};
use tonic_prost::ProstCodec;
use tower::service_fn;

use crate::gpus::Gpus;
use crate::messages::{
    AllocateRequest, AllocateResponse, ContainerResponse, DeviceIds, ListAndWatchResponse, Options, PreferenceRequest,
    PreferenceResponse,
};

pub async fn answer(gpus: Gpus, call: http::Request<Body>) -> Result<http::Response<Body>, Infallible> {
    Ok(match call.uri().path() {
        "/v1beta1.DevicePlugin/GetDevicePluginOptions" => {
            let options = service_fn(|_: Request<()>| ready(Ok(Response::new(Options { has_preferences: true }))));
            Grpc::new(ProstCodec::default()).unary(options, call).await
        }
        "/v1beta1.DevicePlugin/ListAndWatch" => {
            // The kubelet takes the end of this stream for the plugin's death.
            let list = service_fn(|_: Request<()>| {
                let devices = ListAndWatchResponse { devices: gpus.devices() };
                ready(Ok(Response::new(tokio_stream::once(Ok(devices)).chain(tokio_stream::pending()))))
            });
            Grpc::new(ProstCodec::default()).server_streaming(list, call).await
        }
        "/v1beta1.DevicePlugin/GetPreferredAllocation" => {
            let prefer = service_fn(|request: Request<PreferenceRequest>| {
                let choices = request.get_ref().containers.iter();
                let containers = choices.map(|choice| DeviceIds { device_ids: gpus.prefer(choice) }).collect();
                ready(Ok(Response::new(PreferenceResponse { containers })))
            });
            Grpc::new(ProstCodec::default()).unary(prefer, call).await
        }
        "/v1beta1.DevicePlugin/Allocate" => {
            let grant = service_fn(|request: Request<_>| ready(Ok(Response::new(allocate(request.into_inner())))));
            Grpc::new(ProstCodec::default()).unary(grant, call).await
        }
        other => Status::unimplemented(other).into_http(),
    })
}

fn allocate(request: AllocateRequest) -> AllocateResponse {
    let containers = request.containers.into_iter().map(|mut container| {
        container.device_ids.sort();
        ContainerResponse { variables: [("STANDIN_GPUS".into(), container.device_ids.join(","))].into() }
    });
    AllocateResponse { containers: containers.collect() }
}
