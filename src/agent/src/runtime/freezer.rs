//! Freezes and thaws jobs' containers, as the controller's annotations on the Node say.
//!
//! It uses the cgroup freezer, since a job's owner could undo a SIGSTOP. It freezes the container's own cgroup and not
//! its pod's: the runtime then sees a paused container, starts no command in it, and can still kill it.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures::future::join_all;
use hpcq_api::nodes::{FREEZE, FREEZER_PREFIX, KILL};
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use walkdir::WalkDir;

use super::confine::CONTAINER;
use super::cri::{Cri, Sandbox};

/// On cgroup v1 a killed process exits only once it is thawed. runc sees to that, and another runtime may not.
const KILL_WAIT: Duration = Duration::from_secs(2);

/// The annotations' values, by pod uid.
pub type Orders = HashMap<String, String>;

pub fn orders(node: &Node) -> Orders {
    let order = |(key, value): (&String, &String)| Some((key.strip_prefix(FREEZER_PREFIX)?.into(), value.clone()));
    node.annotations().iter().filter_map(order).collect()
}

pub struct Freezer {
    root: PathBuf,
    is_v1: bool,
    /// The cgroups that it may have frozen, by container id. `None` before the first sweep, when that could be any.
    touched: Option<HashMap<String, Cgroup>>,
}

impl Freezer {
    /// `None` if no freezer is mounted there.
    pub fn under(cgroups: &Path) -> Option<Self> {
        let is_v1 = !cgroups.join("cgroup.controllers").exists();
        let root = if is_v1 { cgroups.join("freezer") } else { cgroups.into() };
        root.is_dir().then_some(Self { root, is_v1, touched: None })
    }

    /// Returns the uids of the pods that are frozen. An error means that the runtime does not answer.
    pub async fn sweep(
        &mut self,
        cri: &Cri,
        sandboxes: &[Sandbox],
        orders: &Orders,
    ) -> anyhow::Result<BTreeSet<String>> {
        if orders.is_empty() && self.touched.as_ref().is_some_and(HashMap::is_empty) {
            return Ok(BTreeSet::new());
        }
        let containers = cri.running_containers(CONTAINER).await?;
        let with_uid = containers.iter().filter_map(|container| {
            Some((&*container.id, &*sandboxes.iter().find(|sandbox| sandbox.id == container.sandbox)?.pod.uid))
        });
        let running: Vec<_> = with_uid.collect();
        let doomed = running.iter().filter(|(_, uid)| orders.get(*uid).is_some_and(|order| order == KILL));
        join_all(doomed.map(|(id, _)| tokio::time::timeout(KILL_WAIT, cri.kill(id)))).await;
        Ok(self.apply(&running, orders))
    }

    /// `running` has each container's id and its pod's uid.
    fn apply(&mut self, running: &[(&str, &str)], orders: &Orders) -> BTreeSet<String> {
        let (mut before, mut touched, mut frozen) = (self.touched.take(), HashMap::new(), BTreeSet::new());
        for &(id, uid) in running {
            let must_freeze = orders.get(uid).is_some_and(|order| order == FREEZE);
            let known = before.as_mut().and_then(|before| before.remove(id));
            let Some(cgroup) = known.or_else(|| (must_freeze || before.is_none()).then(|| self.find(id))?) else {
                continue;
            };
            // The controller gives up on a pod that is not reported frozen in time, and says so.
            if cgroup.is_frozen() != must_freeze || !must_freeze && cgroup.is_freezing() {
                _ = cgroup.set(must_freeze).inspect_err(|error| tracing::warn!(uid, %error, "cannot freeze or thaw"));
            }
            if cgroup.is_frozen() {
                frozen.insert(uid.to_owned());
            }
            if must_freeze || cgroup.is_freezing() {
                touched.insert(id.to_owned(), cgroup);
            }
        }
        self.touched = Some(touched);
        frozen
    }

    /// The cgroupfs driver names it by the container's id, and systemd's `RUNTIME-ID.scope`. CRI-O's monitor has one
    /// with the same id.
    fn find(&self, id: &str) -> Option<Cgroup> {
        let is_containers = |name: &str| name.trim_end_matches(".scope").ends_with(id) && !name.contains("conmon");
        let directories = WalkDir::new(&self.root).into_iter().filter_entry(|entry| entry.file_type().is_dir());
        let found = directories.flatten().find(|entry| entry.file_name().to_str().is_some_and(is_containers))?;
        Some(Cgroup { path: found.into_path(), is_v1: self.is_v1 })
    }
}

struct Cgroup {
    path: PathBuf,
    is_v1: bool,
}

impl Cgroup {
    fn has_line(&self, file: &str, is_wanted: impl Fn(&str) -> bool) -> bool {
        fs::read_to_string(self.path.join(file)).is_ok_and(|text| text.lines().any(is_wanted))
    }

    fn set(&self, frozen: bool) -> std::io::Result<()> {
        match self.is_v1 {
            true => fs::write(self.path.join("freezer.state"), if frozen { "FROZEN" } else { "THAWED" }),
            false => fs::write(self.path.join("cgroup.freeze"), if frozen { "1" } else { "0" }),
        }
    }

    /// It was told to freeze, whether or not all its processes have.
    fn is_freezing(&self) -> bool {
        match self.is_v1 {
            true => self.has_line("freezer.state", |state| state != "THAWED"),
            false => self.has_line("cgroup.freeze", |flag| flag == "1"),
        }
    }

    /// An empty one does not count: a sandboxed runtime may keep the job's processes elsewhere.
    fn is_frozen(&self) -> bool {
        match self.is_v1 {
            true => self.has_line("freezer.state", |it| it == "FROZEN") && self.has_line("cgroup.procs", |_| true),
            false => ["frozen 1", "populated 1"].iter().all(|event| self.has_line("cgroup.events", |it| it == *event)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Machine;

    const RUNNING: [(&str, &str); 2] = [("aa", "pod-a"), ("bb", "pod-b")];

    fn freeze(uid: &str) -> Orders {
        [(uid.into(), FREEZE.into())].into()
    }

    #[test]
    fn a_restarted_agent_thaws_what_is_no_longer_to_be_frozen() {
        let machine = Machine::empty();
        for (id, state) in [("aa", "THAWED"), ("bb", "FROZEN")] {
            machine.write(&format!("freezer/kubepods/pod/{id}/freezer.state"), state);
            machine.write(&format!("freezer/kubepods/pod/{id}/cgroup.procs"), "7\n");
        }

        let frozen = Freezer::under(&machine.host().root).unwrap().apply(&RUNNING, &freeze("pod-a"));

        assert_eq!(frozen, ["pod-a".to_owned()].into());
        assert_eq!(machine.host().text("freezer/kubepods/pod/bb/freezer.state").unwrap(), "THAWED");
    }

    #[test]
    fn on_cgroup_v2_a_pod_counts_as_frozen_only_once_the_kernel_says_so() {
        let (machine, scope) = (Machine::empty(), "pod.slice/crio-aa.scope");
        assert!(Freezer::under(&machine.host().root).is_none());
        machine.write("cgroup.controllers", "");
        machine.write("pod.slice/crio-conmon-aa.scope/cgroup.events", "populated 1\nfrozen 1\n");
        machine.write(&format!("{scope}/cgroup.events"), "populated 1\nfrozen 0\n");
        let mut freezer = Freezer::under(&machine.host().root).unwrap();
        let flag = || machine.host().text(format!("{scope}/cgroup.freeze")).unwrap();

        assert_eq!((freezer.apply(&RUNNING, &freeze("pod-a")).len(), flag()), (0, "1".into()));
        machine.write(&format!("{scope}/cgroup.events"), "populated 1\nfrozen 1\n");
        assert_eq!(freezer.apply(&RUNNING, &freeze("pod-a")).len(), 1);
        freezer.apply(&RUNNING, &Orders::new());
        assert_eq!(flag(), "0");
    }
}
