//! Four nodes and the objects that the model's writes make, with writes that go wrong and leaders that die.

use std::collections::BTreeMap;

use hpcq_api::Settings;
use hpcq_protocol::history::{Item, pack, unpack};
use hpcq_types::{Instant, Seconds};
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::clock;
use crate::observe::{self, Change, NodeView, Observation, PodView, UserView};
use crate::outbox::PendingWrite;
use crate::owners::testing::{ConfigMaps, object, seen};
use crate::state::{Setup, State};
use crate::writes::{Failure, Object, Operation, Reply, Write};

#[derive(Default)]
pub struct Cluster {
    pub now: Instant,
    /// By kind and name, which is also the uid.
    pub objects: BTreeMap<(String, String), Value>,
    pub stored: ConfigMaps,
    /// Repeats included.
    pub history: Vec<Item>,
    /// Those that have been created since they were last taken.
    pub new_pods: Vec<Value>,
    pub leaders: usize,
    leader: Option<State>,
    news: Vec<Observation>,
    writes: u64,
}

fn observation(value: &Value) -> Observation {
    let whole = value.clone();
    match value["kind"].as_str().unwrap() {
        "Node" => Observation::Node(seen(NodeView::of(object(whole)))),
        "Namespace" => Observation::User(seen(UserView::of(object(whole)))),
        "Partition" => Observation::Partition(seen(object(whole))),
        "Account" => Observation::Account(seen(object(whole))),
        "Adjustment" => Observation::Adjustment(seen(object(whole))),
        "HpcJob" => Observation::Job(seen(object::<hpcq_api::HpcJob>(whole).into())),
        "Pod" => Observation::Pod(seen(PodView::of(object(whole)))),
        other => panic!("no {other} was expected"),
    }
}

pub fn pod_status(phase: &str, state: Value) -> Value {
    let container =
        json!({"name": "job", "image": "", "imageID": "", "ready": false, "restartCount": 0, "state": state});
    json!({"phase": phase, "containerStatuses": [container]})
}

impl Cluster {
    pub fn at(now: Instant) -> Self {
        Self { now, ..Self::default() }
    }

    pub fn get(&self, kind: &str, name: &str) -> Option<&Value> {
        self.objects.get(&(kind.into(), name.into()))
    }

    /// Changes an object, or creates it.
    pub fn edit(&mut self, kind: &str, name: &str, change: impl FnOnce(&mut Value)) {
        let metadata = json!({"name": name, "uid": name, "generation": 1, "resourceVersion": "0",
            "creationTimestamp": clock::time(self.now)});
        let value =
            self.objects.entry((kind.into(), name.into())).or_insert(json!({"kind": kind, "metadata": metadata}));
        change(value);
        let is_deleted = value["metadata"]["deletionTimestamp"].is_string();
        if is_deleted && value["metadata"]["finalizers"].is_null() {
            return self.remove(kind, name);
        }
        self.news.push(observation(value));
    }

    pub fn remove(&mut self, kind: &str, name: &str) {
        self.objects.remove(&(kind.into(), name.into()));
        self.news.push(match kind {
            "Account" => Observation::Account(Change::Gone(name.into())),
            "Adjustment" => Observation::Adjustment(Change::Gone(name.into())),
            "HpcJob" => Observation::Job(Change::Gone(name.into())),
            _ => Observation::Pod(Change::Gone(name.into())),
        });
    }

    /// Runs cycles until one writes nothing, and again in the next two seconds for what is done once a second.
    pub fn settle(&mut self) {
        for _ in 0..3 {
            self.now = self.now + Seconds(1);
            while self.cycle() {}
        }
    }

    pub fn lose_leader(&mut self) {
        self.leader = None;
    }

    /// Returns whether anything was written.
    fn cycle(&mut self) -> bool {
        let mut leader = self.leader.take().unwrap_or_else(|| self.elect());
        self.news.drain(..).for_each(|observation| leader.observe(observation, self.now));
        leader.outbox().end_pauses();
        leader.cycle(self.now);
        let before = self.writes;
        while let Some(PendingWrite { target, effect, write }) = leader.take_any_write() {
            self.writes += 1;
            let loses_answer = matches!(write, Write::Store(_)) && self.writes.is_multiple_of(7);
            let reply = self.carry_out(write);
            if self.writes.is_multiple_of(97) {
                return true;
            }
            let answer = if loses_answer { Err(Failure::Unknown("no answer".into())) } else { Ok(reply) };
            leader.written(target, effect, answer, self.now);
        }
        self.leader = Some(leader);
        self.writes > before
    }

    fn elect(&mut self) -> State {
        self.leaders += 1;
        let mut setup = Setup::for_tests(Settings::default());
        setup.installation.chart.history_service = Some("hpcq-history".into());
        self.news = self.objects.values().map(observation).collect();
        self.news.extend((0..observe::KINDS).map(|_| Observation::Listed));
        State::new(setup, &self.stored.all()).unwrap()
    }

    fn carry_out(&mut self, write: Write) -> Reply {
        let (now, version) = (json!(clock::time(self.now)), self.writes.to_string());
        match write {
            Write::JobStatus { job, status } => {
                self.edit("HpcJob", &job.name.unwrap(), |job| {
                    (job["status"], job["metadata"]["resourceVersion"]) = (json!(status), json!(version));
                });
                return Reply::Version(version);
            }
            Write::Store(_) => return Reply::Stored(self.stored.write(write).map(Box::new)),
            Write::CreatePod { body, .. } => {
                let mut pod: Value = serde_json::from_str(&body).unwrap();
                let name = object::<k8s_openapi::api::core::v1::Pod>(pod.clone()).name_any();
                (pod["metadata"]["uid"], pod["metadata"]["creationTimestamp"]) = (json!(name), now.clone());
                (pod["kind"], pod["status"]) =
                    (json!("Pod"), pod_status("Running", json!({"running": {"startedAt": now}})));
                self.new_pods.push(pod.clone());
                self.edit("Pod", &name, |blank| *blank = pod);
            }
            Write::PatchPod(Object { name, .. }, patch) if patch.to_string().contains("finalizers") => {
                self.edit("Pod", &name, |pod| pod["metadata"]["finalizers"] = Value::Null);
            }
            Write::Delete(Operation::DeleteJob, Object { name, .. }, _) => {
                let is_its_pod = |pod: &Value| pod["metadata"]["labels"]["hpcq.io/job"] == name;
                let pods: Vec<_> =
                    self.objects.iter().filter(|(_, it)| is_its_pod(it)).map(|(key, _)| key.1.clone()).collect();
                self.remove("HpcJob", &name);
                pods.iter()
                    .for_each(|pod| self.edit("Pod", pod, |pod| pod["metadata"]["deletionTimestamp"] = now.clone()));
            }
            Write::Delete(_, Object { name, .. }, _) if self.get("Pod", &name).is_some() => {
                self.edit("Pod", &name, |pod| pod["metadata"]["deletionTimestamp"] = now);
            }
            Write::PolicyStatus(Object { name, collection }, status) => {
                for (kind, plural) in [("Account", "/accounts"), ("Adjustment", "/adjustments")] {
                    if collection.url_path.ends_with(plural) {
                        self.edit(kind, &name, |it| it["status"] = without_nulls(status.clone()));
                    }
                }
            }
            Write::Batch { lines, .. } => self.history.extend(unpack(&pack(&lines)).unwrap()),
            _ => {}
        }
        Reply::Done
    }
}

/// As a merge patch leaves it.
fn without_nulls(mut status: Value) -> Value {
    status.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    status
}
