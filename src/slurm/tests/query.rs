//! The layouts of the queue's commands. The expected lines are what Slurm printed for like jobs and nodes.

use std::ops::ControlFlow;

use futures::FutureExt;
use hpcq_protocol::history::{Entry, Query, UsageQuery, UsageRow};
use hpcq_protocol::records::Record;
use hpcq_slurm::options::{Error, Syntax};
use hpcq_slurm::query::show::Entity;
use hpcq_slurm::query::{Caller, Given, HistorySource, JobName, NoAnswer, Source, sacctmgr, scancel, sinfo, squeue};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde::de::DeserializeOwned;
use serde_json::{Value, from_value, json};

/// A queue that has these jobs, and gives this answer at every other path.
struct Fixed(Vec<Record>, Value);

impl Source for Fixed {
    type Error = Error;

    async fn get<Answer: DeserializeOwned>(&self, _: &str) -> Result<Answer, Error> {
        Ok(from_value(self.1.clone()).unwrap())
    }

    async fn records(&self, _: &[JobName], _: bool) -> Result<Vec<Record>, Error> {
        Ok(self.0.clone())
    }

    async fn add_private(&self, _: &mut [Record]) -> Result<(), Error> {
        Ok(())
    }

    async fn add_task_times(&self, _: &mut [Record]) -> Result<(), Error> {
        Ok(())
    }
}

impl HistorySource for Fixed {
    async fn history_bytes(&self, _: &str) -> Result<Vec<u8>, NoAnswer> {
        Err(NoAnswer::NotInstalled)
    }

    async fn history_entries(&self, _: &Query, _: impl FnMut(Entry) -> ControlFlow<()>) -> Result<(), NoAnswer> {
        Err(NoAnswer::NotInstalled)
    }

    async fn history_usage(&self, _: &UsageQuery) -> Result<Vec<UsageRow>, NoAnswer> {
        Err(NoAnswer::NotInstalled)
    }
}

fn queue(records: Vec<Record>) -> Fixed {
    Fixed(records, json!({}))
}

fn output(command: impl Future<Output = Result<String, Error>>) -> Result<String, Error> {
    command.now_or_never().unwrap()
}

fn caller() -> Caller {
    let now = "2027-03-02T12:00:07Z".parse::<jiff::Timestamp>().unwrap().to_zoned(jiff::tz::TimeZone::UTC);
    Caller { namespace: "user-a".into(), now, variables: Default::default() }
}

fn given(syntax: &Syntax, words: &[&str]) -> Given {
    let words: Vec<_> = words.iter().map(ToString::to_string).collect();
    Given::parse(syntax, &words, &caller().variables, &mut Vec::new()).unwrap()
}

fn records() -> Vec<Record> {
    let (user, start) = (json!({"namespace": "user-a", "login": "user-a"}), "2027-03-02T12:00:00Z");
    let jobs = json!([
        {"id": 5, "name": "a_long_job_name", "user": user, "parts": [{"state": "RUNNING", "partition": "normal",
            "account": "physics", "nodeList": "c[1-2]", "start": start, "allocated": {"nodes": 2, "cpus": 32}}]},
        {"id": 7, "name": "arr", "user": user, "array": "2-5", "throttle": 2, "requested": {"nodes": 1}, "parts": [
            {"indexes": "2", "state": "RUNNING", "partition": "m100_usr_prod", "nodeList": "g1", "start": start},
            {"indexes": "3-5", "state": "PENDING", "partition": "m100_usr_prod", "reason": "JobArrayTaskLimit"}]},
    ]);
    from_value(jobs).unwrap()
}

#[test]
fn squeue_lists_by_partition_with_waiting_jobs_first() {
    let given = given(&squeue::SYNTAX, &[]);
    let printed = output(squeue::print(&queue(records()), &given, &caller())).unwrap();
    let expected = [
        "             JOBID PARTITION     NAME     USER ST       TIME  NODES NODELIST(REASON)",
        "         7_[3-5%2] m100_usr_      arr   user-a PD       0:00      1 (JobArrayTaskLimit)",
        "               7_2 m100_usr_      arr   user-a  R       0:07      1 g1",
        "                 5    normal a_long_j   user-a  R       0:07      2 c[1-2]",
    ];
    assert_eq!(printed.lines().collect::<Vec<_>>(), expected);
}

#[test]
fn a_doubled_percent_sign_in_a_format_counts_once() {
    let given = given(&squeue::SYNTAX, &["-h", "-j5", "-o", "%%i|%%T"]);

    assert_eq!(output(squeue::print(&queue(records()), &given, &caller())).unwrap(), "5|RUNNING\n");
}

#[test]
fn a_task_is_eligible_from_its_jobs_release_unless_it_started_earlier() {
    let mut records = records();
    records[1].job.submitted = "2027-03-02T11:00:00Z".parse().unwrap();
    records[1].job.released = "2027-03-02T12:00:05Z".parse().ok();
    records[1].parts[1].reason = Some("Priority".into());
    let given = given(&squeue::SYNTAX, &["-h", "-j7", "-O", "EligibleTime"]);
    let printed = output(squeue::print(&queue(records), &given, &caller())).unwrap();
    assert_eq!(printed.split_whitespace().collect::<Vec<_>>(), ["2027-03-02T12:00:05", "2027-03-02T11:00:00"]);
}

#[test]
fn a_task_that_has_ended_is_completing_while_it_holds_nodes() {
    let part = json!({"indexes": "1-2", "state": "FAILED", "exitCode": 3, "completing": [[2, "c1"]]});
    let queue = queue(from_value(json!([{"id": 7, "array": "1-2", "parts": [part]}])).unwrap());
    let listed = |states| {
        let given = given(&squeue::SYNTAX, &["-hO", "JobArrayID:|,StateCompact:|,NodeList:|,exit_code:", states]);
        output(squeue::print(&queue, &given, &caller())).unwrap()
    };
    assert_eq!((listed("-a"), listed("-tF")), ("7_2|CG|c1|3:0\n".into(), "7_1|F||3:0\n".into()));
}

#[test]
fn scancel_of_a_step_takes_no_job() {
    let command = scancel::Scancel::new(&given(&scancel::SYNTAX, &["5.2", "7_[2-3].batch"]), &caller()).unwrap();
    let steps = command.choose_steps(&records());
    assert_eq!(
        format!("{:?}", Vec::from_iter(steps.iter().map(|(task, step)| (&task.name, step)))),
        r#"[("5", Number(2)), ("7_2", Batch)]"#
    );
    assert!(command.choose(records()).is_empty());
}

#[test]
fn sinfo_has_a_line_for_each_state() {
    let node = |name: &str, state: &str| json!({"name": name, "state": state, "partitions": ["m100_usr_prod"]});
    let cluster = json!({"partitions": [{"name": "m100_usr_prod", "state": "up", "maxTimeSeconds": 86_400}],
        "nodes": [node("g1", "mixed"), node("g2", "idle"), node("g3", "drained")]});
    let given = given(&sinfo::SYNTAX, &[]);
    let printed = output(sinfo::print(&Fixed(Vec::new(), cluster), &given, &caller())).unwrap();
    let expected = [
        "PARTITION     AVAIL  TIMELIMIT  NODES  STATE NODELIST",
        "m100_usr_prod    up 1-00:00:00      1  drain g3",
        "m100_usr_prod    up 1-00:00:00      1    mix g1",
        "m100_usr_prod    up 1-00:00:00      1   idle g2",
    ];
    assert_eq!(printed.lines().collect::<Vec<_>>(), expected);
}

#[test]
fn scancel_never_takes_more_than_was_named() {
    let command = |words: &[&str]| scancel::Scancel::new(&given(&scancel::SYNTAX, words), &caller());
    let chosen =
        |words: &[&str]| -> Vec<_> { command(words).unwrap().choose(records()).iter().map(|it| it.name()).collect() };
    assert_eq!(chosen(&["--me"]), ["5", "7"]);
    assert_eq!(chosen(&["7_[2-5]"]), ["7"]);
    assert_eq!(chosen(&["5", "7_3"]), ["5", "7_3"]);
    assert_eq!(chosen(&["-t", "PD"]), ["7_[3-5]"]);
    for empty in [&[][..], &["--me", ""], &["--name="], &["--me", "-p", ""]] {
        assert!(command(empty).is_err(), "{empty:?}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_value_gives_a_listing_or_an_error(
        option in "-[oOSjst]",
        value in r"(%|\.|#|,|:|_|-|\[|\]|[0-9]{1,6}|[a-zA-Z]|é|all|batch|JobID|Name|StdOut|now|user|format=){0,6}",
    ) {
        let (caller, mut records) = (caller(), records());
        records[1].job.private = from_value(json!({"output": value, "directory": "/"})).unwrap();
        let parse = |syntax, words: &[String]| Given::parse(syntax, words, &caller.variables, &mut Vec::new());
        let (words, queue) = ([option + &value], queue(records));

        let _ = parse(&squeue::SYNTAX, &words).and_then(|it| output(squeue::print(&queue, &it, &caller)));
        let _ = parse(&sinfo::SYNTAX, &words).and_then(|it| output(sinfo::print(&queue, &it, &caller)));
        let _ = parse(&sacctmgr::SYNTAX, &["show".into(), "user".into(), value]).and_then(|it| sacctmgr::Sacctmgr::new(&it));
        let shown = output(Entity::Jobs(Vec::new()).print(&queue, &given(&squeue::SYNTAX, &[]), &caller));
        prop_assert!(shown.unwrap().contains("\n   StdOut=/"));
    }
}
