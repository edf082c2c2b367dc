//! `scontrol`: its commands, and the jobs that they are for.

use hpcq_types::text::{excerpt, number};
use hpcq_types::{IndexSet, hostlist};

use super::given::{COMMON, JSON, ONE_CLUSTER, abbreviates, hosts, unsupported};
use super::show::Entity;
use super::update::Change;
use super::{Caller, Given, JobName, invalid};
use crate::options::definition::{ignored, option, refused};
use crate::options::{Definition, Error, Syntax};

pub const COMMANDS: &str = "Commands:
  show job [ID] | node [HOSTS] | partition [NAME] | reservation [NAME] | licenses [NAME] | config
  show hostnames [HOSTS] | hostlist NAMES | hostlistsorted NAMES
  hold IDS, uhold IDS, release IDS, requeue IDS, requeuehold IDS, top IDS
  suspend IDS, resume IDS, by an administrator
  update JobId=ID [JobName= ArrayTaskThrottle= Nice= Priority= Comment= MailType= MailUser=]
    while it waits, [TimeLimit= TimeMin= StartTime= Partition= QOS= Account= Dependency= Requeue=]
    while it runs, a longer TimeLimit, by an administrator
  update NodeName=HOSTS [State=DRAIN|RESUME Reason= Weight= Features=]
  create | update PartitionName=NAME [Nodes= State= MaxTime= and the other keys of slurm.conf]
  create | update ReservationName=NAME [StartTime= Duration= Nodes= NodeCnt= Users= Accounts= Flags=]
  delete PartitionName=NAME | ReservationName=NAME
  ping";

pub const SYNTAX: Syntax = Syntax { command: "scontrol", prefix: "SCONTROL_", tables: &[OPTIONS, COMMON] };

const OPTIONS: &[Definition] = &[
    option("all", "Every partition, as always").short('a'),
    option("details", "Add the CPUs and GPUs of your own jobs").short('d'),
    option("hide", "Leave out hidden partitions, of which there are none"),
    JSON,
    option("oneliner", "One line for each record").short('o'),
    option("quiet", "Print only errors and what was asked for, as always").short('Q'),
    ignored("verbose", "there is no more to tell").short('v'),
    refused("federation", ONE_CLUSTER),
    refused("sibling", ONE_CLUSTER),
    refused("uid", "you act as the user of your kubectl context").short('u').takes_text(),
];

/// What scontrol is to do. `Print` holds an answer that needs no cluster.
#[derive(Debug, PartialEq)]
pub enum Command {
    Print(String),
    Ping,
    Show(Entity),
    Change(Vec<JobName>, Change),
    Requeue { names: Vec<JobName>, hold: bool },
    Top(Vec<JobName>),
    Suspend(Vec<JobName>),
    Resume(Vec<JobName>),
}

impl Command {
    pub fn parse(given: &Given, caller: &Caller) -> Result<Self, Error> {
        let Some((verb, rest)) = given.operands.split_first() else {
            return Err(Error::new("error: No command given", COMMANDS));
        };
        let jobs = || {
            let names = rest.iter().map(|word| {
                word.split_once('=').filter(|(key, _)| abbreviates(key, "jobid", 3)).map_or(&**word, |pair| pair.1)
            });
            some_jobs(&names.collect::<Vec<_>>().join(","))
        };
        let own_tasks = |names: Vec<JobName>| names.into_iter().map(|name| as_own_task(name, caller)).collect();
        let is = |full, least| abbreviates(verb, full, least);
        let script = "for a job's script, use kubectl get hpcjob NAME -o jsonpath={.spec.script}";
        match verb {
            _ if is("show", 3) => Self::show(rest, caller),
            _ if is("hold", 4) => Ok(Self::Change(jobs()?, Change::hold(true))),
            _ if is("uhold", 5) => Ok(Self::Change(jobs()?, Change::hold_for_owner())),
            _ if is("release", 3) => Ok(Self::Change(jobs()?, Change::hold(false))),
            _ if is("update", 1) => Self::update(rest, caller),
            _ if is("ping", 3) => Ok(Self::Ping),
            _ if is("requeue", 3) => Ok(Self::Requeue { names: own_tasks(jobs()?), hold: false }),
            _ if is("requeuehold", 8) => Ok(Self::Requeue { names: own_tasks(jobs()?), hold: true }),
            _ if is("suspend", 3) => Ok(Self::Suspend(jobs()?)),
            _ if is("resume", 3) => Ok(Self::Resume(jobs()?)),
            _ if is("top", 3) => Ok(Self::Top(jobs()?)),
            _ if is("write", 5) => Err(unsupported(verb, script)),
            _ => Err(Error::new(format!("invalid keyword: {}", excerpt(verb)), COMMANDS)),
        }
    }

    fn show(words: &[String], caller: &Caller) -> Result<Self, Error> {
        let words = words.join(" ");
        let (entity, names) = words.split_once([' ', '=']).unwrap_or((&words, ""));
        let some_hosts = |text: &str| match hosts("hostlist", text)? {
            hosts if hosts.is_empty() => Err(Error::new("host list is empty", "name some hosts, such as n[1-4]")),
            hosts => Ok(hosts),
        };
        let own_hosts = caller.variable("SLURM_JOB_NODELIST").or(caller.variable("SLURM_NODELIST"));
        let own_hosts = own_hosts.filter(|_| names.is_empty());
        let listed = || names.split([',', ' ']).filter(|name| !name.is_empty()).map(String::from).collect();
        let is = |full, least| abbreviates(entity, full, least);
        Ok(match entity {
            _ if is("jobs", 1) || is("jobid", 1) => Self::Show(Entity::Jobs(JobName::parse_list(names)?)),
            _ if is("nodes", 1) || is("nodename", 1) => Self::Show(Entity::Nodes(hosts("hostlist", names)?)),
            _ if is("partitions", 1) || is("partitionname", 1) => Self::Show(Entity::Partitions(listed())),
            _ if is("reservations", 1) || is("reservationname", 1) => Self::Show(Entity::Reservations(listed())),
            _ if is("licenses", 1) => Self::Show(Entity::Licenses(listed())),
            _ if is("config", 1) && names.is_empty() => Self::Show(Entity::Config),
            _ if is("hostnames", 5) => Self::Print(some_hosts(own_hosts.unwrap_or(names))?.join("\n") + "\n"),
            _ if is("hostlist", 5) => Self::Print(hostlist::compress(&some_hosts(names)?) + "\n"),
            _ if is("hostlistsorted", 5) => {
                let mut hosts = some_hosts(names)?;
                hostlist::sort(&mut hosts);
                Self::Print(hostlist::compress(&hosts) + "\n")
            }
            _ => return Err(Error::new(format!("invalid entity:{} for keyword:show", excerpt(entity)), COMMANDS)),
        })
    }

    fn update(words: &[String], caller: &Caller) -> Result<Self, Error> {
        let (mut jobs, mut change, mut words) = ("", Change::default(), words.iter());
        while let Some(word) = words.next() {
            let (key, value) = match word.split_once('=') {
                Some(pair) => pair,
                None if abbreviates(word, "jobid", 3) => (word.as_str(), words.next().map_or("", String::as_str)),
                None => return Err(invalid("input", word, "write NAME=VALUE, such as TimeLimit=30")),
            };
            if abbreviates(key, "jobid", 3) { jobs = value } else { change.set(key, value, caller)? }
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

/// Narrows a name to the caller's own task. An array's first task has the array's id, but by
/// `scontrol requeue $SLURM_JOB_ID` it does not mean the others.
fn as_own_task(name: JobName, caller: &Caller) -> JobName {
    let is_own = |variable| caller.variable(variable).and_then(number) == Some(name.id);
    let index = caller.variable("SLURM_ARRAY_TASK_ID").and_then(|index| index.parse::<u32>().ok());
    let own = index.filter(|_| is_own("SLURM_JOB_ID") && is_own("SLURM_ARRAY_JOB_ID"));
    JobName { indexes: name.indexes.or(own.map(|index| IndexSet::from([index]))), ..name }
}
