//! Tests all start at once, and take turns on the cluster. Those that can share it go first, so that they overlap.

use std::sync::{Condvar, Mutex, PoisonError};

/// The shaped nodes have room for so many tests at once.
const SEATS: u32 = 4;

static SEATING: Mutex<Seating> = Mutex::new(Seating { taken: 0, sharers_waiting: 0 });
static CHANGED: Condvar = Condvar::new();

struct Seating {
    taken: u32,
    sharers_waiting: u32,
}

/// Lasts until it is dropped. A test that has one must not ask for another.
pub struct Turn(u32);

impl Turn {
    pub fn shared() -> Self {
        let mut seating = SEATING.lock().unwrap_or_else(PoisonError::into_inner);
        seating.sharers_waiting += 1;
        seating = CHANGED.wait_while(seating, |seating| seating.taken >= SEATS).unwrap_or_else(PoisonError::into_inner);
        seating.sharers_waiting -= 1;
        seating.taken += 1;
        Self(1)
    }

    pub fn alone() -> Self {
        let seating = SEATING.lock().unwrap_or_else(PoisonError::into_inner);
        let is_busy = |seating: &mut Seating| seating.taken > 0 || seating.sharers_waiting > 0;
        CHANGED.wait_while(seating, is_busy).unwrap_or_else(PoisonError::into_inner).taken = SEATS;
        Self(SEATS)
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        SEATING.lock().unwrap_or_else(PoisonError::into_inner).taken -= self.0;
        CHANGED.notify_all();
    }
}
