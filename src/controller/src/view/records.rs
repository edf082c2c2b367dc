//! Jobs as squeue and sacct show them to everybody.

use std::collections::{BTreeSet, HashMap};

use hpcq_protocol::records::{Record, State};
use hpcq_types::{JobId, Partition};
use itertools::Itertools;

use super::View;
use crate::describe::{self, billing, parts, placement};

/// With the finished jobs that still hold nodes.
pub fn unfinished(view: &View) -> impl Iterator<Item = Record> {
    let holding = view.snapshot.attempts.values().filter(|it| !it.shares.is_empty()).map(|it| it.id.task.job);
    list(view, view.unfinished_jobs().merge(holding).dedup())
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
    // Of an array, the first task that is booked.
    let booked: HashMap<_, _> = view.plan.bookings.iter().rev().map(|it| (it.task.job, &it.shares)).collect();
    let partitions = with_threads(view);
    ids.filter_map(move |id| {
        let (job, copy) = (view.snapshot.jobs.get(&id)?, view.jobs.get(&id)?);
        let mut parts = parts::of(&view.snapshot, job, copy, waits.get(&id).copied());
        for part in parts.iter_mut().filter(|part| part.state == State::Pending) {
            part.scheduled_nodes = booked.get(&id).map(|shares| placement::hosts(*shares));
        }
        let mut job = describe::job(&view.snapshot, job, copy, view.user(&job.user), &view.config.cluster);
        let partition = parts.first().and_then(|part| partitions.get(part.partition.as_ref()?));
        job.requested_billing = partition.and_then(|(it, threads)| billing::of_request(it, job.requested, *threads));
        Some(Record { job, parts, cancelled_by: view.cancellers.get(&id).copied() })
    })
}

/// Each partition by its Slurm name, with the threads of a core on its first node.
fn with_threads(view: &View) -> HashMap<String, (&Partition, usize)> {
    let threads = |partition: &Partition| {
        let first = view.snapshot.nodes.values().find(|node| partition.selector.matches(&node.labels));
        first.and_then(|node| node.topology.cores.first()).map_or(1, |core| core.cpus.len())
    };
    view.snapshot.partitions.values().map(|it| (view.partition_name(&it.name), (it, threads(it)))).collect()
}
