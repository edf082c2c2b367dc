//! Output that waits to be sent, in a file of bounded size.
//!
//! The file's first half has the start of the output. Its second half is a ring, in which newer bytes replace older.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use rustix::fs::{FallocateFlags, fallocate};

/// All offsets count from the start of the output.
pub struct Spool {
    file: File,
    /// The size of each half.
    half: u64,
    taken: u64,
    end: u64,
    /// What could not be written, as when the disk was full.
    lost: Range<u64>,
}

impl Spool {
    pub fn new(file: File, most_bytes: u64) -> Self {
        Self { file, half: (most_bytes / 2).max(1), taken: 0, end: 0, lost: 0..0 }
    }

    /// How many bytes came after the last that was taken, lost ones included.
    pub fn waiting(&self) -> u64 {
        self.end - self.taken
    }

    pub fn append(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let (position, room) = self.place(self.end);
            let (part, rest) = bytes.split_at(room.min(bytes.len() as u64) as usize);
            let written = self.end..self.end + part.len() as u64;
            if self.file.write_all_at(part, position).is_err() {
                self.lost = if self.lost.end > self.taken { self.lost.start } else { written.start }..written.end;
            }
            (self.end, bytes) = (written.end, rest);
        }
    }

    /// Drops all but the last `bytes`.
    pub fn keep_last(&mut self, bytes: u64) {
        self.taken = self.taken.max(self.end.saturating_sub(bytes));
    }

    /// The oldest bytes that it still has, with their offset. Their room on the disk is freed.
    pub fn take(&mut self, most_bytes: u64) -> Option<(u64, Vec<u8>)> {
        while self.taken < self.end {
            let offset = self.taken;
            if self.lost.contains(&offset) {
                self.taken = self.lost.end;
            } else if offset >= self.half && self.waiting() > self.half {
                self.keep_last(self.half);
            } else {
                let (position, room) = self.place(offset);
                let until = if self.lost.start > offset { self.lost.start } else { self.end };
                let length = most_bytes.min(room).min(until - offset);
                let mut bytes = vec![0; length as usize];
                let read = self.file.read_exact_at(&mut bytes, position);
                self.taken += length;
                self.free(position, length);
                if read.is_ok() {
                    return Some((offset, bytes));
                }
            }
        }
        None
    }

    /// Where that byte is in the file, and how many can follow it there.
    fn place(&self, offset: u64) -> (u64, u64) {
        let within = offset % self.half;
        (if offset < self.half { within } else { self.half + within }, self.half - within)
    }

    /// A file system without holes frees the file only when all was taken.
    fn free(&self, position: u64, length: u64) {
        if self.waiting() == 0 {
            let _ = self.file.set_len(0);
        } else {
            let _ = fallocate(&self.file, FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE, position, length);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn what_the_disk_refuses_is_a_gap_and_never_zeros() {
        let mut spool = Spool::new(tempfile::tempfile().unwrap(), 100);
        spool.append(b"one");
        let sound = std::mem::replace(&mut spool.file, File::open("/dev/null").unwrap());
        spool.append(b"two");
        spool.file = sound;
        spool.append(b"three");

        let taken = Vec::from_iter(std::iter::from_fn(|| spool.take(100)));
        assert_eq!(taken, [(0, b"one".to_vec()), (6, b"three".to_vec())]);
    }

    proptest! {
        #[test]
        fn the_start_and_the_end_come_back_in_their_places(turns in prop::collection::vec((0..40_u64, 0..3), 0..30)) {
            let byte = |offset: u64| (offset % 251) as u8 + 1;
            let mut spool = Spool::new(tempfile::tempfile().unwrap(), 60);
            let mut taken = Vec::new();
            for (length, takes) in turns {
                spool.append(&Vec::from_iter((spool.end..spool.end + length).map(byte)));
                prop_assert!(spool.file.metadata().unwrap().len() <= 60);
                taken.extend((0..takes).filter_map(|_| spool.take(7)));
            }
            taken.extend(std::iter::from_fn(|| spool.take(7)));

            let bytes: Vec<(u64, u8)> = taken.into_iter().flat_map(|(offset, bytes)| (offset..).zip(bytes)).collect();
            prop_assert!(bytes.is_sorted_by(|one, next| one.0 < next.0));
            prop_assert!(bytes.iter().all(|(offset, found)| *found == byte(*offset)));
            let mut promised = (0..spool.end).filter(|offset| *offset < 30 || offset + 30 >= spool.end);
            prop_assert!(promised.all(|offset| bytes.contains(&(offset, byte(offset)))));
        }
    }
}
