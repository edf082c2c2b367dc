//! Builds an attempt's pods. Of a user's spec only the image reaches a pod's own fields; the launcher applies the rest.

use std::collections::{BTreeMap, HashSet};

use hpcq_launcher::protocol::{self, ArrayTask, Asked, Launch, User, Warning};
use hpcq_sched::{GpuCount, Memory, Name, Partition, Share, Snapshot, Start, Toleration, short_name};
use hpcq_slurm::{array, counts, hostlist};
use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};

use super::{AttemptRecord, CONTROL_ANNOTATION, FINALIZER, MAIN_CONTAINER, RECORD_ANNOTATION, Record};
use crate::attempt::Slot;
use crate::job::JobRecord;
use crate::text::{cut, random_token, shorten};

const LAUNCH_ANNOTATION: &str = "hpcq.io/launch";
const SCRIPT_ANNOTATION: &str = "hpcq.io/script";
const USER_ID: u32 = 1000;
const LONGEST_LABEL: usize = 63;
const INSTALLER_MEMORY: u64 = 64 << 20;

/// What an attempt's pods have in common.
pub struct Blueprint {
    job: String,
    hosts: Vec<String>,
    image: String,
    launcher_image: String,
    script: String,
    tolerations: Vec<Value>,
    launch: Launch,
}

/// Unique to an attempt, so that a pod of an earlier one is never taken for it.
pub fn pod_name(job: &str, task_id: u64, attempt: u32, rank: u32) -> String {
    format!("{}-{task_id}-{attempt}-{rank}", cut(job, 40).trim_end_matches(['-', '.']))
}

/// The nodes' short names, or their whole names as one label where short ones would clash.
pub fn host_names(shares: &[Share]) -> Vec<String> {
    let distinct: HashSet<_> = shares.iter().map(|share| short_name(&share.node)).collect();
    let name =
        |node: &str| if distinct.len() == shares.len() { short_name(node).into() } else { node.replace('.', "-") };
    shares.iter().map(|share| shorten(&name(&share.node), LONGEST_LABEL)).collect()
}

impl Blueprint {
    pub fn new(
        job: &JobRecord,
        start: &Start,
        partition: &Partition,
        snapshot: &Snapshot,
        cluster: &str,
        launcher_image: &str,
    ) -> Self {
        let (meaning, spec, terms, index) = (job.meaning(), &job.spec, &start.terms, start.task.index);
        let (request, tasks, hosts) = (&meaning.request, &meaning.tasks.all, host_names(&start.shares));
        let each_node =
            |count: fn(&Share) -> u32| counts::compress(&start.shares.iter().map(count).collect::<Vec<_>>());
        let launch = Launch {
            cluster: cluster.into(),
            job_id: job.task_id(index),
            job_name: meaning.job_name.to_string(),
            partition: slurm_name(&snapshot.partitions, &terms.partition, |found| &found.slurm_name),
            account: slurm_name(&snapshot.accounts, &terms.account, |found| &found.slurm_name),
            qos: terms.qos.as_ref().map(|name| slurm_name(&snapshot.qoses, name, |found| &found.slurm_name)),
            reservation: (terms.reservation.as_ref())
                .map(|name| slurm_name(&snapshot.reservations, name, |found| &found.slurm_name)),
            restart_count: job.progress.history(index).restarts,
            array: meaning.array.map(|_| ArrayTask {
                job_id: meaning.id.0,
                index,
                count: u32::try_from(tasks.len()).unwrap_or(u32::MAX),
                min: tasks.first().unwrap_or(index),
                max: tasks.last().unwrap_or(index),
                step: array::step(tasks),
            }),
            user: User {
                name: meaning.user.to_string(),
                uid: USER_ID,
                gid: USER_ID,
                home: format!("/home/{}", meaning.user),
            },
            node_list: hostlist::compress(&hosts),
            tasks_per_node: each_node(|share| share.tasks),
            cpus_per_node: each_node(|share| share.cpus),
            asked: Asked {
                tasks: request.tasks.or(request.tasks_per_node).is_some(),
                tasks_per_node: request.tasks_per_node,
                cpus_per_task: request.cpus_per_task,
                mebibytes_per_cpu: match request.memory.or(partition.defaults.memory) {
                    Some(Memory::PerCpu(bytes)) => Some(bytes >> 20),
                    _ => None,
                },
                gpus_per_task: match request.gpus.as_ref().map(|gpus| gpus.count) {
                    Some(GpuCount::PerTask(count)) => Some(count),
                    _ => None,
                },
            },
            command: spec.command.clone().unwrap_or_default(),
            variables: spec.env.clone().unwrap_or_default(),
            working_directory: spec.working_dir.clone(),
            time_limit_seconds: terms.time_limit.0,
            kill_grace_seconds: snapshot.settings.kill_grace.0,
            warning: job.warning.as_ref().map(|warning| Warning {
                signal: warning.signal,
                seconds_before: warning.seconds_before,
                batch_shell: warning.batch_shell,
            }),
            token: random_token(),
            ..Launch::default()
        };
        Self {
            job: meaning.name.to_string(),
            hosts,
            image: spec.image.as_deref().or(partition.defaults.image.as_deref()).unwrap_or_default().into(),
            launcher_image: launcher_image.into(),
            script: spec.script.clone().unwrap_or_default(),
            tolerations: tolerations(&partition.tolerations),
            launch,
        }
    }

    pub fn pod(&self, attempt: &AttemptRecord, rank: u32, slot: &Slot) -> Pod {
        let share = &slot.share;
        let record = Record { attempt: attempt.clone(), rank, share: share.clone() };
        let launch = Launch {
            node_rank: rank,
            memory_mebibytes: share.memory_bytes >> 20,
            gpus: share.gpus,
            ..self.launch.clone()
        };
        let mut labels = json!({
            "hpcq.io/job": shorten(&self.job, LONGEST_LABEL),
            "hpcq.io/job-id": attempt.id.task.job.to_string(),
            "hpcq.io/attempt": attempt.id.number.to_string(),
            "hpcq.io/node-rank": rank.to_string(),
        });
        if let Some(task) = &launch.array {
            labels["hpcq.io/array-index"] = task.index.to_string().into();
        }
        let annotation = |file: &str, key: &str| json!({"path": file, "mode": 0o555, "fieldRef": {"fieldPath": format!("metadata.annotations['{key}']")}});
        let pod = json!({
            "metadata": {
                "name": slot.name,
                "namespace": launch.user.name,
                "labels": labels,
                "annotations": {
                    RECORD_ANNOTATION: json!(record).to_string(),
                    LAUNCH_ANNOTATION: json!(launch).to_string(),
                    SCRIPT_ANNOTATION: if rank == 0 { self.script.as_str() } else { "" },
                    "kubectl.kubernetes.io/default-container": MAIN_CONTAINER,
                },
                "finalizers": [FINALIZER],
                "ownerReferences": [{
                    "apiVersion": "hpcq.io/v1alpha1", "kind": "HpcJob", "name": self.job, "uid": attempt.job_uid,
                    "controller": true,
                }],
            },
            "spec": {
                "nodeName": share.node,
                "hostname": self.hosts.get(rank as usize),
                "restartPolicy": "Never",
                "enableServiceLinks": false,
                // The launcher sends KILL after the grace time, and needs a moment more to report.
                "terminationGracePeriodSeconds": attempt.kill_grace.0.saturating_add(2).min(i32::MAX as u64),
                "tolerations": self.tolerations,
                "securityContext": {
                    "runAsNonRoot": true, "runAsUser": launch.user.uid, "runAsGroup": launch.user.gid,
                    "seccompProfile": {"type": "RuntimeDefault"},
                },
                "initContainers": [self.installer(share)],
                "containers": [self.main_container(attempt, share)],
                "volumes": [
                    {"name": "shared", "emptyDir": {}},
                    {"name": "home", "emptyDir": {}},
                    {"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": share.memory_bytes.to_string()}},
                    {"name": "input", "downwardAPI": {"items": [
                        annotation(protocol::LAUNCH_FILE, LAUNCH_ANNOTATION),
                        annotation(protocol::CONTROL_FILE, CONTROL_ANNOTATION),
                        annotation(protocol::SCRIPT_FILE, SCRIPT_ANNOTATION),
                    ]}},
                ],
            },
        });
        serde_json::from_value(pod).expect("the shape is fixed, and outside input only fills strings")
    }

    fn installer(&self, share: &Share) -> Value {
        // A fraction of a CPU keeps the pod Guaranteed without taking an exclusive one.
        let resources = json!({"cpu": "900m", "memory": share.memory_bytes.min(INSTALLER_MEMORY).to_string()});
        let mut container = container(&self.launcher_image, &resources, Vec::new(), true);
        (container["name"], container["command"]) = ("install".into(), json!([protocol::IMAGE_BINARY, "install"]));
        container
    }

    fn main_container(&self, attempt: &AttemptRecord, share: &Share) -> Value {
        let mut resources =
            BTreeMap::from([("cpu", share.cpus.to_string()), ("memory", share.memory_bytes.to_string())]);
        if share.gpus > 0 {
            resources.insert(&*attempt.gpu_resource, share.gpus.to_string());
        }
        let mut mounts = vec![
            json!({"name": "home", "mountPath": self.launch.user.home}),
            json!({"name": "shm", "mountPath": "/dev/shm"}),
        ];
        let etc = |file| json!({"name": "shared", "subPath": file, "mountPath": format!("/etc/{file}")});
        mounts.extend(protocol::ETC_FILES.map(etc));
        let mut container = container(&self.image, &json!(resources), mounts, share.gpus == 0);
        (container["name"], container["command"]) = (MAIN_CONTAINER.into(), json!([protocol::INSTALLED_BINARY, "run"]));
        container
    }
}

/// Scripts know policy objects by their Slurm names.
fn slurm_name<T>(all: &BTreeMap<Name, T>, name: &Name, field: fn(&T) -> &Option<Name>) -> String {
    all.get(name).and_then(|found| field(found).as_ref()).unwrap_or(name).to_string()
}

fn container(image: &str, resources: &Value, own_mounts: Vec<Value>, without_gpus: bool) -> Value {
    let mut mounts = vec![
        json!({"name": "shared", "mountPath": protocol::SHARED_DIRECTORY}),
        json!({"name": "input", "mountPath": protocol::INPUT_DIRECTORY}),
    ];
    mounts.extend(own_mounts);
    let address = json!({"fieldRef": {"fieldPath": "status.podIP"}});
    let mut variables = vec![json!({"name": protocol::POD_ADDRESS_VARIABLE, "valueFrom": address})];
    // CUDA images ask NVIDIA's runtime for every GPU, which would bypass the plan and the bill.
    variables.extend(without_gpus.then(|| json!({"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"})));
    json!({
        "image": image,
        "env": variables,
        "resources": {"requests": resources, "limits": resources},
        "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
        "volumeMounts": mounts,
    })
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
