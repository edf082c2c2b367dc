//! Compares what was submitted with what ran, by the jobs' own notes, and with what was charged, by the kubelets' times.

use std::collections::BTreeMap;

use hpcq_e2e::{get, kubectl, span, until};
use serde_json::Value;

use crate::site::{ADA, BOB, Site, User, Version};

/// Exported before each `sbatch`. A shell or a kubelet that expanded it would change it.
const GREETING: &str = "two words, $HOME and $(HOME)";
/// Each script begins with this. `SITE` comes from the site's profile. Without the pause a job might cost nothing.
const NOTE: &str = r#"echo "$SLURM_JOB_NAME $SLURM_JOB_ID $SITE $GREETING" >>~/runs; sleep 2"#;
/// In `e2e/upgrade/policy.yaml`, where a core costs 1.
const GPU_PRICE: i64 = 2;

/// A job with one core on each of its nodes, and what is to become of it.
pub struct Order {
    pub user: User,
    pub name: &'static str,
    pub nodes: i64,
    /// On each node.
    pub gpus: i64,
    /// Of an array.
    pub tasks: Option<u64>,
    pub attempts: usize,
    pub end: &'static str,
    /// 0 until it is submitted.
    pub id: u64,
}

impl Order {
    pub fn new(user: User, name: &'static str) -> Self {
        Self { user, name, nodes: 1, gpus: 0, tasks: None, attempts: 1, end: "Completed", id: 0 }
    }

    pub fn write_script(&self, body: &str) {
        let script = format!("#!/bin/sh -e\n{NOTE}\n{body}\n");
        self.user.try_run(Version::Release, &format!("cat >{}.sh", self.name), &script).unwrap();
    }

    pub fn submit(self, version: Version, options: &str, body: &str) -> Self {
        let Self { name, nodes, .. } = self;
        self.write_script(body);
        let gpus = if self.gpus > 0 { format!("--gpus-per-node={}", self.gpus) } else { String::new() };
        // The file goes, so that only what the cluster stored can run.
        let sbatch = format!("sbatch --parsable -J {name} -p batch -N{nodes} {gpus} {options} {name}.sh; rm {name}.sh");
        let id = self.user.run(version, &format!("export GREETING='{GREETING}'; {sbatch}"));
        Self { id: id.trim().parse().unwrap(), ..self }
    }

    fn ids(&self) -> std::ops::Range<u64> {
        self.id..self.id + self.tasks.unwrap_or(1)
    }

    /// In core-seconds.
    fn cost(&self, job: &Value, site: &Site) -> i64 {
        let mut attempts = BTreeMap::<&str, Vec<_>>::new();
        let is_own = |pod: &&Value| pod["metadata"]["ownerReferences"][0]["uid"] == job["metadata"]["uid"];
        for pod in site.pods.values().filter(is_own) {
            let (attempt, _rank) = pod["metadata"]["name"].as_str().unwrap().rsplit_once('-').unwrap();
            attempts.entry(attempt).or_default().push(span(pod));
        }
        let pods: Vec<_> = attempts.values().map(Vec::len).collect();
        let expected = vec![self.nodes as usize; self.ids().count() * self.attempts];
        assert_eq!(pods, expected, "the pods of each attempt of {}: {attempts:?}", self.name);
        let seconds = |spans: &Vec<(i64, i64)>| {
            spans.iter().map(|span| span.1).max().unwrap() - spans.iter().map(|span| span.0).max().unwrap()
        };
        attempts.values().map(seconds).sum::<i64>() * self.nodes * (1 + GPU_PRICE * self.gpus)
    }
}

fn core_seconds(hours: &Value) -> i64 {
    (hours.as_f64().unwrap_or(0.0) * 3600.0).round() as i64
}

pub fn check(site: &mut Site, orders: &[Order]) {
    let finalizers = || kubectl(&["get", "pods", "--all-namespaces", "-o=jsonpath={.items[*].metadata.finalizers}"]);
    until("every pod to be charged and released", finalizers, String::is_empty);
    let jobs = site.jobs();
    let mut ids: Vec<_> = orders.iter().flat_map(Order::ids).collect();
    ids.sort_unstable();
    assert!(ids.is_sorted_by(|lower, higher| lower < higher), "an id was given twice: {ids:?}");
    assert_eq!(jobs.len(), orders.len(), "the number of jobs");

    for user in [ADA, BOB] {
        let orders: Vec<_> = orders.iter().filter(|order| order.user == user).collect();
        check_runs(user, &orders);
        let mut total = 0;
        for order in &orders {
            let job = jobs.iter().find(|job| job["status"]["jobId"] == order.id);
            let job = job.unwrap_or_else(|| panic!("job {}, {}, is lost", order.id, order.name));
            let cost = order.cost(job, site);
            assert_eq!(core_seconds(&job["status"]["chargedCoreHours"]), cost, "the charge that {} shows", order.name);
            total += cost;
        }
        let usage = &site.stored(&format!("hpcq-ledger-{}", user.account))["usage"];
        let charged = [&usage["consumed"], &usage["users"][user.name]["consumed"]];
        assert_eq!(charged, [total * 1000; 2], "the ledger of {} against the recount, in thousandths", user.account);
        let balance = || {
            let status = &get(&["account", user.account])["status"];
            [&status["consumedCoreHours"], &status["committedCoreHours"]].map(core_seconds)
        };
        until(&format!("the Account {} to show {total} core-seconds", user.account), balance, |seen| {
            *seen == [total, 0]
        });
        println!(
            "{}: {} jobs, and {total} core-seconds by both the ledger and the recount",
            user.account,
            orders.len()
        );
    }
}

/// Each task ran as often as it should have, under its id and with its submitter's variables.
fn check_runs(user: User, orders: &[&Order]) {
    let notes_of = |order: &&Order| {
        let note = |id| vec![format!("{} {id} example {GREETING}", order.name); order.attempts];
        order.ids().flat_map(note).collect::<Vec<_>>()
    };
    let mut expected: Vec<_> = orders.iter().flat_map(notes_of).collect();
    let mut noted: Vec<_> = user.run(Version::Current, "cat runs").lines().map(String::from).collect();
    expected.sort();
    noted.sort();
    assert_eq!(noted, expected, "the runs that the jobs of {} noted", user.name);
}
