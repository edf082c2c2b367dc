//! Amounts of memory, such as `2000` or `5G`.

use crate::text::{excerpt, number};

/// 1024 PiB.
const MOST_MEGABYTES: u64 = 1 << 40;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not an amount of memory; write a whole number of megabytes, or add K, M, G or T, as in 1536M or 4G")]
pub struct Error(String);

/// In MiB, rounded up. As in Slurm, a bare number is MiB, and there are no fractions.
pub fn parse(text: &str) -> Result<u64, Error> {
    let upper = text.trim().to_ascii_uppercase();
    let (digits, unit) = upper.split_at(upper.find(char::is_alphabetic).unwrap_or(upper.len()));
    let megabytes = number(digits).and_then(|amount| match unit {
        "K" | "KB" => Some(amount.div_ceil(1024)),
        "" | "M" | "MB" => Some(amount),
        "G" | "GB" => amount.checked_mul(1 << 10),
        "T" | "TB" => amount.checked_mul(1 << 20),
        _ => None,
    });
    megabytes.filter(|megabytes| *megabytes <= MOST_MEGABYTES).ok_or_else(|| Error(excerpt(text)))
}

/// As Kubernetes writes it.
pub fn quantity(megabytes: u64) -> String {
    if megabytes.is_multiple_of(1024) { format!("{}Gi", megabytes / 1024) } else { format!("{megabytes}Mi") }
}
