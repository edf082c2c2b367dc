//! Identities, mounts and profiles.

use hpcq_e2e::{Job, Tenant, cluster, get, hpcq, kubectl, repository, try_run, until};
use serde_json::{Value, json};

/// The account `confined` as it is shipped.
fn confined_account() -> Value {
    let text = std::fs::read_to_string(repository("manifests/sites/cortex/site.yaml")).unwrap();
    let mut objects = text.split("\n---\n").map(|object| serde_yaml::from_str::<Value>(object).unwrap());
    objects.find(|object| object["metadata"]["name"] == "confined").unwrap()["spec"].clone()
}

fn apply(object: &Value) {
    try_run("kubectl", &["apply", "--filename=-"], &object.to_string()).unwrap();
}

/// A class named as the user that binds late, with a volume of root's on node-3 for each name.
fn local_volumes(user: &Tenant, names: &[&str]) {
    let (binding, provisioner) = ("WaitForFirstConsumer", "kubernetes.io/no-provisioner");
    apply(&json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": user.name},
        "provisioner": provisioner, "volumeBindingMode": binding}));
    for name in names.iter().map(|name| format!("{}-{name}", user.name)) {
        let path = format!("/var/lib/{name}");
        cluster(&["on", "node-3", "mkdir", &path]);
        let node =
            json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["node-3"]}]});
        apply(&json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": {
            "storageClassName": user.name, "capacity": {"storage": "32Gi"}, "accessModes": ["ReadWriteOnce"],
            "local": {"path": path}, "nodeAffinity": {"required": {"nodeSelectorTerms": [node]}},
        }}));
    }
}

#[test]
fn cortexs_confined_user_has_their_uid_home_modules_and_limits() {
    cluster(&["install", "lmod"]);
    let user = Tenant::new("cortex");
    local_volumes(&user, &["first", "second"]);
    let mut account = confined_account();
    (account["namespaces"], account["users"]) = (json!([user.name]), json!([]));
    let environment = &mut account["environment"];
    (environment["containerDisk"], environment["env"]) = ("96Mi".into(), json!({"SCRATCH": "/data/{user}"}));
    environment["profile"] = ". /usr/share/lmod/lmod/init/sh; export MODULEPATH=$HOME/modules".into();
    let mounts = environment["mounts"].as_array_mut().unwrap();
    mounts.iter_mut().for_each(|mount| mount["provision"]["storageClass"] = user.name.as_str().into());
    // The machine's own software stands in for a shared file system.
    for (name, path) in [("usr", "/usr"), ("lib", "/lib"), ("lib64", "/lib64"), ("alternatives", "/etc/alternatives")] {
        mounts.push(json!({"name": name, "mountPath": path, "readOnly": true, "provision": {"hostPath": path}}));
    }
    // This Account has no budget, which shows when the controller has taken it in.
    let has_budget = || user.balance()["remainingCoreHours"].is_number();
    until("the first Account to be known", has_budget, |has| *has);
    user.declare("Account", &user.name, &account.to_string());
    until("the confined Account to be known", has_budget, |has| !has);

    let first = user.submit("first", &json!({"script": FIRST}).to_string());
    assert!(first.waits_for("ClaimNotFound").contains("hpcq user add"));
    hpcq(&["user", "add", "user_b", "-n", &user.name, "--adopt", "--share-uid", "--uid=2002", "--groups=lab=3001"]);

    assert_eq!(first.reaches("Completed")["nodeList"], "node-3");
    assert_eq!(first.log(), "2002 2002 user_b lab /home/user_b /data/user_b\nread-only\n");
    let module =
        user.submit("module", &json!({"script": "#!/usr/bin/bash\nmodule load solver && echo $SOLVER"}).to_string());
    let filler = user.submit("filler", "{script: 'dd if=/dev/zero of=/tmp/full bs=1M count=128; sleep 600'}");
    module.reaches("Completed");
    assert_eq!(module.log(), "3.1\n");

    let on_gpu = "{gpus: {perNode: 1}, script: 'true'}";
    user.submit("ungranted", on_gpu).reaches("Rejected");
    account["users"] = json!([{"namespace": user.name, "perUser": {"gpus": 1}}]);
    user.declare("Account", &user.name, &account.to_string());
    user.submit("granted", on_gpu).reaches("Completed");
    assert_eq!(filler.reaches("Failed")["reason"], "DiskLimit");
}

const FIRST: &str = r#"echo $(id -u) $(id -g) $(id -un) $(id -Gn | cut -d ' ' -f 2) $PWD $SCRATCH
mkdir -p modules/solver && echo 'setenv("SOLVER", "3.1")' >modules/solver/3.1.lua && touch $SCRATCH/result
grep -q ' /usr .*\bro\b' /proc/mounts && echo read-only"#;

#[test]
fn each_node_has_an_empty_scratch_directory_and_a_job_that_outgrows_its_size_ends() {
    let user = Tenant::new("scratch");
    let filler =
        user.submit("fills", "{tmp: 16Mi, script: 'dd if=/dev/zero of=$SLURM_TMPDIR/full bs=1M count=24; sleep 600'}");
    let script = r#"touch $SLURM_TMPDIR/first; srun sh -c 'echo $(hostname) $(stat -c %a $SLURM_TMPDIR) $(ls $SLURM_TMPDIR)' | sort"#;

    let job = user.submit("plain", &json!({"nodes": 2, "script": script}).to_string());

    job.reaches("Completed");
    assert_eq!(job.log(), "node-2 700 first\nnode-3 700\n");
    let volumes = format!("/var/lib/kubelet/pods/{}/volumes", job.pods()[0]["metadata"]["uid"].as_str().unwrap());
    let left = || cluster(&["on", "node-2", "sh", "-c", &format!("find {volumes} -name first 2>/dev/null; true")]);
    until("the scratch directory to be removed", left, String::is_empty);
    let status = filler.reaches("Failed");
    assert_eq!(status["reason"], "DiskLimit");
    assert!(status["message"].as_str().unwrap().contains("ask for more with --tmp"), "{status}");
    assert_eq!(filler.pods()[0]["spec"]["containers"][0]["resources"]["requests"]["ephemeral-storage"], "16777216");
}

#[test]
fn a_job_mounts_its_own_secrets_and_config_maps_and_fails_at_once_without_them() {
    let user = Tenant::new("mounts");
    user.kubectl(&["create", "secret", "generic", "key", "--from-literal=word=open"]);
    user.kubectl(&["create", "configmap", "input", "--from-literal=steps=12"]);
    let mounts = "[{mountPath: /key, secret: key}, {mountPath: /etc/steps, configMap: input, subPath: steps}]";

    let job = user
        .submit("reads", &format!("{{mounts: {mounts}, imagePullSecrets: [key], script: 'cat /key/word /etc/steps'}}"));
    let lacking = user.submit("lacks", "{mounts: [{mountPath: /key, secret: typo}], script: 'echo ran'}");

    job.reaches("Completed");
    assert_eq!((job.log().trim(), &job.pods()[0]["spec"]["imagePullSecrets"]), ("open12", &json!([{"name": "key"}])));
    assert!(lacking.reaches("Failed")["message"].as_str().unwrap().contains("secret typo"));
}

#[test]
fn a_provisioner_is_told_the_node_of_a_late_claim() {
    let user = Tenant::new("late");
    apply(&json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": user.name},
        "provisioner": "lab.hpcq.io/test", "volumeBindingMode": "WaitForFirstConsumer"}));
    let wanted = json!({"storageClassName": user.name, "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    apply(
        &json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data", "namespace": user.name}, "spec": wanted}),
    );
    let mounts = "mounts: [{mountPath: /data, claim: data}]";

    let wide = user.submit("wide", &format!("{mounts}\nnodes: 2\n{}", Job::GATED));
    let job = user.submit("narrow", &format!("{mounts}\nscript: ls /data"));

    assert!(wide.waits_for("InvalidMount").contains("one node only"));
    let selected = || {
        get(&["pvc", "data", "-n", &user.name])["metadata"]["annotations"]["volume.kubernetes.io/selected-node"].clone()
    };
    let node = hpcq_e2e::until("a node to be selected", selected, Value::is_string);
    assert_eq!(node, job.reaches("Starting")["nodeList"]);
    job.edit("cancel: true");
    job.reaches("Cancelled");
    kubectl(&["delete", "storageclass", &user.name]);
}

#[test]
fn a_home_outlives_its_job_and_each_account_of_a_user_has_its_own_directory() {
    let user = Tenant::new("accounts");
    let (root, other) = (format!("/var/lib/shared/{}", user.name), format!("{}-b", user.name));
    cluster(&[
        "on",
        "node-2",
        "mkdir",
        "-p",
        "-m",
        "777",
        &format!("{root}/{}", user.name),
        &format!("{root}/{other}"),
    ]);
    let mounts =
        json!([{"name": "work", "mountPath": "/work", "provision": {"hostPath": format!("{root}/{{account}}")}}]);
    let shaped = json!({"matchLabels": {"lab.hpcq.io/pool": "shaped"}});
    let partition = json!({"nodeSelector": shaped, "allowUsers": [user.name], "environment": {"mounts": mounts}, "defaults": {"image": "localhost/busybox:1"}});
    user.declare("Partition", &user.name, &partition.to_string());
    hpcq(&["user", "add", &user.name, "--adopt", "--share-uid", "--uid=2045", "--subject", &user.name]);
    user.declare("Account", &other, &json!({"namespaces": [user.name]}).to_string());

    for (name, account, node) in [("first", &user.name, "node-2"), ("second", &other, "node-3")] {
        let script = "echo $SLURM_JOB_ACCOUNT | tee -a /work/written >>$HOME/kept";
        let spec = json!({"partition": user.name, "account": account, "nodeList": node, "script": script});
        user.submit(name, &spec.to_string()).reaches("Completed");
    }

    let read = |path: String| cluster(&["on", "node-1", "cat", &path]);
    for account in [&user.name, &other] {
        assert_eq!(read(format!("{root}/{account}/written")), format!("{account}\n"));
    }
    assert_eq!(read(format!("/var/lib/shared/home/{}/kept", user.name)), format!("{}\n{other}\n", user.name));
}
