//! What one user, or one change of policy, can put in etcd or on a node.

use hpcq_e2e::{Controller, Job, Tenant, eventually, get, kubectl, try_run, until};
use serde_json::{Value, json};

fn create(user: &Tenant, objects: Vec<Value>) -> Result<String, String> {
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    try_run(
        "kubectl",
        &["--as", &user.name, "-n", &user.name, "create", "--validate=false", "--filename=-"],
        &list.to_string(),
    )
}

fn job(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "hpcq.io/v1alpha1", "kind": "HpcJob", "metadata": {"name": name}, "spec": spec})
}

fn held(name: &str) -> Value {
    job(name, json!({"partition": "wide", "hold": true, "command": ["true"]}))
}

fn stored(user: &Tenant, path: &str) -> Vec<String> {
    let text = kubectl(&["get", "hpcjobs", "-n", &user.name, &format!("-o=jsonpath={{.items[*].{path}}}")]);
    text.split_whitespace().map(String::from).collect()
}

#[test]
fn a_user_at_a_limit_is_refused_before_anything_is_stored_and_a_node_keeps_few_finished_pods() {
    let user = Tenant::alone("bounds");
    let mut controller = Controller::borrowed_by(&user);
    controller.set(&["jobs.maxCountPerUser=3", "jobs.maxSizePerUser=16Mi", "jobs.keepFinishedPodsPerNode=2"]);
    let submit = || user.hpcq(&["sbatch", "-H", "-p", "wide", "--wrap", "true"]);
    let refusal = |words: &str| {
        let dry_run =
            || user.try_kubectl(&["create", "--dry-run=server", "--filename", "../manifests/jobs/hello.yaml"]);
        let _ = until(&format!("a refusal with {words:?}"), dry_run, |answer| {
            answer.as_ref().is_err_and(|error| error.contains(words))
        });
    };

    // Those that the API server takes before the controller has counted the others are rejected.
    let _ = create(&user, (0..5).map(|number| held(&format!("early-{number}"))).collect());
    refusal("has the 3 unfinished jobs that a user may have");
    let states = until(
        "every job to be judged",
        || stored(&user, "status.state"),
        |states| states.len() == stored(&user, "metadata.name").len(),
    );
    assert!(
        states.iter().filter(|state| *state == "Pending").count() == 3
            && states[3..].iter().all(|state| state == "Rejected"),
        "{states:?}"
    );
    let refused = submit().unwrap_err();
    assert!(refused.contains("job submit limit") && refused.contains("cancel some"), "{refused}");
    assert_eq!(kubectl(&["get", "secrets", "-n", &user.name, "-o=name"]), "");

    user.kubectl(&["delete", "hpcjobs", "--all"]);
    eventually("room for a job", submit);
    let array = user.submit("array", "{array: 1-5, nodeList: node-3, command: [echo, done]}");
    array.reaches("Completed");
    until("the oldest pods to go", || array.pods().len(), |count| *count == 2);

    let mut large = held("large");
    large["metadata"]["annotations"] = json!({"example.org/filler": "x".repeat(250_000)});
    large["spec"]["cancel"] = true.into();
    let numbered = |number| {
        large["metadata"]["name"] = format!("large-{number}").into();
        large.clone()
    };
    let _ = create(&user, (0..70).map(numbered).collect());
    refusal("fill the 16Mi that a user may store");
}

#[test]
fn a_users_own_secrets_are_bounded_and_cannot_pass_for_smaller_ones_of_a_job() {
    let user = Tenant::new("secrets");
    let secret = |metadata: Value| json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"data": "x".repeat(100)}});
    let payload = |name, bytes| {
        secret(json!({"name": name, "labels": {"hpcq.io/payload": "true"}, "annotations": {"hpcq.io/bytes": bytes}}))
    };
    assert!(create(&user, vec![payload("understated", "10")]).unwrap_err().contains("whose size is in the annotation"));

    create(&user, (0..100).map(|number| secret(json!({"name": format!("own-{number}")}))).collect()).unwrap();

    let one_more = || user.try_kubectl(&["create", "secret", "generic", "more", "--dry-run=server"]);
    let _ = until("a refusal", one_more, |answer| {
        answer.as_ref().is_err_and(|error| error.contains("100 Secrets of their own"))
    });
    create(&user, vec![payload("honest", "100")]).unwrap();
    assert!(user.try_kubectl(&["label", "secret", "honest", "hpcq.io/payload-"]).unwrap_err().contains("100 Secrets"));
}

#[test]
fn a_jobs_secrets_go_with_the_last_job_that_names_them_and_a_job_without_them_waits() {
    let user = Tenant::new("payloads");
    let submit =
        |script| user.hpcq(&["sbatch", "--parsable", "-H", "-p", "wide", "--export=NONE", "--wrap", script]).unwrap();
    let spec = |id: &str| {
        get(&["hpcjobs", "-n", &user.name, &format!("--field-selector=status.jobId={}", id.trim())])["items"][0].take()
    };
    let script = |job: &Value| format!("secret/{}", job["spec"]["payload"]["script"][0].as_str().unwrap());
    let name = |job: &Value| job["metadata"]["name"].as_str().unwrap().to_owned();
    let [first, second, alone, robbed] =
        ["echo shared", "echo shared", "echo alone", "echo robbed"].map(|script| spec(&submit(script)));
    assert_eq!(script(&first), script(&second));

    user.kubectl(&["delete", "hpcjobs", &name(&first), &name(&alone)]);
    user.kubectl(&["delete", &script(&robbed)]);

    let robbed = Job { tenant: &user, name: name(&robbed) };
    let secrets = until(
        "the unused Secret to go",
        || user.kubectl(&["get", "secrets", "-o=name"]),
        |all| !all.contains(&script(&alone)),
    );
    assert!(secrets.contains(&script(&second)), "{secrets}");
    robbed.edit("hold: false");
    assert!(robbed.waits_for("PayloadNotFound").contains("submit the job again"));
}

#[test]
fn a_change_of_policy_rewrites_only_the_head_of_a_long_queue_and_squeue_has_every_reason() {
    const JOBS: usize = 1300;
    let user = Tenant::alone("rewrites");
    let declare = |state: &str| {
        user.declare(
            "Partition",
            &user.name,
            &format!("{{state: {state}, nodeSelector: {{matchLabels: {{absent: x}}}}}}"),
        )
    };
    let reasons = |reason: &str| {
        let shown = || {
            user.hpcq(&["squeue", "--me", "-h", "-o%r"]).unwrap_or_default().lines().filter(|it| *it == reason).count()
        };
        until(&format!("every job to show {reason}"), shown, |count| *count == JOBS);
    };
    let stored_with = |reason: &str| stored(&user, "status.reason").iter().filter(|it| *it == reason).count();
    declare("Down");
    let spec = json!({"partition": user.name, "image": "any", "command": ["true"]});
    let numbered = |number: usize| job(&format!("j{number}"), spec.clone());
    create(&user, (0..1000).map(numbered).collect()).unwrap();
    // Until the user's home is bound that is each job's reason, and behind the head it would stay stored.
    Job { tenant: &user, name: "j0".into() }.waits_for("PartitionDown");
    create(&user, (1000..JOBS).map(numbered).collect()).unwrap();
    until("every first status", || stored_with("PartitionDown"), |count| *count == JOBS);

    declare("Up");

    reasons("PartitionConfig");
    until("the head's reasons to be stored", || stored_with("PartitionConfig"), |count| *count >= 1000);
    declare("Down");
    reasons("PartitionDown");
    until("the head's reasons to be stored again", || stored_with("PartitionDown"), |count| *count == JOBS);
    let versions = stored(&user, "metadata.resourceVersion");
    let mut versions: Vec<u64> = versions.iter().map(|version| version.parse().unwrap()).collect();
    versions.sort_unstable();
    let partition = get(&["partition", &user.name])["metadata"]["resourceVersion"].as_str().unwrap().parse().unwrap();
    assert!(versions.partition_point(|version| *version < partition) >= JOBS - 1000);
    // One request, since kubectl would delete them one by one.
    kubectl(&["delete", "--raw", &format!("/apis/hpcq.io/v1alpha1/namespaces/{}/hpcjobs", user.name)]);
}
