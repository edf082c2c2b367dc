//! Nodes whose clocks are off.

use hpcq_api::heartbeat::{CLOCK_TOLERANCE_SECONDS, Heartbeat, NODE_LEASE_NAMESPACE, describe_offset};
use hpcq_client::cluster::list;
use k8s_openapi::api::coordination::v1::Lease;
use kube::{Api, ResourceExt};

use super::findings::Checks;

pub async fn check(checks: &mut Checks) -> anyhow::Result<()> {
    for lease in list(&Api::<Lease>::namespaced(checks.client.clone(), NODE_LEASE_NAMESPACE), "").await? {
        let offset = Heartbeat::of(&lease).map_or(0, |heartbeat| heartbeat.clock_offset);
        if offset.abs() > CLOCK_TOLERANCE_SECONDS {
            let message = format!(
                "{}: its clock is {}, and so are the times in its jobs' files",
                lease.name_any(),
                describe_offset(offset)
            );
            checks.warn(message, "run chrony or another time service on it");
        }
    }
    Ok(())
}
