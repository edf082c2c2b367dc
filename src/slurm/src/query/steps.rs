//! The steps that run, as their launchers last reported them, and the tasks that commands reach into.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::rc::Rc;

use hpcq_protocol::history::{Entry, Query, Step, StepId};
use hpcq_protocol::records::{Job, Record, State};
use hpcq_types::hostlist;
use hpcq_types::text::number;
use itertools::Itertools;
use serde_json::json;

use super::document::Document;
use super::filter::Filter;
use super::json::values::optional;
use super::merged::{add_steps, entries};
use super::row::Row;
use super::sacct::line::Line;
use super::sacct::units::Units;
use super::{Caller, Given, HistorySource, JobName, NoAnswer, Source, printable, resources};
use crate::options::Error;

/// Such as `41.2`, `41_3.batch`, or `41` for all its steps.
#[derive(Clone, Debug, PartialEq)]
pub struct StepName {
    pub job: JobName,
    pub step: Option<StepId>,
}

impl StepName {
    pub fn parse(text: &str) -> Option<Self> {
        let (job, step) = text.split_once('.').map_or((text, None), |(job, step)| (job, Some(step)));
        let step = match step {
            None => None,
            Some("batch") => Some(StepId::Batch),
            Some("extern") => Some(StepId::Extern),
            Some("interactive") => Some(StepId::Interactive),
            Some(digits) => Some(StepId::Number(number(digits)?.try_into().ok()?)),
        };
        Some(Self { job: JobName::parse(job).ok()?, step })
    }

    pub(super) fn matches(&self, Running { task, step, .. }: &Running) -> bool {
        let is_of_job = match &self.job.indexes {
            None => [task.id, task.job.id].contains(&self.job.id),
            Some(indexes) => self.job.id == task.job.id && task.tasks.is_subset(indexes),
        };
        is_of_job && self.step.is_none_or(|id| id == step.id)
    }
}

/// What follows the dot in a step's name.
pub fn id_text(id: StepId) -> String {
    match id {
        StepId::Batch => "batch".into(),
        StepId::Extern => "extern".into(),
        StepId::Interactive => "interactive".into(),
        StepId::Number(number) => number.to_string(),
    }
}

/// A job or one task of an array, for a command that acts inside it.
#[derive(Clone, Debug)]
pub struct Task {
    pub job: Rc<Job>,
    /// Its own, which for an array's task is not the array's.
    pub id: u64,
    pub index: Option<u32>,
    /// Such as `41` or `41_3`.
    pub name: String,
    pub state: State,
}

impl Task {
    /// As in Slurm, an array's id alone means the one task that has this id.
    pub fn named(name: &JobName, records: &[Record]) -> Vec<Self> {
        let mut rows = Filter::only(vec![name.clone()]).rows(records.to_vec(), true);
        rows.retain(|row| name.indexes.is_some() || row.id == name.id);
        rows.iter().map(Self::of).collect()
    }

    pub(super) fn of(row: &Row) -> Self {
        let index = row.tasks.first().filter(|_| row.job.array.is_some());
        Self { job: row.job.clone(), id: row.id, index, name: row.name(), state: row.part.state }
    }
}

pub(super) struct Running {
    pub task: Row,
    pub step: Step,
    /// With what the step has used.
    pub line: Line,
}

impl Running {
    pub fn id(&self) -> String {
        id_text(self.step.id)
    }

    pub fn name(&self) -> String {
        format!("{}.{}", self.task.name(), self.id())
    }

    pub fn index(&self) -> Option<u32> {
        Task::of(&self.task).index
    }

    pub fn state(&self) -> &'static str {
        if self.task.part.state == State::Suspended { "SUSPENDED" } else { "RUNNING" }
    }

    pub fn elapsed(&self, caller: &Caller) -> u64 {
        self.line.row.elapsed(caller).unwrap_or(0)
    }

    pub fn hosts(&self) -> Vec<String> {
        hostlist::expand(&self.step.node_list).unwrap_or_default()
    }

    /// A script takes nothing from the other steps, so Slurm shows it with none.
    pub fn cpus(&self) -> u64 {
        if self.step.id == StepId::Batch { 0 } else { self.step.allocated.cpus }
    }

    pub fn resources(&self) -> Option<String> {
        (self.step.id != StepId::Batch).then(|| resources(self.step.allocated, None))
    }
}

fn entry(row: &Row) -> Option<Entry> {
    let (job, part) = ((*row.job).clone(), (*row.part).clone());
    Some(Entry { task_id: row.id, attempt: part.attempt?, job, part, ..Entry::default() })
}

/// The steps of these rows, each job's script first. Without the history only scripts are known, and it says so.
pub(super) async fn running<Queue: Source + HistorySource>(queue: &Queue, rows: Vec<Row>) -> Vec<Running> {
    let (rows, mut entries): (Vec<_>, Vec<_>) =
        rows.into_iter().filter_map(|row| entry(&row).map(|it| (row, it))).unzip();
    if let Err(cause) = add_steps(queue, entries.iter_mut()).await {
        let error = Error::from(cause);
        queue.complain(Error { advice: format!("the steps of srun are left out; {}", error.advice), ..error });
    }
    let mut all = Vec::new();
    for (task, entry) in rows.into_iter().zip(entries) {
        for line in Line::new(task.clone(), Rc::new(entry), true, Units::default()).steps() {
            let part = &line.row.part;
            let Some(step) = line.step.as_deref().filter(|_| !part.state.is_finished()) else { continue };
            let (start, node_list) = (part.start.unwrap_or(step.start), part.node_list.clone().unwrap_or_default());
            all.push(Running { task: task.clone(), step: Step { start, node_list, ..step.clone() }, line });
        }
    }
    all
}

/// Gives each row the worst ending of its steps, as far as the history has them.
pub(super) async fn add_derived_endings(history: &impl HistorySource, rows: &mut [Row]) -> Result<(), NoAnswer> {
    let mut known = Vec::from_iter(rows.iter().filter_map(entry));
    add_steps(history, known.iter_mut()).await?;
    let ids = Vec::from_iter(rows.iter().filter(|row| row.part.state.is_finished()).map(|row| row.job.id));
    if !ids.is_empty() {
        let query = Query { ids, steps: true, ..Default::default() };
        let note = |entry| {
            known.push(entry);
            ControlFlow::Continue(())
        };
        entries(history, &query, note).await?;
    }
    let known = HashMap::<_, _>::from_iter(known.into_iter().map(|it| (it.task_id, Rc::new(it))));
    for row in rows {
        if let Some(entry) = known.get(&row.id).filter(|entry| entry.job.object_uid == row.job.object_uid) {
            row.derived_ending = Line::new(row.clone(), entry.clone(), true, Units::default()).derived_ending();
        }
    }
    Ok(())
}

/// A process in a job's pod.
#[derive(Debug, PartialEq)]
pub struct Process {
    pub pid: u32,
    pub step: String,
    /// Its rank on its node and in its step, if it is a task.
    pub ranks: [Option<u32>; 2],
}

impl Process {
    /// Reads the launcher's lines, which are `PID STEP LOCALID GLOBALID`.
    pub fn read_all(text: &str) -> Vec<Self> {
        let read = |line: &str| {
            let [pid, step, local, global] = line.split_whitespace().collect_array()?;
            Some(Self {
                pid: pid.parse().ok()?,
                step: printable(step),
                ranks: [local, global].map(|it| it.parse().ok()),
            })
        };
        text.lines().filter_map(read).collect()
    }
}

/// For `scontrol listpids`.
pub fn list_processes(task: &Task, all: &[Process], given: &Given, caller: &Caller) -> String {
    if let Some(document) = Document::asked(given, caller) {
        let object = |Process { pid, step, ranks: [local, global] }: &Process| json!({"pid": pid, "job_id": task.id, "step_id": step, "local_task_id": optional(*local), "global_task_id": optional(*global)});
        return document.write(&task.job.cluster, caller, json!({"pids": Vec::from_iter(all.iter().map(object))}));
    }
    let line = |Process { pid, step, ranks }: &Process| {
        let [local, global] = ranks.map(|rank| rank.map_or("-".into(), |rank| rank.to_string()));
        format!("{pid:<8} {:<8} {step:<8} {local:<7} {global:<8} \n", task.id)
    };
    format!("PID      JOBID    STEPID   LOCALID GLOBALID\n{}", String::from_iter(all.iter().map(line)))
}
