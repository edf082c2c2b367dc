//! `scancel`

use super::given::{COMMON, ONE_CLUSTER, valued};
use super::records::{Job, Record};
use super::rows::{Filter, indexes};
use super::{Caller, Given};
use crate::options::table::{option, refused};
use crate::options::{Dialect, Error, Spec};

/// Slurm's number for a refusal, less the multiples of 256 that an exit code cannot hold.
pub const ACCESS_DENIED: u8 = 210;

pub const DIALECT: Dialect = Dialect { command: "scancel", prefix: "SCANCEL_", tables: &[OPTIONS, COMMON] };

const OPTIONS: &[Spec] = &[
    valued("account", 'A', "NAME", "Only jobs of this account").variable("ACCOUNT"),
    option("batch", "Stop the script too, as always").short('b'),
    option("ctld", "Go through the controller, as always"),
    option("full", "Stop the script and its children too, as always").short('f'),
    option("interactive", "Ask about each job").short('i'),
    option("jobname", "The same as --name").valued().key("name"),
    option("me", "Only your own jobs"),
    valued("name", 'n', "NAME", "Only jobs with this name").variable("NAME"),
    valued("nodelist", 'w', "HOSTS", "Only jobs on these nodes"),
    valued("partition", 'p', "NAME", "Only jobs in this partition").variable("PARTITION"),
    valued("qos", 'q', "NAME", "Only jobs with this QOS").variable("QOS"),
    option("quiet", "Say nothing of jobs that have ended, as without --verbose").short('Q'),
    valued("reservation", 'R', "NAME", "Only jobs in this reservation"),
    valued("state", 't', "STATE", "Only jobs in this state").variable("STATE").key("states"),
    valued("user", 'u', "USER", "Only jobs of this login, namespace or uid").variable("USER"),
    option("verbose", "Name each job that is cancelled").short('v'),
    refused("hurry", "hpcq has no burst buffers").short('H'),
    refused("sibling", ONE_CLUSTER).valued(),
    refused("signal", "a job cannot be sent a signal on request; run kill through hpcq shell, or use sbatch --signal")
        .short('s')
        .valued(),
    refused("wckey", "hpcq has no workload keys").valued(),
];

pub struct Scancel(Filter);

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
        Ok(Self(filter))
    }

    pub fn ids(&self) -> Vec<u64> {
        self.0.ids()
    }

    /// The unfinished jobs that are meant. An array of which only a part is meant is an error.
    pub fn choose(&self, records: Vec<Record>) -> Vec<Result<Job, Error>> {
        records.into_iter().filter_map(|record| whole(&self.0, record).transpose()).collect()
    }
}

/// The job, if the filter takes all of its unfinished tasks; `None` if it takes none.
pub(super) fn whole(filter: &Filter, mut record: Record) -> Result<Option<Job>, Error> {
    record.parts.retain(|part| !part.state.is_finished());
    let (job, unfinished) =
        (record.job.clone(), record.parts.iter().map(|part| indexes(&part.indexes).len()).sum::<u64>());
    match filter.rows(vec![record], false).iter().map(|row| row.tasks.len()).sum::<u64>() {
        0 => Ok(None),
        chosen if chosen == unfinished => Ok(Some(job)),
        chosen => Err(Error::new(
            format!("error: hpcq cannot act on single tasks of array {}", job.id),
            format!("{chosen} of its {unfinished} unfinished tasks were chosen; give {} alone, for all", job.id),
        )),
    }
}
