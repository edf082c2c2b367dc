//! Jobs as squeue and sacct show them to everybody.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use hpcq_api::status::{Allocated, JobState};
use hpcq_protocol::records::{self, Part, Per, Priority, Record, Size, State};
use hpcq_sched::Waiting;
use hpcq_types::array::format_indexes;
use hpcq_types::{AttemptId, GpuCount, IndexSet, Job, JobId, Memory, Request, Share, TaskId, hostlist, short_name};

use super::{JobCopy, View};
use crate::clock;
use crate::job::Progress;

const STATES: [(JobState, State); 12] = [
    (JobState::Pending, State::Pending),
    (JobState::Starting, State::Configuring),
    (JobState::Running, State::Running),
    (JobState::Completing, State::Completing),
    (JobState::Completed, State::Completed),
    (JobState::Failed, State::Failed),
    (JobState::Cancelled, State::Cancelled),
    (JobState::Timeout, State::Timeout),
    (JobState::Preempted, State::Preempted),
    (JobState::NodeFail, State::NodeFail),
    (JobState::OutOfMemory, State::OutOfMemory),
    (JobState::Rejected, State::Failed),
];

/// All that everybody may see of a status. Its messages are left out, since they hold a job's last lines of output.
struct Facts<'a> {
    uid: &'a str,
    progress: &'a Progress,
    stored: Part,
    exit_codes: BTreeMap<i32, IndexSet>,
    /// What each task was given in all and on its first node, if that is known.
    given: Option<(Size, Size)>,
    batch: bool,
    held: bool,
}

impl<'a> Facts<'a> {
    fn of(job: &'a JobCopy) -> Self {
        let status = &*job.status;
        let failures = status.array.iter().flat_map(|array| &array.failures);
        let mut stored = Part {
            reason: status.reason.clone(),
            partition: status.partition.clone().or_else(|| job.asked_partition.clone()),
            qos: status.qos.clone(),
            account: status.account.clone(),
            time_limit_seconds: status.time_limit.as_deref().and_then(|text| hpcq_types::time::parse_span(text).ok()),
            billing: status.billing,
            end: status.end_time.as_ref().map(|time| time.0),
            ..Part::default()
        };
        // An array's status has these for its newest task only.
        if status.array.is_none() {
            (stored.node_list, stored.exit_code) = (status.node_list.clone(), status.exit_code);
            (stored.start, stored.restarts) =
                (status.start_time.as_ref().map(|time| time.0), job.progress.history(0).restarts);
        }
        let mut exit_codes = job.progress.exit_codes().clone();
        for (index, code) in failures.filter_map(|failure| Some((failure.index, failure.exit_code?))) {
            exit_codes.entry(code).or_default().insert(index);
        }
        let size = |it: Allocated| Size {
            nodes: it.nodes,
            cpus: it.cpus,
            gpus: it.gpus,
            memory_megabytes: Some(it.memory_mebibytes),
        };
        let alike = status.allocated.filter(|_| status.array.as_ref().is_none_or(|array| !array.sizes_differ));
        let given = alike.map(|whole| (size(whole), size(status.allocated_on_first_node.unwrap_or(whole))));
        Self { uid: &job.uid, progress: &job.progress, stored, exit_codes, given, batch: job.batch, held: job.held }
    }
}

/// Slurm's reason for a task of an array, whose own is not stored.
fn reason_for_end(state: JobState, exit_code: Option<i32>) -> Option<&'static str> {
    match state {
        JobState::Failed if exit_code.is_some() => Some("NonZeroExitCode"),
        JobState::Timeout => Some("TimeLimit"),
        JobState::OutOfMemory => Some("OutOfMemory"),
        JobState::NodeFail => Some("NodeDown"),
        JobState::Preempted => Some("Preempted"),
        _ => None,
    }
}

pub fn unfinished(view: &View) -> impl Iterator<Item = Record> {
    list(view, view.unfinished_jobs())
}

pub fn history(view: &View) -> impl Iterator<Item = Record> {
    list(view, view.jobs.keys().copied())
}

/// An id may be that of an array's task.
pub fn with_ids(view: &View, ids: &[JobId]) -> impl Iterator<Item = Record> {
    let owner = |id: &JobId| Some(view.job_with_id(*id)?.id);
    list(view, ids.iter().filter_map(owner).collect::<BTreeSet<_>>().into_iter())
}

fn list(view: &View, ids: impl Iterator<Item = JobId>) -> impl Iterator<Item = Record> {
    let waits: HashMap<_, _> = view.plan.waiting.iter().enumerate().map(|wait| (wait.1.job, wait)).collect();
    let record = move |id: JobId| {
        let (job, facts) = (view.snapshot.jobs.get(&id)?, &Facts::of(view.jobs.get(&id)?));
        let (submission, mut parts) =
            (submission_of(view, job, facts), parts_of(view, job, facts, waits.get(&id).copied()));
        for part in parts.iter_mut().filter(|part| part.state.is_finished() && !part.never_ran) {
            (part.allocated, part.on_first_node) = facts.given.unzip();
        }
        Some(Record { job: submission, parts })
    };
    ids.filter_map(record)
}

fn submission_of(view: &View, job: &Job, facts: &Facts) -> records::Job {
    let request = &job.request;
    let hosts = |list: &hpcq_types::HostList| (!list.is_empty()).then(|| list.to_string());
    let partition = facts.stored.partition.as_deref().and_then(|name| view.snapshot.partitions.get(name));
    let defaults = partition.map(|partition| &partition.defaults);
    let is_exclusive = request.exclusive || partition.is_some_and(|partition| partition.gives_whole_nodes());
    let memory_of = |part: &Request| megabytes(part.memory_with(defaults.unwrap_or(&Default::default()), is_exclusive));
    let memory = memory_of(request);
    let (mut tasks, mut requested) = size(request, memory);
    for component in &request.components {
        let (more_tasks, more) = size(component, memory_of(component));
        (tasks, requested) = (tasks.saturating_add(more_tasks), sum(requested, more));
    }
    let model = request.gpus.as_ref().and_then(|gpus| gpus.model.as_ref()).map(|model| format!("{model}:"));
    let gres = |count: u32| Some(format!("gpu:{}{count}", model.as_deref().unwrap_or_default()));
    let (gres, gres_per_job, gres_per_task) = match request.gpu_count() {
        Some(GpuCount::PerNode(count)) => (gres(count), None, None),
        Some(GpuCount::Total(count)) => (None, gres(count), None),
        Some(GpuCount::PerTask(count)) => (None, None, gres(count)),
        Some(GpuCount::PerSocket(_)) | None => (None, None, None),
    };
    records::Job {
        id: job.id.0,
        name: job.job_name.to_string(),
        cluster: view.config.cluster.clone(),
        user: view.user(&job.user),
        batch: facts.batch && !request.interactive,
        held: facts.held,
        object_name: job.name.to_string(),
        object_uid: facts.uid.into(),
        submitted: clock::timestamp(job.submitted),
        begin: job.begin.map(clock::timestamp),
        released: job.eligibility.since().map(clock::timestamp),
        array: job.array.map(|_| format_indexes(&job.tasks.all)),
        throttle: job.array.and_then(|array| array.throttle),
        dependency: open_terms(job),
        features: request.constraint.as_ref().map(ToString::to_string),
        reservation: request.reservation.as_deref().map(String::from),
        required_nodes: hosts(&request.required_nodes),
        excluded_nodes: hosts(&request.excluded_nodes),
        nice: job.nice,
        exclusive: request.exclusive,
        requeue: request.requeue.or(defaults.and_then(|defaults| defaults.requeue)).unwrap_or(true),
        time_min_seconds: request.time_min.map(|limit| limit.0),
        tasks,
        tasks_per_node: request.tasks_per_node,
        cpus_per_task: request.cpus_per_task.unwrap_or(1),
        max_nodes: request.nodes.map(|range| range.max),
        shape: [request.shape.sockets_per_node, request.shape.cores_per_socket, request.shape.threads_per_core],
        requested,
        memory_megabytes: memory,
        gres,
        gres_per_job,
        gres_per_task,
        private: None,
    }
}

fn parts_of(view: &View, job: &Job, facts: &Facts, wait: Option<(usize, &Waiting)>) -> Vec<Part> {
    let mut parts = Vec::new();
    for (own, state) in STATES {
        let mut tasks = facts.progress.tasks_where(|other| other == own);
        let part = |tasks: &IndexSet| {
            let mut part = Part { state, indexes: job.array.map(|_| format_indexes(tasks)), ..facts.stored.clone() };
            if job.array.is_some() && own != JobState::Pending {
                part.reason = reason_for_end(own, None).map(String::from);
            }
            let never_ran = || tasks.iter().all(|index| facts.progress.history(index).attempts == 0);
            Part { never_ran: own.is_finished() && never_ran(), ..part }
        };
        if own.is_active() {
            let task = |index| running(view, TaskId { job: job.id, index }, facts, part(&IndexSet::from([index])));
            parts.extend(tasks.iter().map(task));
            continue;
        }
        for (&code, with_code) in facts.exit_codes.iter().filter(|_| own.is_finished()) {
            let with_code = with_code & &tasks;
            if !with_code.is_empty() {
                let reason = reason_for_end(own, Some(code)).map(String::from);
                parts.push(Part { exit_code: Some(code), reason, ..part(&with_code) });
                tasks = tasks - with_code;
            }
        }
        if !tasks.is_empty() {
            parts.push(if own == JobState::Pending { waiting(part(&tasks), wait) } else { part(&tasks) });
        }
    }
    for part in &mut parts {
        part.partition = part.partition.as_deref().map(|name| view.partition_name(name));
        part.qos = part.qos.as_deref().map(|name| view.qos_name(name));
        part.account = part.account.as_deref().map(|name| view.account_name(name));
    }
    parts
}

fn running(view: &View, task: TaskId, facts: &Facts, part: Part) -> Part {
    let history = facts.progress.history(task.index);
    let Some(attempt) = view.snapshot.attempts.get(&AttemptId { task, number: history.attempts }) else {
        return part;
    };
    let hosts: Vec<_> = attempt.shares.iter().map(|share| short_name(&share.node)).collect();
    let given = || Some(hostlist::expand(part.node_list.as_deref()?).ok()?.len());
    let is_ending = part.state == State::Running && given().is_some_and(|given| hosts.len() < given);
    Part {
        state: if is_ending { State::Completing } else { part.state },
        partition: Some(attempt.terms.partition.to_string()),
        time_limit_seconds: Some(attempt.terms.time_limit.0),
        node_list: (!hosts.is_empty()).then(|| hostlist::compress(&hosts)),
        // An attempt's shares go one by one as its pods end.
        allocated: facts.given.map(|given| given.0).or_else(|| attempt.shares.iter().map(held).reduce(sum)),
        on_first_node: facts.given.map(|given| given.1).or_else(|| attempt.shares.first().map(held)),
        start: attempt.started.map(clock::timestamp),
        restarts: history.restarts,
        ..part
    }
}

/// The terms of its dependency that some waiting task has yet to meet.
fn open_terms(job: &Job) -> Option<String> {
    let dependency = job.dependency.as_ref()?;
    let describe = |(place, term): (usize, _)| match job.outcomes.get(place) {
        Some(hpcq_types::Outcome { met, not_before: None, .. }) if job.tasks.pending.is_subset(met) => None,
        Some(outcome) if !outcome.never.is_disjoint(&job.tasks.pending) => Some(format!("{term}(failed)")),
        _ => (!job.tasks.pending.is_empty()).then(|| format!("{term}(unfulfilled)")),
    };
    let terms: Vec<_> = dependency.terms.iter().enumerate().filter_map(describe).collect();
    let is_met = terms.is_empty() || (dependency.any && terms.len() < dependency.terms.len());
    (!is_met).then(|| terms.join(if dependency.any { "?" } else { "," }))
}

/// Adds the priority and the estimate. The reason is the status's, since to the planner several look like a hold.
fn waiting(part: Part, wait: Option<(usize, &Waiting)>) -> Part {
    let priority = wait.map(|(place, waiting)| {
        let hpcq_sched::Priority { age, size, partition, qos, fair_share, quota, brevity, .. } = waiting.priority;
        Priority {
            position: place + 1,
            total: waiting.priority.total(),
            age,
            size,
            partition,
            qos,
            fair_share,
            quota,
            brevity,
        }
    });
    let start = wait.and_then(|(_, waiting)| waiting.estimated_start).map(clock::timestamp);
    // A job that was requeued still has its last attempt's nodes in its status.
    Part { priority, start, node_list: None, ..part }
}

pub fn held(share: &Share) -> Size {
    let cpus = crate::pod::cpus(share);
    Size { nodes: 1, cpus: cpus.into(), gpus: share.gpus.into(), memory_megabytes: Some(share.memory_bytes >> 20) }
}

pub fn sum(left: Size, right: Size) -> Size {
    Size {
        nodes: left.nodes.saturating_add(right.nodes),
        cpus: left.cpus.saturating_add(right.cpus),
        gpus: left.gpus.saturating_add(right.gpus),
        memory_megabytes: left.memory_megabytes.zip(right.memory_megabytes).map(|both| both.0.saturating_add(both.1)),
    }
}

pub fn megabytes(memory: Memory) -> Option<(u64, Per)> {
    match memory {
        Memory::PerNode(bytes) => Some((bytes >> 20, Per::Node)),
        Memory::PerCpu(bytes) => Some((bytes >> 20, Per::Cpu)),
        Memory::PerGpu(bytes) => Some((bytes >> 20, Per::Gpu)),
        Memory::WholeNode => None,
    }
}

/// Its tasks, and the least that they need.
fn size(request: &Request, memory: Option<(u64, Per)>) -> (u64, Size) {
    let for_tasks = request.tasks.zip(request.tasks_per_node).map_or(1, |(tasks, each)| tasks.div_ceil(each.max(1)));
    let nodes = u64::from(request.nodes.map_or(1, |range| range.min).max(for_tasks));
    let tasks = request.tasks.map_or(nodes * u64::from(request.tasks_per_node.unwrap_or(1)), u64::from);
    let cpus = tasks.saturating_mul(request.cpus_per_task.unwrap_or(1).into());
    let gpus = request.gpu_count().map_or(0, |count| match count {
        GpuCount::Total(count) => count.into(),
        GpuCount::PerNode(count) | GpuCount::PerSocket(count) => nodes.saturating_mul(count.into()),
        GpuCount::PerTask(count) => tasks.saturating_mul(count.into()),
    });
    let memory_megabytes = memory.map(|(amount, per)| {
        amount.saturating_mul(match per {
            Per::Node => nodes,
            Per::Cpu => cpus,
            Per::Gpu => gpus,
        })
    });
    (tasks, Size { nodes, cpus, gpus, memory_megabytes })
}
