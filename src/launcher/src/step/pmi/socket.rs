//! The socket that a task inherits for PMI-1 and PMI-2.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::process::Command;
use std::sync::Arc;

use rustix::io::{FdFlags, fcntl_setfd};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;

use super::store::Store;
use super::{pmi1, pmi2};

const MAX_REQUEST_BYTES: usize = 4096;

/// Gives a task its socket, and the variables by which its MPI library finds that. Returns the task's end.
pub fn attach(store: &Arc<Store>, rank: u32, command: &mut Command) -> io::Result<OwnedFd> {
    let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
    ours.set_nonblocking(true)?;
    tokio::spawn(serve(UnixStream::from_std(ours)?, rank, store.clone()));
    command.env("PMI_RANK", rank.to_string()).env("PMI_SIZE", store.node.world.size.to_string());
    command.env("PMI_FD", theirs.as_raw_fd().to_string()).env("PMI_JOBID", &store.node.step_id);
    fcntl_setfd(&theirs, FdFlags::empty())?;
    Ok(theirs.into())
}

/// Hangs up on what is not a request. Each is told by its first byte, since a task may run one program after another.
async fn serve(stream: UnixStream, rank: u32, store: Arc<Store>) -> Option<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let answer = if matches!(stream.fill_buf().await.ok()?.first()?, b' ' | b'0'..=b'9') {
            let length = read_text(&mut stream, pmi2::LENGTH_BYTES).await?.trim().parse().ok();
            let text = read_text(&mut stream, length.filter(|length| *length <= MAX_REQUEST_BYTES)?).await?;
            pmi2::answer(&store, rank, &text).await
        } else {
            let mut line = String::new();
            (&mut stream).take(MAX_REQUEST_BYTES as u64).read_line(&mut line).await.ok()?;
            pmi1::answer(&store, rank, line.strip_suffix('\n')?).await
        };
        stream.write_all(answer.unwrap_or_default().as_bytes()).await.ok()?;
    }
}

async fn read_text(stream: &mut BufReader<UnixStream>, length: usize) -> Option<String> {
    let mut bytes = vec![0; length];
    stream.read_exact(&mut bytes).await.ok()?;
    String::from_utf8(bytes).ok()
}
