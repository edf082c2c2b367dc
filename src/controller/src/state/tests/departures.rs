//! A job of three nodes that goes on without one, under a leader that dies after each of its writes in turn.

use hpcq_api::status::JobState;
use hpcq_types::{Charge, Instant, Seconds};
use itertools::Itertools;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::rules::{edit, status};
use super::world::{World, container_in};
use crate::clock;
use crate::observe::{Change, NodeView, Observation, PodView};
use crate::outbox::PendingWrite;
use crate::pod::{CONTROL_ANNOTATION, STOP_ANNOTATION};
use crate::state::State;
use crate::store::{self, Ledger};
use crate::writes::{Object, Operation, Reply, Write};

const HOUR: Seconds = Seconds(3600);
const LEAVER: &str = "md/1";

struct Life {
    world: World,
    state: State,
    started: Instant,
    /// Since when the leaver's node has not been ready.
    down_since: Option<Instant>,
    /// Counts down to the write after which the leader dies.
    writes_left: Option<usize>,
}

impl Life {
    fn running(no_kill: bool, writes_before: usize) -> Self {
        let mut world = World::with_history();
        let (state, started) = (world.elect_leader(), world.now);
        world.submit("md", json!({"time": "9:00:00", "script": "true", "nodes": 3, "noKill": no_kill}));
        let mut life = Self { world, state, started, down_since: None, writes_left: None };
        life.settle();
        assert_eq!(status(&life.world, "md").state, Some(JobState::Running));
        life.writes_left = Some(writes_before);
        life
    }

    fn node(&self) -> String {
        self.world.pods[LEAVER].spec.as_ref().unwrap().node_name.clone().unwrap()
    }

    fn change_leader(&mut self) {
        self.state = self.world.start_leader();
        if let Some(node) = self.down_since.map(|since| self.node_in("Unknown", since)) {
            self.world.news.insert(self.world.news.len() - 1, node);
        }
    }

    fn node_in(&self, ready: &str, since: Instant) -> Observation {
        let size = json!({"cpu": "1", "memory": "8Gi", "pods": "110"});
        let condition = json!({"type": "Ready", "status": ready, "lastTransitionTime": clock::time(since)});
        let status = json!({"capacity": size, "allocatable": size, "conditions": [condition]});
        let node = serde_json::from_value(json!({"metadata": {"name": self.node()}, "status": status})).unwrap();
        Observation::Node(Change::Seen(Box::new(NodeView::of(node))))
    }

    /// Moves on to so long after the job's start, and runs cycles until one writes nothing.
    fn at(&mut self, since_start: Seconds) {
        self.world.now = self.started + since_start;
        self.settle();
    }

    fn settle(&mut self) {
        let (now, mut has_written) = (self.world.now, true);
        while std::mem::take(&mut has_written) {
            self.world.news.drain(..).for_each(|observation| self.state.observe(observation, now));
            self.state.outbox().end_pauses();
            self.state.cycle(now);
            while let Some(PendingWrite { target, effect, write }) = self.state.take_any_write() {
                has_written = true;
                let (reply, dies) = (self.carry_out(write), self.writes_left == Some(0));
                self.writes_left = self.writes_left.and_then(|left| left.checked_sub(1));
                if dies {
                    self.change_leader();
                    break;
                }
                self.state.written(target, effect, Ok(reply), now);
            }
        }
    }

    fn carry_out(&mut self, write: Write) -> Reply {
        let now = clock::time(self.world.now);
        match write {
            Write::PatchPod(Object { name, .. }, patch) if !patch.to_string().contains("finalizers") => {
                let notes = &patch["metadata"]["annotations"];
                assert!(notes[STOP_ANNOTATION].is_null(), "the job was stopped: {patch}");
                let control = notes[CONTROL_ANNOTATION].as_str().unwrap().to_owned();
                self.change_pod(&name, |pod| drop(pod.annotations_mut().insert(CONTROL_ANNOTATION.into(), control)));
            }
            Write::Delete(Operation::DeletePod, Object { name, .. }, _) => {
                self.change_pod(&name, |pod| pod.metadata.deletion_timestamp = Some(now));
            }
            other => return self.world.carry_out(other),
        }
        Reply::Done
    }

    fn change_pod(&mut self, name: &str, change: impl FnOnce(&mut Pod)) {
        let pod = self.world.pods.values_mut().find(|pod| pod.name_any() == name).unwrap();
        change(pod);
        self.world.news.push(Observation::Pod(Change::Seen(Box::new(PodView::of(pod.clone())))));
    }

    fn end_pod(&mut self, key: &str, since_start: Seconds, exit_code: i32, reason: &str) {
        let (started, ended) = (clock::time(self.started), clock::time(self.started + since_start));
        let end = json!({"exitCode": exit_code, "reason": reason, "startedAt": started, "finishedAt": ended});
        let status = container_in(if exit_code == 0 { "Succeeded" } else { "Failed" }, json!({"terminated": end}));
        self.change_pod(&self.world.pods[key].name_any(), |pod| pod.status = serde_json::from_value(status).unwrap());
    }

    fn control(&self, key: &str) -> Value {
        let note = self.world.pods[key].annotations().get(CONTROL_ANNOTATION);
        note.map_or(Value::Null, |note| serde_json::from_str(note).unwrap())
    }

    /// How many nodes the planner takes the job to hold, and how many its status shows.
    fn nodes(&self) -> (usize, u64) {
        let held = self.state.context.snapshot().attempts.values().map(|attempt| attempt.shares.len()).sum();
        (held, status(&self.world, "md").allocated.unwrap().nodes)
    }

    /// Its other pods succeed after three hours. Returns whether the leader died on the way.
    #[track_caller]
    fn ends_with_charge(mut self, core_hours: f64) -> bool {
        let end = Seconds(3 * HOUR.0);
        ["md", "md/2"].into_iter().for_each(|pod| self.end_pod(pod, end, 0, "Completed"));
        self.at(end);
        self.at(end + HOUR);

        let (job, due) = (status(&self.world, "md"), Charge::from_core_hours(core_hours));
        let ledger: Ledger = store::read(&self.world.stored[&store::ledger_name("chem")]).unwrap();
        assert_eq!((job.state, job.attempt), (Some(JobState::Completed), Some(1)));
        assert_eq!((job.charged_milli_core_seconds, ledger.usage.consumed), (Some(due.0), due));
        let entries = self.world.entries().into_iter().map(|entry| (entry.key(), entry.charge)).dedup();
        assert_eq!(entries.map(|(_, charge)| charge).collect_vec(), [due.0]);
        let entry = self.world.entries().remove(0);
        let cpus_on_a_node = entry.part.on_first_node.unwrap().cpus;
        assert_eq!(entry.cpu_seconds() * 1000, due.0 * cpus_on_a_node, "{entry:#?}");
        assert!(self.world.pods.values().all(|pod| pod.finalizers().is_empty()));
        self.writes_left.is_none()
    }
}

fn at_each_write(life: impl Fn(usize) -> bool) {
    assert!((0..).take_while(|writes| life(*writes)).count() >= 5);
}

#[test]
fn a_node_that_is_given_up_is_held_and_charged_until_its_pod_has_finished() {
    at_each_write(|writes| {
        let mut life = Life::running(false, writes);
        let first = life.world.pods["md"].spec.as_ref().unwrap().node_name.clone().unwrap();
        let action = json!({"type": "Shrink", "attempt": 1, "nodes": format!("{first},{}", life.node())});
        edit(&mut life.world, "md", json!({"actions": {"fewer": action}}));
        life.at(Seconds(60));
        assert_eq!(["md", LEAVER, "md/2"].map(|pod| life.control(pod)["givenUp"] == true), [false, true, false]);
        assert_eq!(life.nodes(), (3, 3));

        // The pod's own note is enough from here on.
        edit(&mut life.world, "md", json!({"actions": null}));
        life.end_pod(LEAVER, HOUR, 143, "Error");
        life.at(HOUR);
        life.at(HOUR + Seconds(60));

        assert_eq!(life.nodes(), (2, 2));
        life.ends_with_charge(7.0)
    });
}

#[test]
fn with_no_kill_a_lost_node_stays_held_and_is_charged_until_it_fell_silent_even_if_it_comes_back() {
    at_each_write(|writes| {
        let mut life = Life::running(true, writes);
        life.down_since = Some(life.started + HOUR);
        life.world.news.push(life.node_in("Unknown", life.started + HOUR));
        life.at(HOUR + Seconds(1800));
        assert_eq!(life.nodes(), (3, 2));

        life.down_since = None;
        life.end_pod(LEAVER, HOUR + HOUR, 255, "Unknown");
        life.change_leader();
        life.at(HOUR + HOUR);

        assert_eq!(life.nodes(), (2, 2));
        life.ends_with_charge(7.0)
    });
}

#[test]
fn the_nodes_that_ended_do_not_pay_for_the_wait_until_another_is_declared_lost() {
    let mut life = Life::running(true, usize::MAX);
    life.world.news.push(life.node_in("Unknown", life.started + Seconds(3 * HOUR.0 - 9)));

    life.ends_with_charge(9.0 - 9.0 / 3600.0);
}

#[test]
fn with_no_kill_and_no_loss_all_nodes_pay_until_the_last_has_ended() {
    let mut life = Life::running(true, usize::MAX);
    life.end_pod(LEAVER, Seconds(3 * HOUR.0 - 2), 0, "Completed");

    life.ends_with_charge(9.0);
}
