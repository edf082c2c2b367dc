//! The installed controller, for tests that have the cluster to themselves.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use crate::programs::run;
use crate::{Tenant, eventually, get, kubectl, repository, until};

pub const SYSTEM: &str = "hpcq-system";
const REPLICAS: &str = "--selector=app.kubernetes.io/component=controller";
const LEADER: &str = "--selector=hpcq.io/leader=true";

/// Puts the installation back as it was when dropped.
pub struct Controller<'a> {
    _alone: &'a Tenant,
    /// The release's values, while its settings are changed.
    original_values: Option<String>,
}

impl<'a> Controller<'a> {
    pub fn borrowed_by(tenant: &'a Tenant) -> Self {
        Self { _alone: tenant, original_values: None }
    }

    /// Upgrades the release with `settings.` values such as `jobs.killGrace=5s`, and waits for the live reload.
    pub fn set(&mut self, settings: &[&str]) {
        self.set_values(&Vec::from_iter(settings.iter().map(|setting| format!("settings.{setting}"))));
    }

    /// The same for any values that change the settings and no pod.
    pub fn set_values(&mut self, values: &[String]) {
        let read = || run("helm", &["get", "values", "hpcq", "-n", SYSTEM, "--output=json"], "");
        let options: Vec<_> = values.iter().map(|value| format!("--set={value}")).collect();
        let options: Vec<_> = options.iter().map(String::as_str).collect();
        Self::reload(self.original_values.get_or_insert_with(read), &options);
    }

    /// Any other value that differed could replace the pod, and a new one has nothing to reload.
    fn reload(values: &str, options: &[&str]) {
        let (leader, chart) = (Self::leader(), repository("charts/hpcq"));
        let reloads = || kubectl(&["logs", "-n", SYSTEM, &leader]).matches("the settings have changed").count();
        let before = reloads();
        let upgrade = ["upgrade", "hpcq", &chart.to_string_lossy(), "-n", SYSTEM, "--reset-values", "--values=-"];
        run("helm", &[&upgrade, options].concat(), values);
        // Any change to a pod makes its kubelet refresh the pod's volumes now, not within a minute.
        let nudge = || {
            let annotation = format!("lab.hpcq.io/nudge={}", jiff::Timestamp::now());
            kubectl(&["annotate", "pod", "-n", SYSTEM, &leader, "--overwrite", &annotation]);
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
        let scrape = || crate::try_run("hpcq", &["api", "/metrics"], "");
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
        let restore = || {
            self.scale(1);
            Self::leader();
            if let Some(values) = &self.original_values {
                Self::reload(values, &[]);
            }
        };
        // A second panic would abort every test, and lose what the failed ones printed.
        if let Err(panic) = catch_unwind(AssertUnwindSafe(restore))
            && !std::thread::panicking()
        {
            resume_unwind(panic);
        }
    }
}
