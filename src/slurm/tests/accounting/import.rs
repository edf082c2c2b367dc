//! Reading sacct's output.

use hpcq_protocol::history::Entry;
use hpcq_slurm::import::history::Skipped;
use jiff::tz::TimeZone;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use crate::cluster::{Cluster, import, import_in};

const DUMP: &str = include_str!("dump.txt");
const HEADER: &str = "JobID|User|State|Submit|Start|End|NCPUS";
const TIMES: &str = "2026-05-01T10:00:00|2026-05-01T11:00:00|2026-05-01T12:00:00";

/// A file with more columns, and a completed job for each of these endings of its line.
fn file(columns: &str, values: &[&str]) -> String {
    let lines = values.iter().zip(1..).map(|(values, id)| format!("{id}|alice|COMPLETED|{TIMES}|4|{values}\n"));
    format!("{HEADER}|{columns}\n{}", String::from_iter(lines))
}

fn error(text: &str) -> String {
    import_in(TimeZone::UTC, text).unwrap_err().to_string()
}

fn submit_line(entry: &Entry) -> &str {
    entry.job.private.as_ref().unwrap().submit_line.as_deref().unwrap()
}

#[test]
fn the_charge_is_billing_times_elapsed_and_each_attempt_has_a_key_of_its_own() {
    let entries = import(DUMP);
    let gpu = entries.iter().find(|entry| entry.job.id == 7).unwrap();
    assert_eq!(gpu.charge, (4 + 2 * 8) * gpu.elapsed() * 1000);
    assert_eq!(gpu.job.name, "gpu job|a long name");
    assert!(submit_line(gpu).ends_with("sleep 1\nsleep 1"));
    let attempts = Vec::from_iter(entries.iter().filter(|it| it.job.id == 12).map(|it| (it.attempt, it.requeued)));
    assert_eq!(attempts, [(1, true), (2, false)]);
    assert_eq!(std::collections::BTreeSet::from_iter(entries.iter().map(Entry::key)).len(), entries.len());
}

#[test]
fn what_hpcq_prints_can_be_imported_again() {
    let all = |cluster: &Cluster| {
        cluster.sacct_until("root", "-aDP --noconvert -o ALL -s all -S 2020-01-01 -E now", usize::MAX).0
    };
    let first = crate::recorded::cluster();
    let second = Cluster { entries: import(&all(&first)), now: first.now, ..Cluster::default() };
    assert_eq!(all(&second), all(&first));
}

#[test]
fn windows_line_ends_a_mark_a_last_bar_and_a_repeated_header_change_nothing() {
    let plain = file("JobName", &["a", "b"]);
    let repeated = plain.replace("\n2|", &format!("\n\n{HEADER}|JobName\n2|"));
    for variant in [format!("\u{feff}{}", plain.replace('\n', "\r\n")), plain.replace('\n', "|\n"), repeated] {
        assert_eq!(json!(import(&variant)), json!(import(&plain)), "{variant}");
    }
}

#[test]
fn bars_and_newlines_stay_in_the_field_that_had_them() {
    let values = ["a|b|7|c|x|y|8|ls | wc", "two\nlines|7||x|8|one\ntwo | three", "n|7|c|x|8|end"];
    let entries = import(&file("JobName|UID|Comment|Constraints|GID|SubmitLine", &values));
    let read =
        Vec::from_iter(entries.iter().map(|it| [&it.job.name, it.job.features.as_ref().unwrap(), submit_line(it)]));
    assert_eq!(read, [["a|b", "x|y", "ls | wc"], ["two\nlines", "x", "one\ntwo | three"], ["n", "x", "end"]]);
}

#[test]
fn the_values_of_exported_variables_are_dropped() {
    let entries = import(&file("SubmitLine", &["sbatch --export=ALL,KEY=secret --export A=b,C=d --mem=1G x"]));
    assert_eq!(submit_line(&entries[0]), "sbatch --export=ALL,KEY --export A,C --mem=1G x");
}

#[test]
fn an_older_slurms_forms_are_read() {
    let text =
        file("ReqMem|NNodes|AllocTRES", &["500Mc|2|cpu=4,node=2", "4Gn|2|cpu=1.50K,gres/gpu:a=1,gres/gpu:b=2,node=2"]);
    let entries = import(&text.replace("alice", "Jo.Doe_2"));
    assert_eq!(Vec::from_iter(entries.iter().map(|it| it.job.requested.memory_megabytes)), [Some(2000), Some(8192)]);
    assert_eq!(entries[1].part.allocated.map(|size| (size.cpus, size.gpus)), Some((1536, 3)));
    assert_eq!(entries[0].job.user.namespace, "jo-doe-2");
}

#[test]
fn a_file_without_restarts_counts_them_and_keeps_its_keys_when_it_starts_later() {
    let (first, second) =
        (format!("5|a|REQUEUED|{TIMES}|1\n"), format!("5|a|DEADLINE|{}|1\n", TIMES.replace("-01", "-02")));
    let (both, later) = (import(&format!("{HEADER}\n{first}{second}")), import(&format!("{HEADER}\n{second}")));
    assert_eq!(both[1].key(), later[0].key());
    let cluster = Cluster { entries: both, ..Cluster::default() };
    assert_eq!(cluster.sacct("-D -j 5 -o State,Restarts"), ["REQUEUED|0", "DEADLINE|1"]);
    assert_eq!(cluster.sacct("-j 5 -o State"), ["DEADLINE"]);
}

#[test]
fn unfinished_jobs_and_stray_steps_are_counted() {
    let running = "RUNNING|2026-05-01T10:00:00|2026-05-01T11:00:00|Unknown|1";
    let waited = "CANCELLED by 0|2026-05-01T10:00:00|None|2026-05-01T11:00:00|0";
    let text = format!("{HEADER}\n1|a|{running}\n1.0||{running}\n2.0||FAILED|{TIMES}|1\n3_[1,3,8-9,1...|a|{waited}\n");
    let (entries, skipped) = import_in(TimeZone::UTC, &text).unwrap();
    assert_eq!(skipped, Skipped { unfinished: 1, steps: 1 });
    assert_eq!((entries[0].part.indexes.as_deref(), entries[0].charge), (Some("1,3,8-9"), 0));
}

#[test]
fn the_elapsed_time_settles_the_hour_that_repeats() {
    let rome = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
    let times = "2026-10-25T01:00:00|2026-10-25T02:10:00|2026-10-25T02:20:00";
    let text = format!("{HEADER}|Elapsed\n1|a|COMPLETED|{times}|1|00:10:00\n2|a|COMPLETED|{times}|1|01:10:00\n");
    let (entries, _) = import_in(rome, &text).unwrap();
    let ends = Vec::from_iter(entries.iter().map(|entry| entry.part.end.unwrap().to_string()));
    assert_eq!(ends, ["2026-10-25T00:20:00Z", "2026-10-25T01:20:00Z"]);
}

#[test]
fn an_error_names_the_line_and_the_cause() {
    let cut_off = file("SubmitLine|UID", &["sbatch", "sbatch|7"]);
    for (text, expected) in [
        ("", "line 1: the file is empty"),
        ("JobID  State\n", "line 1: this is not a header with |"),
        ("\nJobID|User|State|Submit|End\n", "line 2: the header lacks Start, AllocTRES;"),
        (&file("Timelimit", &["1:00", "soon"]), "line 3: Timelimit cannot be \"soon\""),
        (&file("UID", &["x"]), "line 2: UID cannot be \"x\""),
        (&file("UID", &["7|8"]), "line 2: it has 9 fields, and the header has 8"),
        (&file("UID", &["7"]).replace("2026-05-01T11:00:00", "05/01 11:00"), "line 2: Start cannot be"),
        (&file("UID", &["7"]).replace('\n', "\r"), "line 1: its lines end with a carriage return alone"),
        (&file("JobName|UID", &["a|x", "b|y"]), "line 2: UID cannot be \"x\""),
        (file("AllocTRES", &["billing=128"]).trim_end_matches("28\n"), "line 2: it has no line ending"),
        (&cut_off, "line 2: it has 8 fields, and the header has 9"),
    ] {
        assert!(error(text).starts_with(expected), "{}", error(text));
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_value_gives_entries_that_can_be_printed_or_an_error_with_its_line(
        place in 119_usize..590,
        value in r"(\||\n|\.|:|-|_|\+|=|é|K|P|cpu=|[0-9]{1,20}){0,4}",
    ) {
        let start = String::from_iter(DUMP.split_inclusive('\n').take(5));
        let mut fields = Vec::from_iter(start.split('|'));
        let place = place.min(fields.len() - 1);
        fields[place] = &value;
        match import_in(TimeZone::UTC, &fields.join("|")) {
            Ok((entries, _)) => {
                let cluster = Cluster { entries, ..Cluster::default() };
                prop_assert!(cluster.sacct_until("root", "-j 1,2 -o ALL", usize::MAX).1.is_ok());
            }
            Err(error) => prop_assert!(error.line > 1),
        }
    }
}
