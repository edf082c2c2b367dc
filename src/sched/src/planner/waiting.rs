//! The last step of a cycle: gives each job that still waits its reason.

use super::candidate::{Candidate, WaitReason};
use super::cycle::Cycle;
use super::queue::Queue;
use super::review::Review;
use crate::catalog::Named;
use crate::model::{Priority, Waiting};
use crate::policy::Route;
use crate::reason::Reason;
use crate::shape::find_misfit;

/// Each job that still has a pending task, in the order of its first entry.
pub fn list_waiting<'a>(cycle: &Cycle<'a>, mut queue: Queue<'a>, review: &mut Review) -> Vec<Waiting> {
    let mut waiting = Vec::with_capacity(queue.entries.len());
    for entry in &queue.entries {
        let own = |reason| WaitReason { route: entry.place(), reason, start: None };
        let wait = match entry.candidate().map(|position| &mut queue.candidates[position]) {
            None => entry.known_reason(&cycle.router).cloned().map(own),
            Some(it) => it.wait.take().or_else(|| {
                let reason = *it.held_back.take()?;
                Some(own(misfit_while_held_back(cycle, it, &reason, entry.place()).unwrap_or(reason)))
            }),
        };
        let Some(wait) = wait else { continue };
        review.note_reason(&wait.reason);
        let route = &cycle.router.get(entry.routes)[wait.route];
        waiting.push(Waiting {
            job: entry.order.job(),
            reason: wait.reason,
            estimated_start: wait.start,
            partition: route.partition.map(|partition| partition.name.clone()),
            qos: route.qos.map(|qos| qos.name.clone()),
            account: route.account.map(|account| account.name.clone()),
            time_limit: route.time_limit,
            priority: Priority {
                starving: entry.order.is_promoted(),
                ..cycle.router.priorities.of_job(entry.factors, route)
            },
        });
    }
    waiting
}

/// The reason for a job that is held back and that no node suits, so that its owner hears of that now. As in Slurm, a
/// job on hold is not told.
fn misfit_while_held_back<'a>(
    cycle: &Cycle<'a>,
    candidate: &Candidate<'a>,
    held_back: &Reason,
    route: usize,
) -> Option<Reason> {
    let misfit = |route: &Route<'a>| {
        let choice = route.choice.as_ref().ok()?;
        let misfit = find_misfit(&choice.shape, &cycle.cluster)?.clone();
        let is_lasting = misfit.is_lasting();
        is_lasting.then(|| Reason::Unfit { partition: choice.partition.label(), need: choice.shape.need(), misfit })
    };
    let will_open = matches!(held_back, Reason::Held | Reason::BeginTime { .. } | Reason::Dependency(_));
    let applies = will_open && !candidate.job.held && candidate.routes.iter().all(|it| misfit(it).is_some());
    applies.then(|| misfit(&candidate.routes[route])).flatten()
}
