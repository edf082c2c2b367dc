//! Takes the model's writes and tells it that they succeeded, for lives too long or too exact for a test cluster.

use std::collections::BTreeMap;

use hpcq_api::{HpcJob, Settings};
use hpcq_protocol::history::{Entry, Item, pack, unpack};
use hpcq_types::{Instant, Seconds};
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::ResourceExt;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::clock;
use crate::observe::{self, Change, NodeView, Observation, PodView, UserView};
use crate::outbox::PendingWrite;
use crate::state::{Setup, State};
use crate::writes::{Object, Operation, Reply, Write};

/// Each runs one job an hour, on its one core.
pub const NODES: usize = 40;
pub const KEPT: usize = 200;
const HOUR: Seconds = Seconds(3600);

/// What the model's writes have left behind.
#[derive(Default)]
pub struct World {
    pub now: Instant,
    version: u64,
    pub submitted: usize,
    /// By name, which is also the uid.
    pub jobs: BTreeMap<String, HpcJob>,
    /// By the name of their job, such as `md`, or of their task, such as `md_3`. A worker adds its rank: `md/1`.
    pub pods: BTreeMap<String, Pod>,
    pub stored: BTreeMap<String, ConfigMap>,
    pub account_status: Value,
    /// What the batches hold, repeats included. `None` if there is no history server.
    pub history: Option<Vec<Item>>,
    /// The API server has no time for statuses that can wait.
    pub is_busy: bool,
    /// New pods stay `Pending`.
    pub is_pulling: bool,
    /// For the model's next cycle.
    pub news: Vec<Observation>,
}

fn object<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

fn seen<T>(object: T) -> Change<T> {
    Change::Seen(Box::new(object))
}

pub(super) fn container_in(phase: &str, state: Value) -> Value {
    let container =
        json!({"name": "job", "image": "", "imageID": "", "ready": false, "restartCount": 0, "state": state});
    json!({"phase": phase, "containerStatuses": [container]})
}

impl World {
    pub fn new() -> Self {
        Self { now: Instant(1_800_000_000), ..Self::default() }
    }

    pub fn with_history() -> Self {
        Self { history: Some(Vec::new()), ..Self::new() }
    }

    pub fn entries(&self) -> Vec<&Entry> {
        let items = self.history.iter().flatten();
        items.filter_map(|item| if let Item::Entry(entry) = item { Some(&**entry) } else { None }).collect()
    }

    pub fn elect_leader(&mut self) -> State {
        let mut state = self.start_leader();
        self.settle(&mut state);
        state
    }

    /// A leader that has yet to read the news, which list everything.
    pub fn start_leader(&mut self) -> State {
        let mut setup = Setup::for_tests(Settings { keep_finished_count: KEPT, ..Settings::default() });
        setup.installation.chart.history_service = self.history.as_ref().map(|_| "hpcq-history".into());
        let state = State::new(setup, &self.stored.values().cloned().collect::<Vec<_>>()).unwrap();
        self.news.clear();
        for number in 0..NODES {
            let size = json!({"cpu": "1", "memory": "8Gi", "pods": "110"});
            let status =
                json!({"capacity": size, "allocatable": size, "conditions": [{"type": "Ready", "status": "True"}]});
            let node = object(json!({"metadata": {"name": format!("node-{number}")}, "status": status}));
            self.news.push(Observation::Node(seen(NodeView::of(node))));
        }
        self.news.push(Observation::User(seen(UserView::of(object(json!({"metadata": {"name": "user-a"}}))))));
        let named = |spec| json!({"metadata": {"name": "chem"}, "spec": spec});
        self.news
            .push(Observation::Partition(seen(object(named(json!({"default": true, "defaults": {"image": "any"}}))))));
        self.news.push(Observation::Account(seen(object(named(json!({"namespaces": ["user-a"]}))))));
        self.news.extend(self.jobs.values().map(|job| Observation::Job(seen(job.clone().into()))));
        self.news.extend(self.pods.values().map(|pod| Observation::Pod(seen(PodView::of(pod.clone())))));
        self.news.extend((0..observe::KINDS).map(|_| Observation::Listed));
        self.account_status = Value::Null;
        state
    }

    pub fn submit(&mut self, name: &str, spec: Value) {
        self.submitted += 1;
        let metadata = json!({"name": name, "uid": name, "namespace": "user-a", "generation": 1,
            "resourceVersion": self.next_version(), "creationTimestamp": clock::time(self.now)});
        let job: HpcJob = object(json!({"metadata": metadata, "spec": spec}));
        self.news.push(Observation::Job(seen(job.clone().into())));
        self.jobs.insert(name.into(), job);
    }

    /// Every running pod succeeds an hour from now.
    pub fn pass_hour(&mut self) {
        let started = clock::time(self.now);
        self.now = self.now + HOUR;
        let ending = json!({"terminated": {"exitCode": 0, "startedAt": started, "finishedAt": clock::time(self.now)}});
        for pod in self.pods.values_mut().filter(|pod| !pod.finalizers().is_empty()) {
            pod.status = object(container_in("Succeeded", ending.clone()));
            self.news.push(Observation::Pod(seen(PodView::of(pod.clone()))));
        }
    }

    /// Runs cycles until one writes nothing, and again a second later for the work that is done once a second.
    pub fn settle(&mut self, state: &mut State) {
        for now in [self.now, self.now + Seconds(1)] {
            let mut has_written = true;
            while std::mem::take(&mut has_written) {
                self.news.drain(..).for_each(|observation| state.observe(observation, now));
                self.history.iter().for_each(|_| state.outbox().end_pauses());
                state.cycle(now);
                while let Some(PendingWrite { target, effect, write }) =
                    if self.is_busy { state.outbox().take() } else { state.take_any_write() }
                {
                    state.written(target, effect, Ok(self.carry_out(write)), now);
                    has_written = true;
                }
            }
        }
        state.outbox().next_retry();
    }

    fn next_version(&mut self) -> String {
        self.version += 1;
        self.version.to_string()
    }

    pub fn carry_out(&mut self, write: Write) -> Reply {
        let version = self.next_version();
        match write {
            Write::JobStatus { job, status } => {
                let job = self.jobs.get_mut(&job.name.unwrap()).unwrap();
                (job.status, job.metadata.resource_version) = (Some(*status), Some(version.clone()));
                return Reply::Version(version);
            }
            Write::Delete(Operation::DeleteJob, Object { name, .. }, _) => {
                let pod = self.jobs.remove(&name).and(self.pods.remove(&name)).unwrap();
                assert!(pod.finalizers().is_empty(), "{name} expired before it was charged");
                self.news
                    .extend([Observation::Job(Change::Gone(name)), Observation::Pod(Change::Gone(pod.name_any()))]);
            }
            Write::CreatePod { body, .. } => {
                let mut pod: Pod = serde_json::from_str(&body).unwrap();
                (pod.metadata.uid, pod.metadata.creation_timestamp) =
                    (Some(pod.name_any()), Some(clock::time(self.now)));
                let running = container_in("Running", json!({"running": {"startedAt": clock::time(self.now)}}));
                pod.status = object(if self.is_pulling { json!({"phase": "Pending"}) } else { running });
                self.news.push(Observation::Pod(seen(PodView::of(pod.clone()))));
                let task = pod.labels().get("hpcq.io/array-index").map(|index| format!("_{index}"));
                let rank =
                    pod.labels().get("hpcq.io/node-rank").filter(|rank| *rank != "0").map(|rank| format!("/{rank}"));
                let name = pod.labels()["hpcq.io/job"].clone() + &task.unwrap_or_default() + &rank.unwrap_or_default();
                assert!(self.pods.insert(name, pod).is_none(), "a job ran twice");
            }
            Write::PatchPod(Object { name, .. }, patch) => {
                assert!(patch.to_string().contains("finalizers"), "nothing but a release was expected: {patch}");
                let pod = self.pods.values_mut().find(|pod| pod.metadata.name.as_ref() == Some(&name)).unwrap();
                pod.metadata.finalizers = None;
                self.news.push(Observation::Pod(seen(PodView::of(pod.clone()))));
            }
            Write::Store(mut object) => {
                object.metadata.resource_version = Some(version);
                self.stored.insert(object.name_any(), (*object).clone());
                return Reply::Stored(Some(object));
            }
            Write::PolicyStatus(object, status) if object.collection.url_path.ends_with("/accounts") => {
                self.account_status = status
            }
            Write::Batch { lines, .. } => self.history.as_mut().unwrap().extend(unpack(&pack(&lines)).unwrap()),
            Write::PolicyStatus(..) | Write::Create(Operation::UpdateUser, ..) => {}
            other => panic!("no {} was expected", other.operation()),
        }
        Reply::Done
    }
}
