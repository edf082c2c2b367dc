//! Which two jobs may not be on one node at once.

use hpcq_types::{Isolation, Name, Terms};

/// A job's user and terms.
pub(super) type Neighbour<'a> = (&'a Name, &'a Terms);

pub(super) fn clash(one: Neighbour, other: Neighbour) -> bool {
    keeps_away(one, other) || keeps_away(other, one)
}

fn keeps_away((user, terms): Neighbour, (stranger, theirs): Neighbour) -> bool {
    match terms.isolation {
        None => false,
        Some(Isolation::User) => user != stranger,
        Some(Isolation::Label) => terms.mcs_label != theirs.mcs_label,
    }
}
