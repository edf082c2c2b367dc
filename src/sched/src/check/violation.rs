//! What the checker finds wrong with a plan.

use hpcq_types::JobId;

use super::claim::Claim;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("job {job} {detail}")]
pub struct Violation {
    pub rule: Rule,
    /// The job whose starts and preemptions must not be applied. For a wrong victim, that is the preemptor.
    pub job: JobId,
    detail: String,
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
    /// On a reported node, its CPUs and GPUs are ones that it may have, as many as it counts.
    Layout,
    /// Nodes that an administrator set aside stay so.
    Reservation,
    /// Nothing is given out twice, now or later.
    Space,
    Limit,
    Budget,
    Preemption,
    /// Only a frozen attempt resumes, if no administrator keeps it suspended and its cores are free.
    Resumption,
}

/// The first thing that is wrong, worded to follow "job 41".
pub(super) type Verdict = Result<(), String>;

/// A [`Verdict`], from a condition and the arguments of `format!` for when it does not hold.
macro_rules! require {
    ($holds:expr, $($otherwise:tt)+) => {
        if $holds { Verdict::Ok(()) } else { Verdict::Err(format!($($otherwise)+)) }
    };
}
pub(super) use require;

#[derive(Default)]
pub(super) struct Findings(pub(super) Vec<Violation>);

impl Findings {
    pub(super) fn add(&mut self, job: JobId, rule: Rule, detail: impl Into<String>) {
        self.0.push(Violation { rule, job, detail: detail.into() });
    }

    pub(super) fn note(&mut self, claim: &Claim, rule: Rule, verdict: Verdict) {
        if let Err(detail) = verdict {
            self.add(claim.job.id, rule, detail);
        }
    }
}
