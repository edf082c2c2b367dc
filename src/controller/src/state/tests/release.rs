//! A new leader takes over from what the release stored, as `e2e/upgrade/record` found it.

use std::collections::{BTreeMap, BTreeSet};

use hpcq_api::Settings;
use hpcq_types::{Instant, Seconds};
use k8s_openapi::api::core::v1::ConfigMap;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::clock;
use crate::observe::storage::{ClaimView, VolumeView};
use crate::observe::{self, Change, NodeView, Observation, PodView, ReportView, UserView};
use crate::state::{Setup, State};
use crate::writes::{Object, Operation, Reply, Write};

/// The objects, and what the model's writes make of them.
#[derive(Clone)]
struct Site {
    now: Instant,
    /// Each by name.
    jobs: BTreeMap<String, Value>,
    pods: BTreeMap<String, Value>,
    ledgers: BTreeMap<String, Value>,
    /// Such as "create md-7-1-0", in order.
    pod_writes: Vec<String>,
    /// For the model's next cycle.
    changed: Vec<Value>,
}

fn stored<T: DeserializeOwned>(file: &str) -> T {
    let path = format!("{}/../../e2e/upgrade/stored/{file}.json", env!("CARGO_MANIFEST_DIR"));
    serde_json::from_str(&std::fs::read_to_string(path).unwrap()).unwrap()
}

fn by_name(file: &str) -> BTreeMap<String, Value> {
    stored::<Vec<Value>>(file).into_iter().map(|object| (name(&object).into(), object)).collect()
}

fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

fn typed<T: DeserializeOwned>(object: &Value) -> T {
    serde_json::from_value(object.clone()).unwrap_or_else(|error| panic!("{} cannot be read: {error}", name(object)))
}

fn instant(time: &Value) -> Instant {
    clock::instant(&serde_json::from_value(time.clone()).unwrap())
}

fn observation(object: &Value) -> Observation {
    fn seen<T>(object: T) -> Change<T> {
        Change::Seen(Box::new(object))
    }
    match object["kind"].as_str().unwrap() {
        "Node" => Observation::Node(seen(NodeView::of(typed(object)))),
        "NodeReport" => Observation::Report(seen(ReportView::of(typed(object)))),
        "Namespace" => Observation::User(seen(UserView::of(typed(object)))),
        "PersistentVolume" => Observation::Volume(seen(VolumeView::of(typed(object)))),
        "PersistentVolumeClaim" => Observation::Claim(seen(ClaimView::of(typed(object)))),
        "Partition" => Observation::Partition(seen(typed(object))),
        "QOS" => Observation::Qos(seen(typed(object))),
        "Account" => Observation::Account(seen(typed(object))),
        "Reservation" => Observation::Reservation(seen(typed(object))),
        "HpcJob" => Observation::Job(seen(typed::<hpcq_api::HpcJob>(object).into())),
        "Pod" => Observation::Pod(seen(PodView::of(typed(object)))),
        other => panic!("no {other} was expected"),
    }
}

fn set_container(pod: &mut Value, phase: &str, state: Value) {
    let container =
        json!({"name": "job", "image": "", "imageID": "", "ready": false, "restartCount": 0, "state": state});
    pod["status"] = json!({"phase": phase, "podIP": pod["status"]["podIP"], "containerStatuses": [container]});
}

fn container(pod: &Value) -> &Value {
    &pod["status"]["containerStatuses"][0]["state"]
}

fn awaits_release(pod: &Value) -> bool {
    pod["metadata"]["finalizers"].is_array()
}

impl Site {
    fn as_stored() -> Self {
        Self {
            now: instant(&stored::<Value>("backup")["taken"]),
            jobs: by_name("jobs"),
            pods: by_name("pods"),
            ledgers: by_name("ledgers"),
            pod_writes: Vec::new(),
            changed: Vec::new(),
        }
    }

    fn elect_leader(&mut self) -> State {
        let settings = &stored::<Value>("settings")[0]["data"]["settings.yaml"];
        let setup = Setup::for_tests(Settings::from_yaml(settings.as_str().unwrap()).unwrap());
        let ledgers: Vec<ConfigMap> = self.ledgers.values().map(typed).collect();
        let mut state = State::new(setup, &ledgers).unwrap();
        let fixed = ["nodes", "users", "policy"].map(stored::<Vec<Value>>).concat();
        let objects = fixed.iter().chain(self.jobs.values()).chain(self.pods.values());
        for observation in objects.map(observation).chain((0..observe::KINDS).map(|_| Observation::Listed)) {
            state.observe(observation, self.now);
        }
        self.settle(&mut state);
        state
    }

    /// Runs cycles until one writes nothing, and again a second later for the work that is done once a second.
    fn settle(&mut self, state: &mut State) {
        for now in [self.now, self.now + Seconds(1)] {
            self.now = now;
            let mut has_written = true;
            while std::mem::take(&mut has_written) {
                self.changed.drain(..).for_each(|object| state.observe(observation(&object), now));
                state.cycle(now);
                while let Some(next) = state.take_any_write() {
                    state.written(next.target, next.effect, Ok(self.carry_out(next.write)), now);
                    has_written = true;
                }
            }
        }
    }

    fn carry_out(&mut self, write: Write) -> Reply {
        match write {
            Write::JobStatus { job, status } => {
                self.jobs.get_mut(&job.name.unwrap()).unwrap()["status"] = json!(status);
                return Reply::Version(job.resource_version.unwrap());
            }
            Write::Store(mut object) => {
                object.metadata.resource_version.get_or_insert_default().push('0');
                self.ledgers.insert(object.metadata.name.clone().unwrap(), json!(object));
                return Reply::Stored(Some(object));
            }
            Write::CreatePod { body, .. } => {
                let mut pod: Value = serde_json::from_str(&body).unwrap();
                pod["metadata"]["uid"] = name(&pod).into();
                pod["metadata"]["creationTimestamp"] = json!(clock::time(self.now));
                set_container(&mut pod, "Running", json!({"running": {"startedAt": clock::time(self.now)}}));
                self.pod_writes.push(format!("create {}", name(&pod)));
                self.changed.push(pod.clone());
                self.pods.insert(name(&pod).into(), pod);
            }
            Write::PatchPod(Object { name, .. }, patch) if patch.to_string().contains("finalizers") => {
                let pod = self.pods.get_mut(&name).unwrap();
                pod["metadata"]["finalizers"].take();
                self.changed.push(pod.clone());
                self.pod_writes.push(format!("release {name}"));
            }
            Write::PatchPod(Object { name, .. }, patch) => self.pod_writes.push(format!("patch {name} with {patch}")),
            Write::Delete(Operation::DeletePod, Object { name, .. }, _) => {
                self.pod_writes.push(format!("delete {name}"))
            }
            Write::Delete(Operation::DeleteJob, job, _) => panic!("{:?} was deleted", job.name),
            _ => {}
        }
        Reply::Done
    }

    /// Every pod that has not ended succeeds a minute from now.
    fn pass_minute(&mut self, state: &mut State) {
        let before = json!(clock::time(self.now));
        self.now = self.now + Seconds(60);
        for pod in self.pods.values_mut().filter(|pod| container(pod)["terminated"].is_null()) {
            let started = container(pod)["running"].get("startedAt").unwrap_or(&before);
            let end = json!({"exitCode": 0, "startedAt": started, "finishedAt": clock::time(self.now)});
            set_container(pod, "Succeeded", json!({"terminated": end}));
            self.changed.push(pod.clone());
        }
        self.settle(state);
    }

    /// sbatch adds a random ending to the name that it is given.
    fn job_name(&self, given: &str) -> String {
        let is_named = |job: &&Value| job["spec"]["jobName"] == given || name(job) == given;
        name(self.jobs.values().find(is_named).unwrap()).into()
    }

    fn status(&self, given: &str) -> &Value {
        &self.jobs[&self.job_name(given)]["status"]
    }

    fn written(&self, verb: &str) -> Vec<&str> {
        let mut pods: Vec<_> = self.pod_writes.iter().filter_map(|write| write.strip_prefix(verb)).collect();
        pods.sort_unstable();
        pods
    }

    fn consumed_core_seconds(&self, account: &str) -> u64 {
        let text = self.ledgers[&format!("hpcq-ledger-{account}")]["data"]["data.json"].as_str().unwrap();
        serde_json::from_str::<Value>(text).unwrap()["usage"]["consumed"].as_u64().unwrap() / 1000
    }

    /// What the attempts of some pods cost an account, from the kubelets' times and their jobs' prices.
    fn recount(&self, account: &str, counts: impl Fn(&str) -> bool) -> u64 {
        let mut attempts = BTreeMap::<&str, (Instant, Instant, u64)>::new();
        for (name, pod) in self.pods.iter().filter(|(name, _)| counts(name)) {
            let job = &self.jobs[pod["metadata"]["ownerReferences"][0]["name"].as_str().unwrap()]["status"];
            if job["account"] == account {
                let [started, ended] =
                    ["startedAt", "finishedAt"].map(|time| instant(&container(pod)["terminated"][time]));
                let (attempt, _rank) = name.rsplit_once('-').unwrap();
                let last = attempts.entry(attempt).or_insert((started, ended, job["billing"].as_f64().unwrap() as u64));
                (last.0, last.1) = (last.0.max(started), last.1.max(ended));
            }
        }
        attempts.into_values().map(|(started, ended, price)| (ended - started).0 * price).sum()
    }
}

/// What a new leader has no cause to change.
fn history(job: &Value) -> Value {
    const FIELDS: [&str; 13] = [
        "jobId",
        "state",
        "attempt",
        "restartCount",
        "exitCode",
        "account",
        "partition",
        "nodeList",
        "timeLimit",
        "startTime",
        "endTime",
        "chargedCoreHours",
        "dependencies",
    ];
    let of_array = ["states", "attempts", "failures"].map(|field| (field, job["status"]["array"][field].clone()));
    FIELDS.map(|field| (field, job["status"][field].clone())).into_iter().chain(of_array).collect()
}

#[test]
fn a_new_leader_keeps_every_job_and_running_attempt_of_the_release() {
    let before = Site::as_stored();
    let mut site = before.clone();
    let states: BTreeSet<_> = site.jobs.values().map(|job| job["status"]["state"].as_str()).collect();
    assert_eq!(states.len(), 12, "the release had 12 states: {states:?}");

    site.elect_leader();

    for (name, job) in before.jobs.iter().filter(|(name, _)| *name != "ended-not-charged") {
        assert_eq!(history(&site.jobs[name]), history(job), "{name}");
    }
    for waiting in ["held", "dependent", "never-satisfied", "deferred", "preempted-and-requeued"] {
        assert_eq!(site.status(waiting)["reason"], before.status(waiting)["reason"], "{waiting}");
    }
    assert_eq!(site.written(""), ["release charged-not-released-27-1-0", "release ended-not-charged-28-1-0"]);
}

#[test]
fn an_attempt_that_the_release_charged_is_not_charged_again_and_one_that_it_missed_is_charged_once() {
    let before = Site::as_stored();
    let mut site = before.clone();
    let missed = before.recount("geology", |pod| pod.starts_with("ended-not-charged"));
    assert!(missed > 0);

    for _leader in 0..2 {
        site.elect_leader();

        assert_eq!(site.status("ended-not-charged")["state"], "Completed");
        assert_eq!(site.consumed_core_seconds("optics"), before.consumed_core_seconds("optics"));
        assert_eq!(site.consumed_core_seconds("geology"), before.consumed_core_seconds("geology") + missed);
    }
}

#[test]
fn the_work_that_the_release_left_runs_once_and_the_ledgers_equal_a_recount() {
    let before = Site::as_stored();
    let mut site = before.clone();
    let mut state = site.elect_leader();

    for _minute in 0..5 {
        site.pass_minute(&mut state);
    }

    let first_pod = |job: &str, id: u64, attempt: u32| format!("{}-{id}-{attempt}-0", site.job_name(job));
    let expected = [("array", 21, 1), ("array", 22, 1), ("array", 23, 1), ("dependent", 12, 1)];
    let mut expected = expected.map(|(job, id, attempt)| first_pod(job, id, attempt)).to_vec();
    expected.push(first_pod("preempted-and-requeued", 9, 2));
    assert_eq!(site.written("create "), expected);
    assert_eq!(site.status("array")["array"]["states"], json!({"Completed": "0-1,3-7", "Failed": "2"}));
    for job in ["multi-node", "dependent", "preemptor", "preempted-and-requeued", "requeued", "starting"] {
        assert_eq!(site.status(job)["state"], "Completed", "{job}");
    }
    assert!(!site.pods.values().any(awaits_release));
    let was_uncharged =
        |pod: &str| before.pods.get(pod).is_none_or(awaits_release) && !pod.starts_with("charged-not-released");
    for account in ["optics", "geology"] {
        let expected = before.consumed_core_seconds(account) + site.recount(account, was_uncharged);
        assert_eq!(site.consumed_core_seconds(account), expected, "{account}");
    }
}

#[test]
fn a_new_job_gets_an_id_that_the_release_cannot_have_given() {
    let mut site = Site::as_stored();
    let mut state = site.elect_leader();
    let metadata = json!({"name": "new", "uid": "new", "namespace": "ada", "generation": 1, "resourceVersion": "1",
        "creationTimestamp": clock::time(site.now)});
    let job = json!({"kind": "HpcJob", "metadata": metadata, "spec": {"partition": "batch", "command": ["true"]}});

    site.jobs.insert("new".into(), job.clone());
    site.changed.push(job);
    site.settle(&mut state);

    let reserved = stored::<Value>("backup")["jobIds"]["reservedThrough"].as_u64().unwrap();
    assert!(site.status("new")["jobId"].as_u64().unwrap() > reserved, "{}", site.status("new"));
}
