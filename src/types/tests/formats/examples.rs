use std::fmt::{Debug, Display};

use hpcq_types::constraint::Constraint;
use hpcq_types::dependency::{Condition, Dependency, Target, Term};
use hpcq_types::signal::Warning;
use hpcq_types::time::{self, Limit};
use hpcq_types::{IndexSet, array, counts, hostlist};

/// Each text is refused with a short message that holds its cause.
#[track_caller]
fn assert_refused<T: Debug, E: Display>(parse: impl Fn(&str) -> Result<T, E>, cases: &[(&str, &str)]) {
    for (text, cause) in cases {
        let message = parse(text).expect_err(text).to_string();
        assert!(message.contains(cause) && message.len() < 250, "{message}");
    }
}

#[test]
fn times_are_read_in_slurms_forms_and_with_units() {
    for (text, seconds) in [
        ("90", 5400),
        ("5:30", 330),
        ("2:00:00", 7200),
        ("00:00:01", 1),
        ("1-12", 129_600),
        ("1-2:30", 95_400),
        ("1-00:00:05", 86_405),
        ("48:90:90", 178_290),
        ("90m", 5400),
        ("1h30m", 5400),
        (" 1h 30m\r\n", 5400),
        ("45s", 45),
        ("2d", 172_800),
    ] {
        assert_eq!(time::parse(text), Ok(Limit::Seconds(seconds)), "{text}");
    }
}

#[test]
fn zero_is_no_limit_but_is_a_span() {
    for text in ["0", "0:00", "UNLIMITED", "infinite", "-1"] {
        assert_eq!(time::parse(text), Ok(Limit::Unlimited));
    }
    assert_eq!(time::parse_span("0"), Ok(0));
    assert_eq!(time::parse_span("UNLIMITED"), Err(time::Error::Unlimited));
}

#[test]
fn bad_times_are_refused() {
    let malformed = ["", "1.5", "1:00:00:00", "1-", "-5", "+5", "1:", "30m1h", "1h30", "h", "1ms", "1-2-3"];
    assert_refused(time::parse, &malformed.map(|text| (text, "is not a time")));
    assert_refused(time::parse, &[("36501d", "longer than"), (&"9".repeat(100_000), "longer than")]);
}

#[test]
fn host_lists_expand_in_order() {
    for (text, names) in [
        ("", ""),
        ("n[08-11]", "n08 n09 n10 n11"),
        ("n[9-10]", "n9 n10"),
        ("n[3,1-2,2]", "n3 n1 n2 n2"),
        ("n[1-003],m[01-2]", "n1 n2 n3 m01 m02"),
        ("a,,b a", "a b a"),
        ("r[1-2]n[01-02]", "r1n01 r1n02 r2n01 r2n02"),
        ("r[1-2]n[5]", "r1n5 r2n5"),
        ("[1-2]", "1 2"),
    ] {
        assert_eq!(hostlist::expand(text).unwrap().join(" "), names);
    }
    assert_eq!(hostlist::expand("n[1-65536]").unwrap().len(), hostlist::MAX_NAMES);
}

#[test]
fn host_lists_compress_without_changing_the_order() {
    for (names, text) in [
        ("", ""),
        ("n1", "n1"),
        ("n3 n1 n2", "n[3,1-2]"),
        ("n9 n10 n11", "n[9-11]"),
        ("n1 n01 n001 n2 n02", "n[1,01,001,2,02]"),
        ("n099 n100 n99", "n[099-100,99]"),
        ("n10 n2 node1 n", "n[10,2],node1,n"),
        ("n1-ib n2-ib", "n1-ib,n2-ib"),
        ("gpu10-1 gpu2-1 gpu2-2", "gpu10-1,gpu2-[1-2]"),
    ] {
        assert_eq!(hostlist::compress(&names.split_whitespace().collect::<Vec<_>>()), text);
    }
}

#[test]
fn bad_host_lists_are_refused() {
    assert_refused(hostlist::expand, &["n[3-1]", "n[]", "n[a-c]", "n[1-5:2]"].map(|text| (text, "rising range")));
    let too_many = ["n[0-65536]", "n[1-65536],m", &"n[1-99999999999]".repeat(9)];
    assert_refused(hostlist::expand, &too_many.map(|text| (text, "more than 65536 names")));
    assert_refused(hostlist::expand, &[("n[1-3", "closing bracket"), (&"n[1]".repeat(9999), "253 characters")]);
}

#[test]
fn arrays_are_read_with_their_throttle_and_step() {
    for (text, printed, throttle, step) in [
        ("0-99%10", "0-99", Some(10), 1),
        ("7,1, 3,3", "1,3,7", None, 1),
        ("2-9:3", "2-8:3", None, 3),
        ("1-3,10-14:2,20", "1-3,10-14:2,20", None, 1),
        ("1,3,5-7", "1,3,5-7", None, 1),
        ("[1-3]%0", "1-3", None, 1),
        ("[1,5%2]", "1,5", Some(2), 4),
        ("4000000", "4000000", None, 1),
        ("0-99999,0-99999", "0-99999", None, 1),
        ("1-5:99999999999999999999", "1", None, 1),
    ] {
        let parsed = array::parse(text).unwrap();
        assert_eq!(array::format_indexes(&parsed.indexes), printed);
        assert_eq!((parsed.throttle, array::step(&parsed.indexes)), (throttle, step), "{text}");
    }
    assert_eq!(array::format_indexes(&IndexSet::new()), "");
}

#[test]
fn bad_arrays_are_refused() {
    assert_refused(array::parse, &["a", "1,", "-1", "1-", "1:2", "1-2-3"].map(|text| (text, "not an index")));
    assert_refused(
        array::parse,
        &[
            ("%2", "no indexes"),
            ("5-1", "backwards"),
            ("1-5:0", "step of 0"),
            ("1-5%", "at once"),
            ("1-5%9999999999", "at once"),
            ("4000001", "highest index"),
            ("0-99999999999999999999", "highest index"),
            ("0-100000", "more than 100000 tasks"),
            (&"0-4000000:2,".repeat(100_000), "more than 100000 tasks"),
        ],
    );
}

#[test]
fn dependencies_print_one_term_for_each_job() {
    for (text, printed) in [
        ("afterok:41:42, singleton", "afterok:41,afterok:42,singleton"),
        ("AfterNotOk:41_3?aftercorr:42_*", "afternotok:41_3?aftercorr:42"),
        ("after:41+5:42", "after:41+5,after:42"),
        ("41,afterburstbuffer:42", "afterany:41,afterany:42"),
        ("afterany:3d-prepare.v2", "afterany:3d-prepare.v2"),
    ] {
        assert_eq!(text.parse::<Dependency>().unwrap().to_string(), printed);
    }
}

#[test]
fn a_target_is_an_id_or_else_a_name() {
    let terms = vec![
        Term::On { condition: Condition::Started { delay_minutes: 5 }, target: Target::Id { job: 41, task: Some(3) } },
        Term::On { condition: Condition::Succeeded, target: Target::Name("prepare".into()) },
    ];
    assert_eq!("after:41_3+5?afterok:prepare".parse(), Ok(Dependency { terms, any: true }));
}

#[test]
fn bad_dependencies_are_refused() {
    assert!(format!("afterok{}", ":1".repeat(1000)).parse::<Dependency>().is_ok());
    assert_refused(
        str::parse::<Dependency>,
        &[
            ("", "empty"),
            ("afterok:1,", "empty"),
            ("afterwards:1", "not a type"),
            ("afterok:", "lacks a job"),
            ("afterok", "lacks a job"),
            ("afterok:$JOB", "not a job id"),
            ("afterok:99999999999999999999", "not a job id"),
            ("afterok:1_x", "not a job id"),
            ("afterok:1+5", "delay"),
            ("after:1+x", "delay"),
            ("singleton:1", "takes no job"),
            ("1,2?3", "mixes"),
            (&format!("afterok{}", ":1".repeat(1001)), "more than 1000 terms"),
        ],
    );
}

#[test]
fn constraints_apply_from_left_to_right() {
    for (text, printed) in [
        ("ib", "ib"),
        ("ib,amd&fat", "ib&amd&fat"),
        (" ib & ( intel | amd ) ", "ib&(intel|amd)"),
        ("intel|amd&ib", "(intel|amd)&ib"),
        ("((gpu-v100.32))", "gpu-v100.32"),
    ] {
        assert_eq!(text.parse::<Constraint>().unwrap().to_string(), printed);
    }
    let constraint: Constraint = "ib&(intel|amd)".parse().unwrap();
    assert!(constraint.matches(&|feature| feature != "intel") && !constraint.matches(&|feature| feature != "ib"));
}

#[test]
fn bad_constraints_are_refused() {
    assert_refused(
        str::parse::<Constraint>,
        &[
            ("", "where a feature"),
            ("ib&", "where a feature"),
            ("ib&&amd", "from \"&amd\""),
            ("ib amd", "from \"amd\""),
            ("ib)", "from \")\""),
            ("(ib", "closing parenthesis"),
            ("[intel|amd]|ib", "one pair of brackets"),
            ("[a|b]&[c|d]", "one pair of brackets"),
            ("[intel*2&amd]", "every part has one"),
            ("intel*0", "a number from 1"),
            (&"(".repeat(4000), "nests"),
            (&"a|b&".repeat(1000), "nests"),
            (&"a".repeat(5000), "longer"),
        ],
    );
}

#[test]
fn warnings_take_a_name_or_a_number() {
    for (text, signal, seconds_before, batch_shell) in
        [("USR1", 10, 60, false), ("B:SIGTERM@90", 15, 90, true), ("usr2@0", 12, 0, false), ("B:24", 24, 60, true)]
    {
        assert_eq!(text.parse(), Ok(Warning { signal, seconds_before, batch_shell }));
    }
}

#[test]
fn bad_warnings_are_refused() {
    assert_refused(str::parse::<Warning>, &["", "NOPE", "0", "32", "B:"].map(|text| (text, "not a signal")));
    assert_refused(str::parse::<Warning>, &[("USR1@", "seconds"), ("USR1@65536", "seconds"), ("R:USR1", "prefix")]);
}

#[test]
fn equal_counts_in_a_row_are_written_once() {
    assert_eq!(counts::compress(&[2, 2, 2, 1, 2]), "2(x3),1,2");
    assert_eq!(counts::expand("2(x3),1"), Ok(vec![2, 2, 2, 1]));
}

#[test]
fn bad_counts_are_refused() {
    assert_refused(counts::expand, &["2(x0)", "2(3)", "2(x3", "2,", "4294967296"].map(|text| (text, "not a count")));
    assert_refused(counts::expand, &[("1(x65536),1", "more than"), ("1(x99999999999999999999)", "more than")]);
}

#[test]
fn limits_are_sent_flat_with_memory_in_megabytes() {
    let sent = serde_json::json!({
        "nodes": 1, "cores": null, "cpus": 3, "gpus": null, "memoryMegabytes": 5, "tasks": null,
        "runningJobs": null, "submittedJobs": 8,
    });

    let limits: hpcq_types::GroupLimits = serde_json::from_value(sent.clone()).unwrap();

    assert_eq!((limits.amounts.memory_bytes, limits.submitted_jobs), (Some(5 << 20), Some(8)));
    assert_eq!(serde_json::json!(limits), sent);
}
