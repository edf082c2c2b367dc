//! `hpcq refund` and `hpcq adjust`. They create Adjustments, which the controller applies.

use std::ops::ControlFlow;

use anyhow::{Context, Result, bail, ensure};
use hpcq_api::{Account, Adjustment, AdjustmentSpec, IntOrString, Validate};
use hpcq_client::cluster::plain;
use hpcq_client::queue::client::Queue;
use hpcq_client::signature;
use hpcq_protocol::history::{Entry, Query};
use hpcq_slurm::query::HistorySource;
use hpcq_types::Charge;
use kube::api::PostParams;
use kube::{Api, ResourceExt};

use super::text::say;

/// Each attempt takes an object, and a place in its account's ledger.
const MOST_ATTEMPTS: usize = 500;

#[derive(clap::Args)]
pub struct Refund {
    /// The ids of jobs, or of single tasks as sacct's JobIDRaw shows them
    #[arg(required = true, value_name = "JOB")]
    jobs: Vec<u64>,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("amount").required(true).multiple(true))]
pub struct Adjust {
    /// The Account's name in Kubernetes
    account: String,
    /// Added to the core-hours consumed; below zero, a refund
    #[arg(long, group = "amount", allow_negative_numbers = true, value_name = "HOURS")]
    core_hours: Option<f64>,
    /// Added to the GPU-hours consumed; below zero, a refund
    #[arg(long, group = "amount", allow_negative_numbers = true, value_name = "HOURS")]
    gpu_hours: Option<f64>,
    /// The user against whose cap it also counts
    #[arg(long, value_name = "NAMESPACE")]
    user: Option<String>,
    /// When the usage was, such as 2027-03-02T08:00:00Z, which decides its period [default: now]
    #[arg(long)]
    time: Option<String>,
    /// The Adjustment's name. With one, running this again changes nothing [default: a new one]
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
struct Common {
    /// Why, for the record
    #[arg(long)]
    reason: String,
    /// Who decided it [default: you, as the API server knows you]
    #[arg(long)]
    author: Option<String>,
    /// Say what would happen, and change nothing
    #[arg(long)]
    dry_run: bool,
}

pub async fn refund(Refund { jobs, common }: Refund) -> Result<()> {
    let queue = Queue::connect().await?;
    let blank = common.blank_spec(&queue).await?;
    let mut entries = Vec::new();
    let keep = |entry: Entry| {
        entries.extend(Some(entry).filter(|entry| !entry.imported));
        ControlFlow::Continue(())
    };
    queue.history_entries(&Query { ids: jobs.clone(), ..Query::default() }, keep).await?;
    if let Some(unknown) = jobs.iter().find(|id| entries.iter().all(|it| ![it.job.id, it.task_id].contains(id))) {
        bail!("the history has no ended attempt of job {unknown}; nothing was refunded");
    }
    let refunds: Vec<_> = entries.iter().filter_map(|entry| refund_of(entry, &blank)).collect();
    let count = refunds.len();
    ensure!(
        count <= MOST_ATTEMPTS,
        "that is {count} attempts; for over {MOST_ATTEMPTS}, give their sum to hpcq adjust"
    );
    if refunds.is_empty() {
        say("Nothing was charged for that, so there is nothing to refund.");
    }
    for refund in refunds {
        common.create(&queue, refund).await?;
    }
    Ok(())
}

/// It undoes an attempt's charge day by day. Its name comes from the attempt, so that none is refunded twice.
fn refund_of(entry: &Entry, blank: &AdjustmentSpec) -> Option<Adjustment> {
    let (key, rate) = (entry.key(), entry.part.billing.filter(|rate| *rate > 0.0));
    let seconds = rate.map_or(entry.elapsed(), |rate| (entry.charge as f64 / 1000.0 / rate).round() as u64);
    let back = |charge: u64| (charge > 0 && seconds > 0).then(|| -Charge(charge).core_hours());
    let (core_hours, gpu_hours) = (back(entry.charge), entry.gpu_charge.and_then(back));
    core_hours.or(gpu_hours)?;
    let spec = AdjustmentSpec {
        account: entry.ledger.clone()?,
        above: entry.above.clone(),
        user: Some(entry.job.user.namespace.clone()),
        core_hours,
        gpu_hours,
        fair_share_core_hours: core_hours,
        time: entry.part.start.or(entry.part.end).map(|time| time.to_string()),
        duration: Some(IntOrString::String(format!("{seconds}s"))),
        ..blank.clone()
    };
    let uid: String = key.job_uid.chars().filter(char::is_ascii_alphanumeric).take(8).collect();
    Some(Adjustment::new(&format!("refund-{}-{}-{uid}", entry.task_id, key.attempt), spec))
}

pub async fn adjust(Adjust { account, core_hours, gpu_hours, user, time, name, common }: Adjust) -> Result<()> {
    let queue = Queue::connect().await?;
    let found = Api::<Account>::all(queue.client.clone()).get_opt(&account).await.map_err(plain)?;
    ensure!(found.is_some(), "there is no Account {account}; `kubectl get accounts` lists their names");
    let spec = AdjustmentSpec { account, core_hours, gpu_hours, user, time, ..common.blank_spec(&queue).await? };
    let mut adjustment = Adjustment { spec, ..Adjustment::default() };
    adjustment.metadata.generate_name = name.is_none().then(|| "adjustment-".into());
    adjustment.metadata.name = name;
    common.create(&queue, adjustment).await
}

impl Common {
    async fn blank_spec(&self, queue: &Queue) -> Result<AdjustmentSpec> {
        let author = match &self.author {
            Some(author) => author,
            None => signature::username(&queue.client)
                .await
                .context("the API server does not say who you are; give --author")?,
        };
        Ok(AdjustmentSpec { reason: self.reason.clone(), author: author.clone(), ..AdjustmentSpec::default() })
    }

    async fn create(&self, queue: &Queue, adjustment: Adjustment) -> Result<()> {
        adjustment.read_spec()?;
        let options = PostParams { dry_run: self.dry_run, ..PostParams::default() };
        match Api::<Adjustment>::all(queue.client.clone()).create(&options, &adjustment).await {
            Err(kube::Error::Api(status)) if status.code == 409 => {
                say(&format!("{}: exists already, and is left as it is", adjustment.name_any()));
            }
            answer => {
                let AdjustmentSpec { account, core_hours, gpu_hours, .. } = &adjustment.spec;
                let (name, cores) = (answer.map_err(plain)?.name_any(), core_hours.unwrap_or_default());
                let gpus = gpu_hours.map(|hours| format!(" and {hours:+.3} GPU-hours")).unwrap_or_default();
                let note = if self.dry_run { " (dry run)" } else { "" };
                say(&format!("{name}: {cores:+.3} core-hours{gpus} for account {account}{note}"));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn refund(charge: u64) -> Option<Adjustment> {
        let part = json!({"billing": 2.5, "start": "2027-03-31T23:00:00Z", "end": "2027-04-01T02:00:00Z"});
        let entry = json!({"job": {"objectUid": "0a1b2c3d-4e5f", "user": {"namespace": "user-a"}}, "part": part,
            "taskId": 7, "attempt": 2, "charge": charge, "gpuCharge": 7_201_000, "ledger": "chem", "above": ["science"]});
        let blank = AdjustmentSpec { reason: "no disk".into(), author: "user-b".into(), ..AdjustmentSpec::default() };
        refund_of(&serde_json::from_value(entry).unwrap(), &blank)
    }

    #[test]
    fn a_refund_is_exactly_the_charge_over_the_time_that_was_charged() {
        let object = refund(2500 * 7201).unwrap();

        let read = object.validate().unwrap();
        assert_eq!(object.name_any(), "refund-7-2-0a1b2c3d");
        assert_eq!((read.cores, read.fair_share, read.gpus), (-2500 * 7201, -2500 * 7201, -7_201_000));
        assert_eq!(((read.end - read.start).0, read.above), (7201, Some(vec!["science".into()])));
    }

    #[test]
    fn an_attempt_that_cost_nothing_is_not_refunded_again() {
        assert_eq!(refund(0), None);
    }
}
