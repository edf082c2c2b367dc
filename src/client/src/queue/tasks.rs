//! Holds, releases and time limits for some tasks of an array.

use anyhow::{anyhow, bail};
use hpcq_api::{HpcJob, IntOrString, TaskChanges, TaskTime, Validate};
use hpcq_protocol::records::Job;
use hpcq_slurm::query::update::Edit;
use hpcq_types::IndexSet;
use hpcq_types::array::format_indexes;
use kube::api::{Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use super::client::{DENIED, Queue, about};
use super::{rights, trial};

/// How often the change is worked out again because the job has been written to meanwhile.
const TRIES: usize = 50;

/// `edit` sets nothing but `hold` and `time`.
pub async fn update(queue: &Queue, edit: &Edit, tasks: &IndexSet) -> anyhow::Result<()> {
    let (job, hold) = (&edit.job, edit.fields.get("hold").and_then(Value::as_bool));
    let time = edit.fields.get("time").and_then(Value::as_str).map(|time| IntOrString::String(time.into()));
    let failed = |error| about(job, error);
    let is_administrator =
        hold.is_some() && rights::is_administrator(queue, &job.user.namespace).await.map_err(failed)?;
    if let Some(time) = &time {
        // The first shows what limits make of it, and the second what the site's rules do.
        trial::check(queue, job, &json!({"time": time, "timeMin": null})).await?;
        trial::check(queue, job, &json!({"taskTimes": [{"tasks": format_indexes(tasks), "time": time}]})).await?;
    }
    change(queue, job, |object| {
        let mut fields = match hold {
            Some(hold) => holds(object, tasks, hold, is_administrator, edit.is_for_owner)?,
            None => json!({}),
        };
        if let Some(time) = &time {
            let unfinished = object.status.as_ref().map(|status| status.tasks_where(|state| !state.is_finished()));
            let earlier = object.spec.task_times.as_deref().unwrap_or_default();
            fields["taskTimes"] = json!(TaskTime::laid_over(earlier, tasks, time, &unfinished.unwrap_or_default()));
        }
        Ok(fields)
    })
    .await
}

/// The hold of `scontrol requeuehold`, which the job's owner may release.
pub async fn hold(queue: &Queue, job: &Job, tasks: &IndexSet) -> anyhow::Result<()> {
    change(queue, job, |object| holds(object, tasks, true, false, true)).await
}

/// Lists are written whole, so the write is on condition that the job is as it was read.
async fn change(queue: &Queue, job: &Job, fields: impl Fn(&HpcJob) -> anyhow::Result<Value>) -> anyhow::Result<()> {
    let jobs = Api::<HpcJob>::namespaced(queue.client.clone(), &job.user.namespace);
    for _ in 0..TRIES {
        let object = queue.object(job).await.map_err(|error| about(job, error))?;
        let mut patch = queue.signed(job, fields(&object)?).await;
        patch["metadata"]["resourceVersion"] = json!(object.resource_version());
        match jobs.patch(&job.object_name, &PatchParams::default(), &Patch::Merge(patch)).await {
            Err(kube::Error::Api(status)) if status.code == 409 => {}
            answer => return answer.map(drop).map_err(|error| about(job, error)),
        }
    }
    Err(anyhow!("job {} keeps changing; try again", job.id))
}

/// The fields that hold or release these tasks. A hold on the whole job becomes one on its other tasks.
fn holds(
    object: &HpcJob,
    tasks: &IndexSet,
    hold: bool,
    is_administrator: bool,
    is_for_owner: bool,
) -> anyhow::Result<Value> {
    let (spec, all) = (&object.spec, object.validate()?.job.tasks.all);
    let TaskChanges { held, held_by_administrator, .. } = TaskChanges::of(spec)?;
    let own = if spec.hold == Some(true) { all.clone() } else { held };
    let of_administrator = if spec.is_held_by_administrator() { all } else { held_by_administrator };
    let listed =
        |tasks: IndexSet| json!({"hold": null, "heldTasks": (!tasks.is_empty()).then(|| format_indexes(&tasks))});
    if hold && is_administrator && !is_for_owner {
        return Ok(json!({"admin": listed(of_administrator | tasks)}));
    }
    let mut fields = listed(if hold { own | tasks } else { own - tasks });
    if spec.is_held_by_administrator() && !is_administrator {
        // The API server would not let the owner take `hold` away meanwhile.
        fields["hold"] = spec.hold.into();
    }
    match of_administrator.is_disjoint(tasks) {
        false if is_administrator => fields["admin"] = listed(of_administrator - tasks),
        false if !hold => {
            let id = object.status.as_ref().and_then(|status| status.job_id).unwrap_or_default();
            bail!("{DENIED} for job {id}\nan administrator holds it; ask one to release it")
        }
        _ => {}
    }
    Ok(fields)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn changed(mut spec: Value, hold: bool, is_administrator: bool) -> anyhow::Result<Value> {
        (spec["script"], spec["array"]) = ("true".into(), "1-5".into());
        let object = HpcJob::new("array", serde_json::from_value(spec).unwrap());
        holds(&object, &IndexSet::from([3]), hold, is_administrator, false)
    }

    fn only(tasks: &str) -> Value {
        json!({"hold": null, "heldTasks": tasks})
    }

    #[test]
    fn releasing_a_task_of_a_held_array_leaves_the_others_held() {
        assert_eq!(changed(json!({"hold": true}), false, false).unwrap(), only("1-2,4-5"));
        assert_eq!(changed(json!({"admin": {"hold": true}}), false, true).unwrap()["admin"], only("1-2,4-5"));
    }

    #[test]
    fn a_hold_adds_to_those_of_its_author() {
        assert_eq!(changed(json!({"heldTasks": "2"}), true, false).unwrap(), only("2-3"));
        assert_eq!(changed(json!({"heldTasks": "2"}), true, true).unwrap(), json!({"admin": only("3")}));
    }

    #[test]
    fn an_owner_cannot_release_a_task_that_an_administrator_holds() {
        let refusal = changed(json!({"admin": {"heldTasks": "3"}}), false, false).unwrap_err();
        assert!(refusal.to_string().starts_with(DENIED));
        assert!(changed(json!({"admin": {"heldTasks": "4"}}), false, false).is_ok());
    }
}
