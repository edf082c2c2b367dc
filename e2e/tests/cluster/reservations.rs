//! Reservations that repeat and choose their nodes, node weights, and partitions that oversubscribe.

use hpcq_e2e::{Job, Part, Tenant, finally, get, kubectl, try_kubectl, until};
use serde_json::json;

#[test]
fn a_daily_reservation_takes_the_lightest_node_draws_in_jobs_and_replaces_a_drained_node() {
    let user = Tenant::with(Part::ShapedNodes, "daily");
    let name = &user.name;
    let weights = || user.hpcq(&["sinfo", "-h", "-N", "-p", "wide", "-o", "%N=%w"]).unwrap_or_else(|error| error);
    let chosen = || get(&["reservation", name])["status"]["nodes"].clone();
    let work = || {
        kubectl(&["label", "--overwrite", "node", "node-2", "hpcq.io/weight=5"]);
        until("the weight", weights, |listed| listed.contains("node-2=5"));
        // The third occurrence is under way.
        let start = jiff::Timestamp::from_second(jiff::Timestamp::now().as_second() - 2 * 86_400 - 600).unwrap();
        let spec = json!({
            "start": start, "duration": "2h", "repeat": "Daily", "timeZone": "Asia/Tokyo",
            "nodeCount": 1, "partition": "wide", "users": [name], "magnetic": true,
        });
        user.declare("Reservation", name, &spec.to_string());
        until("its node", chosen, |nodes| *nodes == json!(["node-3"]));

        let drawn = user.submit("drawn", "script: 'echo in $SLURM_JOB_RESERVATION'");
        let long = user.submit("long", "{nodes: 2, time: 23h, cpusPerTask: 1, script: 'true'}");
        assert_eq!(drawn.reaches("Completed")["nodeList"], "node-3");
        drawn.prints(&format!("in {name}"));
        assert!(long.waits_for("ReqNodeNotAvail").contains("which repeats"));
        let shown = user.hpcq(&["scontrol", "show", "reservation", name]).unwrap();
        assert!(
            ["Nodes=node-3 NodeCnt=1 ", " Flags=DAILY,MAGNETIC\n", "=ACTIVE"].iter().all(|it| shown.contains(it)),
            "{shown}"
        );
        let grab =
            ["patch", "reservation", name, "--subresource=status", "--type=merge", "-p", r#"{"status":{"nodes":[]}}"#];
        assert!(user.try_kubectl(&grab).unwrap_err().contains("forbidden"));

        kubectl(&["annotate", "node", "node-3", "hpcq.io/drain=a fan failed"]);
        until("another node", chosen, |nodes| *nodes == json!(["node-2"]));
    };
    finally(work, || {
        let _ = try_kubectl(&["annotate", "node", "node-3", "hpcq.io/drain-"]);
        try_kubectl(&["label", "node", "node-2", "hpcq.io/weight-"])
    });
}

#[test]
fn a_kubelet_admits_two_oversubscribed_jobs_for_each_cpu_and_a_pinned_job_waits_for_them() {
    let user = Tenant::with(Part::ShapedNodes, "oversubscribed");
    let nodes = json!({"matchLabels": {"kubernetes.io/hostname": "node-2"}});
    let spec = json!({"nodeSelector": nodes, "oversubscribe": 2, "defaults": {"image": "localhost/busybox:1"}});
    user.declare("Partition", &user.name, &spec.to_string());
    let submit = |name| user.submit(name, &format!("{{partition: {}, cpusPerTask: 8, {}}}", user.name, Job::GATED));

    let sharers = ["first", "second"].map(submit);

    for job in &sharers {
        job.prints("started");
        // The static CPU manager would pin a Guaranteed pod.
        assert_eq!(job.pods()[0]["status"]["qosClass"], "Burstable");
    }
    let pinned = user.submit("pinned", "{nodeList: node-2, script: 'true'}");
    pinned.waits_for("Resources");
    sharers.iter().for_each(Job::open_gate);
    assert_eq!(pinned.reaches("Completed")["attempt"], 1);
}
