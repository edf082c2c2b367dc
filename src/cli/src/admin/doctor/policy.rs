//! Partitions, QOSes, Accounts and Reservations; ledgers; and what waits to be deleted.

use hpcq_api::{Account, HpcJob, Partition, Qos, Reservation};
use hpcq_client::cluster::{list, plain};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::{ApiResource, DynamicObject, ListParams};
use kube::{Api, ResourceExt};

use super::findings::Checks;
use crate::admin::installation::unreleased_pods;
use crate::admin::ledger::backup::Ledgers;

const RESTORE: &str = "run `hpcq ledger restore` with the latest backup";
/// When a pod that awaits its charge counts as stuck. A charge takes about a second, and a change of leader 15.
const STUCK_AFTER: SignedDuration = SignedDuration::from_secs(120);

pub async fn objects(checks: &mut Checks) -> anyhow::Result<()> {
    let kinds = [
        ApiResource::erase::<Partition>(&()),
        ApiResource::erase::<Qos>(&()),
        ApiResource::erase::<Account>(&()),
        ApiResource::erase::<Reservation>(&()),
    ];
    for resource in kinds {
        let objects = list(&Api::<DynamicObject>::all_with(checks.client.clone(), &resource), "").await?;
        let kind = resource.kind.to_lowercase();
        match kind.as_str() {
            "partition" | "account" if objects.is_empty() => {
                checks.error(format!("there is no {kind}, so every job waits"), "apply one, as in manifests/policy");
            }
            "partition" if objects.iter().all(|object| object.data["spec"]["default"] != true) => {
                checks.warn("no partition is the default, so a job that names none waits", "set spec.default on one");
            }
            _ => {}
        }
        for object in &objects {
            let name = object.name_any();
            for warning in object.data["status"]["warnings"].as_array().into_iter().flatten() {
                let message = format!("{kind} {name}: {}", warning.as_str().unwrap_or_default());
                checks.warn(message, format!("kubectl edit {kind} {name}"));
            }
        }
    }
    Ok(())
}

pub async fn ledgers(checks: &mut Checks) -> anyhow::Result<()> {
    // A status follows its ledger, so it is read first.
    let accounts = list(&Api::<Account>::all(checks.client.clone()), "").await?;
    let ledgers = Ledgers::read(&checks.client, &checks.installation).await?;
    for damage in &ledgers.damaged {
        checks.error(damage, RESTORE);
    }
    for account in accounts {
        let (name, used) = (account.name_any(), account.status.map_or(0.0, |status| status.consumed_core_hours));
        if used > 0.0 && ledgers.ledgers.iter().all(|ledger| *ledger.account != *name) {
            let message = format!("account {name} has used {used} core-hours, but has no ledger that can be read");
            checks.error(message, format!("{RESTORE}, before the controller restarts and forgets that figure"));
        }
    }
    Ok(())
}

pub async fn finalizers(checks: &mut Checks) -> anyhow::Result<()> {
    let is_old = |time: &Time| Timestamp::now().duration_since(time.0) > STUCK_AFTER;
    for pod in unreleased_pods(&checks.client).await? {
        if pod.metadata.deletion_timestamp.iter().chain(ended(&pod)).any(is_old) {
            let (namespace, name) = (pod.namespace().unwrap_or_default(), pod.name_any());
            checks.error(
                format!("pod {namespace}/{name} is over, but is not charged and released"),
                format!(
                    "mend the controller or the account's ledger. To give the charge up: kubectl patch pod {name} \
                     -n {namespace} --type merge -p '{{\"metadata\":{{\"finalizers\":null}}}}'"
                ),
            );
        }
    }
    let jobs = Api::<HpcJob>::all(checks.client.clone()).list_metadata(&ListParams::default()).await.map_err(plain)?;
    for job in jobs.iter().filter(|job| job.metadata.deletion_timestamp.as_ref().is_some_and(is_old)) {
        let (namespace, name) = (job.namespace().unwrap_or_default(), job.name_any());
        checks.warn(
            format!("job {namespace}/{name} is deleted, but kept by the finalizer {}", job.finalizers().join(", ")),
            format!(
                "kubectl patch hpcjob {name} -n {namespace} --type merge -p '{{\"metadata\":{{\"finalizers\":null}}}}'"
            ),
        );
    }
    Ok(())
}

fn ended(pod: &Pod) -> Option<&Time> {
    let container = pod.status.as_ref()?.container_statuses.as_ref()?.first()?;
    container.state.as_ref()?.terminated.as_ref()?.finished_at.as_ref()
}
