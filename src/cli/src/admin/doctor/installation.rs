//! What the chart installs.

use anyhow::Result;
use hpcq_api::{crd, generated};
use hpcq_client::cluster::plain;
use hpcq_client::queue::client::Queue;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::admissionregistration::v1::{ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;

use super::findings::Findings;
use crate::admin::cluster::{CONTROLLER, Cluster};

const UPGRADE: &str = "run `helm upgrade --install` with the chart of this version of hpcq";
const POLICIES: [&str; 8] = [
    "hpcq-job-pods",
    "hpcq-job-admin",
    "hpcq-queue-limits",
    "hpcq-user-tokens",
    "hpcq-changed-by",
    "hpcq-user-claims",
    "hpcq-user-secrets",
    "hpcq-account-managers",
];
/// The age at which the leader's Lease counts as abandoned: four times its length, which leaves room for clocks that
/// differ.
const STALE: SignedDuration = SignedDuration::from_secs(60);

pub async fn definitions(cluster: &Cluster, findings: &mut Findings) -> Result<()> {
    for expected in crd::all() {
        let name = expected["metadata"]["name"].as_str().unwrap_or_default();
        let Some(found) = cluster.all::<CustomResourceDefinition>().get_opt(name).await.map_err(plain)? else {
            findings.error(format!("the CRD {name} is missing"), UPGRADE);
            continue;
        };
        let found = serde_json::json!(found);
        let present = generated::fields(&found);
        let mut fields = generated::fields(&expected).into_iter();
        if let Some(field) = fields.find(|field| present.iter().all(|other| other.path != field.path)) {
            findings.error(format!("the CRD {name} is older than this command, and lacks {}", field.path), UPGRADE);
        }
    }
    Ok(())
}

pub async fn controller(cluster: &Cluster, findings: &mut Findings) -> Result<()> {
    let namespace = &cluster.namespace;
    let logs = format!(
        "see `kubectl describe pods` and `kubectl logs`, with `-n {namespace} -l app.kubernetes.io/component=controller`"
    );
    let deployment = cluster.own::<Deployment>().get_opt(CONTROLLER).await.map_err(plain)?;
    let scale = format!("kubectl scale deployment {CONTROLLER} -n {namespace} --replicas 2");
    let wanted = deployment.as_ref().map(|found| found.spec.as_ref().and_then(|spec| spec.replicas).unwrap_or(1));
    let ready = deployment.and_then(|found| found.status?.ready_replicas).unwrap_or(0);
    match wanted {
        None => findings.warn(
            format!("there is no Deployment {CONTROLLER} in namespace {namespace}"),
            "install the chart, or set --controller-namespace",
        ),
        Some(0) => findings.error("the controller is scaled to zero", scale),
        Some(_) if ready == 0 => findings.error("no replica is ready", &logs),
        Some(wanted) if ready < wanted => findings.warn(format!("{ready} of {wanted} replicas are ready"), &logs),
        Some(1) => findings.warn("there is no standby replica", "set the chart's value replicas to 2"),
        Some(_) => {}
    }

    let lease = cluster.own::<Lease>().get_opt(CONTROLLER).await.map_err(plain)?;
    let held = lease.and_then(|lease| lease.spec).filter(|spec| spec.holder_identity.is_some());
    let is_fresh = |time: Timestamp| Timestamp::now().duration_since(time) < STALE;
    if !held.and_then(|spec| spec.renew_time).is_some_and(|time| is_fresh(time.0)) {
        findings.error("no controller holds the lease, so no job starts or is charged", logs);
    } else if wanted.is_some() {
        let queue = Queue { client: cluster.client.clone(), installed_in: namespace.clone(), command: "hpcq" };
        let answer = tokio::time::timeout(std::time::Duration::from_secs(10), queue.text("config")).await;
        if let Err(cause) = answer.map_err(anyhow::Error::from).flatten() {
            findings.error(
                format!("the queue API does not answer through the API server, so squeue fails: {cause}"),
                "let the API server reach port 8081 of the controller's pods: in a firewall or security group between \
                 the control plane and the nodes, as on EKS and private GKE, and in the chart's value \
                 networkPolicy.apiServerAddresses",
            );
        }
    }
    Ok(())
}

pub async fn settings(cluster: &Cluster, findings: &mut Findings) -> Result<()> {
    match cluster.settings().await {
        Err(error) if error.downcast_ref::<hpcq_api::Invalid>().is_some() => {
            findings.error(format!("{error:#}"), "correct the chart's values, and run `helm upgrade`");
            Ok(())
        }
        other => other.map(drop),
    }
}

pub async fn guards(cluster: &Cluster, findings: &mut Findings) -> Result<()> {
    for name in POLICIES {
        let policy = cluster.all::<ValidatingAdmissionPolicy>().get_opt(name).await.map_err(plain)?;
        let binding = cluster.all::<ValidatingAdmissionPolicyBinding>().get_opt(name).await.map_err(plain)?;
        let actions = binding.and_then(|binding| binding.spec?.validation_actions).unwrap_or_default();
        if policy.is_none() || !actions.iter().any(|action| action == "Deny") {
            findings.error(format!("the admission policy {name} is not in force"), UPGRADE);
        }
    }
    Ok(())
}
