//! Which attempts get a line.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::rc::Rc;

use hpcq_protocol::history::{Entry, Query, StepId};
use hpcq_protocol::records::{Job, State};
use hpcq_types::text::number;
use hpcq_types::{IndexSet, time};

use super::line::Line;
use super::names::Names;
use super::period::Period;
use super::units::Units;
use crate::options::Error;
use crate::query::filter::{Filter, indexes};
use crate::query::merged::Attempt;
use crate::query::row::Row;
use crate::query::{Caller, Given, admits, invalid};

pub struct Choice {
    pub names: Names,
    pub period: Period,
    filter: Filter,
    /// What the server can filter by. It is all checked here again.
    query: Query,
    clusters: Vec<String>,
    groups: Vec<String>,
    features: Vec<String>,
    reasons: Vec<String>,
    cpus: Option<RangeInclusive<u64>>,
    nodes: Option<RangeInclusive<u64>>,
    minutes: Option<RangeInclusive<u64>>,
    each_task: bool,
    each_attempt: bool,
    units: Units,
}

impl Choice {
    pub fn new(given: &Given, caller: &Caller) -> Result<Self, Error> {
        let mut names = Names::parse(&given.joined("jobs"))?;
        names.first_component_only = given.text("whole-hetjob").is_some_and(|text| text.starts_with(['n', 'N']));
        let mut filter = Filter::with_jobs(Vec::new(), given, caller)?;
        if names.is_empty() && filter.users.is_empty() && !given.has("allusers") {
            filter.namespace = Some(caller.namespace.clone());
        }
        let period = Period::new(given, caller, !names.is_empty())?;
        let query = Query {
            since: period.since,
            until: period.until,
            users: filter.users.iter().chain(&filter.namespace).cloned().collect(),
            accounts: given.list("account"),
            partitions: given.list("partition"),
            names: given.list("name"),
            ..Query::default()
        };
        let minutes = |key| {
            let read = |text| time::parse_span(text).map_err(|error| invalid("time limit", text, error.to_string()));
            given.text(key).map(|text| read(text).map(|seconds| seconds.div_ceil(60))).transpose()
        };
        let (least, most) = (minutes("timelimit-min")?, minutes("timelimit-max")?);
        let has_all_clusters = given.has("allclusters") || given.clusters().is_none();
        Ok(Self {
            names,
            period,
            filter,
            query,
            clusters: if has_all_clusters { Vec::new() } else { given.list("clusters") },
            groups: given.list("group"),
            features: given.list("constraints"),
            reasons: given.list("reason"),
            cpus: given.text("ncpus").map(|text| range("number of CPUs", text)).transpose()?,
            nodes: given.text("nnodes").map(|text| range("number of nodes", text)).transpose()?,
            minutes: least.map(|least| least..=most.unwrap_or(least)).or(most.map(|most| 0..=most)),
            each_task: given.has("array"),
            each_attempt: given.has("duplicates"),
            units: Units::new(given)?,
        })
    }

    pub fn query(&self, steps: bool) -> Query {
        Query { ids: self.names.jobs().iter().map(|job| job.id).collect(), steps, ..self.query.clone() }
    }

    pub fn admits_job(&self, job: &Job) -> bool {
        let is_group = |name: &String| name == job.user.group() || name.parse() == Ok(job.user.gid);
        let features = || job.features.as_deref().unwrap_or_default().split(|it| "&|,[]()*".contains(it));
        self.filter.admits_job(job)
            && admits(&self.clusters, &job.cluster)
            && (self.groups.is_empty() || self.groups.iter().any(is_group))
            && self
                .features
                .iter()
                .all(|wanted| job.features.as_ref() == Some(wanted) || features().any(|it| it == wanted))
    }

    /// Whether an entry may get a line, as far as its job and its part tell.
    pub fn admits_entry(&self, entry: &Entry) -> bool {
        self.admits_job(&entry.job) && self.filter.admits_part(&entry.part) && !self.named_tasks(entry).is_empty()
    }

    fn named_tasks(&self, entry: &Entry) -> IndexSet {
        let named = self.names.of(entry, entry.task_id, &indexes(&entry.part.indexes));
        named.into_iter().map(|(_, tasks)| tasks).reduce(|left, right| left | right).unwrap_or_default()
    }

    /// One of the `requeued` tasks is listed even if it may not start yet, or its last attempt would pass for its end.
    fn admits_line(&self, line: &Line, requeued: &IndexSet) -> bool {
        let within = |range: &Option<RangeInclusive<u64>>, amount: Option<u64>| {
            range.as_ref().is_none_or(|range| amount.is_some_and(|amount| range.contains(&amount)))
        };
        let runs_again = line.is_live && self.period.is_up_to_now() && !line.row.tasks.is_disjoint(requeued);
        (runs_again || self.period.admits(line))
            && admits(&self.reasons, line.reason())
            && within(&self.cpus, line.allocated().map(|size| size.cpus))
            && within(&self.nodes, line.allocated().map(|size| size.nodes))
            && within(&self.minutes, line.row.part.time_limit_seconds.map(|seconds| seconds.div_ceil(60)))
    }

    /// The lines for the attempts of one job id, without their steps.
    pub fn lines(&self, attempts: Vec<Attempt>) -> Vec<Line> {
        let mut lines = Vec::new();
        let requeued = attempts.iter().filter(|it| it.entry.requeued && !it.entry.imported);
        let requeued: IndexSet = requeued.map(|it| it.entry.key().index).collect();
        for Attempt { entry, is_live } in attempts.into_iter().filter(|it| self.admits_entry(&it.entry)) {
            let (tasks, has_several) = (self.named_tasks(&entry), indexes(&entry.part.indexes).len() > 1);
            let all = (has_several && !entry.imported).then(|| indexes(&entry.job.array));
            let was_waiting = entry.part.never_ran && !is_live && tasks.len() > 1;
            let is_group = !self.each_task && (entry.part.state == State::Pending || was_waiting);
            let (job, part) = (Rc::new(entry.job.clone()), Rc::new(entry.part.clone()));
            let entry = Rc::new(entry);
            let line = |tasks: IndexSet| {
                let place = all.as_ref().zip(tasks.first().filter(|_| tasks.len() == 1));
                let id = place.map_or(entry.task_id, |(all, index)| job.id.saturating_add(all.count_below(index)));
                let row = Row { is_group, ..Row::new(id, job.clone(), part.clone(), tasks) };
                Line::new(row, entry.clone(), is_live, self.units)
            };
            let each = if is_group { vec![tasks] } else { tasks.iter().map(|index| IndexSet::from([index])).collect() };
            lines.extend(each.into_iter().map(line).filter(|line| self.admits_line(line, &requeued)));
        }
        let age = |line: &Line| (line.row.job.submitted, line.is_live, line.entry.attempt);
        let component = |line: &Line| line.imported(|slurm| slurm.component);
        if !self.each_attempt && lines.len() > 1 {
            // Slurm's rule: of the records of one id that match, the latest.
            lines.sort_by_key(|line| Reverse(age(line)));
            let mut seen = BTreeSet::new();
            lines.retain(|line| {
                let key = |index| (line.row.job.cluster.clone(), component(line), index);
                line.row.tasks.iter().filter(|index| seen.insert(key(*index))).count() > 0
            });
        }
        lines.sort_by_key(|it| (!it.entry.imported, component(it), it.row.is_group, it.row.tasks.first(), age(it)));
        lines
    }

    /// The steps with which an attempt is named. `None` is the attempt with all its steps.
    pub fn named_steps(&self, line: &Line) -> Vec<Option<StepId>> {
        self.names.of(&line.entry, line.row.id, &line.row.tasks).into_iter().map(|(step, _)| step).collect()
    }
}

/// Reads `4` or `4-16`. As in Slurm, `2k` is 2048.
fn range(what: &str, text: &str) -> Result<RangeInclusive<u64>, Error> {
    let count = |text: &str| match text.strip_suffix(['k', 'K']) {
        Some(thousands) => number(thousands).map(|count| count.saturating_mul(1024)),
        None => number(text),
    };
    let (least, most) = text.split_once('-').unwrap_or((text, text));
    let range = count(least).zip(count(most)).map(|(least, most)| least..=most).filter(|range| !range.is_empty());
    range.ok_or_else(|| invalid(what, text, "write a number or a range, such as 4 or 4-16"))
}
