//! Jobs as lines of a listing, and the filters that choose among them.

use std::collections::BTreeSet;
use std::rc::Rc;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::records::{Job, Part, Private, Record, Size, State};
use super::{Caller, Given, admits, invalid, megabytes};
use crate::array::{format_indexes, parse_indexes};
use crate::options::Error;
use crate::text::number;
use crate::{IndexSet, hostlist};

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
            return Err(bad("hpcq keeps no record of single steps or components; name the job, such as 41"));
        }
        let (id, tasks) = text.split_once('_').unwrap_or((text, "*"));
        let id = number(id).filter(|id| (1..u64::MAX).contains(id)).ok_or_else(|| bad("write 41, 41_3 or 41_[1-5]"))?;
        let array = (tasks != "*").then(|| crate::array::parse(tasks)).transpose();
        Ok(Self { id, indexes: array.map_err(|error| bad(&error.to_string()))?.map(|array| array.indexes) })
    }

    /// Separated by commas or spaces, outside brackets.
    pub(super) fn parse_list(text: &str) -> Result<Vec<Self>, Error> {
        let mut in_brackets = false;
        let items = text.split(|character: char| {
            in_brackets = character == '[' || (in_brackets && character != ']');
            !in_brackets && (character == ',' || character.is_whitespace())
        });
        items.filter(|item| !item.is_empty()).map(Self::parse).collect()
    }

    /// Which of a job's tasks it names. Each task of an array has an id of its own too.
    pub(super) fn tasks_of(&self, job: &Job, all: &[u32]) -> IndexSet {
        match (&self.indexes, self.id.checked_sub(job.id)) {
            (None, Some(0)) => IndexSet::from_iter([0..=u32::MAX]),
            (Some(indexes), Some(0)) if job.array.is_some() => indexes.clone(),
            (None, Some(place)) => {
                usize::try_from(place).ok().and_then(|at| all.get(at)).copied().into_iter().collect()
            }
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
    names: Vec<String>,
    partitions: Vec<String>,
    accounts: Vec<String>,
    qoses: Vec<String>,
    reservations: Vec<String>,
    nodes: BTreeSet<String>,
    /// `None` is any.
    pub states: Option<Vec<State>>,
}

impl Filter {
    pub fn new(given: &Given, caller: &Caller) -> Result<Self, Error> {
        Ok(Self {
            jobs: JobName::parse_list(&format!("{},{}", given.joined("jobs"), given.operands.join(",")))?,
            users: given.list("user"),
            namespace: given.has("me").then(|| caller.namespace.clone()),
            names: given.list("name"),
            partitions: given.list("partition"),
            accounts: given.list("account"),
            qoses: given.list("qos"),
            reservations: given.list("reservation"),
            nodes: given.hosts("nodelist")?.into_iter().collect(),
            states: states(&given.list("states"))?,
        })
    }

    pub fn ids(&self) -> Vec<u64> {
        self.jobs.iter().map(|job| job.id).collect()
    }

    fn admits_job(&self, job: &Job) -> bool {
        job.user.is_among(&self.users)
            && self.namespace.as_ref().is_none_or(|namespace| *namespace == job.user.namespace)
            && (self.names.is_empty() || self.names.contains(&job.name))
            && admits(&self.reservations, job.reservation.as_deref().unwrap_or_default())
    }

    fn admits_part(&self, part: &Part) -> bool {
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
        for Record { job, parts } in records.into_iter().filter(|record| self.admits_job(&record.job)) {
            let (all, job): (Vec<_>, _) = (indexes(&job.array).iter().collect(), Rc::new(job));
            let named = self.jobs.iter().map(|name| name.tasks_of(&job, &all)).reduce(|left, right| left | right);
            let first = rows.len();
            for part in parts.into_iter().filter(|part| self.admits_part(part)).map(Rc::new) {
                let own = indexes(&part.indexes);
                let tasks = named.as_ref().map_or_else(|| own.clone(), |named| named & &own);
                let row = |tasks: IndexSet| {
                    let only = tasks.first().filter(|_| tasks.len() == 1);
                    let place = only.and_then(|index| all.binary_search(&index).ok()).unwrap_or(0);
                    let is_group = part.state == State::Pending && !each_task;
                    Row {
                        id: job.id.saturating_add(place as u64),
                        job: job.clone(),
                        part: part.clone(),
                        tasks,
                        is_group,
                    }
                };
                if part.state == State::Pending && !each_task {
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
    use State::{
        Cancelled, Completed, Completing, Configuring, Failed, NodeFail, OutOfMemory, Pending, Preempted, Running,
        Timeout,
    };
    const ALL: [State; 11] = [
        Pending,
        Configuring,
        Running,
        Completing,
        Completed,
        Cancelled,
        Failed,
        Timeout,
        NodeFail,
        Preempted,
        OutOfMemory,
    ];
    /// Slurm's other states, which no job here is ever in.
    const NEVER: &str = "S SUSPENDED ST STOPPED BF BOOT_FAIL DL DEADLINE RD RESV_DEL_HOLD RF REQUEUE_FED RH REQUEUE_HOLD \
        RQ REQUEUED RS RESIZING RV REVOKED SI SIGNALING SE SPECIAL_EXIT SO STAGE_OUT";
    let mut states = Vec::new();
    for name in names.iter().map(|name| name.to_ascii_uppercase()) {
        let before = states.len();
        states.extend(ALL.into_iter().filter(|state| name == "ALL" || state.names().contains(&name.as_str())));
        if states.len() == before && !NEVER.split(' ').any(|other| other == name) {
            let known = ALL.map(|state| state.names()[0]).join(",");
            return Err(invalid("job state specified", &name, format!("Valid job states include: {known}")));
        }
    }
    // As in Slurm, a job whose nodes are being readied is running.
    if states.contains(&Running) {
        states.push(Configuring);
    }
    Ok((!names.is_empty()).then_some(states))
}

pub(super) struct Row {
    /// The task's own, or the array's if the row has several.
    pub id: u64,
    pub job: Rc<Job>,
    pub part: Rc<Part>,
    pub tasks: IndexSet,
    is_group: bool,
}

impl Row {
    /// Such as `3` or `3-5%2`.
    pub fn task_text(&self) -> Option<String> {
        let throttle = self.job.throttle.filter(|_| self.is_group).map(|most| format!("%{most}"));
        self.job.array.as_ref().map(|_| format_indexes(&self.tasks) + &throttle.unwrap_or_default())
    }

    /// Such as `41`, `41_3` or `41_[3-5%2]`.
    pub fn name(&self) -> String {
        match self.task_text() {
            None => self.job.id.to_string(),
            Some(tasks) if self.is_group => format!("{}_[{tasks}]", self.job.id),
            Some(task) => format!("{}_{task}", self.job.id),
        }
    }

    pub fn started(&self) -> Option<Timestamp> {
        self.part.start.filter(|_| self.part.state != State::Pending)
    }

    /// `None` for a finished task of an array, whose times are not kept.
    pub fn elapsed(&self, caller: &Caller) -> Option<u64> {
        let end = self.part.end.unwrap_or(caller.now.timestamp());
        let seconds = self.started().map_or(0, |start| (end.as_second() - start.as_second()).max(0).unsigned_abs());
        (self.job.array.is_none() || !self.part.state.is_finished()).then_some(seconds)
    }

    /// When it ended, or will at the latest.
    pub fn end(&self) -> Option<Timestamp> {
        let limit = || self.part.start?.as_second().checked_add_unsigned(self.part.time_limit_seconds?);
        if self.part.state.is_finished() { self.part.end } else { Timestamp::from_second(limit()?).ok() }
    }

    /// What it has, or else what it asked for.
    pub fn size(&self) -> Size {
        let hosts = || Some(hostlist::expand(self.part.node_list.as_deref()?).ok()?.len() as u64);
        let asked = self.job.requested;
        self.part.allocated.unwrap_or_else(|| Size { nodes: hosts().unwrap_or(asked.nodes), ..asked })
    }

    pub fn resources(&self, size: Size) -> String {
        let items = [
            self.part.billing.map(|billing| format!("billing={}", billing.floor())),
            Some(format!("cpu={}", size.cpus)),
            (size.gpus > 0).then(|| format!("gres/gpu={}", size.gpus)),
            size.memory_megabytes.map(|amount| format!("mem={}", megabytes(amount))),
            Some(format!("node={}", size.nodes)),
        ];
        items.into_iter().flatten().collect::<Vec<_>>().join(",")
    }

    /// `CODE:SIGNAL`. A job that was stopped has neither, as in Slurm.
    pub fn exit_code(&self) -> String {
        match (self.part.state, self.part.exit_code) {
            (State::OutOfMemory, _) => "0:125".into(),
            (State::Failed, Some(code @ 129..=192)) => format!("0:{}", code - 128),
            (State::Failed, Some(code)) => format!("{code}:0"),
            (State::Failed, None) => "1:0".into(),
            _ => "0:0".into(),
        }
    }

    pub fn reason(&self) -> &str {
        self.part.reason.as_deref().unwrap_or("None")
    }

    pub fn private(&self, read: fn(&Private) -> &Option<String>) -> Option<String> {
        read(self.job.private.as_ref()?).clone()
    }

    pub fn json(&self) -> Value {
        let indexes = self.job.array.as_ref().map(|_| format_indexes(&self.tasks));
        let objects = [json!(*self.job), json!(*self.part), json!({"taskId": self.id, "indexes": indexes})];
        Value::Object(objects.iter().filter_map(Value::as_object).flat_map(Clone::clone).collect())
    }
}

pub(super) fn to_json(rows: &[Row]) -> String {
    super::json("jobs", rows.iter().map(Row::json).collect::<Vec<_>>())
}
