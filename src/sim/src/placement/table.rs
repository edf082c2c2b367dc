//! The table that `hpcq simulate --placement` prints.

use std::io::{self, Write};

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressStyle};

use super::comparison::{Comparison, Figures, Placer, Ratio};
use super::workload::Study;
use crate::machine::Machine;
use crate::report::duration;

const PLACERS: [(Placer, &str); 3] =
    [(Placer::FirstFit, "First fit"), (Placer::NoWait, "hpcq, no waiting"), (Placer::Planner, "hpcq")];

const LABELS: [&str; 6] = [
    "GPU jobs aligned",
    "  that share a node",
    "Utilisation",
    "Mean wait",
    "95th percentile wait",
    "Mean racks spanned",
];

/// Places the study's workload in each way, and prints the figures side by side.
pub fn print_comparison(machine: Machine, study: Study) -> Result<()> {
    let (load_percent, days, seed) = (study.load_percent, study.span.0 / 86_400, study.seed);
    let partition = machine.partition().context("give --site")?.clone();
    let comparison = Comparison::new(machine.site, &partition, study)?;

    let style = ProgressStyle::with_template("{msg} {wide_bar} {human_pos} of {human_len} jobs")?;
    let columns = PLACERS.map(|(placer, name)| {
        let progress = ProgressBar::new(comparison.jobs() as u64).with_style(style.clone()).with_message(name);
        let figures = comparison.run(placer, |cycle| progress.set_position(cycle.settled as u64));
        progress.finish_and_clear();
        column(&figures)
    });

    let row = |label: &str, cells: [&str; 3]| format!("{label:<25}{:<24}{:<24}{}\n", cells[0], cells[1], cells[2]);
    let mut text = format!("{:<25}{}\n", "Machine", machine.description);
    text +=
        &format!("{:<25}{} jobs in {days} days, {load_percent}% load, seed {seed}\n\n", "Workload", comparison.jobs());
    text += &row("", PLACERS.map(|(_, name)| name));
    for (line, label) in LABELS.into_iter().enumerate() {
        text += &row(label, columns.each_ref().map(|column| &*column[line]));
    }
    io::stdout().write_all(text.as_bytes()).context("cannot print the figures")
}

/// One cell for each of [`LABELS`].
fn column(figures: &Figures) -> [String; 6] {
    let of = |count: Ratio| count.ratio().map(|ratio| format!("{:.2}% of {}", 100.0 * ratio, count.all));
    [
        of(figures.aligned),
        of(figures.aligned_sharing),
        figures.utilisation.ratio().map(|ratio| format!("{:.1}%", 100.0 * ratio)),
        figures.waits.map(|waits| duration(waits.mean)),
        figures.waits.map(|waits| duration(waits.percentile_95)),
        figures.racks.ratio().map(|racks| format!("{racks:.2}")),
    ]
    .map(|cell| cell.unwrap_or_else(|| "-".to_owned()))
}
