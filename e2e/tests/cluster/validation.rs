//! What the API server accepts and refuses, given only the CRDs.

use hpcq_e2e::{Turn, try_kubectl, try_run};

/// Standard output, or standard error if kubectl fails.
fn kubectl(arguments: &[&str], input: &str) -> Result<String, String> {
    // Some tests restart the API server.
    let _turn = Turn::shared();
    try_run("kubectl", arguments, input)
}

/// `fields` are lines of the spec, separated by `; `.
fn manifest(kind: &str, name: &str, fields: &str) -> String {
    let has_program = fields.contains("script:") || fields.contains("command:");
    let program = if kind == "HpcJob" && !has_program { "  command: [hostname]\n" } else { "" };
    let spec = fields.replace("; ", "\n  ");
    format!("---\napiVersion: hpcq.io/v1alpha1\nkind: {kind}\nmetadata: {{name: {name}}}\nspec:\n{program}  {spec}\n")
}

fn dry_run<'a>(kind: &str, cases: impl Iterator<Item = &'a str>) -> Result<String, String> {
    let manifests: String =
        cases.zip(0..).map(|(fields, index)| manifest(kind, &format!("case-{index}"), fields)).collect();
    kubectl(&["apply", "--dry-run=server", "-f", "-"], &manifests)
}

#[track_caller]
fn accepts(kind: &str, cases: &[&str]) {
    assert_eq!(dry_run(kind, cases.iter().copied()).unwrap().lines().count(), cases.len());
}

/// Each case has the spec's fields, the field to blame, and the example or hint that the message must hold.
#[track_caller]
fn refuses(kind: &str, cases: &[(&str, &str, &str)]) {
    let errors = dry_run(kind, cases.iter().map(|case| case.0)).unwrap_err();
    for (index, (fields, field, hint)) in cases.iter().enumerate() {
        let name = format!("\"case-{index}\"");
        let about =
            errors.split("Error from server").flat_map(|part| part.split("\nThe ")).find(|part| part.contains(&name));
        let message = about.unwrap_or_else(|| panic!("accepted {fields:.200}"));
        assert!(
            message.contains(&format!("spec.{field}: ")) && message.contains(hint),
            "{fields:.200}: {message:.900}"
        );
        assert!(!message.contains("evaluating rule"), "a rule broke on {fields:.200}: {message:.900}");
    }
}

#[test]
fn an_action_has_the_fields_of_its_type() {
    accepts(
        "HpcJob",
        &[
            "actions: {a: {type: Requeue, attempt: 1}, b: {type: Signal, signal: usr1, target: All, attempt: 2}}",
            "array: 0-9; arrayThrottle: 0; actions: {a: {type: Cancel, tasks: '1,3-9:2'}}",
        ],
    );
    for (action, hint) in [
        ("type: Requeue", "give status.attempt"),
        ("type: Cancel, attempt: 1", "not for Cancel"),
        ("type: Signal, attempt: 1", "signal: USR1"),
        ("type: Signal, attempt: 1, signal: USR3", "such as USR1"),
        ("type: Cancel, target: All", "goes with a signal"),
        ("type: Cancel, tasks: '1,'", "such as '3'"),
    ] {
        let error = dry_run("HpcJob", [format!("actions: {{a: {{{action}}}}}").as_str()].into_iter()).unwrap_err();
        assert!(error.contains(hint), "{action}: {error}");
    }
}

#[test]
fn times_are_accepted_as_users_type_them() {
    let times =
        ["90", "\"90\"", "30:00", "1:30:00", "24:00:00", "2-12", "2-12:30", "365-00:00:00", "90m", "1d2h3m4s", "0"];
    let cases: Vec<_> = times.iter().chain(&["UNLIMITED"]).map(|time| format!("time: {time}")).collect();
    accepts("HpcJob", &cases.iter().map(String::as_str).collect::<Vec<_>>());
    accepts(
        "HpcJob",
        &[
            "time: 2h; timeMin: 120",
            "time: 1-0; timeMin: 23:59:59",
            "time: unlimited; timeMin: 1h",
            "begin: 2027-03-02T14:00:00Z",
            "begin: 2027-03-02T15:00:00+01:00",
            "begin: now+90m",
            "time:",
        ],
    );
}

#[test]
fn an_unquoted_time_is_stored_as_typed() {
    let arguments = ["apply", "--dry-run=server", "-f", "-", "-o", "jsonpath={.spec.time} {.spec.timeMin}"];
    assert_eq!(
        kubectl(&arguments, &manifest("HpcJob", "typed", "time: 1:30:00; timeMin: 30:00")).unwrap(),
        "1:30:00 30:00"
    );
}

#[test]
fn malformed_times_are_refused_with_an_example() {
    refuses(
        "HpcJob",
        &[
            ("time: two hours", "time", "1:30:00"),
            ("time: 1.5h", "time", "90m"),
            ("time: -5", "time", "1:30:00"),
            ("time: ''", "time", "1:30:00"),
            ("time: 366d", "time", "365 days"),
            ("time: 365-00:00:01", "time", "365 days"),
            ("time: 99999999999", "time", "365 days"),
            ("time: 1h; timeMin: 61", "timeMin", "longer than time"),
            ("time: 59:59; timeMin: 1:00:00", "timeMin", "longer than time"),
            ("time: soon; timeMin: 1h", "time", "1:30:00"),
            ("begin: tomorrow", "begin", "now+90m"),
            ("begin: now+60", "begin", "with a unit"),
            ("begin: 2027-03-02T14:00:00", "begin", "zone"),
            ("begin: 2027-02-30T14:00:00Z", "begin", "calendar"),
        ],
    );
}

#[test]
fn sizes_are_accepted_in_every_form() {
    accepts(
        "HpcJob",
        &[
            "nodes: 2; tasks: 8; tasksPerNode: 4; cpusPerTask: 8",
            "nodes: 2-4; tasks: 2",
            "memory: 64Gi",
            "memory: 4G",
            "memory: 500m",
            "memory: 1.5GB",
            "memory: 16384K",
            "memory: 0",
            "memory: all",
            "memoryPerCpu: 1900Mi",
            "memoryPerGpu: 8G; gpus: {perNode: 4, type: v100}",
            "gpus: {total: 1, type: 3090}",
        ],
    );
}

#[test]
fn malformed_sizes_are_refused_with_an_example() {
    refuses(
        "HpcJob",
        &[
            ("nodes: 0", "nodes", "2-4"),
            ("nodes: many; tasks: 2; tasksPerNode: 1", "nodes", "2-4"),
            ("nodes: 4-2", "nodes", "least to most"),
            ("tasks: 0", "tasks", "such as 4"),
            ("tasks: 5000000000", "tasks", "such as 4"),
            ("nodes: 4; tasks: 2", "tasks", "at least the number of nodes"),
            ("nodes: 2; tasksPerNode: 2; tasks: 5", "tasks", "nodes times tasksPerNode"),
            ("memory: 4096", "memory", "4G"),
            ("memory: '4096'", "memory", "4G"),
            ("memory: lots", "memory", "4G"),
            ("memory: 15Mi", "memory", "16Mi"),
            ("memoryPerCpu: 0", "memoryPerCpu", "1900Mi"),
            ("memory: 1G; memoryPerCpu: 1G", "memory", "only one"),
            ("memoryPerGpu: 1G", "memoryPerGpu", "{perNode: 1}"),
            ("gpus: {type: v100}", "gpus", "{perNode: 1}"),
            ("gpus: {total: 2, perNode: 1}", "gpus", "exactly one"),
            ("nice: -1", "nice", "from 0"),
        ],
    );
}

#[test]
fn slurms_notations_are_accepted() {
    accepts(
        "HpcJob",
        &[
            "array: 5",
            "array: 0-99999%10",
            "array: 1,3,10-20:2",
            "array: 0-4000000:100",
            "dependency: afterok:41:42_3,singleton",
            "dependency: after:prepare+10?afternotok:7",
            "constraint: ib&(intel|amd)",
            "nodeList: node[01-04,07],gpu1; excludeNodes: r[1-2]n[01-20]",
            "partition: m100_usr_prod,gpu; qos: m100_qos_dbg; account: chem; jobName: md run 3",
            "signal: B:USR1@60",
        ],
    );
}

#[test]
fn malformed_notations_are_refused_with_an_example() {
    refuses(
        "HpcJob",
        &[
            ("array: 1..10", "array", "0-99%10"),
            ("array: 0-9:0", "array", "0-99%10"),
            ("array: 9-0", "array", "upwards"),
            ("array: 0-100000", "array", "100000 tasks"),
            ("array: 4000000-4000001", "array", "4000000"),
            ("dependency: afterwards:41", "dependency", "afterok:41"),
            ("dependency: afterok:1,afterok:2?afterok:3", "dependency", "either"),
            ("constraint: ib&", "constraint", "ib&(intel|amd)"),
            ("constraint: (ib", "constraint", "bracket"),
            ("nodeList: node[01-", "nodeList", "node[01-04,07]"),
            ("signal: USR9@60", "signal", "USR1@60"),
            ("partition: a b", "partition", "gpu,batch"),
            ("workingDir: run", "workingDir", "/scratch"),
            ("image: ' busybox'", "image", "example.org/md:1"),
        ],
    );
}

#[test]
fn a_job_runs_one_bounded_program() {
    let script = |letter: &str, count| format!("script: {}", letter.repeat(count));
    let variable = |length| format!("command: [a]; env: {{A: {}}}", "x".repeat(length));
    accepts("HpcJob", &[&script("x", 128 << 10), &variable((64 << 10) - 2), "env: {OMP_NUM_THREADS: '4'}"]);
    refuses(
        "HpcJob",
        &[
            ("script: a; command: [a]", "script", "exactly one"),
            ("script:; time: 5", "script", "command: [hostname]"),
            ("script: ' '", "script", "empty"),
            ("command: []", "command", "[hostname]"),
            (&script("x", (128 << 10) + 1), "script", "131072"),
            (&script("é", (64 << 10) + 1), "script", "128 KiB"),
            (&variable((64 << 10) - 1), "env", "64 KiB"),
            ("env: {NVIDIA_VISIBLE_DEVICES: all}", "env", "gpus: {perNode: 1}"),
            ("env: {A=B: c}", "env", "OMP_NUM_THREADS"),
            (&format!("script: a; arguments: [{}]", "x".repeat(65 << 10)), "arguments", "64 KiB"),
            (&format!("submitter: {{env: {{A: {}}}}}", "x".repeat(64 << 10)), "submitter.env", "64 KiB"),
            (&format!("actions: {{{}: {{type: Cancel}}}}", "x".repeat(64)), "actions", "63 characters"),
            ("payload: {exported: [other]}", "payload.exported[0]", "sbatch"),
            ("nodes: 2-4; gpus: {total: 1}", "gpus", "at least their number"),
            ("components: [{nodes: 2, gpus: {total: 1}}]", "components[0].gpus", "at least their number"),
        ],
    );
}

#[test]
fn partitions_are_checked() {
    accepts(
        "Partition",
        &[
            "maxTime: 24:00:00; defaults: {time: 30, memoryPerCpu: 1900Mi, image: example.org/base:1}",
            "nodeSelector: {matchLabels: {example.org/site: m100}, matchExpressions: [{key: a, operator: Exists}]}",
            "tolerations: [{operator: Exists}, {key: a, value: b, effect: NoExecute, tolerationSeconds: 5}]",
            "billing: {mode: WeightedMax, weights: {core: 1, memoryGiB: 0.25}}; graceTime: 0",
            "state:; maxTime:; perJob:; minPerJob: {nodes: null}",
        ],
    );
    refuses(
        "Partition",
        &[
            ("state: Drain", "state", "Draining"),
            ("graceTime: 120", "graceTime", "120s"),
            ("perJob: {memory: big}", "perJob.memory", "4G"),
            ("minPerJob: {nodes: 3}; perJob: {nodes: 2}", "minPerJob", "exceed"),
            ("defaults: {memory: 1G, memoryPerGpu: 1G}", "defaults", "only one"),
            ("billing: {weights: {core: 1}}", "billing", "WeightedSum"),
            ("billing: {mode: WeightedSum, weights: {gpu: -1}}", "billing.weights.gpu", "0.5"),
            ("nodeSelector: {matchLabels: {a b: c}}", "nodeSelector.matchLabels", "example.org/pool"),
            (
                "nodeSelector: {matchExpressions: [{key: a, operator: In}]}",
                "nodeSelector.matchExpressions[0]",
                "[a, b]",
            ),
            ("tolerations: [{value: a}]", "tolerations[0]", "Exists"),
            ("allowUsers: [User_A]", "allowUsers[0]", "user-a"),
            ("gpuResource: gpu", "gpuResource", "nvidia.com/gpu"),
        ],
    );
}

#[test]
fn qoses_are_checked() {
    accepts("QOS", &["{}", "priority: 45; maxTime: 2:00:00; perUser: {nodes: 2, runningJobs: 10}; usageFactor: 2"]);
    accepts("QOS", &["perUser: {gpusByType: {a100: 2, 1g.5gb: 0}}; allowGroups: [chem, '2001']"]);
    refuses(
        "QOS",
        &[
            ("perJob: {gpusByType: {'a 100': 2}}", "perJob.gpusByType", "{a100: 2}"),
            ("minPerJob: {gpusByType: {a100: 1}}", "minPerJob", "cannot have gpusByType"),
        ],
    );
    refuses("QOS", &[("graceTime: 2m", "preemptMode", "Requeue"), ("total: {gpus: -1}", "total.gpus", "such as 16")]);
}

#[test]
fn accounts_are_checked() {
    accepts(
        "Account",
        &[
            "namespaces: [chem]; budget: {coreHours: 120000, start: 2027-01-01, end: 2027-12-31, linearize: true}",
            "budget: {coreHours: 0.5, start: 2027-01-01T00:00:00Z, end: '2027-01-01'}",
            "namespaces: [a, b]; users: [{namespace: a, maxTime: 48:00:00, perUser: {memory: 16G}}]",
        ],
    );
    refuses(
        "Account",
        &[
            ("budget: {start: 31/12/2027}", "budget.start", "2027-12-31"),
            ("budget: {end: '2027-31-12'}", "budget.end", "day last"),
            ("budget: {start: 2027-01-02, end: 2027-01-01}", "budget.end", "before start"),
            ("budget: {coreHours: -1}", "budget.coreHours", "120000"),
            ("budget: {coreHours: 5, linearize: true}", "budget.linearize", "start and end"),
            ("namespaces: [a]; userPartitions: [{namespace: b, partition: p}]", "userPartitions", "namespaces"),
            ("namespaces: [a]; users: [{namespace: b}]", "users", "namespaces"),
            ("namespaces: [a]; users: [{namespace: a}, {namespace: a}]", "users[1]", "Duplicate"),
        ],
    );
}

#[test]
fn reservations_are_checked() {
    let start = "start: 2027-03-02T08:00:00Z";
    accepts("Reservation", &[&format!("{start}; duration: 8h"), &format!("{start}; end: 2027-03-02T08:00:00-01:00")]);
    refuses(
        "Reservation",
        &[
            ("duration: 8h", "start", "2027-03-02T08:00:00Z"),
            (start, "end", "duration: 8h"),
            (&format!("{start}; duration: 0s"), "duration", "8h"),
            (&format!("{start}; end: 2027-03-02T08:30:00+01:00"), "end", "after start"),
            ("start: 2027-03-02; end: 2027-03-03", "start", "zone"),
            (&format!("{start}; duration: 24h; repeat: Daily"), "repeat", "under 24h"),
            (&format!("{start}; end: 2027-03-09T08:00:00Z; repeat: Weekly"), "repeat", "under 7d"),
            (&format!("{start}; duration: 1h; nodeCount: 1; coreCount: 8"), "coreCount", "at most one"),
            (&format!("{start}; duration: 1h; magnetic: true"), "magnetic", "accounts"),
        ],
    );
}

/// A job that never starts: it is held, and its namespace has no account.
struct StoredJob {
    namespace: String,
    /// For as long as the job exists, since a test that ran in between could make it expire.
    _turn: Turn,
}

impl StoredJob {
    fn new(purpose: &str, fields: &str) -> Self {
        let job = Self { namespace: format!("validation-{purpose}-{}", std::process::id()), _turn: Turn::shared() };
        try_kubectl(&["create", "namespace", &job.namespace]).unwrap();
        let held = manifest("HpcJob", "job", &format!("hold: true; {fields}"));
        try_run("kubectl", &["apply", "-n", &job.namespace, "-f", "-"], &held).unwrap();
        job
    }

    fn patch(&self, option: &str, patch: &str) -> Result<String, String> {
        try_kubectl(&["patch", "hpcjob", "job", "-n", &self.namespace, "--type=merge", option, "-p", patch])
    }

    fn try_change(&self, fields: &str) -> Result<String, String> {
        self.patch("--dry-run=server", &format!("spec: {{{fields}}}"))
    }
}

impl Drop for StoredJob {
    fn drop(&mut self) {
        if let Err(error) = try_kubectl(&["delete", "namespace", &self.namespace, "--wait=false"]) {
            eprintln!("{error}");
        }
    }
}

#[test]
fn a_waiting_job_can_change_its_terms_and_size_but_not_its_program() {
    let job = StoredJob::new("waiting", "time: 1h; nodes: 2; env: {A: b}");
    for fields in ["hold: false", "nice: 5", "cancel: true", "time: 90", "time: null", "timeMin: 5", "begin: now+1h"] {
        job.try_change(fields).unwrap();
    }
    job.try_change("partition: a, qos: b, account: c, dependency: 'afterok:1', requeue: false, jobName: d").unwrap();
    job.patch("--subresource=status", "status: {state: Pending}").unwrap();
    for fields in ["nodes: 3", "nodes: null", "tasks: 4", "reservation: other", "output: out", "heldTasks: '0'"] {
        job.try_change(fields).unwrap();
    }
    assert!(job.try_change("tasks: 1").unwrap_err().contains("at least the number of nodes"));
    for fields in ["command: [date]", "env: {A: c}", "image: other", "array: 1-2"] {
        let (error, field) = (job.try_change(fields).unwrap_err(), fields.split(':').next().unwrap());
        assert!(error.contains(&format!("spec.{field}: ")) && error.contains("apply it again"), "{error}");
    }
}

#[test]
fn a_job_that_no_longer_waits_keeps_its_times_and_stays_cancelled() {
    let job = StoredJob::new("cancelled", "time: 1h; cancel: true");
    job.patch("--subresource=status", "status: {state: Cancelled}").unwrap();
    job.try_change("hold: false, nice: 1").unwrap();
    for fields in ["time: 2h", "time: null", "timeMin: 5", "begin: now", "qos: other", "partition: other", "nodes: 2"] {
        assert!(job.try_change(fields).unwrap_err().contains("only while the job is Pending"));
    }
    for fields in ["cancel: false", "cancel: null"] {
        assert!(job.try_change(fields).unwrap_err().contains("cannot be undone"));
    }
    let selected =
        try_kubectl(&["get", "hj", "-n", &job.namespace, "--field-selector=status.state=Cancelled", "-o", "name"]);
    assert_eq!(selected.unwrap(), "hpcjob.hpcq.io/job\n");
}
