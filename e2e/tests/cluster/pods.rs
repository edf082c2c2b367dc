//! What a job finds in its pods.

use std::collections::BTreeSet;

use hpcq_e2e::{Job, Tenant, kubectl, until};

#[test]
fn a_job_runs_as_its_user_in_a_guaranteed_pod_and_is_charged_by_the_kubelets_clock() {
    let user = Tenant::new("hello");
    let job = user.submit(
        "hello",
        r#"
        jobName: md run 3
        cpusPerTask: 2
        memory: 128Mi
        env: {GREETING: "$(HOME) $$ `id`"}
        script: |
          #!/bin/sh -e
          echo "who $(id -un) $USER $(id -u) $(hostname)"
          touch "$HOME/written"
          echo "shm $(df -k /dev/shm | awk 'END {print $2}')"
          env
          sleep 2
        "#,
    );

    user.kubectl(&["wait", "hpcjob/hello", "--for=condition=Complete", "--timeout=180s"]);

    let (status, log, pod, name) = (job.status(), job.log(), job.pods().remove(0), &user.name);
    let node = pod["spec"]["nodeName"].as_str().unwrap();
    for line in [
        format!("who {name} {name} 1000 {node}"),
        "shm 131072".into(),
        "GREETING=$(HOME) $$ `id`".into(),
        "NVIDIA_VISIBLE_DEVICES=void".into(),
        format!("SLURM_JOB_ID={}", status["jobId"]),
        "SLURM_JOB_NAME=md run 3".into(),
        format!("SLURM_JOB_ACCOUNT={name}"),
        format!("SLURM_JOB_NODELIST={node}"),
        "SLURM_CPUS_PER_TASK=2".into(),
        "SLURM_MEM_PER_NODE=128".into(),
    ] {
        assert!(log.lines().any(|printed| printed == line), "no line {line:?} in\n{log}");
    }
    assert_eq!(
        (&pod["status"]["qosClass"], &pod["metadata"]["labels"]["hpcq.io/attempt"]),
        (&"Guaranteed".into(), &"1".into())
    );
    assert_eq!((&status["exitCode"], &status["attempt"], &status["billing"]), (&0.into(), &1.into(), &2.into()));
    let (started, ended) = job.spans()[0];
    assert_eq!(user.settled_core_seconds(), 2 * (ended - started));
    assert_eq!(user.balance()["usageByUser"][0]["namespace"], name.as_str());
    until(
        "an event",
        || user.kubectl(&["get", "events", "--field-selector=reason=Completed"]),
        |events| events.contains("hello"),
    );
}

#[test]
fn the_tasks_of_a_two_node_job_reach_each_other_by_name() {
    let user = Tenant::new("two-nodes");
    let job = user.submit(
        "ring",
        r#"
        nodes: 2
        command:
          - sh
          - -ec
          - |
            mkdir /tmp/www; echo "$SLURM_PROCID on $(hostname)" >/tmp/www/who
            httpd -p 8000 -h /tmp/www
            for peer in node-2 node-3; do
              until answer=$(wget -qO- "http://$peer:8000/who"); do sleep 0.2; done
              echo "$SLURM_PROCID of $SLURM_JOB_NODELIST heard $answer"
            done
            sleep 1
        "#,
    );

    assert_eq!(job.reaches("Completed")["nodeList"], "node-[2-3]");

    let log = job.log();
    for (listener, speaker) in [(0, "0 on node-2"), (0, "1 on node-3"), (1, "0 on node-2"), (1, "1 on node-3")] {
        assert!(log.contains(&format!("{listener} of node-[2-3] heard {speaker}")), "{log}");
    }
    let spans = job.spans();
    let (last_start, last_end) = (spans[0].0.max(spans[1].0), spans[0].1.max(spans[1].1));
    assert_eq!(user.settled_core_seconds(), 2 * (last_end - last_start));
}

#[test]
fn a_job_gets_its_gpu_from_the_device_plugin_and_pays_for_its_share_of_the_node() {
    let user = Tenant::new("gpu");
    let job = user.submit("gpu", "{gpus: {perNode: 1, type: standin}, script: 'echo \"got $STANDIN_GPUS.\"'}");

    let status = job.reaches("Completed");

    let log = job.log();
    assert!(log.starts_with("got ") && log != "got .\n" && !log.contains(','), "{log}");
    assert_eq!(job.pods()[0]["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/gpu"], "1");
    // One of the node's two GPUs is half of its nine cores.
    assert_eq!(status["billing"], 4.5);
}

fn allowed_cpus(namespace: &str, pod: &str) -> BTreeSet<u32> {
    let line = kubectl(&["exec", "-n", namespace, pod, "--", "grep", "Cpus_allowed_list", "/proc/1/status"]);
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        first.parse().unwrap()..=last.parse().unwrap()
    };
    line.split_whitespace().last().unwrap().split(',').flat_map(range).collect()
}

#[test]
fn a_jobs_cpus_are_its_own_and_no_other_pods() {
    let user = Tenant::new("pinned");
    let neighbour = &format!("{}-neighbour", user.name);
    let placed = r#"--overrides={"spec": {"nodeName": "node-1", "terminationGracePeriodSeconds": 0}}"#;
    kubectl(&["run", "-n", "default", neighbour, "--image=localhost/busybox:1", placed, "--", "sleep", "600"]);
    kubectl(&["wait", "-n", "default", "pod", neighbour, "--for=condition=Ready", "--timeout=180s"]);

    let job = user.submit("pinned", &format!("partition: default\n{}", Job::GATED));
    job.reaches("Running");

    let own = allowed_cpus(&user.name, job.pods()[0]["metadata"]["name"].as_str().unwrap());
    assert_eq!(own.len(), 1, "{own:?}");
    until("the neighbour to be moved off", || allowed_cpus("default", neighbour), |shared| shared.is_disjoint(&own));
    kubectl(&["delete", "-n", "default", "pod", neighbour]);
}

#[test]
fn a_user_can_neither_make_pods_nor_write_a_status() {
    let user = Tenant::new("rights");
    let job = user.submit("own", Job::GATED);
    job.reaches("Running");
    let pod = job.pods()[0]["metadata"]["name"].as_str().unwrap().to_owned();

    for refused in [
        user.try_kubectl(&["run", "plain", "--image=localhost/busybox:1"]),
        user.try_kubectl(&["patch", "pod", &pod, "--type=merge", r#"--patch={"metadata": {"finalizers": null}}"#]),
        user.try_kubectl(&["get", "configmaps", "--namespace=hpcq-system"]),
        user.hpcq(&["extend", "own", "+1h"]),
    ] {
        assert!(refused.as_ref().is_err_and(|error| error.to_lowercase().contains("forbidden")), "{refused:?}");
    }
}

#[test]
fn a_script_that_was_saved_on_windows_runs() {
    let user = Tenant::new("windows");
    let job = user.submit("saved", r##"script: "\uFEFF#!/bin/sh\r\nif true; then\r\n  echo clean\r\nfi\r\n""##);

    job.reaches("Completed");

    assert!(job.log().lines().any(|line| line == "clean"), "{}", job.log());
}
