//! Calls to the kubelet and the runtime, which listen on Unix sockets.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, anyhow};
use http::uri::PathAndQuery;
use tonic::transport::{Channel, Endpoint};
use tonic_prost::ProstCodec;

const TIMEOUT: Duration = Duration::from_secs(20);
/// The largest answer that is taken, which is the kubelet's own limit.
const MOST_BYTES: usize = 16 << 20;

#[derive(Clone)]
pub struct Connection(Channel);

impl Connection {
    /// A connection that is made at the first call, and again whenever the server has restarted.
    pub fn to(socket: &Path) -> anyhow::Result<Self> {
        let endpoint = Endpoint::try_from(format!("unix://{}", socket.display()));
        Ok(Self(endpoint.with_context(|| format!("{} cannot name a socket", socket.display()))?.connect_lazy()))
    }

    pub async fn call<Request, Response>(&self, method: &'static str, request: Request) -> anyhow::Result<Response>
    where
        Request: prost::Message + 'static,
        Response: prost::Message + Default + 'static,
    {
        let mut client = tonic::client::Grpc::new(self.0.clone()).max_decoding_message_size(MOST_BYTES);
        let call = async {
            client.ready().await?;
            let answer =
                client.unary(tonic::Request::new(request), PathAndQuery::from_static(method), ProstCodec::default());
            answer.await.map(tonic::Response::into_inner).map_err(|status| anyhow!("{}", status.message()))
        };
        tokio::time::timeout(TIMEOUT, call).await.map_err(|_| anyhow!("no answer in {} s", TIMEOUT.as_secs()))?
    }
}

/// The NUMA nodes of a device or of memory, in the kubelet's APIs.
#[derive(Clone, PartialEq, prost::Message)]
pub struct TopologyInfo {
    #[prost(message, repeated, tag = "1")]
    pub nodes: Vec<NumaNode>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct NumaNode {
    #[prost(int64, tag = "1")]
    pub id: i64,
}
