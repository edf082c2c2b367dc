//! What srun outside a job, and salloc, make of their options and variables.

use std::collections::BTreeMap;

use hpcq_slurm::interactive::{CommandLine, Program};
use hpcq_slurm::options::{Context, Error};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

#[derive(Debug)]
struct Outcome {
    /// A new job's spec, or the id of one that exists.
    job: Value,
    step: String,
    warnings: Vec<String>,
}

/// Words and variables are split at spaces.
fn read(program: Program, words: &str, variables: &str) -> Result<Outcome, Error> {
    let words: Vec<_> = words.split(' ').filter(|word| !word.is_empty()).map(String::from).collect();
    let pairs = variables.split(' ').filter_map(|pair| pair.split_once('='));
    let variables: BTreeMap<_, _> = pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
    let (now, read) = ("2027-03-02T10:30:00+01:00[+01:00]".parse().unwrap(), |_: &str| Err("no such file".to_owned()));
    let (context, mut warnings) = (Context { directory: "/home/a", variables: &variables, now, read: &read }, vec![]);
    let line = CommandLine::parse(program, &words, &context, &mut warnings)?;
    let step = if program == Program::Srun {
        line.step_arguments(&BTreeMap::new(), &mut warnings)?.join(" ")
    } else {
        String::new()
    };
    let job = match &line.job {
        Some(id) => id.as_str().into(),
        None => {
            let (spec, _) = line.submission(&context, &mut warnings).map_err(|error| program.reword(error))?;
            let mut fields = json!(spec).as_object().cloned().unwrap();
            assert_eq!(fields.remove("requeue"), Some(false.into()));
            assert_eq!(fields.remove("submitter"), Some(json!({"directory": "/home/a"})));
            fields.into()
        }
    };
    Ok(Outcome { job, step, warnings: warnings.iter().map(ToString::to_string).collect() })
}

fn srun(words: &str, variables: &str) -> Outcome {
    read(Program::Srun, words, variables).unwrap()
}

#[test]
fn a_new_job_gets_its_size_and_its_step_the_rest() {
    let ran = srun("-lN2 --ntasks 4 -p gpu -D sub --cpu_bind=cores -K -o out-%t bin/md -n 1 -- x", "");
    assert_eq!(ran.job, json!({"nodes": 2, "tasks": 4, "partition": "gpu", "cpuBind": "cores", "jobName": "md"}));
    assert_eq!(ran.step, "--kill-on-bad-exit --label --output=out-%t --chdir=sub -- bin/md -n 1 -- x");
    assert_eq!(srun("--pty bash", "").step, "--pty --overlap -- bash");
    assert_eq!(srun("-J mine md", "").step, "--job-name=mine -- md");
}

#[test]
fn each_command_reads_its_own_variables_and_the_command_line_wins() {
    let variables = "SLURM_PARTITION=a SALLOC_PARTITION=b SBATCH_QOS=c SLURM_NTASKS=3 SRUN_CPUS_PER_TASK=2 \
        SLURM_LABELIO=1 SLURM_OVERLAP=0 HPCQ_IMAGE=md:1";
    let ran = srun("-n5 md", variables);
    assert_eq!(ran.job, json!({"partition": "a", "tasks": 5, "cpusPerTask": 2, "image": "md:1", "jobName": "md"}));
    assert_eq!(ran.step, "--label -- md");
    let held = read(Program::Salloc, "md -N2", &format!("{variables} SLURM_JOB_ID=4")).unwrap();
    assert_eq!(held.job, json!({"partition": "b", "image": "md:1", "jobName": "interactive"}));
}

#[test]
fn in_a_job_that_exists_options_go_to_the_step_as_typed() {
    let of_job = "SLURM_JOB_ID=4 SLURM_NTASKS=8 SLURM_MEM_PER_NODE=64 HPCQ_IMAGE=md:1";
    let ran = srun("-O -m arbitrary -w n1,n1 --gres=none echo a : -b", of_job);
    assert_eq!(ran.job, "4");
    assert_eq!(ran.step, "--distribution=arbitrary --gres=none --nodelist=n1,n1 --overcommit -- echo a : -b");
    let ran = srun("--jobid=9_2 -I --propagate -T4 -n1 : -n2 md", of_job);
    assert_eq!((ran.job, ran.step.as_str()), ("9_2".into(), "--immediate --propagate --ntasks=1 : -n2 md"));
    assert_eq!(ran.warnings, ["--threads is ignored: all nodes are called at once"]);
}

#[test]
fn colons_make_a_heterogeneous_job() {
    let ran = srun("-n1 a : -n4 -c2 b 1", "HPCQ_IMAGE=md:1");
    let parts = json!([{"tasks": 4, "cpusPerTask": 2}]);
    assert_eq!(ran.job, json!({"tasks": 1, "components": parts, "image": "md:1", "jobName": "a"}));
    assert_eq!(ran.step, "-- a : -- b 1");
    assert_eq!(read(Program::Salloc, "-n1 : -n4 -c2 srun a : b", "").unwrap().job["components"], parts);
}

#[test]
fn a_mistake_is_refused_before_anything_is_submitted() {
    for (program, words, code, text) in [
        (Program::Srun, "-n1", 1, "fatal: No command given to execute."),
        (Program::Srun, "--lable md", 255, "did you mean --label?"),
        (Program::Srun, "--jobid=4 -Z md", 1, "cannot honour --no-allocate"),
        (Program::Srun, "--async md", 1, "add --jobid"),
        (Program::Srun, "--jobid=four md", 255, "write an id"),
        (Program::Srun, "-r1 md", 1, "add --jobid"),
        (Program::Srun, "-Isoon md", 255, "number of seconds"),
        (Program::Srun, "-N1 -n9 --ntasks-per-node=2 md", 1, "Unable to allocate resources: Requested node"),
        (Program::Salloc, "-N1 -n9 --ntasks-per-node=2", 1, "Job submit/allocate failed: Requested node"),
        (Program::Salloc, "--signal=B:USR1", 1, "no batch shell"),
        (Program::Salloc, "--kill-command=NAP", 255, "is not a signal's name"),
        (Program::Salloc, "--pty", 255, "unrecognized option"),
    ] {
        let error = read(program, words, "").unwrap_err();
        assert!(error.exit_code == code && error.to_string().contains(text), "{words}: {error:?}");
    }
}

fn word() -> impl Strategy<Value = String> {
    let longs = [Program::Srun, Program::Salloc].map(|program| program.syntax().options().map(|option| option.long));
    let value = "([-:,%@=_/.\\[\\]\u{a0}\u{2013}]|[0-9]|[0-9]{20}|gpu|B:|\\PC){0,4}";
    prop_oneof![
        3 => (prop::sample::select(Vec::from_iter(longs.into_iter().flatten())), value)
            .prop_map(|(long, value)| format!("--{long}={value}")),
        1 => ("-[a-zA-Z]{1,2}", value).prop_map(|(letters, value)| letters + &value),
        1 => prop_oneof![value, ":|--"],
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 500,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_command_line_gives_a_job_or_advice(words in prop::collection::vec(word(), 0..4), is_srun: bool) {
        match read(if is_srun { Program::Srun } else { Program::Salloc }, &(words.join(" ") + " md"), "") {
            Ok(outcome) => prop_assert!(!is_srun || outcome.step.ends_with("md")),
            Err(error) => prop_assert!(error.exit_code != 0 && !error.advice.is_empty()),
        }
    }
}
