//! `hpcq simulate --placement`: what locality gains and costs on a site.

use std::io::{self, Write};

use anyhow::{Context, Result};
use hpcq_sched::simulate::placement::{Count, Figures, Placer, Study, Trial};
use hpcq_types::Seconds;
use indicatif::{ProgressBar, ProgressStyle};

use super::figures::duration;
use super::machine::Machine;

#[derive(clap::Args)]
#[group(skip)]
pub struct Arguments {
    /// With --placement: the work that arrives, in percent of what the partition could do [default: 90]
    #[arg(long, value_name = "PERCENT", conflicts_with = "swf", value_parser = clap::value_parser!(u32).range(1..=150))]
    load: Option<u32>,
    /// With --placement: how long jobs arrive for; the first day is not measured [default: 4]
    #[arg(long, value_name = "N", conflicts_with = "swf", value_parser = clap::value_parser!(u64).range(2..=60))]
    days: Option<u64>,
    /// With --placement: picks the workload [default: 1]
    #[arg(long, value_name = "N", conflicts_with = "swf")]
    seed: Option<u64>,
}

const PLACERS: [(Placer, &str); 3] =
    [(Placer::FirstFit, "First fit"), (Placer::Impatient, "hpcq, no waiting"), (Placer::Planner, "hpcq")];

const LABELS: [&str; 6] = [
    "GPU jobs aligned",
    "  that share a node",
    "Utilisation",
    "Mean wait",
    "95th percentile wait",
    "Mean racks spanned",
];

pub fn run(machine: Machine, arguments: &Arguments) -> Result<()> {
    let (load_percent, days, seed) =
        (arguments.load.unwrap_or(90), arguments.days.unwrap_or(4), arguments.seed.unwrap_or(1));
    let partition = machine.partition().context("give --site")?.clone();
    let trial = Trial::new(machine.site, &partition, Study { load_percent, span: Seconds(days * 86_400), seed })?;

    let style = ProgressStyle::with_template("{msg} {wide_bar} {human_pos} of {human_len} jobs")?;
    let columns = PLACERS.map(|(placer, name)| {
        let progress = ProgressBar::new(trial.jobs() as u64).with_style(style.clone()).with_message(name);
        let figures = trial.run(placer, |cycle| progress.set_position(cycle.settled as u64));
        progress.finish_and_clear();
        column(&figures)
    });

    let row = |label: &str, cells: [&str; 3]| format!("{label:<25}{:<24}{:<24}{}\n", cells[0], cells[1], cells[2]);
    let mut text = format!("{:<25}{}\n", "Machine", machine.description);
    text += &format!("{:<25}{} jobs in {days} days, {load_percent}% load, seed {seed}\n\n", "Workload", trial.jobs());
    text += &row("", PLACERS.map(|(_, name)| name));
    for (line, label) in LABELS.into_iter().enumerate() {
        text += &row(label, columns.each_ref().map(|column| &*column[line]));
    }
    io::stdout().write_all(text.as_bytes()).context("cannot print the figures")
}

/// One cell for each of [`LABELS`].
fn column(figures: &Figures) -> [String; 6] {
    let of = |count: Count| count.ratio().map(|ratio| format!("{:.2}% of {}", 100.0 * ratio, count.all));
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
