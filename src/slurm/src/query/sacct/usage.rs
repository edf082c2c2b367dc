//! The fields of a step's measured use.

use hpcq_protocol::history::{Extreme, Measure, Step};
use hpcq_types::time;
use itertools::Itertools;

use super::line::Line;
use super::units::{BYTES, MEGABYTES};
use crate::query::columns::{Cell, text};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Cpu,
    Read,
    Written,
    Resident,
    Pages,
    Virtual,
}

/// What is said of a step's tasks.
#[derive(Clone, Copy, PartialEq)]
pub enum Figure {
    Average,
    Total,
    Most,
    MostNode,
    MostTask,
    Least,
    LeastNode,
    LeastTask,
}

/// What Slurm's `TRESUsageIn` and `TRESUsageOut` list.
pub const IN: &[Kind] = &[Kind::Cpu, Kind::Read, Kind::Resident, Kind::Pages, Kind::Virtual];
pub const OUT: &[Kind] = &[Kind::Written];

impl Kind {
    pub fn of(self, step: &Step) -> Option<&Measure> {
        match self {
            Self::Cpu => step.cpu_milliseconds.as_ref(),
            Self::Read => step.read_bytes.as_ref(),
            Self::Written => step.written_bytes.as_ref(),
            Self::Resident => step.resident_bytes.as_ref(),
            Self::Pages => step.major_faults.as_ref(),
            Self::Virtual => step.virtual_bytes.as_ref(),
        }
    }

    /// Slurm's name and id for it.
    pub fn resource(self) -> (&'static str, u32) {
        match self {
            Self::Cpu => ("cpu", 1),
            Self::Resident => ("mem", 2),
            Self::Read | Self::Written => ("fs/disk", 6),
            Self::Virtual => ("vmem", 7),
            Self::Pages => ("pages", 8),
        }
    }
}

impl Figure {
    /// The task that it is about, unless it is about all.
    pub fn task(self, measure: &Measure) -> Option<&Extreme> {
        match self {
            Self::Average | Self::Total => None,
            Self::Most | Self::MostNode | Self::MostTask => Some(&measure.most),
            Self::Least | Self::LeastNode | Self::LeastTask => Some(&measure.least),
        }
    }

    pub fn amount(self, measure: &Measure, step: &Step) -> u64 {
        let tasks = if self == Self::Average { step.tasks.max(1) } else { 1 };
        self.task(measure).map_or(measure.total / tasks, |task| task.value)
    }
}

fn write(line: &Line, kind: Kind, figure: Figure, amount: impl Fn(u64) -> String) -> Option<String> {
    let step = line.step.as_deref()?;
    let measure = kind.of(step)?;
    Some(match figure {
        Figure::MostNode | Figure::LeastNode => figure.task(measure)?.node.clone(),
        Figure::MostTask | Figure::LeastTask => figure.task(measure)?.task.to_string(),
        _ if kind == Kind::Cpu => time::format_padded(figure.amount(measure, step) / 1000),
        _ => amount(figure.amount(measure, step)),
    })
}

/// For a field such as `MaxRSS`.
pub fn one(line: &Line, kind: Kind, figure: Figure) -> Cell {
    text(write(line, kind, figure, |amount| line.units.write(amount as f64, BYTES)).unwrap_or_default())
}

/// For sacct's fields such as `MaxDiskRead`, which start from megabytes.
pub fn disk(line: &Line, kind: Kind, figure: Figure) -> Cell {
    let megabytes = |bytes: u64| match bytes as f64 / f64::from(1 << 20) {
        small if bytes > 0 && small <= 1.0 => format!("{small:.2}M"),
        amount => line.units.write(amount, MEGABYTES),
    };
    text(write(line, kind, figure, megabytes).unwrap_or_default())
}

/// For a field such as `TRESUsageInMax`.
pub fn list(line: &Line, kinds: &[Kind], figure: Figure) -> Cell {
    let item = |kind: &Kind| {
        let amount = |amount: u64| match kind {
            Kind::Resident | Kind::Virtual => line.units.write(amount as f64, BYTES),
            _ => amount.to_string(),
        };
        Some(format!("{}={}", kind.resource().0, write(line, *kind, figure, amount)?))
    };
    text(kinds.iter().filter_map(item).join(","))
}
