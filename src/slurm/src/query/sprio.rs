//! `sprio`

use hpcq_protocol::records::{Config, Priority, Record, State, Weights};

use super::columns::{Cell, Field, Layout, Order, count, field, or_null, text};
use super::filter::Filter;
use super::given::{COMMON, JSON, ONE_CLUSTER, valued};
use super::row::{Row, to_json};
use super::{Caller, Given, job_fields};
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
    field('A', "", "AGE", |row, _| part(row, |priority| priority.age)),
    field('B', "", "ASSOC", |_, _| count(0)),
    field('F', "", "FAIRSHARE", |row, _| part(row, |priority| priority.fair_share)),
    field('i', "", "JOBID", |row, _| count(row.job.id)),
    field('J', "", "JOBSIZE", |row, _| part(row, |priority| priority.size)),
    field('n', "", "QOSNAME", |row, _| or_null(&row.part.qos)),
    field('N', "", "NICE", |row, _| count(row.job.nice)),
    field('o', "", "ACCOUNT", |row, _| or_null(&row.part.account)),
    field('P', "", "PARTITION", |row, _| part(row, |priority| priority.partition)),
    field('Q', "", "QOS", |row, _| part(row, |priority| priority.qos)),
    field('r', "", "PARTITION", |row, _| or_null(&row.part.partition)),
    // A monthly quota and a job's brevity are what a site would add to Slurm through this factor.
    field('S', "", "SITE", |row, _| part(row, |priority| priority.quota.saturating_add(priority.brevity))),
    field('T', "", "TRES", |_, _| text("")),
    field('u', "", "USER", |row, _| text(&row.job.user.login)),
    field('Y', "", "PRIORITY", |row, _| count(job_fields::priority(row))),
];

fn part(row: &Row, read: fn(Priority) -> u32) -> Cell {
    count(row.part.priority.map_or(0, read))
}

/// The letter and the weight of each part that counts.
fn weighted(Weights { age, size, partition, qos, fair_share, .. }: Weights) -> impl Iterator<Item = (char, u32)> {
    [('A', age), ('F', fair_share), ('J', size), ('P', partition), ('Q', qos)].into_iter().filter(|part| part.1 > 0)
}

pub struct Sprio<'a> {
    given: &'a Given,
    filter: Filter,
    layout: Layout<Row>,
    order: Order<Row>,
    weights: Weights,
}

impl<'a> Sprio<'a> {
    pub fn new(given: &'a Given, config: &Config, caller: &Caller) -> Result<Self, Error> {
        let mut filter = Filter::new(given, caller)?;
        filter.states = Some(vec![State::Pending]);
        if given.has("weights") && ["format", "json", "user"].iter().any(|key| given.has(key)) {
            return Err(Error::new(
                "error: --weights has a layout of its own",
                "give it alone, or use scontrol show config",
            ));
        }
        let parts: String = weighted(config.weights).map(|(letter, _)| format!(" %.10{letter}")).collect();
        let default = format!("%.15i %9r{} %.10Y %.10S{parts}", if given.has("user") { " %.8u" } else { "" });
        let layout = Layout::choose(FIELDS, given, if given.has("format") { LONG } else { &default })?;
        Ok(Self {
            given,
            filter,
            layout,
            weights: config.weights,
            order: Order::parse(FIELDS, given.text("sort").unwrap_or("i"))?,
        })
    }

    pub fn print(&self, records: Vec<Record>, caller: &Caller) -> Result<String, Error> {
        let header = !self.given.has("noheader");
        if self.given.has("weights") {
            let parts: String = weighted(self.weights).map(|(_, weight)| format!(" {weight:>10}")).collect();
            let titles = self.layout.print(&[], header, caller);
            return Ok(format!(
                "{titles}{:>15} {:20} {:>10}{parts}\n",
                "Weights",
                "",
                self.weights.quota.saturating_add(self.weights.brevity)
            ));
        }
        let mut rows = self.filter.rows(records, false);
        rows.retain(|row| row.part.priority.is_some() && row.eligible().is_some() && row.reason() != "BeginTime");
        if rows.is_empty() && !self.filter.jobs.is_empty() && !self.given.has("json") {
            return Ok("Unable to find jobs matching user/id(s) specified\n".into());
        }
        let rows = self.order.sort(rows, caller);
        Ok(if self.given.has("json") { to_json(&rows) } else { self.layout.print(&rows, header, caller) })
    }
}
