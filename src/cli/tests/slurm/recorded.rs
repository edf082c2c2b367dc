//! Replays submissions that were recorded on Slurm 26.05.5: `hpcq convert` reads each, and the planner judges the job
//! on the same cluster, imported from `reference/`. `record.py` records them again.
//!
//! A case has the `script` job.sh, sbatch's `args` and `env`, and either Slurm's `error` and `exit_status`, or the job
//! that it made (`expect`) and how that fared on the idle cluster (`allocated`). `differences.txt` lists the cases that
//! differ, and why.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use hpcq_api::deadline::{REASON, latest_start};
use hpcq_api::{ValidJob, Validate};
use hpcq_protocol::payload::read_variables;
use hpcq_sched::{Snapshot, plan};
use hpcq_slurm::options::commands::SBATCH;
use hpcq_slurm::options::{Effect, Error};
use hpcq_slurm::sbatch::{Verdict, check_cluster, without_rights};
use hpcq_types::{Instant, Job, JobId, Seconds};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::{Map, Value, json};

use crate::manifest::Manifest;
use crate::{HPCQ, REFERENCE, Ran, command, expected, hpcq, run};

const DEFAULT_SCRIPT: &str = "#!/bin/bash\nsleep 60\n";
const CLUSTER: &str = "lab";
const HELD_JOBS: [&str; 2] = ["7310001", "7310002"];
const NEW_JOB: JobId = JobId(7_310_003);

#[test]
fn every_recorded_submission_agrees_with_slurm_or_is_a_known_difference() {
    let scratch = tempfile::tempdir().unwrap();
    let directory = scratch.path().canonicalize().unwrap();
    fs::create_dir(directory.join("sub")).unwrap();
    let imported = hpcq(&directory, &["import", REFERENCE, "--image=example.org/base:1", "--out=site"]);
    assert_eq!(imported.code, 0, "{imported:?}");
    let site = hpcq_controller::site::load(&directory.join("site")).unwrap();

    let listed = fs::read_to_string(Path::new(REFERENCE).with_file_name("../differences.txt")).unwrap();
    let listed = listed.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let mut known: BTreeMap<_, _> = listed.map(|line| line.split_once(' ').unwrap()).collect();
    let mut wrong = Vec::new();
    for line in include_str!("sbatch-cases.jsonl").lines() {
        let case: Value = serde_json::from_str(&fill(line, &directory)).unwrap();
        let (ran, fate) = submit(&case, &directory, &site);
        match (compare(&case, &ran, &fate, &directory), known.remove(case["name"].as_str().unwrap())) {
            (Ok(()), None) => {}
            (Err(_), Some(answer)) if format!("{}{}{fate}", ran.output, ran.errors).contains(answer.trim()) => {}
            (outcome, _) => wrong.push(format!("{}: {outcome:?}\n{}", case["name"], messages(&ran))),
        }
    }
    assert!(wrong.is_empty() && known.is_empty(), "{}\nnot recorded: {known:?}", wrong.join("\n"));
}

#[test]
fn every_option_of_the_manual_is_recorded_and_known_and_at_most_15_are_not_honoured() {
    // These submit nothing, or wait, or only change what sbatch prints.
    let unrecorded = ["help", "usage", "version", "test-only", "wait", "quiet", "verbose"];
    let (cases, mut lacking) = (include_str!("sbatch-cases.jsonl"), Vec::new());
    for long in include_str!("manual-options.txt").lines().filter(|line| !line.starts_with('#')) {
        let option = SBATCH.named(long).unwrap_or_else(|| panic!("--{long} is unknown"));
        let spellings = [format!("\"{long}\":"), format!("--{long}="), format!("--{long}\""), format!("--{long}\\n")];
        let spellings = spellings.into_iter().chain(option.short.map(|letter| format!("[\"-{letter}\",")));
        assert!(unrecorded.contains(&long) || spellings.clone().any(|it| cases.contains(&it)), "--{long} has no case");
        // These are honoured with some values only.
        let is_partial = ["acctg-freq", "profile", "cluster-constraint"].contains(&long);
        lacking.extend((is_partial || matches!(option.effect, Effect::Ignored | Effect::Refused)).then_some(long));
    }
    assert!(lacking.len() <= 15, "{lacking:?}");
}

fn fill(case: &str, directory: &Path) -> String {
    let owner = directory.metadata().unwrap();
    let (uid, gid) = (owner.uid().to_string(), owner.gid().to_string());
    let [job1, job2] = HELD_JOBS;
    let names =
        [("workdir", directory.to_str().unwrap()), ("job1", job1), ("job2", job2), ("uid", &uid), ("gid", &gid)];
    names.iter().fold(case.to_owned(), |case, (name, value)| case.replace(&format!("{{{name}}}"), value))
}

/// What was said besides the tables of `-v`.
fn messages(ran: &Ran) -> &str {
    ran.errors.rsplit("end of defined options\n").next().unwrap()
}

/// What sbatch would print, and the terms and the state of the job if it is accepted.
fn submit(case: &Value, directory: &Path, site: &Snapshot) -> (Ran, Value) {
    let script = case.get("script").map_or(DEFAULT_SCRIPT, |script| script.as_str().unwrap_or_default());
    fs::write(directory.join("job.sh"), script).unwrap();
    for (name, text) in case["files"].as_object().into_iter().flatten() {
        fs::write(directory.join(name), text.as_str().unwrap()).unwrap();
    }
    let arguments = case["args"].as_array().unwrap().iter().map(|word| word.as_str().unwrap());
    let variables = case["env"].as_object().into_iter().flatten().map(|(name, value)| (name, value.as_str().unwrap()));
    let input = if case["stdin"] == true { script } else { "" };
    let ran = run(command(HPCQ, directory, &["convert", "-v"]).args(arguments).envs(variables), input.as_bytes());
    if ran.code != 0 {
        return (ran, Value::Null);
    }

    let refuse = |mut ran: Ran, refusal: Error| {
        let chosen = case["env"]["SLURM_EXIT_ERROR"].as_str().map(String::from);
        ran.code = hpcq_slurm::variables::exit_code(chosen).into();
        ran.errors.extend(refusal.to_string().lines().map(|line| format!("sbatch: {line}\n")));
        (ran, Value::Null)
    };
    // From here on it does what sbatch does with a cluster, for a user who is no administrator.
    let mut object = Manifest::read(&ran.output).job;
    let options = defined(&ran).remove(0);
    let clusters = options.get("clusters").or(options.get("cluster")).and_then(Value::as_str);
    let rights = without_rights(object.spec.admin.take().is_some_and(|admin| admin.nice.is_some()));
    if let Err(refusal) = rights.and(check_cluster(clusters.unwrap_or(CLUSTER), CLUSTER)) {
        return refuse(ran, refusal);
    }
    let now = jiff::Timestamp::now();
    (object.metadata.namespace, object.metadata.creation_timestamp) = (Some("user-a".to_owned()), Some(Time(now)));
    let ValidJob { job, deadline, .. } = object.validate().unwrap();
    let mut snapshot = Snapshot { now: Instant(now.as_second()), ..site.clone() };
    for id in HELD_JOBS.map(|id| JobId(id.parse().unwrap())) {
        snapshot.jobs.insert(
            id,
            Arc::new(Job { id, job_name: "wrap".into(), held: true, accepted: true, dependency: None, ..job.clone() }),
        );
    }
    snapshot.jobs.insert(NEW_JOB, Arc::new(Job { id: NEW_JOB, ..job.clone() }));
    let plan = plan(&snapshot);

    let start = plan.starts.iter().find(|start| start.task.job == NEW_JOB);
    let waiting = plan.waiting.iter().find(|waiting| waiting.job == NEW_JOB);
    let limit = start.map(|start| start.terms.time_limit).or_else(|| waiting?.resolved.time_limit);
    if let Some(Err(message)) = deadline.map(|deadline| latest_start(&job, deadline, limit, snapshot.now)) {
        return refuse(ran, Verdict { rejected: true, reason: REASON, message: &message }.refusal().unwrap());
    }
    if let Some(start) = start {
        let terms = &start.terms;
        return (ran, fate("RUNNING", Some(&terms.account), terms.qos.as_ref(), Some(terms.time_limit)));
    }
    let reason = waiting.map_or_else(|| &plan.rejected[&NEW_JOB], |waiting| &waiting.reason);
    let verdict = Verdict { rejected: waiting.is_none(), reason: reason.code(), message: &reason.to_string() };
    match (verdict.refusal(), waiting) {
        (Some(refusal), _) => refuse(ran, refusal),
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

/// The tables that `-v` printed, one for each component, less what the recording leaves out.
fn defined(ran: &Ran) -> Vec<Map<String, Value>> {
    let row = |line: &str| {
        let (name, value) = line.strip_prefix("sbatch: ")?.split_once(": ")?;
        (!["hold", "verbose"].contains(&name.trim())).then(|| (name.trim().to_owned(), value.into()))
    };
    let tables = ran.errors.split("sbatch: defined options\n").skip(1);
    tables.map(|table| table.lines().take_while(|line| !line.contains("end of")).filter_map(row).collect()).collect()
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
    let (first, minutes) = (&shown[0], &shown[0]["time_limit_min"]);
    same(
        fate,
        &json!({"state": state, "account": first["account"], "qos": first["qos"].as_str().map(str::to_lowercase), "minutes": minutes}),
    )?;
    for (ours, slurms) in defined(ran).into_iter().zip(shown) {
        same(&expected::table(ours.into()), &expected::table(slurms["options"].clone()))
            .map_err(|it| format!("-v: {it}"))?;
    }
    Ok(())
}
