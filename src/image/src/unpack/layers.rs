//! Applies one layer of an OCI image to the process's root.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result};
use flate2::bufread::MultiGzDecoder;
use tar::{Archive, Entry, EntryType};

/// A file whose name begins so stands for the removal of the one with the rest of the name.
const WHITEOUT: &[u8] = b".wh.";
/// This one stands for the removal of all that earlier layers have in its directory.
const OPAQUE: &[u8] = b".wh..wh..opq";

pub fn apply(layer: File) -> Result<()> {
    let mut layer = BufReader::new(layer);
    let content: Box<dyn Read> = match layer.fill_buf()? {
        [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(layer)),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Box::new(zstd::Decoder::with_buffer(layer)?),
        _ => Box::new(layer),
    };
    let mut own = HashSet::new();
    for entry in Archive::new(content).entries()? {
        let mut entry = entry?;
        let path = from_root(&entry.path()?);
        add(&mut entry, &path, &own).with_context(|| format!("cannot write {}", path.display()))?;
        own.extend(path.ancestors().map(Path::to_owned));
    }
    Ok(())
}

fn from_root(path: &Path) -> PathBuf {
    [Component::RootDir].into_iter().chain(path.components()).collect()
}

/// `own` has what this layer has written so far.
fn add(entry: &mut Entry<impl Read>, path: &Path, own: &HashSet<PathBuf>) -> io::Result<()> {
    let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else { return Ok(()) };
    fs::create_dir_all(parent)?;
    if name.as_bytes() == OPAQUE {
        return remove_earlier(parent, own);
    }
    if let Some(removed) = name.as_bytes().strip_prefix(WHITEOUT) {
        return remove(&parent.join(std::ffi::OsStr::from_bytes(removed)));
    }
    let kind = entry.header().entry_type();
    if !(kind.is_dir() && fs::symlink_metadata(path).is_ok_and(|found| found.is_dir())) {
        remove(path)?;
    }
    match kind {
        // A container has its pod's devices.
        EntryType::Char | EntryType::Block | EntryType::Fifo => Ok(()),
        EntryType::Link => fs::hard_link(from_root(&entry.link_name()?.unwrap_or_default()), path),
        _ => entry.unpack(path).map(drop),
    }
}

fn remove_earlier(directory: &Path, own: &HashSet<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(directory)? {
        let (kind, path) = entry.and_then(|entry| Ok((entry.file_type()?, entry.path())))?;
        match own.contains(&path) {
            true if kind.is_dir() => remove_earlier(&path, own)?,
            true => {}
            false => remove(&path)?,
        }
    }
    Ok(())
}

/// Whatever is there, if anything. It follows no link.
pub fn remove(path: &Path) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    }
}
