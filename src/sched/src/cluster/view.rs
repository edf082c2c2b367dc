//! The assumptions under which a node is asked what it has free.

use hpcq_types::Instant;

use super::{HolderId, Window};

/// A span of time, and which holders and foreign pods to leave out of it.
#[derive(Clone, Copy)]
pub struct View<'v> {
    pub window: Window,
    pub gone: Option<&'v dyn Fn(HolderId) -> bool>,
    pub without_foreign: bool,
}

impl<'v> View<'v> {
    /// The far future: only what never ends is left, and no reservation counts.
    pub const AFTER_ALL_WORK: Self = Self::of(Window { start: Instant(i64::MAX - 1), end: Instant::NEVER });
    /// The same, without even the jobs that are stuck.
    pub const IDLE: Self = Self::AFTER_ALL_WORK.without(&|_| true);

    pub const fn of(window: Window) -> Self {
        Self { window, gone: None, without_foreign: false }
    }

    pub const fn without(self, gone: &'v dyn Fn(HolderId) -> bool) -> Self {
        Self { gone: Some(gone), ..self }
    }

    pub fn is_after_all_work(&self) -> bool {
        self.window.start == Self::AFTER_ALL_WORK.window.start
    }

    pub fn is_gone(&self, holder: HolderId) -> bool {
        self.gone.is_some_and(|gone| gone(holder))
    }
}
