//! `scancel`

use hpcq_protocol::records::{Record, State};
use hpcq_types::signal;
use hpcq_types::text::excerpt;

use super::filter::Filter;
use super::given::{COMMON, ONE_CLUSTER, valued};
use super::selection::{Choice, choose, find};
use super::{Caller, Given, JobName};
use crate::options::definition::{option, refused};
use crate::options::{Definition, Error, Syntax};

/// The exit code for another user's job: Slurm's error number, modulo 256.
pub const ACCESS_DENIED: u8 = 210;
const KILL: i32 = 9;

pub const SYNTAX: Syntax = Syntax { command: "scancel", prefix: "SCANCEL_", tables: &[OPTIONS, COMMON] };

const OPTIONS: &[Definition] = &[
    valued("account", 'A', "NAME", "Only jobs of this account").variable("ACCOUNT"),
    option("batch", "Send the signal to the script's shell only").short('b'),
    option("ctld", "Go through the controller, as always"),
    option("full", "Send the signal to the script and its children too").short('f'),
    option("interactive", "Ask about each job").short('i'),
    option("jobname", "The same as --name").takes_text().key("name"),
    option("me", "Only your own jobs"),
    valued("name", 'n', "NAME", "Only jobs with this name").variable("NAME"),
    valued("nodelist", 'w', "HOSTS", "Only jobs on these nodes"),
    valued("partition", 'p', "NAME", "Only jobs in this partition").variable("PARTITION"),
    valued("qos", 'q', "NAME", "Only jobs with this QOS").variable("QOS"),
    option("quiet", "Say nothing of jobs that have ended, as without --verbose").short('Q'),
    valued("reservation", 'R', "NAME", "Only jobs in this reservation"),
    valued("signal", 's', "SIGNAL", "Send this signal to the tasks of steps, and let the job run on"),
    valued("state", 't', "STATE", "Only jobs in this state").variable("STATE").key("states"),
    valued("user", 'u', "USER", "Only jobs of this login, namespace or uid").variable("USER"),
    option("verbose", "Name each job that is cancelled").short('v'),
    refused("hurry", "hpcq has no burst buffers").short('H'),
    refused("sibling", ONE_CLUSTER).takes_text(),
    refused("wckey", "hpcq has no workload keys").takes_text(),
];

pub struct Scancel {
    filter: Filter,
    /// To send in place of a cancellation.
    pub signal: Option<i32>,
}

impl Scancel {
    pub fn new(given: &Given, caller: &Caller) -> Result<Self, Error> {
        let mut filter = Filter::new(given, caller)?;
        // An empty value, as from an unset variable, must not widen the choice to every job.
        let keys = ["account", "name", "nodelist", "partition", "qos", "reservation", "states", "user"];
        if let Some(key) = keys.into_iter().find(|key| given.has(key) && given.list(key).is_empty()) {
            return Err(Error::new(format!("error: The {key} to cancel by is empty"), "give it a value"));
        }
        let lacks_ids = filter.jobs.is_empty();
        if lacks_ids && (!given.operands.is_empty() || !given.has("me") && !keys.iter().any(|key| given.has(key))) {
            return Err(Error::new("error: No job identification provided", "give job ids, or a filter such as --me"));
        }
        if lacks_ids && filter.users.is_empty() {
            filter.namespace = Some(caller.namespace.clone());
        }
        let signal = given.text("signal").map(|name| {
            signal::parse(name).map_err(|advice| Error::new(format!("Unknown job signal: {}", excerpt(name)), advice))
        });
        // As in Slurm, KILL is what cancels a job.
        Ok(Self { filter, signal: signal.transpose()?.filter(|signal| *signal != KILL) })
    }

    pub fn jobs(&self) -> &[JobName] {
        &self.filter.jobs
    }

    /// The unfinished tasks that are meant. Only those with nodes can have a signal.
    pub fn choose(&self, records: Vec<Record>) -> Vec<Choice> {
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
            !Self { filter, signal: self.signal }.choose(vec![record.clone()]).is_empty()
        };
        let named = self.filter.jobs.iter().filter(|_| self.signal.is_some());
        named.filter(|name| !is_reached(name)).map(|name| name.id).collect()
    }
}
