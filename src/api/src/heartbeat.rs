//! What a Lease tells of the clock of the machine that renews it.

use hpcq_types::Instant;
use k8s_openapi::api::coordination::v1::Lease;

/// Where kubelets keep their Leases, each under its node's name.
pub const NODE_LEASE_NAMESPACE: &str = "kube-node-lease";
/// A smaller difference between two clocks may be the time that a request took.
pub const CLOCK_TOLERANCE_SECONDS: i64 = 10;

/// One renewal of a Lease.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Heartbeat {
    /// By the API server's clock.
    pub at: Instant,
    /// How many seconds the sender's clock is ahead of the API server's.
    pub clock_offset: i64,
    /// How long the Lease lasts. A kubelet renews it four times as often.
    pub duration_seconds: i64,
}

impl Heartbeat {
    /// The sender writes `renewTime` by its own clock, and the API server dates that write in `managedFields`.
    pub fn of(lease: &Lease) -> Option<Self> {
        let spec = lease.spec.as_ref()?;
        let sent = spec.renew_time.as_ref()?.0.as_second();
        let renewals = lease.metadata.managed_fields.iter().flatten();
        let renewals = renewals.filter(|entry| {
            entry.fields_v1.as_ref().is_some_and(|fields| fields.0["f:spec"].get("f:renewTime").is_some())
        });
        let received = renewals.filter_map(|entry| Some(entry.time.as_ref()?.0.as_second())).max()?;
        Some(Self {
            at: Instant(received),
            clock_offset: sent - received,
            duration_seconds: spec.lease_duration_seconds?.into(),
        })
    }
}

/// Such as `300 s ahead of the API server's`.
pub fn describe_offset(seconds: i64) -> String {
    format!("{} s {} the API server's", seconds.abs(), if seconds > 0 { "ahead of" } else { "behind" })
}
