//! The installed controller, for tests that have the cluster to themselves.

use crate::programs::run;
use crate::{Tenant, eventually, get, kubectl, repository, try_kubectl, until};

pub const SYSTEM: &str = "hpcq-system";
const REPLICAS: &str = "--selector=app.kubernetes.io/component=controller";
const LEADER: &str = "--selector=hpcq.io/leader=true";

/// Puts the installation back as it was when dropped.
pub struct Controller<'a> {
    _alone: &'a Tenant,
    changed: bool,
}

impl<'a> Controller<'a> {
    pub fn borrowed_by(tenant: &'a Tenant) -> Self {
        Self { _alone: tenant, changed: false }
    }

    /// Upgrades the release with `settings.` values such as `jobs.killGrace=5s`, and waits for the live reload.
    pub fn set(&mut self, settings: &[&str]) {
        self.changed = true;
        let values: Vec<_> = settings.iter().map(|setting| format!("--set=settings.{setting}")).collect();
        Self::reload(&values.iter().map(String::as_str).collect::<Vec<_>>());
    }

    fn reload(values: &[&str]) {
        let reloads =
            || kubectl(&["logs", "-n", SYSTEM, LEADER, "--tail=-1"]).matches("the settings have changed").count();
        let before = reloads();
        let (chart, lab) = (repository("charts/hpcq"), format!("--values={}", repository("e2e/values.yaml").display()));
        run(
            "helm",
            &[&["upgrade", "hpcq", &chart.to_string_lossy(), "-n", SYSTEM, "--reset-values", &lab], values].concat(),
            "",
        );
        // Any change to a pod makes its kubelet refresh the pod's volumes now, not within a minute.
        let nudge = || {
            kubectl(&[
                "annotate",
                "pods",
                "-n",
                SYSTEM,
                LEADER,
                "--overwrite",
                &format!("lab.hpcq.io/nudge={}", jiff::Timestamp::now()),
            ]);
            reloads()
        };
        until("the settings to be reloaded", nudge, |after| *after > before);
    }

    pub fn scale(&self, replicas: usize) {
        kubectl(&["scale", "deployment", "hpcq-controller", "-n", SYSTEM, &format!("--replicas={replicas}")]);
        let ready = || {
            let pods = get(&["pods", "-n", SYSTEM, REPLICAS])["items"].as_array().unwrap().clone();
            pods.iter().map(|pod| pod["status"]["containerStatuses"][0]["ready"] == true).collect::<Vec<_>>()
        };
        until("the replicas", ready, |ready| *ready == vec![true; replicas]);
    }

    /// The name of the leader's pod.
    pub fn leader() -> String {
        let holder =
            || get(&["lease", "hpcq-controller", "-n", SYSTEM])["spec"]["holderIdentity"].as_str().map(String::from);
        let labelled = || kubectl(&["get", "pods", "-n", SYSTEM, LEADER, "-o=jsonpath={.items[*].metadata.name}"]);
        until("a leader", || (holder(), labelled()), |(holder, labelled)| holder.as_ref() == Some(labelled)).1
    }

    pub fn metrics() -> String {
        let scrape = || {
            try_kubectl(&[
                "get",
                "--raw",
                &format!("/api/v1/namespaces/{SYSTEM}/pods/{}:8080/proxy/metrics", Self::leader()),
            ])
        };
        eventually("the metrics", scrape)
    }

    /// The sum of the series whose name and labels start so.
    pub fn metric(prefix: &str) -> f64 {
        let value = |line: &str| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap();
        Self::metrics().lines().filter(|line| line.starts_with(prefix)).map(value).sum()
    }
}

impl Drop for Controller<'_> {
    fn drop(&mut self) {
        self.scale(1);
        Self::leader();
        if self.changed {
            Self::reload(&[]);
        }
    }
}
