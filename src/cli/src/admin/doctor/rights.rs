//! Rights by which a user would get round hpcq, as the API server itself judges them.

use futures::{StreamExt, TryStreamExt};
use hpcq_client::cluster::plain;
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec};
use k8s_openapi::api::rbac::v1::Subject;
use kube::api::PostParams;
use kube::{Api, Client};

use super::findings::Checks;
use crate::admin::installation::AT_ONCE;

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

/// `holders` are the subjects that have the user role, each with its namespace.
pub async fn check(checks: &mut Checks, holders: &[(String, Subject)]) -> anyhow::Result<()> {
    let client = checks.client.clone();
    let reviews = futures::stream::iter(holders).map(|(namespace, subject)| first_excess(&client, namespace, subject));
    let excesses: Vec<_> = reviews.buffered(AT_ONCE).try_collect().await?;
    for ((namespace, subject), excess) in holders.iter().zip(excesses) {
        let Some((Right { verb, resource, effect, .. }, grant)) = excess else { continue };
        let message = format!("{} {} can {verb} {resource} in {namespace}, {effect}", subject.kind, subject.name);
        checks.error(message, format!("remove the binding that grants it ({grant})"));
    }
    Ok(())
}

async fn first_excess(client: &Client, namespace: &str, subject: &Subject) -> anyhow::Result<Option<(Right, String)>> {
    let mut groups = vec!["system:authenticated".to_owned()];
    let user = match subject.kind.as_str() {
        "Group" => {
            groups.push(subject.name.clone());
            None
        }
        "ServiceAccount" => {
            let home = subject.namespace.as_deref().unwrap_or(namespace);
            groups.extend(["system:serviceaccounts".into(), format!("system:serviceaccounts:{home}")]);
            Some(format!("system:serviceaccount:{home}:{}", subject.name))
        }
        _ => Some(subject.name.clone()),
    };
    for right in RIGHTS {
        let attributes = ResourceAttributes {
            verb: Some(right.verb.into()),
            group: Some(right.group.into()),
            resource: Some(right.resource.into()),
            namespace: Some(namespace.into()),
            name: (right.resource == "namespaces").then(|| namespace.into()),
            ..ResourceAttributes::default()
        };
        let spec = SubjectAccessReviewSpec {
            user: user.clone(),
            groups: Some(groups.clone()),
            resource_attributes: Some(attributes),
            ..SubjectAccessReviewSpec::default()
        };
        let review = SubjectAccessReview { spec, ..SubjectAccessReview::default() };
        let answer = Api::all(client.clone()).create(&PostParams::default(), &review).await.map_err(plain)?;
        if let Some(status) = answer.status.filter(|status| status.allowed) {
            return Ok(Some((right, status.reason.unwrap_or_else(|| "the API server does not say which".into()))));
        }
    }
    Ok(None)
}
