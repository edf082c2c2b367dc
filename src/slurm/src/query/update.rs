//! `scontrol update`, `hold` and `release`: the fields that they change.

use hpcq_protocol::records::{Job, Part, Record, State};
use hpcq_types::text::number;
use hpcq_types::{IndexSet, time};
use itertools::Itertools;
use serde_json::{Map, Value};

use super::filter::indexes;
use super::given::{abbreviates, unsupported};
use super::selection::{choose, find};
use super::shrink::{self, Shrink};
use super::{Caller, JobName, invalid, update_size};
use crate::options::commands::SBATCH;
use crate::options::{Error, Origin, Setting, begin};

/// Slurm's key, the fewest letters of it that will do, and sbatch's option for the same field.
const AS_IN_SBATCH: [(&str, usize, &str); 13] = [
    ("timelimit", 5, "time"),
    ("timemin", 5, "time-min"),
    ("comment", 3, "comment"),
    ("mailtype", 5, "mail-type"),
    ("mailuser", 5, "mail-user"),
    ("jobname", 4, "job-name"),
    ("name", 2, "job-name"),
    ("partition", 2, "partition"),
    ("qos", 2, "qos"),
    ("account", 1, "account"),
    ("dependency", 1, "dependency"),
    ("wckey", 1, "wckey"),
    ("extra", 3, "extra"),
];
const ONLY_WHILE_WAITING: [&str; 8] =
    ["timeMin", "begin", "deadline", "dependency", "requeue", "partition", "qos", "account"];
const CHANGEABLE: &str = "scontrol help lists what can be changed";

#[derive(Debug, Default, PartialEq)]
pub struct Change {
    /// Fields of the HpcJob's spec.
    fields: Map<String, Value>,
    /// Seconds to add to the time limit.
    more_time: Option<i64>,
    /// `NumCPUs`, whose fields depend on the job's tasks and nodes.
    cpus: Option<u64>,
    /// `uhold`: a hold that the job's owner may release, even if an administrator sets it.
    is_for_owner: bool,
}

/// A change as it applies to one job.
#[derive(Debug)]
pub struct Edit {
    pub job: Job,
    /// To lay over its spec.
    pub fields: Map<String, Value>,
    /// A longer limit for a running job, in seconds, which only an administrator may give.
    pub extension: Option<u64>,
    /// The tasks that it is for, if they are only some. It then sets nothing but `hold` and `time`.
    pub tasks: Option<IndexSet>,
    pub is_for_owner: bool,
    /// The nodes that a running job is to give up. Nothing else changes then.
    pub shrink: Option<Shrink>,
}

impl Edit {
    /// Whether its effect depends on who makes it.
    pub fn depends_on_rights(&self) -> bool {
        ["hold", "nice", "priority"].iter().any(|field| self.fields.contains_key(*field))
    }

    /// Takes out of `fields` what an administrator sets for good, and returns that, to lay over `spec.admin`.
    pub fn take_administrators_part(&mut self) -> Map<String, Value> {
        let mut admin = Map::new();
        let mut set = |field: &str, value: Value| admin.insert(field.into(), value);
        match self.fields.get("hold").and_then(Value::as_bool) {
            Some(true) if !self.is_for_owner => _ = set("hold", self.fields.remove("hold").into()),
            Some(true) => _ = set("hold", Value::Null),
            // As in Slurm, a release has the priority worked out again.
            Some(false) => _ = (set("hold", Value::Null), set("priority", Value::Null)),
            None => {}
        }
        if let Some(priority) = self.fields.remove("priority") {
            set("priority", priority);
        }
        match self.fields.get("nice").and_then(Value::as_i64) {
            Some(0) => _ = set("nice", Value::Null),
            Some(_) => _ = set("nice", self.fields.remove("nice").into()),
            None => {}
        }
        admin
    }

    /// What in it only an administrator may do to any job.
    pub fn beyond_a_user(&self) -> Option<&'static str> {
        let raises = self.fields.get("nice").and_then(Value::as_i64).is_some_and(i64::is_negative);
        (raises || self.fields.contains_key("priority")).then_some(
            "only an administrator can set a priority or a negative nice; use a higher Nice, or scontrol top",
        )
    }
}

impl Change {
    pub(super) fn hold(held: bool) -> Self {
        Self { fields: Map::from_iter([("hold".to_owned(), held.into())]), ..Self::default() }
    }

    pub(super) fn hold_for_owner() -> Self {
        Self { is_for_owner: true, ..Self::hold(true) }
    }

    pub(super) fn set(&mut self, key: &str, value: &str, caller: &Caller) -> Result<(), Error> {
        let whole = |advice| number(value).ok_or_else(|| invalid(&format!("{key} value"), value, advice));
        let is = |full, least| abbreviates(key, full, least);
        // Both `TimeLimit+=10` and `TimeLimit=+10`.
        let name = key.trim_end_matches(['+', '-']);
        let signed = format!("{}{value}", key.trim_start_matches(char::is_alphabetic));
        if abbreviates(name, "timelimit", 5) && signed.starts_with(['+', '-']) && value != "-1" {
            let span = time::parse_span(&signed[1..]).map_err(|error| invalid(name, value, error.to_string()))?;
            self.more_time = Some(span.cast_signed() * if signed.starts_with('-') { -1 } else { 1 });
            return Ok(());
        }
        let known = AS_IN_SBATCH.iter().find(|(full, least, _)| is(*full, *least));
        let (field, value) = match known.and_then(|(.., long)| SBATCH.named(long)) {
            Some(option) if value.is_empty() && ["wckey", "extra"].contains(&option.key) => (option.key, Value::Null),
            Some(option) => {
                let setting = Setting::read(option, value, &Origin::CommandLine);
                let setting = setting.map_err(|error| invalid(&format!("{key} value"), value, error.advice))?;
                (option.key, serde_json::json!(setting.value))
            }
            None if is("nice", 2) => {
                let nice =
                    value.parse::<i32>().map_err(|_| invalid("Nice value", value, "write a number, such as 100"))?;
                ("nice", nice.into())
            }
            // As in Slurm, a job is held exactly while its priority is 0.
            None if is("priority", 2) => {
                let priority = whole("write 0 to hold it, or more")?;
                self.fields.extend((priority > 0).then(|| ("priority".into(), priority.into())));
                ("hold", (priority == 0).into())
            }
            None if is("arraytaskthrottle", 10) => ("arrayThrottle", whole("write 0 for no limit, or more")?.into()),
            None if is("requeue", 4) => ("requeue", (whole("write 0 or 1")? > 0).into()),
            None if is("numcpus", 4) => {
                self.cpus = Some(update_size::least_cpus(value)?);
                return Ok(());
            }
            None if is("starttime", 2) || is("eligibletime", 2) || is("deadline", 3) => {
                // In a spec `now` is the job's creation, so the moment is settled here.
                let is_relative = value.trim().to_ascii_lowercase().starts_with("now");
                let moment = || begin::moment(value, &caller.now).map(|moment| moment.to_string());
                let moment = if is_relative { moment() } else { begin::parse(value, &caller.now) };
                let field = if is("deadline", 3) { "deadline" } else { "begin" };
                (field, moment.ok_or_else(|| invalid("time specification", value, begin::FORMS))?.into())
            }
            None if update_size::set(&mut self.fields, key, value)? => return Ok(()),
            None => return Err(unsupported(&format!("a change of {key}"), CHANGEABLE)),
        };
        self.fields.insert(field.into(), value);
        Ok(())
    }

    /// Whether it says only which nodes a job has, which a running job may follow too.
    pub(super) fn is_of_nodes(&self) -> bool {
        shrink::is_asked(&self.fields) && self.cpus.is_none() && self.more_time.is_none()
    }

    /// Takes out a job's name, for a command in which that says which jobs to change.
    pub(super) fn take_job_name(&mut self) -> Option<String> {
        self.fields.remove("jobName")?.as_str().map(String::from)
    }

    /// For the job that `name` means among `records`.
    pub fn apply(&self, name: &JobName, records: &[Record]) -> Result<Edit, Error> {
        let refuse = |cause: &str, advice: &str| Error::new(format!("{cause} for job {}", name.id), advice);
        let (record, filter) = find(name, records)?;
        let choice = choose(&filter, record.clone());
        let choice = choice.ok_or_else(|| refuse("Job has already finished", "submit it again, or requeue it"))?;
        let is_named = |part: &&Part| !indexes(&part.indexes).is_disjoint(&choice.tasks);
        let unfinished = || record.parts.iter().filter(|part| !part.state.is_finished()).filter(is_named);
        // A script's first command can come before its job is seen to run.
        let running = unfinished().exactly_one().ok();
        let running = running.filter(|part| matches!(part.state, State::Running | State::Configuring));
        if let Some(nodes) = running.and_then(|part| part.node_list.as_deref()).filter(|_| self.is_of_nodes()) {
            let (fields, shrink) = (Map::new(), Some(Shrink::new(&self.fields, nodes, name.id)?));
            return Ok(Edit { job: choice.job, fields, extension: None, tasks: None, is_for_owner: false, shrink });
        }
        let is_for_tasks = self.cpus.is_none() && self.fields.keys().all(|field| ["hold", "time"].contains(&&**field));
        if !(choice.is_whole || is_for_tasks) {
            let advice =
                format!("only a hold and TimeLimit can differ among them; give {} alone, for all", record.job.id);
            return Err(unsupported(&format!("this change to some tasks of array {}", record.job.id), &advice));
        }
        let (fields, tasks) = (self.fields.clone(), (!choice.is_whole).then(|| choice.tasks.clone()));
        let mut edit =
            Edit { job: choice.job, fields, extension: None, tasks, is_for_owner: self.is_for_owner, shrink: None };
        let limit = unfinished().filter_map(|part| part.time_limit_seconds).max();
        if let Some(more) = self.more_time {
            let waiting = unfinished().filter(|part| part.state == State::Pending);
            if !waiting.map(|part| part.time_limit_seconds).all_equal() {
                return Err(refuse("Invalid time limit", "its tasks have different limits; give the whole new one"));
            }
            let changed = limit.and_then(|limit| limit.checked_add_signed(more)).filter(|limit| *limit > 0);
            let advice = "give the whole limit, such as TimeLimit=30";
            let changed = changed.ok_or_else(|| refuse("Invalid time limit", advice))?;
            edit.fields.insert("time".into(), time::format_padded(changed).into());
        }
        if unfinished().all(|part| part.state == State::Pending) {
            if let Some(cpus) = self.cpus {
                update_size::set_cpus(&mut edit.fields, &edit.job, cpus)?;
            }
            return Ok(edit);
        }
        let must_wait = |field: &String| {
            ONLY_WHILE_WAITING.contains(&&**field) || update_size::sets(field) || field == "time" && !choice.is_whole
        };
        if self.cpus.is_some() || edit.fields.keys().any(must_wait) {
            return Err(refuse("Job is no longer pending execution", "scontrol requeuehold makes it wait again"));
        }
        if let Some(asked) = edit.fields.remove("time") {
            let longer = match time::parse(asked.as_str().unwrap_or_default()) {
                Ok(time::Limit::Seconds(seconds)) => Some(seconds).filter(|seconds| Some(*seconds) > limit),
                Ok(time::Limit::Unlimited) => Some(u64::MAX),
                Err(_) => None,
            };
            let advice = "the limit of a running job can only be made longer, by an administrator";
            edit.extension = Some(longer.ok_or_else(|| refuse("Job is no longer pending execution", advice))?);
        }
        Ok(edit)
    }
}
