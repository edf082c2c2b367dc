//! The commands that show and change the queue: their options, and how they lay out what the queue API tells them.
//!
//! Each command has a file of its name, with its options. A listing's `print` reads the command line, which is
//! [`Given`], and asks a [`Source`] for records. `filter` and `row` turn those into lines, and `columns` or `table`
//! lays them out. For `--json` and `--yaml`, `json` gives them Slurm's schema and `document` writes that.

mod cluster_values;
mod columns;
mod document;
pub mod events;
mod files;
mod filter;
mod given;
mod history_source;
mod job_fields;
mod job_values;
mod json;
mod merged;
pub mod output;
pub mod past;
mod period;
mod row;
pub mod sacct;
pub mod sacctmgr;
pub mod saldo;
pub mod saldo_report;
pub mod scancel;
pub mod scontrol;
pub mod seff;
pub mod selection;
pub mod show;
pub mod shrink;
pub mod sinfo;
mod source;
pub mod sprio;
pub mod squeue;
pub mod sreport;
pub mod sshare;
pub mod sstat;
mod step_fields;
pub mod steps;
mod style;
mod table;
pub mod update;
mod update_size;

use std::collections::BTreeMap;

use hpcq_protocol::records::Size;
use itertools::Itertools;
use jiff::{Timestamp, Zoned};

pub use self::filter::JobName;
pub(crate) use self::given::abbreviates;
pub use self::given::{Given, this_cluster};
pub use self::history_source::{HistorySource, NoAnswer};
pub use self::period::Period;
pub use self::source::Source;
pub use crate::keys::names::same as same_name;
use crate::options::Error;

/// The release whose commands these follow.
const SLURM_VERSION: &str = "26.05.5";

/// Who runs a command, and when.
pub struct Caller {
    pub namespace: String,
    pub now: Zoned,
    pub variables: BTreeMap<String, String>,
}

impl Caller {
    fn variable(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// The node of the job in which it runs.
    fn node(&self) -> Option<&str> {
        self.variable("SLURMD_NODENAME")
    }

    /// A time in the caller's zone, as `SLURM_TIME_FORMAT` says.
    fn date(&self, moment: Timestamp) -> String {
        const STANDARD: &str = "%Y-%m-%dT%H:%M:%S";
        let local = moment.to_zoned(self.now.time_zone().clone());
        let format = match self.variable("SLURM_TIME_FORMAT") {
            Some("relative") => match (local.date() - self.now.date()).get_days() {
                -1 => "Ystday %H:%M",
                0 => "%H:%M:%S",
                1 => "Tomorr %H:%M",
                2..=6 => "%a %H:%M",
                -365..=365 => "%-d %b %H:%M",
                _ => "%-d %b %Y",
            },
            None | Some("standard") => STANDARD,
            Some(format) => format,
        };
        jiff::fmt::strtime::format(format, &local).unwrap_or_else(|_| local.strftime(STANDARD).to_string())
    }
}

/// Whether a list of wanted names has this one. An empty list admits every name.
fn admits(filter: &[String], name: &str) -> bool {
    filter.is_empty() || filter.iter().any(|wanted| same_name(wanted, name))
}

/// Replaces control characters, so that another user's text, such as a job's name, cannot drive the terminal.
fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}

/// For the listings that Slurm has no schema for.
fn own_json(key: &str, items: impl serde::Serialize) -> String {
    format!("{:#}\n", serde_json::json!({key: items}))
}

fn invalid(what: &str, text: &str, advice: impl Into<String>) -> Error {
    Error::new(format!("error: Invalid {what}: {}", hpcq_types::text::excerpt(text)), advice)
}

fn commas(items: impl IntoIterator<Item = Option<String>>) -> String {
    items.into_iter().flatten().join(",")
}

/// Such as `cpu=4,mem=8G,node=1`, in the order of squeue and scontrol.
fn resources(size: Size, billing: Option<f64>) -> String {
    commas([
        Some(format!("cpu={}", size.cpus)),
        size.memory_megabytes.map(|amount| format!("mem={}", megabytes(amount))),
        Some(format!("node={}", size.nodes)),
        billing.map(|billing| format!("billing={}", billing.floor())),
        (size.gpus > 0).then(|| format!("gres/gpu={}", size.gpus)),
    ])
}

/// Such as `7600M`, `4G` or `62.50G`: in the largest unit that gives a whole number or a half.
fn megabytes(amount: u64) -> String {
    let fits = |(shift, _): &(u32, char)| amount >> shift > 0 && amount.is_multiple_of(1 << (shift - 1));
    let (shift, unit) = [(20, 'T'), (10, 'G')].into_iter().find(fits).unwrap_or((0, 'M'));
    scaled(amount as f64 / f64::from(1 << shift), unit)
}

fn scaled(amount: f64, unit: char) -> String {
    format!("{amount:.*}{unit}", if amount.fract() == 0.0 { 0 } else { 2 })
}
