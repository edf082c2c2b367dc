//! Prologs and epilogs, whatever their pods do and whenever the leader changes.

use std::collections::BTreeMap;

use hpcq_api::nodes::DRAIN;
use hpcq_api::status::{HpcJobStatus, JobState};
use hpcq_types::Seconds;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::ResourceExt;
use serde_json::{Value, json};

use super::world::World;
use crate::observe::{Change, NodeView, Observation, PodView};
use crate::outbox::{PendingWrite, Target};
use crate::state::State;
use crate::writes::{Reply, Write};

/// The world, with a partition that has both hooks, their pods, and the nodes' drains.
struct Site {
    world: World,
    state: State,
    /// By name.
    hooks: BTreeMap<String, Pod>,
    drains: BTreeMap<String, String>,
    /// There is another leader after each step.
    is_unstable: bool,
}

fn seen<T>(object: T) -> Change<T> {
    Change::Seen(Box::new(object))
}

fn status(phase: &str, state: Value) -> Value {
    let container =
        json!({"name": "hook", "image": "", "imageID": "", "ready": false, "restartCount": 0, "state": state});
    json!({"phase": phase, "containerStatuses": [container]})
}

fn exit(code: i32) -> Value {
    status(
        if code == 0 { "Succeeded" } else { "Failed" },
        json!({"terminated": {"exitCode": code, "message": "a\nbad GPU\n"}}),
    )
}

impl Site {
    fn new(is_unstable: bool) -> Self {
        let mut world = World::new();
        let state = world.start_leader();
        let mut site = Self { world, state, hooks: BTreeMap::new(), drains: BTreeMap::new(), is_unstable };
        site.elect();
        site
    }

    fn elect(&mut self) {
        self.state = self.world.start_leader();
        let hook = json!({"image": "any", "script": "echo $HOME", "timeLimit": "60s"});
        let spec = json!({"default": true, "defaults": {"image": "any"}, "prolog": hook, "epilog": hook});
        let partition = serde_json::from_value(json!({"metadata": {"name": "chem"}, "spec": spec})).unwrap();
        let last = self.world.news.pop();
        self.world.news.push(Observation::Partition(seen(partition)));
        Vec::from_iter(self.hooks.keys().cloned()).iter().for_each(|name| self.show_hook(name));
        Vec::from_iter(self.drains.keys().cloned()).iter().for_each(|name| self.show_node(name));
        self.world.news.extend(last);
        self.settle();
    }

    fn show_hook(&mut self, name: &str) {
        self.world.news.push(Observation::Pod(seen(PodView::of(self.hooks[name].clone()))));
    }

    fn show_node(&mut self, name: &str) {
        let size = json!({"cpu": "1", "memory": "8Gi", "pods": "110"});
        let status =
            json!({"capacity": size, "allocatable": size, "conditions": [{"type": "Ready", "status": "True"}]});
        let mut node: Node = serde_json::from_value(json!({"metadata": {"name": name}, "status": status})).unwrap();
        node.annotations_mut().extend(self.drains.get(name).map(|reason| (DRAIN.into(), reason.clone())));
        self.world.news.push(Observation::Node(seen(NodeView::of(node))));
    }

    /// Some seconds pass, in each of which cycles run until they have nothing to write.
    fn settle(&mut self) {
        for _ in 0..4 {
            self.world.now = self.world.now + Seconds(1);
            for _ in 0..4 {
                let now = self.world.now;
                self.world.news.drain(..).for_each(|observation| self.state.observe(observation, now));
                self.state.outbox().end_pauses();
                self.state.cycle(now);
                while let Some(PendingWrite { target, effect, write }) = self.state.take_any_write() {
                    let reply = self.carry_out(&target, write);
                    self.state.written(target, effect, Ok(reply), now);
                }
            }
        }
    }

    fn carry_out(&mut self, target: &Target, write: Write) -> Reply {
        match (target, write) {
            (Target::NewHook(..), Write::CreatePod { body, .. }) => {
                let mut pod: Pod = serde_json::from_str(&body).unwrap();
                let name = pod.name_any();
                pod.metadata.uid = Some(name.clone());
                pod.status = serde_json::from_value(status("Running", json!({"running": {}}))).unwrap();
                assert!(self.hooks.insert(name.clone(), pod).is_none(), "{name} was created twice");
                self.show_hook(&name);
            }
            (Target::Hook(name), Write::PatchPod(_, patch)) => {
                let pod = self.hooks.get_mut(name).unwrap();
                match patch["spec"]["activeDeadlineSeconds"].as_i64() {
                    Some(seconds) => pod.spec.as_mut().unwrap().active_deadline_seconds = Some(seconds),
                    None => drop(pod.annotations_mut().insert("hpcq.io/kept".into(), "true".into())),
                }
                self.show_hook(name);
            }
            (Target::Hook(name), _) => {
                self.hooks.remove(name);
                self.world.news.push(Observation::Pod(Change::Gone(name.clone())));
            }
            (Target::Node(name), Write::Patch(_, _, patch)) => {
                self.drains.insert(name.to_string(), patch["metadata"]["annotations"][DRAIN].as_str().unwrap().into());
                self.show_node(name);
            }
            (_, write) => return self.world.carry_out(write),
        }
        Reply::Done
    }

    fn submit(&mut self, name: &str, mut spec: Value) {
        (spec["script"], spec["time"]) = ("true".into(), "2:00:00".into());
        self.world.submit(name, spec);
        self.settle();
    }

    fn running(&self, kind: &str) -> Vec<&Pod> {
        let is_running = |pod: &&Pod| json!(pod.status)["phase"] == "Running";
        self.hooks.values().filter(is_running).filter(|pod| pod.name_any().starts_with(kind)).collect()
    }

    /// Ends the first running hook of that kind. An unstable site has no leader just then.
    #[track_caller]
    fn end(&mut self, kind: &str, status: Value) {
        let name = self.running(kind).first().expect("a running hook").name_any();
        self.hooks.get_mut(&name).unwrap().status = serde_json::from_value(status).unwrap();
        self.show_hook(&name);
        self.step();
    }

    fn step(&mut self) {
        if self.is_unstable { self.elect() } else { self.settle() }
    }

    fn job(&self, name: &str) -> HpcJobStatus {
        self.world.jobs[name].status.clone().unwrap()
    }

    /// `first` has run on node-0, where its epilog is running now, and `next` waits for that node.
    fn with_epilog(is_unstable: bool) -> Self {
        let mut site = Self::new(false);
        site.submit("first", json!({"nodeList": "node-0", "jobName": "$(id) $$"}));
        assert!(site.world.pods.is_empty() && site.job("first").reason.as_deref() == Some("Prolog"));
        site.end("prolog", exit(0));
        site.submit("next", json!({"nodeList": "node-0"}));
        assert!(site.hooks.is_empty() && site.job("first").state == Some(JobState::Running));
        site.is_unstable = is_unstable;
        site.world.pass_hour();
        site.step();
        site.step();
        site
    }
}

#[test]
fn the_next_job_waits_for_the_epilog_which_runs_once() {
    for is_unstable in [false, true] {
        let mut site = Site::with_epilog(is_unstable);
        assert_eq!(
            [site.job("first").state, site.job("next").state],
            [Some(JobState::Completed), Some(JobState::Pending)]
        );
        let container = json!(site.running("epilog")[0].spec)["containers"][0].take();
        assert!(
            container["env"].as_array().unwrap().contains(&json!({"name": "SLURM_JOB_NAME", "value": "$$(id) $$$$"}))
        );
        assert_eq!(container["command"], json!(["/bin/sh", "-c", "echo $$HOME", "epilog"]));

        site.end("epilog", exit(0));

        assert_eq!(site.job("next").state, Some(JobState::Starting));
        assert_eq!((site.hooks.len(), site.running("prolog").len(), site.drains.len()), (1, 1, 0));
    }
}

#[test]
fn a_failed_epilog_drains_its_node_and_keeps_its_log_until_that_is_resumed() {
    for is_unstable in [false, true] {
        let mut site = Site::with_epilog(is_unstable);

        site.end("epilog", exit(3));
        assert!(site.drains["node-0"].ends_with("exited with code 3: bad GPU"), "{:?}", site.drains);
        assert_eq!((site.job("next").state, site.hooks.len()), (Some(JobState::Pending), 1));

        site.drains.clear();
        site.show_node("node-0");
        site.step();
        assert_eq!((site.job("next").state, site.hooks.len(), site.drains.len()), (Some(JobState::Starting), 1, 0));
    }
}

#[test]
fn an_epilog_that_the_kubelet_cuts_short_runs_again_and_drains_nothing() {
    for is_unstable in [false, true] {
        let mut site = Site::with_epilog(is_unstable);

        site.end("epilog", json!({"phase": "Failed", "reason": "Evicted"}));
        assert_eq!((site.job("next").state, site.hooks.len()), (Some(JobState::Pending), 1));
        site.end("epilog", exit(0));

        assert_eq!((site.job("next").state, site.drains.len()), (Some(JobState::Starting), 0));
    }
}

#[test]
fn an_epilog_that_waits_behind_other_images_drains_nothing() {
    let mut site = Site::with_epilog(false);
    let name = site.running("epilog")[0].name_any();
    site.end("epilog", status("Pending", json!({"waiting": {"reason": "ContainerCreating"}})));
    site.world.now = site.world.now + Seconds(660);
    site.settle();

    let late = json!({"phase": "Failed", "reason": "DeadlineExceeded"});
    site.hooks.get_mut(&name).unwrap().status = serde_json::from_value(late).unwrap();
    site.show_hook(&name);
    site.settle();

    assert_eq!(
        (site.running("epilog").len(), site.drains.len(), site.job("next").state),
        (1, 0, Some(JobState::Pending))
    );
}

#[test]
fn an_epilog_that_started_too_late_for_its_pods_deadline_runs_again() {
    let mut site = Site::with_epilog(false);
    let name = site.running("epilog")[0].name_any();
    let mut late = status("Failed", json!({"terminated": {"exitCode": 137}}));
    late["reason"] = "DeadlineExceeded".into();

    site.end("epilog", late);
    site.settle();

    assert!(site.drains.is_empty() && site.running("epilog")[0].name_any() != name);
}

#[test]
fn a_prolog_that_fails_or_hangs_drains_its_node_and_the_job_runs_elsewhere_uncharged() {
    for (is_unstable, hangs) in [(false, false), (true, false), (false, true), (true, true)] {
        let mut site = Site::new(is_unstable);
        site.submit("job", json!({"requeue": false}));
        if hangs {
            site.world.now = site.world.now + Seconds(61);
            site.settle();
        }

        site.end("prolog", exit(if hangs { 137 } else { 1 }));
        let cause = if hangs { "ran past its time limit of 1:00" } else { "exited with code 1" };
        assert!(site.drains["node-0"].contains(cause), "{:?}", site.drains);
        site.is_unstable = false;
        site.end("epilog", exit(0));
        site.end("prolog", exit(0));

        let job = site.job("job");
        assert_eq!((job.state, job.node_list.as_deref()), (Some(JobState::Running), Some("node-1")));
        assert_eq!((job.charged_core_hours, job.restart_count.unwrap_or(0), site.drains.len()), (None, 0, 1));
    }
}

#[test]
fn deleting_a_job_neither_fails_its_prolog_nor_skips_its_epilog() {
    for is_unstable in [false, true] {
        let mut site = Site::new(is_unstable);
        site.submit("job", json!({"nodeList": "node-0"}));
        site.submit("next", json!({"nodeList": "node-0"}));

        site.world.jobs.remove("job");
        site.world.news.push(Observation::Job(Change::Gone("job".into())));
        site.step();
        assert_eq!((site.hooks.len(), site.job("next").state), (1, Some(JobState::Pending)));
        site.end("prolog", exit(0));
        assert_eq!(site.job("next").state, Some(JobState::Pending));
        site.end("epilog", exit(0));

        assert_eq!((site.job("next").state, site.drains.len()), (Some(JobState::Starting), 0));
    }
}

#[test]
fn one_users_jobs_keep_at_most_three_nodes_drained_by_failed_prologs() {
    let mut site = Site::new(true);
    site.submit("wide", json!({"nodes": 6}));

    (0..6).for_each(|_| site.end("prolog", exit(1)));

    assert_eq!((site.drains.len(), site.job("wide").state), (3, Some(JobState::Pending)));
}

#[test]
fn a_pod_of_another_namespace_is_no_hook_whatever_it_says() {
    let mut site = Site::new(false);
    site.submit("job", json!({}));
    let mut forged = site.running("prolog")[0].clone();
    (forged.metadata.namespace, forged.status) = (Some("user-a".into()), serde_json::from_value(exit(1)).unwrap());

    site.world.news.push(Observation::Pod(seen(PodView::of(forged))));
    site.settle();

    assert_eq!((site.job("job").state, site.drains.len()), (Some(JobState::Starting), 0));
}
