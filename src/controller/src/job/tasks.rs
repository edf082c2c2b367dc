//! Shows the planner an array some of whose tasks are held, or have a time limit of their own.
//!
//! The planner takes a job's tasks for equal. So it sees the limit of the task that is next, and the tasks with another
//! limit as held. Once those with the first have started, the job looks different, and is planned again.

use std::sync::Arc;

use hpcq_api::TaskChanges;
use hpcq_types::{IndexSet, Job};

pub(super) fn apply(changes: &TaskChanges, job: &mut Job) {
    let pending = &job.tasks.pending;
    let free = pending - &changes.held - &changes.held_by_administrator;
    let Some(next) = next_task(job, &free) else {
        if pending.is_subset(&changes.held_by_administrator) {
            job.adjustment.get_or_insert_default().held_by_administrator = true;
        }
        job.held |= !pending.is_empty();
        return;
    };
    let mut groups = changes.by_time(&free).into_iter();
    let Some((limit, group)) = groups.find(|(_, group)| group.contains(next)) else { return };
    job.adjustment.get_or_insert_default().held_tasks = pending - &group;
    if let Some(limit) = limit {
        let request = Arc::make_mut(&mut job.request);
        (request.time, request.time_min) = (Some(limit), request.time_min.map(|least| least.min(limit)));
    }
}

/// The first, except that one which waits for its counterpart in another array must not keep back those that do not.
fn next_task(job: &Job, free: &IndexSet) -> Option<u32> {
    let met = job.outcomes.iter().map(|outcome| &outcome.met).filter(|met| !met.is_empty());
    let ready = match job.dependency.as_ref().is_some_and(|dependency| dependency.any) {
        true => met.fold(IndexSet::new(), |all, met| all | met) & free,
        false => met.fold(free.clone(), |left, met| left & met),
    };
    ready.first().or(free.first())
}
