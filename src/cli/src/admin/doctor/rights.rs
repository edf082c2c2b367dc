//! Rights by which a user would get round hpcq, as the API server itself judges them.

use anyhow::Result;
use futures::{StreamExt, TryStreamExt};
use hpcq_client::cluster::plain;
use k8s_openapi::api::authorization::v1::SubjectAccessReview;
use k8s_openapi::api::rbac::v1::{RoleBinding, Subject};
use kube::api::PostParams;
use serde_json::json;

use super::findings::Findings;
use crate::admin::cluster::{AT_ONCE, Cluster};

const UNBILLED: &str = "and so run under any uid, outside the queue and the bill";
/// The rights that no user should have: a verb, an API group, a resource, and what follows. Jobs stand for all kinds
/// that make pods, since roles tend to grant them together.
const RIGHTS: [[&str; 4]; 3] = [
    ["create", "", "pods", UNBILLED],
    ["create", "batch", "jobs", UNBILLED],
    ["patch", "", "namespaces", "and so choose any uid"],
];

/// Checks each subject of these bindings, in its binding's namespace.
pub async fn check(cluster: &Cluster, findings: &mut Findings, bindings: &[RoleBinding]) -> Result<()> {
    let reviews = bindings.iter().flat_map(|binding| {
        let namespace = binding.metadata.namespace.as_deref().unwrap_or_default();
        binding.subjects.iter().flatten().map(move |subject| first_excess(cluster, namespace, subject))
    });
    let excesses: Vec<_> = futures::stream::iter(reviews).buffered(AT_ONCE).try_collect().await?;
    for (message, grant) in excesses.into_iter().flatten() {
        findings.error(message, format!("remove the binding that grants it ({grant})"));
    }
    Ok(())
}

/// A sentence about the first of [`RIGHTS`] that the subject has, and what grants it.
async fn first_excess(cluster: &Cluster, namespace: &str, subject: &Subject) -> Result<Option<(String, String)>> {
    let Subject { kind, name, .. } = subject;
    let home = subject.namespace.as_deref().unwrap_or(namespace);
    let mut spec = match kind.as_str() {
        "Group" => json!({"groups": ["system:authenticated", name]}),
        "ServiceAccount" => json!({
            "user": format!("system:serviceaccount:{home}:{name}"),
            "groups": ["system:authenticated", "system:serviceaccounts", format!("system:serviceaccounts:{home}")],
        }),
        _ => json!({"user": name, "groups": ["system:authenticated"]}),
    };
    for [verb, group, resource, effect] in RIGHTS {
        let object = (resource == "namespaces").then_some(namespace);
        spec["resourceAttributes"] =
            json!({"verb": verb, "group": group, "resource": resource, "namespace": namespace, "name": object});
        let review: SubjectAccessReview = serde_json::from_value(json!({"spec": spec}))?;
        let answer = cluster.all().create(&PostParams::default(), &review).await.map_err(plain)?;
        if let Some(status) = answer.status.filter(|status| status.allowed) {
            let grant = status.reason.unwrap_or_else(|| "the API server does not say which".into());
            return Ok(Some((format!("{kind} {name} can {verb} {resource} in {namespace}, {effect}"), grant)));
        }
    }
    Ok(None)
}
