//! The task whose output is wanted: in the queue, or else in the history.

use std::collections::BTreeMap;

use anyhow::{Context, bail, ensure};
use hpcq_api::HpcJob;
use hpcq_protocol::history::Entry;
use hpcq_slurm::query::{JobName, NoAnswer, Source, past};
use hpcq_types::hostlist;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Pod;
use kube::Api;

use crate::queue::client::Queue;
use crate::queue::pods::{Place, Task, attempt_and_rank, container_state};

/// No launcher reports this long after its end.
const RECENT: SignedDuration = SignedDuration::from_secs(60);

pub struct Target {
    pub title: String,
    /// `None` if its HpcJob had gone.
    pub task: Option<Task>,
    /// Its last attempt, in that case.
    last: Option<Entry>,
    name: JobName,
    uid: String,
    index: u32,
    node: Option<String>,
    /// That node's rank in each attempt, where it has one.
    ranks: BTreeMap<u32, Option<u32>>,
}

pub struct Progress {
    pub state: String,
    pub has_ended: bool,
    /// Its launchers may still report.
    pub is_recent: bool,
    /// Those of its newest attempt, on the chosen node if there is one.
    pub pods: Vec<Pod>,
}

impl Target {
    pub async fn find(queue: &Queue, place: &Place) -> anyhow::Result<Self> {
        let (node, ranks) = (place.node.clone(), BTreeMap::new());
        let name = |id, index: Option<u32>| JobName { id, indexes: index.map(|index| [index].into()) };
        if let Some(task) = in_the_queue(queue, place).await? {
            let (title, uid, index) = (task.title.clone(), task.uid.clone(), task.index.unwrap_or(0));
            return Ok(Self {
                title,
                name: name(task.id, task.index),
                task: Some(task),
                last: None,
                uid,
                index,
                node,
                ranks,
            });
        }
        let (namespace, (wanted, index)) = (place.namespace(&queue.client), place.parts()?);
        let found = match wanted.parse() {
            Ok(id) => past::by_id(queue, &name(id, index), place.namespace.as_deref()).await,
            Err(_) => past::by_name(queue, wanted, index, namespace).await,
        };
        let entries = match found {
            Err(NoAnswer::NotInstalled) => Vec::new(),
            found => found.with_context(|| format!("namespace {namespace} has no HpcJob {wanted:?}"))?,
        };
        let last =
            entries.into_iter().max_by_key(|entry| entry.attempt).with_context(|| place.not_found(&queue.client))?;
        let (id, key, owner) = (last.job.id, last.key(), &last.job.user.namespace);
        let may_read = last.job.private.is_some() || owner == queue.client.default_namespace();
        ensure!(may_read, not_theirs(id, owner));
        let is_tasks_id = wanted.parse().is_ok_and(|own: u64| own != id);
        let title = match (&last.job.array, index) {
            (Some(_), None) if !is_tasks_id => bail!("job {id} is an array; name one of its tasks, as {id}_INDEX"),
            (None, Some(_)) => bail!("job {id} is not an array"),
            (Some(_), _) => format!("job {id}_{}", key.index),
            (None, None) => format!("job {id}"),
        };
        let name = name(id, last.job.array.as_ref().map(|_| key.index));
        Ok(Self { title, task: None, last: Some(last), name, uid: key.job_uid, index: key.index, node, ranks })
    }

    pub fn outputs_path(&self) -> String {
        format!("outputs/{}/{}/{}", self.name.id, self.uid, self.index)
    }

    pub async fn progress(&self) -> anyhow::Result<Progress> {
        let is_recent = |end: Option<Timestamp>| end.is_none_or(|end| Timestamp::now().duration_since(end) < RECENT);
        let Some(task) = &self.task else {
            let (state, end) = self.last.as_ref().map(|last| (last.part.state, last.part.end)).unwrap_or_default();
            return Ok(Progress {
                state: format!("{state:?}"),
                has_ended: true,
                is_recent: is_recent(end),
                pods: Vec::new(),
            });
        };
        let state = match task.state().await {
            Err(_) if matches!(task.status().await, Ok(None)) => None,
            state => Some(state?),
        };
        let pods = task.pods().await?;
        let ends = pods.iter().filter_map(|pod| Some(container_state(pod).terminated?.finished_at?.0));
        Ok(Progress {
            state: state.map_or("deleted".into(), |state| state.to_string()),
            has_ended: state
                .map_or(pods.iter().all(|pod| container_state(pod).running.is_none()), |it| it.is_finished()),
            is_recent: is_recent(ends.max()),
            pods,
        })
    }

    /// Whether the pod of that attempt and rank was on the chosen node.
    pub async fn is_wanted(
        &mut self,
        queue: &Queue,
        (attempt, rank): (u32, u32),
        pods: &[Pod],
    ) -> anyhow::Result<bool> {
        let Some(node) = &self.node else { return Ok(true) };
        self.ranks.extend(pods.iter().map(attempt_and_rank).map(|(attempt, rank)| (attempt, Some(rank))));
        if !self.ranks.contains_key(&attempt) {
            let entries = past::by_id(queue, &self.name, None).await?;
            let entry = entries.iter().find(|entry| entry.job.object_uid == self.uid && entry.attempt == attempt);
            let Some(nodes) = entry.and_then(|entry| entry.part.node_list.as_deref()) else { return Ok(false) };
            let place = hostlist::expand(nodes)?.iter().position(|name| name == hpcq_types::short_name(node));
            ensure!(place.is_some() || !pods.is_empty(), "{} had no pod on {node}; it ran on {nodes}", self.title);
            self.ranks.insert(attempt, place.map(|place| place as u32));
        }
        Ok(self.ranks.get(&attempt) == Some(&Some(rank)))
    }
}

/// An id is also looked for in its owner's namespace, unless one was named. Only an administrator gets it from there.
async fn in_the_queue(queue: &Queue, place: &Place) -> anyhow::Result<Option<Task>> {
    let found = place.find_in(&queue.client).await?;
    let (None, None, Ok(id)) = (&found, &place.namespace, place.parts()?.0.parse()) else { return Ok(found) };
    let records = queue.records(&[JobName { id, indexes: None }], true).await.unwrap_or_default();
    let Some(record) = records.into_iter().find(|record| record.job.id == id) else { return Ok(None) };
    let mut theirs = place.clone();
    let owner = theirs.namespace.insert(record.job.user.namespace).clone();
    let object = Api::<HpcJob>::namespaced(queue.client.clone(), &owner).get_metadata(&record.job.object_name).await;
    ensure!(!matches!(object, Err(kube::Error::Api(status)) if status.code == 403), not_theirs(id, &owner));
    theirs.find_in(&queue.client).await.with_context(|| format!("job {id} belongs to {owner}"))
}

fn not_theirs(id: u64, owner: &str) -> String {
    format!("job {id} belongs to {owner}, and only they and administrators may read its output")
}
