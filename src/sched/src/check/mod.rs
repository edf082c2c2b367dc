//! An independent judge of plans.
//!
//! It shares no logic with the planner, on purpose: a mistake has to be made twice to reach the cluster. It asks
//! whether a plan is allowed, never whether it is good, and it blames only what the plan adds. A snapshot that is
//! already over a limit is no violation.

mod budgets;
mod claim;
mod ends;
mod layout;
mod licenses;
mod limits;
mod lineage;
mod locality;
mod names;
mod neighbours;
mod nodes;
mod preemption;
mod queue;
mod request;
mod resource;
mod sets;
mod space;
mod suspension;
mod tally;
mod terms;
mod violation;

use claim::Claim;
use hpcq_types::Seconds;
use names::means;
use violation::{Findings, Verdict, require};
pub use violation::{Rule, Violation};

use crate::model::{Plan, Snapshot};

/// Everything that is wrong with `plan` as an answer to `snapshot`.
pub fn check(snapshot: &Snapshot, plan: &Plan) -> Vec<Violation> {
    let mut found = Findings::default();
    let claims = claims(snapshot, plan, &mut found);
    queue::check(snapshot, plan, &claims, &mut found);
    for claim in &claims {
        found.note(claim, Rule::Terms, terms::check(snapshot, claim));
        found.note(claim, Rule::Request, request::check(snapshot, claim));
        found.note(claim, Rule::Layout, layout::check(snapshot, claim));
        found.note(claim, Rule::Node, sets::check(snapshot, claim));
        found.note(claim, Rule::Node, locality::check(snapshot, claim));
    }
    nodes::check(snapshot, &claims, &mut found);
    limits::check(snapshot, &claims, &mut found);
    budgets::check(snapshot, &claims, &mut found);
    let space = space::Space::new(snapshot, plan, &claims);
    space.check(&mut found);
    let licenses = licenses::LicenseHolds::new(snapshot, plan, &claims);
    licenses.check(&mut found);
    let could_spare = |victim: &_| space.could_spare(victim) && licenses.could_spare(victim, &space);
    preemption::check(snapshot, plan, &claims, could_spare, &mut found);
    suspension::check(snapshot, plan, &mut found);
    found.0
}

/// Starts, then bookings, each in the plan's order.
fn claims<'a>(snapshot: &'a Snapshot, plan: &'a Plan, found: &mut Findings) -> Vec<Claim<'a>> {
    let starts = plan.starts.iter().map(|start| (start.task, &start.terms, &start.shares, None));
    let bookings = plan.bookings.iter().map(|booked| (booked.task, &booked.terms, &booked.shares, Some(booked.start)));
    let mut claims = Vec::new();
    for (task, terms, shares, booked) in starts.chain(bookings) {
        let Some(job) = snapshot.jobs.get(&task.job) else {
            found.add(task.job, Rule::Readiness, "does not exist");
            continue;
        };
        let Some(partition) = snapshot.partitions.get(&terms.partition) else {
            found.add(task.job, Rule::Terms, format!("is placed in {}, which is no partition", terms.partition));
            continue;
        };
        let from = booked.unwrap_or(snapshot.now);
        let span = partition.prolog + terms.time_limit + snapshot.settings.kill_grace + partition.epilog;
        let until = from + span.max(Seconds(1));
        let qos = terms.qos.as_ref().and_then(|name| snapshot.qoses.get(name));
        claims.push(Claim { task, job, partition, qos, terms, shares, is_start: booked.is_none(), from, until });
    }
    claims
}
