//! `squeue`

use hpcq_protocol::records::State;

use super::columns::{Layout, Order};
use super::filter::Filter;
use super::given::{COMMON, JSON, ONE_CLUSTER, valued};
use super::job_fields::{FIELDS, PRIVATE};
use super::row::to_json;
use super::{Caller, Given, Source, show};
use crate::options::definition::{ignored, option, refused};
use crate::options::{Definition, Syntax, values};

const DEFAULT: &str = "%.18i %.9P %.8j %.8u %.2t %.10M %.6D %R";
const LONG: &str = "%.18i %.9P %.8j %.8u %.8T %.10M %.9l %.6D %R";
const START: &str = "%.18i %.9P %.8j %.8u %.2t %.19S %.6D %20Y %R";

pub const SYNTAX: Syntax = Syntax { command: "squeue", prefix: "SQUEUE_", tables: &[OPTIONS, COMMON] };

#[rustfmt::skip]
const OPTIONS: &[Definition] = &[
    valued("account", 'A', "NAMES", "Only jobs of these accounts").variable("ACCOUNT"),
    option("all", "Jobs of every partition, as always").short('a'),
    option("array", "One line for each task of an array").short('r').variable("ARRAY"),
    valued("Format", 'O', "FIELDS", "The columns by name, such as JobID:10,Name").variable("FORMAT2").key("format"),
    valued("format", 'o', "FORMAT", "The columns by letter, such as \"%.10i %j\"").variable("FORMAT"),
    option("hide", "Leave out hidden partitions, of which there are none"),
    option("iterate", "Repeat every so many seconds").short('i').takes("SECONDS", values::count),
    option("jobs", "Only these jobs, such as 41,42_3").short('j').may_take("IDS", values::anything),
    JSON,
    valued("licenses", 'L', "NAMES", "Only jobs that ask for one of these licences").variable("LICENSES"),
    option("long", "Add the time limit, and spell states out").short('l').key("format"),
    option("me", "Only your own jobs"),
    valued("name", 'n', "NAMES", "Only jobs with these names").variable("NAMES"),
    valued("nodelist", 'w', "HOSTS", "Only jobs on these nodes"),
    option("noheader", "Print no header").short('h'),
    valued("partition", 'p', "NAMES", "Only jobs in these partitions").variable("PARTITION"),
    valued("qos", 'q', "NAMES", "Only jobs with these QOSes").variable("QOS"),
    valued("reservation", 'R', "NAME", "Only jobs in this reservation"),
    valued("sort", 'S', "LETTERS", "The order, such as P,-t").variable("SORT"),
    option("start", "Waiting jobs, with when they should start"),
    valued("states", 't', "STATES", "Only jobs in these states, or all").variable("STATES"),
    valued("user", 'u', "USERS", "Only jobs of these logins, namespaces or uids").variable("USERS"),
    option("users", "The same as --user").takes_text().key("user"),
    ignored("noconvert", "amounts are always exact"),
    ignored("priority", "a job is listed once, in the partition where it would start").short('P'),
    ignored("verbose", "there is no more to tell").short('v'),
    refused("array-unique", "use --array"),
    refused("federation", ONE_CLUSTER),
    refused("sibling", ONE_CLUSTER),
    refused("steps", "steps are known only inside their job").short('s').may_take("IDS", values::anything),
    refused("yaml", "use --json"),
];

pub async fn print<Queue: Source>(queue: &Queue, given: &Given, caller: &Caller) -> Result<String, Queue::Error> {
    let unfinished = vec![State::Pending, State::Configuring, State::Running, State::Suspended, State::Completing];
    let (format, order, states) = match (given.has("start"), given.has("format")) {
        (true, _) => (START, "S,i", vec![State::Pending]),
        (false, true) => (LONG, "P,t", unfinished),
        (false, false) => (DEFAULT, "P,t", unfinished),
    };
    let mut filter = Filter::new(given, caller)?;
    let finished_too = filter.states.get_or_insert(states).iter().any(|state| state.is_finished());
    let order = Order::parse(FIELDS, given.text("sort").unwrap_or(order))?;
    let mut layout = Layout::choose(FIELDS, given, format)?;
    layout.is_dated |= given.last("format").is_some_and(|setting| setting.option.long == "long");

    let mut records = queue.records(&filter.jobs, finished_too).await?;
    if filter.jobs.len() == 1 && records.is_empty() {
        return Err(show::unknown_job().into());
    }
    if finished_too {
        queue.add_task_times(&mut records).await?;
    }
    if given.has("json") || layout.columns.iter().any(|column| PRIVATE.contains(&column.field.name)) {
        queue.add_private(&mut records).await?;
    }
    let mut rows = filter.rows(records, given.has("array"));
    // Tiers and quotas come before priority, so the planner's own order is the true one.
    rows.sort_by_key(|row| (row.eligible().is_none(), row.part.priority.map(|priority| priority.position)));
    order.sort(&mut rows, caller);
    Ok(if given.has("json") { to_json(&rows) } else { layout.print(&rows, caller) })
}
