//! The reports. `recorded.txt` is what Slurm 26.05 printed for a day of jobs, and `record` makes it again.

mod day;

use std::collections::BTreeMap;

use futures::FutureExt;
use hpcq_protocol::history::{Entry, Used};
use hpcq_protocol::records::{Record, State};
use hpcq_slurm::query::{Caller, Given, events, sacctmgr, saldo, saldo_report, seff, sreport};
use serde_json::{from_value, json};

use self::day::Day;

/// Its output, or its error.
fn run_at(day: &Day, now: &str, line: &str) -> String {
    let caller =
        Caller { namespace: "bob".into(), now: format!("{now}[UTC]").parse().unwrap(), variables: BTreeMap::new() };
    let words: Vec<_> = line.split(' ').map(String::from).collect();
    let given = |syntax| Given::parse(syntax, &words[1..], &caller.variables, &mut Vec::new());
    let output = async {
        match words[0].as_str() {
            "sreport" => sreport::print(day, &given(&sreport::SYNTAX)?, &caller).await,
            "sacctmgr" => events::print(day, &given(&sacctmgr::SYNTAX)?, &caller).await,
            "saldo" => saldo_report::print(day, &given(&saldo::SYNTAX)?, &caller).await,
            _ => seff::print(day, &given(&seff::SYNTAX)?, &caller).await,
        }
    };
    output.now_or_never().unwrap().unwrap_or_else(|error| error.to_string())
}

fn run(day: &Day, line: &str) -> String {
    run_at(day, "2024-03-20T12:00", line)
}

/// Each command with its output.
fn cases(text: &str) -> BTreeMap<&str, String> {
    let output =
        |lines: &str| lines.lines().filter(|line| !line.starts_with('#')).flat_map(|line| [line, "\n"]).collect();
    let cases = text.split("\n$ ").skip(1).map(|case| case.split_once('\n').unwrap_or((case, "")));
    cases.map(|(command, lines)| (command, output(lines))).collect()
}

#[test]
fn reports_agree_with_slurms_line_by_line_but_for_the_listed_differences() {
    let (recorded, differences) = (cases(include_str!("recorded.txt")), cases(include_str!("differences.txt")));
    assert_eq!(recorded.len(), include_str!("commands.txt").lines().count());
    assert!(differences.iter().all(|(command, ours)| recorded[command] != *ours));

    let (day, mut wrong) = (Day::new(), String::new());
    for (command, slurms) in &recorded {
        let ours = run(&day, command);
        if ours != *differences.get(command).unwrap_or(slurms) {
            wrong += &format!("$ {command}\n{ours}");
        }
    }
    assert!(wrong.is_empty(), "hpcq printed:\n{wrong}");
}

/// Moves a job from the history to the queue.
fn still_runs(day: &mut Day, id: u64) {
    let Entry { job, mut part, .. } = day.entries.remove(day.entries.iter().position(|it| it.job.id == id).unwrap());
    (part.state, part.end, part.attempt, part.billing) =
        (State::Running, None, Some(1), Some(job.requested.cpus as f64));
    day.queue.push(Record { job, parts: vec![part], cancelled_by: None });
}

#[test]
fn a_job_that_still_runs_counts_as_it_will_once_it_has_ended_and_yesterday_is_the_default() {
    let mut day = Day::new();
    still_runs(&mut day, 10);
    for report in ["cluster utilization", "user top -T all", "cluster AccountUtilizationByQOS", "job sizes"] {
        let ended = run(&Day::new(), &format!("sreport {report} start=2024-03-05 end=2024-03-06"));
        assert_eq!(run_at(&day, "2024-03-06T01:00", &format!("sreport {report}")), ended);
    }
}

#[test]
fn a_report_as_csv_has_no_banner_and_a_name_stays_text() {
    let mut day = Day::new();
    day.entries[3].part.account = Some("=cmd|'a',b".into());
    let printed = run(&day, "sreport --csv user top start=2024-03-05 users=bob topcount=1 format=login,account,used");
    assert_eq!(printed, "Login,Account,Used\r\nbob,\"'=cmd|'a',b\",4681\r\n");
}

#[test]
fn bad_input_is_named() {
    for (line, cause) in [
        ("sreport cluster", "Name a report"),
        ("sreport cluster foo", "Not valid report cluster foo"),
        ("sreport reservation utilization", "does not keep reservations"),
        ("sreport cluster utilization users=bob", "Unknown condition: users=bob"),
        ("sreport cluster utilization -T node", "jobs share nodes"),
        ("sreport user top -t x", "Invalid time format: x"),
        ("sreport user top start=x", "Invalid time specification: x"),
        ("sreport user top topcount=-1", "Invalid topcount: -1"),
        ("sreport user top format=logn", "did you mean Login?"),
        ("sreport user top -M other", "cluster other"),
        ("sacctmgr show event states=idle", "Invalid node state: idle"),
        ("saldo -r -s 20241301", "Invalid date: 20241301"),
        ("saldo -r -s 2024-1-1", "Invalid date: 2024-1-1"),
        ("saldo -r -s 20240305 -e 20240304", "must not end before it starts"),
        ("seff 99", "Job not found."),
        ("seff 1 2", "Usage: seff JOB"),
    ] {
        let printed = run(&Day::new(), line);
        assert!(printed.contains(cause), "{line}: {printed}");
    }
}

#[test]
fn saldo_lists_the_callers_charges_of_the_days_named() {
    let expected = [
        "date     username account localClusterCons num.jobs ",
        "-------- -------- ------- ---------------- -------- ",
        "20240306 bob      bio              2:00:00        1 ",
        "Total                              2:00:00          ",
    ];
    assert_eq!(Vec::from_iter(run(&Day::new(), "saldo -r -s 2024-03-06 -e 202403").lines()), expected);
    assert_eq!(run(&Day::new(), "saldo -rn --csv -u alice -s 20240306"), "20240306,alice,physics,1000.0000,1\r\n");
}

#[test]
fn an_outage_that_lasts_has_no_end_and_is_what_states_alone_lists() {
    let line = "sacctmgr -nP show event states=down,drain format=nodename,start";
    assert_eq!(run(&Day::new(), line), "");
    let mut day = Day::new();
    day.nodes.pop();
    assert_eq!(run(&day, &format!("{line},end,duration")), "g1|2024-03-05T20:00:00|Unknown|14-16:00:00\n");
}

#[test]
fn seff_gives_slurms_lines_and_then_gpus_the_use_over_time_and_advice() {
    let mut day = Day::new();
    let entry = &mut day.entries[10];
    (entry.job.tasks, entry.job.cpus_per_task, entry.part.time_limit_seconds) = (1, 2, Some(7200));
    entry.used = Some(Used { user_milliseconds: 3_510_000, peak_bytes: 400 << 20, ..Used::default() });
    let points = [0, 1, 2].map(|step| json!({"busyMilliseconds": step * 1_200_000, "peakBytes": (step * 200) << 20}));
    day.measured = json!({"series": [{"secondsEach": 1200, "points": points}], "gpuUse": {"busyPercent": 80, "peakBytes": 1 << 30}});
    let expected = "\
Job ID: 11
Cluster: lab
User/Group: bob/bob
State: COMPLETED (exit code 0)
Nodes: 1
Cores per node: 2
CPU Utilized: 00:58:30
CPU Efficiency: 48.75% of 02:00:00 core-walltime
Job Wall-clock time: 01:00:00
Memory Utilized: 400.00 MB
Memory Efficiency: 80.00% of 500.00 MB (500.00 MB/node)
GPU Utilization: 80%
GPU Memory Utilized: 1.00 GB (on the fullest GPU)
CPU over time: ▁▅█
Memory over time: ▁▄▇

For a run like this one, ask for these:
#SBATCH --cpus-per-task=1
That would have saved up to 1.00 core-hours.
";
    assert_eq!(run(&day, "seff 11"), expected);
}

#[test]
fn seff_of_a_running_job_goes_by_its_steps_so_far_and_gives_no_advice() {
    let mut day = Day::new();
    still_runs(&mut day, 11);
    day.measured = json!({"steps": [{"userMilliseconds": 60_000}]});
    let printed = run_at(&day, "2024-03-06T08:02", "seff 11");
    assert!(printed.contains("State: RUNNING\n") && printed.contains("25.00% of 00:04:00"), "{printed}");
    assert!(printed.ends_with("may be misleading for RUNNING jobs.\n"), "{printed}");
}

#[test]
fn seff_takes_a_task_by_either_id_and_a_whole_array_from_the_history_and_the_queue() {
    let mut day = Day::new();
    let mut task = day.entries.pop().unwrap();
    (task.job.array, task.used) = (Some("4-7".into()), Some(Used { user_milliseconds: 1_800_000, ..Used::default() }));
    for (task_id, index, attempt, state) in
        [(11, 4, 1, State::Completed), (12, 5, 1, State::NodeFail), (12, 5, 2, State::Completed)]
    {
        (task.part.indexes, task.part.state) = (Some(index.to_string()), state);
        day.entries.push(Entry { task_id, attempt, ..task.clone() });
    }
    let parts = json!([{"indexes": "4-5", "state": "COMPLETED"}, {"indexes": "6-7", "state": "PENDING"}]);
    day.queue.push(Record { job: task.job, parts: from_value(parts).unwrap(), cancelled_by: None });

    assert_eq!(run(&day, "seff 12"), run(&day, "seff 11_5"));
    assert!(
        run(&day, "seff 11_5")
            .starts_with("Job ID: 12\nArray Job ID: 11_5\nCluster: lab\nUser/Group: bob/bob\nState: COMPLETED")
    );
    assert!(run(&day, "seff 11_7").ends_with("Efficiency not available for jobs in the PENDING state.\n"));
    let whole = run(&day, "seff 11");
    for part in ["Array Job ID: 11_[4-7]\n", "State: 2 PENDING, 2 COMPLETED\n", "25.00% of 04:00:00"] {
        assert!(whole.contains(part), "{whole}");
    }
}
