//! Whether the controller accepted a new job, in the words of Slurm's sbatch.

use hpcq_protocol::mistake::{self, INVALID_ACCOUNT, INVALID_QOS, NO_IMAGE};

use crate::options::Error;

const POLICY: &str = "Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)";
pub const INVALID_TIME_MIN: &str = "Invalid time-min specification (exceeds job's time or other limits)";
/// The message for a missed deadline has these words if the job has a `--time-min`.
const SHORTEST_LIMIT: &str = "shortest time limit";

/// What a job's status says once the controller has seen it.
#[derive(Clone, Copy, Debug)]
pub struct Verdict<'a> {
    pub rejected: bool,
    pub reason: &'a str,
    pub message: &'a str,
}

impl Verdict<'_> {
    /// The error with which the command withdraws the job, if any. The controller lets a job wait for a partition or
    /// nodes that do not exist, since manifests come in any order. At a prompt that is a mistake, which Slurm refuses.
    pub fn refusal(&self) -> Option<Error> {
        let cause = match (self.reason, mistake::cause(self.reason, || self.message)) {
            (_, None) if !self.rejected => return None,
            (_, Some(NO_IMAGE)) => {
                let advice = "the partition has no default image; name one with --container-image or in HPCQ_IMAGE";
                return Some(Error::submission(NO_IMAGE, advice));
            }
            (_, Some(cause)) => cause,
            ("QOSNotAllowed", _) => INVALID_QOS,
            ("AccountNotAllowed", _) => INVALID_ACCOUNT,
            ("DeadLine", _) if self.message.contains(SHORTEST_LIMIT) => INVALID_TIME_MIN,
            ("PartitionTimeLimit" | "DeadLine", _) => "Requested time limit is invalid (missing or exceeds some limit)",
            ("PartitionNodeLimit", _) => "Node count specification invalid",
            ("MaxMemPerLimit", _) => "Memory required by task is not available",
            ("PartitionInactive", _) => "Required partition not available (inactive or drain)",
            ("UserNotAllowed", _) => "User's group not permitted to use this partition",
            ("SubmissionRule", _) => "Refused by the site's rules",
            ("DependencyUnknown", _) => "Job dependency problem",
            ("DependencyCycle", _) => "Circular job dependency",
            (reason, _) => {
                let error = Error::submission(POLICY, self.message);
                return Some(Error { headline: format!("error: {reason}\n{}", error.headline), ..error });
            }
        };
        Some(Error::submission(cause, self.message))
    }

    /// The job is in the queue, but may stay there until somebody acts.
    pub fn may_never_start(&self) -> bool {
        let of_the_job = ["PartitionNodeLimit", "DependencyNeverSatisfied", "AssocGrpBillingMinutes"];
        let of_the_site = ["PartitionDown", "InvalidUser", "InvalidMount", "ClaimNotFound"];
        of_the_job.contains(&self.reason) || of_the_site.contains(&self.reason)
    }
}
