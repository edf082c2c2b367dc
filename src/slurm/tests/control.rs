//! Which tasks scancel and scontrol act on, and what they ask for.

use hpcq_protocol::records::Record;
use hpcq_slurm::options::{Error, Syntax};
use hpcq_slurm::query::scancel::{self, Scancel};
use hpcq_slurm::query::scontrol::{self, Command};
use hpcq_slurm::query::{Caller, Given, selection};
use hpcq_types::IndexSet;
use serde_json::{Value, json};

fn caller(variables: &[(&str, &str)]) -> Caller {
    let variables = variables.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
    Caller { namespace: "user-a".into(), now: jiff::Zoned::default(), variables }
}

fn given(syntax: &Syntax, line: &str) -> Given {
    let words: Vec<_> = line.split(' ').map(String::from).collect();
    Given::parse(syntax, &words, &Default::default(), &mut Vec::new()).unwrap()
}

fn records() -> Vec<Record> {
    let user = json!({"namespace": "user-a"});
    let jobs = json!([
        {"id": 5, "user": user, "parts": [{"state": "RUNNING", "timeLimitSeconds": 600, "nodeList": "n[1-3]"}]},
        {"id": 6, "user": user, "cpusPerTask": 1, "parts": [{"state": "PENDING", "timeLimitSeconds": 600}]},
        {"id": 7, "user": user, "array": "1-4", "parts": [{"indexes": "1", "state": "FAILED"},
            {"indexes": "2", "state": "RUNNING"}, {"indexes": "3-4", "state": "PENDING"}]},
    ]);
    serde_json::from_value(jobs).unwrap()
}

fn scancel(line: &str) -> Result<Scancel, Error> {
    Scancel::new(&given(&scancel::SYNTAX, line), &caller(&[]))
}

fn update(line: &str) -> Result<(Value, Option<u64>), String> {
    let edit = Command::parse(&given(&scontrol::SYNTAX, line), &caller(&[])).and_then(|command| match command {
        Command::Change(names, change) => change.apply(&names[0], &records()),
        other => panic!("{other:?}"),
    });
    edit.map(|edit| (edit.fields.into(), edit.extension)).map_err(|error| error.headline)
}

#[test]
fn a_signal_goes_only_to_tasks_that_run() {
    let command = scancel("5 6 7 7_3 99 --signal SIGUSR2").unwrap();

    let chosen: Vec<_> = command.choose(records()).into_iter().map(|it| (it.job.id, it.tasks)).collect();

    assert_eq!((command.signal, chosen), (Some(12), vec![(5, IndexSet::from([0])), (7, IndexSet::from([2]))]));
    assert_eq!(command.unreachable(&records()), [6, 7, 99]);
}

#[test]
fn kill_cancels_and_an_unknown_or_empty_signal_does_not() {
    assert_eq!(scancel("-s KILL 5").unwrap().signal, None);
    for line in ["-s USR3 5", "--signal= 5", "-s 0 5"] {
        assert!(scancel(line).is_err_and(|error| error.headline.starts_with("Unknown job signal")), "{line}");
    }
}

#[test]
fn the_first_task_of_an_array_requeues_only_itself() {
    let requeued = |line, variables: &[_]| match Command::parse(&given(&scontrol::SYNTAX, line), &caller(variables)) {
        Ok(Command::Requeue { names, hold }) => (selection::tasks_named(&names[0], &records()).unwrap().1, hold),
        other => panic!("{other:?}"),
    };
    let inside = [("SLURM_JOB_ID", "7"), ("SLURM_ARRAY_JOB_ID", "7"), ("SLURM_ARRAY_TASK_ID", "1")];

    assert_eq!(requeued("requeue 7", &[]), (IndexSet::from([1, 2, 3, 4]), false));
    assert_eq!(requeued("requeue 7", &inside), (IndexSet::from([1]), false));
    assert_eq!(requeued("requeue 7_2", &inside), (IndexSet::from([2]), false));
    assert_eq!(requeued("requeuehold 8", &[]), (IndexSet::from([2]), true));
}

#[test]
fn a_waiting_job_can_be_moved_and_a_running_one_only_renamed_or_extended() {
    let moved = json!({"partition": "a,b", "qos": "q", "account": "c", "dependency": null, "requeue": false});
    assert_eq!(update("update JobId=6 Partition=a,b qos=q Account=c Dependency= Requeue=0"), Ok((moved, None)));
    assert_eq!(update("update JobId=5 Name=x TimeLimit=+5"), Ok((json!({"jobName": "x"}), Some(900))));
    assert_eq!(update("update JobId=7 ArrayTaskThrottle=3"), Ok((json!({"arrayThrottle": 3}), None)));
    for line in ["update JobId=5 QOS=q", "update JobId=5 TimeLimit=5", "update JobId=7 Dependency=afterok:5"] {
        assert!(update(line).unwrap_err().starts_with("Job is no longer pending execution"), "{line}");
    }
}

#[test]
fn a_change_never_reaches_tasks_that_were_not_named() {
    let tasks = |line| match Command::parse(&given(&scontrol::SYNTAX, line), &caller(&[])) {
        Ok(Command::Change(names, change)) => change.apply(&names[0], &records()).unwrap().tasks,
        other => panic!("{other:?}"),
    };
    assert_eq!(tasks("release 7_[3-4]"), Some(IndexSet::from([3, 4])));
    assert_eq!(tasks("hold 7_3"), Some(IndexSet::from([3])));
    assert_eq!(tasks("update JobId=10 TimeLimit=5"), Some(IndexSet::from([4])));
    assert_eq!(tasks("hold 7"), None);
    assert!(update("update JobId=7_[3-4] Nice=3").unwrap_err().contains("some tasks of array 7"));
    assert!(update("update JobId=7_[2-3] TimeLimit=5").unwrap_err().starts_with("Job is no longer pending"));
}

#[test]
fn a_new_size_replaces_the_fields_that_it_rules_out() {
    let gpus = |form: &str, count: u32, model: Value| {
        let mut gpus = json!({"total": null, "perNode": null, "perSocket": null, "perTask": null, "type": model});
        gpus[form] = count.into();
        gpus
    };
    for (keys, fields) in [
        ("NumNodes=2-4 NumTasks=8", json!({"nodes": "2-4", "nodeCounts": null, "tasks": 8})),
        ("MinMemoryCPU=2048", json!({"memory": null, "memoryPerCpu": "2Gi", "memoryPerGpu": null})),
        ("MinMemoryNode=0", json!({"memory": 0, "memoryPerCpu": null, "memoryPerGpu": null})),
        (
            "Features= ExcNodeList=n1,n2 Contiguous=no",
            json!({"constraint": null, "excludeNodes": "n[1-2]", "contiguous": null}),
        ),
        ("OverSubscribe=YES Reservation=r", json!({"oversubscribe": true, "exclusive": null, "reservation": "r"})),
        ("StdOut=o-%j StdErr= WorkDir=/w", json!({"output": "o-%j", "error": null, "workingDir": "/w"})),
        (
            "Gres=gpu:v100:2,mic:1",
            json!({"gpus": gpus("perNode", 2, "v100".into()), "gres": "mic:1", "gpuTypes": null, "tasksPerGpu": null}),
        ),
        (
            "TresPerJob=gres/gpu=3",
            json!({"gpus": gpus("total", 3, Value::Null), "gpuTypes": null, "tasksPerGpu": null}),
        ),
        ("NumCPUs=8 NumNodes=2", json!({"nodes": 2, "nodeCounts": null, "minCpus": 4})),
        ("NumCPUs=8 NumTasks=4", json!({"tasks": 4, "cpusPerTask": 2})),
        ("NumCPUs=4 NumTasks=4", json!({"tasks": 4, "minCpus": null})),
    ] {
        assert_eq!(update(&format!("update JobId=6 {keys}")), Ok((fields, None)), "{keys}");
        let refusal = update(&format!("update JobId=7 {keys}")).unwrap_err();
        assert_eq!(refusal, "Job is no longer pending execution for job 7", "{keys}");
    }
    for keys in ["NumNodes=0", "NumTasks=x", "Gres=gpu:-1", "Contiguous=maybe", "WorkDir=w", "NumCPUs=2 NumTasks=4"] {
        assert!(update(&format!("update JobId=6 {keys}")).is_err(), "{keys}");
    }
}

#[test]
fn a_name_means_the_unfinished_jobs_that_the_caller_may_change() {
    let job = |id, name, user, state| json!({"id": id, "name": name, "user": {"namespace": user}, "parts": [{"state": state}]});
    let records: Vec<Record> = serde_json::from_value(json!([
        job(1, "md", "user-a", "PENDING"),
        job(2, "md", "user-b", "PENDING"),
        job(3, "md", "user-a", "FAILED"),
        job(4, "other", "user-a", "PENDING"),
    ]))
    .unwrap();
    let ids = |line| match Command::parse(&given(&scontrol::SYNTAX, line), &caller(&[])) {
        Ok(Command::ChangeNamed(named, _)) => {
            let jobs = named.find(&records, |job| job.user.namespace == "user-a");
            jobs.map(|jobs| jobs.iter().map(|job| job.id).collect::<Vec<_>>()).map_err(|error| error.headline)
        }
        other => panic!("{other:?}"),
    };

    assert_eq!((ids("hold name=md"), ids("release JobName=md")), (Ok(vec![1]), Ok(vec![1])));
    assert_eq!(ids("update JobName=md UserID=user-b Nice=3"), Ok(vec![2]));
    assert_eq!(ids("hold jobname=none"), Err("error: No jobs with name 'none'".into()));
}

#[test]
fn an_administrators_hold_priority_and_nice_go_where_the_owner_cannot_write() {
    let edit = |line| match Command::parse(&given(&scontrol::SYNTAX, line), &caller(&[])) {
        Ok(Command::Change(names, change)) => change.apply(&names[0], &records()).unwrap(),
        other => panic!("{other:?}"),
    };
    for (line, admin, own, is_for_users) in [
        ("hold 6", json!({"hold": true}), json!({}), true),
        ("update JobId=6 Priority=0", json!({"hold": true}), json!({}), true),
        ("uhold 6", json!({"hold": null}), json!({"hold": true}), true),
        ("release 6", json!({"hold": null, "priority": null}), json!({"hold": false}), true),
        ("update JobId=6 Priority=9", json!({"hold": null, "priority": 9}), json!({"hold": false}), false),
        ("update JobId=6 Nice=-5 Name=x", json!({"nice": -5}), json!({"jobName": "x"}), false),
        ("update JobId=6 Nice=0", json!({"nice": null}), json!({"nice": 0}), true),
    ] {
        let mut edit = edit(line);
        assert_eq!(edit.beyond_a_user().is_none(), is_for_users, "{line}");
        assert_eq!((json!(edit.take_administrators_part()), json!(edit.fields)), (admin, own), "{line}");
    }
}

#[test]
fn a_script_can_shrink_its_job_before_that_is_seen_to_run() {
    let mut records = records();
    records[0].parts[0].state = hpcq_protocol::records::State::Configuring;
    let command = Command::parse(&given(&scontrol::SYNTAX, "update JobId=5 NumNodes=2"), &caller(&[]));
    let Ok(Command::Change(names, change)) = command else { panic!("{command:?}") };

    assert_eq!(change.apply(&names[0], &records).unwrap().shrink.unwrap().given_up, ["n3"]);
}

#[test]
fn a_running_job_gives_up_its_last_nodes_or_those_not_listed_and_never_its_first() {
    let inside = [("SLURM_JOB_ID", "5"), ("SLURM_JOB_NODELIST", "n[1-3]"), ("SLURM_JOB_CPUS_PER_NODE", "4,2(x2)")];
    let shrink = |keys| match Command::parse(&given(&scontrol::SYNTAX, &format!("update JobId=5 {keys}")), &caller(&[]))
    {
        Ok(Command::Change(names, change)) => change.apply(&names[0], &records()).map(|edit| edit.shrink.unwrap()),
        other => panic!("{other:?}"),
    };

    assert_eq!(shrink("NumNodes=1").unwrap().given_up, ["n2", "n3"]);
    let listed = shrink("NodeList=n3,n1").unwrap();
    assert_eq!((&listed.given_up[..], listed.scripts(5, &caller(&[]))), (&["n2".to_owned()][..], None));
    let [(file, script), _] = listed.scripts(5, &caller(&inside)).unwrap();
    assert_eq!(file, "slurm_job_5_resize.sh");
    for line in ["export SLURM_JOB_NODELIST=\"n[1,3]\"", "export SLURM_JOB_CPUS_PER_NODE=\"4,2\"", "unset SLURM_NTASKS"]
    {
        assert!(script.lines().any(|own| own == line), "{script}");
    }
    for keys in ["NumNodes=4", "NumNodes=1-2", "NodeList=n2", "NodeList=n1,n4", "NodeList=", "NumNodes=1 NumTasks=1"] {
        assert!(shrink(keys).is_err(), "{keys}");
    }
}
