//! `sacctmgr show event`: when nodes were drained or down.

use std::rc::Rc;

use hpcq_protocol::history::{NodeEvent, NodeStanding};
use hpcq_protocol::records::Config;
use hpcq_types::text::{excerpt, number};
use hpcq_types::{short_name, time};
use jiff::Timestamp;

use super::columns::{Cell, text};
use super::given::{abbreviates, hosts, unsupported};
use super::job_fields::or_blank;
use super::period::{Period, moment, yesterday};
use super::sacctmgr::COMMANDS;
use super::table::{Field, Table, field};
use super::{Caller, Given, HistorySource, Source, admits, commas, invalid, megabytes, own_json};
use crate::options::Error;

const FORMAT: &str = "Cluster,NodeName,TimeStart,TimeEnd,State,Reason,User";

/// How a node stood until its next event.
#[derive(serde::Serialize)]
pub(super) struct Span {
    #[serde(flatten)]
    pub event: NodeEvent,
    pub end: Option<Timestamp>,
}

/// Those that reach into the time from `since` to `now`.
pub(super) async fn spans(history: &impl HistorySource, since: Timestamp, now: Timestamp) -> Result<Vec<Span>, Error> {
    let events: Vec<NodeEvent> = history.history(&format!("nodes?since={}&until={now}", since.min(now))).await?;
    let span = |(place, event): (usize, &NodeEvent)| {
        let next = events.get(place + 1).filter(|next| next.node == event.node);
        Span { event: event.clone(), end: next.map(|next| next.at) }
    };
    Ok(events.iter().enumerate().map(span).collect())
}

struct Line {
    cluster: Rc<str>,
    span: Span,
}

#[rustfmt::skip]
const FIELDS: &[Field<Line>] = &[
    field("Cluster", 10, |line, _| text(&*line.cluster)),
    field("Cluster Nodes", 20, |_: &Line, _| Cell::default()).also("ClusterNodes"),
    field("Duration", 13, |Line { span, .. }, caller| {
        let seconds = span.end.unwrap_or(caller.now.timestamp()).as_second() - span.event.at.as_second();
        text(time::format_padded(seconds.max(0).unsigned_abs()))
    }),
    field("TimeEnd", 19, |line: &Line, caller| text(line.span.end.map_or("Unknown".into(), |end| caller.date(end)))).also("End"),
    field("Event", 7, |_, _| text("Node")),
    field("EventRaw", 8, |_, _| text("2")),
    field("NodeName", -15, |line, _| text(short_name(&line.span.event.node))),
    field("Reason", 30, |line, _| or_blank(&line.span.event.reason)),
    field("TimeStart", 19, |line: &Line, caller| text(caller.date(line.span.event.at))).also("Start"),
    field("State", 6, |line, _| text(if line.span.event.standing == NodeStanding::Down { "DOWN" } else { "DRAIN" })),
    field("StateRaw", 8, |line, _| text(if line.span.event.standing == NodeStanding::Down { "1" } else { "514" })),
    field("TRES", 20, |line, _| {
        let size = line.span.event.size;
        let gpus = (size.gpus > 0).then(|| format!("gres/gpu={}", size.gpus));
        let memory = size.memory_megabytes.map(|amount| format!("mem={}", megabytes(amount)));
        text(commas([Some(format!("cpu={}", size.cpus)), gpus, memory]))
    }),
    // Kubernetes does not record who drained a node.
    field("User", 10, |_, _| Cell::default()),
];

pub fn is_asked(given: &Given) -> bool {
    let is_listing = |verb: &str| abbreviates(verb, "show", 3) || abbreviates(verb, "list", 1);
    matches!(&given.operands[..], [verb, entity, ..] if is_listing(verb) && abbreviates(entity, "events", 1))
}

#[derive(Default)]
struct Conditions {
    since: Option<Timestamp>,
    until: Option<Timestamp>,
    only_open: bool,
    only_of_clusters: bool,
    clusters: Vec<String>,
    nodes: Vec<String>,
    states: Vec<NodeStanding>,
    reasons: Vec<String>,
    least_cpus: u64,
    most_cpus: Option<u64>,
    format: Option<String>,
}

impl Conditions {
    fn read(&mut self, word: &str, caller: &Caller) -> Result<(), Error> {
        let (key, value) = word.split_once('=').unwrap_or((word, ""));
        let is = |name, least| abbreviates(key, name, least);
        let items = || value.split(',').filter(|item| !item.is_empty());
        let count = || number(value).ok_or_else(|| invalid("number of CPUs", value, "write a whole number"));
        let state = |name: &str| match name {
            _ if abbreviates(name, "down", 2) => Ok(NodeStanding::Down),
            _ if abbreviates(name, "drained", 2) => Ok(NodeStanding::Drained),
            _ => Err(invalid("node state", name, "events have the states DOWN and DRAIN")),
        };
        match key {
            _ if is("where", 5) || is("all_clusters", 5) => {}
            _ if is("all_time", 5) => self.since = Some(Timestamp::UNIX_EPOCH),
            _ if is("clusters", 1) => self.clusters.extend(items().map(String::from)),
            _ if is("condflags", 2) && value.eq_ignore_ascii_case("open") => self.only_open = true,
            _ if is("end", 1) => self.until = Some(moment(value, &caller.now)?),
            _ if is("events", 2) && abbreviates(value, "node", 1) => {}
            _ if is("events", 2) && abbreviates(value, "cluster", 1) => self.only_of_clusters = true,
            _ if is("format", 1) => self.format = Some(value.into()),
            _ if is("maxcpus", 2) => self.most_cpus = Some(count()?),
            _ if is("mincpus", 2) => self.least_cpus = count()?,
            _ if is("nodes", 1) => self.nodes.extend(hosts("node name", value)?),
            _ if is("reason", 1) => self.reasons.extend(items().map(str::to_lowercase)),
            _ if is("start", 4) => self.since = Some(moment(value, &caller.now)?),
            _ if is("states", 4) => self.states = items().map(state).collect::<Result<_, _>>()?,
            _ if is("users", 1) => return Err(unsupported(word, "Kubernetes does not record who drained a node")),
            _ => return Err(Error::new(format!("Unknown condition: {}", excerpt(word)), COMMANDS)),
        }
        Ok(())
    }

    fn admit(&self, Span { event, end }: &Span, period: Period) -> bool {
        let reason = event.reason.as_deref().unwrap_or_default().to_lowercase();
        // With states and no start, Slurm lists the nodes that are in them now.
        let only_open = self.only_open || !self.states.is_empty() && self.since.is_none();
        matches!(event.standing, NodeStanding::Down | NodeStanding::Drained)
            && !self.only_of_clusters
            && event.at <= period.until
            && end.is_none_or(|end| !only_open && end >= period.since)
            && (self.nodes.is_empty() || self.nodes.iter().any(|it| *it == event.node || it == short_name(&event.node)))
            && (self.states.is_empty() || self.states.contains(&event.standing))
            && (self.reasons.is_empty() || self.reasons.iter().any(|part| reason.contains(part)))
            && (self.least_cpus..=self.most_cpus.unwrap_or(u64::MAX)).contains(&event.size.cpus)
    }
}

pub async fn print<Queue: Source + HistorySource>(
    queue: &Queue,
    given: &Given,
    caller: &Caller,
) -> Result<String, Queue::Error> {
    let mut conditions = Conditions::default();
    given.operands.iter().skip(2).try_for_each(|word| conditions.read(word, caller))?;
    let table = Table::new(FIELDS, given, conditions.format.as_deref().unwrap_or(FORMAT))?;
    let (since, now) = (conditions.since.unwrap_or(yesterday(&caller.now).since), caller.now.timestamp());
    let period = Period { since, until: conditions.until.unwrap_or(now) };
    let cluster: Rc<str> = queue.get::<Config>("config").await?.cluster.into();
    let mut spans = spans(queue, since, now).await?;
    spans.retain(|span| admits(&conditions.clusters, &cluster) && conditions.admit(span, period));
    spans.sort_by_key(|span| span.event.at);
    if given.has("yaml") {
        return Err(unsupported("--yaml", "events have only --json").into());
    } else if given.has("json") {
        return Ok(own_json("events", spans));
    }
    let lines: Vec<_> = spans.into_iter().map(|span| Line { cluster: cluster.clone(), span }).collect();
    Ok(table.print(&lines, caller))
}
