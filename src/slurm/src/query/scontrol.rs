//! `scontrol`: its commands, and the jobs that they are for.

use hpcq_protocol::records::{Job, Record};
use hpcq_types::text::{excerpt, number};
use hpcq_types::{IndexSet, hostlist};

use super::given::{COMMON, JSON, ONE_CLUSTER};
use super::rows::Filter;
use super::scancel::tasks_of;
use super::update::Change;
use super::{Caller, Given, JobName, invalid};
use crate::options::table::{ignored, option, refused};
use crate::options::{Dialect, Error, Spec};

pub const COMMANDS: &str = "Commands:
  show job [ID] | node [HOSTS] | partition [NAME] | reservation [NAME] | config
  show hostnames [HOSTS] | hostlist NAMES | hostlistsorted NAMES
  hold IDS, release IDS, requeue IDS, requeuehold IDS
  update JobId=ID [JobName= ArrayTaskThrottle= Nice= Comment= MailType= MailUser=]
    while it waits, [TimeLimit= TimeMin= StartTime= Partition= QOS= Account= Dependency= Requeue=]
    while it runs, a longer TimeLimit, by an administrator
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
    ShowReservations(Vec<String>),
    ShowConfig,
    Change(Vec<JobName>, Change),
    Requeue {
        names: Vec<JobName>,
        hold: bool,
    },
}

/// Whether `word` is `full`, or at least `least` letters of it.
pub(super) fn is(word: &str, full: &str, least: usize) -> bool {
    word.len() >= least && full.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word))
}

pub(super) fn cannot(what: &str, advice: &str) -> Error {
    Error::new(format!("error: hpcq cannot honour {}", excerpt(what)), advice)
}

impl Command {
    pub fn parse(given: &Given, caller: &Caller) -> Result<Self, Error> {
        let Some((verb, rest)) = given.operands.split_first() else {
            return Err(Error::new("error: No command given", COMMANDS));
        };
        let jobs = || {
            let names = rest
                .iter()
                .map(|word| word.split_once('=').filter(|(key, _)| is(key, "jobid", 3)).map_or(&**word, |pair| pair.1));
            some_jobs(&names.collect::<Vec<_>>().join(","))
        };
        let hold = |held| Ok(Self::Change(jobs()?, Change::hold(held)));
        let requeue = |hold| {
            Ok(Self::Requeue { names: jobs()?.into_iter().map(|name| as_own_task(name, caller)).collect(), hold })
        };
        match verb.as_str() {
            verb if is(verb, "show", 3) => Self::show(rest, caller),
            verb if is(verb, "hold", 4) || is(verb, "uhold", 5) => hold(true),
            verb if is(verb, "release", 3) => hold(false),
            verb if is(verb, "update", 1) => Self::update(rest, caller),
            verb if is(verb, "ping", 3) => Ok(Self::Ping),
            verb if is(verb, "requeue", 3) => requeue(false),
            verb if is(verb, "requeuehold", 8) => requeue(true),
            verb if is(verb, "suspend", 3) || is(verb, "resume", 3) => Err(cannot(verb, "jobs cannot be suspended")),
            verb if is(verb, "top", 3) => Err(cannot(verb, "give your other jobs a higher Nice with scontrol update")),
            verb if is(verb, "write", 5) => {
                Err(cannot(verb, "for a job's script, use kubectl get hpcjob NAME -o jsonpath={.spec.script}"))
            }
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
        let listed = || names.split([',', ' ']).filter(|name| !name.is_empty()).map(String::from).collect();
        if is(entity, "jobs", 1) || is(entity, "jobid", 1) {
            Ok(Self::ShowJobs(JobName::parse_list(names)?))
        } else if is(entity, "nodes", 1) || is(entity, "nodename", 1) {
            Ok(Self::ShowNodes(hosts(names)?))
        } else if is(entity, "partitions", 1) || is(entity, "partitionname", 1) {
            Ok(Self::ShowPartitions(listed()))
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
        } else if is(entity, "reservations", 1) || is(entity, "reservationname", 1) {
            Ok(Self::ShowReservations(listed()))
        } else if is(entity, "config", 1) && names.is_empty() {
            Ok(Self::ShowConfig)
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
        Ok(Self::Change(some_jobs(jobs)?, change))
    }
}

fn some_jobs(list: &str) -> Result<Vec<JobName>, Error> {
    let jobs = JobName::parse_list(list)?;
    if jobs.is_empty() { Err(Error::new("error: No job id given", COMMANDS)) } else { Ok(jobs) }
}

/// The first task of an array has the array's id, and its `scontrol requeue $SLURM_JOB_ID` does not mean the others.
fn as_own_task(name: JobName, caller: &Caller) -> JobName {
    let is_own = |variable| caller.variable(variable).and_then(number) == Some(name.id);
    let index = caller.variable("SLURM_ARRAY_TASK_ID").and_then(|index| index.parse::<u32>().ok());
    let own = index.filter(|_| is_own("SLURM_JOB_ID") && is_own("SLURM_ARRAY_JOB_ID"));
    JobName { indexes: name.indexes.or(own.map(|index| IndexSet::from([index]))), ..name }
}

/// The record that `name` means, and a filter for the tasks that it names.
pub(super) fn find<'a>(name: &JobName, records: &'a [Record]) -> Result<(&'a Record, Filter), Error> {
    let mut filter = Filter::default();
    filter.jobs.push(name.clone());
    let record = records.iter().rfind(|record| record.job.id <= name.id);
    let record = record.filter(|&record| !filter.rows(vec![record.clone()], false).is_empty());
    let unknown = || Error::new(format!("Invalid job id specified for job {}", name.id), "it may have expired");
    Ok((record.ok_or_else(unknown)?, filter))
}

/// Finished ones too.
pub fn tasks_named(name: &JobName, records: &[Record]) -> Result<(Job, IndexSet), Error> {
    let (record, filter) = find(name, records)?;
    Ok((record.job.clone(), tasks_of(&filter, record.clone())))
}
