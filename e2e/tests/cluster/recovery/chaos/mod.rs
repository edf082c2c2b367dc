//! Short jobs in waves, with a fault for each wave, and a recount at the end. HPCQ_CHAOS_JOBS says how many jobs.

mod faults;
mod history;
mod recount;
mod server_faults;
mod vigilance;
mod watch;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use faults::{Fault, Saboteur};
use history::{History, amounts, is_over};
use hpcq_e2e::{Controller, SYSTEM, Server, Tenant, eventually, get, kubectl, try_run, until};
use recount::{Cost, GPU_WEIGHT, Order, Recount};
use serde_json::{Value, json};
use server_faults::Lock;
use watch::{Change, Watch};

const JOBS_BY_DEFAULT: usize = 18;
const JOBS_OF_A_LONG_RUN: usize = 1000;
const LARGEST_WAVE: usize = 40;
const FIRST_EXTRA_JOB: usize = 1_000_000_000;
/// Enough to keep the nodes full, and few enough that planning costs little.
const BACKLOG: usize = 30;

#[test]
fn chaos_loses_no_job_and_nothing_is_run_charged_or_given_out_twice() {
    let count = std::env::var("HPCQ_CHAOS_JOBS").map_or(Ok(JOBS_BY_DEFAULT), |count| count.parse());
    let count = count.ok().filter(|count| *count >= Fault::ALL.len()).expect("HPCQ_CHAOS_JOBS must be 9 or more");
    let user = Tenant::alone("chaos");
    let began = Instant::now();
    let controller = Controller::borrowed_by(&user);
    let (history, _watches) = watch_everything(&user);
    user.declare("Account", &user.name, &format!("{{namespaces: [{}]}}", user.name));
    user.declare("Partition", &user.name, &partition().to_string());
    controller.scale(2);

    let (orders, cleared, is_long) = (BTreeMap::new(), BTreeSet::new(), count >= JOBS_OF_A_LONG_RUN);
    let mut work = Work { user: &user, history: &history, orders, cleared, is_long, lock: None };
    let waves = count.div_ceil(LARGEST_WAVE).max(Fault::ALL.len());
    for wave in 0..waves {
        work.wait_until_unfinished(BACKLOG);
        work.clear_finished();
        work.submit(wave * count / waves..(wave + 1) * count / waves);
        let fault = Fault::of_wave(wave);
        println!("[{:4}s] {} jobs submitted; {fault:?}", began.elapsed().as_secs(), work.orders.len());
        Saboteur { controller: &controller, work: &mut work }.inject(fault);
    }
    for left in (0..=BACKLOG + LARGEST_WAVE).rev() {
        work.wait_until_unfinished(left);
    }
    while work.lock.as_mut().is_some_and(Lock::is_held) {
        work.submit_one_more();
        work.wait_until_unfinished(0);
    }
    // Short jobs can outrun each of a few faults.
    eventually("a fault to cause a second attempt", || {
        if history.lock().unwrap().pods.values().any(|pod| pod.attempt > 1) {
            return Ok(());
        }
        Saboteur { controller: &controller, work: &mut work }.inject(Fault::DeletePodByForce);
        work.wait_until_unfinished(0);
        Err("none".into())
    });

    // This also waits until no finalizer is left, and the Account shows the ledger and no commitment.
    let charged = user.settled_core_seconds();
    let settled = || {
        let history = history.lock().unwrap();
        (history.ledger.clone(), history.pods.values().all(|pod| pod.released.is_some()))
    };
    until("the ledger to drop its keys", settled, |(ledger, released)| {
        *released && ledger["usage"]["consumed"] == charged * 1000 && ledger["charged"] == json!([])
    });
    until("the history server to catch up", Server::is_behind, |is_behind| !is_behind);
    let stored = Server::entries(&user);
    let history = history.lock().unwrap();
    let mut recount = Recount::of(&work.orders, &history);
    recount.judge_stored(&stored, charged * 1000);
    let Recount { findings, costs } = recount;
    let (total, exact) = (costs.values().copied().sum::<Cost>(), costs.values().filter(|cost| cost.least == cost.most));
    let tasks: usize = work.orders.values().map(|order| order.tasks as usize).sum();
    println!(
        "[{:4}s] {} jobs, {tasks} tasks, {} attempts, {} pods, {waves} faults. The ledger has {charged} core-seconds. \
         The recount has {} for the {} attempts that the kubelets timed, and at most {} for the others.",
        began.elapsed().as_secs(),
        work.orders.len(),
        costs.len(),
        history.pods.len(),
        total.least,
        exact.count(),
        total.most - total.least,
    );
    assert!(findings.is_empty(), "{}", findings.join("\n"));
    assert!(costs.len() > tasks, "no fault caused a second attempt");
    // A new pod spares later tests the watches' growing pauses after the API server's restart.
    controller.scale(0);
}

/// Its prices make a job's rate follow from its order alone.
fn partition() -> Value {
    let mut spec = get(&["partition", "wide"])["spec"].take();
    spec["billing"] = json!({"mode": "WeightedSum", "weights": {"core": 1, "gpu": GPU_WEIGHT}});
    spec
}

fn watch_everything(user: &Tenant) -> (Arc<Mutex<History>>, [Watch; 3]) {
    let mut history = History::default();
    for node in get(&["nodes"])["items"].as_array().unwrap() {
        history
            .allocatable
            .insert(node["metadata"]["name"].as_str().unwrap().into(), amounts(&node["status"]["allocatable"]));
    }
    let history = Arc::new(Mutex::new(history));
    let watch = |query, apply: fn(&mut History, Change)| {
        let history = history.clone();
        Watch::start(query, move |change| apply(&mut history.lock().unwrap(), change))
    };
    let name = &user.name;
    let ledger = format!("/api/v1/namespaces/{SYSTEM}/configmaps?fieldSelector=metadata.name%3Dhpcq-ledger-{name}");
    let watches = [
        watch(format!("/api/v1/namespaces/{name}/pods?"), |history, change| {
            history.change_pods(change, jiff::Timestamp::now().as_second());
        }),
        watch(format!("/apis/hpcq.io/v1alpha1/namespaces/{name}/hpcjobs?"), History::change_jobs),
        watch(ledger, History::change_ledger),
    ];
    (history, watches)
}

struct Work<'a> {
    user: &'a Tenant,
    history: &'a Mutex<History>,
    orders: BTreeMap<String, Order>,
    cleared: BTreeSet<String>,
    is_long: bool,
    /// On the history's database.
    lock: Option<Lock>,
}

impl Work<'_> {
    fn submit(&mut self, numbers: Range<usize>) {
        let mut jobs = Vec::new();
        for number in numbers.clone() {
            let small = Order { nodes: 1, cores: 1, gpus: 0, tasks: 1 };
            let (order, seconds) = match number % 40 {
                // So that each wave's fault finds something running, on either node.
                _ if number == numbers.start => (Order { nodes: 2, ..small }, 4),
                1 | 9 | 15 | 23 | 31 | 37 => (Order { gpus: 1, ..small }, 1),
                3 | 25 => (Order { cores: 3, ..small }, 2),
                5 => (Order { tasks: 3, ..small }, 1),
                _ => (small, 1),
            };
            let mut spec = json!({
                "partition": self.user.name, "time": "10:00", "memory": "64Mi", "nodes": order.nodes,
                "tasksPerNode": order.cores,
            });
            // A script's pod also copies in Slurm's commands, which would be most of what these jobs cost.
            match order.nodes {
                1 => spec["command"] = json!(["sleep", seconds.to_string()]),
                _ => spec["script"] = format!("exec sleep {seconds}").into(),
            }
            if order.gpus > 0 {
                spec["gpus"] = json!({"perNode": order.gpus});
            }
            if order.tasks > 1 {
                spec["array"] = format!("0-{}", order.tasks - 1).into();
            }
            let name = format!("job-{number}");
            jobs.push(
                json!({"apiVersion": "hpcq.io/v1alpha1", "kind": "HpcJob", "metadata": {"name": name}, "spec": spec}),
            );
            self.orders.insert(name, order);
        }
        let (list, user) = (json!({"apiVersion": "v1", "kind": "List", "items": jobs}), &self.user.name);
        try_run(
            "kubectl",
            &["create", "--as", user, "-n", user, "--validate=false", "--filename=-"],
            &list.to_string(),
        )
        .unwrap();
    }

    /// On a busy machine a wave can be over before its fault is ready.
    fn keep_going(&mut self) {
        let finished = self.finished();
        if self.orders.keys().all(|name| finished.contains(name)) {
            self.submit_one_more();
        }
    }

    fn submit_one_more(&mut self) {
        let unused = FIRST_EXTRA_JOB + self.orders.len();
        self.submit(unused..unused + 1);
    }

    fn finished(&self) -> BTreeSet<String> {
        let history = self.history.lock().unwrap();
        history.jobs.iter().filter(|(_, job)| is_over(job)).map(|(name, _)| name.clone()).collect()
    }

    fn wait_until_unfinished(&self, most: usize) {
        let unfinished = || {
            let finished = self.finished();
            self.orders.keys().filter(|name| !finished.contains(*name)).collect::<Vec<_>>()
        };
        until(&format!("all but {most} jobs to finish"), unfinished, |unfinished| unfinished.len() <= most);
    }

    /// A kubelet slows down with every finished pod that it keeps. Some of these jobs are also not yet charged.
    fn clear_finished(&mut self) {
        let finished = self.finished();
        let names: Vec<_> = finished.difference(&self.cleared).map(String::as_str).collect();
        if !names.is_empty() {
            kubectl(&[&["delete", "hpcjobs", "-n", &self.user.name, "--wait=false"], &names[..]].concat());
        }
        self.cleared = finished;
    }
}
