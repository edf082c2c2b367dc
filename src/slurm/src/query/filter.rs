//! Jobs as lines of a listing, and the filters that choose among them.

use std::collections::BTreeSet;
use std::rc::Rc;

use hpcq_protocol::records::{Job, Part, Record, State};
use hpcq_types::array::parse_indexes;
use hpcq_types::text::number;
use hpcq_types::{IndexSet, hostlist};
use itertools::Itertools;
use strum::IntoEnumIterator;

use super::given::hosts;
use super::row::Row;
use super::{Caller, Given, admits, invalid};
use crate::options::Error;

/// A job as users name it: `41`, `41_3` or `41_[1-5]`.
#[derive(Clone, Debug, PartialEq)]
pub struct JobName {
    pub id: u64,
    pub indexes: Option<IndexSet>,
}

impl JobName {
    pub fn parse(text: &str) -> Result<Self, Error> {
        let bad = |advice: &str| invalid("job id", text, advice);
        if text.contains(['.', '+']) {
            return Err(bad("this command takes no steps or components; name the job, such as 41"));
        }
        let (id, tasks) = text.split_once('_').unwrap_or((text, "*"));
        let id = number(id).filter(|id| (1..u64::MAX).contains(id)).ok_or_else(|| bad("write 41, 41_3 or 41_[1-5]"))?;
        let array = (tasks != "*").then(|| hpcq_types::array::parse(tasks)).transpose();
        Ok(Self { id, indexes: array.map_err(|error| bad(&error.to_string()))?.map(|array| array.indexes) })
    }

    pub(super) fn parse_list(text: &str) -> Result<Vec<Self>, Error> {
        Self::split_list(text).map(Self::parse).collect()
    }

    /// At commas and spaces, outside brackets.
    pub(super) fn split_list(text: &str) -> impl Iterator<Item = &str> {
        let mut in_brackets = false;
        let items = text.split(move |character: char| {
            in_brackets = character == '[' || (in_brackets && character != ']');
            !in_brackets && (character == ',' || character.is_whitespace())
        });
        items.filter(|item| !item.is_empty())
    }

    /// Which of a job's tasks it names. Each task of an array has an id of its own too.
    pub(super) fn tasks_of(&self, job: &Job, all: &[u32]) -> IndexSet {
        match (&self.indexes, self.id.checked_sub(job.id)) {
            (None, Some(0)) => IndexSet::from_iter([0..=u32::MAX]),
            (Some(indexes), Some(0)) if job.array.is_some() => indexes.clone(),
            (None, Some(place)) => all.get(place as usize).copied().into_iter().collect(),
            _ => IndexSet::new(),
        }
    }
}

/// A job that is no array is the one task 0.
pub(super) fn indexes(text: &Option<String>) -> IndexSet {
    text.as_deref().map_or_else(|| IndexSet::from([0]), |text| parse_indexes(text).unwrap_or_default())
}

#[derive(Clone, Default)]
pub(super) struct Filter {
    pub jobs: Vec<JobName>,
    pub users: Vec<String>,
    pub namespace: Option<String>,
    /// The one whose jobs are left out.
    other_than: Option<String>,
    names: Vec<String>,
    wckeys: Vec<String>,
    partitions: Vec<String>,
    accounts: Vec<String>,
    qoses: Vec<String>,
    reservations: Vec<String>,
    licenses: Vec<String>,
    pub nodes: BTreeSet<String>,
    /// `None` is any.
    pub states: Option<Vec<State>>,
}

impl Filter {
    pub fn new(given: &Given, caller: &Caller) -> Result<Self, Error> {
        let jobs = JobName::parse_list(&format!("{},{}", given.joined("jobs"), given.operands.join(",")))?;
        Self::with_jobs(jobs, given, caller)
    }

    pub fn only(jobs: Vec<JobName>) -> Self {
        Self { jobs, ..Self::default() }
    }

    pub fn with_jobs(jobs: Vec<JobName>, given: &Given, caller: &Caller) -> Result<Self, Error> {
        let host = |name: String| caller.node().filter(|_| name == "localhost").map_or(name, String::from);
        Ok(Self {
            jobs,
            users: given.list("user"),
            namespace: given.has("me").then(|| caller.namespace.clone()),
            other_than: given.has("notme").then(|| caller.namespace.clone()),
            names: given.list("name"),
            wckeys: given.list("wckey"),
            partitions: given.list("partition"),
            accounts: given.list("account"),
            qoses: given.list("qos"),
            reservations: given.list("reservation"),
            licenses: given.list("licenses"),
            nodes: hosts("node name", &given.joined("nodelist"))?.into_iter().map(host).collect(),
            states: states(&given.list("states"))?,
        })
    }

    /// What Slurm applies of it to steps.
    pub fn for_steps(self) -> Self {
        let Self { jobs, users, namespace, other_than, partitions, nodes, .. } = self;
        Self { jobs, users, namespace, other_than, partitions, nodes, ..Self::default() }
    }

    /// As [`Self::rows`], but a task that has ended is completing while it holds nodes.
    pub fn rows_with_completing(&self, records: Vec<Record>, each_task: bool) -> Vec<Row> {
        let is_completing = |record: &Record| record.parts.iter().any(|part| !part.completing.is_empty());
        let any = Self { states: None, nodes: BTreeSet::new(), ..self.clone() };
        let rows_of = |record: Record| {
            if !is_completing(&record) {
                return self.rows(vec![record], each_task);
            }
            let mut rows = any.rows(vec![record], each_task);
            for row in &mut rows {
                let held = row.part.completing.iter().find(|(index, _)| row.tasks.contains(*index));
                if let Some((_, nodes)) = held.cloned() {
                    let part = Rc::make_mut(&mut row.part);
                    row.ended_as = Some(std::mem::replace(&mut part.state, State::Completing));
                    part.node_list = Some(nodes);
                }
            }
            rows.retain(|row| self.admits_part(&row.part));
            rows
        };
        records.into_iter().flat_map(rows_of).collect()
    }

    pub fn admits_job(&self, job: &Job) -> bool {
        let mut licenses = job.licenses.iter().flat_map(|list| list.split(',')).filter_map(|it| it.split(':').next());
        job.user.is_among(&self.users)
            && (self.licenses.is_empty() || licenses.any(|own| self.licenses.iter().any(|name| name == own)))
            && self.namespace.as_ref().is_none_or(|namespace| *namespace == job.user.namespace)
            && self.other_than.as_ref() != Some(&job.user.namespace)
            && (self.wckeys.is_empty() || job.wckey.as_ref().is_some_and(|key| self.wckeys.contains(key)))
            && (self.names.is_empty() || self.names.contains(&job.name))
            && admits(&self.reservations, job.reservation.as_deref().unwrap_or_default())
    }

    pub fn admits_part(&self, part: &Part) -> bool {
        let hosts = || hostlist::expand(part.node_list.as_deref().unwrap_or_default()).unwrap_or_default();
        part.partition.as_deref().unwrap_or_default().split(',').any(|name| admits(&self.partitions, name))
            && admits(&self.accounts, part.account.as_deref().unwrap_or_default())
            && admits(&self.qoses, part.qos.as_deref().unwrap_or_default())
            && self.states.as_ref().is_none_or(|states| states.contains(&part.state))
            && (self.nodes.is_empty() || hosts().iter().any(|host| self.nodes.contains(host)))
    }

    /// The waiting tasks of an array share a row, unless `each_task` is set.
    pub fn rows(&self, records: Vec<Record>, each_task: bool) -> Vec<Row> {
        let mut rows = Vec::new();
        for Record { job, parts, .. } in records.into_iter().filter(|record| self.admits_job(&record.job)) {
            let (all, job): (Vec<_>, _) = (indexes(&job.array).iter().collect(), Rc::new(job));
            let named = self.jobs.iter().map(|name| name.tasks_of(&job, &all)).reduce(|left, right| left | right);
            let first = rows.len();
            for part in parts.into_iter().filter(|part| self.admits_part(part)).map(Rc::new) {
                let own = indexes(&part.indexes);
                let tasks = named.as_ref().map_or_else(|| own.clone(), |named| named & &own);
                let is_group = part.state == State::Pending && !each_task;
                let row = |tasks: IndexSet| {
                    let only = tasks.first().filter(|_| tasks.len() == 1);
                    let place = only.and_then(|index| all.binary_search(&index).ok()).unwrap_or(0);
                    let id = job.id.saturating_add(place as u64);
                    Row { is_group, ..Row::new(id, job.clone(), part.clone(), tasks) }
                };
                if is_group {
                    rows.extend((!tasks.is_empty()).then(|| row(tasks)));
                } else {
                    rows.extend(tasks.iter().map(|index| row(IndexSet::from([index]))));
                }
            }
            rows[first..].sort_by_key(|row| (row.is_group, row.tasks.first()));
        }
        rows
    }
}

fn states(names: &[String]) -> Result<Option<Vec<State>>, Error> {
    /// Slurm's other states, which no job here is ever in.
    const NEVER: &str = "ST STOPPED BF BOOT_FAIL RD RESV_DEL_HOLD RF REQUEUE_FED RH REQUEUE_HOLD \
        RQ REQUEUED RS RESIZING RV REVOKED SI SIGNALING SE SPECIAL_EXIT SO STAGE_OUT";
    let mut states = Vec::new();
    for (typed, name) in names.iter().map(|name| (name, name.to_ascii_uppercase())) {
        let before = states.len();
        states.extend(State::iter().filter(|state| name == "ALL" || state.names().contains(&name.as_str())));
        if states.len() == before && !NEVER.split(' ').any(|other| other == name) {
            let known = State::iter().map(|state| state.names()[0]).join(",");
            return Err(invalid("job state specified", typed, format!("Valid job states include: {known}")));
        }
    }
    // As in Slurm, a job whose nodes are being readied is running.
    if states.contains(&State::Running) {
        states.push(State::Configuring);
    }
    Ok((!names.is_empty()).then_some(states))
}
