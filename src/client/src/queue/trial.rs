//! Tries a changed job before the change is stored, so that one which `sbatch` would refuse leaves the job as it was.

use anyhow::bail;
use hpcq_api::trial::{self, Trial};
use hpcq_api::{HpcJob, HpcJobSpec, Validate};
use hpcq_protocol::records::Job;
use hpcq_slurm::options::Error;
use hpcq_slurm::query::Source;
use hpcq_slurm::sbatch::Verdict;
use serde_json::{Value, json};

use super::client::{Queue, about};

/// `fields` is a merge patch of the job's spec.
pub async fn check(queue: &Queue, job: &Job, fields: &Value) -> anyhow::Result<()> {
    let object = queue.object(job).await.map_err(|error| about(job, error))?;
    let refuse = |cause: &str, advice: String| Error::new(format!("{cause} for job {}", job.id), advice);
    let mut spec = json!(HpcJobSpec { task_times: None, ..object.spec.clone() });
    merge(&mut spec, fields);
    let changed = match serde_json::from_value(spec) {
        Ok(spec) => HpcJob { spec, ..object },
        Err(error) => bail!(refuse("Invalid job specification", error.to_string())),
    };
    if let Err(invalid) = changed.validate() {
        bail!(refuse("Requested node configuration is not available", invalid.to_string()));
    }
    // These were judged when they were set, and may count from then or name jobs that have gone since.
    let spec = HpcJobSpec { dependency: None, begin: None, deadline: None, actions: None, ..changed.spec };
    let Trial { rejected, reason, message, .. } = queue.get(&trial::path(&job.user.namespace, &spec)).await?;
    // The trial is one job more than there will be, so a limit on submitted jobs is left to the controller.
    let verdict = Some(Verdict { rejected, reason: &reason, message: &message });
    if let Some(refusal) = verdict.filter(|_| !reason.contains("Submit")).and_then(|verdict| verdict.refusal()) {
        let cause = refusal.headline.rsplit_once("failed: ").map_or(&*refusal.headline, |(_, cause)| cause);
        bail!(refuse(cause, refusal.advice.clone()));
    }
    Ok(())
}

fn merge(target: &mut Value, patch: &Value) {
    let Some(fields) = patch.as_object() else { return *target = patch.clone() };
    if !target.is_object() {
        *target = json!({});
    }
    fields.iter().for_each(|(name, value)| merge(&mut target[name], value));
}
