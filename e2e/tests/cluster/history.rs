//! What is remembered of a job after it has gone.

mod access;
mod chart;
mod flood;
mod storage;

use hpcq_e2e::{Job, Server, Tenant, eventually, hpcq, kubectl, until};

const MIB: f64 = 1024.0 * 1024.0;

/// `command` is split at spaces.
fn run(user: &Tenant, command: &str) -> Result<String, String> {
    user.hpcq(&command.split(' ').collect::<Vec<_>>())
}

/// Waits until the command prints just this.
#[track_caller]
fn shows(user: &Tenant, command: &str, expected: &str) {
    until(command, || run(user, command), |printed| printed.as_deref() == Ok(expected)).unwrap();
}

/// Waits until the command prints these words.
#[track_caller]
fn mentions(user: &Tenant, command: &str, words: &str) -> String {
    until(command, || run(user, command), |printed| printed.as_ref().is_ok_and(|text| text.contains(words))).unwrap()
}

/// Straight from the server's pod, as another pod would ask. With a body it posts. Returns the status.
fn status_at(url: &str, token: &str, body: Option<&str>) -> u16 {
    let header = format!("X-Hpcq-Token: {}", token.trim());
    let mut options = vec!["--silent", "--noproxy", "*", "--output", "/dev/null", "--write-out", "%{http_code}"];
    options.extend(["--header", &header, url]);
    options.extend(body.iter().flat_map(|_| ["--header", "Content-Type: application/json", "--data", "@-"]));
    hpcq_e2e::run("curl", &options, body.unwrap_or_default()).parse().unwrap()
}

fn pods_token(job: &Job) -> String {
    let pod = job.pods()[0]["metadata"]["name"].take();
    job.tenant.kubectl(&["exec", pod.as_str().unwrap(), "--", "cat", "/.hpcq/input/token"])
}

/// Returns once only the history knows of them.
fn delete_jobs(user: &Tenant) {
    user.kubectl(&["delete", "hpcjobs", "--all"]);
    until("the pods to go", || kubectl(&["get", "pods", "-n", &user.name, "-o=name"]), String::is_empty);
    let queue = || hpcq(&["squeue", "-h", "--states=all", "--account", &user.name]);
    until("the queue to forget the jobs", queue, String::is_empty);
}

#[test]
fn three_million_lines_with_no_file_are_all_there_before_and_after_the_job_is_deleted() {
    let user = Tenant::new("lines");
    let expected: String = (1..=3_000_000).map(|line| format!("{line}\n")).collect();
    // In the user's home it would have a file.
    let job = user.submit("lines", "{script: 'seq 3000000', workingDir: /tmp, slurmCommands: false}");
    let id = job.id();
    let prints_all = |command: &str| {
        let printed = run(&user, &format!("{command} {id}")).unwrap();
        let (first, last) = (printed.lines().next(), printed.lines().last());
        assert!(printed == expected, "{command} gave {} lines, from {first:?} to {last:?}", printed.lines().count());
    };

    job.reaches("Completed");

    prints_all("logs");
    delete_jobs(&user);
    Server::stores(&user, 1);
    prints_all("logs");
    prints_all("logs -f");
    shows(&user, "sacct -XnP -M hpcq -S now-7days -o JobID,JobName,State", &format!("{id}|lines|COMPLETED\n"));
}

/// Its first attempt waits to be requeued. In its second, step 0 takes 100 MiB for a moment, and step 1 ends
/// once it has had 3 seconds of CPU time.
const MEASURED: &str = r#"
memory: 1Gi
script: |
  [ -n "$SLURM_RESTART_COUNT" ] || { srun -J waiter sh -c 'echo started; sleep 600'; exit; }
  srun -J peak dd if=/dev/zero of=/dev/null bs=100M count=1
  srun -J burn sh -c 'until read -r line </proc/$$/stat; set -- $line; [ $((${14} + ${15})) -ge 300 ]; do :; done'
"#;

#[test]
fn sacct_has_every_attempt_task_and_step_with_its_measured_use_and_reports_add_them_up() {
    let user = Tenant::new("measured");
    let job = user.submit("measured", MEASURED);
    let array = user.submit("array", &format!("{{array: 1-3, hold: true, {}}}", Job::GATED));
    let (id, array_id) = (job.id(), array.id());
    job.prints("started");
    mentions(&user, &format!("sstat -anP -j {id} -o JobID,MaxRSS"), &format!("{id}.0|"));

    run(&user, &format!("scontrol requeue {id}")).unwrap();
    hpcq(&["scancel", &format!("{array_id}_2")]);
    mentions(&user, &format!("why {array_id}_2"), "is Cancelled");
    assert!(run(&user, &format!("why {array_id}_7")).unwrap_err().contains("there is no task"));
    hpcq(&["scancel", &array_id.to_string()]);
    job.reaches("Completed");
    user.settled_core_seconds();
    delete_jobs(&user);

    let entries = Server::stores(&user, 3);
    shows(&user, &format!("sacct -DXnP -j {id} -o State"), "REQUEUED\nCOMPLETED\n");
    let steps = format!("{id}|measured\n{id}.batch|batch\n{id}.0|peak\n{id}.1|burn\n");
    shows(&user, &format!("sacct -nP -j {id} -o JobID,JobName"), &steps);
    let field = |step: u32, name: &str| run(&user, &format!("sacct -nP --noconvert -j {id}.{step} -o {name}")).unwrap();
    let (peak, time) = (field(0, "MaxRSS"), field(1, "TotalCPU"));
    let (peak, time) = (peak.lines().last().unwrap(), time.lines().last().unwrap());
    let bytes: f64 = peak.parse().unwrap_or_else(|_| panic!("MaxRSS is {peak}"));
    assert!((95.0..105.0).contains(&(bytes / MIB)), "MaxRSS is {peak}");
    let seconds: f64 = time.strip_prefix("00:").unwrap().parse().unwrap();
    assert!((2.85..3.15).contains(&seconds), "TotalCPU is {time}");
    let tasks: String = (1..=3).map(|index| format!("{array_id}_{index}|CANCELLED by 0\n")).collect();
    shows(&user, &format!("sacct --array -nP -j {array_id} -o JobID,State"), &tasks);
    mentions(&user, &format!("sacct -B -j {id}"), "srun -J burn sh -c 'until read");
    let advice = mentions(&user, &format!("seff {id}"), "CPU Efficiency: ");
    assert!(advice.contains("Memory Efficiency: "), "{advice}");
    mentions(&user, &format!("why {id}"), "Completed");

    let charged: i64 = entries.iter().map(|entry| entry["charge"].as_i64().unwrap()).sum();
    assert_eq!(charged, user.ledger_total());
    let used = run(&user, &format!("sacct -DXnP -j {id} -o CPUTimeRAW")).unwrap();
    let used: u64 = used.lines().map(|seconds| seconds.parse::<u64>().unwrap()).sum();
    let report = "sreport -nP -t seconds cluster UserUtilizationByAccount start=now-1days end=now+1days format=Used";
    eventually("sreport to agree with sacct", || {
        let reported = run(&user, &format!("{report} accounts={}", user.name))?;
        if reported == format!("{used}\n") { Ok(()) } else { Err(format!("{reported:?}, not {used}")) }
    });
}
