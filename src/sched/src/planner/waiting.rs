//! The last step of a cycle: gives each job that still waits its reason.

use super::adjust::has_set_priority;
use super::candidate::Candidate;
use super::cycle::Cycle;
use super::queue::Queue;
use crate::model::{Priority, Waiting};
use crate::policy::Route;
use crate::reason::Reason;

/// Lists each job that still has a pending task, in the order of its first entry.
pub fn list_waiting<'a>(cycle: &mut Cycle<'a>, mut queue: Queue<'a>) {
    cycle.plan.waiting.reserve_exact(queue.entries.len());
    for entry in &queue.entries {
        let wait = match entry.candidate().map(|position| &mut queue.candidates[position]) {
            None => entry.known_reason(&cycle.router).map(|reason| entry.waits(reason.clone(), None)),
            // Neither reason may be left over, or the job's next entry would list it again.
            Some(it) => it
                .wait
                .take()
                .inspect(|_| it.held_back = None)
                .or_else(|| Some(entry.waits(held_back(cycle, it, entry.place())?, None))),
        };
        let Some(wait) = wait else { continue };
        if let Reason::Locality { until, .. } = wait.reason {
            cycle.review.note(until);
        }
        let route = &cycle.router.get(entry.routes)[wait.route];
        let priority = cycle.router.priorities.of_job(entry.factors, route);
        cycle.plan.waiting.push(Waiting {
            job: entry.order.job(),
            reason: wait.reason,
            // Its tasks start after its prolog.
            estimated_start: wait
                .start
                .zip(route.choice.as_ref().ok())
                .map(|(at, choice)| at + choice.partition.prolog),
            resolved: route.resolved().clone(),
            priority: Priority { starving: entry.order.is_promoted() && !has_set_priority(entry), ..priority },
        });
    }
}

/// Takes the reason why a job is held back. If no node would ever suit it, its owner hears of that now instead, except
/// that, as in Slurm, a job on hold is not told.
fn held_back(cycle: &Cycle, candidate: &mut Candidate, route: usize) -> Option<Reason> {
    let reason = *candidate.held_back.take()?;
    let lasting_misfit = |route: &Route| {
        let unfit = cycle.could_fit(route.choice.as_ref().ok()?).err();
        unfit.filter(|reason| matches!(reason, Reason::Unfit { misfit, .. } if misfit.is_lasting()))
    };
    let will_open = matches!(reason, Reason::Held | Reason::BeginTime { .. } | Reason::Dependency(_));
    let is_unfit = will_open && !candidate.job.held && candidate.routes.iter().all(|it| lasting_misfit(it).is_some());
    if is_unfit { lasting_misfit(&candidate.routes[route]) } else { Some(reason) }
}
