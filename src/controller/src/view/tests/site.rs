//! The cluster in slurm/, imported into the controller's model. Its writes are taken to succeed.

use std::collections::BTreeMap;
use std::path::Path;

use hpcq_api::{HpcJob, Settings, nodes};
use hpcq_slurm::import::{self, NodeGroup, Sources};
use hpcq_types::Instant;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::clock;
use crate::observe::{self, Change, NodeView, Observation, PodView, ReportView, UserView};
use crate::outbox::PendingWrite;
use crate::state::{Setup, State};
use crate::view::{View, records};
use crate::writes::{Object, Reply, Write};

const CLUSTER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/view/tests/slurm");

pub struct Site {
    pub now: Instant,
    state: State,
    version: u64,
    /// By name, which is also the uid, as for pods.
    pub jobs: BTreeMap<String, HpcJob>,
    pub pods: BTreeMap<String, Pod>,
    news: Vec<Observation>,
}

fn object<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

fn seen<T>(object: T) -> Change<T> {
    Change::Seen(Box::new(object))
}

/// What a kubelet and an agent would say of the node.
fn node(name: &str, group: &NodeGroup) -> [Observation; 2] {
    let NodeGroup { sockets, cores_per_socket: cores, threads_per_core: threads, gpus, .. } = *group;
    let mut labels = group.labels.clone();
    labels.extend([("kubernetes.io/hostname".into(), name.into()), ("kubernetes.io/arch".into(), "amd64".into())]);
    let annotations = if name == "c04" { json!({nodes::DRAIN: "bad disk"}) } else { json!({}) };
    let size = json!({"cpu": (sockets * cores * threads).to_string(), "memory": format!("{}Mi", group.megabytes.unwrap()),
        "pods": "110", "nvidia.com/gpu": gpus.to_string()});
    let node = json!({"metadata": {"name": name, "labels": labels, "annotations": annotations},
        "status": {"capacity": size, "allocatable": size, "conditions": [{"type": "Ready", "status": "True"}]}});
    let numa_node = |socket: u32| {
        let core = |core| json!({"socket": socket, "cpus": format!("{}-{}", core * threads, (core + 1) * threads - 1)});
        json!({"id": socket, "cores": Vec::from_iter((socket * cores..(socket + 1) * cores).map(core))})
    };
    let gpu = |index: u32| {
        json!({"index": index, "model": labels.get("hpcq.io/gpu-type"), "numaNode": index * sockets / gpus,
            "healthy": true, "deviceId": index.to_string(), "resource": "nvidia.com/gpu"})
    };
    let report = json!({"metadata": {"name": name}, "spec": {"pinning": "Kubelet", "kubelet": {"cpuPolicy": "static"},
        "numaNodes": Vec::from_iter((0..sockets).map(numa_node)), "gpus": Vec::from_iter((0..gpus).map(gpu))}});
    [Observation::Node(seen(NodeView::of(object(node)))), Observation::Report(seen(ReportView::of(object(report))))]
}

impl Site {
    pub fn import() -> Self {
        let file = |name: &str| Path::new(CLUSTER).join(name);
        let sources = Sources {
            slurm_conf: file("slurm.conf"),
            gres_conf: Some(file("gres.conf")),
            accounting: vec![file("sacctmgr.txt")],
            image: Some("any".into()),
            ..Sources::default()
        };
        let site =
            import::import(&sources, &|path| Ok(std::fs::read_to_string(path).unwrap().replace("@DEV@", "/dev")))
                .unwrap();
        let mut news: Vec<_> =
            site.nodes.iter().flat_map(|group| group.names.iter().flat_map(|name| node(name, group))).collect();
        news.extend(site.manifests.into_iter().map(|manifest| match manifest.object["kind"].as_str() {
            Some("Partition") => Observation::Partition(seen(object(manifest.object))),
            Some("QOS") => Observation::Qos(seen(object(manifest.object))),
            _ => Observation::Account(seen(object(manifest.object))),
        }));
        let course = json!({"nodeList": "c[03-04]", "accounts": ["chem"], "start": "2030-01-01T00:00:00Z", "end": "2030-01-01T02:00:00Z"});
        news.push(Observation::Reservation(seen(object(json!({"metadata": {"name": "course"}, "spec": course})))));
        for (name, uid) in [("user-a", "61001"), ("user-b", "61002")] {
            let namespace = json!({"metadata": {"name": name, "annotations": {"hpcq.io/uid": uid}}});
            news.push(Observation::User(seen(UserView::of(object(namespace)))));
        }
        news.extend((0..observe::KINDS).map(|_| Observation::Listed));

        let settings = Settings::from_yaml(&site.settings.to_string()).unwrap();
        let setup = Setup::for_tests(Settings { cluster_name: "lab".into(), ..settings });
        let state = State::new(setup, &[]).unwrap();
        Self { now: Instant(0), state, version: 0, jobs: BTreeMap::new(), pods: BTreeMap::new(), news }
    }

    /// Jobs get the ids 1, 2 and so on.
    pub fn submit(&mut self, user: &str, spec: Value) {
        let name = format!("job-{}", self.jobs.len() + 1);
        let metadata =
            json!({"name": name, "uid": name, "namespace": user, "creationTimestamp": clock::time(self.now)});
        self.change(object(json!({"metadata": metadata, "spec": spec})));
    }

    pub fn declare_account(&mut self, name: &str, spec: Value) {
        self.news.push(Observation::Account(seen(object(json!({"metadata": {"name": name}, "spec": spec})))));
        self.settle();
    }

    pub fn cancel(&mut self, id: &str) {
        let mut job = self.jobs[&format!("job-{id}")].clone();
        job.spec.cancel = Some(true);
        self.change(job);
    }

    fn change(&mut self, mut job: HpcJob) {
        job.metadata.generation = Some(job.metadata.generation.unwrap_or(0) + 1);
        job.metadata.resource_version = Some(self.next_version());
        self.news.push(Observation::Job(seen(job.clone().into())));
        self.jobs.insert(job.name_any(), job);
        self.settle();
    }

    /// Starts one pod, or those of a task such as `6` or `12_1`; or with a code ends them.
    pub fn run(&mut self, task: &str, exit_code: Option<i32>) {
        let now = json!(clock::time(self.now));
        let name = |pod: &Pod| {
            let parts = ["hpcq.io/job-id", "hpcq.io/array-index"].map(|label| pod.labels().get(label).cloned());
            Vec::from_iter(parts.into_iter().flatten()).join("_")
        };
        for pod in self.pods.values_mut().filter(|pod| name(pod) == task || pod.name_any() == task) {
            let started = &json!(pod.status)["containerStatuses"][0]["state"]["running"]["startedAt"];
            let (phase, state) = match exit_code {
                None => ("Running", json!({"running": {"startedAt": now}})),
                Some(code) => (
                    if code == 0 { "Succeeded" } else { "Failed" },
                    json!({"terminated": {"exitCode": code, "startedAt": started, "finishedAt": now}}),
                ),
            };
            let container =
                json!({"name": "job", "image": "", "imageID": "", "ready": false, "restartCount": 0, "state": state});
            pod.status = object(json!({"phase": phase, "containerStatuses": [container]}));
            self.news.push(Observation::Pod(seen(PodView::of(pod.clone()))));
        }
        assert!(!self.news.is_empty(), "{task} has no pod: {}", json!(Vec::from_iter(records::history(&self.view()))));
        self.settle();
    }

    pub fn view(&self) -> View {
        self.state.view().unwrap()
    }

    pub fn settle(&mut self) {
        let mut has_written = true;
        while std::mem::take(&mut has_written) {
            self.news.drain(..).for_each(|observation| self.state.observe(observation, self.now));
            self.state.cycle(self.now);
            while let Some(PendingWrite { target, effect, write }) = self.state.take_any_write() {
                let reply = self.carry_out(write);
                self.state.written(target, effect, Ok(reply), self.now);
                has_written = true;
            }
        }
    }

    fn next_version(&mut self) -> String {
        self.version += 1;
        self.version.to_string()
    }

    fn carry_out(&mut self, write: Write) -> Reply {
        let version = self.next_version();
        let pod = match write {
            Write::JobStatus { job, status } => {
                let job = self.jobs.get_mut(&job.name.unwrap()).unwrap();
                (job.status, job.metadata.resource_version) = (Some(*status), Some(version.clone()));
                return Reply::Version(version);
            }
            Write::Store(mut object) => {
                object.metadata.resource_version = Some(version);
                return Reply::Stored(Some(object));
            }
            Write::CreatePod { body, .. } => {
                let mut pod: Pod = serde_json::from_str(&body).unwrap();
                (pod.metadata.uid, pod.metadata.creation_timestamp) =
                    (Some(pod.name_any()), Some(clock::time(self.now)));
                self.pods.entry(pod.name_any()).or_insert(pod)
            }
            Write::PatchPod(Object { name, .. }, patch) if patch.to_string().contains("finalizers") => {
                let pod = self.pods.get_mut(&name).unwrap();
                pod.metadata.finalizers = None;
                pod
            }
            _ => return Reply::Done,
        };
        self.news.push(Observation::Pod(seen(PodView::of(pod.clone()))));
        Reply::Done
    }
}
