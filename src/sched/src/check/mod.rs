//! An independent judge of plans.
//!
//! It shares no logic with the planner, on purpose: a mistake has to be made twice to reach the cluster. It asks
//! whether a plan is allowed, never whether it is good, and it blames only what the plan adds. A snapshot that is
//! already over a limit is no violation.

mod layout;
mod limits;
mod locality;
mod nodes;
mod preemption;
mod queue;
mod request;
mod resource;
mod space;
mod terms;
#[cfg(test)]
mod tests;

use hpcq_types::{
    Account, Instant, Job, JobId, Name, Partition, Qos, Request, Reservation, Seconds, Share, TaskId, Terms,
};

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
        found.note(claim, Rule::Node, locality::check(snapshot, claim));
    }
    nodes::check(snapshot, &claims, &mut found);
    limits::check(snapshot, &claims, &mut found);
    let space = space::Space::new(snapshot, plan, &claims);
    space.check(&mut found);
    preemption::check(snapshot, plan, &claims, &space, &mut found);
    found.0
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("job {job} {detail}")]
pub struct Violation {
    rule: Rule,
    job: JobId,
    detail: String,
}

impl Violation {
    /// The job whose starts and preemptions must not be applied. For a wrong victim, that is the preemptor.
    pub fn job(&self) -> Option<JobId> {
        Some(self.job)
    }

    pub fn rule(&self) -> Rule {
        self.rule
    }
}

/// The kind of promise that a plan breaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rule {
    /// Only arrivals are accepted or rejected, and each exactly once.
    Admission,
    /// A task starts only when it is pending and nothing holds it back.
    Readiness,
    /// Every waiting job has one reason.
    Reason,
    /// The partition, QOS, account, reservation and time limit are those asked for, and open to the job.
    Terms,
    /// All tasks are placed, with all that they asked for.
    Request,
    /// Every node is one that the job may use.
    Node,
    /// On a surveyed node, its CPUs and GPUs are ones that it may have, as many as it counts.
    Layout,
    /// Nodes that an administrator set aside stay so.
    Reservation,
    /// Nothing is given out twice, now or later.
    Space,
    Limit,
    Budget,
    Preemption,
}

/// The first thing that is wrong, worded to follow "job 41".
type Verdict = Result<(), String>;

fn require(holds: bool, otherwise: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(otherwise()) }
}

#[derive(Default)]
struct Findings(Vec<Violation>);

impl Findings {
    fn add(&mut self, job: JobId, rule: Rule, detail: impl Into<String>) {
        self.0.push(Violation { rule, job, detail: detail.into() });
    }

    fn note(&mut self, claim: &Claim, rule: Rule, verdict: Verdict) {
        if let Err(detail) = verdict {
            self.add(claim.job.id, rule, detail);
        }
    }
}

/// A start or a booking.
struct Claim<'a> {
    task: TaskId,
    job: &'a Job,
    partition: &'a Partition,
    terms: &'a Terms,
    shares: &'a [Share],
    is_start: bool,
    from: Instant,
    until: Instant,
}

impl<'a> Claim<'a> {
    /// What each part asks for, with the shares that it got.
    fn parts(&self) -> impl Iterator<Item = (&'a Request, &'a [Share])> {
        let (request, shares) = (&*self.job.request, self.shares);
        let end = move |number: u32| shares.iter().take_while(|share| share.component < number).count();
        let parts = [request].into_iter().chain(&request.components).zip(0..);
        parts.map(move |(part, number)| (part, &shares[end(number)..end(number + 1)]))
    }

    fn gpu_resource(&self, share: &'a Share) -> &'a Name {
        share.gpu_resource.as_ref().unwrap_or(&self.partition.gpu_resource)
    }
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
        let until = from + (terms.time_limit + snapshot.settings.kill_grace).max(Seconds(1));
        claims.push(Claim { task, job, partition, terms, shares, is_start: booked.is_none(), from, until });
    }
    claims
}

/// An object that references name.
trait Referent {
    fn is_meant_by(&self, reference: &Name, snapshot: &Snapshot) -> bool;
}

macro_rules! referent {
    ($($kind:ident in $all:ident, any_case: $any_case:literal);*) => {$(
        impl Referent for $kind {
            fn is_meant_by(&self, reference: &Name, snapshot: &Snapshot) -> bool {
                let is_exact = |it: &Self| it.name == *reference || it.slurm_name.as_ref() == Some(reference);
                if is_exact(self) {
                    return true;
                }
                let hyphenated = reference.replace('_', "-");
                let in_any_case = hyphenated.eq_ignore_ascii_case(&self.name)
                    || self.slurm_name.as_ref().is_some_and(|name| name.eq_ignore_ascii_case(reference));
                (hyphenated == *self.name || $any_case && in_any_case) && !snapshot.$all.values().any(is_exact)
            }
        }
    )*};
}
referent!(
    Partition in partitions, any_case: false; Qos in qoses, any_case: true;
    Account in accounts, any_case: true; Reservation in reservations, any_case: false
);
