//! A connection between two launchers. Each message is JSON, after its length in four big-endian bytes.

use std::io;
use std::time::Duration;

use rustix::net::sockopt;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::net::tcp::OwnedWriteHalf;
use tokio::sync::mpsc;

/// Room for what the tasks of the largest job tell each other through PMI.
pub const MAX_MESSAGE_BYTES: u32 = 256 * 1024 * 1024;
const PROBE_EVERY: Duration = Duration::from_secs(10);
/// The kernel answers probes, so a node that is merely busy is never taken for lost.
const LOST_AFTER_MILLISECONDS: u32 = 60_000;

/// Sending never waits. Dropping it closes the connection once all is sent.
pub struct Link(mpsc::UnboundedSender<Vec<u8>>);

impl Link {
    /// `deliver` gets each message, and then none when the connection is lost.
    pub fn open<M: DeserializeOwned + Send>(stream: TcpStream, deliver: impl Fn(Option<M>) + Send + 'static) -> Self {
        // A sandboxed runtime may lack an option. The controller still notices a lost node, only later.
        let _ = keep_alive(&stream);
        let (mut reader, writer) = stream.into_split();
        tokio::spawn(async move {
            while let Ok(message) = receive(&mut reader, MAX_MESSAGE_BYTES).await {
                deliver(Some(message));
            }
            deliver(None);
        });
        Self::writing(writer)
    }

    /// For a caller that does its own reading.
    pub fn writing(mut writer: OwnedWriteHalf) -> Self {
        let (sender, mut frames) = mpsc::unbounded_channel::<Vec<u8>>();
        tokio::spawn(async move {
            while let Some(frame) = frames.recv().await
                && writer.write_all(&frame).await.is_ok()
            {}
        });
        Self(sender)
    }

    /// A failure shows as a lost connection on the receiving side.
    pub fn send(&self, content: &impl Serialize) {
        self.send_frames(message(content));
    }

    pub fn send_frames(&self, frames: Vec<u8>) {
        let _ = self.0.send(frames);
    }
}

pub fn frame(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

pub fn message(content: &impl Serialize) -> Vec<u8> {
    frame(&serde_json::to_vec(content).unwrap_or_default())
}

pub async fn receive<M: DeserializeOwned>(stream: &mut (impl AsyncRead + Unpin), max_bytes: u32) -> io::Result<M> {
    Ok(serde_json::from_slice(&receive_bytes(stream, max_bytes).await?)?)
}

pub async fn receive_bytes(stream: &mut (impl AsyncRead + Unpin), max_bytes: u32) -> io::Result<Vec<u8>> {
    let length = stream.read_u32().await?;
    if length > max_bytes {
        return Err(io::ErrorKind::InvalidData.into());
    }
    // Allocate as the bytes arrive, since the length may be a lie.
    let mut bytes = Vec::with_capacity(length.min(1 << 17) as usize);
    if stream.take(length.into()).read_to_end(&mut bytes).await? < length as usize {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(bytes)
}

pub fn keep_alive(stream: &TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    sockopt::set_socket_keepalive(stream, true)?;
    sockopt::set_tcp_keepidle(stream, PROBE_EVERY)?;
    sockopt::set_tcp_keepintvl(stream, PROBE_EVERY)?;
    Ok(sockopt::set_tcp_user_timeout(stream, LOST_AFTER_MILLISECONDS)?)
}
