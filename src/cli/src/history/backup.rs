//! `hpcq history backup` and `hpcq history restore`. The server defines the file's form.

use std::fs::File;
use std::io::{Seek, Write};
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use futures::AsyncReadExt;
use hpcq_client::queue::client::Queue;
use hpcq_client::queue::history;
use hpcq_server::store::split_backup;
use serde::Deserialize;
use tempfile::NamedTempFile;

pub async fn back_up(path: &Path) -> Result<()> {
    let cannot_create = || format!("cannot create {}", path.display());
    // A backup that is made after a loss must not replace the one from before it.
    ensure!(path.symlink_metadata().is_err(), "{}: it exists already", cannot_create());
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    // Only its owner can read it, and it is deleted unless it gets its name.
    let mut partial = NamedTempFile::with_prefix_in(".hpcq-backup-", folder).with_context(cannot_create)?;
    let bytes = tokio::select! {
        bytes = download(partial.as_file_mut()) => bytes,
        _ = tokio::signal::ctrl_c() => Err(anyhow!("interrupted")),
    };
    let bytes = bytes.context("cannot back up the history")?;
    partial.persist_noclobber(path).map_err(|failure| failure.error).with_context(cannot_create)?;
    eprintln!("hpcq: saved the history, in {bytes} bytes");
    Ok(())
}

async fn download(file: &mut File) -> Result<usize> {
    let mut answer = history::stream(&Queue::connect().await?, "backup").await?;
    let (mut buffer, mut total) = (vec![0; 64 << 10], 0);
    while let count @ 1.. = answer.read(&mut buffer).await.context("the server's answer was cut off")? {
        file.write_all(&buffer[..count])?;
        total += count;
    }
    file.sync_all()?;
    check(file).map(|()| total)
}

/// Reads it from start to end.
fn check(file: &mut File) -> Result<()> {
    file.rewind().context("it must be a file, which can be read twice")?;
    Ok(split_backup(file).try_for_each(|part| part.map(drop))?)
}

/// The server's answer to a post.
#[derive(Deserialize)]
pub(super) struct Stored {
    /// Those that were new.
    pub entries: u64,
}

pub async fn restore(path: &Path) -> Result<()> {
    let open = || {
        let mut file = File::open(path)?;
        check(&mut file)?;
        file.rewind()?;
        anyhow::Ok(file)
    };
    let file = open().with_context(|| format!("cannot restore {}", path.display()))?;
    let (queue, mut added) = (Queue::connect().await?, 0);
    for part in split_backup(file) {
        let answer = history::post(&queue, "restore", &part?).await;
        let answer =
            answer.with_context(|| format!("the restore stopped after {added} new entries, and can be repeated"))?;
        added += serde_json::from_slice::<Stored>(&answer).context("cannot read the server's answer")?.entries;
    }
    eprintln!("hpcq: restored the backup, of which {added} entries were new");
    Ok(())
}
