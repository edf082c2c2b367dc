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

/// `None` if there is no such figure.
type Cell = fn(&Figures) -> Option<String>;

const ROWS: [(&str, Cell); 6] = [
    ("GPU jobs aligned", |figures| percent_of(figures.aligned)),
    ("  that share a node", |figures| percent_of(figures.aligned_sharing)),
    ("Utilisation", |figures| Some(format!("{:.1}%", 100.0 * figures.utilisation.ratio()?))),
    ("Mean wait", |figures| Some(duration(figures.waits?.mean))),
    ("95th percentile wait", |figures| Some(duration(figures.waits?.percentile_95))),
    ("Mean racks spanned", |figures| Some(format!("{:.2}", figures.racks.ratio()?))),
];

/// Places the study's workload in each way, and prints the figures side by side.
pub fn print_comparison(machine: Machine, study: Study) -> Result<()> {
    let (load_percent, days, seed) = (study.load_percent, study.span.0 / 86_400, study.seed);
    let partition = machine.partition().context("give --site")?.clone();
    let comparison = Comparison::new(machine.site, &partition, study)?;
    let jobs = comparison.jobs();

    let style = ProgressStyle::with_template("{msg} {wide_bar} {human_pos} of {human_len} jobs")?;
    let columns = PLACERS.map(|(placer, name)| {
        let progress = ProgressBar::new(jobs as u64).with_style(style.clone()).with_message(name);
        let figures = comparison.run(placer, |cycle| progress.set_position(cycle.settled as u64));
        progress.finish_and_clear();
        figures
    });

    let row = |label: &str, [first, second, third]: [String; 3]| format!("{label:<25}{first:<24}{second:<24}{third}\n");
    let mut text = format!("{:<25}{}\n", "Machine", machine.description);
    text += &format!("{:<25}{jobs} jobs in {days} days, {load_percent}% load, seed {seed}\n\n", "Workload");
    text += &row("", PLACERS.map(|(_, name)| name.into()));
    for (label, cell) in ROWS {
        text += &row(label, columns.each_ref().map(|figures| cell(figures).unwrap_or_else(|| "-".into())));
    }
    io::stdout().write_all(text.as_bytes()).context("cannot print the figures")
}

fn percent_of(count: Ratio) -> Option<String> {
    Some(format!("{:.2}% of {}", 100.0 * count.ratio()?, count.all))
}
