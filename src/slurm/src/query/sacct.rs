//! `sacct`

use jiff::Timestamp;

use super::columns::{Cell, count, text};
use super::given::{COMMON, JSON, ONE_CLUSTER, valued};
use super::job_fields::{PRIVATE, name, or_blank};
use super::records::{Record, Size, State};
use super::rows::{Filter, Row, to_json};
use super::table::{self, Field, Table, field};
use super::{Caller, Given, invalid, megabytes};
use crate::options::table::{ignored, option, refused};
use crate::options::{Dialect, Error, Spec, begin};
use crate::time;

const DEFAULT: &str = "JobID,JobName,Partition,Account,AllocCPUS,State,ExitCode";
const BRIEF: &str = "JobID,State,ExitCode";
const LONG: &str = "JobID,JobIDRaw,JobName,Partition,NTasks,AllocCPUS,Elapsed,State,ExitCode,ReqMem,ReqTRES,AllocTRES";
const USE_FORMAT: &str = "print that field with --format, and filter the lines";

pub const DIALECT: Dialect = Dialect { command: "sacct", prefix: "SACCT_", tables: &[OPTIONS, table::OPTIONS, COMMON] };

const OPTIONS: &[Spec] = &[
    valued("accounts", 'A', "NAMES", "Only jobs of these accounts").key("account"),
    option("allclusters", "Every cluster, which is this one").short('L'),
    option("allocations", "No steps, as always").short('X'),
    option("allusers", "Everybody's jobs").short('a'),
    option("brief", "Only the id, the state and the exit code").short('b'),
    option("delimiter", "What --parsable puts in place of |").valued(),
    valued("endtime", 'E', "TIME", "Only jobs from before then"),
    option("fields", "The same as --format").valued().key("format"),
    valued("jobs", 'j', "IDS", "Only these jobs, such as 41,42_3"),
    JSON,
    option("long", "More fields").short('l'),
    option("name", "Only jobs with these names").valued(),
    valued("nodelist", 'N', "HOSTS", "Only jobs on these nodes"),
    valued("partition", 'r', "NAMES", "Only jobs in these partitions"),
    valued("qos", 'q', "NAMES", "Only jobs with these QOSes"),
    valued("starttime", 'S', "TIME", "Only jobs from after then, such as now-2days; by default midnight"),
    valued("state", 's', "STATES", "Only jobs in these states").key("states"),
    option("uid", "The same as --user").valued().key("user"),
    valued("user", 'u', "USERS", "Only jobs of these logins, namespaces or uids"),
    ignored("duplicates", "only a job's last attempt is kept").short('D'),
    ignored("noconvert", "amounts are always exact"),
    ignored("units", "amounts are always exact, and carry their unit").valued(),
    ignored("verbose", "there is no more to tell").short('v'),
    refused("associations", "use --accounts and --user").short('x').valued(),
    refused("batch-script", "use kubectl get hpcjob NAME -o jsonpath={.spec.script}").short('B'),
    refused("completion", "hpcq has no job completion log").short('c'),
    refused("constraints", USE_FORMAT).short('C').valued(),
    refused("federation", ONE_CLUSTER),
    refused("file", "hpcq has no job completion log").short('f').valued(),
    refused("gid", USE_FORMAT).short('g').valued(),
    refused("group", USE_FORMAT).valued(),
    refused("ncpus", USE_FORMAT).short('I').valued(),
    refused("nnodes", USE_FORMAT).short('i').valued(),
    refused("reason", USE_FORMAT).short('R').valued(),
    refused("timelimit-max", USE_FORMAT).short('K').valued(),
    refused("timelimit-min", USE_FORMAT).short('k').valued(),
    refused("truncate", "times are always the job's own").short('T'),
    refused("wckeys", "hpcq has no workload keys").short('W').valued(),
    refused("yaml", "use --json"),
];

#[rustfmt::skip]
const FIELDS: &[Field<Row>] = &[
    field("Account", 10, |row, _| or_blank(&row.part.account)),
    field("AllocCPUS", 10, |row, _| count(row.size().cpus)),
    field("AllocNodes", 10, |row, _| count(allocated(row).map_or(0, |size| size.nodes))),
    field("AllocTRES", 10, |row, _| or_blank(&allocated(row).map(|size| row.resources(size)))),
    field("AveCPU", 10, unmeasured),
    field("AveRSS", 10, unmeasured),
    field("AveVMSize", 10, unmeasured),
    field("Comment", 14, |row, _| or_blank(&row.private(|own| &own.comment))),
    field("Constraints", 19, |row, _| or_blank(&row.job.features)),
    field("CPUTime", 10, |row, caller| span(cpu_seconds(row, caller))),
    field("CPUTimeRAW", 10, |row, caller| raw(cpu_seconds(row, caller))),
    field("Elapsed", 10, |row, caller| span(row.elapsed(caller))),
    field("ElapsedRaw", 10, |row, caller| raw(row.elapsed(caller))),
    field("Eligible", 19, |row, caller| date(row.job.begin.or(Some(row.job.submitted)), caller)),
    field("End", 19, |row, caller| date(row.part.end.filter(|_| row.job.array.is_none()), caller)),
    field("ExitCode", 8, |row, _| text(row.exit_code())),
    field("GID", 6, |row, _| count(row.job.user.gid)),
    field("JobID", -12, name),
    field("JobIDRaw", -12, |row, _| count(row.id)),
    field("JobName", 10, |row, _| text(&row.job.name)),
    field("MaxDiskRead", 12, unmeasured),
    field("MaxDiskWrite", 12, unmeasured),
    field("MaxRSS", 10, unmeasured),
    field("MaxVMSize", 10, unmeasured),
    field("NCPUS", 10, |row, _| count(row.size().cpus)),
    field("NNodes", 8, |row, _| count(row.size().nodes)),
    field("NodeList", 15, |row, _| text(row.part.node_list.as_deref().unwrap_or("None assigned"))),
    field("NTasks", 8, |row, _| count(row.job.tasks)),
    field("Partition", 10, |row, _| or_blank(&row.part.partition)),
    field("Priority", 10, |row, _| row.part.priority.map(|priority| count(priority.total)).unwrap_or_default()),
    field("QOS", 10, |row, _| or_blank(&row.part.qos)),
    field("Reason", 22, |row, _| text(row.reason())),
    field("ReqCPUS", 8, |row, _| count(row.job.requested.cpus)),
    field("ReqMem", 10, |row, _| or_blank(&row.job.requested.memory_megabytes.map(megabytes))),
    field("ReqNodes", 8, |row, _| count(row.job.requested.nodes)),
    field("ReqTRES", 10, |row, _| text(row.resources(row.job.requested))),
    field("Reservation", 20, |row, _| or_blank(&row.job.reservation)),
    field("Start", 19, |row, caller| date(row.started(), caller)),
    field("State", 10, |row, _| text(recorded(row.part.state).names()[0])),
    field("Submit", 19, |row, caller| date(Some(row.job.submitted), caller)),
    field("SystemCPU", 10, unmeasured),
    field("Timelimit", 10, |row, _| span(row.part.time_limit_seconds)),
    field("TimelimitRaw", 12, |row, _| raw(row.part.time_limit_seconds.map(|limit| limit.div_ceil(60)))),
    field("TotalCPU", 10, unmeasured),
    field("UID", 6, |row, _| count(row.job.user.uid)),
    field("User", 9, |row, _| text(&row.job.user.login)),
    field("UserCPU", 10, unmeasured),
    field("WorkDir", 20, |row, _| or_blank(&row.private(|own| &own.directory))),
];

/// Slurm's database knows no state between waiting and the end but this one, and tools take any other for an end.
fn recorded(state: State) -> State {
    if matches!(state, State::Configuring | State::Completing) { State::Running } else { state }
}

/// hpcq measures no use. Slurm leaves most of these blank too, on a job's own line.
fn unmeasured(_: &Row, _: &Caller) -> Cell {
    Cell::default()
}

fn allocated(row: &Row) -> Option<Size> {
    row.part.node_list.as_ref().map(|_| row.size())
}

fn cpu_seconds(row: &Row, caller: &Caller) -> Option<u64> {
    Some(row.elapsed(caller)?.saturating_mul(row.size().cpus))
}

fn span(seconds: Option<u64>) -> Cell {
    or_blank(&seconds.map(time::format_padded))
}

fn raw(amount: Option<u64>) -> Cell {
    amount.map(count).unwrap_or_default()
}

fn date(moment: Option<Timestamp>, caller: &Caller) -> Cell {
    text(moment.map_or("Unknown".into(), |moment| caller.date(moment)))
}

pub fn fields() -> String {
    table::list_fields(FIELDS)
}

pub struct Sacct {
    filter: Filter,
    table: Table<Row>,
    json: bool,
    since: Option<Timestamp>,
    until: Option<Timestamp>,
}

impl Sacct {
    pub fn new(given: &Given, caller: &Caller) -> Result<Self, Error> {
        given.without_operands()?;
        let mut filter = Filter::new(given, caller)?;
        if filter.jobs.is_empty() && filter.users.is_empty() && !given.has("allusers") {
            filter.namespace = Some(caller.namespace.clone());
        }
        if let Some(states) = filter.states.as_mut().filter(|states| states.contains(&State::Running)) {
            states.push(State::Completing);
        }
        let moment = |key: &str| {
            let advice = "write now-2days, 16:00, 03/02/27 or 2027-03-02T14:00";
            let read =
                |text| begin::moment(text, &caller.now).ok_or_else(|| invalid("time specification", text, advice));
            given.text(key).map(read).transpose()
        };
        let midnight = begin::moment("today", &caller.now).filter(|_| filter.jobs.is_empty());
        let (start, until) = (moment("starttime")?, moment("endtime")?);
        if start.zip(until).is_some_and(|(start, until)| until < start) {
            return Err(Error::new("error: Start time requested is after end time", "swap -S and -E"));
        }
        let since = start.or(midnight.filter(|midnight| until.is_none_or(|until| *midnight <= until)));
        let default = if given.has("long") {
            LONG
        } else if given.has("brief") {
            BRIEF
        } else {
            DEFAULT
        };
        Ok(Self { filter, table: Table::new(FIELDS, given, default)?, json: given.has("json"), since, until })
    }

    pub fn ids(&self) -> Vec<u64> {
        self.filter.ids()
    }

    pub fn needs_private(&self) -> bool {
        self.json || self.table.columns.iter().any(|(field, _)| PRIVATE.contains(&field.name))
    }

    pub fn print(&self, records: Vec<Record>, caller: &Caller) -> String {
        let mut rows = self.filter.rows(records, false);
        rows.retain(|row| {
            self.until.is_none_or(|until| row.job.submitted <= until)
                && self.since.zip(row.part.end).is_none_or(|(since, end)| since <= end)
        });
        if self.json { to_json(&rows) } else { self.table.print(&rows, caller) }
    }
}
