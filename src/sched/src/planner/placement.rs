//! The result of looking for room: where a job would go, or why there is nowhere.

use hpcq_types::{IndexSet, Seconds, Share};

use crate::assign::Want;
use crate::billing::Rates;
use crate::cluster::{Cluster, HostId};
use crate::model::{Node, Pinning};
use crate::reason::{ExceededLimit, Reason};

/// Shares that policy allows a task, with the time limit and the rates that go with them.
#[derive(Clone)]
pub struct Placement {
    /// In order of node name.
    pub shares: Vec<Share>,
    /// What each share on a reported node asked for, in order of host.
    pub wants: Vec<(HostId, Want)>,
    pub is_aligned: bool,
    pub time_limit: Seconds,
    pub rates: Rates,
}

impl Placement {
    pub fn share_on(&self, node: &Node) -> Option<&Share> {
        self.shares.binary_search_by_key(&&node.name, |share| &share.node).ok().map(|place| &self.shares[place])
    }

    /// Drops the ids that the kubelet or a vendor's plugin will pick, since a booking cannot hold those.
    pub fn into_booking(mut self, cluster: &Cluster) -> Self {
        let machine = |host: HostId| cluster.hosts[host].machine.as_deref();
        self.wants.retain(|(host, _)| machine(*host).is_some_and(|machine| machine.is_predicted()));
        for share in &mut self.shares {
            let Some(layout) = &mut share.layout else { continue };
            let Some(machine) = cluster.host_named(&share.node).and_then(machine) else { continue };
            if machine.report.pinning == Pinning::Kubelet {
                (layout.cpus, layout.numa_nodes) = (IndexSet::new(), IndexSet::new());
            }
            if !machine.names_gpus {
                layout.gpus = IndexSet::new();
            }
        }
        self
    }
}

pub type Found = Result<Placement, Miss>;

/// Why no placement was found.
pub enum Miss {
    NoRoom,
    /// The room that there is would make the job too large or too small. Other room may not.
    Size(ExceededLimit),
    /// Other jobs use up an allowance or the budget.
    Allowance(Reason),
}
