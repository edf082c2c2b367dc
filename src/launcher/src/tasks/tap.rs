//! A copy of a step's output for those who attach to it. One who is slow misses some, and never holds up a task.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::broadcast;

/// So many chunks are kept for those who attach later, and so many may wait for each.
const CHUNKS: usize = 128;
/// Of each chunk that is kept.
const KEPT_BYTES: usize = 2048;

#[derive(Clone)]
pub enum Seen {
    Output { rank: u32, is_error: bool, bytes: Arc<[u8]> },
    Exit { rank: u32, exit_code: i32 },
    End,
}

#[derive(Clone)]
pub struct Tap {
    earlier: Arc<Mutex<VecDeque<Seen>>>,
    watchers: broadcast::Sender<Seen>,
}

impl Tap {
    pub fn new() -> Self {
        Self { earlier: Arc::default(), watchers: broadcast::Sender::new(CHUNKS) }
    }

    pub fn add_output(&self, rank: u32, is_error: bool, chunk: &[u8]) {
        let output = |bytes: &[u8]| Seen::Output { rank, is_error, bytes: bytes.into() };
        if self.watchers.receiver_count() > 0 {
            let _ = self.watchers.send(output(chunk));
        }
        let cut = chunk.len().saturating_sub(KEPT_BYTES);
        let whole_lines =
            chunk[cut..].iter().position(|byte| *byte == b'\n').filter(|_| cut > 0).map_or(0, |end| end + 1);
        let mut earlier = self.earlier();
        if earlier.len() >= CHUNKS {
            earlier.pop_front();
        }
        earlier.push_back(output(&chunk[cut + whole_lines..]));
    }

    pub fn add_exit(&self, rank: u32, exit_code: i32) {
        self.add(Seen::Exit { rank, exit_code });
    }

    pub fn close(&self) {
        self.add(Seen::End);
    }

    /// What was kept, and what comes from now on.
    pub fn watch(&self) -> (VecDeque<Seen>, broadcast::Receiver<Seen>) {
        (self.earlier().clone(), self.watchers.subscribe())
    }

    fn add(&self, seen: Seen) {
        self.earlier().push_back(seen.clone());
        let _ = self.watchers.send(seen);
    }

    fn earlier(&self) -> MutexGuard<'_, VecDeque<Seen>> {
        self.earlier.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
