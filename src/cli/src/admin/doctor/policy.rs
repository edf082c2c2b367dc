//! Partitions, QOSes, Accounts and Reservations; ledgers; and what waits to be deleted.

use anyhow::Result;
use hpcq_api::{Account, HpcJob, Partition, Qos, Reservation};
use hpcq_client::cluster::{list, plain};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::{ApiResource, DynamicObject, ListParams};
use kube::{Api, ResourceExt};

use super::findings::Findings;
use crate::admin::cluster::Cluster;
use crate::admin::ledger::backup::Ledgers;

const RESTORE: &str = "run `hpcq ledger restore` with the latest backup";
const REMOVE_FINALIZERS: &str = r#"--type merge -p '{"metadata":{"finalizers":null}}'"#;
/// When a pod that awaits its charge counts as stuck. A charge takes about a second, and a change of leader 15.
const STUCK_AFTER: SignedDuration = SignedDuration::from_secs(120);

pub async fn objects(cluster: &Cluster, findings: &mut Findings) -> Result<()> {
    let kinds = [
        ApiResource::erase::<Partition>(&()),
        ApiResource::erase::<Qos>(&()),
        ApiResource::erase::<Account>(&()),
        ApiResource::erase::<Reservation>(&()),
        ApiResource::erase::<hpcq_api::SubmissionRule>(&()),
    ];
    for resource in kinds {
        let objects = list(&Api::<DynamicObject>::all_with(cluster.client.clone(), &resource), "").await?;
        let kind = resource.kind.to_lowercase();
        match kind.as_str() {
            "partition" | "account" if objects.is_empty() => {
                findings.error(format!("there is no {kind}, so every job waits"), "apply one, as in manifests/policy");
            }
            "partition" if objects.iter().all(|object| object.data["spec"]["default"] != true) => {
                findings.warn("no partition is the default, so a job that names none waits", "set spec.default on one");
            }
            _ => {}
        }
        for object in &objects {
            let name = object.name_any();
            for warning in object.data["status"]["warnings"].as_array().into_iter().flatten() {
                let message = format!("{kind} {name}: {}", warning.as_str().unwrap_or_default());
                findings.warn(message, format!("kubectl edit {kind} {name}"));
            }
        }
    }
    Ok(())
}

pub async fn ledgers(cluster: &Cluster, findings: &mut Findings) -> Result<()> {
    // A status follows its ledger, so it is read first.
    let accounts = cluster.list::<Account>().await?;
    let ledgers = Ledgers::read(cluster).await?;
    for damage in &ledgers.damaged {
        findings.error(damage, RESTORE);
    }
    for account in accounts {
        let months = account.status.iter().flat_map(|status| &status.usage_by_month);
        let (name, used) = (account.name_any(), months.fold(0.0, |sum, month| sum + month.core_hours));
        if used > 0.0 && ledgers.ledgers.iter().all(|ledger| *ledger.account != *name) {
            let message = format!("account {name} has used {used} core-hours, but has no ledger that can be read");
            findings.error(message, format!("{RESTORE}, before the controller restarts and forgets that figure"));
        }
    }
    Ok(())
}

pub async fn finalizers(cluster: &Cluster, findings: &mut Findings) -> Result<()> {
    let is_old = |time: &Time| Timestamp::now().duration_since(time.0) > STUCK_AFTER;
    for pod in cluster.unreleased_pods().await? {
        if pod.metadata.deletion_timestamp.iter().chain(ended(&pod)).any(is_old) {
            let (namespace, name) = (pod.namespace().unwrap_or_default(), pod.name_any());
            let give_up = format!("kubectl patch pod {name} -n {namespace} {REMOVE_FINALIZERS}");
            let remedy = format!("mend the controller or the account's ledger. To give the charge up: {give_up}");
            findings.error(format!("pod {namespace}/{name} is over, but is not charged and released"), remedy);
        }
    }
    let jobs = cluster.all::<HpcJob>().list_metadata(&ListParams::default()).await.map_err(plain)?;
    for job in jobs.iter().filter(|job| job.metadata.deletion_timestamp.as_ref().is_some_and(is_old)) {
        let (namespace, name) = (job.namespace().unwrap_or_default(), job.name_any());
        let finalizers = job.finalizers().join(", ");
        let message = format!("job {namespace}/{name} is deleted, but kept by the finalizer {finalizers}");
        findings.warn(message, format!("kubectl patch hpcjob {name} -n {namespace} {REMOVE_FINALIZERS}"));
    }
    Ok(())
}

fn ended(pod: &Pod) -> Option<&Time> {
    let container = pod.status.as_ref()?.container_statuses.as_ref()?.first()?;
    container.state.as_ref()?.terminated.as_ref()?.finished_at.as_ref()
}
