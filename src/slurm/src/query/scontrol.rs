//! `scontrol`: its commands, and the changes that they ask for.

use serde_json::{Map, Value};

use super::given::{COMMON, JSON, ONE_CLUSTER};
use super::records::{Job, Record, State};
use super::rows::Filter;
use super::{Caller, Given, JobName, invalid};
use crate::options::table::{ignored, option, refused};
use crate::options::{Dialect, Error, Origin, Setting, Spec, begin};
use crate::text::{excerpt, number};
use crate::{hostlist, time};

pub const COMMANDS: &str = "Commands:
  show job [ID] | node [HOSTS] | partition [NAME]
  show hostnames [HOSTS] | hostlist NAMES | hostlistsorted NAMES
  hold IDS, release IDS
  update JobId=ID [Nice= Comment= MailType= MailUser=] and, while it waits, [TimeLimit= TimeMin= StartTime=]
  ping";

pub const DIALECT: Dialect = Dialect { command: "scontrol", prefix: "SCONTROL_", tables: &[OPTIONS, COMMON] };

const OPTIONS: &[Spec] = &[
    option("all", "Every partition, as always").short('a'),
    option("details", "Add the CPUs and GPUs of your own jobs").short('d'),
    option("hide", "Leave out hidden partitions, of which there are none"),
    JSON,
    option("oneliner", "One line for each record").short('o'),
    option("quiet", "Print only errors and what was asked for, as always").short('Q'),
    ignored("verbose", "there is no more to tell").short('v'),
    refused("federation", ONE_CLUSTER),
    refused("sibling", ONE_CLUSTER),
    refused("uid", "you act as the user of your kubectl context").short('u').valued(),
];

#[derive(Debug, PartialEq)]
pub enum Command {
    /// The answer needs no cluster.
    Print(String),
    Ping,
    ShowJobs(Vec<JobName>),
    ShowNodes(Vec<String>),
    ShowPartitions(Vec<String>),
    Change(Vec<JobName>, Change),
}

#[derive(Debug, Default, PartialEq)]
pub struct Change {
    /// Fields of the HpcJob's spec.
    fields: Map<String, Value>,
    /// Seconds to add to the time limit.
    more_time: Option<i64>,
}

/// Whether `word` is `full`, or at least `least` letters of it.
fn is(word: &str, full: &str, least: usize) -> bool {
    word.len() >= least && full.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word))
}

fn cannot(what: &str, advice: &str) -> Error {
    Error::new(format!("error: hpcq cannot honour {}", excerpt(what)), advice)
}

impl Command {
    pub fn parse(given: &Given, caller: &Caller) -> Result<Self, Error> {
        let Some((verb, rest)) = given.operands.split_first() else {
            return Err(Error::new("error: No command given", COMMANDS));
        };
        let hold = |held: bool| {
            let names = rest
                .iter()
                .map(|word| word.split_once('=').filter(|(key, _)| is(key, "jobid", 3)).map_or(&**word, |pair| pair.1));
            let fields = Map::from_iter([("hold".to_owned(), held.into())]);
            Self::change(&names.collect::<Vec<_>>().join(","), Change { fields, more_time: None })
        };
        match verb.as_str() {
            verb if is(verb, "show", 3) => Self::show(rest, caller),
            verb if is(verb, "hold", 4) || is(verb, "uhold", 5) => hold(true),
            verb if is(verb, "release", 3) => hold(false),
            verb if is(verb, "update", 1) => Self::update(rest, caller),
            verb if is(verb, "ping", 3) => Ok(Self::Ping),
            verb if is(verb, "requeuehold", 3) => {
                Err(cannot(verb, "a job is requeued only when it is preempted or loses a node; submit it again"))
            }
            verb if is(verb, "suspend", 3) || is(verb, "resume", 3) => Err(cannot(verb, "jobs cannot be suspended")),
            verb if is(verb, "top", 3) => Err(cannot(verb, "give your other jobs a higher Nice with scontrol update")),
            verb => Err(Error::new(format!("invalid keyword: {}", excerpt(verb)), COMMANDS)),
        }
    }

    fn show(words: &[String], caller: &Caller) -> Result<Self, Error> {
        let words = words.join(" ");
        let (entity, names) = words.split_once([' ', '=']).unwrap_or((&words, ""));
        let hosts = |text: &str| hostlist::expand(text).map_err(|error| invalid("hostlist", text, error.to_string()));
        let some_hosts = |text: &str| match hosts(text)? {
            hosts if hosts.is_empty() => Err(Error::new("host list is empty", "name some hosts, such as n[1-4]")),
            hosts => Ok(hosts),
        };
        if is(entity, "jobs", 1) || is(entity, "jobid", 1) {
            Ok(Self::ShowJobs(JobName::parse_list(names)?))
        } else if is(entity, "nodes", 1) || is(entity, "nodename", 1) {
            Ok(Self::ShowNodes(hosts(names)?))
        } else if is(entity, "partitions", 1) || is(entity, "partitionname", 1) {
            Ok(Self::ShowPartitions(
                names.split([',', ' ']).filter(|name| !name.is_empty()).map(String::from).collect(),
            ))
        } else if is(entity, "hostnames", 5) {
            let own = caller.variable("SLURM_JOB_NODELIST").or(caller.variable("SLURM_NODELIST"));
            let hosts = some_hosts(own.filter(|_| names.is_empty()).unwrap_or(names))?;
            Ok(Self::Print(hosts.join("\n") + "\n"))
        } else if is(entity, "hostlistsorted", 5) {
            let mut hosts = some_hosts(names)?;
            if !is(entity, "hostlist", 5) {
                hostlist::sort(&mut hosts);
            }
            Ok(Self::Print(hostlist::compress(&hosts) + "\n"))
        } else if is(entity, "reservations", 1) {
            Err(cannot("show reservation", "use kubectl get reservations"))
        } else {
            Err(Error::new(format!("invalid entity:{} for keyword:show", excerpt(entity)), COMMANDS))
        }
    }

    fn update(words: &[String], caller: &Caller) -> Result<Self, Error> {
        let (mut jobs, mut change, mut words) = ("", Change::default(), words.iter());
        while let Some(word) = words.next() {
            let (key, value) = match word.split_once('=') {
                Some(pair) => pair,
                None if is(word, "jobid", 3) => (word.as_str(), words.next().map_or("", String::as_str)),
                None => return Err(invalid("input", word, "write NAME=VALUE, such as TimeLimit=30")),
            };
            if is(key, "jobid", 3) { jobs = value } else { change.set(key, value, caller)? }
        }
        if change == Change::default() {
            return Err(Error::new("No changes specified", COMMANDS));
        }
        Self::change(jobs, change)
    }

    fn change(jobs: &str, change: Change) -> Result<Self, Error> {
        match JobName::parse_list(jobs)? {
            jobs if jobs.is_empty() => Err(Error::new("error: No job id given", COMMANDS)),
            jobs => Ok(Self::Change(jobs, change)),
        }
    }
}

impl Change {
    fn set(&mut self, key: &str, value: &str, caller: &Caller) -> Result<(), Error> {
        let as_sbatch = |long: &str| {
            let option = crate::sbatch::DIALECT.find(long, long)?;
            let setting = Setting::read(option, value, Origin::CommandLine);
            setting.map(|setting| setting.value).map_err(|error| invalid(&format!("{key} value"), value, error.advice))
        };
        // Both `TimeLimit+=10` and `TimeLimit=+10`.
        let (name, signed) =
            (key.trim_end_matches(['+', '-']), format!("{}{value}", key.trim_start_matches(char::is_alphabetic)));
        let (field, value) = match key {
            _ if is(name, "timelimit", 5) && signed.starts_with(['+', '-']) && value != "-1" => {
                let span = time::parse_span(&signed[1..]).map_err(|error| invalid(name, value, error.to_string()))?;
                self.more_time = Some(span.cast_signed() * if signed.starts_with('-') { -1 } else { 1 });
                return Ok(());
            }
            _ if is(key, "timelimit", 5) => ("time", as_sbatch("time")?),
            _ if is(key, "timemin", 5) => ("timeMin", as_sbatch("time-min")?),
            _ if is(key, "comment", 3) => ("comment", as_sbatch("comment")?),
            _ if is(key, "mailtype", 5) => ("mailType", as_sbatch("mail-type")?),
            _ if is(key, "mailuser", 5) => ("mailUser", as_sbatch("mail-user")?),
            _ if is(key, "nice", 2) => {
                ("nice", number(value).ok_or_else(|| invalid("Nice value", value, "write 0 or more"))?.into())
            }
            _ if is(key, "starttime", 2) || is(key, "eligibletime", 2) => {
                // In a spec `now` is the job's creation, so the moment is settled here.
                let is_relative = value.trim().to_ascii_lowercase().starts_with("now");
                let moment = || begin::moment(value, &caller.now).map(|moment| moment.to_string());
                let moment = if is_relative { moment() } else { begin::parse(value, &caller.now) };
                ("begin", moment.ok_or_else(|| invalid("time specification", value, begin::FORMS))?.into())
            }
            _ if is(key, "nodename", 4) || is(key, "partitionname", 10) || is(key, "reservationname", 12) => {
                return Err(cannot(key, "administrators change nodes, partitions and reservations with kubectl"));
            }
            _ => {
                let advice = "only TimeLimit, TimeMin, StartTime, Nice, Comment, MailType and MailUser can be changed";
                return Err(cannot(&format!("a change of {key}"), advice));
            }
        };
        self.fields.insert(field.into(), value);
        Ok(())
    }

    /// The job that `name` means among `records`, and the fields to lay over its spec.
    pub fn apply(&self, name: &JobName, records: &[Record]) -> Result<(Job, Value), Error> {
        let mut filter = Filter::default();
        filter.jobs.push(name.clone());
        let refuse = |cause: &str, advice: &str| Error::new(format!("{cause} for job {}", name.id), advice);
        let record = records.iter().rfind(|record| record.job.id <= name.id);
        let Some(record) = record.filter(|&record| !filter.rows(vec![record.clone()], false).is_empty()) else {
            return Err(refuse("Invalid job id specified", "it may have expired"));
        };
        let job = super::scancel::whole(&filter, record.clone())?;
        let job = job.ok_or_else(|| refuse("Job has already finished", "submit it again"))?;
        let is_timed =
            self.more_time.is_some() || ["time", "timeMin", "begin"].iter().any(|key| self.fields.contains_key(*key));
        if is_timed && record.parts.iter().any(|part| part.state != State::Pending && !part.state.is_finished()) {
            let advice = "an administrator can give a running job more time, with hpcq extend";
            return Err(refuse("Job is no longer pending execution", advice));
        }
        let mut fields = self.fields.clone();
        if let Some(more) = self.more_time {
            let waiting = record.parts.iter().find(|part| part.state == State::Pending);
            let limit = waiting.and_then(|part| part.time_limit_seconds?.checked_add_signed(more));
            let limit = limit.filter(|limit| *limit > 0);
            let limit =
                limit.ok_or_else(|| refuse("Invalid time limit", "give the whole limit, such as TimeLimit=30"))?;
            fields.insert("time".into(), time::format_padded(limit).into());
        }
        Ok((job, fields.into()))
    }
}
