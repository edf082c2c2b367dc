//! Conversions between integer types.

/// A count as a `u32`. One that is too large becomes `u32::MAX`.
pub fn to_u32(count: impl TryInto<u32>) -> u32 {
    count.try_into().unwrap_or(u32::MAX)
}
