//! The `#SBATCH` lines that would have fitted a job.

use hpcq_types::time::format_padded;

use crate::history::entry::Entry;
use crate::records::{Per, State};

/// In a shorter run, starting up outweighs the work.
const SHORTEST_JUDGED_SECONDS: u64 = 60;
/// Over what it used of CPUs and memory.
const HEADROOM: f64 = 1.25;
/// A cut is advised only if it leaves at most this part.
const WORTHWHILE: f64 = 0.75;
/// A job that used more than this part of its memory or time is advised more.
const TIGHT: f64 = 0.9;
const LEAST_NODE_MEGABYTES: f64 = 200.0;

/// What a job asked for, and was given.
#[derive(Clone, Debug)]
pub struct Sizing {
    /// At least 1, as are the CPUs.
    pub nodes: u64,
    pub cpus: u64,
    gpus: u64,
    pub megabytes: u64,
    pub memory: Option<(u64, Per)>,
    tasks: u64,
    cpus_per_task: u64,
    exclusive: bool,
    time_limit: Option<u64>,
    time_min: u64,
}

impl Sizing {
    pub fn of(Entry { job, part, .. }: &Entry) -> Option<Self> {
        let size = part.allocated?;
        Some(Self {
            nodes: size.nodes.max(1),
            cpus: size.cpus.max(1),
            gpus: size.gpus,
            megabytes: size.memory_megabytes.unwrap_or(0),
            memory: job.memory_megabytes.filter(|(amount, _)| *amount > 0),
            tasks: job.tasks.max(1),
            cpus_per_task: job.cpus_per_task.max(1).into(),
            exclusive: job.exclusive,
            time_limit: part.time_limit_seconds,
            time_min: job.time_min_seconds.unwrap_or(0),
        })
    }
}

/// How tasks ended, and what those that completed needed. One that stopped early says nothing of the whole run.
#[derive(Clone, Copy, Debug, Default)]
pub struct Demand {
    has_ended: bool,
    ran_out_of_memory: bool,
    ran_out_of_time: bool,
    has_completed: bool,
    total_seconds: u64,
    /// The rest are the most of any one task.
    seconds: u64,
    busy_cpus: f64,
    node_megabytes: f64,
}

impl Demand {
    pub fn of(entry: &Entry, cpu_milliseconds: u64, node_peak_bytes: u64) -> Self {
        let (state, seconds) = (entry.part.state, entry.run_seconds());
        let ending = Self {
            has_ended: state.is_finished(),
            ran_out_of_memory: state == State::OutOfMemory,
            ran_out_of_time: state == State::Timeout,
            ..Self::default()
        };
        if state != State::Completed {
            return ending;
        }
        let busy_cpus = cpu_milliseconds as f64 / 1000.0 / seconds.max(1) as f64;
        let node_megabytes = node_peak_bytes as f64 / f64::from(1 << 20);
        Self { has_completed: true, total_seconds: seconds, seconds, busy_cpus, node_megabytes, ..ending }
    }

    pub fn and(self, other: Self) -> Self {
        Self {
            has_ended: self.has_ended || other.has_ended,
            ran_out_of_memory: self.ran_out_of_memory || other.ran_out_of_memory,
            ran_out_of_time: self.ran_out_of_time || other.ran_out_of_time,
            has_completed: self.has_completed || other.has_completed,
            total_seconds: self.total_seconds.saturating_add(other.total_seconds),
            seconds: self.seconds.max(other.seconds),
            busy_cpus: self.busy_cpus.max(other.busy_cpus),
            node_megabytes: self.node_megabytes.max(other.node_megabytes),
        }
    }
}

pub fn lines(sizing: &Sizing, demand: &Demand) -> Vec<String> {
    match demand {
        Demand { has_ended: false, .. } => Vec::new(),
        _ if demand.ran_out_of_memory || demand.ran_out_of_time => after_a_limit(sizing, demand),
        Demand { has_completed: false, .. } => vec!["It did not complete, so what it needs is not known.".into()],
        _ if demand.seconds < SHORTEST_JUDGED_SECONDS => vec!["It ran too briefly to judge what it needs.".into()],
        _ => after_completing(sizing, demand),
    }
}

/// How much more it needs is unknown, so the advice is to double.
fn after_a_limit(sizing: &Sizing, demand: &Demand) -> Vec<String> {
    let mut lines = Vec::new();
    if demand.ran_out_of_memory {
        lines.extend(match sizing.memory {
            Some((amount, per)) => {
                vec!["It ran out of memory. Try twice as much:".into(), memory_line(amount.saturating_mul(2), per)]
            }
            None => vec!["It ran out of memory. It needs more nodes, or larger ones.".into()],
        });
    }
    if demand.ran_out_of_time {
        lines.push("It ran out of time. Try twice as long, if its partition allows:".into());
        lines.extend(sizing.time_limit.map(|limit| time_line(limit.saturating_mul(2))));
    }
    lines
}

fn after_completing(sizing: &Sizing, demand: &Demand) -> Vec<String> {
    let cpus = cpus_per_task(sizing, demand);
    let kept = cpus.map_or(1.0, |cpus| cpus as f64 / sizing.cpus_per_task as f64);
    let memory = memory(sizing, demand, kept);
    let cpus_line = cpus.map(|cpus| format!("#SBATCH --cpus-per-task={cpus}"));
    let memory_line = memory.map(|(amount, per)| memory_line(amount, per));
    let time_line = time(sizing, demand, cpus.is_some()).map(time_line);
    let options: Vec<_> = [cpus_line, memory_line, time_line].into_iter().flatten().collect();

    let mut lines = Vec::new();
    if cpus.is_none() && sizing.cpus > 1 && demand.busy_cpus < sizing.cpus as f64 / 2.0 {
        let remedy = match sizing {
            Sizing { exclusive: true, .. } => " Without --exclusive it would hold fewer.",
            Sizing { tasks: 2.., .. } => " Check that it starts all its tasks, or ask for fewer.",
            _ => "",
        };
        lines.push(format!("It kept {:.1} of its {} CPUs busy.{remedy}", demand.busy_cpus, sizing.cpus));
    }
    if options.is_empty() {
        return if lines.is_empty() { vec!["Its requests fit what it used.".into()] } else { lines };
    }
    let conflict = if cpus.is_some() && sizing.gpus > 0 { ", and drop any --cpus-per-gpu" } else { "" };
    lines.push(format!("For a run like this one, ask for these{conflict}:"));
    lines.extend(options);

    let hours = demand.total_seconds as f64 / 3600.0;
    let megabytes = memory.or(sizing.memory).map(|(amount, per)| amount as f64 * count(sizing, per, kept));
    let spared = megabytes.filter(|_| !sizing.exclusive).map_or(0.0, |kept| sizing.megabytes as f64 - kept);
    let saved = [(sizing.cpus as f64 * (1.0 - kept), "core-hours"), (spared / 1024.0, "GB-hours of memory")];
    let saved = saved.into_iter().map(|(amount, unit)| (amount * hours, unit)).filter(|(amount, _)| *amount >= 0.005);
    let saved: Vec<_> = saved.map(|(amount, unit)| format!("{amount:.2} {unit}")).collect();
    lines.extend((!saved.is_empty()).then(|| format!("That would have saved up to {}.", saved.join(" and "))));
    lines
}

fn cpus_per_task(sizing: &Sizing, demand: &Demand) -> Option<u64> {
    let busy = demand.busy_cpus / sizing.tasks as f64;
    // A single thread gains nothing from headroom.
    let needed = if busy <= 1.05 { 1.0 } else { (busy * HEADROOM).ceil() };
    let is_measured = demand.busy_cpus > 0.0;
    (is_measured && !sizing.exclusive && needed <= sizing.cpus_per_task as f64 * WORTHWHILE).then_some(needed as u64)
}

/// How many of what its memory is counted by it has, once it keeps only that part of its CPUs.
fn count(sizing: &Sizing, per: Per, kept: f64) -> f64 {
    match per {
        Per::Node => sizing.nodes as f64,
        Per::Cpu => sizing.cpus as f64 * kept,
        Per::Gpu => sizing.gpus.max(1) as f64,
    }
}

/// In the form in which it asked, since two forms exclude each other.
fn memory(sizing: &Sizing, demand: &Demand, kept: f64) -> Option<(u64, Per)> {
    let (asked, per) = sizing.memory.unwrap_or((sizing.megabytes / sizing.nodes, Per::Node));
    let on_a_node = count(sizing, per, kept) / sizing.nodes as f64;
    if demand.node_megabytes == 0.0 || asked == 0 {
        // With fewer CPUs it must keep the memory that it had.
        return (per == Per::Cpu && kept < 1.0).then(|| ((asked as f64 / kept).ceil() as u64, per));
    }
    let needed = ((demand.node_megabytes * HEADROOM).max(LEAST_NODE_MEGABYTES) / on_a_node).ceil() as u64;
    let needed = needed.checked_next_multiple_of(if needed > 4096 { 1024 } else { 50 })?;
    // A job that named no amount may have had all that its nodes have.
    let is_tight = sizing.memory.is_some() && demand.node_megabytes / on_a_node > asked as f64 * TIGHT;
    (is_tight || !sizing.exclusive && needed as f64 <= asked as f64 * WORTHWHILE).then_some((needed, per))
}

fn time(sizing: &Sizing, demand: &Demand, has_fewer_cpus: bool) -> Option<u64> {
    // With CPUs for its mean load, a job whose load comes in bursts takes up to about twice as long.
    let seconds = demand.seconds as f64;
    let needed = (seconds * if has_fewer_cpus { 2.0 } else { 1.5 }) as u64;
    let needed = needed.checked_next_multiple_of(300)?.max(sizing.time_min);
    let is_off = |limit: u64| {
        needed as f64 <= limit as f64 * WORTHWHILE
            || seconds > limit as f64 * TIGHT
            || has_fewer_cpus && 2.0 * seconds > limit as f64
    };
    sizing.time_limit.is_none_or(is_off).then_some(needed)
}

fn memory_line(megabytes: u64, per: Per) -> String {
    let option = match per {
        Per::Node => "mem",
        Per::Cpu => "mem-per-cpu",
        Per::Gpu => "mem-per-gpu",
    };
    let (amount, unit) = if megabytes.is_multiple_of(1024) { (megabytes / 1024, 'G') } else { (megabytes, 'M') };
    format!("#SBATCH --{option}={amount}{unit}")
}

fn time_line(seconds: u64) -> String {
    format!("#SBATCH --time={}", format_padded(seconds))
}
