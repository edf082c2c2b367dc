//! The faults. Each is over when its function returns.

use hpcq_e2e::{Controller, SYSTEM, Server, cluster, eventually, finally, get, kubectl, until};

use super::Work;
use super::history::Pod;
use super::server_faults::{self, Lock};

/// The controller's replicas are elsewhere.
const EXPENDABLE_NODE: &str = "node-3";
/// In a long run. A short one lets go as soon as the history has fallen behind.
const LOCK_SECONDS: u32 = 600;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    DeletePod,
    DeletePodByForce,
    KillLeader,
    FreezeLeader,
    RemoveNode,
    RestartApiServer,
    KillServer,
    FillServersDisk,
    LockDatabase,
}

impl Fault {
    pub const ALL: [Self; 9] = [
        Self::DeletePodByForce,
        Self::KillLeader,
        Self::DeletePod,
        Self::RemoveNode,
        Self::FreezeLeader,
        Self::RestartApiServer,
        Self::FillServersDisk,
        Self::KillServer,
        Self::LockDatabase,
    ];

    /// Each kind in turn. Those that stop all scheduling for a while are then rarer than the others.
    pub fn of_wave(wave: usize) -> Self {
        match wave % 20 {
            // The lock lasts through later waves, and the database must stay where it is meanwhile.
            6 | 8 if wave >= 20 => Self::DeletePod,
            place if place < Self::ALL.len() => Self::ALL[place],
            12 => Self::KillLeader,
            place if place % 3 == 0 => Self::DeletePodByForce,
            _ => Self::DeletePod,
        }
    }
}

pub(super) struct Saboteur<'a, 'w> {
    pub controller: &'a Controller<'a>,
    pub work: &'a mut Work<'w>,
}

impl Saboteur<'_, '_> {
    pub fn inject(&mut self, fault: Fault) {
        match fault {
            Fault::DeletePod | Fault::DeletePodByForce => {
                let victim = self.running_pod(None);
                self.delete_pod(&victim, if fault == Fault::DeletePod { &[] } else { &["--force"] });
            }
            Fault::KillLeader => self.kill_leader(),
            Fault::FreezeLeader => self.freeze_leader(),
            Fault::RemoveNode => self.remove_node(),
            Fault::RestartApiServer => {
                self.running_pod(None);
                cluster(&["restart-api-server"]);
            }
            Fault::KillServer => {
                self.running_pod(None);
                server_faults::kill();
            }
            Fault::FillServersDisk => server_faults::with_full_disk(|| self.outrun_the_server()),
            Fault::LockDatabase => {
                Server::start();
                let lock = Lock::take(LOCK_SECONDS);
                self.outrun_the_server();
                self.work.lock = Some(lock).filter(|_| self.work.is_long);
            }
        }
    }

    /// Returns once a new job has run from start to end, and the history has fallen behind.
    fn outrun_the_server(&mut self) {
        eventually("the history to fall behind", || {
            self.work.submit_one_more();
            self.work.wait_until_unfinished(0);
            Server::is_behind().then_some(()).ok_or_else(|| "it has stored everything".into())
        });
    }

    /// The one that started last. Waiting for one also makes sure that a fault meets work in progress.
    fn running_pod(&mut self, node: Option<&str>) -> String {
        let suits = |pod: &&Pod| {
            let is_running = pod.started.is_some() && pod.holds_resources() && !pod.interrupted;
            is_running && node.is_none_or(|node| pod.node == node)
        };
        eventually("a running pod", || {
            self.work.keep_going();
            let history = self.work.history.lock().unwrap();
            let newest = history.pods.values().filter(suits).max_by_key(|pod| pod.started);
            newest.map(|pod| pod.name.clone()).ok_or_else(|| "none".into())
        })
    }

    fn delete_pod(&self, name: &str, options: &[&str]) {
        kubectl(
            &[&["delete", "pod", name, "-n", &self.work.user.name, "--wait=false", "--ignore-not-found"], options]
                .concat(),
        );
    }

    /// The first death of a pod's container is a quick restart. At the second the pod goes, and the standby takes over.
    fn kill_leader(&mut self) {
        self.controller.scale(2);
        let leader = Controller::leader();
        let container = || get(&["pod", &leader, "-n", SYSTEM])["status"]["containerStatuses"][0].take();
        let before = container();
        self.running_pod(None);
        cluster(&["kill-controller"]);
        until("the kubelet to notice", container, |after| after["state"] != before["state"]);
        if before["restartCount"] != 0 {
            kubectl(&["delete", "pod", &leader, "-n", SYSTEM]);
        }
    }

    /// It wakes, with an old picture of the cluster, when another replica has begun to lead.
    fn freeze_leader(&mut self) {
        self.controller.scale(2);
        let leader = Controller::leader();
        let victim = self.running_pod(None);
        cluster(&["freeze-controller"]);
        let holder =
            || kubectl(&["get", "lease", "hpcq-controller", "-n", SYSTEM, "-o=jsonpath={.spec.holderIdentity}"]);
        let take_over = || {
            self.delete_pod(&victim, &[]);
            until("the standby to take over", holder, |holder| *holder != leader);
        };
        finally(take_over, || cluster(&["thaw-controller"]));
    }

    fn remove_node(&mut self) {
        self.running_pod(Some(EXPENDABLE_NODE));
        self.work.history.lock().unwrap().silence(Some(EXPENDABLE_NODE));
        cluster(&["power-off", EXPENDABLE_NODE]);
        let unsettled = || {
            let history = self.work.history.lock().unwrap();
            let stranded = history.pods.values().filter(|pod| pod.node == EXPENDABLE_NODE && pod.holds_resources());
            stranded.filter(|pod| !pod.interrupted).map(|pod| pod.name.clone()).collect::<Vec<_>>()
        };
        let vanish = || {
            kubectl(&["delete", "node", EXPENDABLE_NODE]);
            until("the node's pods to be given up", unsettled, Vec::is_empty);
        };
        finally(vanish, || cluster(&["power-on", EXPENDABLE_NODE]));
        self.work.history.lock().unwrap().silence(None);
    }
}
