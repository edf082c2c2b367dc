//! `hpcq srun`: one step, in a new job or in one that runs.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::bail;
use hpcq_api::status::JobState;
use hpcq_slurm::options::Error;

use super::allocation::{Allocation, await_end, describe};
use super::invocation::{Invocation, Signals};
use super::step::{self, Ending};
use crate::batch::prepare::chosen_exit_code;
use crate::queue::pods::{Place, Task};

const PAUSE: Duration = Duration::from_millis(300);
const TERMINATED: u8 = 143;

pub async fn run(invocation: &Invocation, signals: &mut Signals) -> anyhow::Result<u8> {
    let (task, ending) = match &invocation.job {
        Some(job) => {
            let mut allocation = Allocation::obtain(invocation, job, signals).await?;
            let ending = step::run(invocation, &allocation.task, &allocation.variables, signals).await;
            let exit_code = match ending {
                Ok(Ending::Exited(code) | Ending::JobStopped(code)) => code,
                _ => 1,
            };
            allocation.release(exit_code).await;
            (allocation.task, ending?)
        }
        None => {
            let task = tokio::select! {
                task = confirm(invocation.line.job.as_deref().unwrap_or_default()) => task?,
                _ = signals.recv() => bail!("Interrupted"),
            };
            let ending = step::run(invocation, &task, &known_of_job(invocation), signals).await?;
            (task, ending)
        }
    };
    if let Ending::Exited(code) = ending {
        return Ok(code);
    }
    let end = tokio::select! {
        end = await_end(&task) => end,
        _ = signals.recv() => None,
    };
    match (&end, ending) {
        (Some(end), _) => invocation.complain(format_args!("error: {}", describe(&task, end))),
        (None, Ending::Lost) => invocation.complain(format_args!("error: lost the connection to {}", task.title)),
        (None, _) => invocation.complain(format_args!("error: {} was stopped", task.title)),
    }
    Ok(match (ending, end.and_then(|end| end.state)) {
        (Ending::JobStopped(code), _) => code,
        // The pod may end before the step's own code gets out.
        (_, Some(JobState::Cancelled | JobState::Timeout | JobState::Preempted)) => TERMINATED,
        _ => chosen_exit_code("SLURM_EXIT_ERROR"),
    })
}

/// The variables here describe the job only if it is the one that `salloc` holds.
fn known_of_job(Invocation { line, variables, .. }: &Invocation) -> BTreeMap<String, String> {
    if variables.get("SLURM_JOB_ID") == line.job.as_ref() { variables.clone() } else { BTreeMap::new() }
}

async fn confirm(id: &str) -> Result<Task, Error> {
    let advice = format!("Check SLURM_JOB_ID environment variable. Expired or invalid job {id}");
    let refuse = |headline: String| Error::new(headline, &advice);
    let unconfirmed = |cause: String| refuse(format!("error: Unable to confirm allocation for job {id}: {cause}"));
    let task = Place::of(id.to_owned()).find().await.map_err(|error| unconfirmed(format!("{error:#}")))?;
    loop {
        match task.state().await.map_err(|error| unconfirmed(format!("{error:#}")))? {
            JobState::Running => return Ok(task),
            JobState::Starting => tokio::time::sleep(PAUSE).await,
            JobState::Pending => return Err(unconfirmed("Job is pending execution".into())),
            _ => return Err(refuse(format!("error: Slurm job {id} has expired"))),
        }
    }
}
