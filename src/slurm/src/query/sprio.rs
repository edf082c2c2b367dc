//! `sprio`

use super::columns::{Cell, Field, Layout, Order, count, field, or_null, text};
use super::given::{COMMON, JSON, ONE_CLUSTER, valued};
use super::records::{Priority, Record, State};
use super::rows::{Filter, Row, to_json};
use super::{Caller, Given, job_fields};
use crate::options::table::{ignored, option, refused};
use crate::options::{Dialect, Error, Spec, values};

const DEFAULT: &str = "%.15i %9r %.10Y %.10S %.10A %.10F %.10J %.10P %.10Q";
const LONG: &str = "%.15i %9r %.8u %.10Y %.10S %.10A %.10F %.10J %.10P %.10Q %.11N";

pub const DIALECT: Dialect = Dialect { command: "sprio", prefix: "SPRIO_", tables: &[OPTIONS, COMMON] };

const OPTIONS: &[Spec] = &[
    valued("format", 'o', "FORMAT", "The columns by letter, such as \"%i %Y\"").variable("FORMAT"),
    option("jobs", "Only these jobs").short('j').may_take("IDS", values::anything),
    JSON,
    option("long", "Add the user and the nice value").short('l').key("format"),
    option("noheader", "Print no header").short('h'),
    valued("partition", 'p', "NAMES", "Only jobs in these partitions"),
    valued("sort", 'S', "LETTERS", "The order, such as -Y"),
    valued("user", 'u', "USERS", "Only jobs of these logins, namespaces or uids"),
    ignored("verbose", "there is no more to tell").short('v'),
    refused("federation", ONE_CLUSTER),
    refused("norm", "the queue gives only weighted parts").short('n'),
    refused("sibling", ONE_CLUSTER),
    refused("weights", "the weights are among the cluster's settings; ask an administrator").short('w'),
];

const FIELDS: &[Field<Row>] = &[
    field('A', "", "AGE", |row, _| part(row, |priority| priority.age)),
    field('F', "", "FAIRSHARE", |row, _| part(row, |priority| priority.fair_share)),
    field('i', "", "JOBID", |row, _| count(row.job.id)),
    field('J', "", "JOBSIZE", |row, _| part(row, |priority| priority.size)),
    field('n', "", "QOSNAME", |row, _| or_null(&row.part.qos)),
    field('N', "", "NICE", |row, _| count(row.job.nice)),
    field('o', "", "ACCOUNT", |row, _| or_null(&row.part.account)),
    field('P', "", "PARTITION", |row, _| part(row, |priority| priority.partition)),
    field('Q', "", "QOS", |row, _| part(row, |priority| priority.qos)),
    field('r', "", "PARTITION", |row, _| or_null(&row.part.partition)),
    // A monthly quota is what a site would add to Slurm through this factor.
    field('S', "", "SITE", |row, _| part(row, |priority| priority.quota)),
    field('u', "", "USER", |row, _| text(&row.job.user.login)),
    field('Y', "", "PRIORITY", |row, _| count(job_fields::priority(row))),
];

fn part(row: &Row, read: fn(Priority) -> u32) -> Cell {
    count(row.part.priority.map_or(0, read))
}

pub struct Sprio<'a> {
    given: &'a Given,
    filter: Filter,
    layout: Layout<Row>,
    order: Order<Row>,
}

impl<'a> Sprio<'a> {
    pub fn new(given: &'a Given, caller: &Caller) -> Result<Self, Error> {
        let mut filter = Filter::new(given, caller)?;
        filter.states = Some(vec![State::Pending]);
        let layout = Layout::choose(FIELDS, given, if given.has("format") { LONG } else { DEFAULT })?;
        Ok(Self { given, filter, layout, order: Order::parse(FIELDS, given.text("sort").unwrap_or("i"))? })
    }

    pub fn print(&self, records: Vec<Record>, caller: &Caller) -> Result<String, Error> {
        let mut rows = self.filter.rows(records, false);
        rows.retain(|row| row.part.priority.is_some() && row.reason() != "JobHeldUser");
        if rows.is_empty() && !self.filter.jobs.is_empty() {
            let advice = "only a job that waits, and is not held, has a priority";
            return Err(Error::new("Unable to find jobs matching user/id(s) specified", advice));
        }
        let (rows, header) = (self.order.sort(rows, caller), !self.given.has("noheader"));
        Ok(if self.given.has("json") { to_json(&rows) } else { self.layout.print(&rows, header, caller) })
    }
}
