//! `squeue`

use std::rc::Rc;

use hpcq_protocol::records::{Cluster, State};
use hpcq_types::text::excerpt;
use hpcq_types::time;
use itertools::Itertools;

use super::columns::{Layout, Order, all_letters};
use super::document::{self, Document, warn_if_empty};
use super::filter::Filter;
use super::given::{COMMON, UNFEDERATED, VERBOSE, valued};
use super::job_fields::{FIELDS, PRIVATE, VARIANTS};
use super::row::Row;
use super::steps::{self, StepName};
use super::{Caller, Given, HistorySource, JobName, Source, invalid, json, show, step_fields};
use crate::options::definition::{option, refused};
use crate::options::{Definition, Error, Syntax, values};

const DEFAULT: &str = "%.18i %.9P %.8j %.8u %.2t %.10M %.6D %R";
const LONG: &str = "%.18i %.9P %.8j %.8u %.8T %.10M %.9l %.6D %R";
const START: &str = "%.18i %.9P %.8j %.8u %.2t %.19S %.6D %20Y %R";
const STATES: &str = "%.18i %.2t";
const STEPS: &str = "%.15i %.8j %.9P %.8u %.9M %N";

pub const SYNTAX: Syntax =
    Syntax { command: "squeue", prefix: "SQUEUE_", tables: &[OPTIONS, document::OPTIONS, UNFEDERATED, COMMON] };

#[rustfmt::skip]
const OPTIONS: &[Definition] = &[
    valued("account", 'A', "NAMES", "Only jobs of these accounts").variable("ACCOUNT"),
    option("all", "Jobs of every partition, as always").short('a'),
    option("array", "One line for each task of an array").short('r').variable("ARRAY"),
    option("expand-patterns", "Fill in %j and the like in StdIn, StdOut and StdErr"),
    valued("Format", 'O', "FIELDS", "The columns by name, such as JobID:10,Name").variable("FORMAT2").key("format"),
    valued("format", 'o', "FORMAT", "The columns by letter, such as \"%.10i %j\"").variable("FORMAT"),
    option("hide", "Leave out hidden partitions, of which there are none"),
    option("iterate", "Repeat every so many seconds").short('i').takes("SECONDS", values::count),
    option("jobs", "Only these jobs, such as 41,42_3").short('j').may_take("IDS", values::anything),
    valued("licenses", 'L', "NAMES", "Only jobs that ask for one of these licences").variable("LICENSES"),
    option("long", "Add the time limit, and spell states out").short('l').key("format"),
    option("me", "Only your own jobs"),
    valued("name", 'n', "NAMES", "Only jobs with these names").variable("NAMES"),
    option("noconvert", "Memory in megabytes"),
    valued("nodelist", 'w', "HOSTS", "Only jobs on these nodes"),
    option("noheader", "Print no header").short('h'),
    option("notme", "Only other users' jobs"),
    option("only-job-state", "Only each job's id and state"),
    valued("partition", 'p', "NAMES", "Only jobs in these partitions").variable("PARTITION"),
    option("priority", "A waiting job once for each partition that it named").short('P').variable("PRIORITY"),
    valued("qos", 'q', "NAMES", "Only jobs with these QOSes").variable("QOS"),
    valued("reservation", 'R', "NAME", "Only jobs in this reservation"),
    option("running-over", "Only jobs that have run for at least this time").takes("TIME", values::anything),
    option("running-under", "Only jobs that have run for less than this time").takes("TIME", values::anything),
    valued("sort", 'S', "LETTERS", "The order, such as P,-t").variable("SORT"),
    option("start", "Waiting jobs, with when they should start"),
    valued("states", 't', "STATES", "Only jobs in these states, or all").variable("STATES"),
    option("steps", "List running steps, or only these, such as 41.0,42_3.batch").short('s').may_take("IDS", values::anything),
    valued("user", 'u', "USERS", "Only jobs of these logins, namespaces or uids").variable("USERS"),
    option("users", "The same as --user").takes_text().key("user"),
    VERBOSE,
    refused("array-unique", "use --array"),
];

pub async fn print<Queue: Source + HistorySource>(
    queue: &Queue,
    given: &Given,
    caller: &Caller,
) -> Result<String, Queue::Error> {
    if given.has("steps") {
        return print_steps(queue, given, caller).await;
    }
    let unfinished = vec![State::Pending, State::Configuring, State::Running, State::Suspended, State::Completing];
    let (format, order, states) = match ["start", "only-job-state", "format"].map(|key| given.has(key)) {
        [true, ..] => (START, "S,i", vec![State::Pending]),
        [_, true, _] => (STATES, "P,t", unfinished),
        [.., true] => (LONG, "P,t", unfinished),
        _ => (DEFAULT, "P,t", unfinished),
    };
    let mut filter = Filter::new(given, caller)?;
    let finished_too = filter.states.get_or_insert(states).iter().any(|state| state.is_finished());
    let order = Order::parse(FIELDS, given.text("sort").unwrap_or(order))?;
    let all = format!("%{}", all_letters(FIELDS).format("|%"));
    let (mut layout, mistakes) = Layout::lenient(FIELDS, given, format, &all, "job")?;
    mistakes.into_iter().for_each(|mistake| queue.complain(mistake));
    layout.is_dated |= is_long(given);
    for column in &mut layout.columns {
        let variant = VARIANTS.iter().find(|(key, field)| given.has(key) && field.name == column.field.name);
        column.field = variant.map_or(column.field, |(_, field)| field);
    }
    let (over, under) = (span(given, "running-over")?, span(given, "running-under")?);
    check_nodes(queue, &filter).await?;

    let mut records = queue.records(&filter.jobs, finished_too).await?;
    if filter.jobs.len() == 1 && records.is_empty() {
        return Err(show::unknown_job().into());
    }
    if finished_too {
        queue.add_task_times(&mut records).await?;
    }
    let is_whole = given.wants_document() && !given.has("only-job-state");
    if is_whole || PRIVATE.into_iter().any(|name| layout.has(name)) {
        queue.add_private(&mut records).await?;
    }
    let mut rows = filter.rows_with_completing(records, given.has("array"));
    if over.or(under).is_some() {
        let is_within = |ran: u64| over.is_none_or(|over| ran >= over) && under.is_none_or(|under| ran < under);
        rows.retain(|row| row.started().and(row.elapsed(caller)).is_some_and(is_within));
    }
    if layout.has("DerivedEC") {
        steps::add_derived_endings(queue, &mut rows).await.unwrap_or_else(|cause| queue.complain(cause.into()));
    }
    if let Some(document) = Document::asked(given, caller) {
        rows.sort_by_key(|row| (row.job.id, !row.is_group));
        let body = match is_whole {
            true => json::job::jobs(&rows, &queue.get("cluster").await?, caller),
            false => json::job::states(&rows),
        };
        return document.print(queue, caller, warn_if_empty(body, "jobs", "Zero jobs to dump")).await;
    }
    if given.has("priority") {
        rows = rows.into_iter().flat_map(for_each_partition).filter(|row| filter.admits_part(&row.part)).collect();
    }
    // Tiers and quotas come before priority, so the planner's own order is the true one.
    rows.sort_by_key(|row| (row.eligible().is_none(), row.part.priority.map(|priority| priority.position)));
    order.sort(&mut rows, caller);
    Ok(layout.print(&rows, caller))
}

async fn print_steps<Queue: Source + HistorySource>(
    queue: &Queue,
    given: &Given,
    caller: &Caller,
) -> Result<String, Queue::Error> {
    let read = |text| {
        let bad = || invalid("job_step id", &format!("{text}.??"), "write 41.0, 41.batch or 41_3.0, or use --jobs");
        StepName::parse(text).filter(|name| name.step.is_some()).ok_or_else(bad)
    };
    // A word after the options belongs to --jobs, unless it names steps.
    let (for_jobs, for_steps) =
        given.operands.iter().partition::<Vec<_>, _>(|word| given.has("jobs") && !word.contains('.'));
    let list = format!("{},{}", given.joined("steps"), for_steps.iter().format(","));
    let names: Vec<_> = JobName::split_list(&list).map(read).try_collect()?;
    let mut jobs = JobName::parse_list(&format!("{},{}", given.joined("jobs"), for_jobs.iter().format(",")))?;
    if jobs.is_empty() {
        jobs.extend(names.iter().map(|name| name.job.clone()));
    }
    let filter = Filter::with_jobs(jobs, given, caller)?.for_steps();
    let order = Order::parse(step_fields::FIELDS, given.text("sort").unwrap_or("P,i"))?;
    let all = String::from_iter(all_letters(step_fields::FIELDS).map(|letter| format!("%{letter}|")));
    let (mut layout, mistakes) = Layout::lenient(step_fields::FIELDS, given, STEPS, &all, "job step")?;
    mistakes.into_iter().for_each(|mistake| queue.complain(mistake));
    layout.is_dated |= is_long(given);
    check_nodes(queue, &filter).await?;

    let mut steps = steps::running(queue, filter.rows(queue.records(&filter.jobs, false).await?, false)).await;
    steps.retain(|step| {
        (names.is_empty() || names.iter().any(|name| name.matches(step)))
            && (filter.nodes.is_empty() || step.hosts().iter().any(|host| filter.nodes.contains(host)))
    });
    if let Some(document) = Document::asked(given, caller) {
        return document.print(queue, caller, json::step::steps(&steps, caller)).await;
    }
    order.sort(&mut steps, caller);
    Ok(layout.print(&steps, caller))
}

fn is_long(given: &Given) -> bool {
    given.last("format").is_some_and(|setting| setting.option.long == "long")
}

fn span(given: &Given, key: &str) -> Result<Option<u64>, Error> {
    let read = |text| time::parse_span(text).map_err(|error| invalid("time specification", text, error.to_string()));
    given.text(key).map(read).transpose()
}

async fn check_nodes<Queue: Source>(queue: &Queue, filter: &Filter) -> Result<(), Queue::Error> {
    if filter.nodes.is_empty() {
        return Ok(());
    }
    let (Cluster { nodes, .. }, mut unknown) = (queue.get("cluster").await?, filter.nodes.clone());
    for node in nodes {
        unknown.remove(&node.name);
    }
    let error =
        |name: &String| Error::new(format!("error: Invalid node name {}", excerpt(name)), "sinfo -N lists them");
    unknown.first().map_or(Ok(()), |name| Err(error(name).into()))
}

fn for_each_partition(row: Row) -> Vec<Row> {
    if row.part.state != State::Pending || row.job.partitions.is_empty() {
        return vec![row];
    }
    let copy = |name: &String| {
        let mut row = row.clone();
        Rc::make_mut(&mut row.part).partition = Some(name.clone());
        row
    };
    row.job.partitions.iter().map(copy).collect()
}
