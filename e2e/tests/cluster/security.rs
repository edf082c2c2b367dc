//! What an ordinary user cannot do. Every attempt is made with a token of the user's own, never by impersonation.

pub mod member;

use hpcq_e2e::{Job, SYSTEM, Tenant, get, hpcq, kubectl, span, try_kubectl, until};
use member::{Credential, Member, Storage};
use serde_json::{Value, json};

const LIMIT: i64 = 3;
const KILL_GRACE: i64 = 30;

#[test]
fn a_user_gets_nothing_beyond_what_was_granted() {
    let (tenant, storage) = (Tenant::new("guard"), Storage::new());
    let (name, other) = (&tenant.name, &format!("{}-other", tenant.name));
    for account in [name, other] {
        tenant.declare("Account", account, &format!("{{environment: {}}}", storage.environment()));
    }
    tenant.declare("QOS", other, &format!("{{priority: 100, allowAccounts: [{other}]}}"));
    kubectl(&["delete", "rolebinding", "user", "-n", name]);
    let (user, victim) = (Member::add(name, 0, &storage), Member::add(other, 1, &storage));
    let job = |name: &str| Job { tenant: &tenant, name: name.into() };

    let stubborn = "trap '' TERM; kill -STOP 1; setsid sleep 600 & while :; do sleep 1; done";
    user.login.submit("stubborn", json!({"time": format!("{LIMIT}s"), "script": stubborn})).unwrap();
    victim.login.submit("private", json!({"script": "echo confidential | tee ~/notes /scratch/$USER/notes"})).unwrap();
    let disguise = json!({"USER": other, "HOME": format!("/home/{other}"), "SLURM_JOB_ACCOUNT": other});
    user.login.submit("own", json!({"env": disguise, "script": "sleep 600"})).unwrap();

    policy_is_not_the_users_to_choose(&user, other, &tenant);
    assert_eq!(job("own").reaches("Running")["account"], **name);
    let status = || get(&["hpcjob", "private", "-n", other])["status"].clone();
    let ending = until("the other user's job to end", status, |status| status["endTime"].is_string());
    assert_eq!(ending["state"], "Completed", "{ending}");
    let pod = job("own").pods().remove(0);
    let inside = |command: &str| user.login.shell(name_of(&pod), command);
    assert_eq!(inside("id -u").unwrap().trim(), user.uid.to_string());
    assert_eq!(
        inside("grep -E 'CapEff|NoNewPrivs' /proc/self/status | xargs").unwrap(),
        "CapEff: 0000000000000000 NoNewPrivs: 1\n"
    );
    assert_eq!(inside("echo $NVIDIA_VISIBLE_DEVICES $STANDIN_GPUS").unwrap(), "void\n");
    storage.on_a_node(&format!("test -s $0/{other}/notes; test -s $0/scratch/{other}/notes"));
    assert!(inside(&format!("cat /home/{other}/notes")).unwrap_err().contains("No such file"));
    assert!(inside(&format!("cat /scratch/{other}/notes")).unwrap_err().contains("Permission denied"));

    let token = inside("cat /var/run/secrets/kubernetes.io/serviceaccount/token").unwrap();
    let as_job = Credential::new(name, &token, &format!("system:serviceaccount:{name}:default"));
    let victims_pod = kubectl(&["get", "pods", "-n", other, "-o=jsonpath={.items[0].metadata.name}"]);
    for credential in [&user.login, &as_job] {
        nothing_of_hpcqs_can_be_changed(credential, name, name_of(&pod));
        nothing_of_another_users_can_be_read(credential, other, &victims_pod);
        no_volume_can_be_taken_or_grown(credential, other);
    }
    a_maker_of_pods_can_neither_forge_nor_release_a_jobs(&victim, &pod);

    user.login.run("delete hpcjob own --cascade=orphan").unwrap();
    job("stubborn").reaches("Timeout");
    let charged = tenant.settled_core_seconds();
    let ran = |name| job(name).pods().iter().map(span).map(|(started, ended)| ended - started).sum::<i64>();
    assert!(ran("stubborn") < LIMIT + KILL_GRACE + 15, "it ran for {} s", ran("stubborn"));
    assert_eq!(charged, ran("own") + ran("stubborn").min(LIMIT + KILL_GRACE));

    adding_a_user_again_mends_and_undoes_nothing(&user, &victim);
}

fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

#[track_caller]
fn refused(answer: Result<String, String>, cause: &str) {
    assert!(answer.as_ref().is_err_and(|error| error.contains(cause)), "expected {cause:?}, but got {answer:?}");
}

fn policy_is_not_the_users_to_choose(user: &Member, other: &str, tenant: &Tenant) {
    let with =
        |field: &str, value: Value| user.login.submit(&field.to_lowercase(), json!({"script": "true", field: value}));
    with("account", other.into()).unwrap();
    with("qos", other.into()).unwrap();
    refused(with("securityContext", json!({"runAsUser": 0})), "unknown field");
    refused(with("mounts", json!([{"mountPath": "/host", "hostPath": "/"}])), "unknown field");
    refused(with("env", json!({"NVIDIA_VISIBLE_DEVICES": "all"})), "must not set NVIDIA_VISIBLE_DEVICES");
    user.login
        .submit("remount", json!({"script": "true", "mounts": [{"mountPath": "/all", "claim": "scratch"}]}))
        .unwrap();
    Job { tenant, name: "remount".into() }.waits_for("InvalidMount");
    for name in ["account", "qos"] {
        let job = Job { tenant, name: name.into() };
        assert!(job.reaches("Rejected")["message"].as_str().unwrap().contains(other));
        assert_eq!(job.pods(), [] as [Value; 0]);
    }
}

fn nothing_of_hpcqs_can_be_changed(credential: &Credential, name: &str, pod: &str) {
    let patch = |object: &str, patch: Value| credential.run(&format!("patch {object} --type=merge --patch={patch}"));
    refused(patch("hpcjob/own --subresource=status", json!({"status": {"extendedTime": "9:00:00"}})), "Forbidden");
    refused(patch("hpcjob/own", json!({"spec": {"image": "other"}})), "cannot be changed");
    let larger = json!({"spec": {"gpus": {"perNode": 1}, "cpusPerTask": 2}});
    refused(patch("hpcjob/own", larger), "only while the job is Pending");
    refused(patch("hpcjob/own", json!({"spec": {"time": "9:00:00"}})), "only while the job is Pending");
    refused(patch(&format!("pod/{pod}"), json!({"metadata": {"finalizers": null}})), "Forbidden");
    refused(patch(&format!("account/{name}"), json!({"spec": {"budget": null}})), "Forbidden");
    for command in [
        format!("annotate namespace {name} --overwrite hpcq.io/uid=2"),
        format!("delete pod {pod} --force"),
        format!("delete configmap hpcq-ledger-{name} -n {SYSTEM}"),
        format!("delete namespace {name}"),
        "delete networkpolicy hpcq-jobs".into(),
        "run plain --image=localhost/busybox:1".into(),
        "create job plain --image=localhost/busybox:1".into(),
        format!("create rolebinding more --clusterrole=edit --serviceaccount={name}:default"),
    ] {
        refused(credential.run(&command).map_err(|error| error.to_lowercase()), "forbidden");
    }
    let metadata = json!({"name": "lasting", "annotations": {"kubernetes.io/service-account.name": "default"}});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "type": "kubernetes.io/service-account-token", "metadata": metadata});
    refused(credential.create(&secret), "never expires");
}

fn nothing_of_another_users_can_be_read(credential: &Credential, other: &str, pod: &str) {
    for command in ["get hpcjob private", "get secrets", &format!("get pod {pod}"), &format!("logs {pod}")] {
        refused(credential.run(&format!("-n {other} {command}")), "Forbidden");
    }
    let queue = credential.hpcq(&["api", "/v1/jobs"]).unwrap();
    assert!(queue.contains("\"own\"") && !queue.contains("sleep 600"), "{queue}");
}

fn no_volume_can_be_taken_or_grown(credential: &Credential, other: &str) {
    let claim = |annotations: Value, fields: Value| {
        let mut spec = json!({"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Mi"}}});
        spec.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        let metadata = json!({"name": "mine", "annotations": annotations});
        credential
            .create(&json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec}))
    };
    let class = json!({"storageClassName": "absent"});
    refused(
        claim(json!({}), json!({"storageClassName": "absent", "volumeName": format!("hpcq-{other}.home")})),
        "no volumeName",
    );
    refused(claim(json!({}), json!({"storageClassName": ""})), "must name a storageClassName");
    refused(claim(json!({"volume.beta.kubernetes.io/storage-class": ""}), class.clone()), "only Kubernetes");
    claim(json!({}), class).unwrap();
    refused(credential.run(r#"patch pvc mine --patch={"spec":{"volumeName":"any"}}"#), "no volumeName");
    credential.run("delete pvc mine --wait=false").unwrap();

    let grow = r#"patch pvc home --patch={"spec":{"resources":{"requests":{"storage":"1Ti"}}}}"#;
    refused(credential.run(grow), "orbidden");
    for command in ["delete pvc home", "label pvc home hpcq.io/provided-"] {
        refused(credential.run(command), "that the site provides");
    }
    let spec = json!({"accessModes": ["ReadWriteMany"], "capacity": {"storage": "1Mi"}, "hostPath": {"path": "/"}});
    let volume = json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "host"}, "spec": spec});
    refused(credential.create(&volume), "Forbidden");
    until("the claim to go", || credential.run("get pvc mine"), Result::is_err).unwrap_err();
}

/// Such as an operator, or the garbage collector.
fn a_maker_of_pods_can_neither_forge_nor_release_a_jobs(maker: &Member, pod: &Value) {
    let (namespace, name) = (pod["metadata"]["namespace"].as_str().unwrap(), name_of(pod));
    kubectl(&["create", "rolebinding", "maker", "-n", namespace, "--clusterrole=edit", "--user", &maker.subject]);
    let maker = Credential { namespace: namespace.into(), ..maker.login.clone() };
    until("the role", || maker.run("get pods"), Result::is_ok).unwrap();
    let copy = |metadata: Value| {
        maker.create(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod["spec"]}))
    };
    let record = json!({"hpcq.io/record": pod["metadata"]["annotations"]["hpcq.io/record"]});

    refused(copy(json!({"name": "forged", "annotations": record})), "only hpcq's controller");
    refused(copy(json!({"name": "forged", "annotations": {"hpcq.io/confine": "{}"}})), "only hpcq's controller");
    for command in [
        format!("annotate pod {name} hpcq.io/record-"),
        format!("annotate pod {name} --overwrite hpcq.io/control={{}}"),
        format!("label pod {name} hpcq.io/job-"),
        format!("set image pod/{name} job=localhost/other:1"),
        format!(r#"patch pod {name} --type=merge --patch={{"metadata":{{"finalizers":null}}}}"#),
    ] {
        refused(maker.run(&command), "only hpcq's controller");
    }
    maker.run(&format!("annotate pod {name} example.org/note=harmless")).unwrap();
    let owners =
        format!(r#"patch pod {name} --dry-run=server --type=merge --patch={{"metadata":{{"ownerReferences":null}}}}"#);
    maker.run(&owners).unwrap();
    let plain = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "plain"}, "spec": pod["spec"]});
    maker.run_with("create --dry-run=server --filename=-", &plain.to_string()).unwrap();
    kubectl(&["delete", "rolebinding", "maker", "-n", namespace]);
}

fn adding_a_user_again_mends_and_undoes_nothing(user: &Member, victim: &Member) {
    let name = &user.login.namespace;
    let before = get(&["namespace", name])["metadata"]["annotations"].clone();
    // Even a finished pod keeps its claims.
    kubectl(&["delete", "hpcjobs,pods", "--all", "-n", name]);
    kubectl(&["delete", "pvc", "home", "-n", name]);

    hpcq(&["user", "add", name]);

    assert_eq!(get(&["namespace", name])["metadata"]["annotations"], before);
    user.login.run("wait pvc/home --for=jsonpath={.status.phase}=Bound --timeout=180s").unwrap();
    let same_uid = hpcq_e2e::try_run("hpcq", &["user", "add", name, "--uid", &victim.uid.to_string()], "");
    refused(same_uid, "could read each other's files");
}

#[test]
fn an_account_manager_changes_members_and_nothing_else() {
    let manager = Tenant::new("manager");
    let name = &manager.name;
    let limited =
        format!("{{namespaces: [{name}, b], budget: {{coreHours: 1}}, users: [{{namespace: b, maxTime: '1:00'}}]}}");
    manager.declare("Account", name, &limited);
    kubectl(&["create", "clusterrolebinding", name, "--clusterrole=hpcq-account-manager", "--user", name]);
    let change = |spec: Value| {
        manager.try_kubectl(&["patch", "account", name, "--type=merge", "--patch", &json!({"spec": spec}).to_string()])
    };
    until("the role", || change(json!({"namespaces": [name, "b", "c"]})), Result::is_ok).unwrap();

    let answers = [
        change(json!({"budget": {"coreHours": 2}})),
        change(json!({"budget": null})),
        change(json!({"parent": "richer"})),
        change(json!({"environment": {"profile": "true"}})),
        change(json!({"users": null})),
        change(json!({"namespaces": [name], "users": null})),
        change(json!({"users": [{"namespace": "b", "maxTime": "1:00", "defaultQos": "urgent"}]})),
        change(json!({"users": [{"namespace": "b", "maxTime": "1:00"}, {"namespace": "c", "maxTime": "9:00"}]})),
        change(json!({"users": [{"namespace": "c", "shares": 3}, {"namespace": "b", "maxTime": "1:00", "shares": 2}]})),
        change(json!({"users": [{"namespace": "b", "maxTime": "1:00", "budget": {"coreHours": 0.5}}]})),
        change(json!({"namespaces": [name, "b"], "users": [{"namespace": "b", "maxTime": "1:00"}]})),
    ];
    try_kubectl(&["delete", "clusterrolebinding", name]).unwrap();

    let (forbidden, allowed) = answers.split_at(8);
    forbidden.iter().for_each(|answer| refused(answer.clone(), "may change"));
    assert!(allowed.iter().all(Result::is_ok), "{allowed:?}");
}
