//! Job control from outside and inside a job, by a user with a token of their own and a shared working directory.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use hpcq_e2e::{Job, Tenant, hpcq, kubectl, until};
use serde_json::{Value, json};

use super::Login;
use crate::security::member::{Member, Storage};

struct User {
    login: Login,
    _member: Member,
    tenant: Tenant,
}

impl User {
    /// `number` gives each test a uid of its own.
    fn new(topic: &str, number: u32) -> Self {
        let tenant = Tenant::new(topic);
        let (login, name) = (Login::new(&tenant), &tenant.name);
        fs::set_permissions(&login.0, Permissions::from_mode(0o777)).unwrap();
        let mount = json!({"name": "scratch", "mountPath": login.0, "provision": {"hostPath": login.0}});
        let environment = json!({"mounts": [mount], "env": {"OWN": "/runs/{job}"}});
        tenant.declare("Account", name, &json!({"environment": environment}).to_string());
        let member = Member::add(name, number, &Storage::new());
        let path = login.0.join("kubeconfig");
        let mut config: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        config["users"][0]["user"] = json!({"token": member.login.token});
        fs::write(path, config.to_string()).unwrap();
        Self { login, _member: member, tenant }
    }

    /// `line` is split at spaces.
    fn try_run(&self, line: &str) -> Result<String, String> {
        let words: Vec<_> = line.split(' ').collect();
        let (code, output, errors) = self.login.run(words[0], &words[1..]);
        if code == 0 { Ok(output) } else { Err(errors) }
    }

    #[track_caller]
    fn run(&self, line: &str) -> String {
        self.try_run(line).unwrap_or_else(|errors| panic!("{line}: {errors}"))
    }

    #[track_caller]
    fn sbatch(&self, options: &str, name: &str, script: &str) -> (String, Job<'_>) {
        fs::write(self.login.0.join(name), script).unwrap();
        let id = self.run(&format!("sbatch --parsable -p wide --mem=64 {options} {name}")).trim().to_owned();
        let job = self.job(&id);
        (id, job)
    }

    fn job(&self, id: &str) -> Job<'_> {
        let selector = format!("--field-selector=status.jobId={id}");
        let name = self.tenant.kubectl(&["get", "hpcjobs", &selector, "-o=jsonpath={.items[0].metadata.name}"]);
        Job { tenant: &self.tenant, name }
    }

    #[track_caller]
    fn finds(&self, file: &str, text: &str) -> String {
        let read = || fs::read_to_string(self.login.0.join(file)).unwrap_or_default();
        until(&format!("{text:?} in {file}"), read, |found| found.contains(text))
    }
}

const SAVER: &str = r#"#!/bin/sh
state=state-$SLURM_JOB_ID
if [ -e $state ]; then echo "resumed from $(cat $state) after $SLURM_RESTART_COUNT"; exit; fi
trap 'echo step 7 >$state; scontrol requeue $SLURM_JOB_ID && exit' USR1
while :; do sleep 0.2 & wait; done
"#;

#[test]
fn a_job_that_is_warned_saves_its_state_and_requeues_itself() {
    let user = User::new("requeue", 2);
    fs::write(user.login.0.join("saver"), SAVER).unwrap();
    let jobs = [
        user.sbatch("-H --signal=B:USR1@60", "shell.sh", SAVER),
        user.sbatch("-H --signal=USR1@60", "step.sh", "#!/bin/sh\nsrun sh saver\n"),
    ];
    for (id, job) in &jobs {
        // sbatch rounds a limit up to minutes.
        job.edit("time: '1:15'");
        user.run(&format!("scontrol release {id}"));
    }

    for (id, job) in &jobs {
        let status = job.reaches("Completed");
        assert_eq!((&status["attempt"], &status["restartCount"]), (&json!(2), &json!(1)));
        user.finds(&format!("slurm-{id}.out"), "resumed from step 7 after 1\n");
    }
    let ran: i64 = jobs.iter().flat_map(|(_, job)| job.spans()).map(|(started, ended)| ended - started).sum();
    assert_eq!(user.tenant.settled_core_seconds(), ran);
}

const PARENT: &str = r#"#!/bin/sh -e
#SBATCH -c 1 -J parent -o %x-%j.txt
export HANDED=down
echo "sees $(squeue --me -ho %j) $(sinfo -hp wide -o %R) $(sacct -XnPj $SLURM_JOB_ID -o JobName)"
sbatch --parsable -p wide --mem=64 -a 1-3%2 -o %A_%a.txt child.sh 'two words' >child-id
"#;
const CHILD: &str = r#"#!/bin/sh
trap 'echo shell got USR1' USR1
echo "$1|$HANDED|$GIVEN|$SLURM_JOB_NAME|${SLURM_CPUS_PER_TASK-unset}|${OWN%$SLURM_JOB_ID}"
srun sh -c "trap 'echo task got USR2' USR2; echo ready; until [ -e end ]; do sleep 0.2; done" &
until wait; do :; done
"#;

#[test]
fn a_job_submits_an_array_whose_tasks_are_signalled_and_cancelled_one_by_one() {
    let user = User::new("nested", 3);
    fs::write(user.login.0.join("child.sh"), CHILD).unwrap();
    let (parent_id, parent) = user.sbatch("--export=ALL,GIVEN=yes", "parent.sh", PARENT);
    parent.reaches("Completed");
    user.finds(&format!("parent-{parent_id}.txt"), "sees parent wide parent\n");
    let id = user.finds("child-id", "\n").trim().to_owned();
    let (array, output) = (user.job(&id), |index: u32| format!("{id}_{index}.txt"));
    let image = user.tenant.kubectl(&["get", "hpcjob", &array.name, "-o=jsonpath={.spec.image}"]);
    assert_eq!(image, parent.pods()[0]["spec"]["containers"][0]["image"]);
    user.finds(&output(2), "ready");
    assert_eq!(user.finds(&output(1), "ready"), "two words|down|yes|child.sh|unset|/runs/\nready\n");

    assert!(user.try_run(&format!("scancel -s USR1 {id}_3")).unwrap_err().contains("not running"));
    user.run(&format!("scancel {id}_3"));
    user.run(&format!("scancel {id}_1 --signal SIGUSR2"));
    user.run(&format!("scancel -b -s USR1 {id}_1"));
    user.run(&format!("scancel {id}_2"));

    user.finds(&output(1), "task got USR2");
    assert_eq!(user.finds(&output(1), "shell got USR1").matches(" got ").count(), 2);
    array.shows("two cancelled tasks", |status| status["array"]["states"]["Cancelled"] == "2-3");
    assert!(!user.finds(&output(2), "CANCELLED").contains(" got "));
    fs::write(user.login.0.join("end"), "").unwrap();
    assert_eq!(array.reaches("Cancelled")["array"]["states"]["Completed"], "1");
}

#[test]
fn a_move_or_a_requeue_gets_round_no_limit() {
    let user = User::new("moved", 4);
    let single = &user.tenant.name;
    user.tenant.declare("QOS", single, "{perUser: {submittedJobs: 1}}");
    until(
        "the controller to know the QOS",
        || user.run("sacctmgr -nP list qos format=name"),
        |all| all.contains(single),
    );
    let (id, job) =
        user.sbatch(&format!("-q {single} -t 5"), "job.sh", "#!/bin/sh\nuntil [ -e end ]; do sleep 0.2; done\n");
    let (other_id, other) = user.sbatch("-H", "other.sh", "#!/bin/sh\ntrue\n");
    let refusal = |line: String| user.try_run(&line).unwrap_err();

    assert!(refusal(format!("scontrol update JobId={other_id} QOS=absent")).contains("Invalid qos"));
    user.run(&format!("scontrol update JobId={other_id} QOS={single} JobName=renamed"));
    other.waits_for("QOSMaxSubmitJobPerUserLimit");

    job.reaches("Running");
    let trial = |options: &str| {
        let line = format!("--test-only -p wide --mem=64 -J a//../b {options} job.sh");
        let (code, _, said) = user.login.sbatch(&line.split(' ').collect::<Vec<_>>());
        format!("{code} {said}")
    };
    for (options, start, rest) in [
        ("-w node-3", "0 sbatch: Job 0 to start at 2", " processors on nodes node-3 in partition wide\n"),
        ("-N2 --exclusive", "0 sbatch: Job 0 to start at 2", " on nodes node-[2-3] in partition wide\n"),
        (&format!("-d afterok:{id}"), "0 sbatch: Job 0 would wait", "(Dependency)"),
        (&format!("-q {single}"), "1 sbatch: error: QOSMaxSubmitJobPerUserLimit", "allocation failure: Job violates"),
        ("-p absent", "1 sbatch: allocation failure: Invalid partition name specified", "absent"),
    ] {
        let said = trial(options);
        assert!(said.starts_with(start) && said.contains(rest), "{options}: {said}");
    }
    assert_eq!(user.run("squeue --me -ho %j").lines().count(), 2);
    assert!(refusal(format!("scontrol update JobId={id} TimeLimit=9")).contains("Access/permission denied"));
    hpcq(&["scontrol", "update", &format!("JobId={id}"), "TimeLimit=9"]);
    job.shows("a longer limit", |status| status["timeLimit"] == "9:00");
    user.run(&format!("scontrol requeuehold {id}"));
    job.waits_for("JobHeldUser");
    fs::write(user.login.0.join("end"), "").unwrap();
    user.run(&format!("scontrol release {id}"));
    assert_eq!(job.reaches("Completed")["timeLimit"], "5:00");

    other.waits_for("JobHeldUser");
    user.run(&format!("scontrol requeue {id}"));
    let reason = || kubectl(&["get", "hpcjob", &job.name, "-n", single, "-o=jsonpath={.status.reason}"]);
    until("the finished job to wait", reason, |reason| reason == "QOSMaxSubmitJobPerUserLimit");
    user.run("scancel --name renamed");
    assert_eq!(job.reaches("Completed")["restartCount"], 2);
}

#[test]
fn a_waiting_job_is_resized_unless_sbatch_would_refuse_the_result() {
    let user = User::new("resized", 5);
    let script = "#!/bin/sh\necho $SLURM_JOB_NUM_NODES $SLURM_MEM_PER_NODE\nuntil [ -e end ]; do sleep 0.2; done\n";
    let (id, job) = user.sbatch("-H -t 5 -J resized", "job.sh", script);
    let update = |keys: &str| user.try_run(&format!("scontrol update JobId={id} {keys}"));

    let refusal = update("Features=nowhere StdOut=refused").unwrap_err();
    assert!(refusal.contains(&format!("Requested node configuration is not available for job {id}")), "{refusal}");
    update("NumNodes=2 MinMemoryNode=96 StdOut=other-%j").unwrap();
    user.run("scontrol release name=resized");

    job.reaches("Running");
    user.finds(&format!("other-{id}"), "2 96\n");
    assert!(update("MinMemoryNode=128").unwrap_err().contains("Job is no longer pending execution"));
    fs::write(user.login.0.join("end"), "").unwrap();
    job.reaches("Completed");
}

#[test]
fn single_tasks_of_an_array_are_held_released_and_given_other_limits() {
    let user = User::new("tasks", 6);
    let (id, job) = user.sbatch("-H -t 5 -a 1-3", "job.sh", "#!/bin/sh\nuntil [ -e end ]; do sleep 0.2; done\n");

    user.run(&format!("scontrol update JobId={id}_[2-3] TimeLimit=7"));
    user.run(&format!("scontrol release {id}_[1-2]"));

    let queue = || user.run(&format!("squeue -hr -j {id} -S i -o %K,%T,%l,%r"));
    until("the queue", queue, |shown| {
        shown == "1,RUNNING,5:00,None\n2,RUNNING,7:00,None\n3,PENDING,7:00,JobHeldUser\n"
    });
    fs::write(user.login.0.join("end"), "").unwrap();
    user.run(&format!("scontrol release {id}"));
    job.reaches("Completed");
}

const SHRINKS: &str = r#"#!/bin/sh -e
scontrol update JobId=$SLURM_JOB_ID NumNodes=1
. ./slurm_job_${SLURM_JOB_ID}_resize.sh
echo "has $SLURM_JOB_NUM_NODES, runs $(srun hostname | wc -l)"
until [ -e end ]; do sleep 0.2; done
"#;

#[test]
fn a_running_job_gives_up_a_node_and_pays_for_it_only_until_its_pod_has_ended() {
    let user = User::new("shrunk", 7);
    let (id, job) = user.sbatch("-N2 -t 5", "job.sh", SHRINKS);

    user.finds(&format!("slurm-{id}.out"), "has 1, runs 1\n");
    assert_eq!(user.run(&format!("squeue -hj {id} -o %T,%D")), "RUNNING,1\n");
    fs::write(user.login.0.join("end"), "").unwrap();

    assert_eq!(job.reaches("Completed")["attempt"], 1);
    let spans = job.spans();
    let started = spans.iter().map(|(started, _)| *started).max().unwrap();
    assert_eq!(user.tenant.settled_core_seconds(), spans.iter().map(|(_, ended)| ended - started).sum::<i64>());
}

#[test]
fn a_job_with_no_kill_outlives_the_deletion_of_its_second_pod() {
    let user = User::new("no-kill", 8);
    let script = "#!/bin/sh\necho began\nuntil [ -e end ]; do sleep 0.2; done\nsrun -N1 -n1 echo went on\n";
    let (id, job) = user.sbatch("-N2 -t 5 --no-kill", "job.sh", script);
    user.finds(&format!("slurm-{id}.out"), "began");
    job.reaches("Running");

    hpcq_e2e::kubectl(&["delete", "pod", "--wait=false", "-l", "hpcq.io/node-rank=1", "-n", &user.tenant.name]);
    job.shows("one node", |status| status["allocated"]["nodes"] == 1);
    fs::write(user.login.0.join("end"), "").unwrap();

    assert_eq!(job.reaches("Completed")["attempt"], 1);
    user.finds(&format!("slurm-{id}.out"), "went on");
}
