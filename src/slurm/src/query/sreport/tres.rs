//! What a report counts, and in which unit of time.

use hpcq_protocol::history::UsageRow;
use hpcq_protocol::records::Size;
use strum::IntoEnumIterator;

use crate::options::Error;
use crate::query::given::abbreviates;
use crate::query::invalid;

/// A "trackable resource", in Slurm's words.
#[derive(Clone, Copy, PartialEq, strum::Display, strum::EnumIter)]
#[strum(serialize_all = "lowercase")]
pub enum Tres {
    Cpu,
    Mem,
    Node,
    Billing,
    #[strum(to_string = "gres/gpu")]
    Gpu,
}

impl Tres {
    pub fn parse(name: &str) -> Result<Self, Error> {
        let found = Self::iter().find(|tres| tres.to_string().eq_ignore_ascii_case(name));
        found.ok_or_else(|| invalid("TRES", name, "hpcq counts cpu, mem, node, billing and gres/gpu"))
    }

    pub fn seconds(self, row: &UsageRow) -> u64 {
        match self {
            Self::Cpu => row.cpu_seconds,
            Self::Mem => row.megabyte_seconds,
            Self::Node => row.node_seconds,
            Self::Billing => row.charge / 1000,
            Self::Gpu => row.gpu_seconds,
        }
    }

    /// A node's billing is its CPUs, as in Slurm when there are no weights.
    pub fn count(self, size: Size) -> u64 {
        match self {
            Self::Cpu | Self::Billing => size.cpus,
            Self::Mem => size.memory_megabytes.unwrap_or(0),
            Self::Node => size.nodes.max(1),
            Self::Gpu => size.gpus,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Unit {
    /// Its name and its seconds. `None` shows only the percentage.
    pub time: Option<(&'static str, f64)>,
    pub has_percent: bool,
}

impl Unit {
    pub fn parse(text: &str) -> Result<Self, Error> {
        let [seconds, minutes, hours] = [("Seconds", 1.0), ("Minutes", 60.0), ("Hours", 3600.0)].map(Some);
        let alone = [("Seconds", seconds), ("Minutes", minutes), ("Hours", hours)].map(|unit| (unit, false));
        let with_percent = [("Percent", None), ("SecPer", seconds), ("MinPer", minutes), ("HourPer", hours)];
        let mut all = alone.into_iter().chain(with_percent.map(|unit| (unit, true)));
        let found = all.find(|((name, _), _)| abbreviates(text, name, 1));
        let unit = found.map(|((_, time), has_percent)| Self { time, has_percent });
        unit.ok_or_else(|| {
            invalid("time format", text, "write Seconds, Minutes, Hours, Percent, SecPer, MinPer or HourPer")
        })
    }

    /// Such as `CPU Minutes/Percentage of Total`, where `what` is `CPU `.
    pub fn name(self, what: &str) -> String {
        match self.time {
            None => "Percentage of Total".into(),
            Some((name, _)) if self.has_percent => format!("{what}{name}/Percentage of Total"),
            Some((name, _)) => format!("{what}{name}"),
        }
    }

    pub fn show(self, seconds: u64, total: u64) -> String {
        match self.time.map(|(_, each)| seconds as f64 / each) {
            None => percent(seconds, total),
            Some(time) if self.has_percent => format!("{time:.0}({})", percent(seconds, total)),
            Some(time) => format!("{time:.0}"),
        }
    }

    /// How much wider than its time a cell may be.
    pub fn extra_width(self) -> isize {
        if self.time.is_some() && self.has_percent { "(100.00%)".len().cast_signed() } else { 0 }
    }
}

pub fn percent(part: u64, total: u64) -> String {
    format!("{:.2}%", if total == 0 { 0.0 } else { 100.0 * part as f64 / total as f64 })
}
