//! An installation's life: an upgrade, a drained node, a lost ledger, the doctor, and an uninstall.

use hpcq_e2e::{
    Controller, Job, SYSTEM, Server, Tenant, eventually, get, kubectl, repository, try_kubectl, try_run, until,
};
use serde_json::{Value, json};

const ADMINISTRATOR: &str = "administrator-a";

/// Installs the chart again as it was, when dropped or told to.
struct Release {
    values: String,
    changed: bool,
}

impl Release {
    fn borrow() -> Self {
        Self { values: helm(&["get", "values", "hpcq", "--output=json"], "").unwrap(), changed: false }
    }

    fn install(&self, chart: &str, options: &[&str]) -> Result<String, String> {
        let command = ["upgrade", "--install", "hpcq", chart, "--values=-", "--wait", "--timeout=180s"];
        helm(&[&command, options].concat(), &self.values)
    }

    fn put_back(&mut self) -> Result<String, String> {
        self.changed = false;
        self.install(&repository("charts/hpcq").to_string_lossy(), &[])
    }
}

impl Drop for Release {
    fn drop(&mut self) {
        if self.changed {
            eprintln!("putting the release back: {:?}", self.put_back());
            let _ = try_run("hpcq", &["node", "resume", "node-[2-3]"], "");
        }
    }
}

fn helm(arguments: &[&str], input: &str) -> Result<String, String> {
    try_run("helm", &[arguments, &["--namespace", SYSTEM]].concat(), input)
}

/// With no more rights than the chart's role gives. Returns whether it succeeded, and all that it printed.
fn administer(command: &str) -> (bool, String) {
    let mut config: Value =
        serde_json::from_str(&kubectl(&["config", "view", "--minify", "--flatten", "-o=json"])).unwrap();
    config["users"][0]["user"]["as"] = ADMINISTRATOR.into();
    let script = format!("KUBECONFIG=/dev/stdin hpcq {command} 2>&1; echo \"status $?\"");
    let output = try_run("sh", &["-c", &script], &config.to_string()).unwrap();
    (output.ends_with("status 0\n"), output)
}

#[track_caller]
fn succeeds(command: &str, words: &str) {
    let (succeeded, output) = administer(command);
    assert!(succeeded && output.contains(words), "hpcq {command}: {output}");
}

fn seconds_run(job: &Job) -> i64 {
    job.spans().iter().map(|(started, ended)| ended - started).sum()
}

#[test]
fn jobs_and_balances_survive_an_upgrade_a_lost_ledger_and_an_uninstall() {
    let (user, mut release) = (Tenant::alone("operate"), Release::borrow());
    let folder = std::env::temp_dir().join(&user.name);
    std::fs::create_dir(&folder).unwrap();
    let first = user.submit("first", "script: sleep 2");
    let running = user.submit("running", Job::GATED);
    let waiting = user.submit("waiting", &format!("dependency: afterok:{}\n{}", running.id(), Job::GATED));
    first.reaches("Completed");
    running.reaches("Running");
    waiting.waits_for("Dependency");
    let used = |seconds: i64| {
        let shown = || user.balance()["consumedCoreHours"].as_f64().map(|hours| (hours * 3600.0).round() as i64);
        until("the balance", shown, |shown| *shown == Some(seconds));
    };
    used(seconds_run(&first));

    upgrade_changes_no_job(&mut release, &folder.to_string_lossy(), &user, [&first, &running, &waiting]);
    the_doctor_finds_planted_faults(&user);

    let backup = folder.join("backup.json").display().to_string();
    succeeds(&format!("ledger backup {backup}"), "saved");
    assert!(!administer(&format!("ledger backup {backup}")).0, "a backup was overwritten");
    succeeds(&format!("history backup {backup}.history"), "saved");
    succeeds(&format!("history restore {backup}.history"), "restored");
    succeeds(&format!("ledger restore {backup}"), "holds all that the backup does");
    kubectl(&["delete", "configmap", "-n", SYSTEM, &format!("hpcq-ledger-{}", user.name), "hpcq-job-ids"]);
    assert!(administer("doctor").1.contains(&format!("ERROR    ledgers: account {} has used", user.name)));
    kubectl(&["delete", "pod", "-n", SYSTEM, &Controller::leader()]);
    used(0);

    succeeds("node drain 'node-[2-3]' --reason 'new cables'", "node-[2-3] drained");
    succeeds("node list --unavailable", "draining     1  new cables");
    running.open_gate();
    used({
        running.reaches("Completed");
        seconds_run(&running)
    });
    succeeds(&format!("ledger restore {backup}"), "added to the charges since the loss");
    let restored = seconds_run(&first) + seconds_run(&running);
    used(restored);
    assert!(
        !administer(&format!("ledger restore {backup}")).1.contains("Restarted"),
        "a second restore changed something"
    );
    assert_eq!(waiting.status()["state"], "Pending");
    succeeds("node resume node-2 node-3", "resumed");
    waiting.reaches("Running");

    uninstall_leaves_nothing_stuck(&mut release, &waiting, restored);
    std::fs::remove_dir_all(folder).unwrap();
}

/// To a chart whose Partition has one more field, and whose controller must be replaced.
fn upgrade_changes_no_job(release: &mut Release, folder: &str, user: &Tenant, jobs: [&Job; 3]) {
    try_run("cp", &["-r", &repository("charts/hpcq").to_string_lossy(), folder], "").unwrap();
    let (chart, field) =
        (format!("{folder}/hpcq"), "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties");
    let file = format!("{chart}/files/crds/partitions.yaml");
    let mut definition: Value = serde_yaml::from_str(&std::fs::read_to_string(&file).unwrap()).unwrap();
    definition.pointer_mut(field).unwrap()["later"] = json!({"type": "string"});
    std::fs::write(file, definition.to_string()).unwrap();
    let everything = || {
        let pods =
            |job: &Job| job.pods().iter().map(|pod| json!([pod["metadata"]["uid"], pod["status"]])).collect::<Vec<_>>();
        // The agent's report may still turn a planned placement into an observed one.
        let status = |job: &Job| {
            let mut status = job.status();
            status["placement"].take();
            status
        };
        (jobs.map(|job| (status(job), pods(job))), user.balance())
    };
    let (before, old_leader) = (everything(), Controller::leader());

    release.changed = true;
    let administrators = format!("--set-json=rbac.administrators={}", json!([{"kind": "User", "name": ADMINISTRATOR}]));
    release.install(&chart, &["--set=podLabels.upgraded=once", &administrators]).unwrap();

    until("a new leader", Controller::leader, |leader| *leader != old_leader);
    // Only a leader that has read everything numbers a job.
    user.submit("probe", "{hold: true, script: 'true'}").id();
    assert!(get(&["crd", "partitions.hpcq.io"]).pointer(field).unwrap()["later"].is_object());
    assert_eq!(everything(), before);
}

fn the_doctor_finds_planted_faults(user: &Tenant) {
    assert!(user.hpcq(&["doctor"]).unwrap_err().contains("needs the role hpcq-administrator"));
    let name = &user.name;
    eventually("a clean bill of health", || match administer("doctor") {
        (true, _) => Ok(()),
        (false, findings) => Err(findings),
    });
    kubectl(&["create", "rolebinding", "too-much", "-n", name, "--clusterrole=edit", "--user", name]);
    let mounts = "{mounts: [{name: data, mountPath: /data, provision: {storageClass: absent}}]}";
    user.declare("Partition", name, &format!("{{allowUsers: [{name}], allowQoses: [absent], environment: {mounts}}}"));

    let (passed, findings) = until("a warning", || administer("doctor"), |(_, text)| text.contains("QOS absent"));

    assert!(!passed);
    for words in [
        format!("User {name} can create pods in {name}"),
        format!("RoleBinding \"too-much/{name}\""),
        format!("{name}/data, which partition {name} mounts, is missing\n         To mend it: hpcq user add {name}\n"),
    ] {
        assert!(findings.contains(&words), "no {words:?} in {findings}");
    }
    kubectl(&["delete", "rolebinding", "too-much", "-n", name]);
    succeeds(&format!("user add {name} --uid 1000 --share-uid"), "persistentvolumeclaim/data applied");
    succeeds("doctor", "ok       ledgers");
}

fn uninstall_leaves_nothing_stuck(release: &mut Release, job: &Job, earlier: i64) {
    let user = job.tenant;
    let started = hpcq_e2e::seconds(&job.status()["startTime"]);
    until("the job to cost something", || jiff::Timestamp::now().as_second(), |now| *now > started + 1);

    helm(&["uninstall", "hpcq", "--wait", "--timeout=180s"], "").unwrap();

    assert_eq!(kubectl(&["get", "pods", "-n", &user.name, "-o=jsonpath={.items[*].metadata.finalizers}"]), "");
    assert!(!kubectl(&["get", "nodes", "-o=jsonpath={.items[*].metadata.annotations}"]).contains("hpcq.io/drain"));
    assert!(try_kubectl(&["get", "validatingadmissionpolicy", "hpcq-job-pods"]).is_err());
    let ledger = get(&["configmap", "-n", SYSTEM, &format!("hpcq-ledger-{}", user.name)]);
    let ledger: Value = serde_json::from_str(ledger["data"]["data.json"].as_str().unwrap()).unwrap();
    let charged = ledger["usage"]["consumed"].as_i64().unwrap() / 1000;
    assert!(charged > earlier, "{charged} core-seconds, and {earlier} before");

    assert!(!Server::is_behind(), "the server went before it had stored the stopped job");

    release.put_back().unwrap();

    assert_eq!(job.reaches("Running")["attempt"], 2);
    job.open_gate();
    job.reaches("Completed");
    assert_eq!(user.settled_core_seconds(), charged + seconds_run(job));
    // Two jobs ended before the uninstall, and this one had an attempt on each side of it.
    assert_eq!(Server::stores(user, 4).len(), 4);
}
