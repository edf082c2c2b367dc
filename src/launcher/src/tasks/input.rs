//! Hands what `srun` reads to the tasks of one node.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe;
use tokio::sync::mpsc;

/// So many chunks wait for a task that does not read, before it holds up those that do.
const WAITING_CHUNKS: usize = 512;
const END_OF_FILE_KEY: u8 = 4;

/// Our end of a pipe or a terminal, to write to without blocking.
pub fn sender(sink: OwnedFd) -> io::Result<pipe::Sender> {
    rustix::io::ioctl_fionbio(&sink, true)?;
    pipe::Sender::from_owned_fd_unchecked(sink)
}

type Chunk = Arc<[u8]>;

/// The tasks that read from `srun`, by rank.
#[derive(Default)]
pub struct Readers(Vec<(u32, mpsc::Sender<Chunk>)>);

/// Another way to the same tasks, which does not keep their input open.
#[derive(Clone)]
pub struct Typing(Vec<(u32, mpsc::WeakSender<Chunk>)>);

impl Typing {
    /// To one rank, or to all.
    pub async fn send(&self, only: Option<u32>, chunk: Vec<u8>) {
        let chunk = Chunk::from(chunk);
        for (_, reader) in self.0.iter().filter(|(rank, _)| only.is_none_or(|only| only == *rank)) {
            if let Some(reader) = reader.upgrade() {
                let _ = reader.send(chunk.clone()).await;
            }
        }
    }
}

impl Readers {
    pub fn add(&mut self, rank: u32, sink: OwnedFd) -> io::Result<()> {
        let is_terminal = rustix::termios::isatty(&sink);
        let mut sink = sender(sink)?;
        let (sender, mut chunks) = mpsc::channel::<Chunk>(WAITING_CHUNKS);
        tokio::spawn(async move {
            while let Some(chunk) = chunks.recv().await
                && sink.write_all(&chunk).await.is_ok()
            {}
            if is_terminal {
                let _ = sink.write_all(&[END_OF_FILE_KEY]).await;
            }
        });
        self.0.push((rank, sender));
        Ok(())
    }

    pub fn typing(&self) -> Typing {
        Typing(self.0.iter().map(|(rank, reader)| (*rank, reader.downgrade())).collect())
    }

    /// Passes chunks on until an empty one, and calls `taken` after each.
    pub async fn feed(self, mut chunks: mpsc::UnboundedReceiver<Vec<u8>>, taken: impl Fn()) {
        while let Some(chunk) = chunks.recv().await.filter(|chunk| !chunk.is_empty()) {
            let chunk = Chunk::from(chunk);
            for (_, reader) in &self.0 {
                let _ = reader.send(chunk.clone()).await;
            }
            taken();
        }
    }
}
