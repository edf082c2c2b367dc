//! Works out from the pods what should have been run and charged, and compares the jobs and the ledger with that.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::Sum;

use serde_json::Value;

use super::history::{History, Pod};

/// What the test's partition charges for a GPU. A core costs 1.
pub const GPU_WEIGHT: i64 = 2;

/// A job as it was submitted. Cores and GPUs are for each node.
#[derive(Clone, Copy, Debug)]
pub struct Order {
    pub nodes: i64,
    pub cores: i64,
    pub gpus: i64,
    /// 1 if it is no array.
    pub tasks: u32,
}

/// In core-seconds. It is one number wherever the kubelets gave every time.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cost {
    pub least: i64,
    pub most: i64,
}

#[derive(Debug, Default)]
pub struct Recount {
    pub findings: Vec<String>,
    /// By the key that the ledger uses for an attempt.
    pub costs: BTreeMap<String, Cost>,
}

impl Cost {
    fn admits(self, thousandths: i64) -> bool {
        (self.least * 1000..=self.most * 1000).contains(&thousandths)
    }

    fn of(pods: &[&Pod], order: &Order) -> Self {
        let rate = order.nodes * (order.cores + GPU_WEIGHT * order.gpus);
        let last = |time: fn(&Pod) -> Option<i64>| {
            pods.iter().map(|pod| time(pod)).collect::<Option<Vec<_>>>()?.into_iter().max()
        };
        let reported = pods.iter().all(|pod| pod.finished && !pod.cut_off);
        let exactly = |cost| Self { least: cost, most: cost };
        match (last(|pod| pod.started), last(|pod| pod.ended)) {
            _ if pods.len() < order.nodes as usize => exactly(0),
            (None, _) if reported => exactly(0),
            (Some(started), Some(ended)) if reported => exactly(rate * (ended - started)),
            // The controller may have had to give it up by its own clock, and did so before it let the pods go.
            (started, _) => {
                let span = last(|pod| pod.released).zip(started.or(last(|pod| Some(pod.created))));
                Self { least: 0, most: span.map_or(0, |(released, started)| rate * (released - started).max(0)) }
            }
        }
    }
}

impl Sum for Cost {
    fn sum<Costs: Iterator<Item = Self>>(costs: Costs) -> Self {
        costs.fold(Self::default(), |sum, cost| Self { least: sum.least + cost.least, most: sum.most + cost.most })
    }
}

impl Recount {
    pub fn of(orders: &BTreeMap<String, Order>, history: &History) -> Self {
        let mut recount = Self { findings: history.findings.clone(), ..Self::default() };
        let mut tasks: BTreeMap<(&str, u32), BTreeMap<u32, Vec<&Pod>>> = BTreeMap::new();
        for pod in history.pods.values() {
            tasks.entry((&pod.job, pod.index)).or_default().entry(pod.attempt).or_default().push(pod);
            if pod.released.is_none() {
                recount.findings.push(format!("{} still has its finalizer", pod.name));
            }
        }
        let mut ids = BTreeSet::new();
        for (name, order) in orders {
            let job = history.jobs.get(name).unwrap_or(&Value::Null);
            let status = &job["status"];
            if status["state"] != "Completed" {
                recount.findings.push(format!("lost: {name} did not complete: {status}"));
            }
            let mut costs = Vec::new();
            for index in 0..order.tasks {
                if !ids.insert(status["jobId"].as_u64().map(|id| id + u64::from(index))) {
                    recount.findings.push(format!("given out twice: the id of {name}, task {index}"));
                }
                let attempts = tasks.remove(&(name, index)).unwrap_or_default();
                recount.judge_task(&format!("{name}, task {index}"), &attempts, order);
                for (attempt, pods) in &attempts {
                    let (uid, cost) = (job["metadata"]["uid"].as_str().unwrap_or_default(), Cost::of(pods, order));
                    recount.costs.insert(format!("{uid}/{index}/{attempt}"), cost);
                    costs.push(cost);
                }
            }
            let shown = (status["chargedCoreHours"].as_f64().unwrap_or(0.0) * 3600.0).round() as i64;
            let cost: Cost = costs.into_iter().sum();
            if !cost.admits(shown * 1000) {
                recount.findings.push(format!("{name} shows a charge of {shown} core-seconds, and cost {cost:?}"));
            }
        }
        recount.findings.extend(tasks.keys().map(|task| format!("{task:?} ran, and nobody asked for it")));
        recount.judge_ledger(history);
        recount
    }

    /// The history server's entries. `ledger` is in thousandths of a core-second, as their charges are.
    pub fn judge_stored(&mut self, entries: &[Value], ledger: i64) {
        let (mut missing, mut podless, mut total) = (self.costs.clone(), BTreeSet::new(), 0);
        for entry in entries {
            let (uid, index) = (entry["job"]["objectUid"].as_str(), entry["part"]["indexes"].as_str());
            let key = format!("{}/{}/{}", uid.unwrap_or_default(), index.unwrap_or("0"), entry["attempt"]);
            let charge = entry["charge"].as_i64().unwrap_or(0);
            total += charge;
            match missing.remove(&key) {
                Some(cost) if cost.admits(charge) => {}
                Some(cost) => {
                    self.findings.push(format!("the history charges {charge} for {key}, which cost {cost:?}"))
                }
                // A leader may die after a status has told of an attempt, and before it has made a pod.
                None if entry["part"]["neverRan"] == true
                    && !self.costs.contains_key(&key)
                    && podless.insert(key.clone()) => {}
                None => self.findings.push(format!("in the history twice, or without having run: {entry}")),
            }
        }
        self.findings
            .extend(missing.iter().map(|(key, cost)| format!("not in the history: {key}, which cost {cost:?}")));
        if total != ledger {
            self.findings.push(format!("the history's charges add up to {total}, and the ledger's to {ledger}"));
        }
    }

    fn judge_task(&mut self, task: &str, attempts: &BTreeMap<u32, Vec<&Pod>>, order: &Order) {
        let has_succeeded = |pods: &Vec<&Pod>| pods.iter().any(|pod| pod.rank == 0 && pod.exit_code == Some(0));
        if !attempts.values().next_back().is_some_and(has_succeeded) {
            self.findings.push(format!("lost: the last attempt of {task} did not run to its end: {attempts:?}"));
        }
        for (number, pods) in attempts {
            let ranks: BTreeSet<_> = pods.iter().map(|pod| pod.rank).collect();
            if ranks.len() < pods.len() || pods.len() > order.nodes as usize {
                self.findings.push(format!("run twice: attempt {number} of {task} had the pods {pods:?}"));
            }
            let undisturbed = pods.iter().all(|pod| !pod.interrupted && !pod.cut_off);
            if undisturbed && has_succeeded(pods) && attempts.keys().any(|later| later > number) {
                self.findings.push(format!("run twice: {task} was started again after attempt {number} had succeeded"));
            }
        }
    }

    /// Write by write, so that the leeway of one attempt cannot hide a wrong charge for another.
    fn judge_ledger(&mut self, history: &History) {
        let mut uncharged = self.costs.clone();
        let (mut unwatched_charge, mut unwatched_costs) = (0, Vec::new());
        for entry in &history.entries {
            let mut costs = Vec::new();
            for key in &entry.keys {
                match uncharged.remove(key) {
                    Some(cost) => costs.push(cost),
                    None => self.findings.push(format!("charged twice, or without having run: {key}")),
                }
            }
            let cost: Cost = costs.into_iter().sum();
            if entry.after_gap {
                unwatched_charge += entry.charge;
                unwatched_costs.push(cost);
            } else if !cost.admits(entry.charge) {
                let (keys, charge) = (&entry.keys, entry.charge as f64 / 1000.0);
                self.findings
                    .push(format!("the ledger charged {charge} core-seconds for {keys:?}, which cost {cost:?}"));
            }
        }
        // A key can come and go while the API server restarts.
        uncharged.retain(|_, cost| cost.most > 0);
        let cost: Cost = unwatched_costs.into_iter().chain(uncharged.values().copied()).sum();
        if !cost.admits(unwatched_charge) {
            self.findings.push(format!(
                "the ledger charged {} core-seconds unwatched, for a cost of {cost:?}; it never named {uncharged:?}",
                unwatched_charge as f64 / 1000.0
            ));
        }
    }
}
