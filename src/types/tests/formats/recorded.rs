//! Host lists, against what `scontrol show hostnames`, `hostlist` and `hostlistsorted` of Slurm 26.05.5 printed.
//! `record-hostlists.py` records them again.

use hpcq_types::hostlist;
use serde_json::{Value, json};

const DIFFERENCES: [(&str, &str); 1] =
    [("a[1-2]b[1-2]c[1-2]", "the same names, but Slurm counts the first bracket faster than the second")];

#[test]
fn every_recorded_host_list_agrees_with_slurm_or_is_a_known_difference() {
    let cases = include_str!("hostlist-cases.jsonl").lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let mut differing = Vec::new();
    for case in cases {
        let input = case["input"].as_str().unwrap();
        let agrees = match hostlist::expand(input) {
            Err(_) => case["error"].is_string(),
            Ok(names) if case["op"] == "expand" => json!(names) == case["expect"],
            Ok(mut names) => {
                let unsorted = hostlist::compress(&names);
                hostlist::sort(&mut names);
                unsorted == case["unsorted"] && hostlist::compress(&names) == case["expect"]
            }
        };
        differing.extend((!agrees).then(|| input.to_owned()));
    }
    differing.sort();
    let mut known = DIFFERENCES.map(|(input, _)| input);
    known.sort();
    assert_eq!(differing, known);
}
