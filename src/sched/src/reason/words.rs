//! Numbers, sizes and lists as sentences give them.

use std::fmt::Display;

pub(crate) fn count(number: impl Into<u64>, noun: &str) -> String {
    let number = number.into();
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The first few, and how many are left out.
pub(crate) fn some_of(names: &[impl Display]) -> String {
    first_of(names.iter(), names.len())
}

/// The same for `count` names that are never all in memory.
pub(super) fn first_of(names: impl Iterator<Item: Display>, count: usize) -> String {
    const SHOWN: usize = 4;
    let shown = itertools::join(names.take(SHOWN), ", ");
    if count > SHOWN { format!("{shown} and {} more", count - SHOWN) } else { shown }
}

/// Exact in whole GiB or MiB, as people write sizes. Others, such as a node's, are rounded.
pub(super) fn size(bytes: u64) -> String {
    const MIB: u64 = 1 << 20;
    const GIB: u64 = 1 << 30;
    match bytes {
        _ if bytes.is_multiple_of(GIB) => format!("{} GiB", bytes / GIB),
        _ if bytes.is_multiple_of(MIB) => format!("{} MiB", bytes / MIB),
        GIB.. => format!("about {:.1} GiB", bytes as f64 / GIB as f64),
        MIB.. => format!("about {:.1} MiB", bytes as f64 / MIB as f64),
        _ => count(bytes, "byte"),
    }
}
