//! A long life and then a restart. HPCQ_ENDURANCE_JOBS says how many jobs.
//!
//! No test cluster runs a centre's year of jobs, so this takes the model's writes and tells it that they succeeded.

use std::collections::BTreeMap;

use hpcq_api::{HpcJob, Settings};
use hpcq_sched::{Charge, Instant, Seconds};
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::ResourceExt;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Reporter, State, Surroundings};
use crate::events::Events;
use crate::metrics::Metrics;
use crate::observe::{Change, NodeView, Observation, PodView, UserView};
use crate::outbox::Letter;
use crate::store::{self, Ledger};
use crate::writes::{Reply, Write};
use crate::{clock, observe};

const JOBS_BY_DEFAULT: usize = 2000;
/// Each runs one job an hour, on its one core.
const NODES: usize = 40;
const KEPT: usize = 200;
const HOUR: Seconds = Seconds(3600);

/// What the model's writes have left behind.
#[derive(Default)]
struct World {
    now: Instant,
    version: u64,
    submitted: usize,
    /// By name, which is also the uid.
    jobs: BTreeMap<String, HpcJob>,
    /// By the name of their job.
    pods: BTreeMap<String, Pod>,
    stored: BTreeMap<String, ConfigMap>,
    account_status: Value,
    /// For the model's next cycle.
    news: Vec<Observation>,
}

fn object<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

fn seen<T>(object: T) -> Change<T> {
    Change::Seen(Box::new(object))
}

fn container_in(phase: &str, state: Value) -> Value {
    let container =
        json!({"name": "job", "image": "", "imageID": "", "ready": false, "restartCount": 0, "state": state});
    json!({"phase": phase, "containerStatuses": [container]})
}

impl World {
    fn elect_leader(&mut self) -> State {
        // The task that would send events is dropped, so this client is never used.
        let client = kube::Client::try_from(kube::Config::new("http://127.0.0.1:1".parse().unwrap())).unwrap();
        let surroundings = Surroundings {
            settings: Settings { keep_finished_count: KEPT, ..Settings::default() },
            launcher_image: "hpcq".into(),
            installation: Default::default(),
            events: Events::new(client, "test".into()).0,
            metrics: Metrics::new().unwrap(),
            reporter: Reporter::default(),
        };
        let mut state = State::new(surroundings, &self.stored.values().cloned().collect::<Vec<_>>()).unwrap();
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
        self.news.extend(self.jobs.values().map(|job| Observation::Job(seen(job.clone()))));
        self.news.extend(self.pods.values().map(|pod| Observation::Pod(seen(PodView::of(pod.clone())))));
        self.news.extend((0..observe::KINDS).map(|_| Observation::Listed));
        self.account_status = Value::Null;
        self.settle(&mut state);
        state
    }

    /// Fills every node for an hour.
    fn run_batch(&mut self, state: &mut State) {
        for _ in 0..NODES {
            self.submitted += 1;
            let name = format!("job-{}", self.submitted);
            let metadata = json!({"name": name, "uid": name, "namespace": "user-a", "generation": 1,
                "resourceVersion": self.next_version(), "creationTimestamp": clock::time(self.now)});
            let job: HpcJob = object(json!({"metadata": metadata, "spec": {"time": "2:00:00", "script": "true"}}));
            self.news.push(Observation::Job(seen(job.clone())));
            self.jobs.insert(name, job);
        }
        self.settle(state);
        let started = clock::time(self.now);
        self.now = self.now + HOUR;
        let ending = json!({"terminated": {"exitCode": 0, "startedAt": started, "finishedAt": clock::time(self.now)}});
        for pod in self.pods.values_mut().filter(|pod| !pod.finalizers().is_empty()) {
            pod.status = object(container_in("Succeeded", ending.clone()));
            self.news.push(Observation::Pod(seen(PodView::of(pod.clone()))));
        }
        self.settle(state);
    }

    /// Runs cycles until one writes nothing, and again a second later for the work that is done once a second.
    fn settle(&mut self, state: &mut State) {
        for now in [self.now, self.now + Seconds(1)] {
            let mut has_written = true;
            while std::mem::take(&mut has_written) {
                self.news.drain(..).for_each(|observation| state.observe(observation, now));
                state.cycle(now);
                while let Some(Letter { target, effect, write }) = state.outbox.take() {
                    state.written(target, effect, Ok(self.carry_out(write)), now);
                    has_written = true;
                }
            }
        }
        state.outbox.next_retry();
    }

    fn next_version(&mut self) -> String {
        self.version += 1;
        self.version.to_string()
    }

    fn carry_out(&mut self, write: Write) -> Reply {
        let version = self.next_version();
        match write {
            Write::JobStatus { job, status } => {
                let job = self.jobs.get_mut(&job.name.unwrap()).unwrap();
                (job.status, job.metadata.resource_version) = (Some(*status), Some(version.clone()));
                return Reply::Version(version);
            }
            Write::DeleteJob(job) => {
                let name = job.name.unwrap();
                let pod = self.jobs.remove(&name).and(self.pods.remove(&name)).unwrap();
                assert!(pod.finalizers().is_empty(), "{name} expired before it was charged");
                self.news
                    .extend([Observation::Job(Change::Gone(name)), Observation::Pod(Change::Gone(pod.name_any()))]);
            }
            Write::CreatePod(mut pod) => {
                (pod.metadata.uid, pod.metadata.creation_timestamp) =
                    (Some(pod.name_any()), Some(clock::time(self.now)));
                pod.status = object(container_in("Running", json!({"running": {"startedAt": clock::time(self.now)}})));
                self.news.push(Observation::Pod(seen(PodView::of((*pod).clone()))));
                assert!(self.pods.insert(pod.labels()["hpcq.io/job"].clone(), *pod).is_none(), "a job ran twice");
            }
            Write::PatchPod { name, patch, .. } => {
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
            Write::PolicyStatus { resource, status, .. } if resource.kind == "Account" => self.account_status = status,
            Write::PolicyStatus { .. } => {}
            other => panic!("no {} was expected", other.operation()),
        }
        Reply::Done
    }

    fn assert_bounded(&self, state: &State) {
        let of_finished_jobs = [
            self.jobs.len(),
            self.pods.len(),
            state.jobs.len(),
            state.job_ids.len(),
            state.finished_jobs.len(),
            state.snapshot.jobs.len(),
        ];
        assert_eq!(of_finished_jobs, [self.submitted.min(KEPT); 6]);
        let of_work_in_hand = [
            state.arrivals.len(),
            state.unstored_jobs.len(),
            state.attempts.len(),
            state.own_pods.len(),
            state.snapshot.attempts.len(),
        ];
        assert_eq!(of_work_in_hand, [0; 5]);
        let stored = json!(self.stored).to_string();
        assert!(stored.len() < 2000, "{stored}");
    }

    fn assert_totals(&self) {
        let ledger: Ledger = store::read(&self.stored[&store::ledger_name("chem")]).unwrap();
        let (hours, usage) = (self.submitted as f64, ledger.usage);
        assert_eq!([usage.consumed, usage.users["user-a"].consumed], [Charge::from_core_hours(hours); 2]);
        assert_eq!(usage.months.values().fold(Charge(0), |sum, month| sum + *month), usage.consumed);
        let shown = ["consumedCoreHours", "committedCoreHours"].map(|field| self.account_status[field].as_f64());
        assert_eq!(shown, [Some(hours), Some(0.0)]);
    }

    fn ids(&self) -> Vec<u64> {
        let mut ids: Vec<_> = self.jobs.values().filter_map(|job| job.status.as_ref()?.job_id).collect();
        ids.sort_unstable();
        ids
    }
}

/// It covers what the model keeps in places that `assert_bounded` does not know.
fn resident_kibibytes() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.trim().strip_suffix(" kB")?.parse().ok()).unwrap()
}

#[tokio::test]
async fn after_many_jobs_and_a_restart_objects_and_memory_are_bounded_and_totals_are_intact() {
    let count = std::env::var("HPCQ_ENDURANCE_JOBS").map_or(JOBS_BY_DEFAULT, |count| count.parse().unwrap());
    let mut world = World { now: Instant(1_800_000_000), ..World::default() };
    let mut state = world.elect_leader();
    let mut resident = Vec::new();
    for goal in [count / 4, count] {
        while world.submitted < goal.max(KEPT) {
            world.run_batch(&mut state);
            world.assert_bounded(&state);
        }
        resident.push(resident_kibibytes());
        println!("after {} jobs: {} KiB resident", world.submitted, resident_kibibytes());
    }
    assert!(resident[1] < resident[0] + 8192, "memory grew: {resident:?} KiB");
    world.assert_totals();
    let (stored, ids) = (world.stored.clone(), world.ids());

    let mut state = world.elect_leader();

    assert_eq!(world.stored, stored);
    world.assert_totals();
    world.run_batch(&mut state);
    world.assert_bounded(&state);
    world.assert_totals();
    assert_eq!(world.ids()[..KEPT - NODES], ids[NODES..], "new jobs have higher ids than all before");
    println!("{} bytes of ledger and counter", json!(world.stored).to_string().len());
}
