//! Replays submissions that were recorded on Slurm 22.05.8: `hpcq convert` reads each, and the planner judges the job
//! on the same cluster, imported from `reference/`.
//!
//! A case has the `script` job.sh, sbatch's `args` and `env`, and either Slurm's `error` and `exit_status`, or the job
//! that it made (`expect`) and how that fared on the idle cluster (`allocated`).

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use hpcq_api::Validate;
use hpcq_protocol::payload::read_variables;
use hpcq_sched::{Snapshot, plan};
use hpcq_slurm::sbatch::Verdict;
use hpcq_types::{Instant, Job, JobId, Seconds};
use serde_json::{Value, json};

use crate::manifest::Manifest;
use crate::{HPCQ, REFERENCE, Ran, command, expected, hpcq, run};

const MENDED: &str = "damage from saving or pasting is mended, with a warning";
const REFUSED_AT_ONCE: &str = "a job that can never run under a limit is refused, where Slurm lets it wait for ever";
const UNKNOWN_JOB: &str = "a dependency on an unknown job is refused, as in Slurm 26.05";

/// Each with its reason, and words that hpcq's answer must have.
const DIFFERENCES: &[(&str, &str, &str)] = &[
    ("file-crlf", MENDED, "Warning: job.sh: line 1: DOS"),
    ("file-one-crlf-in-body", MENDED, "Warning: job.sh: line 4: DOS"),
    ("dash-en-directive", MENDED, "memory: 5Gi"),
    ("dash-hyphen-en-directive", MENDED, "perNode: 1"),
    ("dash-no-break-space", MENDED, "nodes: 2"),
    ("site-g2-sample-as-pasted", MENDED, "type: 1080ti"),
    ("site-cortex-gres-gpus", "the site's guide spells it so", "perNode: 1"),
    ("gres-type-starting-with-digit-no-count", "a type needs no count, whatever it begins with", "type: 1080ti"),
    ("array-over-max-index", "indexes go up to 4,000,000", "1001"),
    ("mem-k-rounds", "no container starts in less than 16 MiB", "raised from 2M to 16M"),
    ("nodes-over-partition-max", REFUSED_AT_ONCE, "Node count specification invalid"),
    ("qos-limit-pends", REFUSED_AT_ONCE, "QOSMaxWallDurationPerJobLimit"),
    ("dependency-unknown-lower-id", UNKNOWN_JOB, "Job dependency problem"),
    ("dependency-unknown-higher-id", UNKNOWN_JOB, "Job dependency problem"),
    ("dependency-unknown-id-afternotok", UNKNOWN_JOB, "Job dependency problem"),
    ("time-min", "it starts with the partition's longest time, and in Slurm with its shortest", ":1440,"),
    ("qos-max-wall-under-partition-default-time", "a default time is cut to the QOS's longest", ":120,"),
    ("exclusive-user", "whole nodes in its place would cost more than was asked for", "cannot honour --exclusive"),
    ("constraint-counts", "a constraint holds for each node alike", "brackets in a constraint are not supported"),
    (
        "constraint-unknown",
        "refused in other words: features are labels, with no list of known ones",
        "constraint sparc",
    ),
    ("hetjob", "all components run in one partition", "cannot honour --partition"),
    ("hetjob-command-line", "one component's --mem does not reach another", "memory: 4Gi"),
];

const HELD_JOBS: [&str; 2] = ["7310001", "7310002"];
const NEW_JOB: JobId = JobId(7_310_003);

#[test]
fn every_recorded_submission_agrees_with_slurm_or_is_a_known_difference() {
    let scratch = tempfile::tempdir().unwrap();
    let directory = scratch.path().canonicalize().unwrap();
    let imported = hpcq(&directory, &["import", REFERENCE, "--image=example.org/base:1", "--out=site"]);
    assert_eq!(imported.code, 0, "{imported:?}");
    let site = hpcq_controller::site::load(&directory.join("site")).unwrap();

    let mut known: BTreeMap<_, _> = DIFFERENCES.iter().map(|(name, _, answer)| (*name, *answer)).collect();
    let mut wrong = Vec::new();
    for line in include_str!("sbatch-cases.jsonl").lines() {
        let line = line.replace("{workdir}", directory.to_str().unwrap());
        let case: Value =
            serde_json::from_str(&line.replace("{job1}", HELD_JOBS[0]).replace("{job2}", HELD_JOBS[1])).unwrap();
        let (ran, fate) = submit(&case, &directory, &site);
        match (compare(&case, &ran, &fate, &directory), known.remove(case["name"].as_str().unwrap())) {
            (Ok(()), None) => {}
            (Err(_), Some(answer)) if format!("{}{}{fate}", ran.output, ran.errors).contains(answer) => {}
            (outcome, _) => wrong.push(format!("{}: {outcome:?}\n{}", case["name"], ran.errors)),
        }
    }
    assert!(wrong.is_empty() && known.is_empty(), "{}\nnot recorded: {known:?}", wrong.join("\n"));
}

/// What sbatch would print, and the terms and the state of the job if it is accepted.
fn submit(case: &Value, directory: &Path, site: &Snapshot) -> (Ran, Value) {
    let script = case["script"].as_str().unwrap_or_default();
    fs::write(directory.join("job.sh"), script).unwrap();
    let arguments = case["args"].as_array().unwrap().iter().map(|word| word.as_str().unwrap());
    let variables = case["env"].as_object().into_iter().flatten().map(|(name, value)| (name, value.as_str().unwrap()));
    let input = if case["stdin"] == true { script } else { "" };
    let mut ran = run(command(HPCQ, directory, &["convert"]).args(arguments).envs(variables), input.as_bytes());
    if ran.code != 0 {
        return (ran, Value::Null);
    }

    let mut object = Manifest::read(&ran.output).job;
    object.metadata.namespace = Some("user-a".to_owned());
    let job = object.validate().unwrap().job;
    let mut snapshot = Snapshot { now: Instant(0), ..site.clone() };
    for id in HELD_JOBS.map(|id| JobId(id.parse().unwrap())) {
        snapshot.jobs.insert(id, Arc::new(Job { id, held: true, accepted: true, dependency: None, ..job.clone() }));
    }
    snapshot.jobs.insert(NEW_JOB, Arc::new(Job { id: NEW_JOB, ..job }));
    let plan = plan(&snapshot);

    if let Some(start) = plan.starts.iter().find(|start| start.task.job == NEW_JOB) {
        let terms = &start.terms;
        return (ran, fate("RUNNING", Some(&terms.account), terms.qos.as_ref(), Some(terms.time_limit)));
    }
    let waiting = plan.waiting.iter().find(|waiting| waiting.job == NEW_JOB);
    let reason = waiting.map_or_else(|| &plan.rejected[&NEW_JOB], |waiting| &waiting.reason);
    let verdict = Verdict { rejected: waiting.is_none(), reason: reason.code(), message: &reason.to_string() };
    match (verdict.refusal(), waiting) {
        (Some(refusal), _) => {
            ran.code = refusal.exit_code.into();
            ran.errors.extend(refusal.to_string().lines().map(|line| format!("sbatch: {line}\n")));
            (ran, Value::Null)
        }
        (None, Some(waiting)) => (
            ran,
            fate(
                reason.code(),
                waiting.resolved.account.as_ref(),
                waiting.resolved.qos.as_ref(),
                waiting.resolved.time_limit,
            ),
        ),
        (None, None) => panic!("sbatch lets a rejection pass: {reason}"),
    }
}

fn fate(
    state: &str,
    account: Option<&hpcq_types::Name>,
    qos: Option<&hpcq_types::Name>,
    limit: Option<Seconds>,
) -> Value {
    let minutes =
        limit.filter(|limit| *limit < Seconds::LONGEST).map_or(json!("UNLIMITED"), |limit| json!(limit.0 / 60));
    json!({"state": state, "account": account, "qos": qos, "minutes": minutes})
}

fn same(ours: &Value, slurms: &Value) -> Result<(), String> {
    if ours == slurms { Ok(()) } else { Err(format!("{ours} where Slurm has {slurms}")) }
}

fn compare(case: &Value, ran: &Ran, fate: &Value, directory: &Path) -> Result<(), String> {
    same(&json!(ran.code), case.get("exit_status").unwrap_or(&json!(0)))?;
    // Slurm's last line gives the cause. The advice to try --help has made way for advice on the line itself.
    let said = case["error"].as_str().or(case["stderr"].as_str()).unwrap_or_default();
    if let Some(line) = said.lines().rfind(|line| !line.starts_with("Try "))
        && !ran.errors.lines().any(|ours| ours == line)
    {
        return Err(format!("Slurm says {line:?}"));
    }
    if ran.code != 0 {
        return Ok(());
    }

    let manifest = Manifest::read(&ran.output);
    let spec = &json!(manifest.job.spec);
    let ours = [spec].into_iter().chain(spec["components"].as_array().into_iter().flatten());
    let ours: Value = ours.map(|part| expected::comparable(part, directory.to_str().unwrap())).collect();
    let shown = case["expect"]["components"].as_array().map_or(std::slice::from_ref(&case["expect"]), Vec::as_slice);
    same(&ours, &shown.iter().map(expected::spec).collect())?;
    same(&spec["jobName"], &shown[0]["name"])?;
    let variables = read_variables(&[manifest.exported, manifest.assigned].concat());
    let variables: Value = variables.into_iter().filter(|(name, _)| name.starts_with("CASE_")).collect();
    same(&variables, case["allocated"].get("env").unwrap_or(&json!({})))?;

    // A job that failed did start.
    let state = case["allocated"]["reason"].as_str().unwrap_or("RUNNING");
    let (shown, minutes) = (&shown[0], &shown[0]["time_limit_min"]);
    same(fate, &json!({"state": state, "account": shown["account"], "qos": shown["qos"], "minutes": minutes}))
}
