//! `scontrol`: its commands, and the jobs that they are for.

use hpcq_protocol::records::{Job, Record, State};
use hpcq_types::text::{excerpt, number};
use hpcq_types::{IndexSet, hostlist};
use itertools::Itertools;

use super::given::{COMMON, UNFEDERATED, VERBOSE, abbreviates, hosts, unsupported};
use super::selection::tasks_named;
use super::show::Entity;
use super::steps::{StepName, Task};
use super::update::Change;
use super::{Caller, Given, JobName, Source, document, invalid};
use crate::options::definition::{option, refused};
use crate::options::{Definition, Error, Syntax};

pub const COMMANDS: &str = "Commands:
  show job [ID] | node [HOSTS] | partition [NAME] | reservation [NAME] | licenses [NAME] | config
  show step [ID[.STEP]]
  show hostnames [HOSTS] | hostlist NAMES | hostlistsorted NAMES
  hold IDS, uhold IDS, release IDS, each also with jobname=NAME
  requeue IDS, requeuehold IDS, top IDS
  suspend IDS, resume IDS, by an administrator
  update JobId=ID | JobName=NAME [UserID=USER]
    at any time, [JobName= ArrayTaskThrottle= Nice= Priority= Comment= WCKey= Extra= MailType= MailUser=]
    while it waits, [TimeLimit= TimeMin= StartTime= Deadline= Partition= QOS= Account= ReservationName=
      Dependency= Requeue= NumNodes= NumTasks= NumCPUs= TasksPerNode= CPUsPerTask= MinCPUsNode= MinMemoryNode=
      MinMemoryCPU= MinTmpDiskNode= Gres= TresPerNode= TresPerJob= TresPerTask= Licenses= Features= Prefer=
      ReqNodeList= ExcNodeList= Contiguous= OverSubscribe= ReqSockets= ReqCores= ReqThreads= CoreSpec=
      ThreadSpec= MCSLabel= WorkDir= StdOut= StdErr= StdIn=]
    for some waiting tasks of an array, [TimeLimit=]
    while it runs, fewer nodes by NumNodes or NodeList; and a longer TimeLimit, by an administrator
  update NodeName=HOSTS [State=DRAIN|RESUME Reason= Weight= Features=]
  create | update PartitionName=NAME [Nodes= State= MaxTime= and the other keys of slurm.conf]
  create | update ReservationName=NAME [StartTime= Duration= Nodes= NodeCnt= Users= Accounts= Flags=]
  delete PartitionName=NAME | ReservationName=NAME
  write batch_script ID [FILE|-], notify ID TEXT, wait_job ID
  listpids [ID[.STEP]] [NODE], listjobs [NODE], liststeps [NODE]
  completing, ping, version";

pub const SYNTAX: Syntax =
    Syntax { command: "scontrol", prefix: "SCONTROL_", tables: &[OPTIONS, document::OPTIONS, UNFEDERATED, COMMON] };

const OPTIONS: &[Definition] = &[
    option("all", "Every partition, as always").short('a'),
    option("details", "Add each job's HpcJob, and its CPUs and GPUs").short('d'),
    option("hide", "Leave out hidden partitions, of which there are none"),
    option("oneliner", "One line for each record").short('o'),
    option("quiet", "Print only errors and what was asked for, as always").short('Q'),
    option("future", "Also nodes in the state FUTURE, of which there are none").short('F'),
    VERBOSE,
    refused("uid", "you act as the user of your kubectl context").short('u').takes_text(),
];

/// What scontrol is to do. `Print` holds an answer that needs no cluster.
#[derive(Debug, PartialEq)]
pub enum Command {
    Print(String),
    /// `file` is `-` for standard output.
    WriteScript {
        job: JobName,
        file: String,
    },
    Notify(JobName, String),
    WaitFor(JobName),
    /// With no node, on the job's first.
    ListProcesses {
        name: StepName,
        node: Option<String>,
    },
    Show(Entity),
    Change(Vec<JobName>, Change),
    ChangeNamed(Named, Change),
    Requeue {
        names: Vec<JobName>,
        hold: bool,
    },
    Top(Vec<JobName>),
    Suspend(Vec<JobName>),
    Resume(Vec<JobName>),
}

/// The unfinished jobs that have a name.
#[derive(Debug, PartialEq)]
pub struct Named {
    name: String,
    /// Empty for any.
    users: Vec<String>,
}

impl Named {
    /// `may_change` says whose jobs the caller means, unless a user was named.
    pub fn find(&self, records: &[Record], may_change: impl Fn(&Job) -> bool) -> Result<Vec<JobName>, Error> {
        let is_meant = |Record { job, parts, .. }: &&Record| {
            job.name == self.name
                && parts.iter().any(|part| !part.state.is_finished())
                && if self.users.is_empty() { may_change(job) } else { job.user.is_among(&self.users) }
        };
        let jobs: Vec<_> = records.iter().filter(is_meant).map(|it| JobName { id: it.job.id, indexes: None }).collect();
        let none =
            || Error::new(format!("error: No jobs with name '{}'", excerpt(&self.name)), "squeue --me lists yours");
        if jobs.is_empty() { Err(none()) } else { Ok(jobs) }
    }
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
        let change = |change| match rest.iter().exactly_one().ok().and_then(|word| word.split_once('=')) {
            Some((key, name)) if abbreviates(key, "jobname", 4) || abbreviates(key, "name", 2) => {
                Ok(Self::ChangeNamed(Named { name: name.into(), users: Vec::new() }, change))
            }
            _ => Ok(Self::Change(jobs()?, change)),
        };
        let own_tasks = |names: Vec<JobName>| names.into_iter().map(|name| as_own_task(name, caller)).collect();
        let is = |full, least| abbreviates(verb, full, least);
        match verb {
            _ if is("show", 3) => Self::show(rest, caller),
            _ if is("hold", 4) => change(Change::hold(true)),
            _ if is("uhold", 5) => change(Change::hold_for_owner()),
            _ if is("release", 3) => change(Change::hold(false)),
            _ if is("update", 1) => Self::update(rest, caller),
            _ if is("ping", 3) => Ok(Self::Show(Entity::Ping)),
            _ if is("requeue", 3) => Ok(Self::Requeue { names: own_tasks(jobs()?), hold: false }),
            _ if is("requeuehold", 8) => Ok(Self::Requeue { names: own_tasks(jobs()?), hold: true }),
            _ if is("suspend", 3) => Ok(Self::Suspend(jobs()?)),
            _ if is("resume", 3) => Ok(Self::Resume(jobs()?)),
            _ if is("top", 3) => Ok(Self::Top(jobs()?)),
            _ if is("version", 4) => Ok(Self::Print(crate::VERSION.into())),
            _ if is("help", 2) => Ok(Self::Print(format!("{COMMANDS}\n"))),
            _ if is("completing", 2) => Ok(Self::Show(Entity::Completing)),
            _ if is("write", 5) => Self::write(rest),
            _ if is("notify", 1) => match rest {
                [job, text @ ..] if !text.is_empty() => Ok(Self::Notify(JobName::parse(job)?, text.join(" "))),
                _ => Err(too_few(verb)),
            },
            _ if is("wait_job", 2) => Ok(Self::WaitFor(JobName::parse(rest.first().ok_or_else(|| too_few(verb))?)?)),
            _ if is("listpids", 1) => Self::list_processes(rest, caller),
            _ if is("listjobs", 5) || is("liststeps", 5) => {
                let outside = || Error::new("No job steps exist on this node.", "name one of the cluster's nodes");
                let node = rest.first().map(String::as_str).or(caller.node()).ok_or_else(outside)?;
                Ok(Self::Show(Entity::OnNode { node: node.into(), steps: is("liststeps", 5) }))
            }
            _ => Err(Error::new(format!("invalid keyword: {}", excerpt(verb)), COMMANDS)),
        }
    }

    fn write(words: &[String]) -> Result<Self, Error> {
        match words {
            [what, ..] if !abbreviates(what, "batch_script", 5) => {
                Err(unsupported(what, "it writes only batch_script"))
            }
            [_, job, file @ ..] if file.len() < 2 => {
                let job = JobName::parse(job)?;
                Ok(Self::WriteScript { file: file.first().cloned().unwrap_or(format!("slurm-{}.sh", job.id)), job })
            }
            [_, _, ..] => Err(Error::new("too many arguments for keyword:write", COMMANDS)),
            _ => Err(too_few("write")),
        }
    }

    fn list_processes(words: &[String], caller: &Caller) -> Result<Self, Error> {
        let outside = || Error::new("No job steps exist on this node.", "name a job, such as listpids 41");
        let own = caller.variable("SLURM_JOB_ID");
        let text = words.first().map(String::as_str).filter(|text| *text != "*").or(own).ok_or_else(outside)?;
        let bad = || Error::new(format!("{:?} does not look like a jobid", excerpt(text)), "write 41 or 41.0");
        let name = StepName::parse(text).ok_or_else(bad)?;
        let here = caller.node().filter(|_| own.and_then(number) == Some(name.job.id));
        Ok(Self::ListProcesses { name, node: words.get(1).map(String::as_str).or(here).map(String::from) })
    }

    fn show(words: &[String], caller: &Caller) -> Result<Self, Error> {
        let words = words.join(" ");
        let (entity, names) = words.split_once([' ', '=']).unwrap_or((&words, ""));
        let some_hosts = |text: &str| match hosts("hostlist", text)? {
            hosts if hosts.is_empty() => {
                Err(Error::new("error: host list is empty", "name some hosts, such as n[1-4]"))
            }
            hosts => Ok(hosts),
        };
        let own_hosts = caller.variable("SLURM_JOB_NODELIST").or(caller.variable("SLURM_NODELIST"));
        let own_hosts = own_hosts.filter(|_| names.is_empty());
        let listed = || names.split([',', ' ']).filter(|name| !name.is_empty()).map(String::from).collect();
        let is = |full, least| abbreviates(entity, full, least);
        Ok(match entity {
            _ if is("jobs", 1) || is("jobid", 1) => {
                let headline = "scontrol_print_job error: Invalid job id specified".into();
                Self::Show(Entity::Jobs(JobName::parse_list(names).map_err(|error| Error { headline, ..error })?))
            }
            _ if is("steps", 1) || is("stepid", 1) => {
                let call = format!("scontrol_print_step: slurm_get_job_steps({})", excerpt(names));
                let bad = || Error::new(format!("error: {call} failed: JobID can not be zero"), "write 41 or 41.0");
                Self::Show(Entity::Steps(
                    (!names.is_empty()).then(|| StepName::parse(names).ok_or_else(bad)).transpose()?,
                ))
            }
            _ if is("federation", 1) => Self::Print(String::new()),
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
        let mut users = Vec::new();
        while let Some(word) = words.next() {
            let (key, value) = match word.split_once('=') {
                Some(pair) => pair,
                None if abbreviates(word, "jobid", 3) => (word.as_str(), words.next().map_or("", String::as_str)),
                None => return Err(invalid("input", word, "write NAME=VALUE, such as TimeLimit=30")),
            };
            match key {
                _ if abbreviates(key, "jobid", 3) => jobs = value,
                _ if abbreviates(key, "userid", 3) => users = vec![value.to_owned()],
                _ => change.set(key, value, caller)?,
            }
        }
        let name = if jobs.is_empty() { change.take_job_name() } else { None };
        if name.is_none() && !users.is_empty() {
            return Err(unsupported("UserID", "it goes with JobName, and not with JobId"));
        }
        if change == Change::default() {
            return Err(Error::new("No changes specified", COMMANDS));
        }
        match name {
            Some(name) => Ok(Self::ChangeNamed(Named { name, users }, change)),
            None if change.is_of_nodes() => {
                Ok(Self::Change(some_jobs(jobs)?.into_iter().map(|name| as_own_task(name, caller)).collect(), change))
            }
            None => Ok(Self::Change(some_jobs(jobs)?, change)),
        }
    }
}

fn too_few(verb: &str) -> Error {
    Error::new(format!("too few arguments for keyword:{}", excerpt(verb)), COMMANDS)
}

/// The script of a job in the queue. As in Slurm, a failure leaves the exit code 0.
pub async fn script<Api: Source>(queue: &Api, name: &JobName) -> Result<Vec<u8>, Api::Error> {
    let failed = |cause: &str, advice: &str| Error {
        exit_code: 0,
        ..Error::new(format!("job script retrieval failed: {cause}"), advice)
    };
    let records = queue.records(std::slice::from_ref(name), true).await?;
    let (job, _) = tasks_named(name, &records).map_err(|_| failed("Invalid job id specified", "try sacct -B -j"))?;
    if !job.batch {
        return Err(failed("Invalid job id specified", "this job has no script").into());
    }
    Ok(queue
        .script(&job)
        .await?
        .ok_or_else(|| failed("Invalid user id", "only its owner and administrators may read it"))?)
}

/// The running task that is to get a message.
pub fn to_notify(name: &JobName, records: &[Record]) -> Result<Vec<Task>, Error> {
    let failed = |cause: &str, advice: &str| Error::new(format!("job notify failure: {cause}"), advice);
    match Task::named(name, records) {
        tasks if tasks.is_empty() => Err(failed("Invalid job id specified", "squeue --me lists your jobs")),
        tasks if tasks.iter().all(|task| task.state == State::Running) => Ok(tasks),
        _ => Err(failed("Requested operation is presently disabled", "only a running job takes a message")),
    }
}

/// For `wait_job`: whether its nodes are ready. It fails if they never will be.
pub fn is_ready(name: &JobName, records: &[Record]) -> Result<bool, Error> {
    match Task::named(name, records).first().map(|task| task.state) {
        Some(State::Pending | State::Configuring) => Ok(false),
        Some(State::Running | State::Suspended) => Ok(true),
        _ => Err(Error::new(format!("Problem running job {}", name.id), "it has ended, or there is no such job")),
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
