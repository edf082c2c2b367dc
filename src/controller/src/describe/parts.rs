//! A job's tasks, grouped by state. A status's messages are left out, since they hold a job's last lines of output.

use hpcq_api::status::{Allocated, JobState};
use hpcq_protocol::records::{Part, Priority, Size, State, Weights};
use hpcq_sched::{Snapshot, Waiting};
use hpcq_types::array::{format_indexes, parse_indexes};
use hpcq_types::{Attempt, AttemptId, HostList, IndexSet, Job, JobId, Seconds, TaskId, hostlist, short_name, time};
use strum::IntoEnumIterator;

use super::job::JobCopy;
use super::sizes::held;
use super::{names, placement, waiting_tasks};
use crate::clock;

/// Slurm's state, and its reason for a task of an array that ended so, whose own reason is not stored.
pub(super) fn in_slurm(state: JobState, exit_code: Option<i32>) -> (State, Option<&'static str>) {
    match state {
        JobState::Pending => (State::Pending, None),
        JobState::Starting => (State::Configuring, None),
        JobState::Running => (State::Running, None),
        JobState::Suspended => (State::Suspended, None),
        JobState::Completing => (State::Completing, None),
        JobState::Completed => (State::Completed, None),
        JobState::Failed => (State::Failed, exit_code.map(|_| "NonZeroExitCode")),
        JobState::Cancelled => (State::Cancelled, None),
        JobState::Timeout => (State::Timeout, Some("TimeLimit")),
        JobState::Preempted => (State::Preempted, Some("Preempted")),
        JobState::NodeFail => (State::NodeFail, Some("NodeDown")),
        JobState::OutOfMemory => (State::OutOfMemory, Some("OutOfMemory")),
        JobState::Deadline => (State::Deadline, Some("DeadLine")),
        JobState::Rejected => (State::Failed, None),
    }
}

/// `wait` has its place in the queue, from 0.
pub fn of(snapshot: &Snapshot, job: &Job, copy: &JobCopy, wait: Option<(usize, &Waiting)>) -> Vec<Part> {
    let stored = stored(snapshot, copy);
    let mut exit_codes = copy.progress.exit_codes().clone();
    let failures = copy.status.array.iter().flat_map(|array| &array.failures);
    for (index, code) in failures.filter_map(|failure| Some((failure.index, failure.exit_code?))) {
        exit_codes.entry(code).or_default().insert(index);
    }
    let mut parts = Vec::new();
    for own in JobState::iter() {
        let part = |tasks: &IndexSet, exit_code: Option<i32>| {
            let (state, reason) = in_slurm(own, exit_code);
            let never_ran = own.is_finished() && tasks.iter().all(|index| copy.progress.history(index).attempts == 0);
            let indexes = job.array.map(|_| format_indexes(tasks));
            let mut part = Part { state, never_ran, indexes, ..stored.clone() };
            part.exit_code = exit_code.or(part.exit_code);
            if exit_code.is_some() || job.array.is_some() && own != JobState::Pending {
                part.reason = reason.map(String::from);
            }
            if own.is_finished() && !never_ran {
                (part.allocated, part.on_first_node) = given(copy).unzip();
            }
            part
        };
        let mut tasks = copy.progress.tasks_where(|other| other == own);
        if own.is_active() {
            let task = |index| running(snapshot, TaskId { job: job.id, index }, copy, part(&[index].into(), None));
            parts.extend(tasks.iter().map(task));
            continue;
        }
        for (&code, with_code) in exit_codes.iter().filter(|_| own.is_finished()) {
            let with_code = with_code & &tasks;
            if !with_code.is_empty() {
                parts.push(part(&with_code, Some(code)));
                tasks = tasks - with_code;
            }
        }
        if let Some(changes) = copy.task_changes.as_deref().filter(|_| own == JobState::Pending) {
            let all = waiting(part(&tasks, None), wait);
            parts.extend(waiting_tasks::split(&all, &tasks, changes, usual_limit(snapshot, job, copy, wait)));
        } else if !tasks.is_empty() {
            parts.push(if own == JobState::Pending { waiting(part(&tasks, None), wait) } else { part(&tasks, None) });
        }
    }
    add_completing(snapshot, job, &mut parts);
    parts
}

/// The limit of the waiting tasks that have none of their own. The plan has it only while one of them is next.
fn usual_limit(snapshot: &Snapshot, job: &Job, copy: &JobCopy, wait: Option<(usize, &Waiting)>) -> Option<u64> {
    let planned = wait.and_then(|(_, waiting)| waiting.resolved.time_limit).filter(|_| job.request.time == copy.time);
    let partition = copy.status.partition.as_deref().and_then(|name| snapshot.partitions.get(name));
    let default = partition.and_then(|partition| partition.defaults.time.or(partition.job_limits.max_time));
    let limit = planned.or(copy.time).or(default).unwrap_or(hpcq_types::Defaults::TIME);
    (limit < Seconds::LONGEST).then_some(limit.0)
}

/// The attempts of this job that hold nodes.
fn holding(snapshot: &Snapshot, job: JobId) -> impl Iterator<Item = &Attempt> {
    let first = AttemptId { task: TaskId { job, index: 0 }, number: 0 };
    let own = snapshot.attempts.range(first..).take_while(move |(id, _)| id.task.job == job);
    own.map(|(_, attempt)| attempt).filter(|attempt| !attempt.shares.is_empty())
}

/// Notes the finished tasks whose nodes are not free yet, because an epilog runs or a pod is slow to stop.
fn add_completing(snapshot: &Snapshot, job: &Job, parts: &mut [Part]) {
    for part in parts.iter_mut().filter(|part| part.state.is_finished()) {
        let mut attempts = holding(snapshot, job.id).peekable();
        if attempts.peek().is_none() {
            return;
        }
        let tasks = part.indexes.as_deref().and_then(|text| parse_indexes(text).ok());
        let own = attempts.filter(|it| tasks.as_ref().is_none_or(|tasks| tasks.contains(it.id.task.index)));
        part.completing = own.map(|it| (it.id.task.index, placement::hosts(&it.shares))).collect();
    }
}

/// What the status says of all its tasks.
pub(super) fn stored(snapshot: &Snapshot, copy: &JobCopy) -> Part {
    let status = &*copy.status;
    // An array's status has nodes, a start and an exit code for its newest task only.
    let single = status.array.is_none().then_some(status);
    Part {
        reason: status.reason.clone(),
        partition: status
            .partition
            .as_ref()
            .or(copy.asked_partition.as_ref())
            .map(|name| names::partition(snapshot, name)),
        qos: status.qos.as_deref().map(|name| names::qos(snapshot, name)),
        account: status.account.as_deref().map(|name| names::account(snapshot, name)),
        time_limit_seconds: status.time_limit.as_deref().and_then(|text| time::parse_span(text).ok()),
        billing: status.billing,
        end: status.end_time.as_ref().map(|time| time.0),
        node_list: single.and_then(|status| status.node_list.clone()),
        exit_code: single.and_then(|status| status.exit_code),
        start: single.and_then(|status| status.start_time.as_ref()).map(|time| time.0),
        suspended_seconds: status.suspended_seconds,
        restarts: single.map_or(0, |_| copy.progress.history(0).restarts),
        ..Part::default()
    }
}

/// What each task was given in all and on its first node, if that is known.
fn given(JobCopy { status, .. }: &JobCopy) -> Option<(Size, Size)> {
    let size = |it: Allocated| Size {
        nodes: it.nodes,
        cpus: it.cpus,
        gpus: it.gpus,
        memory_megabytes: Some(it.memory_mebibytes),
    };
    let whole = status.allocated.filter(|_| status.array.as_ref().is_none_or(|array| !array.sizes_differ))?;
    Some((size(whole), size(status.allocated_on_first_node.unwrap_or(whole))))
}

fn running(snapshot: &Snapshot, task: TaskId, copy: &JobCopy, part: Part) -> Part {
    let history = copy.progress.history(task.index);
    let Some(attempt) = snapshot.attempts.get(&AttemptId { task, number: history.attempts }) else { return part };
    let mut hosts: Vec<_> = attempt.shares.iter().map(|share| short_name(&share.node)).collect();
    let own = part.node_list.as_deref().and_then(|list| HostList::parse(list).ok());
    // A node that has left the job is still held while it does not answer, or runs an epilog.
    if let Some(own) = own.as_ref().filter(|own| own.len() < hosts.len()) {
        hosts.retain(|host| own.contains(host));
    }
    let is_ending = part.state == State::Running && own.is_some_and(|own| hosts.len() < own.len());
    let (allocated, on_first_node) = given(copy).unzip();
    Part {
        state: if is_ending { State::Completing } else { part.state },
        partition: Some(names::partition(snapshot, &attempt.terms.partition)),
        time_limit_seconds: Some(attempt.terms.time_limit.0),
        node_list: (!hosts.is_empty()).then(|| hostlist::compress(&hosts)),
        // An attempt's shares go one by one as its pods end.
        allocated: allocated.or_else(|| attempt.shares.iter().map(held).reduce(Size::and)),
        on_first_node: on_first_node.or_else(|| attempt.shares.first().map(held)),
        start: attempt.started.map(clock::timestamp),
        restarts: history.restarts,
        placement: placement::of(snapshot, &attempt.shares),
        attempt: Some(history.attempts),
        suspended_seconds: Some(attempt.suspended_for.0).filter(|seconds| *seconds > 0),
        suspended_since: attempt.suspension.and_then(|suspension| suspension.since).map(clock::timestamp),
        ..part
    }
}

/// Adds the priority and the estimate. The reason is the status's, since to the planner several look like a hold.
fn waiting(part: Part, wait: Option<(usize, &Waiting)>) -> Part {
    let priority = wait.map(|(place, Waiting { priority, .. })| Priority {
        position: place + 1,
        total: priority.total(),
        parts: weighted_parts(*priority),
    });
    let start = wait.and_then(|(_, waiting)| waiting.estimated_start).map(clock::timestamp);
    // A job that was requeued still has its last attempt's nodes in its status.
    Part { priority, start, node_list: None, ..part }
}

pub fn weighted_parts(priority: hpcq_sched::Priority) -> Weights {
    let hpcq_sched::Priority { age, size, partition, qos, fair_share, quota, brevity, .. } = priority;
    Weights { age, size, partition, qos, fair_share, quota, brevity }
}
