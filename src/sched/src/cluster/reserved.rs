//! Which nodes a reservation has, and when.

use std::cell::Cell;

use hpcq_types::{Instant, Reservation, Seconds};

use super::Window;
use crate::model::Node;

/// Whatever repeats has come round at least once in this time.
pub const OVER_A_WEEK: Seconds = Seconds(8 * 86_400);

/// A reservation that is not over.
pub struct Reserved<'a> {
    pub reservation: &'a Reservation,
    /// The last question to [`Reserved::next`] and its answer. A search asks the same of each node, and calendars are
    /// slow.
    last: Cell<(Instant, Option<Window>)>,
}

impl<'a> Reserved<'a> {
    pub fn new(reservation: &'a Reservation, now: Instant) -> Option<Self> {
        let (start, end) = reservation.next_occurrence(now)?;
        Some(Self { reservation, last: Cell::new((now, Some(Window { start, end }))) })
    }

    /// The occurrence that is under way at a time, or else the next.
    pub fn next(&self, at: Instant) -> Option<Window> {
        let (asked, answer) = self.last.get();
        if asked <= at && answer.is_none_or(|window| at < window.end) {
            return answer;
        }
        let answer = self.reservation.next_occurrence(at).map(|(start, end)| Window { start, end });
        self.last.set((at, answer));
        answer
    }

    pub fn meets(&self, window: Window) -> bool {
        self.next(window.start).is_some_and(|held| held.meets(window))
    }
}

/// Whether the node has the labels and the name that the reservation asks for.
pub fn matches(reservation: &Reservation, node: &Node) -> bool {
    reservation.selector.matches(&node.labels)
        && reservation.nodes.as_ref().is_none_or(|names| names.iter().any(|name| node.is_called(name)))
}

/// Whether the node is one of the reservation's.
pub fn covers(reservation: &Reservation, node: &Node) -> bool {
    match &reservation.count {
        Some(count) => count.chosen.binary_search(&node.name).is_ok(),
        None => matches(reservation, node),
    }
}
