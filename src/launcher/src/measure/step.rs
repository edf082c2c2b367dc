//! One step's figures on this node.

use std::time::{Duration, Instant};

use hpcq_protocol::history::{Measure, Step};
use hpcq_protocol::records::State;
use jiff::Timestamp;

use super::counters::Counters;
use super::procfs::{self, Process};
use super::reap::Exit;
use crate::exit_code::{CANNOT_RUN, KILLED, OUT_OF_MEMORY};

/// A step is reported each time that its age has doubled, from the first of these, and at least as often as the second.
const FIRST_REPORT: Duration = Duration::from_millis(1500);
pub const REPORT_EVERY: Duration = Duration::from_secs(30);

pub struct StepMeter {
    /// What was known when it started.
    described: Step,
    pub tasks: Vec<TaskMeter>,
    /// The worst so far.
    state: State,
    exit_code: i32,
    last_exit: Option<Timestamp>,
    started: Instant,
    next_report: Instant,
}

/// A task, with its descendants and the orphans that they left.
#[derive(Default)]
pub struct TaskMeter {
    rank: u32,
    /// None once it is reaped.
    pub pid: Option<u32>,
    reaped: Counters,
    /// The most that a sample showed, those reaped before it included.
    sampled: Counters,
    peak_resident_bytes: u64,
    peak_virtual_bytes: u64,
}

impl TaskMeter {
    fn counters(&self) -> Counters {
        self.reaped.or_more(self.sampled)
    }

    /// Takes a sample of its processes, and returns the highest peak of a single one. `container_bytes` bounds their
    /// sum, in which the pages that they share count several times. With `is_thorough` it reads more of each.
    pub fn sample(&mut self, processes: &[&Process], container_bytes: Option<u64>, is_thorough: bool) -> u64 {
        let (mut counters, mut largest, mut resident, mut virtual_bytes) = (self.reaped, 0, 0_u64, 0_u64);
        for process in processes {
            counters = counters.and(process.counters);
            resident = resident.saturating_add(process.resident_bytes);
            virtual_bytes = virtual_bytes.saturating_add(process.virtual_bytes);
            largest = process.resident_bytes.max(largest);
            if is_thorough {
                counters = counters.and(procfs::transfers(process.pid).0);
                let [peak_resident, peak_virtual] = procfs::peaks(process.pid);
                largest = largest.max(peak_resident);
                self.peak_virtual_bytes = self.peak_virtual_bytes.max(peak_virtual);
            }
        }
        self.sampled = self.sampled.or_more(counters);
        let together = resident.min(container_bytes.unwrap_or(resident));
        self.peak_resident_bytes = self.peak_resident_bytes.max(together).max(largest);
        self.peak_virtual_bytes = self.peak_virtual_bytes.max(virtual_bytes);
        largest
    }
}

impl StepMeter {
    pub fn new(described: Step) -> Self {
        let (started, state) = (Instant::now(), State::Completed);
        let next_report = started + FIRST_REPORT;
        Self { described, tasks: Vec::new(), state, exit_code: 0, last_exit: None, started, next_report }
    }

    pub fn add_task(&mut self, rank: u32, pid: Option<u32>) {
        self.tasks.push(TaskMeter { rank, pid, ..TaskMeter::default() });
        if pid.is_none() {
            self.note_exit(CANNOT_RUN, false);
        }
    }

    /// Counts a process for that task, be it the task's own or an orphan.
    pub fn add_reaped(&mut self, task: usize, exit: &Exit) {
        let Some(task) = self.tasks.get_mut(task) else { return };
        task.reaped = task.reaped.and(exit.counters);
        task.peak_resident_bytes = task.peak_resident_bytes.max(exit.peak_resident_bytes);
        if task.pid.take_if(|pid| *pid == exit.pid).is_some() {
            self.note_exit(exit.code, exit.is_by_signal);
        }
    }

    /// As in Slurm only exits count, so tasks that catch TERM and exit with 0 have completed.
    fn note_exit(&mut self, code: i32, is_by_signal: bool) {
        (self.exit_code, self.last_exit) = (self.exit_code.max(code), Some(Timestamp::now()));
        if code != 0 {
            self.end_as(if is_by_signal { State::Cancelled } else { State::Failed });
        }
    }

    pub fn end_as(&mut self, state: State) {
        const RISING: [State; 4] = [State::Failed, State::Cancelled, State::Timeout, State::OutOfMemory];
        self.state = std::cmp::max_by_key(self.state, state, |state| RISING.iter().position(|it| it == state));
    }

    pub fn is_running(&self) -> bool {
        self.tasks.iter().any(|task| task.pid.is_some())
    }

    pub fn counters(&self) -> Counters {
        self.tasks.iter().map(TaskMeter::counters).fold(Counters::default(), Counters::and)
    }

    pub fn is_due(&self, now: Instant) -> bool {
        now >= self.next_report
    }

    /// Its figures so far.
    pub fn report(&mut self, node: &str) -> Step {
        self.next_report = Instant::now() + self.started.elapsed().clamp(FIRST_REPORT, REPORT_EVERY);
        let measure = |figure: fn(&TaskMeter) -> u64| {
            self.tasks.iter().map(|task| Measure::of_task(figure(task), task.rank, node)).reduce(Measure::and)
        };
        let counters = self.counters();
        Step {
            state: State::Running,
            user_milliseconds: counters.user_microseconds / 1000,
            system_milliseconds: counters.system_microseconds / 1000,
            cpu_milliseconds: measure(|task| task.counters().cpu_microseconds() / 1000),
            resident_bytes: measure(|task| task.peak_resident_bytes),
            // The kernel keeps no peak of this for a process that has ended, and a short one is in no sample.
            virtual_bytes: measure(|task| task.peak_virtual_bytes.max(task.peak_resident_bytes)),
            major_faults: measure(|task| task.counters().major_faults),
            read_bytes: measure(|task| task.counters().read_bytes),
            written_bytes: measure(|task| task.counters().written_bytes),
            ..self.described.clone()
        }
    }

    pub fn last_report(mut self, node: &str) -> Step {
        // These were killed together with their runner, or will be with the pod.
        if self.is_running() || self.tasks.is_empty() {
            self.note_exit(KILLED, true);
        }
        let exit_code = if self.state == State::OutOfMemory { OUT_OF_MEMORY } else { self.exit_code };
        Step { end: self.last_exit, state: self.state, exit_code: Some(exit_code), ..self.report(node) }
    }
}
