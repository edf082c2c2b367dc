//! The ways that a job ends.

use hpcq_e2e::{Controller, Job, Tenant, hpcq, kubectl, launcher_seconds, seconds, until};

#[test]
fn exit_3_fails_the_job_and_status_names_the_task_its_node_and_its_last_lines() {
    let user = Tenant::new("exit");
    let job =
        user.submit("exit", "{nodes: 2, command: [sh, -c, '[ $SLURM_PROCID = 0 ] || { echo no input >&2; exit 3; }']}");

    user.kubectl(&["wait", "hpcjob/exit", "--for=condition=Failed", "--timeout=180s"]);

    let status = job.status();
    assert_eq!((&status["state"], &status["exitCode"]), (&"Failed".into(), &3.into()));
    assert_eq!(status["message"], "task 1 on node-3 exited with code 3\nno input");
}

#[test]
fn a_job_is_warned_before_its_time_limit_and_stopped_at_it() {
    let user = Tenant::new("limit");
    let job = user.submit(
        "limit",
        "{time: 15s, signal: 'B:USR1@7', script: 'trap \"echo warned\" USR1; while :; do sleep 0.2; done'}",
    );

    assert_eq!(job.reaches("Timeout")["reason"], "TimeLimit");

    let log = job.log();
    assert!(log.contains("warned") && log.contains("DUE TO TIME LIMIT"), "{log}");
    let (started, ended) = job.spans()[0];
    assert!(launcher_seconds(&job.pods()[0]) >= 15);
    assert_eq!(user.settled_core_seconds(), ended - started);
}

#[test]
fn the_controller_stops_a_job_whose_launcher_does_not_and_charges_only_limit_and_grace() {
    let user = Tenant::alone("overrun");
    let mut controller = Controller::borrowed_by(&user);
    controller.set(&["jobs.killGrace=1s"]);
    let job = user.submit("overrun", "{time: 25s, script: 'sleep 600'}");
    job.reaches("Running");

    // Only the controller writes this annotation, so the launcher believes it.
    let pod = job.pods()[0]["metadata"]["name"].as_str().unwrap().to_owned();
    kubectl(&["annotate", "-n", &user.name, "pod", &pod, r#"hpcq.io/control={"timeLimitSeconds":600}"#]);

    job.reaches("Timeout");
    assert_eq!(job.pods()[0]["spec"]["activeDeadlineSeconds"], 1);
    assert_eq!(user.settled_core_seconds(), 26);
}

#[test]
fn an_administrator_extends_a_running_job() {
    let user = Tenant::new("extend");
    let job = user.submit("long", "{time: 30s, script: 'sleep 38'}");
    job.reaches("Running");

    hpcq(&["extend", &job.id().to_string(), "+10m"]);

    assert_eq!(job.reaches("Completed")["timeLimit"], "10:30");
    let author = hpcq_e2e::kubectl(&["auth", "whoami", "-o=jsonpath={.status.userInfo.username}"]);
    let told = format!(r#"by {author}: extendedTime="10:30""#);
    hpcq_e2e::until("the history to have it", || hpcq(&["why", &job.id().to_string()]), |why| why.contains(&told));
}

#[test]
fn a_process_that_outgrows_the_memory_dies_alone_and_the_job_ends_with_slurms_code() {
    let user = Tenant::new("memory");
    let greedy = "dd if=/dev/zero of=/dev/null bs=256M count=1";
    // Each of the last is smaller than the launcher, which must live to report all the same.
    let script = format!(
        "{greedy}; echo script $?; srun {greedy}; echo step $?
        for each in $(seq 60); do dd if=/dev/zero of=/dev/null bs=1M count=2000 2>/dev/null & done; wait"
    );
    let job = user.submit("greedy", &serde_json::json!({"memory": "32Mi", "script": script}).to_string());
    let stopped = user.submit("stopped", &format!("{{memory: 32Mi, script: '{greedy}; echo after; sleep 600'}}"));

    let status = job.reaches("OutOfMemory");

    assert!(status["exitCode"] == 253 && status["message"].as_str().unwrap().contains("32 MiB"), "{status}");
    let log = job.log();
    for text in ["script 137\n", "task 0: Out Of Memory\n", "step 1\n", "oom_kill event"] {
        assert!(log.contains(text), "{text:?} is not in {log}");
    }
    stopped.prints("after");
    stopped.edit("cancel: true");
    stopped.reaches("Cancelled");
}

#[test]
fn a_cancelled_job_gets_term_and_keeps_its_record_its_log_and_its_charge() {
    let user = Tenant::new("cancel");
    let job = user.submit(
        "running",
        "script: 'trap \"echo saving; sleep 1; exit 0\" TERM; echo started; while :; do sleep 0.2; done'",
    );
    let held = user.submit("held", "{hold: true, script: 'true'}");
    job.prints("started");

    job.edit("cancel: true");
    held.edit("cancel: true");

    job.reaches("Cancelled");
    assert!(job.log().contains("saving"));
    let (started, ended) = job.spans()[0];
    assert_eq!(user.settled_core_seconds(), ended - started);
    assert!(held.reaches("Cancelled")["attempt"].is_null());
}

#[test]
fn a_deleted_job_is_stopped_and_charged_and_a_new_account_of_the_same_name_resets_nothing() {
    let user = Tenant::new("delete");
    let job = user.submit("doomed", "script: 'sleep 600'");
    // A charge counts from the start that the runtime notes, which may be later than the script's.
    let started = seconds(&job.reaches("Running")["startTime"]);
    until("the job to cost something", || jiff::Timestamp::now().as_second(), |now| *now >= started + 2);
    until("a commitment", || user.balance(), |balance| balance["committedCoreHours"].as_f64() > Some(0.16));

    user.kubectl(&["delete", "hpcjob", "doomed"]);

    until("its pod to go", || job.pods().len(), |count| *count == 0);
    let charged = user.settled_core_seconds();
    assert!(charged >= 2, "{charged}");
    kubectl(&["delete", "account", &user.name]);
    user.declare("Account", &user.name, "{}");
    assert_eq!(user.settled_core_seconds(), charged);
}

#[test]
fn finished_jobs_expire_with_their_pods_and_a_dependent_remembers_their_outcome() {
    let user = Tenant::alone("expiry");
    let mut controller = Controller::borrowed_by(&user);
    let first = user.submit("first", Job::GATED);
    let second = user.submit("second", "{dependency: 'afterok:first', hold: true, script: 'true'}");
    second.id();
    first.open_gate();
    first.reaches("Completed");

    controller.set(&["jobs.keepFinishedFor=2s"]);

    until("the job to expire", || user.kubectl(&["get", "hpcjobs", "-o=name"]), |jobs| !jobs.contains("first"));
    until("its pod to go", || first.pods().len(), |count| *count == 0);
    drop(controller);
    hpcq_e2e::cluster(&["kill-controller"]);
    second.edit("hold: false");
    second.reaches("Completed");
}
