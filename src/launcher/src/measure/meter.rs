//! Finds the task that each process belongs to, and adds up the steps and the container.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{mem, process};

use hpcq_protocol::history::{Point, Series, Used};
use hpcq_protocol::records::State;
use itertools::Itertools;
use jiff::Timestamp;

use super::cgroup;
use super::counters::Counters;
use super::events::Event;
use super::procfs::{self, Process};
use super::reap::Exit;
use super::step::{REPORT_EVERY, StepMeter};
use crate::history::Outbox;
use crate::job::Job;
use crate::paths::Paths;
use crate::pod::memory::OomKills;

/// How long the tasks of a runner that was killed have to end, and still count for their step.
const TASKS_TIMEOUT: Duration = Duration::from_secs(2);

/// A step's reaper, and an index into its tasks.
type Owner = (u32, usize);

#[derive(Default)]
struct Reaper {
    /// None before its step starts, and for a first process that runs none.
    step: Option<StepMeter>,
    ended: Option<Instant>,
}

pub struct Meter {
    paths: Paths,
    node: String,
    outbox: Option<Arc<Outbox>>,
    /// The first process and the step runners, by their ids.
    reapers: BTreeMap<u32, Reaper>,
    /// Whose each process was in the last sample and in the one before, since an orphan no longer shows it.
    owners: [HashMap<u32, Owner>; 2],
    samples_to_skip: usize,
    memory_kills: OomKills,
    /// How many of those a step runner has traced to its tasks.
    traced_kills: u64,

    of_ended_steps: Counters,
    cpu_microseconds: u64,
    /// Of all processes in the last sample, for a sandbox that shows no cgroup.
    resident_bytes: u64,
    peak_bytes: u64,
    series: Series,
    series_due: Instant,
}

impl Meter {
    pub fn new(job: &Job, outbox: Option<Arc<Outbox>>) -> Self {
        Self {
            paths: job.paths.clone(),
            node: job.own_node.clone(),
            outbox,
            reapers: [(process::id(), Reaper::default())].into(),
            owners: Default::default(),
            samples_to_skip: 0,
            memory_kills: OomKills::new(&job.paths),
            traced_kills: 0,
            of_ended_steps: Counters::default(),
            cpu_microseconds: 0,
            resident_bytes: 0,
            peak_bytes: 0,
            series: Series::new(Timestamp::now()),
            series_due: Instant::now() + REPORT_EVERY,
        }
    }

    pub fn receive(&mut self, event: Event) {
        match event {
            Event::Runner { pid } => self.reapers.entry(pid).or_default().ended = None,
            Event::Started { reaper, step } => {
                self.reapers.entry(reaper).or_default().step = Some(StepMeter::new(*step))
            }
            Event::Task { reaper, rank, pid } => {
                self.step(reaper).into_iter().for_each(|step| step.add_task(rank, pid))
            }
            Event::Reaped { reaper, exit } => self.add_reaped(reaper, &exit),
            Event::Ending { reaper, state } => {
                self.traced_kills += u64::from(state == State::OutOfMemory);
                self.step(reaper).into_iter().for_each(|step| step.end_as(state));
            }
            Event::Printed(line) => self.outbox.iter().for_each(|outbox| outbox.add_output(line.as_bytes())),
            Event::Finish => {}
        }
    }

    fn step(&mut self, reaper: u32) -> Option<&mut StepMeter> {
        self.reapers.get_mut(&reaper)?.step.as_mut()
    }

    fn steps(&mut self) -> impl Iterator<Item = &mut StepMeter> {
        self.reapers.values_mut().filter_map(|reaper| reaper.step.as_mut())
    }

    fn add_reaped(&mut self, reaper: u32, exit: &Exit) {
        self.peak_bytes = self.peak_bytes.max(exit.peak_resident_bytes);
        if let Some(runner) = self.reapers.get_mut(&exit.pid) {
            // Its figures are those of its tasks, which are counted already.
            runner.ended = Some(Instant::now());
        } else {
            let (reaper, task) = self.owner_of_child(reaper, exit.pid, None);
            self.step(reaper).into_iter().for_each(|step| step.add_reaped(task, exit));
        }
        self.close_ended_steps();
    }

    /// Whose a child of a reaper is. An orphan that nothing ties to a task counts for the first.
    fn owner_of_child(&self, reaper: u32, pid: u32, group: Option<u32>) -> Owner {
        // The first process inherits the tasks of a runner that is killed.
        let may_own = |id: u32| id == reaper || reaper == process::id();
        let task_with = |pid: u32| {
            self.reapers.iter().filter(|(id, _)| may_own(**id)).find_map(|(id, Reaper { step, .. })| {
                Some((*id, step.as_ref()?.tasks.iter().position(|task| task.pid == Some(pid))?))
            })
        };
        let remembered = || self.owners.iter().find_map(|owners| owners.get(&pid).copied()).filter(|it| may_own(it.0));
        task_with(pid).or_else(|| task_with(group?)).or_else(remembered).unwrap_or((reaper, 0))
    }

    fn close_ended_steps(&mut self) {
        let is_over = |_: &u32, Reaper { step, ended }: &mut Reaper| {
            ended.is_some_and(|at| !step.as_ref().is_some_and(StepMeter::is_running) || at.elapsed() > TASKS_TIMEOUT)
        };
        let over = Vec::from_iter(self.reapers.extract_if(.., is_over).filter_map(|(_, reaper)| reaper.step));
        over.into_iter().for_each(|step| self.close(step));
    }

    fn close(&mut self, step: StepMeter) {
        self.of_ended_steps = self.of_ended_steps.and(step.counters());
        if let Some(outbox) = &self.outbox {
            outbox.add_step(step.last_report(&self.node));
        }
    }

    /// To be called a few times a second.
    pub fn sample(&mut self) {
        let (memory, now) = (cgroup::memory(&self.paths), Instant::now());
        if self.samples_to_skip > 0 {
            self.samples_to_skip -= 1;
        } else {
            self.sample_processes(memory.as_ref().map(|memory| memory.resident_bytes), now);
            for step in self.reapers.values_mut().filter_map(|reaper| reaper.step.as_mut()).filter(|it| it.is_due(now))
            {
                let report = step.report(&self.node);
                self.outbox.iter().for_each(|outbox| outbox.add_step(report.clone()));
            }
        }
        self.close_ended_steps();
        self.add_point(memory);
        if let Some(outbox) = self.outbox.as_ref().filter(|_| now >= self.series_due) {
            self.series_due = now + REPORT_EVERY;
            outbox.set_series(self.series.clone());
        }
    }

    fn sample_processes(&mut self, container_bytes: Option<u64>, now: Instant) {
        let processes = procfs::processes();
        // This takes time from the tasks. Up to some 2,000 processes, a peak of one second is still seen.
        self.samples_to_skip = usize::from(processes.len() > 128).max(processes.len() / 750);
        let children = processes.iter().into_group_map_by(|process| process.parent);
        let children_of = |pid: u32| children.get(&pid).into_iter().flatten().copied();
        let mut by_task: HashMap<Owner, Vec<&Process>> = HashMap::new();
        for reaper in self.reapers.keys().copied() {
            for child in children_of(reaper).filter(|child| !self.reapers.contains_key(&child.pid)) {
                let family = by_task.entry(self.owner_of_child(reaper, child.pid, Some(child.group))).or_default();
                let mut unvisited = vec![child];
                while let Some(process) = unvisited.pop() {
                    family.push(process);
                    unvisited.extend(children_of(process.pid));
                }
            }
        }
        let owners = by_task.iter().flat_map(|(owner, family)| family.iter().map(|process| (process.pid, *owner)));
        self.owners[1] = mem::replace(&mut self.owners[0], owners.collect());
        self.resident_bytes = by_task.values().flatten().map(|process| process.resident_bytes).sum();
        for ((reaper, task), family) in by_task {
            let Some(step) = self.step(reaper) else { continue };
            let is_thorough = step.is_due(now);
            let largest = step.tasks.get_mut(task).map_or(0, |task| task.sample(&family, container_bytes, is_thorough));
            self.peak_bytes = self.peak_bytes.max(largest);
        }
    }

    /// Returns the counters of all steps.
    fn add_point(&mut self, memory: Option<cgroup::Memory>) -> Counters {
        let of_ended_steps = self.of_ended_steps;
        let counters = self.steps().map(|step| step.counters()).fold(of_ended_steps, Counters::and);
        // The cgroup also has the launcher, and whatever came in through `kubectl exec`.
        let cpu = counters.cpu_microseconds().max(cgroup::cpu_microseconds(&self.paths).unwrap_or(0));
        let before = self.cpu_microseconds;
        self.cpu_microseconds = before.max(cpu);
        let peak_bytes = memory.map_or(self.resident_bytes, |memory| memory.needed_bytes);
        self.peak_bytes = self.peak_bytes.max(peak_bytes);
        let busy_milliseconds = self.cpu_microseconds / 1000 - before / 1000;
        self.series.add(Timestamp::now(), Point { busy_milliseconds, peak_bytes });
        counters
    }

    pub fn finish(mut self) -> Used {
        if self.memory_kills.new_kills() > self.traced_kills {
            self.step(process::id()).into_iter().for_each(|step| step.end_as(State::OutOfMemory));
        }
        let left = mem::take(&mut self.reapers).into_values().filter_map(|reaper| reaper.step);
        left.for_each(|step| self.close(step));
        let counters = self.add_point(cgroup::memory(&self.paths));
        if let Some(outbox) = &self.outbox {
            outbox.set_series(self.series);
        }
        let system_milliseconds = counters.system_microseconds / 1000;
        Used {
            user_milliseconds: (self.cpu_microseconds / 1000).saturating_sub(system_milliseconds),
            system_milliseconds,
            peak_bytes: self.peak_bytes,
            read_bytes: counters.read_bytes,
            written_bytes: counters.written_bytes,
            printed_bytes: self.outbox.map_or(0, |outbox| outbox.output_bytes()),
        }
    }
}
