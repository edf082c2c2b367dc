//! Imports what e2e/differential/accounting/record saw of real Slurm, and asks sacct the same questions.
//!
//! differences.txt has each line of Slurm's that we lack after `<`, and each of ours that it lacks after `>`.
//! HPCQ_WRITE=1 makes the test rewrite those lines. The reasons above them are written by whoever does that.

use std::collections::{BTreeMap, BTreeSet};

use hpcq_slurm::query::sacct;
use serde_json::Value;

use crate::cluster::{Cluster, import};

const ANSWERS: &str = include_str!("answers.txt");
const DIFFERENCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/accounting/differences.txt");

pub fn cluster() -> Cluster {
    let now = ANSWERS.lines().next().unwrap().split("NOW=").nth(1).unwrap();
    Cluster { now: format!("{now}Z").parse().unwrap(), entries: import(include_str!("dump.txt")), ..Cluster::default() }
}

/// Slurm lists by submit time, and we by id.
fn by_id(text: &str) -> Vec<&str> {
    let id = |line: &&str| line.trim_start().split(|it: char| !it.is_ascii_digit()).next().unwrap().parse::<u64>().ok();
    let mut lines = Vec::from_iter(text.lines().filter(|line| !line.is_empty()));
    lines.sort_by_key(id);
    lines
}

#[test]
fn sacct_prints_what_slurm_did_but_for_the_listed_differences() {
    let (cluster, listed) = (cluster(), std::fs::read_to_string(DIFFERENCES).unwrap());
    let reasons = BTreeMap::from_iter(listed.split("\n\n").filter_map(|it| {
        let (reason, rest) = it.split_once("\n$ ")?;
        Some((rest.lines().next()?, reason))
    }));
    let mut found = Vec::new();
    for answer in ANSWERS.split("\n$ ").skip(1) {
        let (question, expected) = answer.split_once('\n').unwrap_or((answer, ""));
        let (user, options) = question.split_once(" sacct").unwrap();
        let printed = match cluster.sacct_until(user, options, usize::MAX) {
            _ if options == " -e" => sacct::fields(),
            (printed, Ok(())) => printed,
            (_, Err(error)) => format!("sacct: {}", error.headline),
        };
        let (theirs, ours) = (by_id(expected), Vec::from_iter(printed.lines().filter(|line| !line.is_empty())));
        if theirs != ours {
            let only = |mark, these: &[&str], others: &[&str]| {
                String::from_iter(these.iter().filter(|it| !others.contains(it)).map(|it| format!("{mark}{it}\n")))
            };
            let (reason, lost, added) =
                (reasons.get(question).unwrap_or(&"#"), only('<', &theirs, &ours), only('>', &ours, &theirs));
            found.push(format!("{reason}\n$ {question}\n{lost}{added}"));
        }
    }
    let found = found.join("\n");
    if std::env::var_os("HPCQ_WRITE").is_some() {
        std::fs::write(DIFFERENCES, &found).unwrap();
    } else {
        assert!(found == listed, "the differences are no longer those listed, but:\n{found}");
    }
    assert!(found.lines().all(|line| line != "#"), "give each difference in differences.txt its reason");
}

/// Each scalar by its path. An item of a list of resources goes by its type, and any other by its place.
fn flatten(path: &str, value: &Value, into: &mut BTreeMap<String, Value>) {
    match value {
        Value::Object(fields) => fields.iter().for_each(|(key, it)| flatten(&format!("{path}.{key}"), it, into)),
        Value::Array(items) if path.contains(".tres.") || items.iter().any(Value::is_object) => {
            for (place, item) in items.iter().enumerate() {
                flatten(
                    &format!("{path}.{}", item["type"].as_str().map_or(place.to_string(), String::from)),
                    item,
                    into,
                );
            }
        }
        scalar => drop(into.insert(path.into(), scalar.clone())),
    }
}

#[test]
fn json_has_slurms_schema_and_values() {
    /// hpcq has none of these, or the dump has them less exactly. The last is below zero in Slurm.
    const DIFFERENT: &str = "association. sluid .flags qosreq .energy. .governor _frequency .distribution \
        required.memory_per_ seconds .cpu.count .billing. 9/0.time.planned";
    let flat = |document: &Value| {
        let mut paths = BTreeMap::new();
        for job in document["jobs"].as_array().unwrap() {
            flatten(&format!("{}/{}", job["job_id"], job["restart_cnt"]), job, &mut paths);
        }
        paths
    };
    let theirs: Value = serde_json::from_str(include_str!("answer.json")).unwrap();
    let ours: Value = serde_json::from_str(&cluster().sacct("--json -D -j 3,5,6_3,9,10,12,18").join("\n")).unwrap();
    let (their_paths, our_paths) = (flat(&theirs), flat(&ours));

    let mut faults = Vec::new();
    for path in BTreeSet::from_iter(their_paths.keys().chain(our_paths.keys())) {
        let (theirs, ours) = (their_paths.get(path), our_paths.get(path));
        let is_excused = DIFFERENT.split(' ').any(|part| path.contains(part));
        let is_in_a_list = path.contains(".tres.");
        let is_same_kind = theirs.map(std::mem::discriminant) == ours.map(std::mem::discriminant);
        if theirs != ours && !(is_excused && (is_same_kind || is_in_a_list)) {
            faults.push(format!("{path}: {theirs:?}, and we {ours:?}"));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(theirs.as_object().unwrap().keys().eq(ours.as_object().unwrap().keys()));
    assert_eq!(ours["meta"]["plugin"]["data_parser"], theirs["meta"]["plugin"]["data_parser"]);
}

#[test]
fn yaml_says_what_json_does() {
    for jobs in ["3,7,9", "99"] {
        let printed = |form| cluster().sacct(&format!("{form} -j {jobs}")).join("\n");
        let mut json: Value = serde_json::from_str(&printed("--json")).unwrap();
        json["meta"]["command"][2] = "--yaml".into();
        assert_eq!(serde_yaml::from_str::<Value>(&printed("--yaml")).unwrap(), json);
    }
}
