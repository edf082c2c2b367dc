//! From a job's id or name to the pods of its newest attempt.

use anyhow::{Context, bail, ensure};
use hpcq_api::HpcJob;
use hpcq_api::status::{HpcJobStatus, JobState};
use hpcq_types::array::parse_indexes;
use k8s_openapi::api::core::v1::{ContainerState, Pod};
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};

use crate::cluster;

pub const CONTAINER: &str = "job";

#[derive(Clone, clap::Args)]
pub struct Place {
    /// The job's id or the name of its HpcJob; with _INDEX after it, a task of an array
    job: String,
    /// The job's namespace; by default the current context's
    #[arg(short, long)]
    pub namespace: Option<String>,
    /// One of the job's nodes
    #[arg(short = 'w', long)]
    pub node: Option<String>,
}

/// A job, or one task of an array.
#[derive(Clone)]
pub struct Task {
    pub api: Api<Pod>,
    pub title: String,
    pub id: u64,
    pub uid: String,
    pub index: Option<u32>,
    jobs: Api<HpcJob>,
    name: String,
    selector: String,
    node: Option<String>,
}

impl Place {
    /// A job in the current context's namespace.
    pub fn of(job: String) -> Self {
        Self { job, namespace: None, node: None }
    }

    pub fn namespace<'a>(&'a self, client: &'a Client) -> &'a str {
        self.namespace.as_deref().unwrap_or(client.default_namespace())
    }

    /// The job's id or name, and the task's index.
    pub fn parts(&self) -> anyhow::Result<(&str, Option<u32>)> {
        let (wanted, index) = self.job.split_once('_').map_or((self.job.as_str(), None), |both| (both.0, Some(both.1)));
        Ok((wanted, index.map(str::parse::<u32>).transpose().context("name one task of an array, such as 41_3")?))
    }

    pub fn not_found(&self, client: &Client) -> String {
        let wanted = self.job.split('_').next().unwrap_or_default();
        format!("namespace {} has no job {wanted:?}; it may have expired", self.namespace(client))
    }

    pub async fn find(self) -> anyhow::Result<Task> {
        let client = cluster::connect().await?;
        self.find_in(&client).await?.with_context(|| self.not_found(&client))
    }

    /// `None` if there is no such HpcJob.
    pub async fn find_in(&self, client: &Client) -> anyhow::Result<Option<Task>> {
        let (namespace, (wanted, index)) = (self.namespace(client), self.parts()?);
        let api = Api::namespaced(client.clone(), namespace);
        let jobs = Api::<HpcJob>::namespaced(client.clone(), namespace);
        let selector = match wanted.parse::<u64>() {
            Ok(id) => format!("status.jobId={id}"),
            Err(_) => format!("metadata.name={}", wanted.replace(['\\', ',', '='], "_")),
        };
        let found = jobs.list(&ListParams::default().fields(&selector)).await.map_err(cluster::plain)?.items.pop();
        let Some(job) = found else { return Ok(None) };
        let status = job.status.clone().unwrap_or_default();
        let id = status.job_id.context("the controller has not seen this job yet")?;
        let of_job = format!("hpcq.io/job-id={id}");
        let (title, selector) = match (index, &status.array) {
            (None, Some(_)) => bail!("job {id} is an array; name one of its tasks, as {id}_INDEX"),
            (Some(_), None) => bail!("job {id} is not an array"),
            (Some(index), _) => (format!("job {id}_{index}"), format!("{of_job},hpcq.io/array-index={index}")),
            (None, _) => (format!("job {id}"), of_job),
        };
        let (uid, node) = (job.uid().unwrap_or_default(), self.node.clone());
        Ok(Some(Task { api, title, id, uid, index, jobs, name: job.name_any(), selector, node }))
    }
}

impl Task {
    /// The whole job's. None once it has been deleted.
    pub async fn status(&self) -> kube::Result<Option<HpcJobStatus>> {
        Ok(self.jobs.get_opt(&self.name).await?.map(|job| job.status.unwrap_or_default()))
    }

    pub async fn state(&self) -> anyhow::Result<JobState> {
        let status = self.jobs.get(&self.name).await.map_err(cluster::plain)?.status.unwrap_or_default();
        let Some((index, array)) = self.index.zip(status.array) else {
            return Ok(status.state.unwrap_or(JobState::Pending));
        };
        let has_it = |tasks: &str| parse_indexes(tasks).is_ok_and(|tasks| tasks.contains(index));
        let found = array.states.into_iter().find(|(_, tasks)| has_it(tasks));
        let (state, _) = found.with_context(|| format!("the array has no task {index}"))?;
        Ok(serde_json::from_value(state.into())?)
    }

    /// The pods of the newest attempt, by rank.
    pub async fn pods(&self) -> anyhow::Result<Vec<Pod>> {
        let mut pods = cluster::list(&self.api, &self.selector).await?;
        let newest = pods.iter().map(|pod| attempt_and_rank(pod).0).max();
        pods.retain(|pod| Some(attempt_and_rank(pod).0) == newest);
        pods.sort_by_key(attempt_and_rank);
        if let Some(node) = self.node.as_ref().filter(|_| !pods.is_empty()) {
            pods.retain(|pod| {
                let mut names = pod.spec.iter().flat_map(|spec| [&spec.hostname, &spec.node_name]).flatten();
                names.any(|name| name == node)
            });
            ensure!(!pods.is_empty(), "{} has no pod on {node}; squeue shows its nodes", self.title);
        }
        Ok(pods)
    }

    /// The pod on the chosen node, or else on the first.
    pub async fn running_pod(&self) -> anyhow::Result<String> {
        let state = self.state().await?;
        ensure!(state == JobState::Running, "{} is {state}, not Running", self.title);
        Ok(self.pods().await?.first().with_context(|| format!("{} has no pod left", self.title))?.name_any())
    }
}

pub fn container_state(pod: &Pod) -> ContainerState {
    let statuses = pod.status.iter().flat_map(|status| &status.container_statuses).flatten();
    statuses.filter(|status| status.name == CONTAINER).find_map(|status| status.state.clone()).unwrap_or_default()
}

pub fn attempt_and_rank(pod: &Pod) -> (u32, u32) {
    let number = |label: &str| pod.labels().get(label).and_then(|text| text.parse().ok()).unwrap_or(0);
    (number("hpcq.io/attempt"), number("hpcq.io/node-rank"))
}
