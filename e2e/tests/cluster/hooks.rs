//! An administrator's hooks and rules, and claims that follow their mounts, as a user meets them.

use hpcq_e2e::{Part, SYSTEM, Tenant, cluster, finally, get, hpcq, kubectl, run, try_kubectl, until};
use serde_json::{Value, json};

const IMAGE: &str = "localhost/busybox:1";

fn partition(user: &Tenant, mut spec: Value) {
    (spec["nodeSelector"], spec["defaults"]) =
        (json!({"matchLabels": {"lab.hpcq.io/pool": "shaped"}}), json!({"image": IMAGE}));
    user.declare("Partition", &user.name, &spec.to_string());
}

fn drain(node: &str) -> Option<String> {
    get(&["node", node])["metadata"]["annotations"]["hpcq.io/drain"].as_str().map(String::from)
}

#[test]
fn hooks_run_on_the_node_around_each_job_and_one_that_fails_drains_it() {
    let user = Tenant::with(Part::ShapedNodes, "hooks");
    let folder = format!("/var/lib/shared/{}", user.name);
    let on_node = |script: &str| cluster(&["on", "node-3", "sh", "-ec", script, &folder]);
    on_node("mkdir $0; touch $0/sick $0/log");
    let log = r#"echo "$SLURM_SCRIPT_CONTEXT $SLURMD_NODENAME $SLURM_JOB_USER $SLURM_JOB_UID $SLURM_JOB_NAME" >>log"#;
    let hook = |rest: &str| json!({"image": IMAGE, "hostAccess": true, "script": format!("set -eu; cd /host{folder}; {log}; {rest}")});
    let prolog = hook("if [ -e sick ]; then echo GPU 0 is gone; exit 7; fi");
    let epilog =
        hook(r#"until [ -e clean ] || [ -e sick ]; do sleep 0.2; done; echo "left $SLURM_JOB_EXIT_CODE2" >>log"#);
    let environment = json!({"taskProlog": {"script": "echo export FROM=prolog; echo print welcome"}});
    partition(&user, json!({"prolog": prolog, "epilog": epilog, "environment": environment}));
    let submit = |name, spec| {
        user.submit(name, &format!("{{partition: {}, nodeList: node-3, exclusive: true, {spec}}}", user.name))
    };
    let hook_pods = || kubectl(&["get", "pods", "-n", SYSTEM, "-l=hpcq.io/hook", "-o=name"]);

    let work = || {
        let first = submit("first", "jobName: '$(SLURM_JOB_UID) `id`', script: 'echo $FROM; exit 3'");
        let reason = until("node-3 to be drained", || drain("node-3"), Option::is_some).unwrap();
        assert_eq!(reason, format!("the prolog of job {} exited with code 7: GPU 0 is gone", first.id()));
        until("the epilog that follows it", || on_node("cat $0/log"), |log| log.contains("left"));
        assert_eq!((&first.reaches("Pending")["chargedCoreHours"], first.pods().len()), (&Value::Null, 0));
        assert!(
            user.try_kubectl(&["delete", "pods", "-n", SYSTEM, "-l=hpcq.io/hook"]).unwrap_err().contains("forbidden")
        );

        on_node("rm $0/sick; : >$0/log");
        kubectl(&["annotate", "node", "node-3", "hpcq.io/drain-"]);
        first.reaches("Failed");
        assert_eq!(first.log().trim(), "welcome\nprolog");
        let next = submit("next", "script: 'true'");
        next.waits_for("Resources");
        let told = format!("job {}, with its epilog, frees", first.id());
        until("its reason to name the epilog", || next.status()["message"].to_string(), |text| text.contains(&told));
        on_node("touch $0/clean");
        next.reaches("Completed");

        until("the hooks' pods to go", hook_pods, String::is_empty);
        let ran = |name, code| {
            let who = format!("node-3 {} 1000 {name}", user.name);
            format!("prolog_slurmd {who}\nepilog_slurmd {who}\nleft {code}:0")
        };
        assert_eq!(on_node("cat $0/log").trim(), format!("{}\n{}", ran("$(SLURM_JOB_UID) `id`", 3), ran("next", 0)));
    };
    finally(work, || {
        let _ = try_kubectl(&["delete", "partition", &user.name]);
        on_node("touch $0/clean");
        let _ = try_kubectl(&["annotate", "node", "node-3", "hpcq.io/drain-"]);
    });
    on_node("rm -r $0");
}

#[test]
fn a_submission_rule_binds_sbatch_manifests_and_edits_and_only_administrators_write_one() {
    let user = Tenant::new("rules");
    let name = user.name.as_str();
    let declare = |mut spec: Value| {
        spec["users"] = json!([name]);
        user.declare("SubmissionRule", name, &spec.to_string());
        let is_in_force = |rule: &Value| rule["status"]["observedGeneration"] == rule["metadata"]["generation"];
        until("the rule to be in force", || get(&["submissionrule", name]), is_in_force)
    };
    let refuse = json!([{"if": "job.minutes > 60", "messageExpression": "'at most an hour, ' + job.user"}]);
    declare(json!({"set": {"partition": "'wide'", "jobName": "'site-' + job.name"}, "refuse": refuse}));
    let message = format!("at most an hour, {name}");

    for flags in [&[][..], &["--test-only"]] {
        let error = user.hpcq(&[&["sbatch", "--time=2:00:00", "--wrap=true"], flags].concat()).unwrap_err();
        assert!(error.contains(&message), "{error}");
    }
    assert_eq!(user.submit("long", "{time: 2h, script: 'true'}").reaches("Rejected")["reason"], "SubmissionRule");
    let job =
        user.submit("md", "{partition: nowhere, hold: true, script: 'echo $SLURM_JOB_NAME $SLURM_JOB_PARTITION'}");
    job.waits_for("JobHeldUser");
    job.edit("{hold: false, time: 2h}");
    assert!(job.waits_for("SubmissionRule").contains(&message));
    job.edit("{time: 5m}");
    job.reaches("Completed");
    assert_eq!(job.log().trim(), "site-md wide");

    assert!(user.try_kubectl(&["delete", "submissionrule", name]).unwrap_err().contains("forbidden"));
    let forged = ["patch", "hpcjob", "md", "--subresource=status", "--type=merge", r#"-p={"status":{"rules":null}}"#];
    assert!(user.try_kubectl(&forged).unwrap_err().contains("forbidden"));
    let broken = declare(json!({"set": {"nice": "spec.nise"}}));
    assert!(broken["status"]["warnings"][0].as_str().unwrap().contains("set.nice: spec.nise is no field"), "{broken}");
    assert!(user.hpcq(&["sbatch", "--wrap=true"]).unwrap_err().contains("cannot be applied"));
}

#[test]
fn a_claim_grows_with_its_mount_or_says_why_it_does_not() {
    let user = Tenant::new("grow");
    let name = user.name.as_str();
    let mounting = |size: &str| {
        let mount = json!({"name": "work", "mountPath": "/work", "provision": {"storageClass": name, "size": size}});
        user.declare("Account", name, &json!({"namespaces": [name], "environment": {"mounts": [mount]}}).to_string());
    };
    let class = json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": name},
        "provisioner": "kubernetes.io/no-provisioner"});
    let volume = json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": {
        "storageClassName": name, "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteMany"], "hostPath": {"path": "/none"}}});
    let claim = || get(&["pvc", "work", "-n", name]);
    let outdated = || claim()["metadata"]["annotations"]["hpcq.io/outdated"].as_str().unwrap_or_default().to_owned();

    let work = || {
        [&class, &volume]
            .iter()
            .for_each(|object| drop(run("kubectl", &["apply", "--filename=-"], &object.to_string())));
        mounting("1Gi");
        hpcq(&["user", "add", name, "--uid", &(std::process::id() + 5_000_000).to_string()]);
        mounting("2Gi");
        until("the claim to say why", outdated, |reason| reason.contains("does not allow expansion"));

        kubectl(&["patch", "storageclass", name, r#"-p={"allowVolumeExpansion":true}"#]);
        until("the claim to grow", claim, |claim| claim["spec"]["resources"]["requests"]["storage"] == "2Gi");
        assert_eq!(outdated(), "");
    };
    let made = [format!("storageclass/{name}"), format!("pv/{name}"), format!("pv/hpcq-{name}.homes")];
    finally(work, || try_kubectl(&["delete", "--wait=false", &made[0], &made[1], &made[2]]));
}
