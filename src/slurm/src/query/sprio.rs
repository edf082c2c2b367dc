//! `sprio`

use hpcq_protocol::records::{Config, State, Weights};

use super::columns::{Cell, Field, Layout, Order, count, field, or_null, ranked, text};
use super::filter::Filter;
use super::given::{COMMON, UNFEDERATED, VERBOSE, valued};
use super::row::Row;
use super::{Caller, Given, Source, job_values};
use crate::options::definition::option;
use crate::options::{Definition, Error, Syntax, values};

const LONG: &str = "%.15i %9r %.8u %.8o %.10Y %.10S %.10A %.10B %.10F %.10J %.10P %.10n %.10Q %.11N %.20T";
const LONG_NORMALIZED: &str = "%.15i %9r %.8u %.8o %10y %10a %10b %10f %10j %10p %10n %10q %20t";

pub const SYNTAX: Syntax = Syntax { command: "sprio", prefix: "SPRIO_", tables: &[OPTIONS, UNFEDERATED, COMMON] };

const OPTIONS: &[Definition] = &[
    valued("format", 'o', "FORMAT", "The columns by letter, such as \"%i %Y\"").variable("FORMAT"),
    option("jobs", "Only these jobs").short('j').may_take("IDS", values::anything),
    option("long", "Add the user, the nice value and the parts with no weight").short('l').key("format"),
    option("noheader", "Print no header").short('h'),
    option("norm", "Each part from 0 to 1, before its weight").short('n'),
    valued("partition", 'p', "NAMES", "Only jobs in these partitions"),
    valued("sort", 'S', "LETTERS", "The order, such as -Y"),
    valued("user", 'u', "USERS", "Only jobs of these logins, namespaces or uids"),
    option("weights", "The weight of each part").short('w'),
    VERBOSE,
];

/// A waiting job, and the weights that its priority's parts have been multiplied by.
struct Line(Row, Weights);

#[rustfmt::skip]
const FIELDS: &[Field<Line>] = &[
    field('a', "", "AGE", |line, _| normalized(line, |parts| parts.age)),
    field('A', "", "AGE", |line, _| count(part(line, |parts| parts.age))),
    field('b', "", "ASSOC", |line, _| normalized(line, |_| 0)),
    field('B', "", "ASSOC", |_, _| count(0)),
    field('c', "", "CLUSTER", |_, _| or_null(&None)),
    field('f', "", "FAIRSHARE", |line, _| normalized(line, |parts| parts.fair_share)),
    field('F', "", "FAIRSHARE", |line, _| count(part(line, |parts| parts.fair_share))),
    field('i', "", "JOBID", |Line(row, _), _| count(row.job.id)),
    field('j', "", "JOBSIZE", |line, _| normalized(line, |parts| parts.size)),
    field('J', "", "JOBSIZE", |line, _| count(part(line, |parts| parts.size))),
    field('n', "", "QOSNAME", |Line(row, _), _| or_null(&row.part.qos)),
    field('N', "", "NICE", |Line(row, _), _| count(row.job.nice)),
    field('o', "", "ACCOUNT", |Line(row, _), _| or_null(&row.part.account)),
    field('p', "", "PARTITION", |line, _| normalized(line, |parts| parts.partition)),
    field('P', "", "PARTITION", |line, _| count(part(line, |parts| parts.partition))),
    field('q', "", "QOS", |line, _| normalized(line, |parts| parts.qos)),
    field('Q', "", "QOS", |line, _| count(part(line, |parts| parts.qos))),
    field('r', "", "PARTITION", |Line(row, _), _| or_null(&row.part.partition)),
    field('s', "", "SLUID", |_, _| text("N/A")),
    // A monthly quota and a job's brevity are what a site would add to Slurm through this factor.
    field('S', "", "SITE", |line, _| count(part(line, |parts| parts.quota.saturating_add(parts.brevity)))),
    field('t', "", "TRES", |_, _| text("")),
    field('T', "", "TRES", |_, _| text("")),
    field('u', "", "USER", |Line(row, _), _| text(&row.job.user.login)),
    field('y', "", "PRIORITY", |Line(row, _), _| {
        let priority = job_values::priority(row);
        ranked(priority, format!("{:.14}", priority as f64 / f64::from(u32::MAX)))
    }),
    field('Y', "", "PRIORITY", |Line(row, _), _| count(job_values::priority(row))),
];

fn part(Line(row, _): &Line, read: fn(Weights) -> u32) -> u32 {
    row.part.priority.map_or(0, |priority| read(priority.parts))
}

/// From 0 to 1.
fn normalized(line: &Line, read: fn(Weights) -> u32) -> Cell {
    let part = part(line, read);
    ranked(part, format!("{:.7}", f64::from(part) / f64::from(read(line.1).max(1))))
}

pub async fn print<Queue: Source>(queue: &Queue, given: &Given, caller: &Caller) -> Result<String, Queue::Error> {
    let config: Config = queue.get("config").await?;
    let Weights { age, size, partition, qos, fair_share, quota, brevity } = config.weights;
    let mut filter = Filter::new(given, caller)?;
    filter.states = Some(vec![State::Pending]);
    if given.has("weights") && ["format", "user"].iter().any(|key| given.has(key)) {
        let advice = "give it alone, or use scontrol show config";
        return Err(Error::new("error: --weights has a layout of its own", advice).into());
    }
    let mut weights = vec![('A', age), ('F', fair_share), ('J', size), ('P', partition), ('Q', qos)];
    weights.retain(|(_, weight)| *weight > 0);
    let is_normalized = given.has("norm");
    let column = |(letter, _): &(char, u32)| match is_normalized {
        true => format!(" %10{}", letter.to_ascii_lowercase()),
        false => format!(" %.10{letter}"),
    };
    let (user, columns) = (if given.has("user") { " %.8u" } else { "" }, String::from_iter(weights.iter().map(column)));
    let (total, long) = if is_normalized { ("%10y", LONG_NORMALIZED) } else { ("%.10Y %.10S", LONG) };
    let default = format!("%.15i %9r{user} {total}{columns}");
    let layout = Layout::choose(FIELDS, given, if given.has("format") { long } else { &default })?;
    let order = Order::parse(FIELDS, given.text("sort").unwrap_or("i"))?;
    if given.has("weights") {
        let site = (!is_normalized).then_some(quota.saturating_add(brevity).max(1));
        let cell = |weight| if is_normalized { format!(" {weight:<10}") } else { format!(" {weight:>10}") };
        let weights: String = site.into_iter().chain(weights.iter().map(|(_, weight)| *weight)).map(cell).collect();
        return Ok(format!("{}{:>15} {:20}{weights}\n", layout.print(&[], caller), "Weights", ""));
    }

    let mut rows = filter.rows(queue.records(&[], false).await?, false);
    rows.retain(|row| row.part.priority.is_some() && row.eligible().is_some() && row.reason() != "BeginTime");
    let mut lines = Vec::from_iter(rows.into_iter().map(|row| Line(row, config.weights)));
    order.sort(&mut lines, caller);
    Ok(layout.print(&lines, caller))
}
