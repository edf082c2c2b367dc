//! `sacct`
//!
//! [`merged`] hands over the attempts of one job after another. `choice` makes lines of those that the options ask for,
//! and `fields` or `json` writes them. So an answer of any length is printed as it arrives.

mod choice;
pub(super) mod fields;
mod json;
pub(super) mod line;
pub(super) mod names;
mod options;
mod period;
mod streams;
pub(super) mod units;
pub(super) mod usage;

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::rc::Rc;

use hpcq_protocol::history::Entry;
use hpcq_protocol::records::{Config, Job, Record};
use hpcq_types::bytes;

use self::choice::Choice;
use self::fields::FIELDS;
use self::line::Line;
pub use self::options::SYNTAX;
use self::options::{BRIEF, DEFAULT, LONG};
use super::document::Document;
use super::filter::indexes;
use super::job_fields::PRIVATE;
use super::merged::{self, Merge, Shortfall};
use super::table::{self, Table};
use super::{Caller, Given, HistorySource, JobName, NoAnswer, Source};
use crate::options::{Error, Origin, Warning};

/// Fields that a finished task of an array has in the queue only if its pods are read.
const IN_PODS: &str = "AllocNodes AllocTRES CPUTime CPUTimeRAW Elapsed ElapsedRaw End ExitCode FailedNode NodeList Planned \
    PlannedCPU PlannedCPURAW Reserved ResvCPU ResvCPURAW Start";
/// Fields of a job's line that come from its steps.
const FROM_STEPS: [&str; 4] = ["DerivedExitCode", "SystemCPU", "TotalCPU", "UserCPU"];

pub fn fields() -> String {
    table::list_fields(FIELDS)
}

/// `write` gets the output piece by piece, and breaks off when nobody reads any more.
pub async fn print<Queue: Source + HistorySource>(
    queue: &Queue,
    given: &Given,
    caller: &Caller,
    warn: impl Fn(Warning),
    mut write: impl FnMut(&str) -> ControlFlow<()>,
) -> Result<(), Queue::Error> {
    given.without_operands()?;
    let warn = |text: String| warn(Warning::new(&Origin::CommandLine, text));
    let mut choice = Choice::new(given, caller)?;
    let mut layout = Layout::new(given, caller, &choice)?;
    if given.text("whole-hetjob") == Some("yes") && !choice.names.is_empty() {
        add_components(queue, &mut choice).await?;
    }

    let (jobs, since) = (choice.names.jobs(), choice.period.since);
    let mut records = queue.records(&jobs, true).await?;
    let queue_has_named = !jobs.is_empty() && has_all(&records, &jobs);
    records.retain_mut(|record| {
        record
            .parts
            .retain(|part| !part.state.is_finished() || since.zip(part.end).is_none_or(|(since, end)| since <= end));
        !record.parts.is_empty() && choice.admits_job(&record.job)
    });
    if PRIVATE.into_iter().chain(["Extra", "SubmitLine"]).any(|name| layout.has(name)) {
        queue.add_private(&mut records).await?;
    }
    let steps = layout.with_steps || FROM_STEPS.into_iter().any(|name| layout.has(name));
    let selects_by_run = since.is_some() || ["endtime", "state", "nodelist"].into_iter().any(|key| given.has(key));
    let task_times = steps || selects_by_run || IN_PODS.split(' ').any(|name| layout.has(name));
    let mut merge = Merge::new(queue, records, task_times).await?;
    let running_steps =
        if steps { merge.add_running_steps(queue, |entry| choice.admits_entry(entry)).await } else { Ok(()) };

    let mut flow = write(&layout.start());
    let each = |attempts| {
        if flow.is_continue() {
            flow = choice.lines(attempts).into_iter().try_for_each(|line| write(&layout.add(line, &choice)));
        }
        flow
    };
    let outcome = merge.each_job(queue, &choice.query(steps), each).await;
    if flow.is_break() {
        return Ok(());
    }
    match &layout.form {
        Form::Table(_) => {}
        Form::Document(document) => drop(write(&document.end(&queue.get::<Config>("config").await?.cluster, caller))),
        Form::Scripts(jobs) => print_scripts(queue, jobs, write).await?,
    }
    let Err(Shortfall { cause, is_cut_off }) = outcome else {
        if let Err(cause) = running_steps {
            warn(format!("{cause}; this answer may lack the steps of running jobs, and what they have used"));
        }
        return Ok(());
    };
    if cause == NoAnswer::NotInstalled {
        return Ok(());
    }
    let kept = queue.get::<Config>("config").await?.keep_finished_seconds;
    let is_recent = since
        .is_some_and(|since| caller.now.timestamp().as_second() <= since.as_second().saturating_add_unsigned(kept));
    if is_cut_off || !(queue_has_named || is_recent) {
        let advice = "jobs may be missing from this answer; try again later";
        return Err(Error { advice: advice.into(), ..cause.into() }.into());
    }
    warn(format!("{cause}; this answer is from the queue alone, which lacks steps, earlier attempts and deleted jobs"));
    Ok(())
}

/// Names the whole of each imported heterogeneous job of which a component is named.
async fn add_components(history: &impl HistorySource, choice: &mut Choice) -> Result<(), Error> {
    let query = choice.query(false);
    let add = |entry: Entry| {
        if entry.from_slurm.is_some_and(|slurm| slurm.component.is_some()) {
            choice.names.add(JobName { id: entry.job.id, indexes: None }, (None, None));
        }
        ControlFlow::Continue(())
    };
    match merged::entries(history, &query, add).await {
        Err(NoAnswer::NotInstalled) => Ok(()),
        outcome => Ok(outcome?),
    }
}

/// Whether each id is that of one of these jobs, or of one of their tasks.
fn has_all(records: &[Record], jobs: &[JobName]) -> bool {
    jobs.iter().all(|name| {
        let before = &records[..records.partition_point(|record| record.job.id <= name.id)];
        before.last().is_some_and(|Record { job, .. }| name.id - job.id < indexes(&job.array).len())
    })
}

async fn print_scripts<Queue: Source + HistorySource>(
    queue: &Queue,
    jobs: &[(String, Rc<Job>)],
    mut write: impl FnMut(&str) -> ControlFlow<()>,
) -> Result<(), Queue::Error> {
    // An array's tasks follow one another, and share their script.
    let (mut uid, mut script) = (None, String::new());
    for (name, job) in jobs {
        if uid.replace(&job.object_uid) != Some(&job.object_uid) {
            let found = match queue.history_bytes(&format!("scripts/{}/{}", job.id, job.object_uid)).await {
                // The script of srun and salloc is not their user's.
                _ if !job.batch => None,
                Ok(found) => Some(found).filter(|found| !found.is_empty()),
                Err(cause) => match queue.script(job).await? {
                    None if matches!(cause, NoAnswer::Failed(_)) => return Err(Error::from(cause).into()),
                    found => found,
                },
            };
            script = found.map_or("NONE".into(), |found| bytes::to_text(&found));
        }
        let newline = if script.ends_with('\n') { "" } else { "\n" };
        if write(&format!("Batch Script for {name}\n{}\n{script}{newline}", "-".repeat(80))).is_break() {
            break;
        }
    }
    Ok(())
}

enum Form {
    Table(Table<Line>),
    Document(json::Jobs),
    /// The jobs so far, by their names. Their scripts are fetched when the list is complete.
    Scripts(Vec<(String, Rc<Job>)>),
}

/// How lines are written.
struct Layout<'a> {
    form: Form,
    with_steps: bool,
    given: &'a Given,
    caller: &'a Caller,
}

impl<'a> Layout<'a> {
    fn new(given: &'a Given, caller: &'a Caller, choice: &Choice) -> Result<Self, Error> {
        let form = if given.has("batch-script") {
            if choice.names.is_empty() {
                return Err(Error::new(
                    "fatal: --batch-script needs specific jobs",
                    "name them with -j, such as -j 41",
                ));
            }
            Form::Scripts(Vec::new())
        } else if let Some(document) = Document::asked(given, caller) {
            Form::Document(json::Jobs { document, has_jobs: false })
        } else {
            let default = [("long", LONG), ("brief", BRIEF)].into_iter().find(|(key, _)| given.has(key));
            Form::Table(Table::new(FIELDS, given, default.map_or(DEFAULT, |(_, format)| format))?)
        };
        let with_steps = !given.has("allocations") && !given.has("batch-script");
        Ok(Self { form, with_steps, given, caller })
    }

    fn has(&self, field: &str) -> bool {
        match &self.form {
            Form::Table(table) => table.has(field),
            Form::Document(_) => true,
            Form::Scripts(_) => false,
        }
    }

    fn start(&self) -> String {
        if let Form::Table(table) = &self.form { table.header() } else { String::new() }
    }

    /// The text of an attempt and its steps.
    fn add(&mut self, mut line: Line, choice: &Choice) -> String {
        if ["StdIn", "StdOut", "StdErr"].into_iter().any(|name| self.has(name)) {
            streams::complete(&mut line);
        }
        let named = BTreeSet::from_iter(choice.named_steps(&line));
        let mut steps = if self.with_steps { line.steps() } else { Vec::new() };
        steps.retain(|it| named.contains(&None) || named.contains(&it.step.as_ref().map(|step| step.id)));
        steps.retain(|it| it.step.as_deref().is_none_or(|step| choice.period.admits_step(step)));
        if self.given.has("truncate") {
            let until = choice.period.until.unwrap_or(self.caller.now.timestamp());
            steps.iter_mut().chain([&mut line]).for_each(|line| line.truncate(choice.period.since, until));
        }
        match &mut self.form {
            Form::Table(table) => {
                if self.given.has("expand-patterns") {
                    streams::expand(&mut line);
                }
                let own = (!self.with_steps || named.contains(&None)).then_some(&line);
                own.into_iter().chain(&steps).map(|line| table.row(line, self.caller)).collect()
            }
            Form::Document(document) => document.add(&json::job(&line, &steps, self.caller)),
            Form::Scripts(jobs) => {
                jobs.push((line.name(false), line.row.job));
                String::new()
            }
        }
    }
}
