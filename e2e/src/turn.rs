//! Tests all start at once, and take turns on the cluster. Those that can share it go first, so that they overlap.

use std::io::Write;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Instant;

/// The shaped nodes have room for so many tests at once.
const MOST_SHARERS: u32 = 4;

static TURNS: Mutex<Turns> = Mutex::new(Turns { sharers: 0, sharers_waiting: 0, held: Vec::new() });
static CHANGED: Condvar = Condvar::new();

struct Turns {
    sharers: u32,
    sharers_waiting: u32,
    held: Vec<Part>,
}

/// What a test has to itself.
#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    /// node-2 and node-3.
    ShapedNodes,
    /// node-4, and any that it adds.
    OtherNodes,
    /// The controller too.
    Everything,
}

/// Lasts until it is dropped. A test that has one must not ask for another.
pub struct Turn {
    part: Option<Part>,
    began: Instant,
}

impl Turn {
    pub fn shared() -> Self {
        let mut turns = TURNS.lock().unwrap_or_else(PoisonError::into_inner);
        turns.sharers_waiting += 1;
        let is_busy = |turns: &mut Turns| turns.sharers >= MOST_SHARERS || !turns.held.is_empty();
        turns = CHANGED.wait_while(turns, is_busy).unwrap_or_else(PoisonError::into_inner);
        turns.sharers_waiting -= 1;
        turns.sharers += 1;
        Self { part: None, began: Instant::now() }
    }

    pub fn with(part: Part) -> Self {
        let turns = TURNS.lock().unwrap_or_else(PoisonError::into_inner);
        let clashes = |held: &Part| *held == part || *held == Part::Everything || part == Part::Everything;
        let is_busy = |turns: &mut Turns| turns.sharers + turns.sharers_waiting > 0 || turns.held.iter().any(clashes);
        CHANGED.wait_while(turns, is_busy).unwrap_or_else(PoisonError::into_inner).held.push(part);
        Self { part: Some(part), began: Instant::now() }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        // The harness would count the wait for a turn, and it captures `eprintln!`.
        let (seconds, test) = (self.began.elapsed().as_secs(), std::thread::current());
        if seconds > 0 {
            let _ = writeln!(std::io::stderr(), "{seconds:4} s for {}", test.name().unwrap_or("a test"));
        }
        let mut turns = TURNS.lock().unwrap_or_else(PoisonError::into_inner);
        turns.sharers -= u32::from(self.part.is_none());
        turns.held.retain(|held| Some(*held) != self.part);
        CHANGED.notify_all();
    }
}
