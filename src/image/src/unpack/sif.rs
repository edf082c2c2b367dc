//! Finds the root file system in a SIF file, which is a header, a table of descriptors, and the objects that they describe.

use std::fs::File;
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result, bail, ensure};

const SQUASHFS_MAGIC: &[u8] = b"hsqs";
const MAGIC: (usize, &[u8]) = (32, b"SIF_MAGIC");
const HEADER_BYTES: usize = 128;
const DESCRIPTOR_BYTES: usize = 585;
const MOST_DESCRIPTORS: u64 = 4096;
const PARTITION: u64 = 0x4004;
const PRIMARY_SYSTEM: u64 = 2;
const SQUASHFS: u64 = 1;

/// Zero for a file that is SquashFS itself.
pub fn offset_of_root(file: &File) -> Result<u64> {
    let mut header = [0; HEADER_BYTES];
    let is_whole = file.read_exact_at(&mut header, 0).is_ok();
    if header.starts_with(SQUASHFS_MAGIC) {
        return Ok(0);
    }
    ensure!(is_whole && header[MAGIC.0..].starts_with(MAGIC.1), "it is neither a SquashFS nor a SIF file");
    let (count, table) = (number(&header[88..96]), number(&header[96..104]));
    for index in 0..count.min(MOST_DESCRIPTORS) {
        let mut entry = [0; DESCRIPTOR_BYTES];
        file.read_exact_at(&mut entry, table.saturating_add(index * DESCRIPTOR_BYTES as u64))
            .context("it is cut short")?;
        let (kind, is_used, offset) = (number(&entry[..4]), entry[4] != 0, number(&entry[17..25]));
        let (format, role) = (number(&entry[201..205]), number(&entry[205..209]));
        if is_used && kind == PARTITION && role == PRIMARY_SYSTEM {
            ensure!(format == SQUASHFS, "its root is encrypted, or is not SquashFS; run it with apptainer");
            return Ok(offset);
        }
    }
    bail!("it has no root file system")
}

fn number(little_endian: &[u8]) -> u64 {
    little_endian.iter().rev().fold(0, |number, byte| number << 8 | u64::from(*byte))
}
