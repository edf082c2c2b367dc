//! `sprio`

use hpcq_protocol::records::{Config, State, Weights};

use super::columns::{Cell, Field, Layout, Order, count, field, or_null, text};
use super::filter::Filter;
use super::given::{COMMON, JSON, ONE_CLUSTER, valued};
use super::row::{Row, to_json};
use super::{Caller, Given, Source, job_fields};
use crate::options::definition::{ignored, option, refused};
use crate::options::{Definition, Error, Syntax, values};

const LONG: &str = "%.15i %9r %.8u %.10Y %.10S %.10A %.10B %.10F %.10J %.10P %.10Q %.11N %.20T";

pub const SYNTAX: Syntax = Syntax { command: "sprio", prefix: "SPRIO_", tables: &[OPTIONS, COMMON] };

const OPTIONS: &[Definition] = &[
    valued("format", 'o', "FORMAT", "The columns by letter, such as \"%i %Y\"").variable("FORMAT"),
    option("jobs", "Only these jobs").short('j').may_take("IDS", values::anything),
    JSON,
    option("long", "Add the user, the nice value and the parts with no weight").short('l').key("format"),
    option("noheader", "Print no header").short('h'),
    valued("partition", 'p', "NAMES", "Only jobs in these partitions"),
    valued("sort", 'S', "LETTERS", "The order, such as -Y"),
    valued("user", 'u', "USERS", "Only jobs of these logins, namespaces or uids"),
    option("weights", "The weight of each part").short('w'),
    ignored("verbose", "there is no more to tell").short('v'),
    refused("federation", ONE_CLUSTER),
    refused("norm", "the queue gives only weighted parts").short('n'),
    refused("sibling", ONE_CLUSTER),
];

const FIELDS: &[Field<Row>] = &[
    field('A', "", "AGE", |row, _| part(row, |parts| parts.age)),
    field('B', "", "ASSOC", |_, _| count(0)),
    field('F', "", "FAIRSHARE", |row, _| part(row, |parts| parts.fair_share)),
    field('i', "", "JOBID", |row, _| count(row.job.id)),
    field('J', "", "JOBSIZE", |row, _| part(row, |parts| parts.size)),
    field('n', "", "QOSNAME", |row, _| or_null(&row.part.qos)),
    field('N', "", "NICE", |row, _| count(row.job.nice)),
    field('o', "", "ACCOUNT", |row, _| or_null(&row.part.account)),
    field('P', "", "PARTITION", |row, _| part(row, |parts| parts.partition)),
    field('Q', "", "QOS", |row, _| part(row, |parts| parts.qos)),
    field('r', "", "PARTITION", |row, _| or_null(&row.part.partition)),
    // A monthly quota and a job's brevity are what a site would add to Slurm through this factor.
    field('S', "", "SITE", |row, _| part(row, |parts| parts.quota.saturating_add(parts.brevity))),
    field('T', "", "TRES", |_, _| text("")),
    field('u', "", "USER", |row, _| text(&row.job.user.login)),
    field('Y', "", "PRIORITY", |row, _| count(job_fields::priority(row))),
];

fn part(row: &Row, read: fn(Weights) -> u32) -> Cell {
    count(row.part.priority.map_or(0, |priority| read(priority.parts)))
}

pub async fn print<Queue: Source>(queue: &Queue, given: &Given, caller: &Caller) -> Result<String, Queue::Error> {
    let config: Config = queue.get("config").await?;
    let Weights { age, size, partition, qos, fair_share, quota, brevity } = config.weights;
    let mut filter = Filter::new(given, caller)?;
    filter.states = Some(vec![State::Pending]);
    if given.has("weights") && ["format", "json", "user"].iter().any(|key| given.has(key)) {
        let advice = "give it alone, or use scontrol show config";
        return Err(Error::new("error: --weights has a layout of its own", advice).into());
    }
    let mut weights = vec![('A', age), ('F', fair_share), ('J', size), ('P', partition), ('Q', qos)];
    weights.retain(|(_, weight)| *weight > 0);
    let columns: String = weights.iter().map(|(letter, _)| format!(" %.10{letter}")).collect();
    let default = format!("%.15i %9r{} %.10Y %.10S{columns}", if given.has("user") { " %.8u" } else { "" });
    let layout = Layout::choose(FIELDS, given, if given.has("format") { LONG } else { &default })?;
    let order = Order::parse(FIELDS, given.text("sort").unwrap_or("i"))?;
    if given.has("weights") {
        let (header, site) = (layout.print(&[], caller), quota.saturating_add(brevity));
        let weights: String = weights.iter().map(|(_, weight)| format!(" {weight:>10}")).collect();
        return Ok(format!("{header}{:>15} {:20} {site:>10}{weights}\n", "Weights", ""));
    }

    let mut rows = filter.rows(queue.records(&[], false).await?, false);
    rows.retain(|row| row.part.priority.is_some() && row.eligible().is_some() && row.reason() != "BeginTime");
    if rows.is_empty() && !filter.jobs.is_empty() && !given.has("json") {
        return Ok("Unable to find jobs matching user/id(s) specified\n".into());
    }
    order.sort(&mut rows, caller);
    Ok(if given.has("json") { to_json(&rows) } else { layout.print(&rows, caller) })
}
