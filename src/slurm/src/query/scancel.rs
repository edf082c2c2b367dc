//! `scancel`

use std::collections::BTreeSet;

use hpcq_protocol::history::StepId;
use hpcq_protocol::records::{Record, State};
use hpcq_types::signal;
use hpcq_types::text::excerpt;

use super::filter::Filter;
use super::given::{COMMON, ONE_CLUSTER, valued};
use super::selection::{Choice, choose, find};
use super::steps::{StepName, Task, id_text};
use super::{Caller, Given, JobName};
use crate::options::definition::{option, refused};
use crate::options::{Definition, Error, Syntax, values};

/// The exit code for another user's job: Slurm's error number, modulo 256.
pub const ACCESS_DENIED: u8 = 210;
/// The same for a step that does not run.
pub const NO_SUCH_STEP: u8 = 225;
const KILL: i32 = 9;

pub const SYNTAX: Syntax = Syntax { command: "scancel", prefix: "SCANCEL_", tables: &[OPTIONS, COMMON] };

const OPTIONS: &[Definition] = &[
    valued("account", 'A', "NAME", "Only jobs of this account").variable("ACCOUNT"),
    option("batch", "Send the signal to the script's shell only").short('b').variable("BATCH"),
    option("cron", "Also jobs of scrontab, whose later runs are cancelled too").short('c').variable("CRON"),
    option("ctld", "Go through the controller, as always"),
    option("full", "Send the signal to the script and its children too").short('f').variable("FULL"),
    option("hurry", "Stage nothing out, as always").short('H'),
    option("interactive", "Ask about each job").short('i').variable("INTERACTIVE"),
    option("jobname", "The same as --name").takes_text().key("name"),
    option("me", "Only your own jobs"),
    valued("name", 'n', "NAME", "Only jobs with this name").variable("NAME"),
    valued("nodelist", 'w', "HOSTS", "Only jobs on these nodes, or on those in a file whose name has a /"),
    valued("partition", 'p', "NAME", "Only jobs in this partition").variable("PARTITION"),
    valued("qos", 'q', "NAME", "Only jobs with this QOS").variable("QOS"),
    option("quiet", "Say nothing of jobs that have ended, as without --verbose").short('Q'),
    valued("reservation", 'R', "NAME", "Only jobs in this reservation"),
    valued("signal", 's', "SIGNAL", "Send this signal to the tasks of steps, and let the job run on"),
    valued("state", 't', "STATE", "Only jobs in this state").variable("STATE").key("states"),
    valued("user", 'u', "USER", "Only jobs of this login, namespace or uid").variable("USER"),
    option("verbose", "Name each job that is cancelled").short('v').variable("VERBOSE"),
    option("wckey", "Only jobs with this workload key").takes("KEY", values::anything).variable("WCKEY"),
    refused("admin-comment", "a job has only its owner's comment").takes_text(),
    refused("sibling", ONE_CLUSTER).takes_text(),
];

pub struct Scancel {
    filter: Filter,
    /// To send in place of a cancellation.
    pub signal: Option<i32>,
    steps: Vec<StepName>,
    /// Something but ids narrows the choice.
    has_filter: bool,
}

impl Scancel {
    pub fn new(given: &Given, caller: &Caller) -> Result<Self, Error> {
        let list = given.operands.join(",");
        let bad =
            |text| Error::new(format!("error: Invalid job id {}", excerpt(text)), "write 41, 41_3, 41_[1-5] or 41.2");
        let names = JobName::split_list(&list).map(|text| StepName::parse(text).ok_or_else(|| bad(text)));
        let (steps, jobs): (Vec<_>, Vec<_>) =
            names.collect::<Result<Vec<_>, _>>()?.into_iter().partition(|it| it.step.is_some());
        let bare = |error: Error| match error.headline.strip_prefix("error: Invalid job state") {
            Some(rest) => Error { headline: format!("Invalid job state{rest}"), ..error },
            None => error,
        };
        let mut filter =
            Filter::with_jobs(jobs.into_iter().map(|name| name.job).collect(), given, caller).map_err(bare)?;
        // An empty value, as from an unset variable, must not widen the choice to every job.
        let keys = ["account", "name", "nodelist", "partition", "qos", "reservation", "states", "user", "wckey"];
        if let Some(key) = keys.into_iter().find(|key| given.has(key) && given.list(key).is_empty()) {
            return Err(Error::new(format!("error: The {key} to cancel by is empty"), "give it a value"));
        }
        let lacks_ids = filter.jobs.is_empty() && steps.is_empty();
        let has_filter = given.has("me") || keys.iter().any(|key| given.has(key));
        if lacks_ids && (!given.operands.is_empty() || !has_filter) {
            return Err(Error::new("error: No job identification provided", "give job ids, or a filter such as --me"));
        }
        if lacks_ids && filter.users.is_empty() {
            filter.namespace = Some(caller.namespace.clone());
        }
        let signal = given.text("signal").map(|name| {
            signal::parse(name).map_err(|advice| Error::new(format!("Unknown job signal: {}", excerpt(name)), advice))
        });
        // As in Slurm, KILL is what cancels a job.
        Ok(Self { filter, signal: signal.transpose()?.filter(|signal| *signal != KILL), steps, has_filter })
    }

    /// Those that it names, whole or by a step.
    pub fn jobs(&self) -> Vec<JobName> {
        self.filter.jobs.iter().chain(self.steps.iter().map(|name| &name.job)).cloned().collect()
    }

    /// The steps that are named, each with its task, if that has nodes and passes the filters.
    pub fn choose_steps(&self, records: &[Record]) -> Vec<(Task, StepId)> {
        let of_name = |name: &StepName| {
            let mut filter = self.filter.clone();
            filter.jobs = vec![name.job.clone()];
            let admitted = BTreeSet::from_iter(filter.rows(records.to_vec(), true).iter().map(|row| row.id));
            let tasks = Task::named(&name.job, records).into_iter();
            let has_nodes = |task: &Task| task.state != State::Pending && !task.state.is_finished();
            Vec::from_iter(
                tasks.filter(|task| has_nodes(task) && admitted.contains(&task.id)).zip(name.step.into_iter().cycle()),
            )
        };
        self.steps.iter().flat_map(of_name).collect()
    }

    /// What Slurm says of the names that stand for nothing that it could act on. A plain cancellation is silent.
    pub fn failures(&self, records: &[Record]) -> Vec<Error> {
        const UNKNOWN: &str = "Invalid job id specified";
        let failure = |what: String, cause: &str| {
            Error::new(format!("error: Kill job error on job {what}: {cause}"), "squeue --me lists your jobs")
        };
        let is_live = |name: &JobName, filter: &Filter| {
            let mut filter = filter.clone();
            filter.jobs = vec![name.clone()];
            filter.rows(own(name, records), false).iter().any(|row| !row.part.state.is_finished())
        };
        let (mut failures, unreachable) = (Vec::new(), self.unreachable(records));
        for name in self.filter.jobs.iter().filter(|_| self.has_filter || self.signal.is_some()) {
            if !is_live(name, &self.filter) {
                failures.push(failure(format!("id {}", name.id), UNKNOWN));
            } else if unreachable.contains(&name.id) {
                failures.push(failure(format!("id {}", name.id), "Job is not running"));
            }
        }
        for StepName { job, step } in self.steps.iter().filter(|name| !is_live(&name.job, &Filter::default())) {
            failures.push(failure(format!("step id {}.{}", job.id, step.map(id_text).unwrap_or_default()), UNKNOWN));
        }
        failures
    }

    /// The ids that are named for cancellation, of jobs that have ended or never were.
    pub fn ended(&self, records: &[Record]) -> Vec<u64> {
        let is_live =
            |name: &JobName| find(name, records).is_ok_and(|(it, filter)| choose(&filter, it.clone()).is_some());
        let is_plain = self.signal.is_none() && !self.has_filter;
        self.filter.jobs.iter().filter(|name| is_plain && !is_live(name)).map(|name| name.id).collect()
    }

    /// The unfinished tasks that are meant. Only those with nodes can have a signal.
    pub fn choose(&self, records: Vec<Record>) -> Vec<Choice> {
        // Steps alone must not leave the filter with no job, which would take every one.
        if self.filter.jobs.is_empty() && !self.steps.is_empty() {
            return Vec::new();
        }
        let chosen = |mut record: Record| {
            record.parts.retain(|part| self.signal.is_none() || part.state != State::Pending);
            choose(&self.filter, record)
        };
        records.into_iter().filter_map(chosen).collect()
    }

    /// The jobs that were named for a signal, and have no task that could get it.
    pub fn unreachable(&self, records: &[Record]) -> Vec<u64> {
        let is_reached = |name: &&JobName| {
            let Ok((record, filter)) = find(name, records) else { return false };
            !Self { filter, signal: self.signal, steps: Vec::new(), has_filter: false }
                .choose(vec![record.clone()])
                .is_empty()
        };
        let named = self.filter.jobs.iter().filter(|_| self.signal.is_some());
        named.filter(|name| !is_reached(name)).map(|name| name.id).collect()
    }
}

/// The one record that a name can be of, if there is one.
fn own(name: &JobName, records: &[Record]) -> Vec<Record> {
    records.iter().rfind(|record| record.job.id <= name.id).cloned().into_iter().collect()
}
