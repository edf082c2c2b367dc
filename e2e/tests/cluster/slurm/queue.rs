//! The commands that show and change the queue, and those that reach into a job.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Stdio;

use hpcq_e2e::{Tenant, eventually, until};

use super::Login;

const SERVER: &str = "{comment: private-note, script: 'echo private-line; echo served > /tmp/page; \
    busybox httpd -p 8080 -h /tmp; until [ -e /tmp/open ]; do sleep 0.2; done; exit 3'}";

#[test]
fn a_user_watches_enters_changes_and_cancels_jobs() {
    let tenant = Tenant::new("queue");
    let (login, user) = (Login::new(&tenant), &tenant.name);
    let run = |line: &str| {
        let words: Vec<_> = line.split(' ').collect();
        login.run(words[0], &words[1..])
    };
    let output = |line: &str| {
        let (code, output, errors) = run(line);
        assert_eq!(code, 0, "{line}: {errors}");
        output
    };
    let shows = |line: &str, wanted: &str| until(line, || output(line), |seen| seen == wanted);
    let (server, array) =
        (tenant.submit("server", SERVER), tenant.submit("array", "{script: 'true', array: '1-3%2', begin: now+1h}"));
    let (id, array_id) = (server.id(), array.id());
    let follower = login.command("logs", &["-f", &id.to_string()]).stdout(Stdio::piped()).spawn().unwrap();
    let node = server.reaches("Running")["nodeList"].as_str().unwrap().to_owned();

    shows("squeue --me -ho %i|%t|%R", &format!("{array_id}_[1-3%2]|PD|(BeginTime)\n{id}|R|{node}\n"));
    assert!(
        output("squeue").starts_with("             JOBID PARTITION     NAME     USER ST       TIME  NODES NODELIST")
    );
    assert!(["mix\n", "alloc\n"].contains(&output(&format!("sinfo -hp wide -n {node} -o %t")).as_str()));
    assert!(output(&format!("scontrol show job {id}")).contains("\n   Comment=private-note\n"));
    assert!(output(&format!("scontrol show node {node}")).starts_with(&format!("NodeName={node} ")));
    assert!(output("scontrol show partition wide").contains("State=UP"));
    assert!(output("scontrol show config").contains("\nClusterName             = hpcq\n"));
    assert!(output("sprio -hw").starts_with("        Weights "));
    assert_eq!(output(&format!("sacctmgr -nPs list user {user} format=account")), format!("{user}\n"));
    let brief = tenant.submit("brief", &format!("{{script: 'exit 2', array: '4', nodeList: {node}}}")).id();
    assert_eq!(output("sshare -nPU -o User"), format!("{user}\n"));
    assert!(output("saldo -bn").split_whitespace().take(4).eq([user.as_str(), "-", "-", "100"]));

    output(&format!("scontrol update JobId={array_id} TimeLimit=+5 Nice=7"));
    output(&format!("scontrol uhold {array_id}"));
    shows(&format!("squeue -hj {array_id} -o %l|%y|%r"), "15:00|7|JobHeldUser\n");
    output(&format!("scontrol release {array_id}"));
    shows(&format!("squeue -hj {array_id} -o %r"), "BeginTime\n");
    let (code, _, errors) = run(&format!("scontrol update JobId={array_id}_2 Nice=9"));
    assert!(code == 1 && errors.contains("hpcq cannot"), "{errors}");
    output(&format!("scancel {array_id}"));

    let mut forward = login.command("forward", &["server", "0:8080"]).stdout(Stdio::piped()).spawn().unwrap();
    let announced = BufReader::new(forward.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    eventually("the job's page", || {
        let (mut page, mut connection) =
            (String::new(), TcpStream::connect(announced.split(' ').next().unwrap()).unwrap());
        let _ = connection.write_all(b"GET /page HTTP/1.0\r\n\r\n").and_then(|()| connection.read_to_string(&mut page));
        if page.ends_with("served\n") { Ok(()) } else { Err(page) }
    });
    let (code, seen, _) = login.run("shell", &["server", "--", "sh", "-c", "echo $SLURM_JOB_ID; exit 5"]);
    assert_eq!((code, seen), (5, format!("{id}\n")));
    server.open_gate();
    assert_eq!(
        String::from_utf8(follower.wait_with_output().unwrap().stdout).unwrap().matches("private-line\n").count(),
        1
    );
    assert!(forward.wait().unwrap().success());

    shows(&format!("sacct -nPbj {id}"), &format!("{id}|FAILED|3:0\n{id}.batch|FAILED|3:0\n"));
    let tasks: String = (1..=3).map(|index| format!("{array_id}_{index}|0:0\n")).collect();
    shows(&format!("sacct --array -nPj {array_id} -s CA -o JobID,ExitCode"), &tasks);
    // By default it lists only what ended after midnight, which may have just passed.
    shows("sacct -XnP -S now-1hour -o JobID,ExitCode,NodeList", &format!("{id}|3:0|{node}\n{brief}_4|2:0|{node}\n"));
    assert!(server.status()["message"].as_str().unwrap().contains("private-line"));
    let public = hpcq_e2e::hpcq(&["api", "/v1/history"]);
    assert!(public.contains(user) && !public.contains("private-"), "{public}");
}

#[test]
fn a_user_lists_signals_and_cancels_a_step_and_the_job_runs_on() {
    const STEPS: &str = r#"{time: 5, script: 'srun -J solver sh -c "trap \"echo got-usr1\" USR1; echo step-ready;
        while :; do sleep 0.2; done"; echo step-ended; until [ -e /tmp/open ]; do sleep 0.2; done'}"#;
    let tenant = Tenant::new("steps-seen");
    let stranger = tenant.another("steps-stranger");
    let (login, job) = (Login::new(&tenant), tenant.submit("steps", STEPS));
    let run = |login: &Login, line: &str| {
        let line = line.replace("ID", &job.id().to_string());
        let words: Vec<_> = line.split(' ').collect();
        login.run(words[0], &words[1..])
    };
    let output = |line: &str| {
        let (code, output, errors) = run(&login, line);
        assert_eq!(code, 0, "{line}: {errors}");
        output
    };
    job.prints("step-ready");
    job.reaches("Running");

    until(
        "the steps",
        || output("squeue -s -hj ID -o %i|%j"),
        |seen| *seen == format!("{0}.0|solver\n{0}.batch|batch\n", job.id()),
    );
    assert!(output("scontrol show step ID.0").contains(" Tasks=1 Name=solver "));
    assert!(output("scontrol write batch_script ID -").contains("srun -J solver"));
    let listed = output("scontrol listpids ID.0");
    let task = listed.lines().find(|line| line.split_whitespace().skip(2).eq(["0"; 3])).expect(&listed);
    let pids = output("sstat -inPj ID.0");
    assert!(pids.trim().split(['|', ',']).skip(2).any(|pid| Some(pid) == task.split(' ').next()), "{pids}");
    let shown: serde_json::Value = output("squeue --json -j ID").parse().unwrap();
    assert_eq!(shown["jobs"][0]["job_state"], serde_json::json!(["RUNNING"]));

    assert_eq!(run(&Login::new(&stranger), "scancel ID.0").0, 210);
    assert_eq!(run(&login, "scancel ID.9").0, 225);
    output("scontrol notify ID a note");
    job.prints("a note");
    output("scancel -s USR1 ID.0");
    job.prints("got-usr1");
    output("scancel ID.0");
    job.prints("step-ended");
    job.open_gate();
    job.reaches("Completed");
}
