//! Calls to the kubelet and the runtime, which listen on Unix sockets.

use std::fmt::Debug;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, anyhow};
use http::uri::PathAndQuery;
use prost::Message;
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
        Request: Message + 'static,
        Response: Message + Default + 'static,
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

/// Any message whose field 1 is a message, and whose other fields are of no interest.
///
/// In the same way prost lets a bare bool, number or string stand for a message that has one as its field 1.
#[derive(Message)]
pub struct One<Inner: Message + Debug + Default>(#[prost(message, required, tag = "1")] pub Inner);

/// Any message whose field 1 is a list of messages.
#[derive(Clone, PartialEq, Message)]
pub struct List<Item: Message + Debug + Default>(#[prost(message, repeated, tag = "1")] pub Vec<Item>);

/// The ids of the NUMA nodes of a device or of memory, in the kubelet's APIs.
pub type TopologyInfo = List<i64>;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_general_messages_have_the_bytes_of_those_that_they_stand_for() {
        let two_nodes = [0x0a, 0, 0x0a, 2, 0x08, 8];
        assert_eq!(List(vec![0_i64, 8]).encode_to_vec(), two_nodes);
        assert_eq!(TopologyInfo::decode(&two_nodes[..]).unwrap().0, [0, 8]);
        assert_eq!(One(0_i32).encode_to_vec(), [0x0a, 0]);
        assert_eq!(One::<String>::decode(&[][..]).unwrap().0, "");
    }
}
