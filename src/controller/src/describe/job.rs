//! A job's request, as commands show it.

use std::sync::Arc;

use hpcq_api::TaskChanges;
use hpcq_api::status::HpcJobStatus;
use hpcq_protocol::records::{self, Flag, User};
use hpcq_sched::Snapshot;
use hpcq_types::array::format_indexes;
use hpcq_types::{AttemptId, GpuCount, Isolation, Job, Request, Specialized, TaskId};
use itertools::Itertools;

use super::sizes::{self, megabytes};
use crate::clock;
use crate::job::{CopyOnWrite, JobRecord, Progress};

/// What is shown of a job besides its entry in the snapshot. It shares what is large with the job.
pub struct JobCopy {
    pub uid: String,
    pub progress: CopyOnWrite<Progress>,
    pub status: CopyOnWrite<HpcJobStatus>,
    /// Only until the status names one.
    pub asked_partition: Option<String>,
    pub batch: bool,
    pub held: bool,
    pub task_changes: Option<Arc<TaskChanges>>,
    /// The limit that the job as a whole asks for.
    pub time: Option<hpcq_types::Seconds>,
    /// The code to show in place of the planner's hold.
    pub own_reason: Option<&'static str>,
    pub wckey: Option<String>,
    pub cron: Option<String>,
    pub deadline: Option<hpcq_types::Instant>,
    pub kill_on_invalid_dependency: Option<bool>,
}

impl JobCopy {
    pub fn of(job: &JobRecord) -> Self {
        Self {
            uid: job.uid.clone(),
            progress: job.progress.clone(),
            status: job.status.clone(),
            asked_partition: job.spec.partition.as_ref().filter(|_| job.status.partition.is_none()).cloned(),
            batch: job.spec.is_batch(),
            held: job.spec.is_held(),
            task_changes: job.task_changes.clone(),
            time: job.parsed().request.time,
            own_reason: job.own_reason(&hpcq_sched::Reason::Held).map(|(code, _)| code),
            wckey: job.spec.wckey.clone(),
            cron: job.spec.cron.clone(),
            deadline: job.deadline,
            kill_on_invalid_dependency: job.spec.kill_on_invalid_dependency,
        }
    }
}

/// What every user may know of a job, whatever state its tasks are in.
pub fn job(snapshot: &Snapshot, job: &Job, copy: &JobCopy, user: User, cluster: &str) -> records::Job {
    let request = &job.request;
    let hosts = |list: &hpcq_types::HostList| (!list.is_empty()).then(|| list.to_string());
    let partition = copy.status.partition.as_deref().or(copy.asked_partition.as_deref());
    let partition = partition.and_then(|name| snapshot.partitions.get(name));
    let defaults = partition.map(|partition| &partition.defaults);
    let is_exclusive = request.exclusive || partition.is_some_and(|partition| partition.gives_whole_nodes());
    let memory_of = |part: &Request| megabytes(part.memory_with(defaults.unwrap_or(&Default::default()), is_exclusive));
    let memory = memory_of(request);
    let (mut tasks, mut requested) = sizes::requested(request, memory);
    for component in &request.components {
        let (more_tasks, more) = sizes::requested(component, memory_of(component));
        (tasks, requested) = (tasks.saturating_add(more_tasks), requested.and(more));
    }
    let [gres, gres_per_job, gres_per_task, gres_per_socket] = match request.gpu_count() {
        Some(GpuCount::PerNode(count)) => [Some(count), None, None, None],
        Some(GpuCount::Total(count)) => [None, Some(count), None, None],
        Some(GpuCount::PerTask(count)) => [None, None, Some(count), None],
        Some(GpuCount::PerSocket(count)) => [None, None, None, Some(count)],
        None => [None; 4],
    }
    .map(|count| count.map(|count| gres(request, count)));
    let (rules, several) = (&request.rules, if request.partitions.len() > 1 { &request.partitions[..] } else { &[] });
    records::Job {
        id: job.id.0,
        name: job.job_name.to_string(),
        cluster: cluster.into(),
        user,
        batch: copy.batch && !request.interactive,
        held: copy.held,
        object_name: job.name.to_string(),
        object_uid: copy.uid.clone(),
        submitted: clock::timestamp(job.submitted),
        begin: job.begin.map(clock::timestamp),
        released: job.eligibility.since().map(clock::timestamp),
        array: job.array.map(|_| format_indexes(&job.tasks.all)),
        throttle: job.array.and_then(|array| array.throttle),
        dependency: open_terms(job),
        features: request.constraint.as_ref().map(ToString::to_string),
        licenses: (!request.licenses.is_empty()).then(|| hpcq_types::licenses::format(&request.licenses)),
        reservation: request.reservation.as_deref().map(String::from).or_else(|| drawn_into(snapshot, job)),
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
        gres_per_socket,
        requested_billing: None,
        flags: flags(request, copy),
        partitions: several.iter().map(|name| super::names::partition(snapshot, name)).collect(),
        tasks_per_core: request.shape.tasks_per_core,
        tasks_per_socket: request.shape.tasks_per_socket,
        min_cpus: request.min_cpus,
        tmp_megabytes: request.tmp.map(|bytes| bytes >> 20),
        prefer: rules.prefer.as_ref().map(ToString::to_string),
        batch_features: rules.batch.as_ref().map(ToString::to_string),
        node_counts: (!rules.counts.is_empty()).then(|| format_indexes(&rules.counts)),
        segment_size: rules.segments.and_then(|segments| segments.size),
        core_spec: request.specialized.and_then(|it| if let Specialized::Cores(n) = it { Some(n) } else { None }),
        thread_spec: request.specialized.and_then(|it| if let Specialized::Threads(n) = it { Some(n) } else { None }),
        mcs_label: request.mcs_label.as_deref().map(String::from),
        wckey: copy.wckey.clone(),
        deadline: copy.deadline.map(crate::clock::timestamp),
        cron: copy.cron.clone(),
        private: None,
    }
}

/// So many GPUs, such as `gpu:v100:2`, or `gpu:a100:1,gpu:v100:1` if they are of several types.
fn gres(request: &Request, count: u32) -> String {
    if !request.gpu_types.is_empty() {
        return request.gpu_types.iter().map(|(model, count)| format!("gpu:{model}:{count}")).join(",");
    }
    let model = request.gpus.as_ref().and_then(|gpus| gpus.model.as_ref()).map(|model| format!("{model}:"));
    format!("gpu:{}{count}", model.unwrap_or_default())
}

fn flags(request: &Request, copy: &JobCopy) -> Vec<Flag> {
    let all = [
        (request.account.is_some(), Flag::Account),
        (!request.partitions.is_empty(), Flag::Partition),
        (request.qos.is_some(), Flag::Qos),
        (request.tasks.is_some(), Flag::Tasks),
        (request.cpus_per_task.is_some(), Flag::Cpus),
        (request.memory.is_some(), Flag::Memory),
        (request.rules.contiguous, Flag::Contiguous),
        (request.rules.spread_job, Flag::SpreadJob),
        (request.rules.use_min_nodes, Flag::UseMinNodes),
        (request.overcommit, Flag::Overcommit),
        (request.oversubscribe, Flag::Oversubscribe),
        (request.isolation == Some(Isolation::User), Flag::ExclusiveUser),
        (request.isolation == Some(Isolation::Label), Flag::ExclusiveMcs),
        (copy.kill_on_invalid_dependency == Some(true), Flag::KillOnInvalidDependency),
        (copy.kill_on_invalid_dependency == Some(false), Flag::KeepOnInvalidDependency),
    ];
    all.into_iter().filter_map(|(is_set, flag)| is_set.then_some(flag)).collect()
}

/// The magnetic reservation that its first running task is in.
fn drawn_into(snapshot: &Snapshot, job: &Job) -> Option<String> {
    let first = AttemptId { task: TaskId { job: job.id, index: 0 }, number: 0 };
    let (_, attempt) = snapshot.attempts.range(first..).next().filter(|(id, _)| id.task.job == job.id)?;
    Some(super::names::reservation(snapshot, attempt.terms.reservation.as_ref()?))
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
