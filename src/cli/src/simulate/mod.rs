//! `hpcq simulate`: replays a trace through the production planner.

mod figures;
mod machine;
mod placement;
mod plots;
mod processors;
mod report;
mod swf;

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use hpcq_sched::simulate::{Replay, simulate_with};
use hpcq_sched::{Snapshot, plan};
use hpcq_types::{Instant, Seconds};
use indicatif::{ProgressBar, ProgressStyle};

use self::machine::Machine;
use self::swf::Trace;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("machine").required(true))]
pub struct Arguments {
    /// The trace to replay, in the Standard Workload Format, plain or gzipped
    #[arg(long, value_name = "FILE", required_unless_present = "placement")]
    swf: Option<PathBuf>,
    /// Instead of a trace, place generated GPU jobs on the site, and compare their locality with first fit's
    #[arg(long, conflicts_with_all = ["swf", "processors", "qos", "account", "schedule", "report"])]
    placement: bool,
    #[command(flatten)]
    study: placement::Arguments,
    /// Replay on this many equal processors, with no limits
    #[arg(long, value_name = "N", group = "machine", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    processors: Option<u32>,
    /// Replay on the nodes, and under the rules, of a site's manifests
    #[arg(long, value_name = "DIR", group = "machine")]
    site: Option<PathBuf>,
    /// The site's partition that every job asks for [default: the default partition]
    #[arg(long, value_name = "NAME", conflicts_with = "processors")]
    partition: Option<String>,
    /// The site's QOS that every job asks for [default: the partition's]
    #[arg(long, value_name = "NAME", conflicts_with = "processors")]
    qos: Option<String>,
    /// The site's account that every job charges [default: a new one, with no budget and no limits]
    #[arg(long, value_name = "NAME", conflicts_with = "processors")]
    account: Option<String>,
    /// The controller's settings file, to try other weights and depths [default: the site's, or a fresh install's]
    #[arg(long, value_name = "FILE")]
    settings: Option<PathBuf>,
    /// How to order the queue and backfill it
    #[arg(long, value_enum, default_value_t = Policy::Priority)]
    policy: Policy,
    /// Write each job's start, in the trace's seconds, as CSV with the header `job,start`
    #[arg(long, value_name = "OUT")]
    schedule: Option<PathBuf>,
    /// Write a self-contained HTML page with plots
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Policy {
    /// As the settings say: by default, short jobs first
    #[value(name = "default")]
    Priority,
    /// First come, first served, with backfill behind one reservation
    Easy,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let mut machine = Machine::new(&arguments)?;
    let policy = apply_policy(&arguments, &mut machine)?;
    let Some(file) = &arguments.swf else { return placement::run(machine, &arguments.study) };
    let path = file.display();
    let trace = swf::read(file, machine.cores).with_context(|| format!("cannot read the trace {path}"))?;
    let dropped: String = trace.dropped.iter().map(|(cause, count)| format!("; {count} with {cause}")).collect();
    ensure!(!trace.jobs.is_empty(), "{path} has no job to replay{dropped}");
    check_outputs(&arguments)?;

    let workload = machine.admit(&trace);
    let Machine { site, cores, origin, description, .. } = machine;
    let style = ProgressStyle::with_template("{wide_bar} {human_pos} of {human_len} jobs, {eta} left")?;
    let progress = ProgressBar::new(workload.len() as u64).with_style(style);
    let planner = |site: &Snapshot| if arguments.site.is_some() { plan(site) } else { processors::plan(site, cores) };
    let replay = simulate_with(planner, site, workload, |cycle| progress.set_position(cycle.settled as u64));
    progress.finish_and_clear();

    let summary = replay.summary(cores);
    let mut rows = vec![("Trace", path.to_string()), ("Machine", description), ("Policy", policy)];
    rows.extend(figures::of_trace(&trace).into_iter().chain(figures::of_summary(&summary)));
    // Each result is attempted, so that a closed pipe or a full disk does not lose the others.
    let printed = rows.iter().try_for_each(|(label, value)| writeln!(io::stdout(), "{label:<25}{value}"));
    let scheduled = write(arguments.schedule.as_deref(), || Ok(schedule(&trace, &replay, origin)));
    let reported = write(arguments.report.as_deref(), || report::page(&rows, &replay, &summary, cores));
    scheduled.and(reported).and(printed.context("cannot print the figures"))
}

/// Returns the policy in words.
fn apply_policy(arguments: &Arguments, machine: &mut Machine) -> Result<String> {
    let settings = &mut machine.site.settings;
    let mut words = Vec::new();
    if let Some(path) = &arguments.settings {
        let read = || anyhow::Ok(hpcq_api::Settings::from_yaml(&fs::read_to_string(path)?)?.planner);
        *settings = read().with_context(|| format!("cannot read the settings {}", path.display()))?;
        words.push(path.display().to_string());
    }
    if arguments.policy == Policy::Easy {
        *settings = settings.clone().easy();
        words.push("easy".into());
    }
    // A trace's run times already include any cleaning up.
    settings.kill_grace = Seconds(0);
    settings.forecasts = false;
    let unchanged = if arguments.site.is_some() { "the site's" } else { "default" };
    Ok(if words.is_empty() { unchanged.into() } else { words.join(", ") })
}

/// Fails before the long run, and leaves an earlier result whole until there is a new one.
fn check_outputs(arguments: &Arguments) -> Result<()> {
    let inputs = [arguments.swf.as_ref(), arguments.settings.as_ref()];
    let mut used: Vec<PathBuf> = inputs.into_iter().flatten().filter_map(|path| path.canonicalize().ok()).collect();
    for path in [&arguments.schedule, &arguments.report].into_iter().flatten() {
        let opened = OpenOptions::new().append(true).create(true).open(path);
        opened.with_context(|| format!("cannot write {}", path.display()))?;
        if let Some(real) = path.canonicalize().ok().filter(|real| real.is_file()) {
            ensure!(!used.contains(&real), "{} is named twice, and would be overwritten", path.display());
            used.push(real);
        }
    }
    Ok(())
}

fn write(path: Option<&Path>, content: impl FnOnce() -> Result<String>) -> Result<()> {
    let Some(path) = path else { return Ok(()) };
    fs::write(path, content()?).with_context(|| format!("cannot write {}", path.display()))
}

fn schedule(trace: &Trace, replay: &Replay, origin: Instant) -> String {
    let mut csv = String::from("job,start\n");
    // Ids were given out in the trace's order.
    for (job, record) in trace.jobs.iter().zip(replay.jobs.values()) {
        csv.extend(record.final_runs().map(|run| format!("{},{}\n", job.number, run.start.0 - origin.0)));
    }
    csv
}
