//! The queue API, and the HpcJobs behind it.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use anyhow::bail;
use hpcq_api::queue::SERVICE;
use hpcq_api::queue::records::{Job, Record, RecordList};
use hpcq_api::{Action, HpcJob};
use hpcq_sched::IndexSet;
use kube::api::{ListParams, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{cluster, inside};

/// Keeps a path short enough for any proxy.
const IDS_AT_ONCE: usize = 300;
/// Nobody is there to run a job's command again, so it outlasts a change of leader.
const PATIENCE_IN_A_JOB: Duration = Duration::from_secs(60);
pub const DENIED: &str = "Access/permission denied";

pub struct Queue {
    pub client: Client,
    installed_in: String,
}

impl Queue {
    pub async fn connect() -> anyhow::Result<Self> {
        let installed_in = std::env::var("HPCQ_NAMESPACE").unwrap_or_else(|_| "hpcq-system".into());
        Ok(Self { client: cluster::connect().await?, installed_in })
    }

    pub async fn get<Answer: DeserializeOwned>(&self, path: &str) -> anyhow::Result<Answer> {
        let namespace = &self.installed_in;
        let request =
            kube::core::Request::new(format!("/api/v1/namespaces/{namespace}/services/{SERVICE}/proxy/v1/{path}"));
        let began = Instant::now();
        let answer = loop {
            let answer = self.client.request(request.list(&ListParams::default())?).await;
            let is_final = answer.is_ok() || matches!(&answer, Err(kube::Error::Api(status)) if status.code < 500);
            if is_final || !inside::is_in_a_job() || began.elapsed() > PATIENCE_IN_A_JOB {
                break answer;
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        };
        match answer {
            Err(kube::Error::Api(status)) if status.code == 404 => {
                bail!(
                    "hpcq is not installed in namespace {namespace}, or is older than this command; set HPCQ_NAMESPACE"
                )
            }
            answer => answer.map_err(cluster::plain),
        }
    }

    /// Those with these ids or, with none, all. In order of id.
    pub async fn records(&self, ids: &[u64], finished_too: bool) -> anyhow::Result<Vec<Record>> {
        if ids.is_empty() {
            return Ok(self.get::<RecordList>(if finished_too { "history" } else { "records" }).await?.jobs);
        }
        let mut found = BTreeMap::new();
        for ids in ids.chunks(IDS_AT_ONCE) {
            let ids: Vec<_> = ids.iter().map(u64::to_string).collect();
            let list: RecordList = self.get(&format!("records/{}", ids.join(","))).await?;
            found.extend(list.jobs.into_iter().map(|record| (record.job.id, record)));
        }
        Ok(found.into_values().collect())
    }

    /// Adds what only the owner may see, for the caller's own jobs.
    pub async fn add_private(&self, records: &mut [Record]) -> anyhow::Result<()> {
        let parameters = match &*records {
            _ if !records.iter().any(|it| it.job.user.namespace == self.client.default_namespace()) => return Ok(()),
            [only] => ListParams::default().fields(&format!("status.jobId={}", only.job.id)),
            _ => ListParams::default(),
        };
        let own =
            Api::<HpcJob>::default_namespaced(self.client.clone()).list(&parameters).await.map_err(cluster::plain)?;
        let mut own: BTreeMap<_, _> = own.into_iter().map(|job| (job.uid().unwrap_or_default(), job)).collect();
        for record in records {
            record.job.private = own.remove(&record.job.object_uid).map(hpcq_api::queue::private);
        }
        Ok(())
    }

    pub async fn object(&self, job: &Job) -> kube::Result<HpcJob> {
        Api::namespaced(self.client.clone(), &job.user.namespace).get(&job.object_name).await
    }

    /// The uid keeps the change from a newer job of the same name.
    pub async fn change(&self, job: &Job, fields: Value) -> kube::Result<()> {
        let patch = Patch::Merge(json!({"metadata": {"uid": job.object_uid}, "spec": fields}));
        let jobs = Api::<HpcJob>::namespaced(self.client.clone(), &job.user.namespace);
        jobs.patch(&job.object_name, &PatchParams::default(), &patch).await.map(drop)
    }
}

/// What to lay over `spec.actions`.
pub fn ask(job: &HpcJob, action: &Action, tasks: &IndexSet) -> Value {
    json!(job.ask(action, tasks, jiff::Timestamp::now(), RandomState::new().hash_one(0) as u32))
}
