//! The queue API, and the HpcJobs behind it.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, bail};
use hpcq_api::queue::{METRICS_SERVICE, SERVICE, TOKEN_HEADER};
use hpcq_api::status::DEPENDENCY_SET;
use hpcq_api::{Action, HpcJob};
use hpcq_protocol::records::{Job, List, Record};
use hpcq_slurm::options::Error;
use hpcq_slurm::query::output::Headline;
use hpcq_slurm::query::{JobName, Source};
use hpcq_types::IndexSet;
use itertools::Itertools;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ListParams, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::tokens;
use crate::console::{print, say};
use crate::{cluster, inside, signature};

/// The most job ids in one request, which keeps its path short enough for any proxy.
const IDS_AT_ONCE: usize = 300;
/// The same for the arrays in one label selector.
const ARRAYS_AT_ONCE: usize = 100;
/// How long a command in a job tries to reach the queue. Nobody is there to run it again, so this outlasts a change of
/// leader.
const RETRY_IN_A_JOB_FOR: Duration = Duration::from_secs(60);
pub const DENIED: &str = "Access/permission denied";

pub struct Queue {
    pub client: Client,
    pub installed_in: String,
    /// What its complaints begin with.
    pub command: &'static str,
}

impl Queue {
    pub async fn connect() -> anyhow::Result<Self> {
        let installed_in = std::env::var("HPCQ_NAMESPACE").unwrap_or_else(|_| "hpcq-system".into());
        Ok(Self { client: cluster::connect().await?, installed_in, command: "hpcq" })
    }

    pub async fn text(&self, path: &str) -> anyhow::Result<String> {
        let found = self.find(path).await?;
        found.with_context(|| format!("the queue has nothing at /v1/{path}; hpcq may be older than this command"))
    }

    /// `None` if the queue knows no such thing.
    pub async fn find(&self, path: &str) -> anyhow::Result<Option<String>> {
        let (namespace, began) = (&self.installed_in, Instant::now());
        let url = format!("/api/v1/namespaces/{namespace}/services/{SERVICE}/proxy/v1/{path}");
        let answer = loop {
            let answer = tokens::with_token(&self.client, namespace, async |token| self.ask(&url, token).await).await;
            let is_final = answer.is_ok() || matches!(&answer, Err(kube::Error::Api(status)) if status.code < 500);
            if is_final || !inside::is_in_a_job() || began.elapsed() > RETRY_IN_A_JOB_FOR {
                break answer;
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        };
        match answer {
            Err(kube::Error::Api(status)) if status.code == 404 && status.details.is_none() => Ok(None),
            Err(kube::Error::Api(status)) if status.code == 404 && status.message.starts_with("services") => {
                bail!("hpcq is not installed in namespace {namespace}; set HPCQ_NAMESPACE")
            }
            Err(kube::Error::Api(status)) if status.code == 403 => {
                let (own, cause) = (self.client.default_namespace(), &status.message);
                bail!("{DENIED}: the queue answers only users of hpcq, and you asked as namespace {own} ({cause})")
            }
            answer => answer.map(Some).map_err(cluster::plain),
        }
    }

    /// The leader's, with those of accounts. Only an administrator can get them this way.
    pub async fn metrics(&self) -> anyhow::Result<String> {
        let url = format!("/api/v1/namespaces/{}/services/{METRICS_SERVICE}/proxy/metrics", self.installed_in);
        let token = tokens::request(&self.client, &self.installed_in, "default").await.map_err(cluster::plain)?;
        self.ask(&url, token).await.map_err(cluster::plain)
    }

    async fn ask(&self, url: &str, token: String) -> kube::Result<String> {
        let request = http::Request::get(url).header(TOKEN_HEADER, token);
        self.client.request_text(request.body(Vec::new()).map_err(kube::Error::HttpError)?).await
    }

    pub async fn object(&self, job: &Job) -> kube::Result<HpcJob> {
        Api::namespaced(self.client.clone(), &job.user.namespace).get(&job.object_name).await
    }

    /// A merge patch of these fields of the spec. The uid keeps it from a newer job of the same name.
    pub async fn signed(&self, job: &Job, fields: Value) -> Value {
        let mut metadata = signature::metadata(&self.client, &job.object_uid).await;
        if fields.get("dependency").is_some() {
            metadata["annotations"][DEPENDENCY_SET] = json!(jiff::Timestamp::now());
        }
        json!({"metadata": metadata, "spec": fields})
    }

    pub async fn change(&self, job: &Job, fields: Value) -> kube::Result<()> {
        let patch = Patch::Merge(self.signed(job, fields).await);
        let jobs = Api::<HpcJob>::namespaced(self.client.clone(), &job.user.namespace);
        jobs.patch(&job.object_name, &PatchParams::default(), &patch).await.map(drop)
    }
}

impl Source for Queue {
    type Error = anyhow::Error;

    async fn get<Answer: DeserializeOwned>(&self, path: &str) -> anyhow::Result<Answer> {
        serde_json::from_str(&self.text(path).await?).context("cannot read the queue's answer")
    }

    async fn records(&self, jobs: &[JobName], finished_too: bool) -> anyhow::Result<Vec<Record>> {
        if jobs.is_empty() {
            return Ok(self.get::<List<_>>(if finished_too { "history" } else { "records" }).await?.items);
        }
        let mut found = BTreeMap::new();
        for jobs in jobs.chunks(IDS_AT_ONCE) {
            let list: List<Record> = self.get(&format!("records/{}", jobs.iter().map(|job| job.id).join(","))).await?;
            found.extend(list.items.into_iter().map(|record| (record.job.id, record)));
        }
        Ok(found.into_values().collect())
    }

    async fn add_private(&self, records: &mut [Record]) -> anyhow::Result<()> {
        let parameters = match &*records {
            _ if !records.iter().any(|it| it.job.user.namespace == self.client.default_namespace()) => return Ok(()),
            [only] => ListParams::default().fields(&format!("status.jobId={}", only.job.id)),
            _ => ListParams::default(),
        };
        let jobs = Api::<HpcJob>::default_namespaced(self.client.clone());
        let own = jobs.list(&parameters).await.map_err(cluster::plain)?;
        let mut own: BTreeMap<_, _> = own.into_iter().map(|job| (job.uid().unwrap_or_default(), job)).collect();
        let private = |job: HpcJob| hpcq_api::queue::private(&job.spec);
        for record in records {
            record.job.private = own.remove(&record.job.object_uid).map(private);
        }
        Ok(())
    }

    async fn add_task_times(&self, records: &mut [Record]) -> anyhow::Result<()> {
        let own = records.iter().filter(|record| record.job.user.namespace == self.client.default_namespace());
        let arrays = own.filter(|it| it.job.array.is_some() && it.parts.iter().any(|part| part.state.is_finished()));
        let ids: Vec<_> = arrays.map(|record| record.job.id).collect();
        let pods = Api::<Pod>::default_namespaced(self.client.clone());
        for ids in ids.chunks(ARRAYS_AT_ONCE) {
            let pods = cluster::list(&pods, &format!("hpcq.io/job-id in ({})", ids.iter().join(","))).await?;
            hpcq_api::queue::add_task_times(records, &pods);
        }
        Ok(())
    }

    async fn script(&self, job: &Job) -> anyhow::Result<Option<Vec<u8>>> {
        super::script::read(&self.client, job).await
    }

    fn complain(&self, mistake: Error) {
        report(self.command, &mistake);
    }
}

/// Prints Slurm's words where and as Slurm does, and then the advice.
pub fn report(command: &str, error: &Error) {
    let plain = |line: &str| line.replace(char::is_control, "\u{fffd}") + "\n";
    let headline: String = error.headline.lines().map(plain).collect();
    // A closed stream must not hide the exit code.
    let _ = match Headline::of(error) {
        Headline::Logged => return say(command, error),
        Headline::Bare => std::io::stderr().write_all(headline.as_bytes()),
        Headline::Shown => print(&headline),
    };
    say(command, format_args!("{}{}", error.origin, error.advice));
}

/// A failure to read or change a job, as scontrol words it.
pub fn about(job: &Job, error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) if status.code == 403 => anyhow!("{DENIED} for job {}", job.id),
        kube::Error::Api(status) if status.message.contains("only while the job is Pending") => {
            anyhow!("Job is no longer pending execution for job {}\nit was given nodes meanwhile", job.id)
        }
        error => anyhow!("{} for job {}", cluster::plain(error), job.id),
    }
}

/// What to lay over `spec.actions`.
pub fn ask(job: &HpcJob, action: &Action, tasks: &IndexSet) -> Value {
    json!(job.ask(action, tasks, jiff::Timestamp::now(), RandomState::new().hash_one(0) as u32))
}
