//! Random jobs on real kubelets: each gets the very CPUs that were planned, and no pod is rejected.

use std::collections::BTreeSet;

use fastrand::Rng;
use hpcq_e2e::{Tenant, get, kubectl, until};
use hpcq_kubelet::{Kubelet, TopologyPolicy};
use serde_json::Value;

use super::draws::{Held, MACHINES, Machine, is_thorough, policies, seeded};
use super::node::{ExtraNode, await_report, declare_partition, ids, share, submit};

/// Enough that jobs start together, and as soon as another has ended.
const QUEUE_LENGTH: usize = 4;

#[test]
fn random_jobs_get_the_planned_cpus_under_every_topology_policy() {
    let (machines, jobs) = if is_thorough() { (MACHINES.len(), 18) } else { (1, 5) };
    let mut random = seeded();
    std::thread::scope(|scope| {
        // A long run has the cluster to itself, and so the other tests' nodes.
        for (index, name) in ["node-6", "node-7", "node-8"].into_iter().enumerate().take(machines) {
            let random = random.fork();
            scope.spawn(move || run_machine(index, name, jobs, random));
        }
    });
    println!("{} jobs got the planned CPUs", machines * jobs * TopologyPolicy::ALL.len());
}

fn run_machine(index: usize, name: &'static str, jobs: usize, mut random: Rng) {
    let (user, machine) = (Tenant::new(&format!("plans{index}")), &MACHINES[index]);
    declare_partition(&user, name);
    let mut node: Option<ExtraNode> = None;
    for (policy, options) in policies(index) {
        node.iter().for_each(|node| node.set_kubelet(&options));
        let node =
            node.get_or_insert_with(|| ExtraNode::add(&user, name, &format!("{} {options}", machine.node_options())));
        await_report(name, &policy.to_string(), machine.gpus);
        // The Node shows them later than the report does. Jobs would start then, perhaps just as another ends.
        let offered = || get(&["node", name])["status"]["allocatable"]["nvidia.com/gpu"].take();
        until("the kubelet to offer its GPUs", offered, |count| count.as_str() == Some(&machine.gpus.to_string()));
        let (mut stream, model) =
            (Stream { node, waiting: BTreeSet::new(), running: Vec::new() }, machine.model(policy));
        for number in 0..jobs {
            stream.submit(format!("{policy}-{number}"), machine, &model, &mut random);
            // The pods that a new node's kubelet finds as it starts have no order, so one goes ahead.
            stream.shorten_queue(if number == 0 { 0 } else { QUEUE_LENGTH - 1 }, &mut random);
        }
        stream.shorten_queue(0, &mut random);
        kubectl(&["delete", "hpcjobs", "--all", "-n", &user.name]);
        until("the node to be idle", || stream.pods().len(), |count| *count == 0);
        println!("{name}: {jobs} jobs as planned with {} {options}", machine.node_options());
    }
}

struct Stream<'a> {
    node: &'a ExtraNode<'a>,
    /// Jobs that have not been checked yet.
    waiting: BTreeSet<String>,
    running: Vec<String>,
}

fn job_of(pod: &Value) -> &str {
    pod["metadata"]["labels"]["hpcq.io/job"].as_str().unwrap()
}

impl Stream<'_> {
    fn submit(&mut self, name: String, machine: &Machine, model: &Kubelet, random: &mut Rng) {
        // A job that not even the idle node would admit never starts.
        let mut draws = std::iter::repeat_with(|| machine.draw(random));
        let request = draws.find(|&request| machine.predict(model, &Held::default(), request).is_ok()).unwrap();
        let gpus = if request.gpus == 0 { String::new() } else { format!(", gpus: {{perNode: {}}}", request.gpus) };
        submit(self.node.tenant, &name, &format!("cpusPerTask: {}{gpus}", request.cpus));
        self.waiting.insert(name);
    }

    fn pods(&self) -> Vec<Value> {
        get(&["pods", "-n", &self.node.tenant.name])["items"].as_array().unwrap().clone()
    }

    /// Whether the controller has told every unchecked job to wait.
    fn all_wait(&self) -> bool {
        let jobs = get(&["hpcjobs", "-n", &self.node.tenant.name]);
        let is_unchecked = |job: &&Value| self.waiting.contains(job["metadata"]["name"].as_str().unwrap());
        jobs["items"].as_array().unwrap().iter().filter(is_unchecked).all(|job| job["status"]["state"] == "Pending")
    }

    /// Ends a random job whenever the node has come to rest, until no more than `length` wait.
    ///
    /// A kubelet frees a pod's CPUs before it reports the end, so no plan can foresee a start in between.
    fn shorten_queue(&mut self, length: usize, random: &mut Rng) {
        while self.waiting.len() > length {
            let look = || {
                let (all_wait, pods) = (self.all_wait(), self.pods());
                self.check(&pods);
                let at_rest = all_wait && pods.iter().all(|pod| self.running.iter().any(|job| job == job_of(pod)));
                (self.waiting.clone(), at_rest && !pods.is_empty())
            };
            let (waiting, _) = until("jobs to start", look, |(waiting, at_rest)| waiting.len() <= length || *at_rest);
            if waiting.len() > length {
                let job = self.running.swap_remove(random.usize(..self.running.len()));
                kubectl(&["delete", "hpcjob", &job, "-n", &self.node.tenant.name]);
            }
        }
    }

    fn check(&mut self, pods: &[Value]) {
        let mut grants = None;
        for pod in pods {
            let (job, status) = (job_of(pod), &pod["status"]);
            let is_first = pod["metadata"]["labels"]["hpcq.io/attempt"] == "1";
            // A deadline is how the controller stops the pod of a deleted job.
            let is_admitted = status["reason"].as_str().is_none_or(|reason| reason == "DeadlineExceeded");
            assert!(is_first && is_admitted, "a pod of {job} was rejected: {status:#}");
            if status["phase"] == "Running" && self.waiting.remove(job) {
                let (grants, share) = (grants.get_or_insert_with(|| self.node.grants()), share(pod));
                let real = grants.cpus(pod);
                assert_eq!(real, ids(&share["layout"]["cpus"]), "the kubelet's CPUs for {job}, planned as {share}");
                assert_eq!(share["cpus"], real.len());
                assert_eq!(share["gpus"], grants.gpus(pod).len());
                self.running.push(job.into());
            }
        }
    }
}
