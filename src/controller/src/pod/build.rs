//! Builds an attempt's pods. Of a user's spec only names and paths reach a pod's own fields; the launcher applies the rest.

use std::collections::BTreeMap;

use hpcq_api::PodExtras;
use hpcq_api::node_report::FUSE_RESOURCE;
use hpcq_api::nodes::{CONFINE, PROCESSES};
use hpcq_api::users::PROTECTED_LABEL;
use hpcq_protocol::launch::{self as protocol, Launch, OnNode, Payload};
use hpcq_protocol::packing;
use hpcq_types::{Name, Share, short_name};
use itertools::Itertools;
use serde_json::{Value, json};

use super::context::Installation;
use super::{AttemptRecord, FINALIZER, INIT_CONTAINER, MAIN_CONTAINER, RECORD_ANNOTATION, Record, metadata, volumes};
use crate::tenancy::JobEnvironment;
use crate::text::shorten;

const LONGEST_LABEL: usize = 63;
const INSTALLER_MEMORY: u64 = 64 << 20;
/// The most that a launcher's unsent reports of steps take on disk.
const REPORTS_BYTES: u64 = 16 << 20;
/// More than the program that enters images takes.
const IMAGE_PROGRAM_BYTES: u64 = 16 << 20;
/// A fraction of a CPU keeps the pod Guaranteed without taking an exclusive one.
const INSTALLER_MILLICPUS: u64 = 900;
/// Node autoscalers leave alone a node that has a pod with these.
const DO_NOT_EVICT: [(&str, &str); 2] =
    [("cluster-autoscaler.kubernetes.io/safe-to-evict", "false"), ("karpenter.sh/do-not-disrupt", "true")];

/// All that it takes to make an attempt's pods.
pub struct Blueprint {
    pub(super) job: String,
    pub(super) namespace: Name,
    pub(super) installation: Installation,
    /// The launch order and an inline script, as variables of the init container.
    pub(super) packed_launch: Vec<(String, String)>,
    pub(super) packed_script: Vec<(String, String)>,
    pub(super) tolerations: Vec<Value>,
    pub(super) extras: PodExtras,
    /// It may not be preempted, so Kubernetes should not evict it either.
    pub(super) is_protected: bool,
    pub(super) processes_per_cpu: u64,
    pub(super) environment: JobEnvironment,
    pub(super) launch: Launch,
    /// By rank.
    pub(super) hosts: Vec<Host>,
}

pub(super) struct Host {
    pub(super) name: String,
    pub(super) on_node: OnNode,
    pub(super) strict_groups: bool,
    pub(super) seccomp_profile: Option<String>,
    pub(super) has_fuse: bool,
    /// Its Node lists the partition's GPU resource, if only as zero.
    pub(super) lists_gpu_resource: bool,
}

/// The CPUs that a job has on one node: those it was given, or where it shares the node's, those it asked for.
pub fn cpus(share: &Share) -> u32 {
    if share.cpus_given() > 0 { share.cpus_given() } else { share.cpus_asked }
}

/// The nodes' short names, or their whole names as one label where short ones would clash.
pub fn host_names(shares: &[Share]) -> Vec<String> {
    let are_distinct = shares.iter().map(|share| short_name(&share.node)).all_unique();
    let name = |node: &str| if are_distinct { short_name(node).into() } else { node.replace('.', "-") };
    shares.iter().map(|share| shorten(&name(&share.node), LONGEST_LABEL)).collect()
}

/// The host names as one Slurm host list, such as `n[1-4]`.
pub fn node_list(shares: &[Share]) -> String {
    hpcq_types::hostlist::compress(&host_names(shares))
}

impl Blueprint {
    /// As JSON, in which null stands for a field that is left out.
    pub fn pod(&self, attempt: &AttemptRecord, rank: u32, name: &str, share: &Share) -> Value {
        let host = &self.hosts[rank as usize];
        let record = Record { attempt: attempt.clone(), rank, share: share.clone() };
        let (labels, mut annotations) = (self.labels(attempt, rank), self.annotations(host, share));
        let (record, mut orders) = record.store(metadata::size(&labels) + metadata::size(&annotations));
        annotations.insert(RECORD_ANNOTATION.into(), record);
        orders.extend(packing::to_variables(protocol::NODE_VARIABLE, metadata::to_json(&host.on_node).as_bytes()));
        orders.extend(self.packed_launch.iter().chain(self.packed_script.iter().filter(|_| rank == 0)).cloned());
        // Every node has the variables, for a command's tasks and for a shell that its user opens there.
        let Payload { script, exported, assigned } = &self.launch.payload;
        let payload = script.iter().filter(|_| rank == 0).chain(exported).chain(assigned).collect();
        let needs_token = self.launch.slurm_commands || self.launch.report_address.is_some();
        let (mut volumes, mut mounts) = volumes::for_job(&self.environment.mounts, &payload, share, needs_token);
        if host.on_node.user_namespaces && !self.launch.image_pull_secrets.is_empty() {
            let (volume, mount) = volumes::pull_secrets(&self.launch.image_pull_secrets);
            volumes.push(volume);
            mounts.push(mount);
        }
        if self.environment.has_read_only_root() && self.environment.mounts.iter().all(|mount| mount.path != "/tmp") {
            mounts.insert(1, json!({"name": "shared", "subPath": "tmp", "mountPath": "/tmp"}));
        }
        // Kubernetes adds the service account's pull secrets only to a pod that names none, so they are named here.
        let pull_secrets = self.launch.image_pull_secrets.iter().chain(&self.environment.pull_secrets);
        json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {
                "name": name,
                "namespace": self.namespace,
                "labels": labels,
                "annotations": annotations,
                "finalizers": [FINALIZER],
                "ownerReferences": [{
                    "apiVersion": "hpcq.io/v1alpha1", "kind": "HpcJob", "name": self.job, "uid": attempt.job_uid,
                    "controller": true,
                }],
            },
            "spec": {
                "nodeName": share.node,
                "hostname": host.name,
                "restartPolicy": "Never",
                "enableServiceLinks": false,
                // The launcher sends KILL after the grace time, and needs a moment more to report.
                "terminationGracePeriodSeconds": attempt.kill_grace.0.saturating_add(2).min(i32::MAX as u64),
                "tolerations": self.tolerations,
                "runtimeClassName": self.extras.runtime_class_name,
                "imagePullSecrets": Vec::from_iter(pull_secrets.map(|name| json!({"name": name}))),
                "priorityClassName": self.installation.chart.priority_class.as_ref().filter(|_| self.is_protected),
                "securityContext": self.security_context(host),
                "initContainers": [self.installer(host, share, orders)],
                "containers": [self.main_container(attempt, host, share, mounts)],
                "volumes": volumes,
            },
        })
    }

    fn labels(&self, attempt: &AttemptRecord, rank: u32) -> BTreeMap<String, String> {
        let labels = [
            ("hpcq.io/job", shorten(&self.job, LONGEST_LABEL)),
            ("hpcq.io/job-id", attempt.id.task.job.to_string()),
            ("hpcq.io/attempt", attempt.id.number.to_string()),
            ("hpcq.io/node-rank", rank.to_string()),
        ];
        let index = self.launch.array.as_ref().map(|task| ("hpcq.io/array-index", task.index.to_string()));
        let protected = self.is_protected.then(|| (PROTECTED_LABEL, "true".into()));
        labels.into_iter().chain(index).chain(protected).map(|(key, value)| (key.into(), value)).collect()
    }

    /// All but the one that holds the record.
    fn annotations(&self, host: &Host, share: &Share) -> BTreeMap<String, String> {
        let mut annotations = self.extras.annotations.clone().unwrap_or_default();
        annotations.insert("kubectl.kubernetes.io/default-container".into(), MAIN_CONTAINER.into());
        let processes = self.processes_per_cpu.saturating_mul(cpus(share).max(1).into());
        annotations.insert(PROCESSES.into(), processes.to_string());
        for (key, value) in DO_NOT_EVICT.into_iter().filter(|_| self.is_protected) {
            annotations.entry(key.into()).or_insert(value.into());
        }
        annotations.extend(host.on_node.confinement.iter().map(|plan| (CONFINE.into(), metadata::confinement(plan))));
        annotations
    }

    fn security_context(&self, host: &Host) -> Value {
        let identity = &self.environment.identity;
        json!({
            "runAsNonRoot": true,
            "runAsUser": identity.uid,
            "runAsGroup": identity.gid,
            "supplementalGroups": Vec::from_iter(identity.groups.iter().map(|group| &group.id).chain(&host.on_node.gpu_groups)),
            // A kubelet rejects this where its runtime lacks it. There the launcher checks instead.
            "supplementalGroupsPolicy": host.strict_groups.then_some("Strict"),
            "fsGroup": self.environment.needs_ownership.then_some(identity.gid),
            "fsGroupChangePolicy": self.environment.needs_ownership.then_some("OnRootMismatch"),
            "seccompProfile": {"type": "RuntimeDefault"},
        })
    }

    fn resources(&self, host: &Host, share: &Share, millicpus: u64, memory_bytes: u64) -> Resources {
        // A quota would throttle a job that has its CPUs to itself, or shares them by design.
        let has_quota = host.on_node.confinement.is_none() && share.cpus > 0 && share.millicpus.is_none();
        let mut resources = Resources::default();
        let cpu = if has_quota { &mut resources.limits } else { &mut resources.requests };
        cpu.insert("cpu".into(), format!("{millicpus}m"));
        // The namespace would add a default limit, which is too low. A limit of all the job's CPUs never throttles it.
        if !has_quota && self.environment.needs_cpu_limit {
            let limit = (u64::from(cpus(share)) * 1000).max(share.cpu_request());
            resources.limits.insert("cpu".into(), format!("{limit}m"));
        }
        resources.limits.extend((memory_bytes > 0).then(|| ("memory".into(), memory_bytes.to_string())));
        resources
    }

    fn installer(&self, host: &Host, share: &Share, orders: Vec<(String, String)>) -> Value {
        let (millicpus, memory) =
            (share.cpu_request().min(INSTALLER_MILLICPUS), share.memory_bytes.min(INSTALLER_MEMORY));
        let mut resources = self.resources(host, share, millicpus, memory);
        // A pod's disk limit is the highest of its containers', so raising this one makes room for the copies of
        // programs, and for output that the launcher has yet to send.
        let command = self.launch.slurm_commands.then_some(self.installation.command_bytes);
        let unsent =
            self.launch.report_address.as_ref().map(|_| self.launch.kept_output_bytes.saturating_add(REPORTS_BYTES));
        let room = command
            .into_iter()
            .chain(unsent)
            .chain(host.on_node.user_namespaces.then_some(IMAGE_PROGRAM_BYTES))
            .reduce(u64::saturating_add);
        resources
            .limit_disk(self.environment.container_disk_bytes.zip(room).map(|(disk, room)| disk.saturating_add(room)));
        let variables = orders.into_iter().map(|(name, value)| json!({"name": name, "value": value})).collect();
        let image = &self.installation.launcher_image;
        let mut container = container(INIT_CONTAINER, image, resources, volumes::launcher_mounts(), variables);
        container["command"] = json!([protocol::IMAGE_BINARY, "install"]);
        container
    }

    fn main_container(&self, attempt: &AttemptRecord, host: &Host, share: &Share, mounts: Vec<Value>) -> Value {
        let mut resources = self.resources(host, share, share.cpu_request(), share.memory_bytes);
        let devices = share.extended_resources(&attempt.gpu_resource);
        resources.limits.extend(devices.iter().map(|(name, count)| (name.to_string(), count.to_string())));
        // For a ResourceQuota to count. A kubelet ignores a resource that its node does not list.
        if share.exact_gpus && share.gpus > 0 && !host.lists_gpu_resource {
            resources.limits.insert(attempt.gpu_resource.to_string(), share.gpus.to_string());
        }
        resources.limits.extend(host.has_fuse.then(|| (FUSE_RESOURCE.into(), "1".into())));
        resources.limit_disk(self.environment.container_disk_bytes);
        // A node whose disk fills up first evicts the pods that have used more than they asked for.
        resources
            .requests
            .extend((share.tmp_bytes > 0).then(|| ("ephemeral-storage".into(), share.tmp_bytes.to_string())));
        let vendor_picks =
            (share.gpus > 0 && !share.exact_gpus) || devices.keys().any(|name| name.starts_with("nvidia.com/"));
        let address = json!({"fieldRef": {"fieldPath": "status.podIP"}});
        let mut variables = vec![json!({"name": protocol::POD_ADDRESS_VARIABLE, "valueFrom": address})];
        // CUDA images ask NVIDIA's runtime for every GPU, which would bypass the plan and the bill.
        variables.extend((!vendor_picks).then(|| json!({"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"})));
        let mut container = container(MAIN_CONTAINER, &self.launch.image, resources, mounts, variables);
        container["command"] = json!([protocol::INSTALLED_BINARY, "run"]);
        if self.environment.has_read_only_root() {
            container["securityContext"]["readOnlyRootFilesystem"] = true.into();
        }
        if let Some(profile) = &host.seccomp_profile {
            container["securityContext"]["seccompProfile"] = json!({"type": "Localhost", "localhostProfile": profile});
        }
        container
    }
}

/// A limit with no request is requested too.
#[derive(Default, serde::Serialize)]
struct Resources {
    requests: BTreeMap<String, String>,
    limits: BTreeMap<String, String>,
}

impl Resources {
    fn limit_disk(&mut self, bytes: Option<u64>) {
        if let Some(bytes) = bytes {
            // The plan does not count this limit, so the kubelet must not either.
            self.requests.insert("ephemeral-storage".into(), "0".into());
            self.limits.insert("ephemeral-storage".into(), bytes.to_string());
        }
    }
}

fn container(name: &str, image: &str, resources: Resources, mounts: Vec<Value>, variables: Vec<Value>) -> Value {
    json!({
        "name": name,
        "image": image,
        "env": variables,
        "resources": resources,
        "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
        "volumeMounts": mounts,
    })
}
