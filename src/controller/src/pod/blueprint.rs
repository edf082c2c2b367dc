//! Gathers all that an attempt's pods need at the moment of its start, so that later changes cannot make them differ.

use hpcq_api::node_report::NAMESPACES_SECCOMP_PROFILE;
use hpcq_protocol::{launch as protocol, packing};
use hpcq_sched::Start;
use hpcq_types::{PreemptMode, Share, Toleration};
use serde_json::{Value, json};

use super::build::{Blueprint, Host, host_names};
use super::{StartContext, launch};
use crate::job::JobRecord;
use crate::tenancy::JobEnvironment;

impl Blueprint {
    pub fn new(job: &JobRecord, start: &Start, environment: JobEnvironment, context: &StartContext) -> Self {
        let (parsed, spec, names) = (job.parsed(), &job.spec, host_names(&start.shares));
        let host = |((rank, share), name): ((u32, &Share), &String)| {
            let (view, report) = (context.nodes.get(&share.node), context.reports.get(&share.node));
            // A node cannot widen its jobs' profile unless the site has asked for that.
            let for_containers = report.filter(|report| context.settings.user_namespaces && report.user_namespaces);
            let usual_profile = || report.and_then(|report| report.seccomp_profile.clone());
            Host {
                name: name.clone(),
                on_node: protocol::OnNode {
                    user_namespaces: for_containers.is_some(),
                    ..launch::on_node(rank, context.snapshot.nodes.get(&share.node), report, share)
                },
                strict_groups: view.is_some_and(|view| view.strict_groups),
                seccomp_profile: for_containers.map(|_| NAMESPACES_SECCOMP_PROFILE.into()).or_else(usual_profile),
                has_fuse: for_containers.is_some_and(|it| it.offers_fuse) && view.is_some_and(|it| !it.has_lost_fuse),
                lists_gpu_resource: view
                    .is_some_and(|view| view.node.allocatable.devices.contains_key(&context.partition.gpu_resource)),
            }
        };
        let qos = start.terms.qos.as_ref().and_then(|name| context.snapshot.qoses.get(name));
        let is_protected = context.partition.preemption_under(qos).mode == PreemptMode::Never;
        let launch = launch::common(job, start, &names, &environment, context);
        let pack_script = |script: &String| packing::to_variables(protocol::SCRIPT_VARIABLE, script.as_bytes());
        Self {
            job: parsed.name.to_string(),
            namespace: parsed.user.clone(),
            installation: context.installation.clone(),
            packed_launch: packing::to_variables(
                protocol::LAUNCH_VARIABLE,
                super::metadata::to_json(&launch).as_bytes(),
            ),
            packed_script: spec.script.as_ref().map(pack_script).unwrap_or_default(),
            tolerations: tolerations(&context.partition.tolerations),
            extras: context.extras.pods.clone().unwrap_or_default(),
            is_protected,
            processes_per_cpu: context.settings.processes_per_cpu,
            launch,
            environment,
            hosts: (0..).zip(&start.shares).zip(&names).map(host).collect(),
        }
    }
}

fn tolerations(of_partition: &[Toleration]) -> Vec<Value> {
    let declared = of_partition.iter().map(|Toleration { key, value, effect }| {
        json!({"key": key, "value": value, "effect": effect, "operator": if value.is_some() { "Equal" } else { "Exists" }})
    });
    // hpcq's own setting, not Kubernetes' five minutes, decides when a silent node is lost.
    let silent = ["not-ready", "unreachable"].map(
        |taint| json!({"key": format!("node.kubernetes.io/{taint}"), "operator": "Exists", "effect": "NoExecute"}),
    );
    declared.chain(silent).collect()
}
