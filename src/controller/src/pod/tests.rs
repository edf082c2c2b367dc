//! What a pod carries, for an ordinary job and for the largest that there can be.

use std::collections::{BTreeMap, HashMap};

use hpcq_api::node_report::NodeReport;
use hpcq_api::{HpcJob, Identity, PartitionSpec, Settings, Validate};
use hpcq_protocol::launch::{Control, LAUNCH_VARIABLE, Launch, Recipients, SCRIPT_VARIABLE, SentSignal};
use hpcq_protocol::packing;
use hpcq_sched::testing::node;
use hpcq_sched::{Snapshot, Start};
use hpcq_types::{AttemptId, Instant, JobId, Layout, Name, Rate, Seconds, Share, TaskId, Terms};
use k8s_openapi::api::core::v1::{EnvVar, Pod};
use kube::ResourceExt;
use serde_json::{Value, json};

use super::*;
use crate::job::JobRecord;
use crate::observe::{NodeView, ReportView};
use crate::tenancy::{Route, Tenancy};
use crate::text::random_token;

const TASK: TaskId = TaskId { job: JobId(u64::MAX / 2), index: 4_000_000 };

/// It hardly compresses.
fn noise(length: usize) -> String {
    let digits: String = (0..length.div_ceil(32)).map(|_| random_token()).collect();
    digits[..length].to_owned()
}

fn variables(count: usize, bytes: usize) -> Value {
    (0..count).map(|_| (noise(16), noise(bytes / count - 16))).collect()
}

/// The first and the last pod, each with the record that it should carry.
fn pods(spec: Value, extras: Value, terms: Terms, shares: Vec<Share>) -> [(Pod, Record); 2] {
    pods_under(&Settings::default(), spec, extras, terms, shares)
}

/// The agent on the node `n1` offers all that containers need.
fn pods_under(settings: &Settings, spec: Value, extras: Value, terms: Terms, shares: Vec<Share>) -> [(Pod, Record); 2] {
    let report = json!({"seccompProfile": "hpcq/job.json", "userNamespaces": true, "offersFuse": true});
    let report = ReportView::of(NodeReport::new("n1", serde_json::from_value(report).unwrap()));
    let object: HpcJob = serde_json::from_value(json!({"metadata": {"name": noise(253)}, "spec": spec})).unwrap();
    object.validate().unwrap();
    let extras: PartitionSpec = serde_json::from_value(extras).unwrap();
    let partition = hpcq_api::Partition::new("batch", extras.clone()).validate().unwrap();
    let (job, user) = (JobRecord::new(TASK.job, object, Instant(0)), Name::from("user-a"));
    let site = extras.environment.clone().unwrap_or_default();
    let users = HashMap::from([(user.clone(), Identity::read(&user, &BTreeMap::new()))]);
    let environment =
        Tenancy { users, site, ..Tenancy::default() }.job_environment(&user, 7, &job.spec, &Route::default()).unwrap();
    let head = node().agent_pins().named(&shares[0].node);
    let chart = crate::Chart { priority_class: Some("hpcq".into()), ..Default::default() };
    let context = StartContext {
        neighbours: &[],
        snapshot: &Snapshot { nodes: [(shares[0].node.clone(), head)].into(), ..Snapshot::default() },
        settings,
        partition: &partition,
        extras: &extras,
        nodes: &[("n1".into(), NodeView::of(Default::default()))].into(),
        reports: &[("n1".into(), report)].into(),
        installation: &Installation { launcher_image: "hpcq".into(), chart, ..Installation::default() },
    };
    let attempt = AttemptRecord {
        job_uid: noise(36),
        id: AttemptId { task: TASK, number: u32::MAX },
        terms: terms.clone(),
        pods: shares.len() as u32,
        ..AttemptRecord::default()
    };
    let start = Start { task: TASK, terms, shares };
    let blueprint = Blueprint::new(&job, &start, environment, &context);
    [0, attempt.pods - 1].map(|rank| {
        let share = start.shares[rank as usize].clone();
        let pod: Pod = serde_json::from_value(blueprint.pod(&attempt, rank, "", &share)).unwrap();
        (pod, Record { attempt: attempt.clone(), rank, share })
    })
}

fn on_two_nodes(spec: Value) -> [(Pod, Record); 2] {
    let shares = ["n1", "n2"].map(|node| Share { node: node.into(), tasks: 1, cpus: 1, ..Share::default() });
    pods(spec, json!({}), Terms::default(), shares.into())
}

fn init_variables(pod: &Pod) -> &[EnvVar] {
    pod.spec.as_ref().unwrap().init_containers.as_ref().unwrap()[0].env.as_ref().unwrap()
}

fn unpacked(pod: &Pod, prefix: &str) -> Vec<u8> {
    let variable = |name: &str| init_variables(pod).iter().find(|variable| variable.name == name)?.value.clone();
    packing::from_variables(prefix, variable).unwrap()
}

fn signal(name: String, number: i32) -> SentSignal {
    SentSignal { name, number, recipients: Recipients::Script }
}

/// The most that the controller can add to a running pod.
fn longest_orders() -> BTreeMap<String, String> {
    let control = Control {
        head_address: Some("ffff:ffff:ffff:ffff:ffff:ffff:255.255.255.255".into()),
        time_limit_seconds: Some(u64::MAX),
        preemption_warning: true,
        requeued: true,
        no_kill: true,
        given_up: true,
        left_after: Some(hpcq_types::Seconds::LONGEST),
        signals: metadata::signals_that_fit(&Vec::from_iter((0..2048).map(|it| signal(noise(55), 10 + it % 20)))),
        suspensions: Some(hpcq_protocol::launch::Suspensions {
            serial: u32::MAX,
            seconds: hpcq_types::Seconds(u64::MAX),
            stage: hpcq_protocol::launch::SuspensionStage::Freezing {
                ordered: Instant(i64::MAX),
                preemptor: Some(TASK),
            },
        }),
    };
    let cause = Cause::Preempted { by: TASK, requeue: false };
    let stop = Stop::at_once(cause, "a\u{1}\"\u{8a9e}".repeat(5000), Instant(i64::MAX));
    [(CONTROL_ANNOTATION.into(), json!(control).to_string()), (STOP_ANNOTATION.into(), stop.annotation())].into()
}

#[test]
fn labels_and_annotations_stay_under_4_kib_for_the_largest_job_on_the_largest_site() {
    let script = noise(128 << 10);
    let path = || format!("/{}", noise(4095));
    let mounts = Vec::from_iter((0..32).map(|_| json!({"mountPath": &path()[..1024], "secret": noise(253)})));
    let spec = json!({
        "script": script, "arguments": Vec::from_iter((0..4096).map(|_| noise(8))), "env": variables(1024, 32 << 10),
        "submitter": {"directory": path(), "script": path(), "host": noise(1024), "env": variables(1024, 64 << 10)},
        "jobName": noise(1024), "workingDir": path(), "output": path(), "error": path(), "input": path(),
        "mounts": mounts, "imagePullSecrets": Vec::from_iter((0..16).map(|_| noise(253))), "array": "4000000",
    });
    let of_site = json!({"env": variables(256, 8 << 10), "profile": noise(8 << 10)});
    let extras = json!({"pods": {"annotations": variables(32, 1 << 10)}, "environment": of_site});
    let name = || Name::from(noise(253));
    let terms = Terms {
        partition: name(),
        qos: Some(name()),
        account: name(),
        reservation: Some(name()),
        time_limit: Seconds::LONGEST,
        rate: Rate(u64::MAX),
        licenses: (0..16).map(|_| (noise(63).into(), u32::MAX)).collect(),
        ..Terms::default()
    };
    let mut shares = Vec::from_iter((0..5000).map(|it| Share { node: name(), tasks: it % 7 + 1, ..Share::default() }));
    let (cpus, numa_nodes) = ((1..2048).step_by(2).collect(), (1..256).step_by(2).collect());
    shares[0].layout = Some(Box::new(Layout { cpus, numa_nodes, ..Layout::default() }));
    shares[0].resources = (0..64).map(|_| (name(), 1)).collect();

    let [head, last] = pods(spec, extras, terms, shares);

    for (pod, record) in [&head, &last] {
        let size: usize = [pod.labels(), pod.annotations(), &longest_orders()].map(metadata::size).iter().sum();
        assert!(size < 4096, "{size} bytes: {:?}", pod.metadata);
        assert_eq!(Record::of(pod).as_ref(), Some(record));
        let values = init_variables(pod).iter().map(|variable| variable.value.as_ref().unwrap());
        assert!(values.clone().all(|value| value.len() < 127 << 10 && !value.contains('$')));
        // etcd takes 1.5 MiB in one request.
        assert!(json!(pod).to_string().len() < 1 << 20);
        let launch: Launch = serde_json::from_slice(&unpacked(pod, LAUNCH_VARIABLE)).unwrap();
        assert_eq!((launch.arguments.len(), launch.variables.len()), (4096, 1024));
    }
    assert_eq!((unpacked(&head.0, SCRIPT_VARIABLE), unpacked(&last.0, SCRIPT_VARIABLE)), (script.into(), vec![]));
    let masks = json!({"cpusMask": (["aaaaaaaa"; 64].join(",")), "memsMask": (["aaaaaaaa"; 8].join(","))});
    assert_eq!(head.0.annotations()[hpcq_api::nodes::CONFINE], masks.to_string());
}

#[test]
fn an_ordinary_pod_has_its_record_in_the_annotation_and_mounts_no_secret() {
    let [(pod, record), _] = on_two_nodes(json!({"script": "true"}));

    assert_eq!(serde_json::from_str::<Record>(&pod.annotations()[RECORD_ANNOTATION]).unwrap(), record);
    assert!(!json!(pod.spec.unwrap().volumes).to_string().contains("secret"));
}

#[test]
fn only_the_first_pod_mounts_the_script() {
    let (script, exported) = (format!("hpcq-script-{}", noise(40)), format!("hpcq-variables-{}", noise(40)));
    let payload = json!({"script": [script, script], "exported": [exported], "assigned": [exported]});

    let mounted = on_two_nodes(json!({"payload": payload})).map(|(pod, _)| {
        let volumes = json!(pod.spec.unwrap().volumes).to_string();
        [&script, &exported].map(|name| volumes.matches(&format!(r#""name":"{name}""#)).count())
    });

    assert_eq!(mounted, [[1, 1], [0, 1]]);
}

#[test]
fn a_burst_of_one_signal_does_not_crowd_out_another() {
    let sent = Vec::from_iter((0..64).map(|place| signal(format!("{place:027}"), if place == 0 { 12 } else { 10 })));

    let kept = metadata::signals_that_fit(&sent);

    assert_eq!(kept, [&sent[..1], &sent[52..]].concat());
}

#[test]
fn a_job_gets_user_namespaces_and_fuse_only_where_both_the_site_and_the_agent_offer_them() {
    let given = |settings: &str| {
        let shares = ["n1", "n2"].map(|node| Share { node: node.into(), tasks: 1, cpus: 1, ..Share::default() });
        let settings = Settings::from_yaml(settings).unwrap();
        json!(pods_under(&settings, json!({"script": "true"}), json!({}), Terms::default(), shares.into()).map(
            |(pod, _)| {
                let job = &json!(pod)["spec"]["containers"][0];
                json!([
                    job["securityContext"]["seccompProfile"]["localhostProfile"],
                    job["resources"]["limits"]["hpcq.io/fuse"]
                ])
            }
        ))
    };

    assert_eq!(given(""), json!([["hpcq/job.json", null], [null, null]]));
    assert_eq!(given("jobs: {userNamespaces: true}"), json!([["hpcq/job-user-namespaces.json", "1"], [null, null]]));
}
