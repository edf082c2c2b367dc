//! Which job, attempt and rank a pod is of. Only the API server is believed, never the pod itself.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use hpcq_api::pods::{RECORD_ANNOTATION, pod_name};
use hpcq_protocol::history::{Entry, Key};
use k8s_openapi::api::core::v1::Pod;
use kube::api::ObjectMeta;
use kube::{Api, Client};

use crate::store::{AttemptKey, JobPod};

const REMEMBERED_FOR: Duration = Duration::from_secs(3600);
const MOST_REMEMBERED: usize = 30_000;

/// `None` if it is no job's.
pub fn describe(pod: &ObjectMeta) -> Option<JobPod> {
    pod.annotations.as_ref()?.get(RECORD_ANNOTATION)?;
    let job = pod.owner_references.as_ref()?.iter().find(|owner| owner.kind == "HpcJob")?;
    let number = |label: &str| pod.labels.as_ref()?.get(label)?.parse::<u32>().ok();
    let (index, attempt) = (number("hpcq.io/array-index").unwrap_or(0), number("hpcq.io/attempt")?);
    let job_id = pod.labels.as_ref()?.get("hpcq.io/job-id")?.parse().ok()?;
    let key = Key { job_id, job_uid: job.uid.clone(), index, attempt };
    let key = AttemptKey::from(&key).pod(number("hpcq.io/node-rank")?.into());
    Some(JobPod { key, namespace: pod.namespace.clone()?, name: pod.name.clone()? })
}

/// The pod of one of an attempt's nodes, under the name that the controller gave it.
pub fn of_entry(entry: &Entry, rank: i64) -> JobPod {
    let name = pod_name(&entry.job.object_name, entry.task_id, entry.attempt, rank.try_into().unwrap_or(u32::MAX));
    JobPod { key: AttemptKey::from(&entry.key()).pod(rank), namespace: entry.job.user.namespace.clone(), name }
}

/// Whether it can be the name of a namespace or a pod, and so be part of a request's path.
pub fn is_name(name: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"-.".contains(&byte);
    name.len() <= 253 && name.starts_with(|first: char| first.is_ascii_alphanumeric()) && name.bytes().all(is_allowed)
}

#[derive(Clone)]
struct Known {
    uid: Option<String>,
    /// Only if an agent has asked.
    node: Option<String>,
    job: Option<JobPod>,
    since: Instant,
}

/// None of what it remembers changes in a pod's life.
pub struct JobPods {
    client: Client,
    /// By namespace and name.
    known: Mutex<HashMap<(String, String), Known>>,
}

impl JobPods {
    pub fn new(client: Client) -> Self {
        Self { client, known: Mutex::default() }
    }

    fn known(&self) -> MutexGuard<'_, HashMap<(String, String), Known>> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn recall(&self, namespace: &str, name: &str) -> Option<Known> {
        self.known()
            .get(&(namespace.into(), name.into()))
            .filter(|known| known.since.elapsed() < REMEMBERED_FOR)
            .cloned()
    }

    fn remember(&self, namespace: &str, name: &str, pod: &ObjectMeta, node: Option<String>) -> Known {
        let new = Known { uid: pod.uid.clone(), node, job: describe(pod), since: Instant::now() };
        let mut known = self.known();
        if known.len() >= MOST_REMEMBERED {
            known.clear();
        }
        known.insert((namespace.into(), name.into()), new.clone());
        new
    }

    /// The job's pod with that name and uid.
    pub async fn with_uid(&self, namespace: &str, name: &str, uid: &str) -> kube::Result<Option<JobPod>> {
        let is_same = |known: &Known| known.uid.as_deref() == Some(uid);
        let mut known = self.recall(namespace, name).filter(is_same);
        if known.is_none() {
            let pod = Api::<Pod>::namespaced(self.client.clone(), namespace).get_metadata_opt(name).await?;
            known = pod.map(|pod| self.remember(namespace, name, &pod.metadata, None));
        }
        Ok(known.filter(is_same).and_then(|known| known.job))
    }

    /// The job's pod with that name, if it is on that node.
    pub async fn on_node(&self, namespace: &str, name: &str, node: &str) -> kube::Result<Option<JobPod>> {
        let mut known = self.recall(namespace, name).filter(|known| known.node.is_some());
        if known.is_none() && is_name(namespace) && is_name(name) {
            let pod = Api::<Pod>::namespaced(self.client.clone(), namespace).get_opt(name).await?;
            known =
                pod.map(|pod| self.remember(namespace, name, &pod.metadata, pod.spec.and_then(|spec| spec.node_name)));
        }
        Ok(known.filter(|known| known.node.as_deref() == Some(node)).and_then(|known| known.job))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pod_is_a_jobs_only_with_the_controllers_record() {
        let mut pod: ObjectMeta = serde_json::from_value(json!({
            "name": "sweep-12-2-1",
            "namespace": "ann",
            "labels": {"hpcq.io/job-id": "9", "hpcq.io/array-index": "7", "hpcq.io/attempt": "2", "hpcq.io/node-rank": "1"},
            "annotations": {RECORD_ANNOTATION: "{}"},
            "ownerReferences": [{"apiVersion": "hpcq.io/v1alpha1", "kind": "HpcJob", "name": "sweep", "uid": "u"}],
        }))
        .unwrap();
        let key = Key { job_id: 9, job_uid: "u".into(), index: 7, attempt: 2 };

        assert_eq!(describe(&pod).unwrap().key, AttemptKey::from(&key).pod(1));
        pod.annotations = None;
        assert!(describe(&pod).is_none());
    }
}
