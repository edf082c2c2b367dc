//! Writes what a job's pod sends to this process's own streams.

use std::fs::File;
use std::io::{self, Write};

use hpcq_launcher::channel::{Chunks, Stream};
use tokio::sync::oneshot;

/// A thread writes, so that a reader that has paused holds up neither signals nor this process's exit.
pub fn write_behind(
    mut chunks: Chunks,
    [mut output, mut error]: [Option<File>; 2],
    is_raw: bool,
) -> io::Result<oneshot::Receiver<io::Result<()>>> {
    let (report, written) = oneshot::channel();
    let runtime = tokio::runtime::Handle::current();
    let mut write_all = move || {
        while let Some((stream, chunk)) = runtime.block_on(chunks.take()) {
            match stream {
                Stream::Output if let Some(file) = &mut output => file.write_all(&chunk)?,
                Stream::Error if let Some(file) = &mut error => file.write_all(&chunk)?,
                Stream::Error if is_raw => {
                    let lines: Vec<_> = chunk.split(|byte| *byte == b'\n').collect();
                    io::stderr().write_all(&lines.join(&b"\r\n"[..]))?;
                }
                Stream::Error => io::stderr().write_all(&chunk)?,
                _ => io::stdout().write_all(&chunk).and_then(|()| io::stdout().flush())?,
            }
        }
        Ok(())
    };
    std::thread::Builder::new().spawn(move || report.send(write_all()))?;
    Ok(written)
}
