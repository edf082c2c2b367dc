//! `seff`: how well a job was sized.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use hpcq_protocol::history::{Efficiency, Entry, Measured, Query, Series};
use hpcq_protocol::records::State;
use hpcq_types::time::format_padded;
use itertools::Itertools;

use super::merged::{self, Attempt, Merge, Shortfall};
use super::{Caller, Given, HistorySource, JobName, NoAnswer, Source, past, printable};
use crate::options::definition::option;
use crate::options::{Definition, Error, Syntax};

pub const SYNTAX: Syntax = Syntax { command: "seff", prefix: "SEFF_", tables: &[OPTIONS] };

pub const OPERANDS: &str =
    "Name one job: 41, or 41_3 for a task of an array. An array's id gives all its tasks together.";

const OPTIONS: &[Definition] =
    &[option("help", "Print this").short('h'), option("version", "Print the version").short('v')];

/// The most characters in a line that shows use over time.
const MOST_BARS: usize = 40;

pub async fn print<Queue: Source + HistorySource>(
    queue: &Queue,
    given: &Given,
    caller: &Caller,
) -> Result<String, Queue::Error> {
    let [word] = &given.operands[..] else { return Err(Error::new("Usage: seff JOB", OPERANDS).into()) };
    let mut tasks = last_attempts(queue, &JobName::parse(word)?, caller).await?;

    let mut measured = Measured::default();
    let is_one = tasks.iter().map(|entry| past::tasks_of(entry).len()).sum::<u64>() == 1;
    if let (true, [task]) = (is_one, &mut tasks[..])
        && task.part.start.is_some()
    {
        measured = match queue.history(&task.key().measured_path()).await {
            Err(NoAnswer::NotInstalled | NoAnswer::NotFound) => Measured::default(),
            answer => answer.map_err(Error::from)?,
        };
        task.gpu_use = task.gpu_use.or(measured.gpu_use);
        if task.steps.is_empty() {
            task.steps = std::mem::take(&mut measured.steps);
        }
    }
    let not_found = Error { exit_code: 2, ..Error::new("Job not found.", "sacct lists the jobs that you may see") };
    let first = tasks.first().ok_or(not_found)?;
    Ok(heading(first, &tasks, is_one) + &efficiency(&tasks, &measured))
}

/// The last attempt of each task that is named.
async fn last_attempts<Queue: Source + HistorySource>(
    queue: &Queue,
    name: &JobName,
    caller: &Caller,
) -> Result<Vec<Entry>, Queue::Error> {
    let records = queue.records(std::slice::from_ref(name), true).await?;
    let (mut live, mut ended) = (Vec::new(), Vec::new());
    let keep = |attempts: Vec<Attempt>| {
        for Attempt { entry, is_live } in attempts {
            match past::named(entry, name) {
                Some(entry) if is_live => live.push(merged::so_far(entry, caller.now.timestamp())),
                Some(entry) => past::keep_newest(&mut ended, entry),
                None => {}
            }
        }
        ControlFlow::Continue(())
    };
    let query = Query { ids: vec![name.id], steps: true, ..Query::default() };
    match Merge::new(queue, records, false).await?.each_job(queue, &query, keep).await {
        Ok(()) | Err(Shortfall { cause: NoAnswer::NotInstalled, .. }) => {}
        Err(Shortfall { cause, .. }) => return Err(Error::from(cause).into()),
    }
    ended.retain(|entry| live.first().is_none_or(|live| live.job.object_uid == entry.job.object_uid));
    Ok(past::first_of_each(live.into_iter().chain(past::latest(ended))))
}

fn heading(first: &Entry, tasks: &[Entry], is_one: bool) -> String {
    let (job, part) = (&first.job, &first.part);
    let mut lines = vec![format!("Job ID: {}", if is_one { first.task_id } else { job.id })];
    if job.array.is_some() {
        let all = tasks.iter().flat_map(|task| past::tasks_of(task).iter().collect_vec()).collect();
        let indexes = hpcq_types::array::format_indexes(&all);
        lines.push(format!("Array Job ID: {}_{}", job.id, if is_one { indexes } else { format!("[{indexes}]") }));
    }
    lines.push(format!("Cluster: {}", job.cluster));
    lines.push(format!("User/Group: {}/{}", job.user.login, job.user.group()));
    let mut states: BTreeMap<State, u64> = BTreeMap::new();
    tasks.iter().for_each(|task| *states.entry(task.part.state).or_default() += past::tasks_of(task).len());
    // As in Slurm, a signal is no exit code.
    let code = part.exit_code.filter(|code| !(129..=192).contains(code)).unwrap_or(0);
    lines.push(match part.state.names()[0] {
        _ if !is_one => format!("State: {}", states.iter().map(|(it, n)| format!("{n} {}", it.names()[0])).join(", ")),
        state if part.state.is_finished() => format!("State: {state} (exit code {code})"),
        state => format!("State: {state}"),
    });
    let size = tasks.iter().find_map(|task| task.part.allocated).unwrap_or(job.requested);
    let (nodes, cpus) = (size.nodes.max(1), size.cpus.max(1));
    lines.extend(match cpus {
        1 => vec!["Cores: 1".into()],
        _ => vec![format!("Nodes: {nodes}"), format!("Cores per node: {}", cpus / nodes)],
    });
    lines.iter().map(|line| printable(line) + "\n").collect()
}

fn efficiency(tasks: &[Entry], measured: &Measured) -> String {
    let Some(efficiency) = tasks.iter().filter_map(Efficiency::of).reduce(Efficiency::and) else {
        let longest = tasks.iter().filter(|task| task.part.start.is_some()).map(Entry::elapsed).max();
        return match longest.map(format_padded) {
            Some(time) => format!("Job Wall-clock time: {time}\nEfficiency not available: no use was measured.\n"),
            None if tasks.iter().all(|task| task.part.state == State::Pending) => {
                "Efficiency not available for jobs in the PENDING state.\n".into()
            }
            None => "Efficiency not available: no use was measured.\n".into(),
        };
    };
    let mut output = efficiency.figures();
    if tasks.iter().any(|task| !task.part.state.is_finished()) {
        output += "WARNING: Efficiency statistics may be misleading for RUNNING jobs.\n";
    }
    let gpus: Vec<_> = tasks.iter().filter_map(|task| Some((task.gpu_use?, task.elapsed().max(1) as f64))).collect();
    if let Some(peak) = gpus.iter().map(|(used, _)| used.peak_bytes).max() {
        let busy: f64 = gpus.iter().map(|(used, seconds)| f64::from(used.busy_percent) * seconds).sum();
        output += &format!("GPU Utilization: {:.0}%\n", busy / gpus.iter().map(|(_, seconds)| seconds).sum::<f64>());
        output += &format!("GPU Memory Utilized: {} (on the fullest GPU)\n", Efficiency::bytes(peak));
    }
    if let Some(size) = tasks.first().and_then(|task| task.part.allocated) {
        let bytes = size.memory_megabytes.unwrap_or(0) as f64 * f64::from(1 << 20);
        let nodes = measured.gpu_series.len() as f64;
        output.extend(over_time("CPU", &measured.series, Figure::Busy, size.cpus as f64));
        output.extend(over_time("Memory", &measured.series, Figure::Peak, bytes));
        output.extend(over_time("GPU", &measured.gpu_series, Figure::Busy, nodes));
    }
    output + &efficiency.advice()
}

#[derive(Clone, Copy, PartialEq)]
enum Figure {
    Busy,
    Peak,
}

/// A bar for each equal part of the run, for all nodes together. A full one stands for `whole`.
fn over_time(name: &str, nodes: &[Series], figure: Figure, whole: f64) -> Option<String> {
    let nodes: Vec<_> = nodes.iter().filter(|series| !series.points.is_empty()).collect();
    let count = nodes.iter().map(|series| series.points.len()).max()?.min(MOST_BARS);
    let of_node = |series: &Series, bar: usize| {
        let first = bar * series.points.len() / count;
        let points = &series.points[first..((bar + 1) * series.points.len() / count).max(first + 1)];
        let milliseconds = 1000.0 * f64::from(series.seconds_each.max(1)) * points.len() as f64;
        match figure {
            Figure::Busy => points.iter().map(|point| point.busy_milliseconds as f64).sum::<f64>() / milliseconds,
            Figure::Peak => points.iter().map(|point| point.peak_bytes as f64).fold(0.0, f64::max),
        }
    };
    let bar = |bar| {
        let part = nodes.iter().map(|series| of_node(series, bar)).sum::<f64>() / whole;
        ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'][((part * 7.0).round() as usize).min(7)]
    };
    (count > 1 && whole > 0.0).then(|| format!("{name} over time: {}\n", (0..count).map(bar).collect::<String>()))
}
