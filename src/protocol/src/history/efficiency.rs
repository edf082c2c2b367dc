//! How well a job was sized: the lines of Slurm's seff, and the options that would have fitted it.

mod advice;
#[cfg(test)]
mod tests;

use std::fmt;

use hpcq_types::time::format_padded;

use self::advice::{Demand, Sizing};
use super::entry::Entry;
use super::measured::Step;
use crate::records::Per;

/// Of one attempt, or of several tasks of an array [together](Self::and).
#[derive(Clone, Debug)]
pub struct Efficiency {
    cpu_milliseconds: u64,
    /// The CPU time that it was given.
    core_seconds: u64,
    /// The rest are the most of any one task.
    elapsed: u64,
    /// On all its nodes together.
    peak_bytes: u64,
    /// `peak_bytes` counts each node as the fullest one.
    is_estimate: bool,
    sizing: Sizing,
    demand: Demand,
}

impl Efficiency {
    /// `None` if it never ran, or nothing was measured. An attempt that still runs counts until its `part.end`.
    pub fn of(entry: &Entry) -> Option<Self> {
        let sizing = Sizing::of(entry).filter(|_| entry.part.start.is_some())?;
        let (cpu_milliseconds, peak_bytes, node_peak_bytes) = match entry.used {
            Some(used) => {
                let cpu = used.user_milliseconds.saturating_add(used.system_milliseconds);
                (cpu, used.peak_bytes.saturating_mul(sizing.nodes), used.peak_bytes)
            }
            None => {
                let times = entry.steps.iter().flat_map(|step| [step.user_milliseconds, step.system_milliseconds]);
                let cpu = times.fold(0, u64::saturating_add);
                let peak = entry.steps.iter().filter_map(|step| Some(step.resident_bytes.as_ref()?.total)).max();
                (cpu, peak.or((cpu > 0).then_some(0))?, node_peak(&entry.steps))
            }
        };
        Some(Self {
            cpu_milliseconds,
            core_seconds: entry.cpu_seconds().max(entry.run_seconds()),
            elapsed: entry.run_seconds(),
            peak_bytes,
            is_estimate: entry.used.is_some() && sizing.nodes > 1,
            demand: Demand::of(entry, cpu_milliseconds, node_peak_bytes),
            sizing,
        })
    }

    /// With another task of the same array. The advice then fits both.
    pub fn and(self, other: Self) -> Self {
        Self {
            cpu_milliseconds: self.cpu_milliseconds.saturating_add(other.cpu_milliseconds),
            core_seconds: self.core_seconds.saturating_add(other.core_seconds),
            elapsed: self.elapsed.max(other.elapsed),
            peak_bytes: self.peak_bytes.max(other.peak_bytes),
            is_estimate: self.is_estimate || other.is_estimate,
            demand: self.demand.and(other.demand),
            sizing: self.sizing,
        }
    }

    /// The five lines of seff from `CPU Utilized` on, which other tools parse.
    pub fn figures(&self) -> String {
        let percent = |part: u64, whole: u64| if whole == 0 { 0.0 } else { 100.0 * part as f64 / whole as f64 };
        let cpu_seconds = self.cpu_milliseconds.saturating_add(500) / 1000;
        let given = self.sizing.megabytes.saturating_mul(1 << 20);
        let each = match self.sizing.memory {
            Some((_, Per::Cpu)) => format!("{}/core", Self::bytes(given / self.sizing.cpus)),
            _ => format!("{}/node", Self::bytes(given / self.sizing.nodes)),
        };
        let (cpu, memory) = (percent(cpu_seconds, self.core_seconds), percent(self.peak_bytes, given));
        let estimate = if self.is_estimate { " (estimated maximum)" } else { "" };
        [
            format!("CPU Utilized: {}\n", format_padded(cpu_seconds)),
            format!("CPU Efficiency: {cpu:.2}% of {} core-walltime\n", format_padded(self.core_seconds)),
            format!("Job Wall-clock time: {}\n", format_padded(self.elapsed)),
            format!("Memory Utilized: {}{estimate}\n", Self::bytes(self.peak_bytes)),
            format!("Memory Efficiency: {memory:.2}% of {} ({each})\n", Self::bytes(given)),
        ]
        .concat()
    }

    /// A blank line, and then `#SBATCH` lines or why there are none. Empty until the job has ended.
    pub fn advice(&self) -> String {
        let lines = advice::lines(&self.sizing, &self.demand);
        if lines.is_empty() { String::new() } else { format!("\n{}\n", lines.join("\n")) }
    }

    /// As seff writes an amount of memory, such as `1.50 GB`.
    pub fn bytes(amount: u64) -> String {
        let power = amount.checked_ilog(1024).map_or(2, |power| power.max(1));
        let unit = ["KB", "MB", "GB", "TB", "PB", "EB"][power as usize - 1];
        format!("{:.2} {unit}", amount as f64 / 1024_u64.pow(power) as f64)
    }
}

impl fmt::Display for Efficiency {
    fn fmt(&self, text: &mut fmt::Formatter) -> fmt::Result {
        write!(text, "{}{}", self.figures(), self.advice())
    }
}

/// The most that one node may have held, if the steps that ran together all had their peaks on it at once.
fn node_peak(steps: &[Step]) -> u64 {
    let mut changes = Vec::new();
    for (step, resident) in steps.iter().filter_map(|step| Some((step, step.resident_bytes.as_ref()?))) {
        let tasks = step.tasks.div_ceil(step.allocated.nodes.max(1)).max(1);
        let bytes = i128::from(resident.most.value.saturating_mul(tasks).min(resident.total));
        let start = step.start.as_second();
        changes.push((start, bytes));
        changes.extend(step.end.map(|end| (end.as_second().max(start + 1), -bytes)));
    }
    changes.sort_unstable();
    let held = changes.iter().scan(0, |held, (_, change)| {
        *held += change;
        Some(*held)
    });
    held.max().map_or(0, |most| u64::try_from(most).unwrap_or(u64::MAX))
}
