//! Rights by which a user would get round hpcq, as the API server itself judges them.

use anyhow::Result;
use futures::{StreamExt, TryStreamExt};
use hpcq_client::cluster::plain;
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec};
use k8s_openapi::api::rbac::v1::{RoleBinding, Subject};
use kube::api::PostParams;

use super::findings::Findings;
use crate::admin::cluster::{AT_ONCE, Cluster};

struct Right {
    verb: &'static str,
    group: &'static str,
    resource: &'static str,
    effect: &'static str,
}

const UNBILLED: &str = "and so run under any uid, outside the queue and the bill";
/// The rights that no user should have. Jobs stand for all kinds that make pods, since roles tend to grant them
/// together.
const RIGHTS: [Right; 3] = [
    Right { verb: "create", group: "", resource: "pods", effect: UNBILLED },
    Right { verb: "create", group: "batch", resource: "jobs", effect: UNBILLED },
    Right { verb: "patch", group: "", resource: "namespaces", effect: "and so choose any uid" },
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
    let mut groups = vec!["system:authenticated".to_owned()];
    let user = match kind.as_str() {
        "Group" => {
            groups.push(name.clone());
            None
        }
        "ServiceAccount" => {
            groups.extend(["system:serviceaccounts".into(), format!("system:serviceaccounts:{home}")]);
            Some(format!("system:serviceaccount:{home}:{name}"))
        }
        _ => Some(name.clone()),
    };
    for Right { verb, group, resource, effect } in RIGHTS {
        let attributes = ResourceAttributes {
            verb: Some(verb.into()),
            group: Some(group.into()),
            resource: Some(resource.into()),
            namespace: Some(namespace.into()),
            name: (resource == "namespaces").then(|| namespace.into()),
            ..ResourceAttributes::default()
        };
        let spec = SubjectAccessReviewSpec {
            user: user.clone(),
            groups: Some(groups.clone()),
            resource_attributes: Some(attributes),
            ..SubjectAccessReviewSpec::default()
        };
        let review = SubjectAccessReview { spec, ..SubjectAccessReview::default() };
        let answer = cluster.all().create(&PostParams::default(), &review).await.map_err(plain)?;
        if let Some(status) = answer.status.filter(|status| status.allowed) {
            let grant = status.reason.unwrap_or_else(|| "the API server does not say which".into());
            return Ok(Some((format!("{kind} {name} can {verb} {resource} in {namespace}, {effect}"), grant)));
        }
    }
    Ok(None)
}
