//! Replays a trace, and writes the results.

use std::collections::BTreeMap;
use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use hpcq_sched::{Snapshot, plan};
use hpcq_types::{Instant, JobId, Seconds};
use indicatif::{ProgressBar, ProgressStyle};

use crate::history::{self, History};
use crate::machine::Machine;
use crate::replay::{Replay, Submission, simulate_with};
use crate::swf::{self, Trace};
use crate::{arrival, processors, report};

/// The files of one replay.
pub struct Files {
    /// Where the settings were read from, so that no result overwrites them.
    pub settings: Option<PathBuf>,
    /// Where to write each job's start, as CSV.
    pub schedule: Option<PathBuf>,
    /// Where to write the HTML page.
    pub report: Option<PathBuf>,
}

/// Replays a trace in the Standard Workload Format, plain or gzipped. It prints the figures, and writes the files that
/// are asked for.
pub fn replay_trace(mut machine: Machine, file: &Path, files: &Files) -> Result<()> {
    let path = file.display().to_string();
    let trace = swf::read(file, machine.cores).with_context(|| format!("cannot read the trace {path}"))?;
    check_jobs(&trace, &path)?;
    check_outputs(Some(file), files)?;
    let workload = machine.admit(&trace);
    replay(machine, &trace, workload, vec![("Trace", path)], files)
}

/// The same for a period of the history.
pub fn replay_history(mut machine: Machine, history: History, files: &Files) -> Result<()> {
    let (description, is_site) = (history.description.clone(), machine.is_site);
    machine.origin = history.start;
    // On a site a CPU may be a thread of a core, and the planner says what cannot fit.
    let (trace, jobs) = history.into_trace(if is_site { u64::MAX } else { machine.cores });
    check_jobs(&trace, &description)?;
    check_outputs(None, files)?;
    let (workload, moved) =
        if is_site { history::admit(&mut machine, &trace, &jobs) } else { (machine.admit(&trace), 0) };
    let waited = Seconds(jobs.iter().map(|job| job.waited.0).sum::<u64>() / jobs.len() as u64);
    let mut rows = vec![("History", description), ("Mean wait at the time", report::duration(waited))];
    rows.extend(
        (moved > 0).then(|| ("Moved", format!("{moved} to a default, as the site lacks their partition or QOS"))),
    );
    replay(machine, &trace, workload, rows, files)
}

fn check_jobs(trace: &Trace, source: &str) -> Result<()> {
    let dropped: String = trace.dropped.iter().map(|(cause, count)| format!("; {count} with {cause}")).collect();
    ensure!(!trace.jobs.is_empty(), "{source} has no job to replay{dropped}");
    Ok(())
}

/// `rows` say where the jobs came from.
fn replay(
    mut machine: Machine,
    trace: &Trace,
    mut workload: BTreeMap<JobId, Submission>,
    mut rows: Vec<(&'static str, String)>,
    files: &Files,
) -> Result<()> {
    machine.apply_adjustments()?;
    let Machine { site, cores, origin, description, policy, is_site, rules, .. } = machine;
    let refusals = rules.map_or(Vec::new(), |rules| arrival::judge(&mut workload, &rules));
    let refused = refusals.first().map(|first| format!("{} for SubmissionRule (the first: {first})", refusals.len()));
    let style = ProgressStyle::with_template("{wide_bar} {human_pos} of {human_len} jobs, {eta} left")?;
    let progress = ProgressBar::new(workload.len() as u64).with_style(style);
    let planner = |site: &Snapshot| if is_site { plan(site) } else { processors::plan(site, cores) };
    let replay = simulate_with(planner, site, workload, |cycle| progress.set_position(cycle.settled as u64));
    progress.finish_and_clear();

    let summary = replay.summary(cores);
    rows.extend([("Machine", description), ("Policy", policy)]);
    rows.extend(report::trace_rows(trace));
    rows.extend(refused.map(|refused| ("Rejected", refused)));
    rows.extend(report::summary_rows(&summary));
    // Each result is attempted, so that a closed pipe or a full disk does not lose the others.
    let printed = rows.iter().try_for_each(|(label, value)| writeln!(io::stdout(), "{label:<25}{value}"));
    let scheduled = write(files.schedule.as_deref(), || Ok(schedule(trace, &replay, origin)));
    let reported = write(files.report.as_deref(), || report::page(&rows, &replay, &summary, cores));
    scheduled.and(reported).and(printed.context("cannot print the figures"))
}

/// Fails before the long run, and leaves an earlier result whole until there is a new one.
fn check_outputs(trace: Option<&Path>, files: &Files) -> Result<()> {
    let inputs = [trace, files.settings.as_deref()];
    let mut used: Vec<PathBuf> = inputs.into_iter().flatten().filter_map(|path| path.canonicalize().ok()).collect();
    for path in [&files.schedule, &files.report].into_iter().flatten() {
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
    for (id, job) in (1..).zip(&trace.jobs) {
        let Some(record) = replay.jobs.get(&JobId(id)) else { continue };
        csv.extend(record.final_runs().map(|run| format!("{},{}\n", job.number, run.start.0 - origin.0)));
    }
    csv
}
