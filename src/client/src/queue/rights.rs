//! A hold, a priority and a nice value, which mean more when an administrator sets them.

use anyhow::bail;
use hpcq_api::HpcJob;
use hpcq_slurm::query::update::Edit;
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview};
use kube::Api;
use kube::api::PostParams;
use serde_json::Value;

use super::client::{DENIED, Queue};

/// Asks for the right by which the admission policy `hpcq-job-admin` knows one.
pub async fn is_administrator(queue: &Queue, namespace: &str) -> kube::Result<bool> {
    let mut review = SelfSubjectAccessReview::default();
    review.spec.resource_attributes = Some(ResourceAttributes {
        group: Some("hpcq.io".into()),
        resource: Some("hpcjobs".into()),
        subresource: Some("status".into()),
        namespace: Some(namespace.into()),
        verb: Some("patch".into()),
        ..ResourceAttributes::default()
    });
    let answer = Api::all(queue.client.clone()).create(&PostParams::default(), &review).await?;
    Ok(answer.status.is_some_and(|status| status.allowed))
}

/// Turns an edit into the one that its author's rights call for. The API server would refuse a user all the same, but
/// only if a field changed.
pub fn apply_rights(edit: &mut Edit, object: &HpcJob, is_administrator: bool) -> anyhow::Result<()> {
    // A release of the whole job is one of each of its tasks.
    let is_release = edit.fields.get("hold") == Some(&false.into());
    let holds_tasks = object.spec.admin.as_ref().is_some_and(|admin| admin.held_tasks.is_some());
    if is_release && object.spec.held_tasks.is_some() {
        edit.fields.insert("heldTasks".into(), Value::Null);
    }
    if is_administrator {
        let mut admin = edit.take_administrators_part();
        admin.extend((is_release && holds_tasks).then(|| ("heldTasks".into(), Value::Null)));
        if object.spec.admin.is_some() || !admin.values().all(Value::is_null) {
            edit.fields.insert("admin".into(), admin.into());
        }
        return Ok(());
    }
    let releases = is_release && (object.spec.is_held_by_administrator() || holds_tasks);
    let is_ranked = object.spec.admin.as_ref().is_some_and(|admin| admin.nice.is_some() || admin.priority.is_some());
    let cause = match edit.beyond_a_user() {
        Some(cause) => cause,
        None if releases => "an administrator holds it; ask one to release it",
        None if is_ranked && edit.fields.contains_key("nice") => "an administrator has set its priority or its nice",
        None => return Ok(()),
    };
    bail!("{DENIED} for job {}\n{cause}", edit.job.id)
}
