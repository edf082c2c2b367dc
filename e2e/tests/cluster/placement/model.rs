//! The model of the kubelet against the real one, with plain pods, which may be rejected.

use std::collections::BTreeMap;

use fastrand::Rng;
use hpcq_e2e::{Tenant, get, kubectl, try_run, until};
use hpcq_kubelet::Kubelet;
use serde_json::{Value, json};

use super::draws::{Held, MACHINES, Machine, Request, is_thorough, policies, seeded};
use super::node::{ExtraNode, await_report};

const PODS_IN_A_ROUND: usize = 6;

#[test]
fn the_model_predicts_each_pods_cpus_gpus_or_rejection() {
    let user = Tenant::new("model");
    let (machines, rounds) = if is_thorough() { (MACHINES.len(), 6) } else { (1, 2) };
    let (mut random, mut outcomes) = (seeded(), BTreeMap::new());
    for (index, machine) in MACHINES.iter().enumerate().take(machines) {
        let mut node: Option<ExtraNode> = None;
        for (policy, options) in policies(index) {
            node.iter().for_each(|node| node.set_kubelet(&options));
            let add = || ExtraNode::add(&user, "node-5", &format!("{} {options}", machine.node_options()));
            let mut trial =
                Trial { node: node.get_or_insert_with(add), machine, model: machine.model(policy), live: Vec::new() };
            await_report("node-5", &policy.to_string(), machine.gpus);
            // The pods that a kubelet finds as it starts have no order, so one goes ahead.
            for count in [1].into_iter().chain(std::iter::repeat_n(PODS_IN_A_ROUND, rounds)) {
                trial
                    .round(count, &mut random)
                    .into_iter()
                    .for_each(|outcome| *outcomes.entry(outcome).or_insert(0) += 1);
            }
            kubectl(&["delete", "pods", "--all", "--force", "-n", &user.name]);
        }
    }
    println!("Plain pods, each as predicted: {outcomes:?}");
    assert_eq!(outcomes.len(), 4, "the draws should meet admission and each kind of rejection: {outcomes:?}");
}

struct Trial<'a> {
    node: &'a ExtraNode<'a>,
    machine: &'a Machine,
    model: Kubelet,
    live: Vec<(String, Held)>,
}

impl Trial<'_> {
    /// Sends a few pods and checks them, and then removes the rejected ones and some others.
    fn round(&mut self, count: usize, random: &mut Rng) -> Vec<&'static str> {
        let namespace = &self.node.tenant.name;
        let sent: Vec<_> = (0..count).map(|_| self.next_pod(random)).collect();
        let items: Vec<_> = sent.iter().map(|pod| self.manifest(&pod.name, pod.request)).collect();
        let list = json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string();
        try_run("kubectl", &["create", "--validate=false", "-n", namespace, "--filename=-"], &list).unwrap();

        let list = || {
            let all = get(&["pods", "-n", namespace]);
            let find = |sent: &Sent| all["items"].as_array()?.iter().find(|pod| pod["metadata"]["name"] == *sent.name);
            sent.iter().map(|sent| find(sent).unwrap().clone()).collect::<Vec<_>>()
        };
        let is_judged =
            |pod: &Value| pod["status"]["reason"].is_string() || pod["status"]["containerStatuses"].is_array();
        let pods = until("the kubelet's verdicts", list, |pods| pods.iter().all(is_judged));
        let grants = self.node.grants();
        for (pod, sent) in pods.iter().zip(&sent) {
            let granted = || Ok(Held { cpus: grants.cpus(pod), gpus: grants.gpus(pod) });
            let real = pod["status"]["reason"].as_str().map_or_else(granted, Err);
            let (request, config, before) = (sent.request, &self.model.config, &sent.before);
            assert_eq!(real, sent.predicted, "{request:?} beside {before:?} under {config:?}");
        }

        let mut ending: Vec<_> = self.live.extract_if(.., |_| random.bool()).map(|(name, _)| name).collect();
        ending.extend(sent.iter().filter(|pod| pod.predicted.is_err()).map(|pod| pod.name.clone()));
        if !ending.is_empty() {
            let names = ending.iter().map(String::as_str);
            kubectl(
                &["delete", "pods", "--force", "--wait=false", "-n", namespace]
                    .into_iter()
                    .chain(names)
                    .collect::<Vec<_>>(),
            );
        }
        sent.into_iter().map(|pod| pod.predicted.err().unwrap_or("admitted")).collect()
    }

    fn next_pod(&mut self, random: &mut Rng) -> Sent {
        let mut request = self.machine.draw(random);
        if random.u32(..5) == 0 {
            request.cpus -= 1;
        }
        let mut before = Held::default();
        for (_, held) in &self.live {
            before.cpus.insert_all(&held.cpus);
            before.gpus.insert_all(&held.gpus);
        }
        let predicted = (self.machine.predict(&self.model, &before, request))
            .map(|admission| Held { gpus: admission.devices[0].clone(), cpus: admission.cpus })
            .map_err(|rejection| rejection.pod_reason().unwrap());
        let name = format!("pod-{:x}", random.u64(..));
        self.live.extend(predicted.clone().map(|held| (name.clone(), held)));
        Sent { name, request, before, predicted }
    }

    /// Admission comes before volumes, so a missing one spares the time that starting the pod would take.
    fn manifest(&self, name: &str, request: Request) -> Value {
        let container = |name: &str, limits: Value| {
            json!({"name": name, "image": "localhost/busybox:1", "resources": {"limits": limits},
                "volumeMounts": [{"name": "absent", "mountPath": "/absent"}],
                "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}}})
        };
        let mut limits = json!({"cpu": request.cpus, "memory": "16Mi"});
        if request.gpus > 0 {
            limits["nvidia.com/gpu"] = request.gpus.into();
        }
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": {
            "nodeName": self.node.name,
            "automountServiceAccountToken": false,
            "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
            "initContainers": [container("install", json!({"cpu": "900m", "memory": "16Mi"}))],
            "containers": [container("job", limits)],
            "volumes": [{"name": "absent", "configMap": {"name": "absent"}}],
        }})
    }
}

struct Sent {
    name: String,
    request: Request,
    before: Held,
    /// What it holds, or the reason for its rejection.
    predicted: Result<Held, &'static str>,
}
