//! The history together with the live queue.

use hpcq_protocol::history::Entry;
use hpcq_slurm::query::{NoAnswer, sstat};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, from_value, json};

use crate::cluster::{Cluster, import};

fn at(time: &str) -> String {
    format!("2027-03-02T{time}:00Z")
}

fn job(id: u64, array: Option<&str>) -> Value {
    let user = json!({"namespace": "alice", "login": "alice", "uid": 2001});
    json!({"id": id, "name": "job", "objectUid": format!("uid-{id}"), "user": user, "batch": true, "array": array,
        "submitted": at("09:00"), "tasks": 1, "requested": {"nodes": 1, "cpus": 2}})
}

fn ran(state: &str, start: &str, end: Option<&str>) -> Value {
    json!({"state": state, "start": at(start), "end": end.map(at), "nodeList": "c1", "allocated": {"nodes": 1, "cpus": 2}})
}

fn with(mut object: Value, more: Value) -> Value {
    object.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    object
}

fn entry(job: Value, part: Value, more: Value) -> Entry {
    from_value(with(
        json!({"taskId": job["id"], "job": job, "part": part, "attempt": 1, "eligible": at("09:00")}),
        more,
    ))
    .unwrap()
}

/// Job 1 has left the queue. Job 2 was preempted and runs again. Of array 3, the history lacks only task 2's end.
fn cluster() -> Cluster {
    let array = job(3, Some("0-5"));
    let task = |index: u32, end| {
        let part = with(ran("COMPLETED", "09:00", Some(end)), json!({"indexes": index.to_string()}));
        entry(array.clone(), part, json!({"taskId": 3 + index}))
    };
    let used = json!({"userMilliseconds": 61_500, "systemMilliseconds": 250, "peakBytes": 3 << 29});
    let cancelled = with(ran("CANCELLED", "09:00", Some("09:30")), json!({"exitCode": 143}));
    let entries = vec![
        entry(job(1, None), cancelled, json!({"used": used, "cancelledBy": {"username": "alice", "uid": 2001}})),
        entry(job(2, None), ran("PREEMPTED", "09:00", Some("10:00")), json!({"requeued": true})),
        task(0, "09:10"),
        task(1, "11:10"),
    ];
    let parts = json!([
        {"indexes": "4-5", "state": "PENDING"},
        with(ran("RUNNING", "11:00", None), json!({"indexes": "3", "attempt": 1})),
        {"indexes": "0-2", "state": "COMPLETED"},
    ]);
    let again = with(ran("RUNNING", "11:00", None), json!({"attempt": 2, "restarts": 1}));
    let records = json!([with(job(2, None), json!({"parts": [again]})), with(array.clone(), json!({"parts": parts}))]);
    let memory = json!({"total": 3 << 20, "most": {"value": 2 << 20, "task": 1, "node": "c1"}});
    let step = |id, part| with(part, json!({"id": id, "name": "step", "tasks": 2, "residentBytes": memory}));
    let steps = [
        step(json!("batch"), ran("RUNNING", "11:00", None)),
        step(json!({"number": 0}), with(ran("FAILED", "11:00", Some("11:20")), json!({"exitCode": 3}))),
        step(json!({"number": 1}), ran("RUNNING", "11:20", None)),
    ];
    let measured = json!({"steps": steps}).to_string();
    let answers =
        [("measured/2/uid-2/0/2".into(), measured.into()), ("scripts/1/uid-1".into(), b"#!/bin/sh\ntrue".into())];
    let now = at("12:00").parse().unwrap();
    Cluster { now, records: from_value(records).unwrap(), entries, answers: answers.into(), ..Cluster::default() }
}

#[test]
fn each_task_has_one_line_and_only_the_pods_of_those_that_the_history_lacks_are_read() {
    let cluster = cluster();
    let expected = [
        "1|1|CANCELLED by 2001|00:30:00",
        "2|2|RUNNING|01:00:00",
        "3_0|3|COMPLETED|00:10:00",
        "3_1|4|COMPLETED|02:10:00",
        "3_2|5|COMPLETED|",
        "3_3|6|RUNNING|01:00:00",
        "3_[4-5]|3|PENDING|00:00:00",
    ];
    assert_eq!(cluster.sacct("-X -o JobID,JobIDRaw,State,Elapsed"), expected);
    assert_eq!(*cluster.pods_read.borrow(), ["2"]);
}

#[test]
fn a_task_that_ended_before_the_period_does_not_come_back_from_the_queue() {
    assert_eq!(cluster().sacct("-X -o JobID -j 3 -S 11:00"), ["3_1", "3_2", "3_3", "3_[4-5]"]);
}

#[test]
fn in_csv_a_jobs_name_stays_text() {
    let mut cluster = cluster();
    cluster.entries[0].job.name = "=HYPERLINK(\"x\",1)".into();
    let (printed, _) = cluster.sacct_until("alice", "--csv -X -j 1 -o JobID,JobName", usize::MAX);
    assert_eq!(printed, "JobID,JobName\r\n1,\"'=HYPERLINK(\"\"x\"\",1)\"\r\n");
}

#[test]
fn a_task_goes_by_its_index_or_its_own_id() {
    assert_eq!(cluster().sacct("-X -o JobID -j 4,8,3_2"), ["3_1", "3_2", "3_[5]"]);
    assert_eq!(cluster().sacct("-X -o JobID,JobIDRaw -j 3_[4-5] --array"), ["3_4|7", "3_5|8"]);
}

#[test]
fn a_long_list_of_ids_gives_each_attempt_once() {
    let ids = itertools::join((1..700).rev(), ",");
    assert_eq!(cluster().sacct(&format!("-XD -o JobID -j {ids}")), cluster().sacct("-XD -o JobID"));
}

#[test]
fn earlier_attempts_show_with_duplicates_or_when_they_alone_match() {
    let lines = |options| cluster().sacct(&format!("-X -j 2 -o State,Eligible {options}"));
    assert_eq!(lines("-D"), ["PREEMPTED|2027-03-02T09:00:00", "RUNNING|2027-03-02T10:00:00"]);
    assert_eq!(lines("-s PR"), ["PREEMPTED|2027-03-02T09:00:00"]);
}

#[test]
fn the_history_wins_over_a_queue_that_still_shows_the_attempt_running() {
    let mut cluster = cluster();
    cluster.entries.push(entry(job(2, None), ran("COMPLETED", "11:00", Some("12:00")), json!({"attempt": 2})));
    assert_eq!(cluster.sacct("-XD -j 2 -o State"), ["PREEMPTED", "COMPLETED"]);
}

#[test]
fn an_attempt_that_reported_no_step_gets_one_from_what_its_containers_used() {
    let mut cluster = cluster();
    let format = "-j 1 -o JobID,State,ExitCode,TotalCPU,MaxRSS,MaxRSSNode";
    assert_eq!(
        cluster.sacct(format),
        ["1|CANCELLED by 2001|0:0|01:01.750||", "1.batch|CANCELLED|0:15|01:01.750|1.50G|c1"]
    );
    cluster.entries[0].job.batch = false;
    assert_eq!(cluster.sacct(format)[1], "1.0|CANCELLED|0:15|01:01.750|1.50G|c1");
}

#[test]
fn a_running_attempt_has_the_steps_that_it_has_reported() {
    let expected = ["2|RUNNING|3:0|", "2.batch|RUNNING||1.50M", "2.0|FAILED||1.50M", "2.1|RUNNING||1.50M"];
    assert_eq!(cluster().sacct("-j 2 -o JobID,State,DerivedExitCode,AveRSS"), expected);
    assert_eq!(cluster().sacct("-j 2.1 -T -E 11:30 -o JobID,Elapsed"), ["2.1|00:10:00"]);
}

#[test]
fn a_script_is_printed_if_the_caller_may_have_it() {
    let rule = "-".repeat(80);
    let expected = ["Batch Script for 1", &rule, "#!/bin/sh", "true", "Batch Script for 2", &rule, "NONE"];
    assert_eq!(cluster().sacct("-B -j 1,2"), expected);
}

#[test]
fn without_a_server_the_queue_answers_quietly() {
    let cluster = Cluster { failure: Some((0, NoAnswer::NotInstalled)), ..cluster() };
    assert_eq!(cluster.sacct("-S 2020-01-01 -j 1,2 -o JobID"), ["2", "2.batch"]);
    assert!(cluster.warnings.borrow().is_empty());
}

#[test]
fn with_the_server_down_it_fails_only_if_the_question_reaches_past_the_queue() {
    let cluster = Cluster { failure: Some((0, NoAnswer::failed("no endpoints"))), ..cluster() };
    assert_eq!(cluster.sacct("-X -o JobID").len(), 6);
    assert_eq!(cluster.sacct("-X -o JobID -j 2,8"), ["2", "3_[5]"]);
    assert_eq!(cluster.warnings.borrow().iter().filter(|text| text.contains("no endpoints")).count(), 2);
    for options in ["-j 1,2", "-S now-2days"] {
        let (printed, outcome) = cluster.sacct_until("alice", &format!("-XnP -o JobID {options}"), usize::MAX);
        assert!(printed.starts_with("2\n"));
        assert!(outcome.unwrap_err().headline.contains("no endpoints"));
    }
}

#[test]
fn an_answer_that_is_cut_off_is_an_error() {
    let cluster = Cluster { failure: Some((1, NoAnswer::failed("cut off"))), records: Vec::new(), ..cluster() };
    assert!(cluster.sacct_until("alice", "", usize::MAX).1.is_err());
}

#[test]
fn it_prints_as_entries_arrive_and_stops_when_the_reader_has_gone() {
    let entries = (1..1000).map(|id| entry(job(id, None), ran("COMPLETED", "09:00", Some("10:00")), json!({})));
    let cluster = Cluster { entries: entries.collect(), records: Vec::new(), ..cluster() };
    assert_eq!(cluster.sacct_until("alice", "-XnP -o JobID", 4), ("1\n2\n".into(), Ok(())));
    assert_eq!(cluster.entries_sent.get(), 3);
}

#[test]
fn a_state_alone_means_now_and_an_end_state_alone_means_today() {
    let cluster = cluster();
    assert_eq!(cluster.sacct("-X -o JobID -s R,PD"), ["2", "3_3", "3_[4-5]"]);
    assert_eq!(cluster.sacct("-X -o JobID -s CA"), ["1"]);
    assert_eq!(cluster.sacct("-X -o JobID -s CA -S 09:15"), ["1"]);
    assert!(cluster.sacct("-X -o JobID -s CA -S 09:45").is_empty());
    assert!(cluster.warnings.borrow().is_empty());
}

#[test]
fn a_job_that_is_starting_was_not_running_in_the_past() {
    let records = json!([with(job(9, None), json!({"parts": [{"state": "CONFIGURING", "attempt": 1}]}))]);
    let cluster = Cluster { entries: Vec::new(), records: serde_json::from_value(records).unwrap(), ..cluster() };

    assert_eq!(cluster.sacct("-X -o JobID -s R"), ["9"]);
    assert!(cluster.sacct("-X -o JobID -s R -S 10:00 -E 11:00").is_empty());
}

#[test]
fn the_batch_step_leaves_out_its_jobs_suspensions() {
    let run = ran("COMPLETED", "09:00", Some("10:00"));
    let steps = json!({"steps": [with(run.clone(), json!({"id": "batch"}))]});
    let entries = vec![entry(job(9, None), with(run, json!({"suspendedSeconds": 1200})), steps)];
    let cluster = Cluster { entries, records: Vec::new(), ..cluster() };

    assert_eq!(cluster.sacct("-j 9 -o JobID,Elapsed,Suspended"), ["9|00:40:00|00:20:00", "9.batch|00:40:00|00:20:00"]);
}

#[test]
fn a_requeued_job_waits_although_the_queue_still_shows_it_running() {
    let mut cluster = cluster();
    let failed = ran("NODE_FAIL", "11:00", Some("12:00"));
    cluster.entries.push(entry(job(2, None), failed, json!({"attempt": 2, "requeued": true})));
    assert_eq!(cluster.sacct("-j 2 -o JobID,State"), ["2|PENDING"]);
    assert_eq!(cluster.sacct("-XD -j 2 -o State"), ["PREEMPTED", "NODE_FAIL", "PENDING"]);
}

#[test]
fn a_requeued_job_that_may_not_start_yet_is_not_listed_as_ended() {
    let held = with(job(2, None), json!({"held": true, "parts": [{"state": "PENDING", "restarts": 1}]}));
    let cluster = Cluster { records: vec![from_value(held).unwrap()], ..cluster() };
    assert_eq!(cluster.sacct("-X -S 09:45 -E now -o JobID,State")[0], "2|PENDING");
    assert_eq!(cluster.sacct("-X -S 09:45 -E 09:50 -o JobID,State")[0], "2|PREEMPTED");
}

#[test]
fn a_failed_job_that_was_run_again_has_its_new_end_before_the_history_does() {
    let again = with(ran("COMPLETED", "11:00", Some("12:00")), json!({"restarts": 1}));
    let records = vec![from_value(with(job(2, None), json!({"parts": [again.clone()]}))).unwrap()];
    let entries = vec![entry(job(2, None), ran("FAILED", "09:00", Some("10:00")), json!({}))];
    let mut cluster = Cluster { records, entries, ..cluster() };
    assert_eq!(cluster.sacct("-X -j 2 -o State"), ["COMPLETED"]);
    cluster.entries.push(entry(job(2, None), again, json!({"attempt": 2})));
    assert_eq!(cluster.sacct("-XD -j 2 -o State"), ["FAILED", "COMPLETED"]);
}

#[test]
fn running_steps_that_cannot_be_read_draw_a_warning() {
    let mut cluster = cluster();
    cluster.answers.insert("measured/2/uid-2/0/2".into(), "{".into());
    assert_eq!(cluster.sacct("-j 2 -o JobID"), ["2", "2.batch"]);
    assert!(cluster.warnings.borrow()[0].contains("may lack the steps of running jobs"));
}

#[test]
fn seff_has_every_task_of_an_imported_array_of_which_one_was_requeued() {
    let line = |task, state, submit| {
        let times = [submit, submit, "11:00"].map(|time| format!("2027-03-02T{time}:00")).join("|");
        format!("7_{task}|alice|{state}|{times}|2\n")
    };
    let lines = [line(1, "COMPLETED", "09:00"), line(2, "REQUEUED", "09:00"), line(2, "FAILED", "10:00")];
    let entries = import(&format!("JobID|User|State|Submit|Start|End|AllocCPUS\n{}", lines.concat()));
    let printed = Cluster { entries, ..Cluster::default() }.seff("7");
    assert!(printed.contains("7_[1-2]\n") && printed.contains("State: 1 COMPLETED, 1 FAILED\n"), "{printed}");
}

#[test]
fn seff_takes_each_component_of_an_imported_job_by_its_own_id() {
    for id in ["17", "18"] {
        assert!(crate::recorded::cluster().seff(id).starts_with(&format!("Job ID: {id}\n")));
    }
}

#[test]
fn sstat_shows_the_first_running_step_of_srun_or_else_the_script() {
    let cluster = cluster();
    let lines = |options| cluster.sstat(&format!("-nP -o JobID,MaxRSS,MaxRSSTask {options}")).unwrap();
    assert_eq!(lines("-j 2"), "2.1|2M|1\n");
    assert_eq!(lines("-a 2"), "2.batch|2M|1\n2.1|2M|1\n");
    assert_eq!(lines("-j 2.batch,3 --noconvert"), "2.batch|2097152|1\n3_3.batch||\n");
    assert_eq!(lines("-j 1,2.0"), "");
    assert_eq!(
        *cluster.warnings.borrow(),
        ["error: couldn't get steps for JobId=1", "error: StepId=2.0 not found running."]
    );
    assert!(cluster.sstat("").is_err());
}

#[test]
fn sstat_has_slurms_columns() {
    let header = cluster().sstat("-j 2").unwrap();
    assert!(
        header.starts_with("JobID         AllocTRES  MaxVMSize  MaxVMSizeNode  MaxVMSizeTask  AveVMSize     MaxRSS ")
    );
    assert!(header.contains(" MaxDiskReadTask  AveDiskRead MaxDiskWrite "));
    assert_eq!(sstat::fields().split_whitespace().count(), 53);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_value_gives_a_listing_or_an_error_that_says_why(
        option in "-T?[oSjsEIikKCgRMN]|--units=",
        value in r"(%|\.|\+|,|:|_|-|\[|\]|[0-9]{1,6}|[a-zA-Z]|é|all|batch|JobID|StdOut|now){0,6}",
    ) {
        if let (_, Err(error)) = cluster().sacct_until("alice", &(option + &value), usize::MAX) {
            prop_assert!(!error.headline.is_empty());
        }
    }
}
