//! `sacct`

use hpcq_protocol::records::{Record, State};
use hpcq_types::text::excerpt;
use jiff::Timestamp;

use super::filter::{Filter, indexes};
use super::given::{COMMON, JSON, ONE_CLUSTER, valued};
use super::job_fields::PRIVATE;
use super::row::{Row, to_json};
use super::sacct_fields::{FIELDS, Line};
use super::table::{self, Table};
use super::{Caller, Given, JobName, invalid};
use crate::options::definition::{ignored, option, refused};
use crate::options::{Definition, Error, Origin, Syntax, Warning, begin};

const DEFAULT: &str = "JobID,JobName,Partition,Account,AllocCPUS,State,ExitCode";
const BRIEF: &str = "JobID,State,ExitCode";
const LONG: &str = "JobID,JobIDRaw,JobName,Partition,MaxVMSize,MaxVMSizeNode,MaxVMSizeTask,AveVMSize,MaxRSS,MaxRSSNode,\
    MaxRSSTask,AveRSS,MaxPages,MaxPagesNode,MaxPagesTask,AvePages,MinCPU,MinCPUNode,MinCPUTask,AveCPU,NTasks,AllocCPUS,\
    Elapsed,State,ExitCode,AveCPUFreq,ReqCPUFreqMin,ReqCPUFreqMax,ReqCPUFreqGov,ReqMem,ConsumedEnergy,MaxDiskRead,\
    MaxDiskReadNode,MaxDiskReadTask,AveDiskRead,MaxDiskWrite,MaxDiskWriteNode,MaxDiskWriteTask,AveDiskWrite,ReqTRES,\
    AllocTRES,TRESUsageInAve,TRESUsageInMax,TRESUsageInMaxNode,TRESUsageInMaxTask,TRESUsageInMin,TRESUsageInMinNode,\
    TRESUsageInMinTask,TRESUsageInTot,TRESUsageOutMax,TRESUsageOutMaxNode,TRESUsageOutMaxTask,TRESUsageOutAve,\
    TRESUsageOutTot";
/// Fields that a finished task of an array has only if its pods are read.
const FROM_PODS: [&str; 11] = [
    "AllocNodes",
    "AllocTRES",
    "CPUTime",
    "CPUTimeRAW",
    "Elapsed",
    "ElapsedRaw",
    "End",
    "ExitCode",
    "NodeList",
    "Reserved",
    "Start",
];
const USE_FORMAT: &str = "print that field with --format, and filter the lines";

pub const SYNTAX: Syntax = Syntax { command: "sacct", prefix: "SACCT_", tables: &[OPTIONS, table::OPTIONS, COMMON] };

const OPTIONS: &[Definition] = &[
    valued("accounts", 'A', "NAMES", "Only jobs of these accounts").key("account"),
    option("allclusters", "Every cluster, which is this one").short('L'),
    option("allocations", "No lines for scripts").short('X'),
    option("allusers", "Everybody's jobs").short('a'),
    option("brief", "Only the id, the state and the exit code").short('b'),
    option("delimiter", "What --parsable puts in place of |").takes_text(),
    valued("endtime", 'E', "TIME", "Only jobs from before then"),
    option("fields", "The same as --format").takes_text().key("format"),
    valued("jobs", 'j', "IDS", "Only these jobs, such as 41,42_3,43.batch"),
    JSON,
    option("long", "More fields").short('l'),
    option("name", "Only jobs with these names").takes_text(),
    option("noconvert", "Memory in megabytes"),
    valued("nodelist", 'N', "HOSTS", "Only jobs on these nodes"),
    valued("partition", 'r', "NAMES", "Only jobs in these partitions"),
    valued("qos", 'q', "NAMES", "Only jobs with these QOSes"),
    valued("starttime", 'S', "TIME", "Only jobs from after then, such as now-2days; by default midnight"),
    valued("state", 's', "STATES", "Only jobs that were in these states in that time").key("states"),
    option("uid", "The same as --user").takes_text().key("user"),
    option("units", "Memory in K, M, G, T or P").takes_text(),
    valued("user", 'u', "USERS", "Only jobs of these logins, namespaces or uids"),
    ignored("duplicates", "only a job's last attempt is kept").short('D'),
    ignored("verbose", "there is no more to tell").short('v'),
    refused("associations", "use --accounts and --user").short('x').takes_text(),
    refused("batch-script", "use kubectl get hpcjob NAME -o jsonpath={.spec.script}").short('B'),
    refused("completion", "hpcq has no job completion log").short('c'),
    refused("constraints", USE_FORMAT).short('C').takes_text(),
    refused("federation", ONE_CLUSTER),
    refused("file", "hpcq has no job completion log").short('f').takes_text(),
    refused("gid", USE_FORMAT).short('g').takes_text(),
    refused("group", USE_FORMAT).takes_text(),
    refused("ncpus", USE_FORMAT).short('I').takes_text(),
    refused("nnodes", USE_FORMAT).short('i').takes_text(),
    refused("reason", USE_FORMAT).short('R').takes_text(),
    refused("timelimit-max", USE_FORMAT).short('K').takes_text(),
    refused("timelimit-min", USE_FORMAT).short('k').takes_text(),
    refused("truncate", "times are always the job's own").short('T'),
    refused("wckeys", "hpcq has no workload keys").short('W').takes_text(),
    refused("yaml", "use --json"),
];

pub fn fields() -> String {
    table::list_fields(FIELDS)
}

pub struct Sacct {
    filter: Filter,
    /// Those of the filter's jobs that were named with no step.
    whole: Vec<JobName>,
    /// Those that were named with no step, or with `.batch`.
    scripts: Vec<JobName>,
    states: Option<Vec<State>>,
    table: Table<Line>,
    json: bool,
    with_scripts: bool,
    unit: Option<char>,
    since: Option<Timestamp>,
    /// Whether `since` was asked for.
    has_start: bool,
    until: Option<Timestamp>,
    pub warnings: Vec<Warning>,
}

impl Sacct {
    pub fn new(given: &Given, caller: &Caller) -> Result<Self, Error> {
        given.without_operands()?;
        let (mut jobs, mut whole, mut scripts, mut warnings) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for item in JobName::split_list(&given.joined("jobs")) {
            let (job, step) = item.split_once('.').unwrap_or((item, ""));
            let job = JobName::parse(job).map_err(|error| Error {
                headline: format!("fatal: Bad job/step specified: {}", excerpt(item)),
                ..error
            })?;
            whole.extend(step.is_empty().then(|| job.clone()));
            if step.is_empty() || step == "batch" {
                scripts.push(job.clone());
            } else {
                let text = format!("{} has no line: hpcq keeps no record of srun's steps", excerpt(item));
                warnings.push(Warning::new(&Origin::CommandLine, text));
            }
            jobs.push(job);
        }
        let mut filter = Filter::of_jobs(jobs, given, caller)?;
        if filter.jobs.is_empty() && filter.users.is_empty() && !given.has("allusers") {
            filter.namespace = Some(caller.namespace.clone());
        }
        let moment = |key: &str| {
            let advice = "write now-2days, 16:00, 03/02/27 or 2027-03-02T14:00";
            let read =
                |text| begin::moment(text, &caller.now).ok_or_else(|| invalid("time specification", text, advice));
            given.text(key).map(read).transpose()
        };
        let midnight = begin::moment("today", &caller.now).filter(|_| filter.jobs.is_empty());
        let (start, until) = (moment("starttime")?, moment("endtime")?);
        if let Some((start, until)) = start.zip(until).filter(|(start, until)| until < start) {
            let (start, until) = (caller.date(start), caller.date(until));
            let headline = format!("error: Start time ({start}) requested is after end time ({until}).");
            return Err(Error::new(headline, "swap -S and -E"));
        }
        let unit = given.text("units").map(|text| match text.to_ascii_uppercase().chars().next() {
            Some(unit) if "KMGTP".contains(unit) => Ok(unit),
            _ => Err(invalid("unit", text, "write K, M, G, T or P")),
        });
        let default = [("long", LONG), ("brief", BRIEF)].into_iter().find(|(key, _)| given.has(key));
        Ok(Self {
            states: filter.states.take(),
            filter,
            whole,
            scripts,
            table: Table::new(FIELDS, given, default.map_or(DEFAULT, |(_, format)| format))?,
            json: given.has("json"),
            with_scripts: !given.has("allocations"),
            unit: unit.transpose()?.or(given.has("noconvert").then_some('M')),
            since: start.or(midnight.filter(|midnight| until.is_none_or(|until| *midnight <= until))),
            has_start: start.is_some(),
            until,
            warnings,
        })
    }

    pub fn ids(&self) -> Vec<u64> {
        self.filter.ids()
    }

    pub fn needs_private(&self) -> bool {
        self.prints_any(&PRIVATE)
    }

    pub fn needs_pods(&self) -> bool {
        self.with_scripts || self.prints_any(&FROM_PODS)
    }

    fn prints_any(&self, names: &[&str]) -> bool {
        self.json || self.table.columns.iter().any(|(field, _)| names.contains(&field.name))
    }

    /// As in Slurm, a job that may not start yet is listed only if it is named.
    fn admits(&self, row: &Row, now: Timestamp) -> bool {
        // This machine's clock may be behind the cluster's.
        let until = self.until.unwrap_or(now.max(row.started().unwrap_or(row.job.submitted)));
        let overlaps = |start: Option<Timestamp>, end: Option<Timestamp>| {
            start.is_some_and(|start| start <= until) && self.since.zip(end).is_none_or(|(since, end)| since <= end)
        };
        let (state, end) = (row.part.state, row.part.end);
        let was = |wanted: &State| match wanted {
            State::Pending if self.has_start => overlaps(row.eligible(), row.started().or(end)),
            State::Running if self.has_start && row.started().is_some() => overlaps(row.started(), end),
            State::Running => matches!(state, State::Running | State::Completing),
            _ => state == *wanted && self.until.zip(end).is_none_or(|(until, end)| end <= until),
        };
        let from = if self.filter.jobs.is_empty() { row.eligible() } else { Some(row.job.submitted) };
        overlaps(from, end) && self.states.as_ref().is_none_or(|states| states.iter().any(was))
    }

    pub fn print(&self, records: Vec<Record>, caller: &Caller) -> String {
        let mut rows = self.filter.rows(records, false);
        rows.retain(|row| self.admits(row, caller.now.timestamp()));
        if self.json {
            return to_json(&rows);
        }
        let mut lines = Vec::new();
        for row in rows {
            let is_among = |names: &[JobName]| {
                let all = || Vec::from_iter(indexes(&row.job.array));
                names.len() == self.filter.jobs.len()
                    || names.iter().any(|name| !name.tasks_of(&row.job, &all()).is_disjoint(&row.tasks))
            };
            let has_run = row.started().is_some() || row.part.state == State::Completed;
            let has_script = self.with_scripts && row.job.batch && has_run && is_among(&self.scripts);
            let wanted = [(false, is_among(&self.whole)), (true, has_script)].into_iter().filter(|(_, wanted)| *wanted);
            lines.extend(wanted.map(|(is_script, _)| Line { row: row.clone(), is_script, unit: self.unit }));
        }
        self.table.print(&lines, caller)
    }
}
