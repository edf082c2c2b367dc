//! Amounts of memory. K, M, G, T and P are powers of 1024 in any spelling, as in Slurm.

use hpcq_types::Memory;
use itertools::Itertools;

use super::{Pattern, Rule, Text};
use crate::{IntOrString, Invalid};

const UNITS: &str = "kmgtp";
/// The least memory that a job may ask for, since a container with less cannot even start.
const LEAST: u64 = 16 << 20;
const MOST: u64 = 1 << 60;

pub const ONE_FORM: &str = "set only one of memory, memoryPerCpu and memoryPerGpu, such as memory: 4Gi";

pub static AMOUNT: Pattern =
    Pattern::new(r"(?i)^\d+(\.\d+)?[kmgtp]i?b?$", 24, "an amount with a unit, such as 1900Mi or 4G")
        .integer("false")
        .further(in_range);
pub static PER_NODE: Pattern = Pattern::new(
    r"(?i)^(0|all|\d+(\.\d+)?[kmgtp]i?b?)$",
    24,
    "an amount with a unit, such as 1900Mi or 4G, or 0 or all for the whole node",
)
.integer("self == 0")
.further(in_range);

fn in_range() -> Rule {
    let sizes = "{'k': 1.0 / 1024.0, 'm': 1.0, 'g': 1024.0, 't': 1048576.0, 'p': 1073741824.0}";
    let mebibytes = format!(r"double('0' + self.find(r'\d+(\.\d+)?')) * {sizes}[unit]");
    let test = format!("[{mebibytes}].all(size, size >= {}.0 && size <= {}.0)", LEAST >> 20, MOST >> 20);
    let unit = "self.lowerAscii().find('[kmgtp]')";
    // It spares most amounts the arithmetic.
    let is_usual = r"self.matches(r'^[1-9]\d{0,5}(G|\d\dM)')";
    let rule = format!("type(self) == int || {is_usual} || [{unit}].all(unit, unit == '' || {test})");
    Rule::new(rule, "must be from 16Mi to 1024Pi, such as 4Gi")
}

pub fn one_form() -> Rule {
    Rule::new(
        "has(self.memoryPerCpu) ? !has(self.memory) && !has(self.memoryPerGpu) : !has(self.memoryPerGpu) || !has(self.memory)",
        ONE_FORM,
    )
}

fn bytes(text: &str) -> Result<u64, String> {
    let lower = text.to_ascii_lowercase();
    let number = lower.trim_end_matches(char::is_alphabetic).parse::<f64>();
    let power = UNITS.chars().zip(1..).find_map(|(unit, power)| lower.contains(unit).then_some(power));
    number
        .ok()
        .zip(power)
        .map(|(number, power)| (number * 1024_f64.powi(power)) as u64)
        .filter(|bytes| (LEAST..=MOST).contains(bytes))
        .ok_or_else(|| format!("{text} is not from 16Mi to 1024Pi; write an amount such as 4Gi"))
}

/// The bytes in an amount such as `16Gi` or `16G`, which are the same.
pub fn amount(field: &str, value: &Option<impl Text>) -> Result<Option<u64>, Invalid> {
    AMOUNT.read(field, value, bytes)
}

/// Reads the fields `memory`, `memoryPerCpu` and `memoryPerGpu`.
pub fn request(
    per_node: &Option<IntOrString>,
    per_cpu: &Option<IntOrString>,
    per_gpu: &Option<IntOrString>,
) -> Result<Option<Memory>, Invalid> {
    let per_node = PER_NODE.read("memory", per_node, |text| match text.to_ascii_lowercase().as_str() {
        "0" | "all" => Ok(Memory::WholeNode),
        _ => bytes(text).map(Memory::PerNode),
    })?;
    let per_cpu = amount("memoryPerCpu", per_cpu)?.map(Memory::PerCpu);
    let per_gpu = amount("memoryPerGpu", per_gpu)?.map(Memory::PerGpu);
    [per_node, per_cpu, per_gpu].into_iter().flatten().at_most_one().map_err(|_| Invalid::new("memory", ONE_FORM))
}
