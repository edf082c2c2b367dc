//! Who may see which jobs, and whose usage.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// What the controller tells of the site. The one with the latest `at` holds. Until there is one, callers see only their own jobs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Site {
    pub at: Timestamp,
    pub cluster: String,
    pub private_data: PrivateData,
    /// The namespaces that are users of hpcq. Any other sees only its own jobs.
    pub users: BTreeSet<String>,
    /// The accounts that each namespace manages, by their Slurm names.
    pub managers: BTreeMap<String, BTreeSet<String>>,
    /// Every node that is in a partition at `at`. Any other is [removed](super::NodeStanding::Removed) from then on.
    pub nodes: BTreeSet<String>,
}

/// What users may not see of each other, as in Slurm's `PrivateData`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PrivateData {
    pub jobs: bool,
    /// It hides jobs too, since they show what their owner has used.
    pub usage: bool,
}

/// A caller, and what they may see. The queue and the history both go by it.
#[derive(Clone, Debug, Default)]
pub struct Viewer {
    namespace: String,
    is_administrator: bool,
    /// A user of hpcq, or a guest.
    is_known: bool,
    hidden: PrivateData,
    /// By their Slurm names.
    manages: BTreeSet<String>,
}

impl Viewer {
    pub fn administrator() -> Self {
        Self { is_administrator: true, ..Self::default() }
    }

    /// `is_guest`: an administrator lets them view the queue, although they may be no user.
    pub fn user(namespace: &str, is_guest: bool, site: &Site) -> Self {
        let is_known = is_guest || site.users.contains(namespace);
        Self {
            namespace: namespace.into(),
            is_administrator: false,
            is_known,
            hidden: if is_known { site.private_data } else { PrivateData { jobs: true, usage: true } },
            manages: site.managers.get(namespace).cloned().unwrap_or_default(),
        }
    }

    /// Scripts, output, directories, comments and messages.
    pub fn sees_private(&self, owner: &str) -> bool {
        self.is_administrator || self.namespace == owner
    }

    pub fn sees_job(&self, owner: &str, account: Option<&str>) -> bool {
        !(self.hidden.jobs || self.hidden.usage) || self.is_concerned(owner, account)
    }

    /// What one user has used of one account.
    pub fn sees_usage(&self, owner: &str, account: Option<&str>) -> bool {
        !self.hidden.usage || self.is_concerned(owner, account)
    }

    /// What all users have used of an account.
    pub fn sees_account(&self, account: &str) -> bool {
        !self.hidden.usage || self.manages.contains(account)
    }

    /// Their drains and outages.
    pub fn sees_nodes(&self) -> bool {
        self.is_administrator || self.is_known
    }

    fn is_concerned(&self, owner: &str, account: Option<&str>) -> bool {
        self.sees_private(owner) || account.is_some_and(|account| self.manages.contains(account))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn private_usage_hides_jobs_but_private_jobs_leave_usage() {
        for (jobs, usage, sees) in
            [(false, false, (true, true)), (true, false, (false, true)), (false, true, (false, false))]
        {
            let site =
                Site { private_data: PrivateData { jobs, usage }, users: ["ann".into()].into(), ..Site::default() };
            let ann = Viewer::user("ann", false, &site);

            assert_eq!((ann.sees_job("bob", None), ann.sees_usage("bob", None)), sees);
            assert!(ann.sees_job("ann", None));
        }
    }
}
