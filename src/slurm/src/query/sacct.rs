//! `sacct`

use hpcq_protocol::records::State;
use hpcq_types::text::excerpt;
use jiff::Timestamp;

use super::filter::{Filter, indexes};
use super::given::{COMMON, JSON, ONE_CLUSTER, valued};
use super::job_fields::PRIVATE;
use super::row::{Row, to_json};
use super::sacct_fields::{FIELDS, Line};
use super::table::{self, Table};
use super::{Caller, Given, JobName, Source, invalid};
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
const IN_PODS: [&str; 11] = [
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

/// The time that `--starttime` and `--endtime` span, and the states that `--state` asks for within it.
struct Period {
    since: Option<Timestamp>,
    /// Whether `since` was asked for.
    has_start: bool,
    until: Option<Timestamp>,
    states: Option<Vec<State>>,
    /// Jobs were named. As in Slurm, one that may not start yet is listed only then.
    by_name: bool,
}

impl Period {
    /// Takes the states out of the filter, which would compare them only with a job's present one.
    fn new(filter: &mut Filter, given: &Given, caller: &Caller) -> Result<Self, Error> {
        let advice = "write now-2days, 16:00, 03/02/27 or 2027-03-02T14:00";
        let read = |text| begin::moment(text, &caller.now).ok_or_else(|| invalid("time specification", text, advice));
        let start = given.text("starttime").map(read).transpose()?;
        let until = given.text("endtime").map(read).transpose()?;
        if let Some((start, until)) = start.zip(until).filter(|(start, until)| until < start) {
            let (start, until) = (caller.date(start), caller.date(until));
            let headline = format!("error: Start time ({start}) requested is after end time ({until}).");
            return Err(Error::new(headline, "swap -S and -E"));
        }
        let by_name = !filter.jobs.is_empty();
        let midnight = begin::moment("today", &caller.now).filter(|_| !by_name);
        let since = start.or(midnight.filter(|midnight| until.is_none_or(|until| *midnight <= until)));
        Ok(Self { since, has_start: start.is_some(), until, states: filter.states.take(), by_name })
    }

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
        let from = if self.by_name { Some(row.job.submitted) } else { row.eligible() };
        overlaps(from, end) && self.states.as_ref().is_none_or(|states| states.iter().any(was))
    }
}

/// Reads `41` or `41.batch`. The step is empty if none is named.
fn job_and_step(item: &str) -> Result<(JobName, &str), Error> {
    let (job, step) = item.split_once('.').unwrap_or((item, ""));
    let headline = format!("fatal: Bad job/step specified: {}", excerpt(item));
    Ok((JobName::parse(job).map_err(|error| Error { headline, ..error })?, step))
}

fn unit(given: &Given) -> Result<Option<char>, Error> {
    let Some(text) = given.text("units") else { return Ok(given.has("noconvert").then_some('M')) };
    let unit = text.to_ascii_uppercase().chars().next().filter(|unit| "KMGTP".contains(*unit));
    unit.map(Some).ok_or_else(|| invalid("unit", text, "write K, M, G, T or P"))
}

pub async fn print<Queue: Source>(
    queue: &Queue,
    given: &Given,
    caller: &Caller,
    warn: impl Fn(Warning),
) -> Result<String, Queue::Error> {
    given.without_operands()?;
    let jobs = given.joined("jobs");
    let named: Vec<_> = JobName::split_list(&jobs).map(job_and_step).collect::<Result<_, _>>()?;
    let mut filter = Filter::with_jobs(named.iter().map(|(job, _)| job.clone()).collect(), given, caller)?;
    if named.is_empty() && filter.users.is_empty() && !given.has("allusers") {
        filter.namespace = Some(caller.namespace.clone());
    }
    let period = Period::new(&mut filter, given, caller)?;
    let default = [("long", LONG), ("brief", BRIEF)].into_iter().find(|(key, _)| given.has(key));
    let table = Table::new(FIELDS, given, default.map_or(DEFAULT, |(_, format)| format))?;
    let (unit, with_scripts) = (unit(given)?, !given.has("allocations"));
    for (item, _) in JobName::split_list(&jobs).zip(&named).filter(|(_, (_, step))| !["", "batch"].contains(step)) {
        let text = format!("{} has no line: hpcq keeps no record of srun's steps", excerpt(item));
        warn(Warning::new(&Origin::CommandLine, text));
    }

    let prints = |name: &str| given.has("json") || table.columns.iter().any(|(field, _)| field.name == name);
    let mut records = queue.records(&filter.jobs, true).await?;
    let selects_by_time = period.since.is_some() || period.until.is_some();
    if with_scripts || selects_by_time || IN_PODS.into_iter().any(prints) {
        queue.add_task_times(&mut records).await?;
    }
    if PRIVATE.into_iter().any(prints) {
        queue.add_private(&mut records).await?;
    }
    let mut rows = filter.rows(records, false);
    rows.retain(|row| period.admits(row, caller.now.timestamp()));
    if given.has("json") {
        return Ok(to_json(&rows));
    }
    let mut lines = Vec::new();
    for row in rows {
        let all_tasks = || Vec::from_iter(indexes(&row.job.array));
        let has = |job: &JobName| !job.tasks_of(&row.job, &all_tasks()).is_disjoint(&row.tasks);
        let is_named = |steps: &[&str]| {
            named.iter().all(|(_, step)| steps.contains(step))
                || named.iter().any(|(job, step)| steps.contains(step) && has(job))
        };
        let has_run = row.started().is_some() || row.part.state == State::Completed;
        let has_script = with_scripts && row.job.batch && has_run && is_named(&["", "batch"]);
        lines.extend(is_named(&[""]).then(|| Line { row: row.clone(), is_script: false, unit }));
        lines.extend(has_script.then_some(Line { row, is_script: true, unit }));
    }
    Ok(table.print(&lines, caller))
}
