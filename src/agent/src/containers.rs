//! What a node gives jobs that run containers of their own, besides a seccomp profile: `/dev/fuse`, through which
//! Apptainer mounts a SIF file. Only a device plugin can give a `restricted` pod a device.

use std::os::unix::fs::MetadataExt;

use hpcq_api::node_report::{FUSE_RESOURCE, NodeReportSpec};
use k8s_openapi::api::core::v1::Node;

use crate::host::Host;
use crate::kubelet::Resources;
use crate::options::Options;
use crate::plugin::{Server, offer};

const FUSE: &str = "/dev/fuse";
/// The kubelet's default for `maxPods`.
const USUAL_PODS: usize = 110;
const MOST_PODS: usize = 4096;

pub struct Containers {
    options: Options,
    /// The node's settings are read once. Changing most of them takes a reboot.
    obstacles: Vec<String>,
    has_fuse: bool,
    fuse: Option<Server>,
}

impl Containers {
    pub fn new(options: &Options) -> Self {
        let host = options.host();
        // A container's copy has the mode of the node's.
        let has_fuse = host.path(FUSE).metadata().is_ok_and(|file| file.mode() & 0o006 == 0o006);
        let no_fuse =
            "jobs cannot mount SIF files; load the module fuse, give /dev/fuse mode 0666, and restart the agent";
        let obstacles = obstacles(&host).chain((!has_fuse).then_some(no_fuse)).map(String::from).collect();
        Self { options: options.clone(), obstacles, has_fuse, fuse: None }
    }

    /// Offers the device once for each pod that the node may have, and says in the report what jobs can count on.
    pub fn describe(&mut self, node: &Node, kubelet: &Resources, report: &mut NodeReportSpec) {
        if self.has_fuse {
            let pods = node.status.as_ref().and_then(|status| status.capacity.as_ref()?.get("pods")?.0.parse().ok());
            let offer = offer::for_all(FUSE, pods.unwrap_or(USUAL_PODS).min(MOST_PODS));
            match &self.fuse {
                Some(server) => server.update(offer),
                None => self.fuse = Some(Server::start(&self.options.plugin_directory, FUSE_RESOURCE, offer)),
            }
        }
        report.user_namespaces = true;
        // Once offered, it stays in the report while the agent or the kubelet restarts.
        report.offers_fuse = self.has_fuse && (report.offers_fuse || kubelet.offered.contains_key(FUSE_RESOURCE));
        report.warnings.extend_from_slice(&self.obstacles);
    }
}

fn obstacles(host: &Host) -> impl Iterator<Item = &'static str> {
    let settings = [
        ("/proc/sys/user/max_user_namespaces", "0", "jobs cannot make user namespaces; raise user.max_user_namespaces"),
        (
            "/proc/sys/kernel/unprivileged_userns_clone",
            "0",
            "jobs cannot make user namespaces; set kernel.unprivileged_userns_clone to 1",
        ),
        (
            "/sys/module/apparmor/parameters/enabled",
            "Y",
            "AppArmor's default profile for containers forbids the mounts that Apptainer makes; give jobs one that allows them",
        ),
    ];
    let is_so = |path: &str, value: &str| host.text(path).is_some_and(|text| text.trim() == value);
    settings.into_iter().filter(move |(path, value, _)| is_so(path, value)).map(|(.., warning)| warning)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Machine;

    #[test]
    fn a_kernel_that_allows_no_user_namespace_draws_a_warning() {
        let machine = Machine::empty();
        machine.write("sys/module/apparmor/parameters/enabled", "N\n");
        machine.write("proc/sys/user/max_user_namespaces", "0\n");

        let warnings = Vec::from_iter(obstacles(&machine.host()));

        assert_eq!(warnings, ["jobs cannot make user namespaces; raise user.max_user_namespaces"]);
    }
}
