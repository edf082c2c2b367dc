//! A node crashes, and is back before it is declared lost.

use hpcq_e2e::{Tenant, finally, get, seconds, until};
use serde_json::json;

use crate::placement::node::ExtraNode;

#[test]
fn the_jobs_of_a_node_that_restarts_are_requeued_or_end_as_node_failures() {
    let user = Tenant::new("crash");
    let nodes = ["node-10", "node-11"].map(|name| ExtraNode::add(&user, name, "--shape 1x4x1 --label crash=yes"));
    let partition = json!({
        "nodeSelector": {"matchLabels": {"crash": "yes"}},
        "tolerations": [{"key": "lab.hpcq.io/extra", "operator": "Exists"}],
        "defaults": {"image": "localhost/busybox:1"},
    });
    user.declare("Partition", &user.name, &partition.to_string());
    let submit = |name, fields| {
        let script = "echo started; [ -n \"$SLURM_RESTART_COUNT\" ] || sleep 600";
        user.submit(name, &format!("{{partition: {}, script: '{script}', {fields}}}", user.name))
    };
    let (again, once) = (submit("again", "nodes: 2"), submit("once", "nodeList: node-11, requeue: false"));
    for job in [&again, &once] {
        job.prints("started");
        job.reaches("Running");
    }

    let started = seconds(&once.status()["startTime"]);
    // A kubelet can be ready before it has made its Lease.
    let leases = || get(&["leases", "-n", "kube-node-lease", "--field-selector=metadata.name=node-11"]);
    let last_heartbeat = || leases()["items"].get(0).map(|lease| seconds(&lease["spec"]["renewTime"]));
    until("a heartbeat during the job", last_heartbeat, |at| *at > Some(started));

    let srun = std::thread::scope(|scope| {
        let options = ["srun", "-p", &user.name, "-w", "node-11", "--mem=64M", "-J", "attended", "sleep", "600"];
        let user = &user;
        let srun = scope.spawn(move || user.hpcq(&options));
        let state = || user.hpcq(&["squeue", "-h", "-n", "attended", "-o%T"]);
        let _ = until("srun's job to run", state, |state| state.as_deref() == Ok("RUNNING\n"));
        nodes[1].undergo("power-off");
        let crashed = jiff::Timestamp::now().as_second();
        let down = || {
            // By then its other pod has failed, and nothing is known of the cause.
            again.reaches("Completing");
            until("two heartbeats to be missed", || jiff::Timestamp::now().as_second(), |now| *now > crashed + 11);
        };
        finally(down, || nodes[1].undergo("power-on"));
        srun.join().unwrap()
    });

    let failed = once.reaches("NodeFail");
    assert!(failed["message"].as_str().unwrap().contains("node-11") && failed["exitCode"].is_null(), "{failed}");
    assert_eq!(failed["chargedMilliCoreSeconds"].as_i64().unwrap_or(0), 0, "it is refunded: {failed}");
    assert!(srun.is_err());
    let listing = ["sacct", "-XnP", "-S", "now-1hour", "--name=attended,once", "-o", "State,ExitCode"];
    let ended = || user.hpcq(&listing).unwrap_or_default();
    until("both jobs to be recorded as Slurm does", ended, |lines| *lines == "NODE_FAIL|1:0\n".repeat(2));
    assert_eq!(again.reaches("Completed")["restartCount"], 1);
}
