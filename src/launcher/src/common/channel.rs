//! Messages, streams and heartbeats on one connection. A stream that nobody reads holds up neither of the others.

use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{self, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::{Semaphore, mpsc};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::link;

/// How many chunks may be sent that the other end has not taken yet.
const WINDOW: u32 = 32;
/// Room for the longest command line and environment.
const MAX_FRAME_BYTES: u32 = 16 << 20;
const LONGEST_SILENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Stream {
    Input,
    Output,
    Error,
}

/// How the other end was lost.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Loss {
    Closed,
    Silent,
}

#[derive(Serialize, Deserialize)]
enum Packet<Message> {
    Heartbeat,
    /// A frame of bytes follows.
    Chunk(Stream),
    /// A chunk was taken, so another may be sent.
    Taken,
    Message(Message),
}

/// Dropping it closes the connection at once.
pub struct Channel<Incoming> {
    pub sender: Sender,
    messages: mpsc::UnboundedReceiver<Result<Incoming, Loss>>,
    _tasks: JoinSet<()>,
}

#[derive(Clone)]
pub struct Sender {
    frames: mpsc::UnboundedSender<Vec<u8>>,
    permits: Arc<Semaphore>,
}

/// The incoming streams.
pub struct Chunks {
    waiting: mpsc::UnboundedReceiver<(Stream, Vec<u8>)>,
    sender: Sender,
    owes_acknowledgement: bool,
}

impl<Incoming: DeserializeOwned + Send + 'static> Channel<Incoming> {
    /// The other end is lost once nothing has come from it for `lost_after`.
    pub fn open(
        reader: impl AsyncRead + Send + Unpin + 'static,
        writer: impl AsyncWrite + Send + Unpin + 'static,
        lost_after: Duration,
    ) -> (Self, Chunks) {
        Self::open_to_job(reader, writer, lost_after, || std::future::ready(false))
    }

    /// The same, but its silence does not count while the other end `is_suspended`.
    pub fn open_to_job<Answer: Future<Output = bool> + Send + 'static>(
        reader: impl AsyncRead + Send + Unpin + 'static,
        mut writer: impl AsyncWrite + Send + Unpin + 'static,
        lost_after: Duration,
        is_suspended: impl Fn() -> Answer + Send + Sync + 'static,
    ) -> (Self, Chunks) {
        let (frames, mut unsent) = mpsc::unbounded_channel();
        let ((deliver, messages), (pass, waiting)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let sender = Sender { frames, permits: Arc::new(Semaphore::new(WINDOW as usize)) };
        let (mut tasks, permits) = (JoinSet::new(), sender.permits.clone());
        tasks.spawn(async move {
            let heartbeat = || Some(link::message(&Packet::<()>::Heartbeat));
            let heartbeat_after = LONGEST_SILENCE.min(lost_after / 4);
            while let Some(frames) = timeout(heartbeat_after, unsent.recv()).await.unwrap_or_else(|_| heartbeat())
                && writer.write_all(&frames).await.is_ok()
                && writer.flush().await.is_ok()
            {}
        });
        tasks.spawn(async move {
            let mut reader = BufReader::new(reader);
            let loss = loop {
                let read = async {
                    match link::receive(&mut reader, MAX_FRAME_BYTES).await? {
                        Packet::Heartbeat => {}
                        Packet::Chunk(stream) => {
                            drop(pass.send((stream, link::receive_bytes(&mut reader, MAX_FRAME_BYTES).await?)));
                        }
                        Packet::Taken => permits.add_permits(1),
                        Packet::Message(message) => drop(deliver.send(Ok(message))),
                    }
                    io::Result::Ok(())
                };
                tokio::select! {
                    biased;
                    read = read => if read.is_err() { break Loss::Closed },
                    () = silence(lost_after, &is_suspended) => break Loss::Silent,
                }
            };
            permits.close();
            let _ = deliver.send(Err(loss));
        });
        let chunks = Chunks { waiting, sender: sender.clone(), owes_acknowledgement: false };
        (Self { sender, messages, _tasks: tasks }, chunks)
    }

    /// Safe to cancel.
    pub async fn receive(&mut self) -> Result<Incoming, Loss> {
        self.messages.recv().await.unwrap_or(Err(Loss::Closed))
    }

    /// Waits for the other end to hang up, since the last messages of a process that exits first may be dropped.
    pub async fn close(mut self) {
        let _ = timeout(LONGEST_SILENCE, async { while self.receive().await.is_ok() {} }).await;
    }
}

/// Waits in two halves. So a time in which this process was frozen counts as one half, however long it was.
async fn silence<Answer: Future<Output = bool>>(length: Duration, is_suspended: &(impl Fn() -> Answer + Sync)) {
    let mut halves = 0;
    while halves < 2 {
        sleep(length / 2).await;
        halves = if is_suspended().await { 0 } else { halves + 1 };
    }
}

impl Sender {
    /// A failure shows as a loss on the receiving side.
    pub fn tell(&self, message: &impl Serialize) {
        let _ = self.frames.send(link::message(&Packet::Message(message)));
    }

    /// Sends a chunk once the window has room. An empty chunk ends the stream.
    pub async fn send_chunk(&self, stream: Stream, chunk: &[u8]) {
        if let Ok(permit) = self.permits.acquire().await {
            permit.forget();
            let _ = self.frames.send([link::message(&Packet::<()>::Chunk(stream)), link::frame(chunk)].concat());
        }
    }

    /// Waits until the other end has taken every chunk, or is lost.
    pub async fn flush(&self) {
        let _ = self.permits.acquire_many(WINDOW).await;
    }
}

impl Chunks {
    /// The next chunk, or none once the other end is lost and all that it sent was returned.
    ///
    /// It acknowledges the chunk before, so a caller that is slow to write holds up the sender.
    pub async fn take(&mut self) -> Option<(Stream, Vec<u8>)> {
        if std::mem::take(&mut self.owes_acknowledgement) {
            let _ = self.sender.frames.send(link::message(&Packet::<()>::Taken));
        }
        let chunk = self.waiting.recv().await?;
        self.owes_acknowledgement = true;
        Some(chunk)
    }
}
