//! A centre's year: renewals, refunds, failed nodes, a reorganised tree and changes of leader.

mod cluster;
mod recount;

use std::collections::{BTreeMap, BTreeSet};

use hpcq_protocol::history::Item;
use hpcq_types::{Instant, Seconds};
use jiff::civil::date;
use serde_json::{Value, json};

use self::cluster::{Cluster, pod_status};
use self::recount::{Run, is_shown, midnight, periods};
use crate::clock;
use crate::store::{self, Ledger};

const USERS: [&str; 2] = ["user-a", "user-b"];
const PROJECTS: [&str; 3] = ["chem", "physics", "music"];
/// It shares no factor with a day, so that jobs cross every kind of boundary.
const STEP: Seconds = Seconds(41 * 3600 + 1);

struct Centre {
    cluster: Cluster,
    runs: Vec<Run>,
    /// What jobs have been told.
    messages: BTreeSet<String>,
    jobs: u64,
    random: u64,
}

fn accounts() -> Value {
    let start = "2027-01-01";
    json!({
        "centre": {"budget": {"coreHours": 1900, "start": start, "renew": "Monthly"}},
        "science": {"parent": "centre", "budget": {"coreHours": 2700, "start": start, "renew": "Quarterly", "carryOver": true}},
        "arts": {"parent": "centre", "budget": {"coreHours": 900, "start": "2026-12-15", "renew": "Monthly"}},
        "chem": {"parent": "science", "namespaces": USERS, "users": [{"namespace": "user-b", "budget": {"coreHours": 200}}],
            "budget": {"coreHours": 400, "start": start, "renew": "Monthly", "carryOver": true}},
        "physics": {"parent": "science", "namespaces": USERS, "budget": {"gpuHours": 500, "start": start, "end": "2027-06-30"}},
        "music": {"parent": "arts", "namespaces": USERS, "budget": {"coreHours": 5000, "start": start, "renew": "Yearly"}},
    })
}

impl Centre {
    fn new() -> Self {
        let cluster = Cluster::at(Instant(midnight(date(2027, 1, 1))));
        let mut centre = Self { cluster, runs: Vec::new(), messages: BTreeSet::new(), jobs: 0, random: 1 };
        (0..4).for_each(|number| centre.set_node(&format!("node-{number}"), None));
        let weights = json!({"core": 1, "gpu": 1, "gpuTypes": [{"type": "a100", "weight": 2.5}]});
        let partition = json!({"default": true, "defaults": {"image": "any"}, "billing": {"mode": "WeightedSum", "weights": weights}});
        centre.cluster.edit("Partition", "all", |it| it["spec"] = partition);
        USERS.iter().for_each(|user| centre.cluster.edit("Namespace", user, |_| {}));
        for (name, spec) in accounts().as_object().unwrap() {
            centre.cluster.edit("Account", name, |it| it["spec"] = spec.clone());
        }
        centre
    }

    fn below(&mut self, bound: u64) -> u64 {
        self.random = self.random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.random >> 33) % bound
    }

    fn set_node(&mut self, name: &str, down_since: Option<Instant>) {
        let size = json!({"cpu": "16", "memory": "64Gi", "pods": "110", "nvidia.com/gpu": "4"});
        let status = if down_since.is_some() { "Unknown" } else { "True" };
        let ready = json!({"type": "Ready", "status": status, "lastTransitionTime": down_since.map(clock::time)});
        self.cluster.edit("Node", name, |node| {
            node["metadata"]["labels"] = json!({"nvidia.com/gpu.product": "A100"});
            node["status"] = json!({"capacity": size, "allocatable": size, "conditions": [ready]});
        });
    }

    /// Keeps a few jobs of each project in the queue, and withdraws those that have waited for a week.
    fn submit(&mut self) {
        let a_week_ago = json!(clock::time(Instant(self.cluster.now.0 - 7 * 86_400)));
        let is_stale = |job: &Value| {
            job["status"]["state"] == "Pending" && job["metadata"]["creationTimestamp"].as_str() < a_week_ago.as_str()
        };
        let stale: Vec<_> =
            self.cluster.objects.iter().filter(|(_, it)| is_stale(it)).map(|(key, _)| key.1.clone()).collect();
        stale.iter().for_each(|name| self.cluster.remove("HpcJob", name));
        for project in PROJECTS {
            let waits = |job: &&Value| job["spec"]["account"] == project && job["status"]["state"] == "Pending";
            if self.cluster.objects.values().filter(waits).count() >= 2
                || self.cluster.get("Account", project).is_none()
            {
                continue;
            }
            self.jobs += 1;
            let (user, gpus) = (USERS[self.below(2) as usize], self.below(2));
            let spec = json!({"account": project, "script": "true", "requeue": false, "cpusPerTask": 1 + self.below(4),
                "gpus": {"perNode": gpus}, "time": format!("{}:00:00", 10 + self.below(50))});
            self.cluster.edit("HpcJob", &format!("job-{}", self.jobs), |job| {
                (job["metadata"]["namespace"], job["spec"]) = (json!(user), spec);
            });
        }
    }

    /// Lets the controller work, and decides how long each new pod will run.
    fn settle(&mut self) {
        self.cluster.settle();
        let messages = self.cluster.objects.values().filter_map(|job| job["status"]["message"].as_str());
        self.messages.extend(messages.map(String::from));
        for pod in std::mem::take(&mut self.cluster.new_pods) {
            let text = |value: &Value| value.as_str().unwrap().to_owned();
            let spec = &self.cluster.get("HpcJob", &text(&pod["metadata"]["labels"]["hpcq.io/job"])).unwrap()["spec"];
            let parent =
                |name: &String| self.cluster.get("Account", name)?["spec"]["parent"].as_str().map(String::from);
            let accounts = std::iter::successors(Some(text(&spec["account"])), parent).collect();
            let (cores, gpus) = (spec["cpusPerTask"].as_i64().unwrap(), spec["gpus"]["perNode"].as_i64().unwrap());
            let limit = 3600 * text(&spec["time"]).split(':').next().unwrap().parse::<u64>().unwrap();
            let start = clock::instant(&serde_json::from_value(pod["metadata"]["creationTimestamp"].clone()).unwrap());
            let end = start + Seconds(limit - self.below(2) * self.below(limit / 2));
            self.runs.push(Run {
                pod: text(&pod["metadata"]["name"]),
                node: text(&pod["spec"]["nodeName"]),
                user: text(&pod["metadata"]["namespace"]),
                accounts,
                rates: [1000 * cores + 2500 * gpus, 1000 * gpus],
                start: start.0,
                end: end.0,
                is_over: false,
                is_lost: false,
                is_refunded: false,
            });
        }
    }

    fn pass_step(&mut self) {
        self.cluster.now = self.cluster.now + STEP;
        let now = self.cluster.now.0;
        for run in self.runs.iter_mut().filter(|run| !run.is_over && run.end <= now + 3) {
            (run.is_over, run.end) = (true, run.end.min(now));
            let [start, end] = [run.start, run.end].map(|time| clock::time(Instant(time)));
            let ending = json!({"terminated": {"exitCode": 0, "startedAt": start, "finishedAt": end}});
            self.cluster.edit("Pod", &run.pod, |pod| pod["status"] = pod_status("Succeeded", ending));
        }
    }

    /// A node that has jobs went down an hour ago, and comes back once they are given up.
    fn fail_node(&mut self) {
        let Some(node) = self.runs.iter().find(|run| !run.is_over).map(|run| run.node.clone()) else { return };
        for run in self.runs.iter_mut().filter(|run| !run.is_over && run.node == node) {
            (run.is_over, run.is_lost) = (true, true);
        }
        self.set_node(&node, Some(Instant(self.cluster.now.0 - 3600)));
        self.settle();
        self.set_node(&node, None);
    }

    /// Any earlier run, as `hpcq refund` does it. The Adjustment is then deleted and made again.
    fn refund(&mut self) {
        let place = self.below(self.runs.len() as u64) as usize;
        let Some(run) = self.runs.get_mut(place).filter(|run| run.is_over && !run.is_lost) else { return };
        run.is_refunded = true;
        let [cores, gpus] = run.cost_between(0, i64::MAX).map(|amount| -amount as f64 / 3.6e6);
        let spec = json!({"account": run.accounts[0], "above": run.accounts[1..], "user": run.user, "coreHours": cores,
            "gpuHours": gpus, "time": clock::time(Instant(run.start)), "duration": format!("{}s", run.end - run.start),
            "reason": "a bad night", "author": "user-c"});
        let name = format!("refund-{}", run.pod);
        for _ in 0..2 {
            self.cluster.remove("Adjustment", &name);
            self.cluster.edit("Adjustment", &name, |it| it["spec"] = spec.clone());
            self.settle();
        }
    }

    fn reorganise(&mut self, month: &str) {
        let mut set =
            |account, field: &str, value| self.cluster.edit("Account", account, |it| it["spec"][field] = value);
        match month {
            "2027-05" => set("physics", "parent", json!("arts")),
            "2027-07" => set("physics", "budget", json!({"gpuHours": 300, "start": "2027-07-01", "end": "2028-06-30"})),
            "2027-09" => set("music", "parent", json!("science")),
            "2027-11" => self.cluster.remove("Account", "music"),
            _ => self.cluster.lose_leader(),
        }
    }

    /// Each budget that the year has had, with its account, and its user if it is a cap.
    fn budgets(&self) -> Vec<(String, Option<&str>, Value)> {
        let first = accounts();
        let mut all: Vec<_> = first
            .as_object()
            .unwrap()
            .iter()
            .map(|(name, spec)| (name.clone(), None, spec["budget"].clone()))
            .collect();
        all.push(("physics".into(), None, self.cluster.get("Account", "physics").unwrap()["spec"]["budget"].clone()));
        all.push(("chem".into(), Some("user-b"), json!({"coreHours": 200, "start": "2027-01-01", "renew": "Monthly"})));
        all
    }

    /// The periods of a budget by the recount, in which a run that is not over counts whole.
    fn recount(&self, (account, user, budget): &(String, Option<&str>, Value)) -> Vec<recount::Period> {
        let pays_for = |run: &Run| run.accounts.contains(account) && user.is_none_or(|user| run.user == user);
        periods(budget, &self.runs, self.cluster.now.0, pays_for)
    }
}

#[test]
fn a_year_balances_against_a_recount_and_no_budget_is_ever_overspent() {
    let (mut centre, mut month) = (Centre::new(), String::new());
    while centre.cluster.now.month().as_str() < "2028" {
        if std::mem::replace(&mut month, centre.cluster.now.month()) != month {
            centre.reorganise(&month);
        }
        if centre.below(2) == 0 {
            centre.fail_node();
        }
        centre.submit();
        centre.settle();
        // Before any refund, which could hide it.
        for budget in centre.budgets() {
            let overspent = centre.recount(&budget).into_iter().find(|period| period.is_overspent());
            assert!(overspent.is_none(), "{budget:?} in {month}: {overspent:?}");
        }
        if centre.below(8) == 0 {
            centre.refund();
        }
        centre.pass_step();
    }
    centre.cluster.edit("Partition", "all", |it| it["spec"]["state"] = "Down".into());
    for _ in 0..3 {
        centre.settle();
        centre.pass_step();
    }
    centre.settle();

    // Which writes go wrong differs from run to run, so the year does too. Each kind of budget binds many times.
    for kind in ["than account chem has left", "which is above", "cap in account", "GPU-hours"] {
        assert!(centre.messages.iter().any(|message| message.contains(kind)), "no job was told: {kind}");
    }
    for budget @ (account, user, manifest) in &centre.budgets() {
        let periods = centre.recount(budget);
        let Some(shown) = centre.cluster.get("Account", account) else { continue };
        let (status, present) = (&shown["status"], periods.last().unwrap());
        if user.is_some() {
            assert!(is_shown(&status["caps"][0]["consumedCoreHours"], present.consumed[0]), "{status}");
            continue;
        }
        let mut all = status["earlierPeriods"].as_array().unwrap().clone();
        all.push(status["period"].clone());
        if shown["spec"]["budget"] == *manifest {
            let figures = [&status["consumedCoreHours"], &status["consumedGpuHours"]];
            assert!(
                figures.iter().zip(present.consumed).all(|(shown, amount)| is_shown(shown, amount)),
                "{present:?}: {status}"
            );
            if manifest["renew"].is_null() {
                continue;
            }
        }
        for period in &periods {
            assert!(all.iter().any(|shown| period.is_shown_by(shown)), "{account} lacks {period:?}: {status}");
        }
    }

    let entries =
        centre.cluster.history.iter().filter_map(|item| if let Item::Entry(it) = item { Some(it) } else { None });
    let entries: BTreeMap<_, _> = entries.rev().map(|entry| (entry.key(), entry)).collect();
    for project in PROJECTS {
        let ledger: Ledger = store::read(&centre.cluster.stored.by_name[&store::ledger_name(project)]).unwrap();
        let in_history: u64 =
            entries.values().filter(|it| it.ledger.as_deref() == Some(project)).map(|it| it.charge).sum();
        let runs = centre.runs.iter().filter(|run| run.accounts[0] == project && !run.is_lost);
        let recounted: u64 = runs.map(|run| run.cost_between(0, i64::MAX)[0].unsigned_abs()).sum();
        assert_eq!([ledger.usage.consumed.0, in_history], [recounted; 2], "{project}");
    }
    let count = |which: fn(&Run) -> bool| centre.runs.iter().filter(|run| which(run)).count();
    let counts = [centre.runs.len(), count(|run| run.is_lost), count(|run| run.is_refunded), centre.cluster.leaders];
    println!("{counts:?} attempts, lost with their nodes, refunded, and leaders");
    assert!(counts[0] > 150 && counts.iter().all(|count| *count >= 5), "{counts:?}");
}
